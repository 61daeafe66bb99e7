import types

import numpy as np
import pytest

from aspect_jax import parse_tree
from aspect_jax.config import changed, default_config
from aspect_jax.data.corpus import load_splits
from aspect_jax.data.examples import Example
from aspect_jax.data.tasks import Task
from aspect_jax.studies import accuracy
from aspect_jax.training.loop import DivergenceError

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


def test_create_accuracy_table_notes_diverged_seeds(monkeypatch, treebank):
    model = types.SimpleNamespace(task=Task("rating", (), tuple("01234")))

    def train(config, splits):
        if config.seed == 1:
            raise DivergenceError("The loss became NaN.")
        return model, {"test": {"accuracy": 40.0 + config.seed}}

    monkeypatch.setattr(accuracy, "train", train)
    monkeypatch.setattr(accuracy, "_measure_model", lambda model, examples: {})
    splits = load_splits(treebank)
    results, models = accuracy.create_accuracy_table(default_config(), splits, seed_count=3)
    assert (results.rows["aspect_jax"]["accuracy"].values, len(models)) == ([40.0, 42.0], 2)
    assert "1 of 3 seeds diverged" in str(results)
    with pytest.raises(DivergenceError, match="1 of 1 seeds diverged"):
        accuracy.create_accuracy_table(changed(default_config(), {"seed": 1}), splits, seed_count=1)


def test_create_phrase_table_scores_by_length():
    tree = parse_tree("(4 (3 (2 a) (4 b)) (0 (2 c) (0 d)))")
    probabilities = np.eye(5)[[2, 3, 1, 3, 3, 0, 4], None]  # The four leaves come first.
    model = types.SimpleNamespace(
        task=Task("rating", (), tuple("01234")),
        predict_nodes=lambda trees: (types.SimpleNamespace(rating=probabilities), None),
    )
    results = accuracy.create_phrase_table([model], [Example("a b c d", (), tree)], seed_count=2)
    assert list(results.rows) == ["1"]  # No longer phrase is neutral.
    assert {column: entry.mean for column, entry in results.rows["1"].items()} == {
        "phrases": 4,
        "accuracy": 25,
        "majority-class accuracy": 50,
        "polarity accuracy, non-neutral": 50,
        "neutral recall": 50,
    }
    assert "1 of 2 seeds diverged" in str(results)
