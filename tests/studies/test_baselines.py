import pytest

from aspect_jax.data.corpus import load_splits
from aspect_jax.data.tasks import fit_task
from aspect_jax.errors import InputError
from aspect_jax.studies.baselines import BASELINES, baseline


@pytest.fixture(scope="module")
def splits(reviews):
    return load_splits(reviews)


@pytest.fixture(scope="module")
def scores(splits):
    return {name: baseline(name, fit_task("multi", splits.train), splits)["test"] for name in BASELINES}


def test_majority_baseline_predicts_both_aspects_for_every_text(scores, splits):
    mention_count = sum(len(example.labels) for example in splits.test)
    expected = 200 * mention_count / (mention_count + 2 * len(splits.test))
    assert scores["majority"]["aspect_f1"] == pytest.approx(expected)


def test_tfidf_baselines_outperform_majority(scores):
    assert scores["svm"]["aspect_f1"] == 100
    assert scores["svm"]["pair_f1"] > scores["naive_bayes"]["pair_f1"] > scores["majority"]["pair_f1"]


def test_baseline_without_held_out_splits_returns_no_scores(splits):
    train_only = splits._replace(dev=[], test=[])
    assert baseline("majority", fit_task("pair", splits.train), train_only) == {"dev": None, "test": None}


def test_baseline_rejects_unknown_name(splits):
    with pytest.raises(InputError, match="Unknown baseline 'forest'"):
        baseline("forest", fit_task("pair", splits.train), splits)
