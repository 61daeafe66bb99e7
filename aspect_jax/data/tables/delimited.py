"""Reads CSV and TSV files."""

import csv
import re
import threading
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from aspect_jax.data.options import ReadOptions
from aspect_jax.data.sources import TextSource
from aspect_jax.data.tables.headers import find_header
from aspect_jax.data.tables.rows import MalformedCells, Row
from aspect_jax.errors import InputError, format_option
from aspect_jax.io.files import read_bounded_lines
from aspect_jax.limits import MAX_CELL_CHARACTERS

NO_DELIMITER = "\0"  # That of a single-column file.

_DELIMITERS = "\t;|,"  # In order of preference: the later ones are more common inside a cell.
_CELL_PATTERN = re.compile(f'"(?:[^"]|"")*"|[^{_DELIMITERS}]+')
_ID_PATTERN = re.compile(r"[A-Z_#-]{0,8}\d+")
_SAMPLE_LINE_COUNT = 50
_ROW_CHUNK_SIZE = 256
_FIELD_SIZE_LIMIT_LOCK = threading.Lock()


class Dialect(NamedTuple):
    """Keyword arguments of `csv.reader`."""

    delimiter: str
    skipinitialspace: bool = False


def detect_dialect(source: TextSource, options: ReadOptions) -> Dialect:
    """Returns the dialect of the header line or, if no line has a known column name, of the first lines."""
    delimiter = "\t" if (options.delimiter or "").lower() in ("tab", "\\t") else options.delimiter
    if delimiter and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"{format_option('delimiter')} must be one character or 'tab'; got {delimiter!r}.")
    delimiter = delimiter or ("\t" if source.name.lower().endswith(".tsv") else None)
    lines = re.findall(r".*\S.*\n?", source.sample.replace("\r", "\n")[: 1 << 14])[:_SAMPLE_LINE_COUNT]
    header_index = find_header(list(map(_CELL_PATTERN.findall, lines)), options)
    sniffer, sample = csv.Sniffer(), "".join(lines) if header_index is None else lines[header_index]
    # In one line every candidate fits. Punctuation, unlike a delimiter, is usually followed by a space.
    sniffer.preferred = sorted(_DELIMITERS, key=lambda mark: sample.count(f"{mark} ") - sample.count(mark))
    try:
        dialect = sniffer.sniff(sample, delimiter or _DELIMITERS)
    except csv.Error:  # There is one column.
        return Dialect(delimiter or ("," if header_index is None else NO_DELIMITER))
    return Dialect(dialect.delimiter, bool(dialect.skipinitialspace))


def read_delimited_rows(source: TextSource, dialect: Dialect, quoting: str | None = None) -> Iterator[Row]:
    """Yields every row, even empty and malformed ones. `quoting` is as in `ReadOptions`."""
    if quoting not in (None, "csv", "none"):
        raise InputError(f"{format_option('quoting')} must be 'csv' or 'none'; got {quoting!r}.")
    rows = _parse_rows(read_bounded_lines(source.stream, source.name), dialect, quoting)
    while True:
        # The limit is process-wide, so it is restored before the caller's code runs.
        with _FIELD_SIZE_LIMIT_LOCK:
            previous_limit = csv.field_size_limit(MAX_CELL_CHARACTERS)
            try:
                chunk = list(islice(rows, _ROW_CHUNK_SIZE))
            finally:
                csv.field_size_limit(previous_limit)
        if not chunk:
            return
        yield from chunk


def _parse_rows(lines: Iterator[str], dialect: Dialect, quoting: str | None) -> Iterator[Row]:
    """After a quote that does not enclose a cell, parsing restarts at the next line."""
    unread_lines: deque[str] = deque()
    row_lines: list[str] = []
    line_number, column_count, delimiter = 1, 0, dialect.delimiter

    quote_mode: Any = csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL

    def record_lines() -> Iterator[str]:
        while line := unread_lines.popleft() if unread_lines else next(lines, ""):
            row_lines.append(line)
            yield line

    while True:
        cause = None
        try:
            for cells in csv.reader(record_lines(), strict=True, quoting=quote_mode, **dialect._asdict()):
                if (
                    len(row_lines) > 1
                    and not quoting
                    and (ids := _get_row_ids(row_lines, delimiter, column_count))
                ):
                    if all(map(_ID_PATTERN.fullmatch, ids)):
                        break
                    if delimiter == "\t" and len(ids) > 2:
                        cause = (
                            f"this and the next {len(row_lines) - 1} lines are rows with stray quotes, "
                            f"or one quoted cell. Set {format_option('quoting')} to 'none' or 'csv'."
                        )
                        break
                column_count = max(column_count, len(cells))
                yield line_number, cells
                line_number += len(row_lines)
                row_lines.clear()
            else:
                return
        except csv.Error:
            if len(row_lines[0]) > MAX_CELL_CHARACTERS:
                cause = f"a cell exceeds the limit of {MAX_CELL_CHARACTERS:,} characters."
            elif delimiter not in ("\t", NO_DELIMITER):  # These files are often written without quoting.
                cause = (
                    "a cell starts with a quote but does not end with one. Quote the whole cell and double "
                    f"the quotes inside it, or specify {format_option('delimiter')} or "
                    f"{format_option('quoting')}."
                )
        line = row_lines[0].rstrip("\r\n")
        yield line_number, MalformedCells([line], cause) if cause else line.split(delimiter)
        line_number += 1
        unread_lines.extendleft(reversed(row_lines[1:]))
        row_lines.clear()


def _get_row_ids(lines: list[str], delimiter: str, column_count: int) -> list[str]:
    """Returns the first cells of `lines` if each is a whole row, as when two stray quotes joined them."""
    rows = [line.split(delimiter) for line in lines if line.strip()]
    # In "2,000" the comma is part of a number.
    is_table = len(rows) > 1 < column_count and not any(re.match(r"\d+,\d{3} ", line) for line in lines)
    return (
        [cells[0] for cells in rows] if is_table and {len(cells) for cells in rows} == {column_count} else []
    )
