"""Compatibility with saved files.

Each format_* directory holds a workdir, `run`, and its input data. `predictions.json` has its model's
probabilities, and `resumed.json` the results of two more epochs. The release that introduced the
format wrote all of them, so they must never be regenerated.
"""

import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from aspect_jax.config import changed, default_config, flatten_config
from aspect_jax.errors import InputError
from aspect_jax.inference.storage import load_model
from aspect_jax.io.archive import read_archive, serialize_archive
from aspect_jax.models import cells
from aspect_jax.training.loop import train

FIXTURE_NAMES = ["format_1", "format_1_tensor", "format_2", "format_2_custom_cell"]


class ResidualRNTN(cells.RNTN):
    """The cell of format_2_custom_cell, whose files hold its fingerprint."""

    def combine(self, z, children):
        return (super().combine(z, children)[0] + 0.25 * jnp.tanh(children[0][0]),)


@pytest.fixture
def enter_fixture(tmp_path, monkeypatch):
    """Returns a function that makes a copy of a format_* directory the working directory."""
    monkeypatch.setitem(cells._CELL_CLASSES, "residual_rntn", ResidualRNTN)
    return lambda name: monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(name), tmp_path / name))


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def load_config(epoch_count):
    return changed(
        default_config(), flatten_config(read_json("run/config.json")) | {"train.epochs": epoch_count}
    )


def assert_pinned_probabilities(workdir, file_name, tolerance=1e-4):
    predictions = load_model(workdir).predict_probabilities(read_json("predictions.json")["texts"])
    np.testing.assert_allclose(predictions.joint, read_json(file_name)["joint"], atol=tolerance)


def assert_resumes_to_pinned_values():
    saved_epochs, expected = read_json("run/metrics.json")["epochs"], read_json("resumed.json")
    metrics = train(load_config(len(saved_epochs) + 2), "run").metrics
    assert metrics["epochs"][:-2] == saved_epochs
    assert [epoch["loss"] for epoch in metrics["epochs"][-2:]] == pytest.approx(expected["losses"], rel=2e-5)
    assert metrics["best_epoch"] == expected["best_epoch"]
    # Resuming fits the temperature again, which the release of format 1 did on a grid with steps of 5%.
    assert_pinned_probabilities("run", "resumed.json", tolerance=5e-3)


@pytest.mark.smoke
@pytest.mark.usefixtures("strict_numerics")
@pytest.mark.parametrize("name", FIXTURE_NAMES)
class TestSavedFiles:
    def test_model_gives_pinned_probabilities(self, enter_fixture, name):
        enter_fixture(name)
        assert_pinned_probabilities("run", "predictions.json")

    def test_checkpoint_resumes_to_pinned_values(self, enter_fixture, name):
        enter_fixture(name)
        assert_resumes_to_pinned_values()


@pytest.mark.usefixtures("strict_numerics", "unoptimized_compilation")
def test_transformer_model_and_checkpoint_give_pinned_probabilities(enter_fixture):
    """It has no resumed.json: a transformer's learning rates depend on the number of epochs."""
    enter_fixture("format_2_transformer")
    assert_pinned_probabilities("run", "predictions.json")
    Path("run/model.safetensors").unlink()
    train(load_config(2), "run")
    assert_pinned_probabilities("run", "predictions.json")


@pytest.mark.usefixtures("strict_numerics", "enable_x64", "unoptimized_compilation")
@pytest.mark.parametrize("name", ["format_1", "format_2_custom_cell"], ids=["recipe", "tensor_cell"])
class TestX64:
    def test_files_saved_without_x64_give_pinned_values(self, enter_fixture, name):
        enter_fixture(name)
        assert_pinned_probabilities("run", "predictions.json")
        assert_resumes_to_pinned_values()

    def test_new_run_resumes_and_saves_float32(self, enter_fixture, name):
        enter_fixture(name)
        train(load_config(1), "new")
        model, metrics = train(load_config(3), "new")
        assert metrics["epochs"][2]["loss"] < metrics["epochs"][0]["loss"]
        for file_name in ("model.safetensors", "checkpoint.safetensors"):
            actual, expected = (
                sorted(array.dtype.name for array in read_archive(Path(workdir, file_name)).arrays.values())
                for workdir in ("new", "run")
            )
            assert actual == expected
        texts = read_json("predictions.json")["texts"]
        expected = model.predict_probabilities(texts).joint
        jax.config.update("jax_enable_x64", False)
        np.testing.assert_allclose(load_model("new").predict_probabilities(texts).joint, expected, atol=1e-5)


def test_load_model_rejects_unknown_tokenizer(enter_fixture):
    enter_fixture("format_2")
    archive = read_archive(Path("run/model.safetensors"))
    archive.path.write_bytes(serialize_archive(archive.description | {"tokenizer": "penn-2"}, archive.arrays))
    with pytest.raises(InputError, match=r"tokenizer 'penn-2'.*Upgrade"):
        load_model("run")
