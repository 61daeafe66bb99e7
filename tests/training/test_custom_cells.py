"""Custom cells through `train`, checkpoints and saved models."""

import pickle
import shutil

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

from aspect_jax.config import changed
from aspect_jax.errors import InputError
from aspect_jax.inference.storage import load_model
from aspect_jax.models import cells
from aspect_jax.models.cells import Cell, register_cell
from aspect_jax.training.loop import train

TEXTS = ["the soup was great", "awful staff"]

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


class BareStateCell(Cell):
    """The state is one array. The biases are nonzero, so that no real node's state or `z` is zero."""

    def setup(self):
        self.word = nn.Dense(self.spec.hidden_dim, bias_init=nn.initializers.normal(0.1))
        self.compose = nn.Dense(self.spec.hidden_dim, bias_init=nn.initializers.normal(0.1))

    def leaf(self, word):
        return jnp.tanh(self.word(word))

    def products(self, children):
        return self.compose(children.ravel())

    def combine(self, z, children):
        return jnp.tanh(z)


class RefactoredCell(BareStateCell):
    def combine(self, z, children):
        return 2 * nn.sigmoid(2 * z) - 1


class EditedLeafCell(BareStateCell):
    def leaf(self, word):
        return self.word(word)


class EditedCombineCell(BareStateCell):
    def combine(self, z, children):
        return jnp.tanh(z + 0.1 * children[0])


class ResizedCell(BareStateCell):
    def products(self, children):
        return self.compose(children.sum(axis=0))


class NormalizingCell(BareStateCell):
    """Both normalizations have a NaN gradient at zero, which is the value of padding."""

    def setup(self):
        super().setup()
        self.gain = self.param("gain", nn.initializers.ones, (self.spec.hidden_dim,))

    def products(self, children):
        return super().products(children / jnp.linalg.norm(children, axis=1, keepdims=True))

    def combine(self, z, children):
        return self.gain * z / jnp.linalg.norm(z)


class IntegerStateCell(BareStateCell):
    """A parent adds its children's mean, weighted by their word counts."""

    def leaf(self, word):
        return super().leaf(word), jnp.int32(1)

    def products(self, children):
        return super().products(children[0])

    def combine(self, z, children):
        hidden, word_counts = children
        return jnp.tanh(z + word_counts @ hidden / word_counts.sum()), word_counts.sum()


class DropoutCell(BareStateCell):
    def setup(self):
        super().setup()
        self.dropout = nn.Dropout(0.2, deterministic=self.spec.deterministic)

    def leaf(self, word):
        return super().leaf(self.dropout(word))

    def combine(self, z, children):
        return jnp.tanh(self.dropout(z))


class NondeterministicCell(BareStateCell):
    def setup(self):
        super().setup()
        self.dropout = nn.Dropout(0.2, deterministic=False)

    def combine(self, z, children):
        return jnp.tanh(self.dropout(z))


@pytest.fixture(scope="module")
def config(config):
    changes = {"model.cell": "custom", "model.dropout": 0.0, "model.word_dropout": 0.0}
    return changed(config, changes | {"train.epochs": 25, "train.least_steps": 1000})


@pytest.fixture(scope="module")
def baseline(config, splits, tmp_path_factory):
    """The workdir and the result of training `BareStateCell`."""
    directory = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(cells._CELL_CLASSES, "custom", BareStateCell)
        return directory, train(config, directory, splits)


@pytest.fixture
def workdir(baseline, tmp_path):
    return shutil.copytree(baseline[0], tmp_path / "run")


def predict_ratings(model):
    return model.predict_probabilities(TEXTS).rating[:, 0]


@pytest.mark.parametrize("cell_class", [BareStateCell, NormalizingCell, IntegerStateCell, DropoutCell])
def test_custom_cell_trains_and_predicts(config, splits, baseline, cell_class):
    register_cell("custom")(cell_class)
    model, metrics = train(config, splits=splits)
    losses = [epoch["loss"] for epoch in metrics["epochs"]]
    assert losses[-1] < 0.3 * losses[0]
    assert metrics["test"]["accuracy"] == 100
    assert [model.task.ratings[index] for index in predict_ratings(model).argmax(axis=1)] == [
        "positive",
        "negative",
    ]
    # `DropoutCell` differs from the baseline only by its dropout, which must therefore be active.
    assert (losses[0] == baseline[1].metrics["epochs"][0]["loss"]) == (cell_class is BareStateCell)


def test_train_rejects_nondeterministic_cell_before_first_epoch(config, splits, monkeypatch):
    register_cell("custom")(NondeterministicCell)
    monkeypatch.setattr("aspect_jax.training.loop.EpochLoop", lambda *_: pytest.fail("Training started."))
    with pytest.raises(InputError, match=r"NondeterministicCell.combine .*self.spec.deterministic"):
        train(config, splits=splits)


@pytest.mark.parametrize("cell_class", [BareStateCell, RefactoredCell])
def test_equivalent_cell_loads_and_resumes(config, splits, baseline, workdir, cell_class):
    register_cell("custom")(cell_class)
    expected = baseline[1]
    np.testing.assert_allclose(
        predict_ratings(load_model(workdir)), predict_ratings(expected.model), atol=1e-5
    )
    epochs = train(changed(config, {"train.epochs": 26}), workdir, splits).metrics["epochs"]
    assert epochs[:-1] == expected.metrics["epochs"]


@pytest.mark.parametrize(
    ("cell_class", "message"),
    [
        (EditedLeafCell, "equations of cell 'custom'"),
        (EditedCombineCell, "equations of cell 'custom'"),
        (ResizedCell, r"(?=.*parameters of cell 'custom').*compose/kernel' is float32\[16, 8\]"),
    ],
)
def test_edited_cell_is_rejected_on_load_and_resume(config, splits, workdir, cell_class, message):
    register_cell("custom")(cell_class)
    with pytest.raises(InputError, match=message):
        load_model(workdir)
    with pytest.raises(InputError, match=message):
        train(config, workdir, splits)


def test_load_rejects_custom_cell_that_replaces_builtin(config, splits, tmp_path):
    train(changed(config, {"model.cell": "tree_lstm"}), tmp_path, splits)

    @register_cell("tree_lstm")
    class ScaledTreeLSTM(cells.TreeLSTM):
        def leaf(self, word):
            return super().leaf(2 * word)

    with pytest.raises(InputError, match="equations of cell 'tree_lstm'"):
        load_model(tmp_path)


def test_load_rejects_unregistered_cell(workdir):
    with pytest.raises(InputError, match="Unknown cell 'custom'"):
        load_model(workdir)


def test_model_with_unimportable_cell_class_pickles(baseline, workdir):
    @register_cell("custom")
    class LocalCell(BareStateCell):
        pass

    model = pickle.loads(pickle.dumps(load_model(workdir)))
    np.testing.assert_array_equal(predict_ratings(model), predict_ratings(baseline[1].model))
