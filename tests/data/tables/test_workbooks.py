import re
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from aspect_jax.data.corpus import read_examples
from aspect_jax.data.tables.reader import open_table
from aspect_jax.data.tables.writers import open_table_writer
from aspect_jax.errors import InputError

SHEET_PART = "xl/worksheets/sheet1.xml"


def create_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def read_parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edit_sheet_xml(path, edit):
    parts = read_parts(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, edit(content) if name == SHEET_PART else content)


def append_text_length(input_path, output_path):
    with (
        open_table(input_path) as table,
        open_table_writer(output_path, [*table.header, "=new", "length"], source=table) as write_rows,
    ):
        write_rows([*cells, None, len(table.get_text(cells)) or None] for _, cells in table.rows)


@pytest.fixture
def styled_path(tmp_path):
    workbook = create_workbook(
        [["Guest book"], ["zip", "text", "share", "twice"], [42, "Hot", 0.2, "=C3*2"], [], [7, "Stale", 0.5]]
    )
    sheet = workbook.active
    sheet["A3"].number_format, sheet["C3"].number_format = "0000", "0%"
    sheet["B3"].hyperlink = "https://example.com/"
    for reference in ("D2", "E3", "F3", "H3", "A9"):
        sheet[reference].font = Font(bold=True)
    sheet.add_chart(chart := BarChart(), "J1")
    chart.add_data(Reference(sheet, 3, 3, 3, 5))
    workbook.create_sheet("Notes").append(["Call the baker"])
    workbook.save(path := tmp_path / "in.xlsx")
    edit_sheet_xml(path, lambda xml: re.sub(rb"<v ?/>|<v></v>", b"<v>0.4</v>", xml))
    return path


@pytest.mark.parametrize("prefix", [b"", b"x:"], ids=["default-namespace", "prefixed"])
def test_output_workbook_is_the_input_plus_new_columns(styled_path, tmp_path, prefix):
    if prefix:
        edit_sheet_xml(
            styled_path, lambda xml: re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")
        )
    append_text_length(styled_path, output_path := tmp_path / "out.xlsx")
    assert read_parts(output_path) | {SHEET_PART: b""} == read_parts(styled_path) | {SHEET_PART: b""}
    sheet = openpyxl.load_workbook(output_path).active
    assert [cell.value for cell in sheet["F"][:5]] == [None, "length", 3, None, 5]
    assert (sheet["E2"].value, sheet["E2"].data_type, sheet["E2"].font.bold) == ("=new", "s", True)
    assert [sheet["A3"].number_format, sheet["C3"].number_format, sheet["D3"].value] == [
        "0000",
        "0%",
        "=C3*2",
    ]
    assert sheet["B3"].hyperlink.target == "https://example.com/"
    assert sheet["H3"].font.bold
    assert openpyxl.load_workbook(output_path, data_only=True).active["D3"].value == 0.4


def test_output_workbook_declares_new_dimension(tmp_path):
    create_workbook([["text"], ["Hot"]]).save(tmp_path / "in.xlsx")
    append_text_length(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    assert b'dimension ref="A1:C2"' in read_parts(tmp_path / "out.xlsx")[SHEET_PART]


def test_rows_have_saved_values_and_leading_zeros(read_cells, styled_path):
    assert read_cells(styled_path)[1:] == [["0042", "Hot", 0.2, 0.4], [None] * 4, [7, "Stale", 0.5, None]]


def test_hidden_sheet_is_not_a_candidate(read_cells, tmp_path):
    workbook = create_workbook([["text"], ["Hot"]])
    workbook.copy_worksheet(workbook.active).sheet_state = "hidden"
    workbook.save(tmp_path / "a.xlsx")
    assert read_cells(tmp_path / "a.xlsx") == [["text"], ["Hot"]]


def test_merged_text_has_the_labels_of_all_its_rows(tmp_path):
    workbook = create_workbook(
        [["text", "aspect"], ["Hot but slow", "food"], [None, "wait"], [None, "price"]]
    )
    workbook.active.merge_cells("A2:A3")
    workbook.save(tmp_path / "a.xlsx")
    assert [example.labels for example in read_examples(tmp_path / "a.xlsx")] == [
        (("food", None), ("wait", None))
    ]


@pytest.mark.parametrize(
    ("rows", "reference"),
    [
        ([["text", "food", "wait"], ["a", 1, "=1+1"]], "C2"),
        ([["text", "rating"], ["a", 1], ["b", "=1+1"]], "B3"),
        ([["text", "rating"], ["=LOWER(C2)", 1]], "A2"),
    ],
)
def test_unsaved_formula_is_rejected_by_cell(read_labels, rows, reference):
    with pytest.raises(InputError, match=f"cell {reference} has no saved value"):
        read_labels({"A": rows}, "a.xlsx")


@pytest.mark.parametrize(
    ("stored", "expected"),
    [("img_x1080_a", "img_x1080_a"), ("img_x005F_x1080_a", "img_x1080_a"), ("a_x000D_b", "a\rb")],
)
def test_text_is_unescaped_once(read_cells, write_file, stored, expected):
    assert read_cells(write_file({"A": [["text"], [stored]]}, "a.xlsx"))[1] == [expected]


def test_sheet_is_selected_by_values(read_cells, write_file):
    survey = [["Day", "Tell us more"], [1, "The bread was cold"]]
    assert (
        read_cells(write_file({"Summary": [["Month", "Reviews"], ["May", 1]], "Data": survey}, "a.xlsx"))
        == survey
    )


@pytest.mark.parametrize("has_table", [False, True])
def test_filter_covers_new_columns_and_they_are_visible(tmp_path, has_table):
    sheet = (workbook := create_workbook([["id", "text"], [1, "Hot"]])).active
    sheet.column_dimensions.group("C", "Z", hidden=True)
    if has_table:
        sheet.add_table(Table(displayName="Reviews", ref="A1:B2"))
    else:
        sheet.auto_filter.ref = "A1:B2"
    workbook.save(tmp_path / "in.xlsx")
    append_text_length(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert not sheet.column_dimensions["C"].hidden
    if has_table:
        table = sheet.tables["Reviews"]
        assert (table.ref, table.column_names) == ("A1:D2", ["id", "text", "=new", "length"])
    else:
        assert sheet.auto_filter.ref == "A1:D2"


def test_new_columns_follow_merged_ranges(tmp_path):
    workbook = create_workbook([["text"], ["Hot"]])
    workbook.active.merge_cells("A2:C2")
    workbook.save(tmp_path / "in.xlsx")
    append_text_length(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["E2"].value == 3
