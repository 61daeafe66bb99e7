"""Formats Markdown tables."""

__lazy_modules__ = ["tabulate"]

from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

from aspect_jax.io.escaping import escape_control_characters


def format_markdown_table(rows: Sequence[Sequence[Any]]) -> str:
    """Formats a pipe table, padded so that its columns also align in a terminal.

    >>> print(format_markdown_table([["model", "f1"], ["svm", 62.21]]))
    | model   |   f1 |
    |:--------|-----:|
    | svm     | 62.2 |

    Args:
        rows: The header, then the data rows. Floats are rounded to one decimal. Strings are never parsed
            as numbers; their pipes, newlines and control characters are escaped.

    Returns:
        The table, with the first column left-aligned and the others right-aligned.
    """
    header, *body = ([_format_cell(cell) for cell in row] for row in rows)
    alignments = ["left", *["right"] * (len(header) - 1)]
    return tabulate(body, header, tablefmt="pipe", colalign=alignments, disable_numparse=True)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.1f}"
    # tabulate would split a row at a newline, and replace a row that contains "\x01" with a separator.
    return escape_control_characters(str(cell)).replace("\n", r"\n").replace("|", r"\|")
