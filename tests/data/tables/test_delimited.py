import csv

import pytest

from aspect_jax.data.options import ReadOptions
from aspect_jax.data.tables.reader import open_table
from aspect_jax.errors import InputError
from aspect_jax.limits import MAX_CELL_CHARACTERS

CALLER_LIMIT = 50


@pytest.fixture
def caller_limit():
    """Sets `csv.field_size_limit` to `CALLER_LIMIT`, as a calling program might."""
    original_limit = csv.field_size_limit(CALLER_LIMIT)
    yield
    csv.field_size_limit(original_limit)


def test_reading_preserves_field_size_limit(write_file, caller_limit):
    with open_table(write_file(f"id,text\n1,{'c' * 200_000}\n")) as table:
        assert [(len(cells[1]), csv.field_size_limit()) for _, cells in table.rows] == [
            (200_000, CALLER_LIMIT)
        ]


def test_oversized_cell_is_rejected_by_line(write_file, read_cells, caller_limit):
    with pytest.raises(InputError, match="line 2: a cell exceeds the limit"):
        read_cells(write_file(f"id,text\n1,{'a' * (MAX_CELL_CHARACTERS + 1)}\n"))
    assert csv.field_size_limit() == CALLER_LIMIT


@pytest.mark.parametrize(("file_name", "delimiter"), [("a.tsv", "\t"), ("a.csv", "\t"), ("a.csv", ",")])
@pytest.mark.parametrize("prefix_count", [0, 3000])
def test_unrelated_quotes_do_not_join_rows(write_file, read_cells, file_name, delimiter, prefix_count):
    texts = ["The bread was stale"] * prefix_count + ['"Lovely crust', "Too salty", 'A pizza of 16"', "Fine"]
    rows = [["id", "text"], *([str(index), text] for index, text in enumerate(texts))]
    assert read_cells(write_file("\n".join(map(delimiter.join, rows)), file_name)) == rows


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id, text\n1, "Hot, fresh"\n2, Stale\n', [["id", "text"], ["1", "Hot, fresh"], ["2", "Stale"]]),
        ("Review\nHot, fresh\nCold, stale\n", [["Review"], ["Hot, fresh"], ["Cold, stale"]]),
        ('id;text\n1;"a, b, c\nd, e, f\ng, h, i"\n', [["id", "text"], ["1", "a, b, c\nd, e, f\ng, h, i"]]),
        (
            "Review\nHot\nGood, content, full\nCold\n",
            [["Review"], ["Hot"], ["Good, content, full"], ["Cold"]],
        ),
        ("Price, EUR;text\n4,5;a\n", [["Price, EUR", "text"], ["4,5", "a"]]),
        ("Export, May\nBy Kim, sales\n\nid|text\n1|a, b\n", [["id", "text"], ["1", "a, b"]]),
        ("text,Mark (1=bad; 5=good)\na,1\n", [["text", "Mark (1=bad; 5=good)"], ["a", "1"]]),
        ("text,City | Shop\na,b\n", [["text", "City | Shop"], ["a", "b"]]),
        ('id,text\n1,"Only\n2,000 euros"\n', [["id", "text"], ["1", "Only\n2,000 euros"]]),
    ],
    ids=[
        "space-after-comma",
        "one-column",
        "multi-line",
        "name-in-text",
        "comma-in-name",
        "unpadded-titles",
        "semicolon-in-name",
        "bar-in-name",
        "thousands",
    ],
)
def test_delimiter_is_detected(write_file, read_cells, content, expected):
    assert read_cells(write_file(content)) == expected


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.csv", 'id,text\n1,"Hot\n2,"Cold, stale"\n3,a,b\n4,Fine\n'),
        ("a.jsonl", '\n{"text": "Hot\n{"text": "Cold, stale"}\n5\n{"text": "Fine"}'),
    ],
)
def test_skip_bad_rows_lists_them_and_keeps_their_content(write_file, read_cells, caplog, file_name, content):
    path = write_file(content, file_name)
    with pytest.raises(InputError, match=r"line 2: .*`skip_bad_rows`"):
        read_cells(path)
    with open_table(path, ReadOptions(skip_bad_rows=True)) as table:
        rows = [cells for _, cells in table.rows]
    assert list(map(table.get_text, rows)) == ["", "Cold, stale", "", "Fine"]
    assert rows[0][0] == content.splitlines()[1]
    assert [message.split(", ")[1][:6] for message in caplog.messages] == ["line 2", "line 4"]


def test_ambiguous_tsv_cell_requires_quoting_option(write_file, read_cells):
    path = write_file('text\tmark\n"Pro:\thot\nCon:\tsalty\nFine"\t3\n', "a.tsv")
    with pytest.raises(InputError, match=r"line 2: .*`quoting`"):
        read_cells(path)
    assert [len(read_cells(path, quoting=quoting)) for quoting in ("csv", "none")] == [2, 4]
