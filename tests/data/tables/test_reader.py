import csv
import io
import sys

import pytest

from aspect_jax.data.tables.reader import open_table
from aspect_jax.errors import InputError


def test_open_table_preserves_cells_and_line_numbers_of_excel_export(write_file):
    content = 'Survey;;\r\nID;Comment;Stars\r\n007;"Thé; froid\r\net cher";1,5\r\n;;\r\n008;Ok;3\r\n'
    with open_table(write_file(content.encode("cp1252"))) as table:
        assert (table.header, table.text_column) == (["ID", "Comment", "Stars"], 1)
        assert list(table.rows) == [
            (3, ["007", "Thé; froid\r\net cher", "1,5"]),
            (5, ["", "", ""]),
            (6, ["008", "Ok", "3"]),
        ]


@pytest.mark.parametrize(
    ("file_name", "delimiter"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t"), ("a", "\t")]
)
@pytest.mark.parametrize("repeat_count", [1, 300])
def test_open_table_round_trips_delimited_rows(read_cells, write_file, file_name, delimiter, repeat_count):
    texts = [
        "",
        "  ",
        "N/A",
        "=2*3 <i>:)",
        "a\u2028b",
        "🙂",
        'It\'s\n"fresh" they say,\nbut',
        "Twice",
        "Twice",
    ]
    rows = [["id", "text"], *([f"{index:03}", text] for index, text in enumerate(texts * repeat_count))]
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows(rows)
    assert read_cells(write_file(content.getvalue(), file_name)) == rows


@pytest.mark.parametrize("options", [{}, {"delimiter": "tab"}])
def test_open_table_reads_literal_quotes_in_unquoted_tsv(read_cells, write_file, options):
    path = write_file('text\tid\n"Fresh" they said\t1\n"Stale\t2\n', "a.tsv")
    assert read_cells(path, **options)[1:] == [['"Fresh" they said', "1"], ['"Stale', "2"]]


@pytest.mark.parametrize(
    ("file_name", "content", "texts"),
    [
        ("a.csv", 'text\n"Good, really"\n\nBad\n', ["Good, really", None, "Bad"]),
        ("a.tsv", "text\nGood, really\nBad, sadly\n", ["Good, really", "Bad, sadly"]),
        ("a.txt", '"Good", really\nreview\n\n(Sadly) bad', ['"Good", really', "review", "", "(Sadly) bad"]),
        ("a.xml", "<sentences><sentence><text>Good</text></sentence></sentences>", ["Good"]),
    ],
)
def test_open_table_reads_text_only_files(read_cells, write_file, file_name, content, texts):
    assert read_cells(write_file(content, file_name)) == [["text"], *([text] for text in texts)]


def test_open_table_yields_one_row_per_bracketed_tree(read_cells, write_file):
    assert read_cells(write_file("(S (A a)\n (B b))\n\n(S c)\n", "a.txt")) == [
        ["tree"],
        ["(S (A a)\n (B b))"],
        ["(S c)"],
    ]


def test_open_table_collects_json_keys_from_all_rows(read_cells, write_file):
    path = write_file('{"text": "a"}\n{"text": "b", "id": 7}\n', "a.jsonl")
    assert read_cells(path) == [["text", "id"], ["a", None], ["b", 7]]


def test_open_table_detects_format_of_standard_input(read_cells, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"id;text\n1;Good, really\n")))
    assert read_cells("-") == [["id", "text"], ["1", "Good, really"]]


def test_open_table_requires_sheet_option_for_multiple_sheets(read_cells, write_file):
    path = write_file({"May": [["text"], ["a"]], "June": [["text"], ["b"]]}, "a.xlsx")
    with pytest.raises(InputError, match=r"multiple sheets .*'May', 'June' with `sheet`"):
        read_cells(path)
    assert read_cells(path, sheet="june") == [["text"], ["b"]]


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.csv", "", "the file is empty"),
        ("a.csv", "id,text\n1,a\n2,b, c\n3,d\n", "line 3: the row has 3 cells, but the header has 2"),
        ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', "line 3: a cell starts with a quote"),
        ("a.csv", "id,words\n1,a\n", "'id', 'words'. Choose one with `text_column`"),
        ("a.csv", "Guest view,Response,stars\nThe bread was cold,Sorry,1\n", "multiple candidates"),
        ("a.csv", "2,Cold bread,The bread was cold again\n1,Hot,It was hot\n", "found no text column"),
        ("a.csv", "text\na\0\n", "NUL characters"),
        ("a.csv", b"\x1f\x8b\x08", "compressed"),
        ("a.xlsx", "text\na\n", "not a readable xlsx"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: expected a JSON object"),
        ("a.jsonl", '{"text": "a", "text": "b"}', "line 1: .*duplicate key"),
        ("a.jsonl", '{"text": ["a"]}', "line 1: the text is a JSON array"),
        ("a.json", '[\n{"text": "a"},\nb]', "expected a JSON object.*line 3"),
        ("a.json", '[{"text": "a"}, 5]', "item 2: '5' is not a JSON object"),
        ("a.txt", "(1 a)\n(1 (2 b)\n(1 c)\n", "line 2: .*unbalanced brackets"),
    ],
)
def test_open_table_error_names_location_and_cause(read_cells, write_file, file_name, content, message):
    with pytest.raises(InputError, match=f"{file_name}.*{message}"):
        read_cells(write_file(content, file_name))


def test_open_table_does_not_use_title_row_as_header(read_cells, write_file):
    path = write_file("Customer feedback,,\nid,Your view,date\n1,Great food,May\n")
    with pytest.raises(InputError, match="`text_column`"):
        read_cells(path)
    assert read_cells(path, text_column="your view") == [
        ["id", "Your view", "date"],
        ["1", "Great food", "May"],
    ]


def test_open_table_reads_plain_text_containing_column_name(read_cells, write_file):
    lines = ["Great service", "Awful food, comments, rude", "Slow service", "fine"]
    assert read_cells(write_file("\n".join(lines), "a.txt")) == [["text"], *([line] for line in lines)]


@pytest.mark.parametrize(
    ("file_name", "content", "expected"),
    [
        (
            "a.txt",
            "(Very) salty\n(fine) for a chain (mostly)\nCold",
            ["(Very) salty", "(fine) for a chain (mostly)", "Cold"],
        ),
        ("a.txt", "7\t(S (A a) (B b))\n8\t(S (A c) (B d))\n", ["(S (A a) (B b))", "(S (A c) (B d))"]),
        ("a.txt", "Cold, stale\t0\nHot\t1\n", ["Cold, stale", "Hot"]),
        ("a.tsv", "5\tHot and fresh\n1\tCold and stale\n", ["Hot and fresh", "Cold and stale"]),
        ("a.txt", "Cold bread\tfood\nHot bread\tfood\n", ["Cold bread", "Hot bread"]),
        ("a.txt", "__label__a Cold bread\nHot __label__b\n", ["Cold bread", "Hot"]),
        ("a.txt", "Cold bread####[['bread', 'food', 'negative']]\n", ["Cold bread"]),
        ("a.jsonl", '{"text": "Cold"}\n{"Text ": "Hot"}\n', ["Cold", "Hot"]),
        ("a.csv", "Nr;Meinung;Note\n1;Das Brot war kalt;2\n", ["Das Brot war kalt"]),
        ("a.csv", "Comments,Kind,Area\nCold,Bug,Bar\nSlow,Feedback,Ratings\n", ["Cold", "Slow"]),
        ("a.csv", "# May, reviews, all\ntext,rating\nCold,1\n", ["Cold"]),
        ("a.csv", "text,rating\nImport idea,5\nStart date?,1\n", ["Import idea", "Start date?"]),
        ("a.csv", "Shop,Comments\n" + "at the old mill,\n" * 500 + "Mill,Cold\n", [""] * 500 + ["Cold"]),
        ("a.csv", "Time,Your thoughts\n3/1/2024 9:00,The bread was cold\n", ["The bread was cold"]),
        ("a.csv", "Address,Opinion\nOld Mill Road,The bread was cold\n", ["The bread was cold"]),
        ("a.csv", ",0\n0,The bread was cold\n", ["The bread was cold"]),
        ("a.csv", "商品,评论,评分\n面包,面包是冷的而且很硬,1\n", ["面包是冷的而且很硬"]),
        ("a.csv", "Reviews\nDay,Details,Overall\nMon,The bread was cold,1\n", ["The bread was cold"]),
        ("a.csv", "body,comment,review\n3,,Cold\n", ["Cold"]),
        ("a.csv", "id,text\n1,Cold\nid,text\n", ["Cold", ""]),
        (
            "a.csv",
            "StartDate,ResponseId,Q7\nStart Date,Response ID,What did you think?\n"
            + ",".join(['"{""ImportId"":""x""}"'] * 3)
            + "\nMay,R_1,The bread was cold\n",
            ["The bread was cold"],
        ),
        ("a.csv", "Respondent ID,Comments\n,Open-Ended Response\n1,Cold\n", ["Cold"]),
    ],
)
def test_open_table_finds_texts(write_file, file_name, content, expected):
    with open_table(write_file(content, file_name)) as table:
        assert [table.get_text(cells) for _, cells in table.rows] == expected


CONLLU = "".join(
    line.replace(" ", "\t") + "\n"
    for line in [
        "1-2 Isn't _ _ _ _ _ _ _ _",
        "1 Is _ _ _ _ 3 cop _ _",
        "2 n't _ _ _ _ 3 advmod _ _",
        "2.1 it _ _ _ _ _ _ _ _",
        "3 hot _ _ _ _ 0 root _ _",
    ]
)


@pytest.mark.parametrize("file_name", ["a.conllu", "a.txt"])
def test_open_table_reads_conllu_as_trees(read_cells, write_file, file_name):
    tree = "(-1 (-1 Is) (-1 (-1 n't) (-1 hot)))"
    path = write_file(f"# text = Isn't hot\n{CONLLU}\n{CONLLU}", file_name)
    assert read_cells(path) == [["text", "tree"], ["Isn't hot", tree], ["Is n't hot", tree]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0\troot", "1\troot", "line 1: .*cycle"),
        ("3\tcop", "_\tcop", "line 2: .*HEAD"),
        ("\tadvmod", "", "line 3: .*9 tab"),
    ],
)
def test_open_table_rejects_invalid_conllu(read_cells, write_file, old, new, message):
    with pytest.raises(InputError, match=message):
        read_cells(write_file(CONLLU.replace(old, new), "a.conllu"))


@pytest.mark.parametrize(("header", "expected"), [("Q2,comment", 0), ("id,comment", 1)])
def test_default_column_applies_only_if_present(write_file, header, expected):
    with open_table(write_file(f"{header}\na,b\n"), default_columns={"text_column": "Q2"}) as table:
        assert table.text_column == expected


@pytest.mark.parametrize(
    ("file_name", "content", "option"),
    [
        ("a.csv", "text\na", "sheet"),
        ("a.jsonl", '{"text": "a"}', "delimiter"),
        ("a.xlsx", {"A": [["text"], ["a"]]}, "encoding"),
        ("a.txt", "(1 (2 a) (3 b))", "text_column"),
    ],
)
def test_unused_option_is_reported(read_cells, write_file, caplog, file_name, content, option):
    assert len(read_cells(write_file(content, file_name), **{option: "x"})) == 2
    assert f"`{option}` has no effect" in caplog.text
