"""Opens any data file as a header and a stream of unmodified rows, and finds its text column."""

import dataclasses
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from aspect_jax.data.options import DEFAULT_OPTIONS, ReadOptions
from aspect_jax.data.sources import BinarySource, TextSource, open_source
from aspect_jax.data.tables import lines
from aspect_jax.data.tables.columns import SAMPLE_ROW_COUNT, find_text_column, normalize_column_name
from aspect_jax.data.tables.delimited import NO_DELIMITER, detect_dialect, read_delimited_rows
from aspect_jax.data.tables.headers import (
    HEADER_SEARCH_ROW_COUNT,
    count_subheader_rows,
    fills_columns,
    find_header,
    infer_header,
)
from aspect_jax.data.tables.json_rows import read_json
from aspect_jax.data.tables.rows import MalformedCells, NamedRows, Row, UnsavedFormula, format_cell, is_blank
from aspect_jax.data.tables.workbooks import open_worksheet
from aspect_jax.data.tables.worksheet_xml import Worksheet
from aspect_jax.errors import InputError, format_option
from aspect_jax.limits import MAX_CELL_CHARACTERS, MAX_WORDS
from aspect_jax.trees.tokens import check_text_length

logger = logging.getLogger(__name__)

_READER_BY_FORMAT: dict[str, Callable[[Any], NamedRows]] = {
    "brackets": lines.read_brackets,
    "conllu": lines.read_conllu,
    "fasttext": lines.read_fasttext,
    "json": read_json,
    "text": lines.read_plain_text,
    "tuples": lines.read_tuples,
    "xml": lines.read_xml,
}
_DECIMAL_PATTERN = re.compile(
    r"[-+]?(?:0|[1-9]\d*)([.,])(\d{1,2}|\d{4,})"
)  # Three digits may be a thousands group.


@dataclasses.dataclass
class Table:
    """An open table.

    Attributes:
        source: The name of the input, for messages.
        header: The original column names.
        rows: A single-use iterator over each data row's number and cells, with one cell per column.
        row_unit: The unit of the row numbers: "line", "row" in a workbook, or "item" in a JSON array.
        text_column: The index of the column of texts, or of bracketed trees if `has_trees`.
        has_trees: Whether `text_column` contains bracketed trees.
        title_rows: The rows above the header.
        subheader_rows: The rows between the header and the data.
        delimiter: That of a delimited file with several columns.
        decimal_mark: That of the file's numbers.
        worksheet: The sheet that the rows come from, if it has a header row.
    """

    source: str
    header: list[str]
    rows: Iterator[Row]
    row_unit: str = "line"
    text_column: int = 0
    has_trees: bool = False
    title_rows: list[list[Any]] = dataclasses.field(default_factory=list)
    subheader_rows: list[list[Any]] = dataclasses.field(default_factory=list)
    delimiter: str | None = None
    decimal_mark: str = "."
    worksheet: Worksheet | None = None

    def format_location(self, row_number: int) -> str:
        """Returns the location of `row_number` for a message, such as "reviews.csv, line 3"."""
        return f"{self.source}, {self.row_unit} {row_number}"

    def get_text(self, cells: list[Any]) -> str:
        """Returns the text cell of a row, or "" if the row is malformed or repeats the header."""
        is_data = type(cells) is list and (cells != self.header or len(cells) == 1)
        return format_cell(cells[self.text_column]) if is_data else ""


@contextmanager
def open_table(
    path: str | Path, options: ReadOptions = DEFAULT_OPTIONS, default_columns: Mapping[str, str] = {}
) -> Iterator[Table]:
    """Opens a data file for streaming.

    Args:
        path: A file in any supported format, or "-" for standard input.
        options: Overrides for the detected encoding, delimiter, sheet and text column.
        default_columns: A value for `text_column` or `tree_column`, which applies if `options` has neither
            and the file has that column.

    Yields:
        The table, whose rows can be read until the `with` block exits.
    """
    with open_source(path, options) as source, open_source_table(source, options, default_columns) as table:
        yield table


@contextmanager
def open_source_table(
    source: BinarySource | TextSource, options: ReadOptions, default_columns: Mapping[str, str] = {}
) -> Iterator[Table]:
    """Like `open_table`, for a `source` that is already open."""
    is_explicit = options.text_column or options.tree_column
    hints = options if is_explicit else dataclasses.replace(options, **default_columns)  # type: ignore[arg-type]

    def finish(table: Table) -> Table:
        hinted_name = normalize_column_name(hints.text_column or hints.tree_column)
        has_column = hinted_name in map(normalize_column_name, table.header)
        column_options = DEFAULT_OPTIONS if source.format in ("xml", "brackets") else options
        return _inspect_rows(table, hints if has_column else column_options, options.skip_bad_rows)

    if isinstance(source, BinarySource) and source.format == "xlsx":
        with open_worksheet(source, hints) as (worksheet, rows):
            yield finish(_split_header(Table(source.name, [], rows, "row", worksheet=worksheet), hints))
    elif isinstance(source, TextSource) and (
        source.format == "delimited"
        or (source.format == "text" and (is_explicit or _is_table(source, hints)))
    ):
        dialect = detect_dialect(source, hints)
        delimiter = None if dialect.delimiter == NO_DELIMITER else dialect.delimiter
        table = Table(
            source.name, [], read_delimited_rows(source, dialect, options.quoting), delimiter=delimiter
        )
        yield finish(_split_header(table, hints))
    else:
        if source.format == "text":
            message = "%s: no header found; reading each line as one text. To read a table, specify %s."
            logger.info(message, source.name, format_option("text_column"))
        yield finish(Table(source.name, *_READER_BY_FORMAT[source.format](source)))


def _is_table(source: TextSource, options: ReadOptions) -> bool:
    """Returns whether a file with an unrecognized suffix has a header, or a tab in every line."""
    if all("\t" in line.strip() for line in source.sample.strip().split("\n")[:HEADER_SEARCH_ROW_COUNT]):
        return True
    all_rows = read_delimited_rows(source, detect_dialect(source, options))
    rows = [cells for _, cells in islice(all_rows, HEADER_SEARCH_ROW_COUNT)]
    header_index = find_header(rows, options)
    if header_index is None or any(len(cells) > 1 and all(cells) for cells in rows[:header_index]):
        return False
    # Plain text may also contain "review" between two commas, but then most other lines have fewer cells.
    return len(rows) == header_index + 1 or fills_columns(rows[header_index:])


def _split_header(table: Table, options: ReadOptions) -> Table:
    """Moves the title, header and subheader rows out of `table.rows`."""
    first_rows = list(islice(table.rows, HEADER_SEARCH_ROW_COUNT))
    rows = [cells for _, cells in first_rows]
    if all(is_blank(cell) for cells in rows for cell in cells):
        raise InputError(
            f"{table.source}: the table is empty, or starts with {HEADER_SEARCH_ROW_COUNT} empty rows."
        )
    header_index = find_header(rows, options)
    header = infer_header(rows, options, table.source) if header_index is None else header_index
    if isinstance(header, list):
        logger.info("%s: no header found; assuming the columns %s.", table.source, ", ".join(header))
        return dataclasses.replace(table, header=header, rows=chain(first_rows, table.rows), worksheet=None)
    subheader_rows = rows[header + 1 :][: count_subheader_rows(rows[header:])] if rows[header + 1 :] else []
    if header or subheader_rows:
        logger.info("%s: the column names are in %s %d.", table.source, table.row_unit, first_rows[header][0])
    return dataclasses.replace(
        table,
        header=list(map(format_cell, rows[header])),
        rows=chain(first_rows[header + 1 + len(subheader_rows) :], table.rows),
        title_rows=rows[:header],
        subheader_rows=subheader_rows,
    )


def _inspect_rows(table: Table, options: ReadOptions, skip_bad_rows: bool) -> Table:
    """Sets the text column and the decimal mark from the first rows, and makes `rows` validate each row."""
    first_rows = list(islice(table.rows, SAMPLE_ROW_COUNT))
    sample = [cells for _, cells in first_rows if type(cells) is list]
    table.text_column, table.has_trees = find_text_column(table.header, sample, options, table.source)
    if table.delimiter:
        # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        matches = filter(None, map(_DECIMAL_PATTERN.fullmatch, chain.from_iterable(sample)))
        marks = [match[1] for match in matches] or ["," if table.delimiter == ";" else "."]
        table.decimal_mark = max(".,", key=marks.count)
    table.rows = _validate_rows(table, chain(first_rows, table.rows), skip_bad_rows)
    return table


def _validate_rows(table: Table, rows: Iterator[Row], skip_bad_rows: bool) -> Iterator[Row]:
    """Yields each row with one cell per column. A skipped row is yielded as `MalformedCells`."""
    column_count, text_column = len(table.header), table.text_column
    for row_number, cells in rows:
        is_regular = type(cells) is list and len(cells) == column_count
        if not (is_regular and type(text := cells[text_column]) is str and len(text) <= MAX_WORDS):
            if not all(map(is_blank, cells[column_count:])):
                cells = MalformedCells(
                    [(table.delimiter or ",").join(map(format_cell, cells))],
                    f"the row has {len(cells)} cells, but the header has {column_count}. Name every column, "
                    f"quote any text that contains the delimiter, or specify {format_option('delimiter')}.",
                )
            cells[:] = cells[:column_count] + [None] * (column_count - len(cells))
            try:
                _check_row(cells, table, table.format_location(row_number))
            except InputError as error:
                if not skip_bad_rows:
                    option = format_option("skip_bad_rows")
                    raise InputError(f"{error} To continue without such rows, set {option}.") from None
                logger.warning("Skipped %s", error)
                cells = MalformedCells(cells, str(error))
        yield row_number, cells


def _check_row(cells: list[Any], table: Table, location: str) -> None:
    cell = cells[table.text_column]
    if isinstance(cells, MalformedCells):
        raise InputError(f"{location}: {cells.cause}")
    if isinstance(cell, UnsavedFormula):
        raise InputError(f"{location}: {cell.format_error()}")
    if isinstance(cell, list | dict):
        raise InputError(f"{location}: the text is a JSON array or object; expected a string.")
    if len(format_cell(cell)) > MAX_CELL_CHARACTERS:
        raise InputError(f"{location}: a cell exceeds the limit of {MAX_CELL_CHARACTERS:,} characters.")
    if not table.has_trees:
        check_text_length(format_cell(cell), location)
