import numpy as np
import pytest

from aspect_jax.data.examples import Example, Label
from aspect_jax.data.tasks import Task
from aspect_jax.inference.predictions import PredictedLabels
from aspect_jax.training.intervals import compute_intervals

ASPECTS = ("a", "b", "c", "d")


def compute_bounds(task, labels, is_correct, name):
    ratings = np.tile(is_correct.astype(int)[:, None], len(labels))
    predicted = PredictedLabels(np.ones_like(ratings, bool), ratings)
    return compute_intervals(task, [Example("", labels)] * len(ratings), predicted)[name]


@pytest.mark.parametrize(
    ("text_count", "correct_count", "expected"),
    [(10, 10, [72.2, 100]), (100, 50, [40.4, 59.6]), (2500, 2000, [78.4, 81.5])],
)
def test_accuracy_interval_is_wilson_interval(text_count, correct_count, expected):
    task, is_correct = Task("rating", (), ("bad", "good")), np.arange(text_count) < correct_count
    bounds = compute_bounds(task, (Label(None, "good"),), is_correct, "accuracy")
    assert bounds == pytest.approx(expected, abs=0.1 * (expected[1] - expected[0]))


def test_labels_of_one_text_do_not_count_as_independent():
    labels = tuple(Label(aspect, "good") for aspect in ASPECTS)
    bounds = compute_bounds(Task("multi", ASPECTS, ("bad", "good")), labels, np.arange(100) < 50, "pair_f1")
    assert bounds == pytest.approx([40.4, 59.6], abs=2)
