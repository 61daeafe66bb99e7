import jax
import numpy as np
import pytest

from aspect_jax.config import changed, paper_config
from aspect_jax.data.tasks import Task
from aspect_jax.inference.classifier import Classifier
from aspect_jax.studies import gradients

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


def probe_rntn(**train_settings):
    """The settings are not compile-time constants, so all calls share their compiled code."""
    changes = {f"train.{name}": value for name, value in {"epochs": 1, **train_settings}.items()}
    return gradients.probe_training(changed(paper_config("rntn", "aspect"), changes))


@pytest.fixture(scope="module")
def paper_probes():
    return probe_rntn()


def test_probe_training_rntn_gradients_vanish_with_depth_at_step_zero(paper_probes):
    assert paper_probes[0].step == 0
    assert paper_probes[0].norms[3] < paper_probes[0].norms[0] / 100


def test_probe_training_rntn_saturates_with_paper_settings(paper_probes):
    assert paper_probes[0].saturated == 0
    assert max(probe.saturated for probe in paper_probes) > 0.4


def test_probe_training_rntn_does_not_saturate_with_frozen_tensor():
    assert max(probe.saturated for probe in probe_rntn(tensor_rate_factor=0.0)) < 0.05


def test_probe_training_stops_at_divergence(monkeypatch, paper_probes):
    warnings = []
    monkeypatch.setattr(gradients.logger, "warning", lambda *arguments: warnings.append(arguments))
    assert 0 < len(probe_rntn(learning_rate=1e38)) < len(paper_probes)
    assert len(warnings) == 1


def test_probe_models_probes_four_cells_and_tuned_rntn(monkeypatch):
    monkeypatch.setattr(gradients, "probe_training", lambda config: (config.model.cell, config.model.init))
    assert gradients.probe_models("sample", "aspect") == {
        "RNN": ("rnn", "paper"),
        "RNTN": ("rntn", "paper"),
        "Tree-LSTM": ("tree_lstm", "paper"),
        "Tensor Tree-LSTM": ("tensor_tree_lstm", "paper"),
        "RNTN, tuned settings": ("rntn", "default"),
    }


@pytest.mark.parametrize(
    ("cell", "tensor_rank", "weight", "expected"),
    [
        ("rnn", 0, 1.0, [False]),
        ("rnn", 0, -1.0, [True]),
        ("tree_lstm", 0, 1.0, [False] * 4 + [True]),  # z = 3 saturates tanh, but not the sigmoid.
        ("tensor_tree_lstm", 0, 0.1, [False] * 5),
        ("rntn", 2, 0.8, [False]),  # z = 2.4 + 1.6² - 1.6².
        ("rntn", 3, 0.8, [True]),
    ],
)
def test_is_saturated_applies_each_cells_activations(cell, tensor_rank, weight, expected):
    classifier = Classifier(Task("rating", (), ()), cell, embed_dim=1, hidden_dim=1, tensor_rank=tensor_rank)
    state, params = jax.eval_shape(lambda: classifier.encoder.init_cell(jax.random.key(0), 1))
    params = jax.tree.map(lambda array: np.full(array.shape, weight, np.float32), params)
    children = tuple(np.ones((1, 2, 1), np.float32) for _ in state)
    is_saturated = jax.jit(gradients._is_saturated, static_argnums=0)(classifier, {"cell": params}, children)
    assert is_saturated.tolist() == [expected]
