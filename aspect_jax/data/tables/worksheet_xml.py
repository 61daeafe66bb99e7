"""Locates and inserts cells in a worksheet's XML.

openpyxl streams neither merged ranges nor both a formula and its value. Saving with it would drop charts,
images and every formula's saved value, so new cells are spliced into a copy of the original bytes.
"""

__lazy_modules__ = ["openpyxl.utils"]

import dataclasses
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any, BinaryIO, NamedTuple
from xml.parsers import expat
from xml.sax.saxutils import escape

from openpyxl.utils import column_index_from_string, get_column_letter

from aspect_jax.data.tables.worksheet_ranges import (
    extend_filter,
    extend_sheet_start,
    extend_table,
    find_table_parts,
)

_BLOCK_BYTES = 1 << 16


class Worksheet(NamedTuple):
    """A workbook file, the name of one sheet's XML inside it, and that sheet's last column with a value."""

    stream: BinaryIO
    part_name: str
    column_count: int


@dataclasses.dataclass(slots=True)
class XmlCell:
    """A `<c>` element: its one-based column, its byte offset, and what it contains."""

    column: int
    offset: int
    attributes: dict[str, str]
    has_value: bool = False
    formula: str | None = None


class XmlRow(NamedTuple):
    """A `<row>` element: its one-based number, its cells, its end tag's offset and its namespace prefix."""

    number: int
    cells: list[XmlCell]
    end_offset: int
    prefix: str


def iterate_xml_rows(part: IO[bytes], merged_ranges: list[str]) -> Iterator[XmlRow]:
    """Yields the rows that have cells, and then fills `merged_ranges` with references such as "A2:A3"."""
    parser = expat.ParserCreate()
    rows: list[XmlRow] = []
    cells: list[XmlCell] = []
    row_number, open_tag = 0, ""

    def start_element(name: str, attributes: dict[str, str]) -> None:
        nonlocal row_number, open_tag
        open_tag = name.rpartition(":")[2]
        if open_tag == "c":
            letters = attributes.get("r", "").rstrip("0123456789")
            column = column_index_from_string(letters) if letters else cells[-1].column + 1 if cells else 1
            cells.append(XmlCell(column, parser.CurrentByteIndex, attributes))
        elif open_tag == "row":
            row_number = int(attributes.get("r", row_number + 1))
        elif open_tag == "mergeCell":
            merged_ranges.append(attributes["ref"])
        elif open_tag == "f" and cells:
            cells[-1].formula = "="
        elif open_tag == "v" and cells[-1].attributes.get("t") == "str":  # A formula's result may be "".
            cells[-1].has_value = True

    def add_text(text: str) -> None:
        if cells and open_tag == "f":
            cells[-1].formula += text  # type: ignore[operator]
        elif cells and open_tag in ("v", "t"):
            cells[-1].has_value = True

    def end_element(name: str) -> None:
        nonlocal open_tag
        open_tag = ""
        if name.endswith("row") and cells:
            rows.append(XmlRow(row_number, cells.copy(), parser.CurrentByteIndex, name.removesuffix("row")))
            cells.clear()

    parser.StartElementHandler, parser.EndElementHandler = start_element, end_element
    parser.CharacterDataHandler = add_text
    for block in iter(partial(part.read, _BLOCK_BYTES), b""):
        parser.Parse(block)
        yield from rows
        rows.clear()
    parser.Parse(b"", True)
    yield from rows


@contextmanager
def open_column_appender(
    worksheet: Worksheet, output: BinaryIO, new_names: Sequence[str], header_row_number: int
) -> Iterator[Callable[[int, Sequence[Any]], None]]:
    """Copies a workbook to `output`, with new columns after those of `worksheet`.

    Args:
        worksheet: The sheet to extend. Its filter and tables are extended too, so that sorting moves whole
            rows. Every other part of its workbook is copied unchanged.
        output: Receives the new workbook.
        new_names: The escaped names of the columns to add.
        header_row_number: The row whose new cells take the style of the cell before them.

    Yields:
        A function of an increasing row number and that row's new numbers, escaped strings or Nones.
    """
    first_column, last_column = worksheet.column_count + 1, worksheet.column_count + len(new_names)
    with ExitStack() as stack:
        source = stack.enter_context(zipfile.ZipFile(worksheet.stream))
        target = stack.enter_context(zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED))
        table_names = find_table_parts(source, worksheet.part_name)
        for name in source.namelist():
            if name in table_names:
                target.writestr(
                    name, extend_table(source.read(name), first_column, new_names, header_row_number)
                )
            elif name != worksheet.part_name:
                target.writestr(name, source.read(name))
        is_large = source.getinfo(worksheet.part_name).file_size > zipfile.ZIP64_LIMIT // 8
        edited = stack.enter_context(target.open(worksheet.part_name, "w", force_zip64=is_large))
        original, parsed = (stack.enter_context(source.open(worksheet.part_name)) for _ in range(2))
        rows = iterate_xml_rows(parsed, [])
        row = next(rows, None)
        if row:
            edited.write(extend_sheet_start(original.read(row.cells[0].offset), first_column, last_column))

        def append_cells(row_number: int, values: Sequence[Any]) -> None:
            nonlocal row
            while row and row.number < row_number:
                row = next(rows, None)
            if not (values and row and row.number == row_number):
                return
            # Cells after the last value have only a style. Those in the new columns are replaced.
            start, stop = (
                next((cell.offset for cell in row.cells if cell.column >= column), row.end_offset)
                for column in (first_column, last_column + 1)
            )
            previous_cell = max(row.cells, key=lambda cell: (cell.has_value, cell.column))
            style = int(previous_cell.attributes.get("s", 0)) if row_number == header_row_number else 0
            new_cells = "".join(
                _format_cell(f'r="{get_column_letter(column)}{row_number}" s="{style}"', value, row.prefix)
                for column, value in enumerate(values, first_column)
                if value is not None
            )
            edited.write(original.read(start - original.tell()) + new_cells.encode())
            original.read(stop - start)

        yield append_cells
        edited.write(extend_filter(original.read(), first_column, last_column))


def _format_cell(attributes: str, value: object, prefix: str) -> str:
    if isinstance(value, str):
        content = f'<{prefix}is><{prefix}t xml:space="preserve">{escape(value)}</{prefix}t></{prefix}is>'
        return f'<{prefix}c {attributes} t="inlineStr">{content}</{prefix}c>'
    return f"<{prefix}c {attributes}><{prefix}v>{value}</{prefix}v></{prefix}c>"
