"""Writes tables as CSV, TSV, xlsx or JSON Lines, escaping text that a spreadsheet would evaluate."""

__lazy_modules__ = ["openpyxl", "openpyxl.cell"]

import csv
import io
import json
import math
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from aspect_jax.data.tables.reader import Table
from aspect_jax.data.tables.worksheet_xml import open_column_appender
from aspect_jax.errors import InputError
from aspect_jax.io.escaping import escape_control_characters
from aspect_jax.io.files import STANDARD_STREAM
from aspect_jax.io.outputs import atomic_write

type RowWriter = Callable[[Iterable[Sequence[Any]]], None]

OUTPUT_FORMATS = ("csv", "tsv", "xlsx", "jsonl")
XLSX_MAX_ROWS = 1_048_576
XLSX_MAX_COLUMNS = 16_384
XLSX_MAX_CELL_CHARACTERS = 32_767

_SUFFIX_ALIASES = {"json": "jsonl", "ndjson": "jsonl", "xlsm": "xlsx"}
_FORMULA_START_REGEX = r"\s*[-+=@－＋＝＠]"
_FORMULA_PATTERN = re.compile(_FORMULA_START_REGEX)
# A spreadsheet that assumes another delimiter would start a cell with this formula, unless it is quoted.
_INNER_FORMULA_PATTERN = re.compile(f"[,;\t]{_FORMULA_START_REGEX}")
_SIGNED_NUMBER_PATTERN = re.compile(r" *[-+](\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
# Characters that XML does not preserve, and an underscore that would be parsed as the start of an escape.
_XLSX_ESCAPE_PATTERN = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_XLSX_EXACT_INTEGER_LIMIT = 10**15

_encode_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


@contextmanager
def open_table_writer(
    path: str | Path, header: Sequence[str], output_format: str | None = None, source: Table | None = None
) -> Iterator[RowWriter]:
    """Opens an output table. A file is replaced atomically, and only if the `with` block succeeds.

    Args:
        path: A file, or "-" for standard output.
        header: The column names.
        output_format: One of `OUTPUT_FORMATS`. Defaults to the suffix of `path`, or CSV on standard output.
        source: The table that the output extends, with one row for each of its rows. The output keeps its
            title rows, delimiter, decimal mark and workbook, and a CSV file gets a byte order mark for Excel.

    Yields:
        A function that appends an iterable of rows.
    """
    is_stdout = str(path) == STANDARD_STREAM
    requests_csv = bool(output_format) or not is_stdout
    suffix = "csv" if is_stdout else Path(path).suffix.lower().removeprefix(".")
    output_format = output_format or _SUFFIX_ALIASES.get(suffix, suffix)
    if output_format not in OUTPUT_FORMATS:
        raise InputError(
            f"{path}: unsupported table format {output_format!r}; "
            f"expected one of the suffixes .{', .'.join(OUTPUT_FORMATS)}."
        )
    with ExitStack() as stack:
        if is_stdout:
            sys.stdout.flush()
            stream = sys.stdout.buffer
        else:
            stream = stack.enter_context(stack.enter_context(atomic_write(path)).open("wb"))
        if output_format == "xlsx":
            if stream.isatty():
                raise InputError("A workbook cannot be written to a terminal. Name an output file.")
            write_rows = stack.enter_context(
                _open_workbook_copy(stream, header, str(path), source)
                if source and source.worksheet
                else _open_xlsx_writer(stream, header, str(path))
            )
        elif output_format == "jsonl":
            yield _create_json_writer(stack.enter_context(_wrap_as_utf8(stream)), header, str(path))
            return
        else:
            text_stream = stack.enter_context(_wrap_as_utf8(stream))
            if source and _is_at_file_start(stream):
                text_stream.write("\N{BYTE ORDER MARK}")
            delimiter = "\t" if output_format == "tsv" else _select_delimiter(source, requests_csv)
            write_rows = _create_csv_writer(text_stream, delimiter, source.decimal_mark if source else ".")
        write_rows([*source.title_rows, header, *source.subheader_rows] if source else [header])
        yield write_rows


def _select_delimiter(source: Table | None, requests_csv: bool) -> str:
    """Returns the delimiter of `source`, unless the request is to convert a TSV file to CSV."""
    if not (source and source.delimiter):
        return ","
    is_tsv = source.delimiter == "\t" and not source.source.lower().endswith(".csv")
    return "," if is_tsv and requests_csv else source.delimiter


def _is_at_file_start(stream: BinaryIO) -> bool:
    """A pipe, a terminal and a file that is being appended to get no byte order mark."""
    with suppress(OSError):
        status = os.fstat(stream.fileno())
        return stat.S_ISREG(status.st_mode) and not status.st_size
    return False


class _TerminalStream(io.TextIOWrapper):
    def write(self, text: str) -> int:
        cells = text.replace("\r\n", "\n").split("\t")
        return super().write("\t".join(map(escape_control_characters, cells)))


@contextmanager
def _wrap_as_utf8(stream: BinaryIO) -> Iterator[TextIO]:
    # JSON input can contain a lone surrogate, which has no UTF-8 encoding. Write it as its original escape.
    wrapper_class = _TerminalStream if stream.isatty() else io.TextIOWrapper
    text_stream = wrapper_class(stream, "utf-8", errors="backslashreplace", newline="")
    try:
        yield text_stream
    finally:
        text_stream.detach()  # Flushes without closing `stream`, which may be standard output.


def _create_csv_writer(text_stream: TextIO, delimiter: str, decimal_mark: str) -> RowWriter:
    writer = csv.writer(text_stream, delimiter=delimiter)
    quoting_writer = csv.writer(text_stream, delimiter=delimiter, quoting=csv.QUOTE_ALL)

    @lru_cache(maxsize=1 << 14)  # It holds every rounded probability.
    def format_float(value: float) -> str:
        return str(value).replace(".", decimal_mark)

    def format_value(cell: object) -> str:
        if cell is None:
            return ""
        if isinstance(cell, float):
            return (format_float if cell else format_float.__wrapped__)(cell)  # -0.0 and 0.0 are one key.
        if isinstance(cell, str):
            is_formula = _FORMULA_PATTERN.match(cell) and not _SIGNED_NUMBER_PATTERN.fullmatch(cell)
            return f"'{cell}" if is_formula else cell
        return _encode_json(cell) if isinstance(cell, list | dict) else str(cell)

    def write_rows(rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            cells = list(map(format_value, row))
            (quoting_writer if _INNER_FORMULA_PATTERN.search("\0".join(cells)) else writer).writerow(cells)

    return write_rows


def _create_json_writer(text_stream: TextIO, header: Sequence[str], output_name: str) -> RowWriter:
    header = [name or f"column_{number}" for number, name in enumerate(header, 1)]
    if duplicate_names := [name for name, frequency in Counter(header).items() if frequency > 1]:
        raise InputError(
            f"{output_name}: duplicate column name {duplicate_names[0]!r}; JSON keys must be unique."
        )
    return lambda rows: text_stream.writelines(
        _encode_json(dict(zip(header, row, strict=True))) + "\n" for row in rows
    )


@contextmanager
def _open_xlsx_writer(stream: BinaryIO, header: Sequence[str], output_name: str) -> Iterator[RowWriter]:
    _check_xlsx_limit(len(header), XLSX_MAX_COLUMNS, "columns", output_name)
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    row_count = 0

    def create_cell(value: object) -> object:
        text = to_xlsx_string(value)
        if text is None:
            return value
        length = len(text.encode("utf-16-le")) // 2
        _check_xlsx_limit(
            length, XLSX_MAX_CELL_CHARACTERS, "characters", output_name, f"a cell of row {row_count}"
        )
        cell = WriteOnlyCell(sheet, text or None)
        cell.data_type = "s"  # Otherwise openpyxl stores "=1+1" as a formula and "#N/A" as an error.
        return cell

    def write_rows(rows: Iterable[Sequence[Any]]) -> None:
        nonlocal row_count
        for row in rows:
            row_count += 1
            _check_xlsx_limit(row_count, XLSX_MAX_ROWS, "rows", output_name)
            sheet.append(list(map(create_cell, row)))

    try:
        yield write_rows
    except BaseException:
        with suppress(OSError):
            sheet.close()
        raise
    workbook.save(stream)


@contextmanager
def _open_workbook_copy(
    stream: BinaryIO, header: Sequence[str], output_name: str, source: Table
) -> Iterator[RowWriter]:
    """Writes only the cells after those of `source`, whose own cells are copied from its workbook."""
    assert source.worksheet
    _check_xlsx_limit(len(header), XLSX_MAX_COLUMNS, "columns", output_name)
    if source.source.lower().endswith(".xlsm") != output_name.lower().endswith(".xlsm"):
        raise InputError(f"{output_name}: the input and the output must both be .xlsm files, or neither.")
    column_count, row_numbers = len(source.header), count(1)
    new_names = [to_xlsx_string(name) or "" for name in header[column_count:]]
    with open_column_appender(
        source.worksheet, stream, new_names, len(source.title_rows) + 1
    ) as append_cells:

        def write_rows(rows: Iterable[Sequence[Any]]) -> None:
            for row in rows:
                append_cells(next(row_numbers), [to_xlsx_string(cell) or cell for cell in row[column_count:]])

        yield write_rows


def _check_xlsx_limit(size: int, limit: int, unit: str, output_name: str, subject: str = "the table") -> None:
    if size > limit:
        raise InputError(
            f"{output_name}: {subject} exceeds the xlsx limit of {limit:,} {unit}. Write CSV or JSON Lines."
        )


def to_xlsx_string(value: object) -> str | None:
    """Returns `value` as an escaped string, or None if xlsx can store it exactly as a non-string cell."""
    loses_precision = isinstance(value, int) and abs(value) >= _XLSX_EXACT_INTEGER_LIMIT
    is_nonfinite = isinstance(value, float) and not math.isfinite(value)
    if loses_precision or is_nonfinite or isinstance(value, list | dict):
        value = _encode_json(value)
    if not isinstance(value, str):
        return None
    return _XLSX_ESCAPE_PATTERN.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
