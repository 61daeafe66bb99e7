"""Detects which columns of a table contain labels, in a long, wide, nested or single-label layout."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from aspect_jax.data.options import ReadOptions, split_comma_list
from aspect_jax.data.ratings import MAX_UNBINNED_RATING
from aspect_jax.data.tables.column_values import ColumnValues
from aspect_jax.data.tables.columns import (
    PREDICTION_PREFIX,
    PROBABILITY_SUFFIX,
    SENTENCE_COLUMNS,
    find_column,
    format_names,
    get_column_index,
    get_role,
    is_id_column,
)
from aspect_jax.data.tables.reader import Table
from aspect_jax.data.tables.rows import format_cell
from aspect_jax.data.tables.wide import WideColumns, interpret_wide_columns, select_wide_columns
from aspect_jax.errors import InputError, format_option

logger = logging.getLogger(__name__)

NO_COLUMN = "none"
_MAX_UNNAMED_ASPECTS = 150


class MissingLabelsError(InputError):
    """A table has texts, but no column of labels."""


class TableLayout(NamedTuple):
    """Column indices. If no label column is set, the labels are the trees' root ratings.

    Attributes:
        aspect_column: Contains aspect names.
        rating_column: Contains ratings.
        wide: Each of these columns is named after an aspect.
        nested_column: Contains lists of {"aspect": ..., "rating": ...} objects.
        group_column: Contains an identifier that the rows of one review share.
        sentence_column: Replaces the table's text column, in the output of `predict --by-sentence`.
    """

    aspect_column: int | None = None
    rating_column: int | None = None
    wide: WideColumns | None = None
    nested_column: int | None = None
    group_column: int | None = None
    sentence_column: int | None = None

    def format_columns(self, header: Sequence[str]) -> str:
        """Returns a description of the layout for the log, with the column names in `header`."""
        descriptions = [
            f"{field.removesuffix('_column')} in {header[column]!r}"
            for field, column in self._asdict().items()
            if isinstance(column, int)
        ]
        if self.wide:
            names = format_names([header[column] for column in self.wide.aspects])
            descriptions.insert(
                0, f"one {'rating' if self.wide.has_ratings else 'mark'} per aspect in {names}"
            )
        return "; ".join(descriptions) or "ratings in the trees"


def detect_layout(
    table: Table, rows: Sequence[list[Any]], options: ReadOptions, is_wide: bool = False
) -> TableLayout:
    """Finds the label columns from the options, then from the column names, and then from the values.

    Args:
        table: Provides the header and the text column.
        rows: The cells of the table's rows that have a text.
        options: Explicit column names, and the rating bins and order.
        is_wide: Every column after the first is known to be an aspect.

    Returns:
        The indices of the label and group columns.
    """
    header, source_name = table.header, table.source
    group_column = find_column(header, "group", options.group_column, source_name)
    # A question that spans several columns of a survey export names them in the row below.
    subheader = dict(enumerate(table.subheader_rows[0])) if table.subheader_rows else {}
    columns = [
        ColumnValues(
            index,
            format_cell(subheader.get(index) or name) if "" in header[index : index + 2] else name,
            rows,
            options,
            has_probability=name + PROBABILITY_SUFFIX in header,
        )
        for index, name in enumerate(header)
    ]
    if is_wide:
        return TableLayout(wide=interpret_wide_columns(columns[1:], options, source_name))
    is_explicit = {options.aspect_column, options.rating_column} - {None, NO_COLUMN}
    if options.aspect_columns:
        if is_explicit or options.aspect_column:
            raise InputError(
                f"{format_option('aspect_columns')} selects a wide layout, and cannot be combined with "
                f"{format_option('aspect_column')} or {format_option('rating_column')}."
            )
        names = split_comma_list(options.aspect_columns)
        wide_columns = [
            columns[get_column_index(header, name, "aspect_columns", source_name)] for name in names
        ]
        layout = TableLayout(wide=interpret_wide_columns(wide_columns, options, source_name))
    elif not is_explicit and any(map(_is_prediction, columns)):
        layout = _detect_prediction_layout(columns, options, source_name)
    else:
        layout = _detect_label_layout(table, columns, group_column, options)
    label_indices = layout.wide.aspects if layout.wide else (layout.aspect_column, layout.rating_column)
    label_columns = [column for column in columns if column.index in label_indices]
    if SENTENCE_COLUMNS[1] in header and any(map(_is_prediction, label_columns)):
        layout = layout._replace(sentence_column=header.index(SENTENCE_COLUMNS[1]))
        group_column = table.text_column if group_column is None else group_column
    return layout._replace(group_column=group_column)


def _is_prediction(column: ColumnValues) -> bool:
    """Other programs write names such as `predicted_at` too, so the values must be labels."""
    name = column.name.strip().lower()
    if not name.startswith(PREDICTION_PREFIX) or name.endswith(PROBABILITY_SUFFIX):
        return False
    return column.aspect == "aspect" or column.is_empty or column.has_ratings or column.has_probability


def _detect_prediction_layout(
    columns: list[ColumnValues], options: ReadOptions, source_name: str
) -> TableLayout:
    """Uses the columns that `predict` added, unless the file had labels of the same kind before."""
    predicted = {column.aspect: column for column in columns if _is_prediction(column)}
    is_wide = not predicted.keys() <= {"aspect", "rating"}
    roles = {"label", *(["aspect"] if is_wide else predicted)}
    if original_names := [
        column.name
        for column in columns
        if not _is_prediction(column)
        and column.values
        and (get_role(column.name) in roles or column.aspect in predicted)
    ]:
        raise InputError(
            f"{source_name}: both {format_names(original_names)} and "
            f"{format_names([column.name for column in predicted.values()])} may be the labels. Choose with "
            f"{', '.join(map(format_option, ['aspect_column', 'rating_column', 'aspect_columns']))}."
        )
    if is_wide:
        return TableLayout(wide=interpret_wide_columns(list(predicted.values()), options, source_name))
    aspect_column, rating_column = (
        predicted[role].index if role in predicted and option != NO_COLUMN else None
        for role, option in (("aspect", options.aspect_column), ("rating", options.rating_column))
    )
    return TableLayout(aspect_column, rating_column)


def _detect_label_layout(
    table: Table, columns: list[ColumnValues], group_column: int | None, options: ReadOptions
) -> TableLayout:
    header, source_name = table.header, table.source
    aspect_column, rating_column = (
        find_column(header, role, name, source_name) if name and name != NO_COLUMN else None
        for role, name in (("aspect", options.aspect_column), ("rating", options.rating_column))
    )
    # Mask the names of assigned columns, so that no column gets a second role.
    assigned_columns = (table.text_column, group_column, aspect_column, rating_column)
    masked_header = ["" if column in assigned_columns else name for column, name in enumerate(header)]
    if not options.aspect_column:
        aspect_column = find_column(masked_header, "aspect", None, source_name)
    if not options.rating_column:
        rating_column = find_column(masked_header, "rating", None, source_name)
    layout = TableLayout(aspect_column, rating_column)
    for column in (aspect_column, rating_column):
        if column is not None and columns[column].is_nested:
            return TableLayout(nested_column=column)
    if None not in (aspect_column, rating_column) or (
        NO_COLUMN in (options.aspect_column, options.rating_column) and layout != TableLayout()
    ):
        return layout

    other_columns = [
        column
        for column in columns
        if column.index not in (table.text_column, group_column, aspect_column, rating_column)
        and not (is_id_column(column.name) or column.name.startswith(PREDICTION_PREFIX))
    ]
    if (label_column := find_column(masked_header, "label", None, source_name)) is None:
        if layout == TableLayout():
            return _infer_layout_from_values(table, other_columns, options)
    elif columns[label_column].is_nested:
        return TableLayout(nested_column=label_column)
    elif aspect_column is None and not columns[label_column].has_ratings:
        aspect_column = label_column
    elif rating_column is None:
        rating_column = label_column
    elif not options.rating_column:
        raise InputError(
            f"{source_name}: multiple candidates for the rating column: {header[rating_column]!r}, "
            f"{header[label_column]!r}. Choose one with {format_option('rating_column')}."
        )
    ignored_names = [
        column.name for column in other_columns if column.index != label_column and column.is_rating_scale
    ]
    if ignored_names and not options.rating_column:
        logger.warning(
            "%s: ignoring %s, which may contain ratings; see %s.",
            source_name,
            format_names(ignored_names),
            format_option("rating_column" if rating_column is None else "aspect_columns"),
        )
    return TableLayout(aspect_column, rating_column)


def _infer_layout_from_values(table: Table, columns: list[ColumnValues], options: ReadOptions) -> TableLayout:
    """Selects label columns among `columns`, none of which has a recognized name."""
    if len(nested_columns := [column for column in columns if column.has_label_objects]) == 1:
        return TableLayout(nested_column=nested_columns[0].index)
    wide_columns = select_wide_columns(columns, table.source)
    if len(wide_columns) == 1 and wide_columns[0].is_rating_scale:
        # A small wide table may rate only one aspect. Unlike a rating column, that column has blank cells.
        is_sparse = wide_columns[0].has_missing_cells and any(column.is_empty for column in columns)
        if not is_sparse:
            return TableLayout(rating_column=wide_columns[0].index)
    if wide_columns:
        return TableLayout(wide=interpret_wide_columns(wide_columns, options, table.source))
    if table.has_trees:
        return TableLayout()
    if len(filled_columns := [column for column in columns if column.values]) == 1:
        (column,) = filled_columns
        if column.has_ratings:
            return TableLayout(rating_column=column.index)
        # Aspects repeat, unlike names or dates.
        if len(column.values) <= max(min(len(column.rows) // 2, _MAX_UNNAMED_ASPECTS), 5):
            return TableLayout(aspect_column=column.index)
    raise MissingLabelsError(
        f"{table.source}: found no label column among {format_names(table.header)}. Specify "
        f"{format_option('aspect_column')}, {format_option('rating_column')} or, for one column per aspect, "
        f"{format_option('aspect_columns')}. Ratings above {MAX_UNBINNED_RATING} require "
        f"{format_option('rating_bins')}."
    )
