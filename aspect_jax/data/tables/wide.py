"""Selects and interprets the columns of a wide table, which has one column per aspect."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from aspect_jax.data.examples import Label
from aspect_jax.data.options import ReadOptions, split_comma_list
from aspect_jax.data.tables.column_values import ColumnValues
from aspect_jax.data.tables.columns import PREDICTION_PREFIX, format_names
from aspect_jax.data.tables.label_cells import (
    ABSENT_MARKS,
    MARKS,
    MISSING_VALUES,
    get_missing_values,
    parse_rating,
)
from aspect_jax.errors import InputError, format_option

logger = logging.getLogger(__name__)

_METADATA_NAME_PATTERN = re.compile(
    r"\b(count|votes?|likes|verified|annotator|lead time|how many)\b|^(status|finished|progress|duration)\b"
)
_QUANTITY_NAME_PATTERN = re.compile(
    r"\b(helpful|num|number|size|age|nights|guests|month|year)\b"
)  # Or an aspect.
_MIN_ROWS_TO_COMPARE_COLUMNS = 10


class WideColumns(NamedTuple):
    """The aspect of each column index, whether cells are ratings or marks, and the values for absence."""

    aspects: dict[int, str]
    has_ratings: bool
    absent_values: frozenset[str]

    def parse_labels(self, cells: list[Any]) -> list[Label]:
        """Returns the labels of one row."""
        values = ((aspect, parse_rating(cells[column])) for column, aspect in self.aspects.items())
        return [
            Label(aspect, value if self.has_ratings else None)
            for aspect, value in values
            if value and value not in self.absent_values
        ]


def select_wide_columns(columns: Sequence[ColumnValues], source_name: str) -> list[ColumnValues]:
    """Returns the `columns` of ratings or marks. If they are not all alike, it raises an `InputError`."""
    selected = [
        column
        for column in columns
        if (column.is_rating_scale or column.has_formulas or (column.values and column.values <= MARKS))
        and not _METADATA_NAME_PATTERN.search(column.aspect.replace("_", " "))
    ]
    selected = [column for column in selected if not _is_quantity(column, selected)]
    if not selected:
        return []
    if ignored_names := [column.name for column in columns if column.values and column not in selected]:
        message = "%s: not using %s as aspect columns; see %s."
        logger.warning(message, source_name, format_names(ignored_names), format_option("aspect_columns"))
    comparable = [column for column in selected if not column.has_formulas]
    if len(columns[0].rows) >= _MIN_ROWS_TO_COMPARE_COLUMNS and (cause := _find_difference(comparable)):
        raise InputError(
            f"{source_name}: cannot tell which of {format_names([column.name for column in selected])} are "
            f"aspects, since {cause}. List the aspects in {format_option('aspect_columns')}."
        )
    return selected


def interpret_wide_columns(
    columns: Sequence[ColumnValues], options: ReadOptions, source_name: str
) -> WideColumns:
    """Decides whether `columns` hold ratings, or marks such as 0 and 1 that say if an aspect is present."""
    aspects = {column.index: column.aspect for column in columns}
    values = set().union(*(column.values for column in columns))
    missing_values = get_missing_values("+" in values)
    ratings = WideColumns(aspects, True, missing_values)
    marks = WideColumns(aspects, False, MISSING_VALUES | ABSENT_MARKS)
    if options.rating_column:  # It can only be "none" here.
        return marks
    if options.rating_order or options.rating_bins:
        is_zero_absent = options.rating_order and "0" not in split_comma_list(options.rating_order)
        return ratings._replace(absent_values=missing_values | {"0"}) if is_zero_absent else ratings
    if columns[0].name.lower().startswith(PREDICTION_PREFIX):
        return marks if "yes" in values and values <= MARKS else ratings

    rows = zip(*(column.cell_names for column in columns), strict=True)
    has_gaps = any(any(names) and not all(names) for names in rows)
    if values <= MARKS:
        if has_gaps and (absent_marks := values & ABSENT_MARKS):
            raise InputError(
                f"{source_name}: some aspect cells are empty, so {min(absent_marks)!r} may mean absent or be "
                f"the worst rating. For absent, set {format_option('rating_column')} to 'none'. "
                f"For a rating, list the ratings from worst to best in {format_option('rating_order')}."
            )
        return marks
    if not has_gaps and min((min(column.numbers, default=1) for column in columns), default=1) == 0:
        counts = Counter(name for column in columns for name in column.cell_names if name)
        if counts.most_common(1)[0][0] == "0":
            raise InputError(
                f"{source_name}: most aspect cells are 0, which may mean absent or be the worst rating. List "
                f"the ratings from worst to best in {format_option('rating_order')}; without 0, it is absent."
            )
    return ratings


def _is_quantity(column: ColumnValues, columns: Sequence[ColumnValues]) -> bool:
    """Detects a column such as "party size", by its name and by values that the aspects do not share."""
    others = [other for other in columns if not _QUANTITY_NAME_PATTERN.search(other.aspect.replace("_", " "))]
    if column in others or not others:
        return False
    is_only_dense = not column.has_missing_cells and all(other.has_missing_cells for other in others)
    return is_only_dense or not column.values <= set().union(*(other.values for other in others))


def _find_difference(columns: Sequence[ColumnValues]) -> str | None:
    """Describes a way in which a count or a date differs from the ratings of aspects."""
    aspect_columns = [column for column in columns if "overall" not in column.aspect]
    for description, has_property in (
        ("have numbers", lambda column: bool(column.numbers)),
        ("have a value in every row", lambda column: not column.has_missing_cells),
    ):
        names = [column.name for column in aspect_columns if has_property(column)]
        if 0 < len(names) < len(aspect_columns):
            return f"only {format_names(names)} {description}"
    for column in columns:
        other_numbers = set().union(*(other.numbers for other in columns if other is not column))
        is_comparable = len(other_numbers) > 1 and column.numbers
        if is_comparable and max(column.numbers) > max(other_numbers) + 1 and len(columns) > 2:
            return f"{column.name!r} has larger numbers than the others"
    return None
