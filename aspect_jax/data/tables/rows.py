"""The row types that every format's reader yields."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

type Row = tuple[int, list[Any]]  # The one-based number of the row's first line, and its cells.


class NamedRows(NamedTuple):
    """The rows of a format that has no header row, with column names and the unit of the row numbers."""

    header: list[str]
    rows: Iterator[Row]
    row_unit: str = "line"


class MalformedCells(list[Any]):
    """The content of a row that cannot be read, and the cause."""

    def __init__(self, cells: Iterable[Any], cause: str):
        super().__init__(cells)
        self.cause = cause


class UnsavedFormula(str):
    """The text of a workbook formula that has no saved value, and its cell's reference, such as "B2"."""

    reference: str

    def format_error(self) -> str:
        """Returns the message for a formula whose value is needed."""
        return (
            f"the formula in cell {self.reference} has no saved value. Open the workbook and save it again."
        )


def is_blank(cell: object) -> bool:
    """Returns whether `cell` is None or a string of only whitespace."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def format_cell(cell: object) -> str:
    """Returns `cell` as a string. In a workbook or JSON file, a text cell may be a number or None."""
    return "" if cell is None else str(cell)
