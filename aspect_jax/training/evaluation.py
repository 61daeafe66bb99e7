"""Scores a trained model on labeled examples."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from aspect_jax.data.examples import Example
from aspect_jax.inference.model import Model, get_model_inputs
from aspect_jax.inference.predictions import PredictedLabels
from aspect_jax.training.metrics import Scores, compute_scores
from aspect_jax.training.supervision import encode_phrase_targets
from aspect_jax.trees.tree import UNLABELED, get_root_mask

_SST_RATINGS = ("0", "1", "2", "3", "4")
_SST_NEUTRAL = 2
_TREE_CHUNK_SIZE = 4096


def evaluate(
    model: Model, examples: Sequence[Example], predicted: PredictedLabels | None = None
) -> Scores | None:
    """Computes the scores that metrics.json holds for test.

    Args:
        model: The model.
        examples: The texts and their gold labels.
        predicted: The model's labels for `examples`, if they are already computed.

    Returns:
        Scores in percent, or None if no example has a label for the task.
    """
    predicted = predicted or model.predict_probabilities(get_model_inputs(examples)).decode_labels()
    scores = compute_scores(model.task, examples, predicted)
    return scores and scores | _compute_treebank_scores(model, examples)


def _compute_treebank_scores(model: Model, examples: Sequence[Example]) -> Scores:
    """Returns SST's scores other than root accuracy, if the trees have phrase labels on SST's scale.

    The binary scores exclude neutral nodes, and compare the probability of 0 or 1 with that of 3 or 4.
    """
    trees = [example.tree for example in examples if example.tree and example.tree.labels]
    if model.task.name != "rating" or model.task.ratings != _SST_RATINGS or not trees:
        return {}
    gold = encode_phrase_targets(model.task, trees)
    is_root = get_root_mask(trees)
    is_labeled = gold != UNLABELED
    if not (is_labeled & ~is_root).any():
        return {}
    ratings = np.concatenate(
        [model.predict_nodes(chunk)[0].rating[:, 0] for chunk in batched(trees, _TREE_CHUNK_SIZE)]
    )
    is_sign_correct = (ratings @ np.array([-1, -1, 0, 1, 1]) > 0) == (gold > _SST_NEUTRAL)
    is_polar = is_labeled & (gold != _SST_NEUTRAL)
    outcomes = {
        "root_binary_accuracy": is_sign_correct[is_polar & is_root],
        "all_nodes_accuracy": (ratings.argmax(axis=1) == gold)[is_labeled],
        "all_nodes_binary_accuracy": is_sign_correct[is_polar],
    }
    return {name: 100 * float(is_correct.mean()) for name, is_correct in outcomes.items() if len(is_correct)}
