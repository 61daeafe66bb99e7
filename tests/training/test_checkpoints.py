import shutil

import chex
import filelock
import pytest

from aspect_jax.config import changed
from aspect_jax.errors import InputError
from aspect_jax.training.loop import train

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


def drop_timings(metrics):
    return {**metrics, "epochs": [{**epoch, "train_seconds": 0} for epoch in metrics["epochs"]]}


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.glob("[!.]*")}


@pytest.fixture(scope="module")
def finished_workdir(config, splits, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    train(config, directory, splits)
    return directory


@pytest.fixture
def workdir(finished_workdir, tmp_path):
    return shutil.copytree(finished_workdir, tmp_path / "run")


def test_resume_equals_uninterrupted_run(config, splits, tmp_path):
    config = changed(config, {"train.least_steps": 40})  # The last epoch is the best.
    expected = train(config, splits=splits)
    interrupted = train(changed(config, {"train.epochs": 2}), tmp_path, splits)
    resumed = train(config, tmp_path, splits)
    assert drop_timings(resumed.metrics) == drop_timings(expected.metrics)
    chex.assert_trees_all_equal(resumed.model.weights, expected.model.weights)
    assert resumed.metrics["epochs"][:2] == interrupted.metrics["epochs"]
    other_seed = train(changed(config, {"seed": 1}), splits=splits)
    assert other_seed.metrics["epochs"][0]["loss"] != expected.metrics["epochs"][0]["loss"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"train.l2": 0.5}, r"train.l2 was 0.0001, not 0.5"), ({"train.epochs": 1}, "it has finished 4 epochs")],
)
def test_resume_rejects_changed_config(config, splits, workdir, changes, message):
    expected = read_files(workdir)
    with pytest.raises(InputError, match=message):
        train(changed(config, changes), workdir, splits)
    assert read_files(workdir) == expected


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_resume_rejects_changed_data(config, splits, workdir, split):
    expected = read_files(workdir)
    with pytest.raises(InputError, match="its data or word vectors were different"):
        train(config, workdir, splits._replace(**{split: getattr(splits, split)[1:]}))
    assert read_files(workdir) == expected


def test_train_rejects_locked_workdir(config, splits, workdir):
    expected = read_files(workdir)
    with filelock.FileLock(workdir / ".lock"), pytest.raises(InputError, match="another run is writing"):
        train(config, workdir, splits)
    assert read_files(workdir) == expected


def test_train_rejects_results_without_checkpoint(config, splits, workdir):
    (workdir / "checkpoint.safetensors").unlink()
    with pytest.raises(InputError, match="holds other results"):
        train(config, workdir, splits)
