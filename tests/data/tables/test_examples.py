import json
import logging

import pytest

from aspect_jax.data.corpus import read_examples
from aspect_jax.data.options import ReadOptions
from aspect_jax.errors import InputError

EXPECTED_LABELS = {"Pâté, we’re told": [("food", "4")], "Rude host": [("service", "1")]}
RECORDS = [
    {"text": "Pâté, we’re told", "aspect": "food", "rating": 4.5},
    {"rating": 1, "aspect": "service", "text": "Rude host"},
]
CONTENT_BY_FILE_NAME = {
    "clean.csv": 'text,aspect,rating\n"Pâté, we’re told",food,4.5\nRude host,service,1\n',
    "no-header.csv": '"Pâté, we’re told",food,4.0\nRude host,service,1',
    "excel.csv": (
        "Guest book;;;\r\n;;;\r\nNo;Review Text;ASPECT ;Rating (1-5)\r\n"
        "01;Pâté, we’re told;Food;4,5\r\n;;;\r\n02;Rude host; SERVICE;1\r\n"
    ).encode("cp1252"),
    "sep-line.csv": "\ufeffsep=;\rtext;topic;stars\rPâté, we’re told;food;4/5\rRude host;service;1 star\r",
    "unicode.txt": "text\taspect\trating\nPâté, we’re told\tfood\t4\nRude host\tservice\t1".encode("utf-16"),
    "typed.csv": "text|aspect|rating\nPâté, we’re told|Food.|★★★★☆\nRude host|service|１\n",
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=2),
    "book.xlsx": {
        "Empty": [],
        "Data": [
            ["Title"],
            [],
            list(RECORDS[0]),
            *[[record[key] for key in RECORDS[0]] for record in RECORDS],
        ],
    },
}


@pytest.mark.parametrize("file_name", CONTENT_BY_FILE_NAME)
def test_read_table_examples_is_independent_of_file_format(read_labels, file_name):
    assert read_labels(CONTENT_BY_FILE_NAME[file_name], file_name) == EXPECTED_LABELS


def test_wide_layout_reads_one_column_per_aspect(read_labels):
    actual = read_labels("id,review,Food,Wait\n1,Tasty but slow,5,0\n2,Quick,,4\n3,On a Monday,,\n")
    assert actual == {
        "Tasty but slow": [("food", "5"), ("wait", "0")],
        "Quick": [("wait", "4")],
        "On a Monday": [],
    }


@pytest.mark.parametrize(
    ("column_name", "value", "expected"),
    [
        ("label", "Positive", (None, "positive")),
        ("label", "Food", ("food", None)),
        ("mark", "3", (None, "3")),
    ],
)
def test_single_label_column_role_is_inferred_from_values(read_labels, column_name, value, expected):
    assert read_labels(f"text,{column_name}\nNice,{value}\n") == {"Nice": [expected]}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b,c\nNice,5,food\n", {"text_column": "a", "rating_column": "b", "aspect_column": "c"}),
        ("text,food,age\nNice,5,9\n", {"aspect_columns": "food"}),
    ],
)
def test_column_options_override_detection(read_labels, content, options):
    assert read_labels(content, **options) == {"Nice": [("food", "5")]}


def test_nested_layout_reads_trees_and_label_objects(read_labels):
    tree = "(ROOT+S\n (NP (DT its) (NN body))\n (S|<VP-.> (VP (VBZ is) (ADJP+JJ thin)) (. .)))"
    labels = [{"aspect": "palate", "rating": 1.5}, {"aspect": "overall", "rating": 2.0}]
    actual = read_labels(json.dumps({"tree": tree, "label": labels}), "train.json")
    assert actual == {"its body is thin .": [("palate", "1"), ("overall", "2")]}


def test_rating_minus_one_is_a_class(read_labels, caplog):
    caplog.set_level(logging.INFO)
    actual = read_labels("text,rating\na,-1\nb,0\nc,1\n")
    assert actual == {"a": [(None, "-1")], "b": [(None, "0")], "c": [(None, "1")]}
    assert "-1 -> -1; 0 -> 0; 1 -> 1" in caplog.text


@pytest.mark.parametrize(
    ("low_rating", "high_rating", "rating_bins"), [(0.2, 1, "0,0.4,0.7,1"), (20, 100, "0,40,70,100")]
)
def test_fractional_and_large_scales_require_rating_bins(read_labels, low_rating, high_rating, rating_bins):
    content = f"text,score\na,{low_rating}\nb,{high_rating}\n"
    with pytest.raises(InputError, match=rf"line 2: .*`rating_bins` to the bin edges, such as {rating_bins}"):
        read_labels(content)
    assert read_labels(content, rating_bins=rating_bins) == {"a": [(None, "1")], "b": [(None, "3")]}


def test_duplicate_texts_are_merged_and_conflicts_logged(read_labels, caplog):
    actual = read_labels("text,aspect,rating\nSo so,food,2\nso  SO,food,3\nSo so,food,2\nFine,food,3\n")
    assert actual == {"So so": [("food", "2"), ("food", "3")], "Fine": [("food", "3")]}
    assert "1 text(s) have conflicting ratings for one aspect" in caplog.text


def test_skipped_rows_are_logged(read_labels, caplog):
    actual = read_labels("text,rating\nN/A,3\n ,4\nb,\nc,n/a\ntext,rating\n")
    assert actual == {"N/A": [(None, "3")]}
    assert "1 row(s) with no text, the first at line 3" in caplog.text
    assert "2 row(s) with no label, the first at line 4" in caplog.text
    assert "1 row(s) that repeat the header" in caplog.text


def test_wide_layout_logs_ignored_columns(read_labels, caplog):
    read_labels("text,food,service,price\na,5,1,$4\nb,2,,$2\n")
    assert "not using 'price'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,rating\na,4\nb,five\nc,2\n", "line 3: the rating 'five'"),
        ("text,rating\na,4/5\nb,8/10\n", "line 3: .*different scales"),
        ("review,comment,rating\na,b,1\n", "'review', 'comment'. Choose one with `text_column`"),
        ("text,stars,score\na,1,2\n", "'stars', 'score'. Choose one with `rating_column`"),
        ("text,food,price\na,85,\nb,20,30\n", "no label column .*`rating_bins`"),
        ("text,aspect\na,#REF!\n", "line 2: expected a string or number"),
        ("text,label\na,[{'b'}]\n", "line 2: expected a string"),
        ("id,text\n1,a\n", "found no label column"),
        ("guest,text\n" + "".join(f"guest{index},t{index}\n" for index in range(9)), "found no label column"),
        ("Why?\nCold\nHot, good\n", "found no text column"),
        ("text,rating\n", "no data rows"),
    ],
)
def test_invalid_table_error_names_location_and_cause(read_labels, content, message):
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        read_labels(content)


def test_headerless_first_row_with_recognized_name_is_data(read_labels):
    actual = read_labels("Thin and watery,body,2\nSmells great,aroma,5\n")
    assert actual == {"Thin and watery": [("body", "2")], "Smells great": [("aroma", "5")]}


def test_aspect_cell_accepts_lists_and_missing_values(read_labels):
    actual = read_labels('text,aspects,rating\na,"Food; wait",1\nb,food,5\nc,N/A,3\nd,"wine, beer",4\n')
    assert actual == {"a": [("food", "1"), ("wait", "1")], "b": [("food", "5")], "d": [("wine, beer", "4")]}


@pytest.mark.parametrize(
    ("first_rating", "expected"),
    [("+", {"a": [(None, "+")], "b": [(None, "-")]}), ("good", {"a": [(None, "good")]})],
)
def test_parse_rating_dash_requires_plus(read_labels, first_rating, expected):
    assert read_labels(f"text,polarity\na,{first_rating}\nb,-\n") == expected


@pytest.mark.parametrize(
    ("option_name", "expected"),
    [("aspect_column", {"a": [(None, "1")]}), ("rating_column", {"b": [("toys", None)]})],
)
def test_column_option_none_ignores_column(read_labels, option_name, expected):
    assert read_labels("text,category,rating\na,,1\nb,toys,\n", **{option_name: "none"}) == expected


@pytest.mark.parametrize(
    "cell",
    [
        *(f"food{separator}wait" for separator in ["#", " + ", "/", " & ", " and ", "|", "\n"]),
        *["[food, wait]", "[food][wait]", "['food', 'wait']", "['food' 'wait']", '["Food","wait"]'],
    ],
)
def test_aspect_list_is_split(read_labels, cell):
    quoted = cell.replace('"', '""')
    actual = read_labels(f'text,label\na,"{quoted}"\nb,food\nc,[wait]\n')
    assert actual == {"a": [("food", None), ("wait", None)], "b": [("food", None)], "c": [("wait", None)]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["ROOM#SIZE", "ROOM#VIEW", "ROOM#SIZE;BAR#PRICE"], {"ROOM#SIZE", "ROOM#VIEW", "BAR#PRICE"}),
        (["food & drink", "food", "other/misc", "18+"], {"food & drink", "food", "other/misc", "18+"}),
        (["food+wait", "wait+price"], {"food", "wait", "price"}),
    ],
)
def test_other_names_decide_whether_separator_splits(read_labels, cells, expected):
    actual = read_labels("text,aspect\n" + "".join(f"t{index},{cell}\n" for index, cell in enumerate(cells)))
    assert {aspect for labels in actual.values() for aspect, _ in labels} == expected


@pytest.mark.parametrize(
    ("present", "absent"),
    [("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE"), ("yes", "no"), ("x", ""), ("1", "")],
)
def test_wide_marks_mean_presence(read_labels, present, absent):
    actual = read_labels(
        f"text,food,wait\na,{present},{absent}\nb,{present},{present}\nc,{absent},{absent}\n"
    )
    assert actual == {"a": [("food", None)], "b": [("food", None), ("wait", None)], "c": []}


@pytest.mark.parametrize("absent", ["-", "n/a", "NA", "–", "#N/A"])
def test_wide_placeholder_means_absent(read_labels, absent):
    actual = read_labels(f"text,food,wait\na,2,{absent}\nb,{absent},5\n")
    assert actual == {"a": [("food", "2")], "b": [("wait", "5")]}


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("a,0,\nb,1,0", {"rating_order": "0,1"}, [("food", "0")]),
        ("a,0,\nb,1,0", {"rating_column": "none"}, []),
        ("a,4,0\nb,0,2", {"rating_order": "1,2,3,4"}, [("food", "4")]),
        ("a,4,0\nb,0,2", {"rating_order": "0,2,4"}, [("food", "4"), ("wait", "0")]),
    ],
)
def test_ambiguous_zero_requires_option(read_labels, rows, options, expected):
    with pytest.raises(InputError, match=f"may mean absent.*`{next(iter(options))}`"):
        read_labels(f"text,food,wait\n{rows}")
    assert read_labels(f"text,food,wait\n{rows}", **options)["a"] == expected


def test_wide_layout_ignores_counts(read_labels):
    actual = read_labels("text,food,wait,up_votes,Group size\na,2,,0,2\nb,,5,3,4\n")
    assert actual == {"a": [("food", "2")], "b": [("wait", "5")]}


@pytest.mark.parametrize(
    "cells", [("4,,2", ",3,1"), ("good,,", ",bad,3"), ("4,5,9", "1,2,0")], ids=["dense", "numeric", "range"]
)
def test_unlike_wide_columns_require_option(read_labels, cells):
    content = "text,food,wait,children\n" + "".join(f"t{index},{cells[index % 2]}\n" for index in range(12))
    with pytest.raises(InputError, match=r"'children'.*`aspect_columns`"):
        read_labels(content)
    assert read_labels(content, aspect_columns="food,wait")["t1"][-1][0] == "wait"


def create_label_studio_task(**choices):
    results = [{"from_name": name, "value": {"choices": [choice]}} for name, choice in choices.items()]
    cancelled = {"was_cancelled": True, "result": [{"from_name": "x", "value": {"choices": ["good"]}}]}
    return {"id": 1, "project": 3, "data": {"text": "a"}, "annotations": [{"result": results}, cancelled]}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"text": "a", "label": ["Positive"]}, [(None, "positive")]),
        ({"text": "a", "label": ["food", "wait"], "Comments": []}, [("food", None), ("wait", None)]),
        ({"text": "a", "opinions": [{"aspect": "food", "sentiment": "good"}]}, [("food", "good")]),
        ({"text": "a", "x": [{"category": "food", "aspect": "soup", "polarity": 2}]}, [("food", "2")]),
        ({"text": "a", "labels": {"food": 2, "wait": None}}, [("food", "2")]),
        ({"text": "a", "labels": {"food": 0, "wait": 1}}, [("wait", None)]),
        ({"text": "a", "ratings": {"food": 4, "wait": 1}}, [("food", "4"), ("wait", "1")]),
        ({"text": "a", "label": [[0, 1, "food"]]}, [("food", None)]),
        (create_label_studio_task(topic="food", tone="good"), [("food", "good")]),
        ({"text": "a", "labels": [["food", "good"]]}, [("food", "good")]),
        ({"text": "a", "labels": "[{'aspect': 'food', 'rating': 2}]"}, [("food", "2")]),
        (create_label_studio_task(tone="good"), [(None, "good")]),
        (create_label_studio_task(food="good", wait="bad"), [("food", "good"), ("wait", "bad")]),
    ],
)
def test_labeling_tool_exports_are_read(read_labels, record, expected):
    assert read_labels(json.dumps([record]), "a.json") == {"a": expected}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("__label__food __label__wait a", [("food", None), ("wait", None)]),
        ("a####[['soup', 'food', 'good', 'hot']]", [("food", "good")]),
        (
            '<Reviews><Review><text>a</text><Opinion category="food" polarity="good"/></Review></Reviews>',
            [("food", "good")],
        ),
    ],
)
def test_corpus_formats_are_read(read_labels, content, expected):
    assert read_labels(content, "a.txt") == {"a": expected}


@pytest.mark.parametrize("step", [10, 20])
def test_five_point_scale_needs_no_bins(read_labels, step):
    actual = read_labels("text,rating\n" + "".join(f"t{point},{point * step}\n" for point in range(1, 6)))
    assert [labels[0].rating for labels in actual.values()] == [str(point * step) for point in range(1, 6)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "text,stars,predicted_food,predicted_food_probability,predicted_wait\na,5,0,0.9,\nb,1,,1,1",
            [("food", "0")],
        ),
        (
            "Q2,split_number,split_sentence,predicted_rating\nit is a b,1,a,2\nit is a b,2,so it is not,5",
            [(None, "2")],
        ),
        ("text,rating,predicted_at\na,2,2024-01-01", [(None, "2")]),
        ("text,predicted_food,predicted_wait\na,yes,no\nb,,yes", [("food", None)]),
        (
            "text,predicted_aspect,predicted_aspect_probability,predicted_rating\na,food,0.9,2",
            [("food", "2")],
        ),
        ("text,split_number,split_sentence,predicted_rating\na b,1,a,2\na b,2,b,5", [(None, "2")]),
    ],
)
def test_predicted_columns_are_labels(read_labels, content, expected):
    assert read_labels(content)["a"] == expected


def test_original_and_predicted_labels_require_option(read_labels):
    content = "text,rating,predicted_rating\na,1,2"
    with pytest.raises(InputError, match="both 'rating' and 'predicted_rating'"):
        read_labels(content)
    assert read_labels(content, rating_column="rating") == {"a": [(None, "1")]}
    assert read_labels(content, rating_column="predicted_rating") == {"a": [(None, "2")]}


@pytest.mark.parametrize(("file_name", "header"), [("a.txt", ""), ("a.csv", "tree\n")])
def test_rating_bins_apply_to_every_node(write_file, file_name, header):
    (example,) = read_examples(
        write_file(f"{header}(4 (0 a) (2 b))", file_name), ReadOptions(rating_bins="0,2,3,5")
    )
    assert (example.labels, example.tree.labels) == (((None, "3"),), (1, 2, 3))


@pytest.mark.parametrize("name", ["review_id", "Review No.", "review number"])
def test_review_number_is_the_group(write_file, name):
    examples = read_examples(write_file(f"{name},sentence,rating\n7,a,1\n7,b,2\n"))
    assert [example.group for example in examples] == ["7", "7"]


def test_unannotated_label_studio_task_is_skipped(read_labels):
    tasks = [{"data": {"text": "b"}, "annotations": []}, create_label_studio_task(food="good", wait="bad")]
    assert list(read_labels(json.dumps(tasks), "a.json")) == ["a"]


def test_aspect_named_like_a_quantity_is_kept(read_labels):
    assert read_labels("text,friendly,helpful\na,1,5\nb,5,1\n")["a"] == [("friendly", "1"), ("helpful", "5")]


def test_survey_matrix_takes_aspects_from_second_header_row(read_labels):
    content = "Respondent ID,Comments,Please rate,\n,Open-Ended Response,Food,Wait\n1,a,4,2\n"
    assert read_labels(content) == {"a": [("food", "4"), ("wait", "2")]}
