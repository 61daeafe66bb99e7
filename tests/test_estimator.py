import json
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, StratifiedKFold, check_cv, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from aspect_jax import AspectClassifier, InputError, parse_tree
from aspect_jax.data.corpus import read_examples
from aspect_jax.data.examples import Example
from aspect_jax.data.python_labels import PythonLabels, TableLayout
from aspect_jax.data.splits import split_train_dev
from aspect_jax.estimator.arguments import create_config
from aspect_jax.estimator.inputs import create_examples, create_splits
from aspect_jax.estimator.table_output import create_table

SETTINGS = {"model.embed_dim": 32, "model.hidden_dim": 16, "train.epochs": 30}
SETTINGS |= {"train.word_learning_rate": 0.05, "train.prior": 0.3, "train.adversarial": 0.0}
CLASSIFIER = AspectClassifier(vectors="none", settings=SETTINGS, refit=False)
STARS = {"positive": 10, "negative": 2}

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


@pytest.fixture(scope="module")
def examples(reviews):
    return [example for example in read_examples(reviews) if len(example.labels) == 1]


@pytest.fixture(scope="module")
def texts(examples):
    return [example.text for example in examples]


@pytest.fixture(scope="module")
def labels(examples):
    return [example.labels[0] for example in examples]


@pytest.mark.parametrize(
    ("convert_label", "scoring"),
    [(lambda aspect, rating: STARS[rating], "roc_auc"), (lambda aspect, rating: {aspect: rating}, None)],
    ids=["numbers", "dicts"],
)
def test_cross_val_score_on_held_out_texts(texts, labels, convert_label, scoring):
    """The training fold is `texts` in both cases, whose compiled programs other tests share."""
    held_out = {
        f"Honestly {adjective} {noun}.": (aspect, rating)
        for noun, aspect in (("soup", "food"), ("host", "service"))
        for adjective, rating in (("great", "positive"), ("awful", "negative"))
    }
    y = np.array([convert_label(*label) for label in [*labels, *held_out.values()]])
    folds = [np.split(np.arange(len(y)), [len(texts)])]
    scores = cross_val_score(
        CLASSIFIER, [*texts, *held_out], y, cv=folds, scoring=scoring, error_score="raise"
    )
    assert scores.tolist() == [1]


@pytest.mark.parametrize(
    ("convert_label", "expected", "classes"),
    [
        (lambda aspect, rating: rating.title(), "Negative", ["Negative", "Positive"]),
        (lambda aspect, rating: STARS[rating] / 4, 0.5, [0.5, 2.5]),
        (lambda aspect, rating: aspect.upper(), "SERVICE", ["FOOD", "SERVICE"]),
        (
            lambda aspect, rating: (aspect, STARS[rating]),
            ("service", 2),
            [(aspect, stars) for aspect in ("food", "service") for stars in (2, 10)],
        ),
        (lambda aspect, rating: {aspect: rating}, {"service": "negative"}, ["food", "service"]),
        (lambda aspect, rating: {aspect}, {"service"}, ["food", "service"]),
    ],
    ids=["rating_names", "floats", "aspect_names", "tuples", "dicts", "sets"],
)
def test_predict_returns_form_of_y(texts, labels, tmp_path, convert_label, expected, classes):
    fitted = clone(CLASSIFIER).fit(texts, [convert_label(*label) for label in labels])
    fitted.save(tmp_path)
    inputs = ["The waiter was awful.", parse_tree("( awful waiter )")]
    probabilities, loaded = fitted.predict_proba(inputs), AspectClassifier.load(tmp_path)
    for classifier in (fitted, loaded, pickle.loads(pickle.dumps(fitted))):
        assert classifier.predict(inputs).tolist() == [expected] * 2
        assert classifier.classes_.tolist() == classes
        np.testing.assert_array_equal(classifier.predict_proba(inputs), probabilities)
    assert loaded.metrics_ == fitted.metrics_
    np.testing.assert_allclose(probabilities.sum(axis=-1), 1, rtol=1e-5)
    assert probabilities.ndim == 3 or classes[probabilities[0].argmax()] == expected
    assert fitted.score(inputs, [expected, convert_label("food", "positive")]) == 0.5
    assert len(fitted.predict([])) == 0


@pytest.fixture(scope="module")
def ratings(labels):
    return [label.rating for label in labels]


@pytest.fixture(scope="module")
def fitted(texts, ratings):
    return clone(CLASSIFIER).fit(texts, ratings)


def test_fit_skips_missing_texts_and_labels(fitted, texts, ratings, caplog):
    refitted = clone(CLASSIFIER).fit(
        [*texts, "", np.nan, "no label"], [*ratings, "positive", "positive", None]
    )
    assert "Skipped 3 text(s)" in caplog.text
    inputs = [None, "great soup"]
    np.testing.assert_array_equal(refitted.predict_proba(inputs), fitted.predict_proba(inputs))
    assert refitted.predict(inputs)[1] == "positive"


def test_node_vectors_returns_each_phrase(fitted):
    (phrases, vectors), (_, subtree_vectors) = fitted.node_vectors(
        ["really great soup today", "really great"]
    )
    assert phrases[:4] == ["really", "great", "soup", "today"]
    assert phrases[4:] == ["soup today", "really great", "really great soup today"]
    assert vectors.shape == (7, 16)
    np.testing.assert_allclose(vectors[5], subtree_vectors[-1], atol=1e-6)


def test_load_restores_arguments_that_reproduce_model(texts, ratings, tmp_path):
    embeddings = np.random.default_rng(0).standard_normal((3, 32))
    lines = [
        " ".join(map(str, [word, *row]))
        for word, row in zip(("great", "awful", "soup"), embeddings, strict=True)
    ]
    (tmp_path / "vectors.txt").write_text("\n".join(lines))
    original = AspectClassifier(
        str(tmp_path / "vectors.txt"),
        rating_order=["positive", "negative"],
        seed=7,
        settings=SETTINGS | {"train.epochs": 2, "train.l2": 0.01},
        refit=False,
    )
    original.fit(texts, ratings).save(tmp_path / "model")
    loaded = AspectClassifier.load(tmp_path / "model")
    assert loaded.get_params() == original.get_params()
    refitted = clone(loaded).fit(texts, ratings)
    np.testing.assert_array_equal(refitted.predict_proba(texts[:4]), original.predict_proba(texts[:4]))


@pytest.mark.parametrize("config", [None, {"model_type": "bert"}, [1]], ids=["absent", "unrelated", "list"])
def test_load_without_config_restores_architecture(fitted, tmp_path, caplog, config):
    fitted.save(tmp_path)
    (tmp_path / "config.json").unlink()
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    loaded = AspectClassifier.load(tmp_path / "model.safetensors")
    expected = {name: value for name, value in SETTINGS.items() if name.startswith("model.")}
    assert (loaded.vectors, loaded.settings) == ("none", expected)
    assert "has no training config.json" in caplog.text


def test_predict_requires_fit():
    with pytest.raises(NotFittedError):
        CLASSIFIER.predict(["text"])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ("one text", ["a"], "X must be a list"),
        (None, ["a"], "X must be a list.*got NoneType"),
        (pd.DataFrame({"title": ["a"], "body": ["b"]}), ["a"], r"got DataFrame of shape \(1, 2\)"),
        (["a", "b"], ["a"], "X has 2 texts, but y has 1"),
        (["a", "b"], [{"a": 1}, "b"], r"y\[1\] is 'b'"),
    ],
)
def test_fit_rejects_invalid_arguments(X, y, message):
    with pytest.raises(InputError, match=message):
        clone(CLASSIFIER).fit(X, y)


@pytest.mark.parametrize(
    "convert_label",
    [
        lambda aspect, rating: {"Stars": STARS[rating]},
        lambda aspect, rating: {"Topic": aspect, "Stars": STARS[rating]},
        lambda aspect, rating: {"Service": None, "Food": None, aspect.title(): rating},
        lambda aspect, rating: {"Service": None, "Food": None, aspect.title(): STARS[rating]},
        lambda aspect, rating: {"Service": aspect == "service", "Price": False, "Food": aspect == "food"},
    ],
    ids=["one_column", "pair", "rating_names", "rating_numbers", "indicators"],
)
def test_predict_returns_data_frame_like_y(texts, labels, tmp_path, convert_label):
    y = pd.DataFrame([convert_label(*label) for label in labels])
    fitted = clone(CLASSIFIER).fit(pd.DataFrame({"text": texts}), y)
    fitted.save(tmp_path)
    X = pd.DataFrame({"text": ["The waiter was awful.", "The soup was great."]}, index=[7, 3])
    expected = pd.DataFrame(
        [convert_label("service", "negative"), convert_label("food", "positive")], X.index
    )
    for classifier in (fitted, AspectClassifier.load(tmp_path), pickle.loads(pickle.dumps(fitted))):
        pd.testing.assert_frame_equal(classifier.predict(X), expected)
    pd.testing.assert_frame_equal(fitted.predict(X["text"]), expected)
    assert fitted.predict([]).columns.tolist() == y.columns.tolist()
    assert fitted.score(X, expected) == 1
    if "Price" in y:
        assert fitted.classes_.tolist() == y.columns.tolist()
        np.testing.assert_array_equal(fitted.predict_proba(X) > 0.5, expected)


def test_indicator_matrix_keeps_its_columns(texts, labels):
    """Column 10 sorts before column 2 as a string, and the other columns are all zero."""
    identity = np.eye(11, dtype=int)
    y = identity[[2 if label.aspect == "food" else 10 for label in labels]]
    fitted, inputs = clone(CLASSIFIER).fit(texts, y), ["The waiter was awful.", "The soup was great."]
    np.testing.assert_array_equal(fitted.predict(inputs), identity[[10, 2]], strict=True)
    np.testing.assert_array_equal(fitted.predict_proba(inputs).round(), identity[[10, 2]])
    assert fitted.classes_.tolist() == list(range(11))
    assert fitted.score(inputs, identity[[10, 10]]) == 0.5
    with pytest.raises(InputError, match="y has 2 columns, but the model has 11 aspects"):
        fitted.score(inputs, np.eye(2))


def test_cross_val_score_with_data_frames_and_integer_cv(texts, labels):
    """Each fold is `texts`, whose compiled programs other tests share."""
    X = pd.DataFrame({"text": texts * 2, "id": range(2 * len(texts))})
    y = pd.DataFrame([{aspect: rating} for aspect, rating in labels * 2])
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["text"])), CLASSIFIER)
    assert cross_val_score(pipeline, X, y, cv=2, error_score="raise").tolist() == [1, 1]


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (pd.DataFrame({"food": [1, None], "wait": [None, 5]}), KFold),
        (pd.DataFrame({"aspect": ["food", "wait"], "rating": [1, 5]}), KFold),
        (pd.DataFrame({"rating": [1, 5]}), StratifiedKFold),
        (["good", "bad"], StratifiedKFold),
    ],
)
def test_integer_cv_stratifies_only_scalar_labels(y, expected):
    assert type(check_cv(2, y, classifier=True)) is expected


def test_fit_accepts_numpy_arguments(fitted, texts, ratings, tmp_path):
    refitted = AspectClassifier(
        "none",
        rating_order=np.array(["negative", "positive"]),
        seed=np.int64(0),
        settings={name: np.array(value)[()] for name, value in SETTINGS.items()},
        refit=False,
    )
    clone(refitted).fit(texts, ratings).save(tmp_path)
    loaded = AspectClassifier.load(tmp_path)
    assert (loaded.rating_order, loaded.settings) == (["negative", "positive"], SETTINGS)
    np.testing.assert_array_equal(loaded.predict_proba(texts[:4]), fitted.predict_proba(texts[:4]))


def test_seed_none_draws_new_integer_seeds():
    seeds = {create_config(AspectClassifier(seed=None).get_params(), "rating", 0).seed for _ in range(3)}
    assert len(seeds) > 1
    assert set(map(type, seeds)) == {int}


@pytest.mark.parametrize("convert_label", [str, lambda name: {name}, lambda name: ("food", name)])
def test_label_that_occurs_only_in_dev_moves_to_train(convert_label):
    texts = [f"review {index}" for index in range(100)]
    rare_text, *dev_texts = (item.text for item in split_train_dev(Example(text, ()) for text in texts)[1])
    y = [convert_label("bad" if text == rare_text else "good") for text in texts]
    splits = create_splits(
        create_examples([*texts, rare_text.upper()], PythonLabels([*y, convert_label("good")]))
    )
    assert [example.text for example in splits.train[-2:]] == [rare_text, rare_text.upper()]
    assert [example.text for example in splits.dev] == dev_texts


def test_tags_declare_string_input():
    tags = get_tags(CLASSIFIER)
    assert (tags.estimator_type, tags.classifier_tags.multi_label) == ("classifier", True)
    assert (tags.input_tags.string, tags.input_tags.two_d_array) == (True, False)


def test_table_output_without_pandas_is_matrix(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pandas", None)
    layout = TableLayout(["wait", "food"], "pandas", "int")
    assert create_table(layout, "multi", np.array([{"food"}]), [], ["text"]).tolist() == [[0, 1]]
    assert "pandas is not installed" in caplog.text
