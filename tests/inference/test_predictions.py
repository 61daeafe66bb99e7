import numpy as np
import pytest

from aspect_jax.data.tasks import Task
from aspect_jax.inference.predictions import Predictions


def test_condition_on_any_aspect_rescales_mention_probabilities():
    predictions = Predictions(
        Task("multi", ("a", "b"), ()), np.array([[0.3, 0], [0.01, 0], [1, 0.3]]), np.ones((3, 2, 1))
    )
    np.testing.assert_allclose(
        predictions.condition_on_any_aspect(0.8).mention, [[0.3 / 0.44, 0], [0.01 / 0.208, 0], [1, 0.3]]
    )


def test_aggregate_sentences_averages_over_mentioning_sentences():
    task = Task("multi", ("food", "price"), ("bad", "good"))
    mention_probabilities = np.array([[0.9, 0.1], [0.2, 0.3], [0.7, 0.2], [0.6, 0.6]])
    good_probabilities = np.array([[1.0, 0.0], [0.0, 0.9], [0.6, 0.0], [0.1, 0.2]])
    rating_probabilities = np.stack([1 - good_probabilities, good_probabilities], axis=2)
    aggregated = Predictions(task, mention_probabilities, rating_probabilities).aggregate_sentences(
        np.array([3, 1])
    )
    np.testing.assert_allclose(aggregated.mention, [[0.9, 0.3], [0.6, 0.6]])
    np.testing.assert_allclose(aggregated.rating[..., 1], [[0.8, 0.9], [0.1, 0.2]])
    assert aggregated.decode_labels().to_label_lists(task) == [
        [("food", "good")],
        [("food", "bad"), ("price", "bad")],
    ]


@pytest.mark.parametrize(
    ("task_name", "expected"), [("multi", "negative"), ("pair", "negative"), ("rating", "positive")]
)
def test_praise_does_not_cancel_complaint_about_aspect(task_name, expected):
    task = Task(task_name, ("food",) * (task_name != "rating"), ("negative", "conflict", "positive"))
    ratings = np.array([[[0.01, 0.01, 0.98]], [[0.5, 0.1, 0.4]], [[0.01, 0.01, 0.98]]])
    aggregated = Predictions(task, np.ones((3, 1)), ratings).aggregate_sentences(np.array([3]))
    assert aggregated.decode_labels().to_label_lists(task)[0][0].rating == expected
