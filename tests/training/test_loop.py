import json
import weakref

import jax
import numpy as np
import pytest

from aspect_jax.config import MODELS, changed, default_config
from aspect_jax.data.examples import Example, Label, Splits
from aspect_jax.errors import InputError
from aspect_jax.inference.storage import load_model
from aspect_jax.training.evaluation import evaluate
from aspect_jax.training.loop import DivergenceError, train
from aspect_jax.training.trainer import Trainer
from aspect_jax.trees.tree import Tree

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


@pytest.mark.parametrize("cell", MODELS)
def test_train_default_config_learns_phrase_labels(treebank, cell):
    config = changed(default_config(cell), {"data.path": str(treebank), "supervision": "all"})
    scores = train(config).metrics["test"]
    assert scores["accuracy"] > 70
    assert scores["all_nodes_accuracy"] > 90
    assert scores["all_nodes_binary_accuracy"] >= scores["all_nodes_accuracy"]


def test_train_writes_best_model_and_records(config, splits, tmp_path):
    config = changed(config, {"train.epochs": 8})
    result = train(config, tmp_path, splits)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics == result.metrics
    assert json.loads((tmp_path / "config.json").read_text()) == config.to_dict()
    dev_scores = [epoch["dev"]["weighted_f1"] for epoch in metrics["epochs"]]
    assert metrics["best_epoch"] == 1 + np.argmax(dev_scores) < 8
    model = load_model(tmp_path)
    assert (evaluate(model, splits.dev), evaluate(model, splits.test)) == (metrics["dev"], metrics["test"])
    assert model.count_training_texts(splits.train + splits.test) == len(splits.train)


def test_train_divergence_keeps_last_finite_model(config, splits, tmp_path, monkeypatch):
    expected = train(changed(config, {"train.epochs": 2}), splits=splits).model.weights
    train_epoch = Trainer.train_epoch

    def inject_nan(self, state, epoch, on_steps):
        if epoch == 3:
            state = state._replace(params=jax.tree.map(lambda array: array * np.nan, state.params))
        return train_epoch(self, state, epoch, on_steps)

    monkeypatch.setattr(Trainer, "train_epoch", inject_nan)
    with pytest.raises(DivergenceError, match="NaN or infinite in epoch 3"):
        train(config, tmp_path, splits)
    jax.tree.map(np.testing.assert_array_equal, load_model(tmp_path).weights, expected)


@pytest.mark.parametrize(("min_steps", "best_epoch"), [(0, 1), (30, 3), (31, 4)])
def test_train_early_stopping_starts_after_min_steps(config, splits, min_steps, best_epoch):
    """An epoch has 10 steps, and the frozen weights never improve on dev."""
    changes = {"train.epochs": 20, "train.patience": 2, "train.least_steps": min_steps}
    changes |= {"train.learning_rate": 0.0, "train.word_learning_rate": 0.0}
    metrics = train(changed(config, changes), splits=splits).metrics
    assert (metrics["best_epoch"], len(metrics["epochs"])) == (best_epoch, best_epoch + 2)


def test_train_releases_initial_weights_after_first_epoch(config, splits, tmp_path, monkeypatch):
    create_state, train_epoch = Trainer.create_state, Trainer.train_epoch
    references, live_counts = [], []

    def track_initial_tables(self, embedding_table, config):
        state = create_state(self, embedding_table, config)
        references.extend(map(weakref.ref, (embedding_table, state.params["embedding_table"])))
        return state

    def count_live_tables(self, *arguments):
        live_counts.append(sum(reference() is not None for reference in references))
        return train_epoch(self, *arguments)

    monkeypatch.setattr(Trainer, "create_state", track_initial_tables)
    monkeypatch.setattr(Trainer, "train_epoch", count_live_tables)
    train(config, tmp_path, splits)
    assert len(references) == 2
    assert live_counts[1:] == [0, 0, 0]


def test_train_counts_unseen_label_as_error(config, splits, caplog):
    test = [*splits.test[:3], Example("great soup", (Label(None, "neutral"),))]
    assert train(config, splits=splits._replace(test=test)).metrics["test"]["accuracy"] == 75
    assert "neutral" in caplog.text


@pytest.mark.parametrize(
    ("positive", "negative", "neutral"),
    [("好棒赞", "差烂糟", "这家店的菜"), ("😀😍👍", "😡🤮👎", "🍕🍺🍣🚗🌮")],
    ids=["chinese", "emoji"],
)
def test_train_learns_text_without_spaces(config, positive, negative, neutral):
    rng = np.random.default_rng(0)
    examples = [
        Example(
            "".join(rng.permutation([*rng.choice(list(neutral), 4), rng.choice(list(characters))])),
            (Label(None, rating),),
        )
        for _ in range(200)
        for characters, rating in ((positive, "positive"), (negative, "negative"))
    ]
    assert train(config, splits=Splits(examples[:340], [], examples[340:])).metrics["test"]["accuracy"] > 90


def test_train_handles_chain_of_5000_words(config, splits):
    chain = Tree(("good",) * 5000, (0, *range(5000, 9998)), tuple(range(1, 5000)))
    examples = [Example("a chain", (Label(None, "positive"),), chain), *splits.train]
    config = changed(config, {"train.epochs": 10})
    assert train(config, splits=Splits(examples, [], examples)).metrics["test"]["accuracy"] == 100


def test_train_with_tree_function_requires_it_on_load(config, splits, tmp_path):
    def build_right_branching_tree(text):
        return "".join(f"( {word} " for word in text.split()) + ")" * len(text.split())

    model = train(config, tmp_path, splits, build_right_branching_tree).model
    with pytest.raises(InputError, match="came from a Python function"):
        load_model(tmp_path).predict_probabilities(["great soup"])
    np.testing.assert_array_equal(
        load_model(tmp_path, build_right_branching_tree).predict_probabilities(["soup was bad"]).rating,
        model.predict_probabilities(["soup was bad"]).rating,
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"supervision": "all"}, "supervision=all needs trees with phrase labels"),
        ({"model.tensor_dropout": 0.1}, r"model.tensor_dropout is 0.1, but cell 'tree_lstm' has no tensor"),
        ({"model.cell": "gru"}, "Unknown cell 'gru'"),
        ({"model.dropout": 1.0}, "model.dropout must be at least 0 and below 1"),
    ],
)
def test_train_rejects_invalid_config(config, splits, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        train(changed(config, changes), tmp_path, splits)
    assert not list(tmp_path.iterdir())


def test_train_rejects_non_integer_phrase_labels(config, splits):
    tree = Tree(("not", "bad"), (0,), (1,), labels=("negative", "negative", "positive"))
    examples = [Example("not bad", (Label(None, "positive"),), tree), *splits.train]
    with pytest.raises(InputError, match="Invalid tree labels"):
        train(changed(config, {"supervision": "all"}), splits=Splits(examples, [], []))
