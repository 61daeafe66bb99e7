"""Reads the rows of an xlsx worksheet."""

__lazy_modules__ = ["openpyxl", "openpyxl.utils"]

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import batched, islice
from typing import Any, BinaryIO

from openpyxl import load_workbook
from openpyxl.utils import get_column_letter, range_boundaries

from aspect_jax.data.options import ReadOptions
from aspect_jax.data.sources import BinarySource
from aspect_jax.data.tables.columns import find_text_candidates, get_role, normalize_column_name
from aspect_jax.data.tables.headers import HEADER_SEARCH_ROW_COUNT, find_header
from aspect_jax.data.tables.rows import Row, UnsavedFormula, is_blank
from aspect_jax.data.tables.worksheet_xml import Worksheet, iterate_xml_rows
from aspect_jax.errors import InputError, format_option

_ROW_CHUNK_SIZE = 256
# Only the escapes that XML needs. openpyxl has already turned a shared "_x005F_x1080_" into "_x1080_".
_ESCAPE_PATTERN = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")


@contextmanager
def open_worksheet(source: BinarySource, options: ReadOptions) -> Iterator[tuple[Worksheet, Iterator[Row]]]:
    """Opens `options.sheet`, or else the one visible sheet with a text column.

    Yields:
        The sheet, and its rows up to the last value. A formula gives its saved value, and a cell that is
        merged downwards gives its value in each row.
    """
    with _handle_read_errors(source.name):
        workbook = load_workbook(source.stream, read_only=True, data_only=True)
    with closing(workbook):
        sheet = _select_sheet(workbook.worksheets, source.name, options)
        with _handle_read_errors(source.name):
            worksheet, row_count, formulas, merged_ranges = _scan_sheet(source.stream, sheet._worksheet_path)

        def iterate_rows() -> Iterator[Row]:
            merged_values: dict[int, tuple[int, Any]] = {}  # The last row and the value, by column index.
            for row_number, cells in islice(_read_rows(sheet, source.name), row_count):
                cells = (cells + [None] * worksheet.column_count)[: worksheet.column_count]
                for index, formula in formulas.get(row_number, ()):
                    cells[index] = formula
                for index, last_row in merged_ranges.get(row_number, ()):
                    merged_values[index] = last_row, cells[index]
                for index, (last_row, value) in merged_values.items():
                    if row_number <= last_row:
                        cells[index] = value
                yield row_number, cells

        yield worksheet, iterate_rows()


def _select_sheet(sheets: list[Any], source_name: str, options: ReadOptions) -> Any:
    if name := options.sheet:
        candidates = [sheet for sheet in sheets if sheet.title.strip().casefold() == name.strip().casefold()]
    else:
        scores = {sheet: _score_sheet(sheet, source_name, options) for sheet in sheets}
        candidates = [
            sheet for sheet in sheets if any(scores[sheet]) and scores[sheet] == max(scores.values())
        ]
    if len(candidates) == 1:
        return candidates[0]
    cause = f"no sheet is named {name!r}" if name else "no visible sheet contains data"
    titles = ", ".join(repr(sheet.title) for sheet in candidates or sheets)
    raise InputError(
        f"{source_name}: {'multiple sheets may contain texts' if candidates else cause}. "
        f"Choose one of {titles} with {format_option('sheet')}."
    )


def _score_sheet(sheet: Any, source_name: str, options: ReadOptions) -> tuple[bool, ...]:
    """Returns whether a visible sheet has the requested text column, any text column, and any value."""
    row_count = HEADER_SEARCH_ROW_COUNT if sheet.sheet_state == "visible" else 0
    rows = [cells for _, cells in islice(_read_rows(sheet, source_name), row_count)]
    width = max(map(len, rows), default=0)
    rows = [cells + [None] * (width - len(cells)) for cells in rows if not all(map(is_blank, cells))]
    header, *data_rows = rows[find_header(rows, options) or 0 :] or [[]]
    names = [normalize_column_name(name) for name in header if name]
    is_table = len(names) > 1 or any(map(get_role, names))  # Unlike a sheet of notes.
    return (
        normalize_column_name(options.tree_column or options.text_column) in names,
        is_table and bool("tree" in map(get_role, names) or find_text_candidates(header, data_rows)),
        bool(rows),
    )


def _scan_sheet(stream: BinaryIO, part_name: str) -> tuple[Worksheet, int, dict[int, Any], dict[int, Any]]:
    """Returns the sheet, its row count and, by row number, its unsaved formulas and merged ranges."""
    formulas, merged_ranges = defaultdict(list), defaultdict(list)
    references: list[str] = []
    row_count = column_count = 0
    with zipfile.ZipFile(stream) as archive, archive.open(part_name) as part:
        for row in iterate_xml_rows(part, references):
            for cell in row.cells:
                if cell.has_value or cell.formula:
                    row_count, column_count = row.number, max(column_count, cell.column)
                if cell.formula and not cell.has_value:
                    formula = UnsavedFormula(cell.formula)
                    formula.reference = f"{get_column_letter(cell.column)}{row.number}"
                    formulas[row.number].append((cell.column - 1, formula))
    for first_column, first_row, last_column, last_row in map(range_boundaries, references):
        if first_column <= column_count and first_row <= row_count:
            merged_ranges[first_row].append((first_column - 1, last_row))
            column_count = max(column_count, last_column)  # A new cell inside the range would be hidden.
    return Worksheet(stream, part_name, column_count), row_count, formulas, merged_ranges


def _read_rows(sheet: Any, source_name: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs record wrong dimensions, and openpyxl would stop reading there.
    chunks = batched(
        enumerate((list(map(_get_value, cells)) for cells in sheet.iter_rows()), 1), _ROW_CHUNK_SIZE
    )
    while True:
        with _handle_read_errors(source_name):  # The warning filter must not stay active across a yield.
            chunk = next(chunks, ())
        if not chunk:
            return
        yield from chunk


def _get_value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), value)
    if type(value) is int and cell.has_style and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # A postal code or an ID.
    return value


@contextmanager
def _handle_read_errors(source_name: str) -> Iterator[None]:
    """Converts exceptions to `InputError`, and suppresses warnings about unsupported features."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except Exception as error:  # openpyxl propagates the exceptions of its zip and XML readers.
        raise InputError(f"{source_name}: not a readable xlsx workbook ({error}).") from error
