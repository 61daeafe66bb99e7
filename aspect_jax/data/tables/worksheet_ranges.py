"""Extends the ranges in a workbook's XML over new columns, which are numbered from one."""

__lazy_modules__ = ["openpyxl.utils"]

import posixpath
import re
from collections.abc import Sequence
from xml.sax.saxutils import quoteattr
from zipfile import ZipFile

from openpyxl.utils import column_index_from_string, get_column_letter


def extend_sheet_start(xml: bytes, first_column: int, last_column: int) -> bytes:
    """Widens `<dimension>`, outside which some readers ignore cells, and unhides the new columns."""

    def widen(match: re.Match[bytes]) -> bytes:
        column = max(last_column, column_index_from_string(match["column"].decode()))
        return b'dimension ref="A1:' + get_column_letter(column).encode()

    def unhide(match: re.Match[bytes]) -> bytes:
        bounds = dict(re.findall(rb' (min|max)="(\d+)"', match[0]))
        is_new = int(bounds[b"min"]) <= last_column and int(bounds[b"max"]) >= first_column
        return re.sub(rb' hidden="\w+"| width="0"', b"", match[0]) if is_new else match[0]

    xml = re.sub(rb'dimension ref="(\w+:)?(?P<column>[A-Z]+)', widen, xml, count=1)
    return re.sub(rb"<(\w+:)?col [^>]*>", unhide, xml)


def extend_filter(xml: bytes, first_column: int, last_column: int) -> bytes:
    """Extends each filter, sort or table range that ends just before `first_column`."""
    old, new = (get_column_letter(column).encode() for column in (first_column - 1, last_column))
    return re.sub(
        rb'(<(?:\w+:)?(?:autoFilter|sortState|table) [^>]*?\bref="\w+:)%b(?=\d)' % old, rb"\g<1>" + new, xml
    )


def find_table_parts(archive: ZipFile, sheet_part_name: str) -> list[str]:
    """Returns the names of the parts that define a sheet's tables."""
    directory, file_name = posixpath.split(sheet_part_name)
    relations_name = f"{directory}/_rels/{file_name}.rels"
    relations = archive.read(relations_name).decode() if relations_name in archive.namelist() else ""
    return [f"xl/tables/{name}" for name in re.findall(r'Target="[^"]*tables/([^"]+)"', relations)]


def extend_table(xml: bytes, first_column: int, names: Sequence[str], header_row_number: int) -> bytes:
    """Adds the columns `names` to a table that ends just before them, and whose header is in that row."""
    extended = extend_filter(xml, first_column, first_column + len(names) - 1)
    if extended == xml or not re.search(rb' ref="[A-Z]+%d:' % header_row_number, xml):
        return xml
    text = extended.decode()
    ids = list(map(int, re.findall(r'tableColumn [^>]*?\bid="(\d+)"', text)))

    def append_columns(match: re.Match[str]) -> str:
        numbered_names = enumerate(map(quoteattr, names), max(ids) + 1)
        return (
            "".join(f'<{match[1]}tableColumn id="{id}" name={name}/>' for id, name in numbered_names)
            + match[0]
        )

    text = re.sub(r'(tableColumns count=")\d+', rf"\g<1>{len(ids) + len(names)}", text)
    return re.sub(r"</(\w+:|)tableColumns>", append_columns, text).encode()
