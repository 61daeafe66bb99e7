"""The workbook that `annotate` writes, in which a person corrects a model's guesses.

It has a text column, a column for each aspect or one each for the aspect and the rating, and two more:
`CHECKED_COLUMN` marks the rows whose labels count, and `SELECTION_COLUMN` those that were drawn at random.
"""

__lazy_modules__ = ["openpyxl", "openpyxl.styles", "openpyxl.utils", "openpyxl.worksheet.datavalidation"]

import dataclasses
import io
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from openpyxl import Workbook
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from aspect_jax.data.options import ReadOptions, split_comma_list
from aspect_jax.data.ratings import is_rating, parse_numeric_rating
from aspect_jax.data.splits import normalize_text
from aspect_jax.data.tables.column_values import ColumnValues
from aspect_jax.data.tables.columns import (
    ANNOTATION_TEXT_COLUMN,
    format_names,
    get_role,
    is_id_column,
    normalize_column_name,
)
from aspect_jax.data.tables.label_cells import MARKS, PRESENT_MARKS, normalize_item
from aspect_jax.data.tables.reader import Table
from aspect_jax.data.tables.rows import format_cell
from aspect_jax.data.tables.writers import to_xlsx_string
from aspect_jax.errors import InputError, format_option
from aspect_jax.io.outputs import resolve_output_path

logger = logging.getLogger(__name__)

CHECKED_COLUMN, SELECTION_COLUMN = "labels_checked", "selected_as"
RANDOM, UNCERTAIN = "random", "uncertain"
_TEXT_COLUMN_WIDTH, _MIN_COLUMN_WIDTH = 80, 12
_NOTES_NAME = re.compile(r"\b(notes?|comments?|remarks?)\b")
_LINE_HEIGHT = 15  # In points.


class CheckedRows(NamedTuple):
    """The part of an annotation sheet that holds labels.

    Attributes:
        table: The text and label columns of the checked rows.
        options: How to read `table`.
        aspects: Those that have a column. It is empty if one column holds all aspects.
        uncertain_texts: The normalized texts that were not drawn at random.
    """

    table: Table
    options: ReadOptions
    aspects: frozenset[str]
    uncertain_texts: frozenset[str]


def check_sheet_destination(path: str | Path) -> None:
    """Raises `InputError` unless `path` names a new xlsx file."""
    if Path(path).suffix.lower() != ".xlsx":
        raise InputError(f"{path}: a sheet to annotate has drop-down lists, so its name must end in .xlsx.")
    if resolve_output_path(path).exists():
        raise InputError(f"{path}: exists, and may hold labels, so it is not replaced. Choose another name.")


def write_annotation_sheet(
    path: str | Path, choices: Mapping[str, Sequence[Any]], rows: Sequence[tuple[str, Sequence[Any], bool]]
) -> None:
    """Writes a new workbook.

    Args:
        path: The file, which must not exist.
        choices: Maps the name of each label column to the values of its drop-down list.
        rows: Each row's text, its guess for each label column, and whether it was drawn at random.
    """
    check_sheet_destination(path)
    workbook = Workbook()
    sheet, choice_sheet = workbook.worksheets[0], workbook.create_sheet("Choices")
    sheet.title, sheet.freeze_panes, choice_sheet.sheet_state = "Labels", "B2", "hidden"
    header = [ANNOTATION_TEXT_COLUMN, *choices, CHECKED_COLUMN, SELECTION_COLUMN]
    for column, name in enumerate(header, 1):
        _write_cell(sheet, 1, column, name).font = Font(bold=True)
        width = _TEXT_COLUMN_WIDTH if column == 1 else max(len(name) + 3, _MIN_COLUMN_WIDTH)
        sheet.column_dimensions[get_column_letter(column)].width = width
    for row, (text, guesses, is_random) in enumerate(rows, 2):
        for column, value in enumerate([text, *guesses, None, RANDOM if is_random else UNCERTAIN], 1):
            _write_cell(sheet, row, column, value).alignment = Alignment(
                vertical="top", wrap_text=column == 1
            )
        sheet.row_dimensions[row].height = _LINE_HEIGHT * min(1 + len(text) // _TEXT_COLUMN_WIDTH, 27)
    # A list in a formula could have no commas, and at most 255 characters.
    for column, values in enumerate([*choices.values(), ["yes"]], 2):
        for row, value in enumerate(values, 1):
            _write_cell(choice_sheet, row, column, value)
        letter = get_column_letter(column)
        validation = DataValidation(
            "list", formula1=f"Choices!${letter}$1:${letter}${len(values)}", allow_blank=True
        )
        validation.add(f"{letter}2:{letter}{len(rows) + 1}")
        sheet.add_data_validation(validation)
    workbook.save(contents := io.BytesIO())
    (output_path := resolve_output_path(path)).parent.mkdir(parents=True, exist_ok=True)
    with output_path.open("xb") as file:
        file.write(contents.getvalue())


def select_checked_rows(table: Table, options: ReadOptions) -> CheckedRows | None:
    """Consumes `table` if it is an annotation sheet, in any format. Otherwise it returns None."""
    names = list(map(normalize_column_name, table.header))
    text_name, checked_name, selection_name = map(
        normalize_column_name, (ANNOTATION_TEXT_COLUMN, CHECKED_COLUMN, SELECTION_COLUMN)
    )
    if checked_name not in names:
        if text_name in names:
            raise InputError(
                f"{table.source}: has no column {CHECKED_COLUMN!r}, so the model's guesses cannot be "
                "told from labels. Add it, with 'yes' in each checked row."
            )
        return None
    all_rows = [(number, cells) for number, cells in table.rows if table.get_text(cells).strip()]
    rows = [
        (number, cells)
        for number, cells in all_rows
        if _is_checked(cells[names.index(checked_name)], table.format_location(number))
    ]
    if not rows:
        raise InputError(
            f"{table.source}: no row is checked. Put 'yes' under {CHECKED_COLUMN!r} in each finished row."
        )
    logger.info("%s: %d of %d rows are checked, and count as labels.", table.source, len(rows), len(all_rows))
    row_cells = [cells for _, cells in rows]
    columns = [
        ColumnValues(index, name, row_cells, options, has_probability=False)
        for index, name in enumerate(table.header)
        if name and index != table.text_column and names[index] not in (checked_name, selection_name)
    ]
    label_columns, is_wide = _select_label_columns(columns, table.source)
    if ignored_names := [column.name for column in columns if column.values and column not in label_columns]:
        logger.info("%s: not using %s as labels.", table.source, format_names(ignored_names))
    if is_wide:
        _check_wide_cells(label_columns, [number for number, _ in rows], table)
    indices = [table.text_column, *(column.index for column in label_columns)]
    checked_table = dataclasses.replace(
        table,
        header=[table.header[index] for index in indices],
        rows=((number, [cells[index] for index in indices]) for number, cells in rows),
        text_column=0,
        subheader_rows=[],
    )
    uncertain_texts = frozenset(
        normalize_text(table.get_text(cells))
        for cells in row_cells
        if selection_name not in names
        or normalize_item(format_cell(cells[names.index(selection_name)])) != RANDOM
    )
    aspects = frozenset(column.aspect for column in label_columns if is_wide)
    # The cells hold classes, which must not be binned again.
    return CheckedRows(
        checked_table, ReadOptions(rating_order=options.rating_order), aspects, uncertain_texts
    )


def _select_label_columns(
    columns: Sequence[ColumnValues], source_name: str
) -> tuple[list[ColumnValues], bool]:
    """Returns the columns other than a user's IDs and notes, and whether each is an aspect."""
    columns = [
        column
        for column in columns
        if not is_id_column(column.name) and (column.has_ratings or not _NOTES_NAME.search(column.aspect))
    ]
    filled_columns = [column for column in columns if column.values]
    if not filled_columns:
        raise InputError(f"{source_name}: no checked row has a label.")
    # An aspect of a wide sheet can have either name too.
    roles = {get_role(column.name): column for column in filled_columns}
    has_aspect_names = "aspect" in roles and not roles["aspect"].has_ratings
    has_only_ratings = list(roles) == ["rating"] and (
        len(columns) == 1 or not roles["rating"].has_missing_cells
    )
    if has_aspect_names or has_only_ratings:
        return [roles[role] for role in ("aspect", "rating") if role in roles], False
    return columns, True


def _check_wide_cells(columns: Sequence[ColumnValues], row_numbers: Sequence[int], table: Table) -> None:
    """Raises `InputError` at the first cell that is not a rating of the first filled column's kind."""
    values = set().union(*(column.values for column in columns))
    if values <= MARKS:
        return
    rating_order = columns[0].options.rating_order
    has_numbers = next(bool(column.numbers) for column in columns if column.values)
    ratings = {
        value
        for value in values
        if is_rating(value, rating_order)
        and (parse_numeric_rating(value) is not None) == has_numbers
        and (has_numbers or value not in MARKS)
    }
    ratings |= {"", *map(normalize_item, split_comma_list(rating_order))}  # type: ignore[arg-type]
    for column in columns:
        for row_number, value in zip(row_numbers, column.cell_names, strict=True):
            if value not in ratings:
                raise InputError(
                    f"{table.format_location(row_number)}: {value[:40]!r} under {column.name!r} is not one "
                    "of the sheet's ratings. Correct or empty it, or list it in "
                    f"{format_option('rating_order')}. If the column is not an aspect, name it 'notes'."
                )


def _is_checked(cell: object, location: str) -> bool:
    mark = normalize_item(format_cell(cell))
    if mark and mark not in MARKS:
        raise InputError(f"{location}: {CHECKED_COLUMN!r} must be 'yes', 'no' or empty, not {mark[:40]!r}.")
    return mark in PRESENT_MARKS


def _write_cell(sheet: Any, row: int, column: int, value: object) -> Any:
    text = to_xlsx_string(value)
    cell = sheet.cell(row, column, value if text is None else text)
    if text is not None:
        cell.data_type = "s"  # Otherwise openpyxl stores "=1+1" as a formula.
    return cell
