import json

import jax
import numpy as np
import pytest

from aspect_jax.config import changed, default_config
from aspect_jax.inference.storage import load_model
from aspect_jax.studies import runner
from aspect_jax.training import groups
from aspect_jax.training.loop import train
from aspect_jax.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


@pytest.fixture(scope="module")
def config(treebank):
    sizes = {"model.embed_dim": 4, "model.hidden_dim": 4, "train.epochs": 3, "train.row_width": 0}
    return changed(default_config("rnn"), {"data.path": str(treebank), "train.shuffle_seed": 0, **sizes})


@pytest.fixture
def stack_sizes(monkeypatch):
    """The number of states in each stacked epoch. More than four exhaust the memory."""
    sizes, train_stacked_epoch = [], Trainer.train_stacked_epoch

    def record_size(self, states, epoch):
        sizes.append(len(states))
        if len(states) > 4:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return train_stacked_epoch(self, states, epoch)

    monkeypatch.setattr(Trainer, "train_stacked_epoch", record_size)
    return sizes


def get_losses(metrics):
    return [record["loss"] for record in metrics["epochs"]]


def test_grouped_runs_equal_single_runs_despite_divergence_and_resuming(config, tmp_path, stack_sizes):
    variants = {
        "diverging": {"train.learning_rate": 1e30},
        "seed": {"seed": 1},
        "short": {"train.epochs": 1, "train.l2": 0.5},
        "resumed": {"train.word_learning_rate": 0.01},
    }
    configs = {tmp_path / name: changed(config, changes) for name, changes in variants.items()}
    train(changed(configs[tmp_path / "resumed"], {"train.epochs": 1}), tmp_path / "resumed")
    results = dict(groups.train_in_groups(configs))
    assert stack_sizes == [4, 4, 4]
    assert results.pop(tmp_path / "diverging") is None
    assert len({get_losses(metrics)[0] for metrics in results.values()}) == 3
    for workdir, metrics in results.items():
        expected = train(configs[workdir])
        assert get_losses(metrics) == pytest.approx(get_losses(expected.metrics), rel=1e-4)
        assert metrics["test"] == expected.metrics["test"]
        actual_table, expected_table = (
            model.weights["embedding_table"] for model in (load_model(workdir), expected.model)
        )
        np.testing.assert_allclose(actual_table, expected_table, atol=1e-3)


def test_group_is_halved_when_memory_is_exhausted(config, tmp_path, stack_sizes):
    configs = {tmp_path / str(seed): changed(config, {"seed": seed, "train.epochs": 1}) for seed in range(7)}
    results = dict(groups.train_in_groups(configs))
    assert stack_sizes == [7, 4, 4]
    assert len({tuple(get_losses(metrics)) for metrics in results.values()}) == 7


@pytest.mark.parametrize(
    ("changes", "is_shared"),
    [
        ({"seed": 1}, True),
        ({"train.learning_rate": 0.3}, True),
        ({"train.shuffle_seed": 1}, False),
        ({"model.dropout": 0.1}, False),
        ({"train.batch_size": 7}, False),
    ],
)
def test_only_seeds_and_hyperparameters_vary_within_a_group(config, tmp_path, changes, is_shared):
    keys = {groups._get_group_key(variant, tmp_path) for variant in (config, changed(config, changes))}
    assert (len(keys) == 1) == is_shared


def test_study_on_accelerator_shares_batches_and_resumes_on_cpu(config, tmp_path, stack_sizes, monkeypatch):
    configs = {("rnn",): changed(config, {"train.shuffle_seed": None, "train.epochs": 1})}
    monkeypatch.setattr(runner, "is_accelerator", lambda: True)
    runs = runner.train_configs(configs, 4, tmp_path)
    assert stack_sizes == [4]
    saved = json.loads((tmp_path / "runs/rnn/seed-3/config.json").read_text())
    assert (saved["seed"], saved["train"]["shuffle_seed"]) == (3, 0)
    monkeypatch.setattr(runner, "is_accelerator", lambda: False)
    monkeypatch.setattr(runner, "_get_available_cores", lambda: [0])
    assert runner.train_configs(configs, 4, tmp_path) == runs


def test_vmapped_ensemble_equals_unrolled_ensemble(config):
    ensemble = changed(config, {"model.members": 2, "train.epochs": 1})
    vmapped, unrolled = (train(changed(ensemble, {"train.row_width": width})) for width in (0, 4))
    assert get_losses(vmapped.metrics) == pytest.approx(get_losses(unrolled.metrics), rel=1e-4)
    jax.tree.map(
        lambda *arrays: np.testing.assert_allclose(*arrays, atol=1e-3),
        vmapped.model.params,
        unrolled.model.params,
    )
