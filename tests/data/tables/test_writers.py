import csv
import json

import openpyxl
import pytest

from aspect_jax.data.tables import writers
from aspect_jax.data.tables.reader import open_table
from aspect_jax.data.tables.writers import open_table_writer
from aspect_jax.errors import InputError

FORMULAS = ["=2*3 <i>no</i>", "+1 for this", "- too salty", "@chef", "-", "\t=1", "\r=1", " =1", "＝1"]
NON_FORMULAS = ["007", "-1", "+2,5", "-1e3", "#N/A", 'a,\t"b"\r\nc', "🙂\u2028", "\x1b[0m _x0041_"]


def write_table(path, rows, header=("text",)):
    with open_table_writer(path, header) as write_rows:
        write_rows(rows)
    return path


@pytest.mark.parametrize(("file_name", "delimiter"), [("a.csv", ","), ("a.TSV", "\t")])
def test_csv_writer_escapes_only_formulas(tmp_path, file_name, delimiter):
    path = write_table(
        tmp_path / file_name, [[cell] for cell in [*FORMULAS, *NON_FORMULAS, -2, None]], ["=text"]
    )
    with path.open(encoding="utf-8", newline="") as file:
        actual = [cell for (cell,) in csv.reader(file, delimiter=delimiter)]
    assert actual == ["'=text", *(f"'{cell}" for cell in FORMULAS), *NON_FORMULAS, "-2", ""]


@pytest.mark.parametrize("file_name", ["a.jsonl", "a.xlsx"])
def test_jsonl_and_xlsx_writers_round_trip_cells(tmp_path, file_name):
    rows = [[cell, 0.5] for cell in [*FORMULAS, *NON_FORMULAS, 7, None]]
    with open_table(write_table(tmp_path / file_name, rows, ["text", "probability"])) as table:
        assert [cells for _, cells in table.rows] == rows


def test_xlsx_writer_stores_formulas_and_large_integers_as_strings(tmp_path):
    sheet = openpyxl.load_workbook(write_table(tmp_path / "a.xlsx", [["=1+2"], [10**17 + 1]])).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [
        ("=1+2", "s"),
        (str(10**17 + 1), "s"),
    ]


@pytest.mark.parametrize(
    ("file_name", "header", "rows", "message"),
    [
        ("a.xlsx", ["text"], [["a"]] * 3, "limit of 3 rows"),
        ("a.xlsx", ["text"], [["🙂" * 16_384]], "row 2 exceeds the xlsx limit of 32,767 characters"),
        ("a.xlsx", ["text"] * 16_385, [], "limit of 16,384 columns"),
        ("a.jsonl", ["text", "text"], [], "duplicate column name 'text'"),
        ("a.pdf", ["text"], [], "unsupported table format 'pdf'"),
    ],
)
def test_writer_error_preserves_existing_file(write_file, monkeypatch, file_name, header, rows, message):
    monkeypatch.setattr(writers, "XLSX_MAX_ROWS", 3)
    path = write_file("original", file_name)
    with pytest.raises(InputError, match=message):
        write_table(path, rows, header)
    assert [file.read_text() for file in path.parent.iterdir()] == ["original"]


def test_standard_output_defaults_to_utf8_csv(capsysbinary):
    write_table("-", [["thé"]])
    assert capsysbinary.readouterr().out == "text\r\nthé\r\n".encode()


def test_jsonl_writer_escapes_lone_surrogate(capsysbinary):
    with open_table_writer("-", ["text"], "jsonl") as write_rows:
        write_rows([["\ud83d"]])
    assert json.loads(capsysbinary.readouterr().out) == {"text": "\ud83d"}
