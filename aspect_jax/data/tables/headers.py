"""Finds the header among the first rows of a delimited file or a worksheet."""

import re
from collections.abc import Sequence
from typing import Any

from aspect_jax.data.options import ReadOptions, split_comma_list
from aspect_jax.data.ratings import is_rating, parse_numeric_rating
from aspect_jax.data.tables.columns import (
    format_names,
    get_role,
    is_id_column,
    is_prose,
    normalize_column_name,
)
from aspect_jax.data.tables.rows import format_cell, is_blank
from aspect_jax.errors import InputError, format_option

type Cells = Sequence[Any]

HEADER_SEARCH_ROW_COUNT = 50

_DIGIT_PATTERN = re.compile(r"^\S{0,20}\d")
_TREE_PATTERN = re.compile(r"\s*\(\s*[^\s()]*\s*\(.*\)\s*", re.DOTALL)
_DEFAULT_LABEL_NAMES: tuple[list[str], ...] = ([], ["label"], ["aspect", "rating"])


def find_header(rows: Sequence[Cells], options: ReadOptions) -> int | None:
    """Finds the first row of recognized column names that is not a title.

    Args:
        rows: The first rows of a table.
        options: The column names in these options also count as recognized.

    Returns:
        The index of the header in `rows`, or None if no row has a recognized name.
    """
    option_values = [options.text_column, options.tree_column, options.aspect_column, options.rating_column]
    explicit_names = set(
        map(normalize_column_name, [*filter(None, option_values), *split_comma_list(options.aspect_columns)])
    )
    best_index, has_explicit_name, max_width = None, False, 0
    for index, all_cells in enumerate(rows[:HEADER_SEARCH_ROW_COUNT]):
        cells = _drop_blank(all_cells)
        names = set(map(normalize_column_name, cells))
        match_count = sum(bool(get_role(name)) or name in explicit_names for name in names)
        is_explicit = bool(names & explicit_names)
        has_numbers = any(parse_numeric_rating(cell) is not None for cell in cells[1:])
        is_wider = len(cells) > max_width and not has_numbers
        if not match_count or (max_width and has_numbers and not is_explicit):
            is_header = False
        elif best_index is not None:  # A data row may contain names too, so the earlier row is preferred.
            previous = _drop_blank(rows[best_index])
            is_below_title = match_count > 1 or len(previous) == 1 or previous[0] == cells[0]
            is_only_names = match_count == len(cells) > 1 and not all(map(get_role, previous))
            is_header = (
                (is_explicit and not has_explicit_name)
                or (is_only_names and len(cells) != len(previous))
                or (is_wider and is_below_title and fills_columns(rows[index:]))
            )
        elif match_count > 1 or is_explicit:
            is_header = True
        elif max_width:
            is_header = is_wider and (max_width == 1 or fills_columns(rows[index:]))
        else:
            is_data = is_rating(cells[-1]) and not (get_role(cells[0]) or is_id_column(str(cells[0])))
            is_header = not (is_data or _is_title(rows[index:]))
        if is_header:
            best_index, has_explicit_name = index, is_explicit
        max_width = max(max_width, len(cells))
    return best_index


def count_subheader_rows(rows: Sequence[Cells]) -> int:
    """Returns how many of the rows after the header, `rows[0]`, are a survey export's further headers."""
    for index, cells in enumerate(rows[1:3], 1):
        if any(format_cell(cell).startswith('{"ImportId"') for cell in cells):
            return index
    # Qualtrics repeats the name of the ID column. SurveyMonkey leaves it blank.
    name_pairs = zip(*(map(normalize_column_name, cells) for cells in rows[:2]), strict=False)
    return int(not {("responseid", "responseid"), ("respondentid", "")}.isdisjoint(name_pairs))


def infer_header(rows: Sequence[Cells], options: ReadOptions, source_name: str) -> int | list[str]:
    """Decides from the values whether a table with no recognized column name has a header.

    Args:
        rows: The first rows, of which at least one is not blank.
        options: Provides `rating_order`.
        source_name: The name of the input, for messages.

    Returns:
        The index of the header in `rows` or, if there is none, default names for the columns.
    """
    rows = rows[:HEADER_SEARCH_ROW_COUNT]
    indices = [index for index, cells in enumerate(rows) if _drop_blank(cells)]
    start = next((index for index in indices if _drop_blank(rows[index][1:])), indices[0])
    first_row = [format_cell(cell).strip() for cell in rows[start]]
    while not first_row[-1]:
        first_row.pop()
    columns = [
        [format_cell(cell).strip() for cells in rows[start + 1 :] for cell in _drop_blank(cells[i : i + 1])]
        for i in range(len(first_row))
    ]
    are_ratings = [is_rating(cell, options.rating_order) for cell in first_row]
    for name, is_first_rating, values in zip(first_row, are_ratings, columns, strict=True):
        # Ratings, dates and IDs differ from the name above them.
        is_numeric = all(map(_DIGIT_PATTERN.search, values)) and not _DIGIT_PATTERN.search(name)
        if (
            len(columns) > 1
            and values
            and not is_first_rating
            and (is_numeric or all(map(is_rating, values)))
        ):
            return start

    text_column = max(range(len(columns)), key=lambda i: len(first_row[i]) + sum(map(len, columns[i])))
    has_trees = _TREE_PATTERN.fullmatch(first_row[text_column])
    names = {text_column: "tree" if has_trees else "text"}
    ids = [first_row[0], *columns[0]]
    if text_column and all(map(str.isdecimal, ids)) and sorted({*ids}, key=lambda id: id.zfill(20)) == ids:
        names[0] = "id"
    label_columns = [column for column in range(len(columns)) if column not in names]
    last = label_columns[-1] if label_columns else text_column
    has_classes = len(label_columns) == 1 and 2 * len({first_row[last], *columns[last]}) <= len(indices)
    is_data = (
        len(columns) == 1
        or has_trees
        or are_ratings[last]
        or (has_classes and first_row[last] in columns[last])
    )
    if not is_data and is_prose(columns[text_column]) and not is_prose([first_row[text_column]]):
        return start
    if not is_data or len(label_columns) > 2 or start != indices[0]:
        raise InputError(
            f"{source_name}: found no text column among {format_names(first_row)}. Specify it with "
            f"{format_option('text_column')}, and add a header row if there is none. "
            f"If the columns are split incorrectly, specify {format_option('delimiter')}."
        )
    names |= zip(label_columns, _DEFAULT_LABEL_NAMES[len(label_columns)], strict=True)
    return [names[column] for column in range(len(columns))]


def fills_columns(rows: Sequence[Cells]) -> bool:
    """Returns whether most rows after the first are at least as wide as it is."""
    are_full = [len(cells) >= len(rows[0]) for cells in rows[1:] if cells]
    return 2 * sum(are_full) > len(are_full)


def _is_title(rows: Sequence[Cells]) -> bool:
    """Detects a first row such as "Customer feedback,,": one leading cell, above a wider row."""
    widths = [width for cells in rows if (width := len(_drop_blank(cells)))][:2]
    # An unpadded title resembles the name of a single column, but texts have no fixed number of commas.
    is_padded = len(rows[0]) > 1 or (
        len(rows) > 2
        and len({len(cells) for cells in rows[1:] if cells}) == 1
        and not any(format_cell(cell).startswith(" ") for cell in rows[1])
    )
    return is_padded and not is_blank(rows[0][0]) and widths[0] == 1 < widths[-1]


def _drop_blank(cells: Cells) -> list[Any]:
    return [cell for cell in cells if not is_blank(cell)]
