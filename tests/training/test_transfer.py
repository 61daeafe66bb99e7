from types import SimpleNamespace

import jax
import numpy as np
import pytest

from aspect_jax import batch_trees, parse_tree
from aspect_jax.data.tasks import Task
from aspect_jax.inference.classifier import Classifier
from aspect_jax.inference.predictions import Predictions
from aspect_jax.training.transfer import extend_task, has_common_scale, transfer_members

INITIAL_TASK = Task("multi", ("bed", "staff"), ("negative", "positive"))


@pytest.mark.parametrize(
    ("ratings", "expected"),
    [
        (("positive",), (("bar", "bed", "staff"), ("negative", "positive"))),
        (("neutral", "positive"), (("bar", "bed", "staff"), ("negative", "neutral", "positive"))),
        (("1", "2"), (("bar",), ("1", "2"))),
    ],
)
def test_task_keeps_initial_classes_on_same_scale(ratings, expected):
    assert extend_task(Task("multi", ("bar",), ratings), INITIAL_TASK, None) == Task("multi", *expected)


@pytest.mark.parametrize(
    ("ratings", "other_ratings", "expected"),
    [
        ("1 5", "1 2 3 4 5", True),
        ("0 1", "1 2 3 4 5", False),
        ("1 5 10", "1 2 3 4 5", False),
        ("conflict positive", "negative neutral positive", True),
        ("bad neutral good", "negative neutral positive", False),
    ],
)
def test_one_shared_rating_is_not_a_common_scale(ratings, other_ratings, expected):
    assert has_common_scale(ratings.split(), other_ratings.split()) == expected


@pytest.mark.parametrize("cell", ["routed_tree_lstm", "rnn"])
def test_new_classes_leave_odds_between_old_ratings_unchanged(cell):
    rng, batch = np.random.default_rng(0), batch_trees([parse_tree("( a ( b c ) )")])
    inputs = rng.standard_normal((1, 3, 4), np.float32)
    task = Task("multi", ("bar", "bed", "staff"), ("negative", "neutral", "positive"))
    initial, extended = (Classifier(item, cell, embed_dim=4, hidden_dim=4) for item in (INITIAL_TASK, task))

    def create_members(classifier):
        shapes = jax.eval_shape(classifier.init_members, jax.random.key(0))
        return jax.tree.map(lambda shape: rng.standard_normal(shape.shape, np.float32), shapes)

    def predict(classifier, params):
        def compute_logits():
            leaves = classifier.encode_words(params, inputs[0][batch.input_indices])
            return classifier.compute_logits(params, classifier.compute_node_states(params, leaves, batch))

        probabilities = np.asarray(jax.nn.softmax(jax.jit(compute_logits)()))[batch.root_slots]
        return Predictions.from_probabilities(classifier.task, probabilities).rating[0, -2:]

    members = create_members(initial)
    model = SimpleNamespace(task=INITIAL_TASK, params=members)
    expected = predict(initial, members[0])
    actual = predict(extended, transfer_members(model, task, create_members(extended))[0])
    np.testing.assert_allclose(actual[:, 0] / actual[:, -1], expected[:, 0] / expected[:, -1], rtol=1e-4)
