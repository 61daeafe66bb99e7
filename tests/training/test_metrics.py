import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from aspect_jax.data.examples import Example, Label
from aspect_jax.data.tasks import Task
from aspect_jax.inference.predictions import PredictedLabels
from aspect_jax.training.metrics import compute_scores


def create_example(*labels):
    return Example("text", tuple(Label(*label) for label in labels))


def test_compute_scores_pair_matches_scikit_learn():
    rng = np.random.default_rng(0)
    gold, predicted = rng.integers([4, 3], size=(200, 2)), rng.integers([3, 2], size=(200, 2))
    task = Task("pair", ("0", "1", "2"), ("0", "1"))
    labels = PredictedLabels(predicted[:, :1] == np.arange(3), predicted[:, 1:].repeat(3, axis=1))
    scores = compute_scores(task, [create_example(map(str, label)) for label in gold], labels)
    for actual, weights in ((scores, [10, 1]), (scores["aspect"], [1, 0]), (scores["rating"], [0, 1])):
        classes = gold @ weights, predicted @ weights
        expected = {
            "accuracy": accuracy_score(*classes),
            "weighted_f1": f1_score(*classes, average="weighted"),
            "macro_f1": f1_score(*classes, average="macro"),
        }
        assert {name: actual[name] / 100 for name in expected} == pytest.approx(expected)


def test_compute_scores_multi_matches_known_values():
    task = Task("multi", ("food", "price"), ("bad", "good"))
    examples = [
        create_example(("food", "good"), ("price", "bad")),
        create_example(),
        create_example(("food", "bad"), ("view", "good")),
    ]
    labels = PredictedLabels(np.array([[1, 0], [0, 1], [1, 0]], bool), np.array([[1, 0], [0, 0], [1, 1]]))
    assert compute_scores(task, examples, labels) == pytest.approx(
        {"pair_f1": 100 * 2 / 7, "aspect_f1": 100 * 4 / 7, "polarity_accuracy": 50}
    )
