import csv

import openpyxl
import pytest

from aspect_jax.data.corpus import read_labeled_file
from aspect_jax.data.options import ReadOptions
from aspect_jax.data.tables.annotation_sheet import write_annotation_sheet
from aspect_jax.errors import InputError
from aspect_jax.labeling.labeled_data import merge_files

RATINGS = ["negative", "positive"]
ROWS = [
    ("=1+1 was _x0041_ great", ["positive", None], True),
    ("Dull slides.", [None, "negative"], False),
    ("We met on Monday.", [None, None], False),
]
HEADER = ["text_to_label", "room", "labels_checked", "selected_as"]


def write_sheet(path, choices=None, rows=ROWS, **cells):
    """Writes a sheet, and then sets `cells`, as a person would."""
    write_annotation_sheet(path, choices or {"content": RATINGS, "rating": RATINGS}, rows)
    workbook = openpyxl.load_workbook(path)
    for reference, value in cells.items():
        workbook.active[reference] = value
    workbook.save(path)
    return path


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def test_label_cells_have_guesses_and_drop_down_lists(tmp_path):
    workbook = openpyxl.load_workbook(write_sheet(tmp_path / "sheet.xlsx"))
    assert [cell.value for cell in workbook.active[3]] == [
        "Dull slides.",
        None,
        "negative",
        None,
        "uncertain",
    ]
    assert workbook.active["A2"].data_type == "s"
    lists = {
        str(rule.sqref): [cell.value for (cell,) in workbook["Choices"][rule.formula1.partition("!")[2]]]
        for rule in workbook.active.data_validations.dataValidation
    }
    assert lists == {"B2:B4": RATINGS, "C2:C4": RATINGS, "D2:D4": ["yes"]}


def test_only_checked_rows_are_labels(tmp_path):
    """The aspects are named like a text and a rating column, and the person adds an aspect and notes."""
    edits = {
        "D2": "Yes",
        "D3": "no",
        "D4": "x",
        "F1": "Price",
        "F2": "neutral",
        "G1": "notes",
        "G2": "Ask Bo",
    }
    file = read_labeled_file(write_sheet(tmp_path / "sheet.xlsx", **edits), ReadOptions(text_column="Q2"))
    assert [example[:2] for example in file.examples] == [
        (ROWS[0][0], (("content", "positive"), ("price", "neutral"))),
        ("We met on Monday.", ()),
    ]
    assert (file.aspects, file.uncertain_texts) == ({"content", "rating", "price"}, {"we met on monday."})


def test_sheet_of_pairs_is_not_binned_again(tmp_path):
    choices, rows = {"aspect": ["bed", "bar"], "rating": [1, 2]}, [("Soft bed", ["bed", 2], True)]
    path = write_sheet(tmp_path / "sheet.xlsx", choices, rows, D2="yes")
    assert read_labeled_file(path, ReadOptions(rating_bins="0,50,100")).examples[0].labels == (("bed", "2"),)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, ["Nice bed", "positive", "", "random"]], "no row is checked"),
        ([HEADER, ["Nice bed", "positive", "maybe", "random"]], "line 2: 'labels_checked' must be"),
        ([HEADER, ["Nice bed", "", "yes", "random"]], "no checked row has a label"),
        ([HEADER[:2], ["Nice bed", "positive"]], "has no column 'labels_checked'"),
    ],
)
def test_sheet_without_usable_labels_is_rejected(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_labeled_file(write_csv(tmp_path / "sheet.csv", rows))


@pytest.mark.parametrize("cell", ["postive", "not sure", "yes", "x", "4"])
def test_invalid_rating_is_reported_with_its_row_and_column(tmp_path, cell):
    rows = [[*HEADER, "bar"], ["Nice bed", "positive", "yes", "", ""], ["Nice gin", "", "yes", "", cell]]
    with pytest.raises(InputError, match=f"line 3: '{cell}' under 'bar'"):
        read_labeled_file(write_csv(tmp_path / "sheet.csv", rows))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"rating": "positive", "to do": "", "id": 1}, (None, "positive")),
        (
            {"aspect": "front desk", "sentiment": "negative", "to do": "", "by": "Bo"},
            ("front desk", "negative"),
        ),
        ({"room": "positive", "my notes": "Ask Bo", "Row": 7}, ("room", "positive")),
    ],
)
def test_added_columns_leave_layout_unchanged(tmp_path, cells, expected):
    rows = [["text_to_label", "labels_checked", *cells], ["Nice bed", "yes", *cells.values()]]
    assert read_labeled_file(write_csv(tmp_path / "sheet.csv", rows)).examples[0].labels == (expected,)


@pytest.mark.parametrize(("name", "message"), [("sheet.xlsx", "not replaced"), ("sheet.csv", "end in .xlsx")])
def test_existing_sheet_is_never_replaced(tmp_path, name, message):
    expected = write_sheet(tmp_path / "sheet.xlsx").read_bytes()
    with pytest.raises(InputError, match=message):
        write_sheet(tmp_path / name)
    assert (tmp_path / "sheet.xlsx").read_bytes() == expected


def test_later_sheet_corrects_earlier_one_but_needs_same_aspects(tmp_path):
    first, second, third = (
        read_labeled_file(
            write_csv(tmp_path / "sheet.csv", [[HEADER[0], aspect, HEADER[2]], ["Bed", rating, 1]])
        )
        for aspect, rating in (("room", "positive"), ("room", "negative"), ("bed", "negative"))
    )
    assert [example.labels for example in merge_files([first, second]).examples] == [(("room", "negative"),)]
    with pytest.raises(InputError, match="has no column for 'bed'"):
        merge_files([first, third])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["text", "aspect", "rating"], ["Nice gin", "bar", "positive"]], "has no label for 'room'"),
        ([["text", "stars"], ["Nice bed", "5"]], "has no aspects, but another file has"),
    ],
)
def test_other_file_must_label_aspects_of_sheet(tmp_path, rows, message):
    sheet = write_csv(tmp_path / "sheet.csv", [[*HEADER, "bar"], ["Bed", "positive", "yes", "", ""]])
    with pytest.raises(InputError, match=message):
        merge_files([read_labeled_file(write_csv(tmp_path / "other.csv", rows)), read_labeled_file(sheet)])
