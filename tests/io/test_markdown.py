import pytest

from aspect_jax.io.markdown import format_markdown_table


def split_cells(line):
    return [cell.strip() for cell in line[2:-2].split(" | ")]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (62.25001, "62.3"),
        (100.0, "100.0"),
        (1234567, "1234567"),
        ("007", "007"),
        ("1e5", "1e5"),
        ("1.50", "1.50"),
        ("", ""),
        ("a|b", r"a\|b"),
        ("a\r\nb", r"a\r\nb"),
        ("\x01", r"\x01"),
        ("\x1b[2J", r"\x1b[2J"),
    ],
)
def test_format_markdown_table_preserves_cell_text(value, expected):
    header, _, row = format_markdown_table([[value, value], [value, value]]).split("\n")
    assert split_cells(header) == split_cells(row) == [expected, expected]


def test_format_markdown_table_aligns_wide_characters():
    assert format_markdown_table([["name", "n"], ["好吃", 1], ["tea", 10]]).split("\n") == [
        "| name   |   n |",
        "|:-------|----:|",
        "| 好吃   |   1 |",
        "| tea    |  10 |",
    ]


def test_format_markdown_table_accepts_header_only():
    header, _ = format_markdown_table([["model", "f1"]]).split("\n")
    assert split_cells(header) == ["model", "f1"]
