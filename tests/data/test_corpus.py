import logging

import pytest

from aspect_jax.data.corpus import load_splits, read_examples
from aspect_jax.data.options import ReadOptions
from aspect_jax.errors import InputError


def create_csv(text_prefix, row_count):
    return "text,rating\n" + "".join(f"{text_prefix} {index},3\n" for index in range(row_count))


def test_read_examples_labels_trees_with_root_rating(read_labels):
    labels = read_labels("\ufeff(4 (2 a) (4 gem))\r\n(-1 (2 a) (1 dud))\r\n", "a.txt")
    assert labels == {"a gem": [(None, "4")], "a dud": []}


def test_read_examples_rereads_modified_file(read_labels):
    assert read_labels("text,rating\na,1\n") == {"a": [(None, "1")]}
    assert read_labels("text,rating\na,2\n") == {"a": [(None, "2")]}


def test_load_splits_assigns_files_by_name(write_file, tmp_path):
    row_counts = {"Beer_Train.csv": 3, "val.csv": 2, "test.csv": 1, "~$test.csv": 9, "notes.csv": 9}
    for file_name, row_count in row_counts.items():
        write_file(create_csv(file_name, row_count), file_name)
    actual = [(split[0].text, len(split)) for split in load_splits(tmp_path)]
    assert actual == [("Beer_Train.csv 0", 3), ("val.csv 0", 2), ("test.csv 0", 1)]


def test_load_splits_holds_out_dev_from_train(write_file, tmp_path):
    write_file(create_csv("a", 200), "train.csv")
    train, dev, test = load_splits(tmp_path)
    assert (len({*train, *dev}), len(train) + len(dev), len(test)) == (200, 200, 0)
    assert 10 <= len(dev) <= 30


def test_load_splits_keeps_and_reports_overlap(write_file, tmp_path, caplog):
    write_file(create_csv("a", 200), "train.csv")
    write_file(create_csv("a", 1), "test.csv")
    train, dev, test = load_splits(tmp_path)
    assert (len(train) + len(dev), len(test)) == (200, 1)
    assert "1 text(s) are in both" in caplog.text


@pytest.mark.parametrize(
    ("file_names", "message"),
    [(["test.csv"], "no train file"), (["train.csv", "train.tsv"], "multiple train files")],
)
def test_load_splits_requires_one_train_file(write_file, tmp_path, file_names, message):
    for file_name in file_names:
        write_file(create_csv("a", 1), file_name)
    with pytest.raises(InputError, match=message):
        load_splits(tmp_path)


def test_load_splits_missing_path_lists_corpus_names(tmp_path):
    with pytest.raises(InputError, match=r"missing: no such file .*sample, sst, mams"):
        load_splits(tmp_path / "missing")


def test_load_splits_assigns_group_to_one_split(write_file):
    path = write_file("guest,text,rating\n" + "".join(f"Ann,visit {index},3\n" for index in range(40)))
    assert sorted(map(len, load_splits(path, ReadOptions(group_column="guest")))) == [0, 0, 40]


def test_load_splits_sample_has_five_aspects_and_ratings():
    labels = [label for split in load_splits("sample") for example in split for label in example.labels]
    assert len(labels) > 950
    assert {label.aspect for label in labels} == {"appearance", "aroma", "palate", "taste", "overall"}
    assert {label.rating for label in labels} == set("12345")


def test_load_splits_sample_logs_provenance(caplog):
    caplog.set_level(logging.INFO)
    load_splits("sample")
    assert "model-written and model-labeled" in caplog.text


def test_load_splits_reads_sst(corpora):
    splits = load_splits(corpora / "sst")
    assert list(map(len, splits)) == [8544, 1101, 2210]
    assert sum(len(example.tree.labels) for example in splits.train) == 318_582
    assert {label for example in splits.train for label in example.tree.labels} == {0, 1, 2, 3, 4}


def test_load_splits_reads_semeval_2014(corpora):
    train, dev, test = load_splits(corpora / "semeval2014")
    assert (len(train) + len(dev), len(test)) == (3041, 800)
    assert sum(len(example.labels) for example in test) == 1025


def test_load_splits_reads_mams(corpora):
    assert list(map(len, load_splits(corpora / "mams"))) == [3149, 400, 400]


def test_read_examples_reads_natural_stories_without_traces(corpora):
    examples = read_examples(corpora / "parses" / "naturalstories.penn")
    assert len(examples) == 485
    assert not [word for example in examples for word in example.tree.words if word.startswith("*")]
