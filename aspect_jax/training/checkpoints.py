"""A run's workdir: its lock, its checkpoint and its results. Only process 0 writes there."""

import logging
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import jax
from ml_collections import ConfigDict

from aspect_jax.config import flatten_config
from aspect_jax.data.splits import DATA_VERSION
from aspect_jax.engine.sharding import copy_to_host
from aspect_jax.errors import InputError
from aspect_jax.inference.classifier import EnsembleNetwork
from aspect_jax.inference.fingerprint import compute_fingerprint, matches_fingerprint
from aspect_jax.inference.model import Model
from aspect_jax.inference.rooted_model import RootedModel
from aspect_jax.inference.storage import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    METRICS_FILE,
    MODEL_FILE,
    save_model,
    serialize_json,
    write_files,
)
from aspect_jax.io.archive import read_archive, serialize_archive
from aspect_jax.io.outputs import lock_directory
from aspect_jax.training.checkpoint_format import Checkpoint, flatten_checkpoint, unflatten_checkpoint
from aspect_jax.training.metrics import Metrics

logger = logging.getLogger(__name__)

_MUTABLE_FIELDS = ("train.epochs", "data.path")  # The data is compared by content, not by path.
# Fields that a checkpoint may predate, with the values that it was trained with.
_LATER_FIELDS = {"encoder.name": "", "train.shuffle_seed": None}


def read_data_version(workdir: str | Path | None) -> int:
    """Returns the data version of the run in `workdir`, or `DATA_VERSION` for a new run."""
    if workdir is None or not (path := Path(workdir).expanduser() / CHECKPOINT_FILE).exists():
        return DATA_VERSION
    return read_archive(path).description.get("data_version", 1)


class CheckpointManager:
    """Saves and restores one run.

    Args:
        directory: The workdir. With None, nothing is read or written.
        config: The run's config.
        classifier: The run's network.
        data_hash: From `TrainingSetup.hash_data`.
        data_version: From `read_data_version`.
    """

    def __init__(
        self,
        directory: str | Path | None,
        config: ConfigDict,
        classifier: EnsembleNetwork,
        data_hash: str,
        data_version: int,
    ):
        self._directory = None if directory is None else Path(directory).expanduser()
        self._output_directory = self._directory if jax.process_index() == 0 else None
        self._config, self._classifier, self._data_hash = config.to_dict(), classifier, data_hash
        self._data_version = data_version

    def lock(self) -> AbstractContextManager[None]:
        """Holds the workdir's lock, or raises `InputError` if another run holds it."""
        return lock_directory(self._output_directory) if self._output_directory else nullcontext()

    def restore_or_initialize(self, initial: Checkpoint) -> Checkpoint:
        """Returns the saved checkpoint of this same run or, if there is none, saves and returns `initial`."""
        if self._directory is None:
            return initial
        if (self._directory / CHECKPOINT_FILE).exists():
            checkpoint = self._restore(self._directory / CHECKPOINT_FILE, initial)
        else:
            has_results = any(
                (self._directory / name).exists() for name in (CONFIG_FILE, METRICS_FILE, MODEL_FILE)
            )
            if self._output_directory and has_results:
                raise InputError(
                    f"{self._directory}: holds other results and no checkpoint. Choose another workdir."
                )
            self.save(checkpoint := initial)
        if self._output_directory:
            write_files(self._output_directory, {CONFIG_FILE: serialize_json(self._config)})
        return checkpoint

    def save(self, checkpoint: Checkpoint) -> None:
        """Atomically replaces the checkpoint file."""
        if self._output_directory:
            checkpoint = checkpoint._replace(state=copy_to_host(checkpoint.state))
            description = {
                "config": self._config,
                "data": self._data_hash,
                "data_version": self._data_version,
                "cell_fingerprint": compute_fingerprint(
                    self._classifier, checkpoint.state.params["members"][0]
                ),
                "best_epoch": checkpoint.best_epoch,
                "epochs": checkpoint.epochs,
            }
            contents = serialize_archive(description, flatten_checkpoint(checkpoint))
            write_files(self._output_directory, {CHECKPOINT_FILE: contents})

    def save_results(self, model: Model | RootedModel, metrics: Metrics) -> None:
        """Writes the final model and metrics.json."""
        if self._output_directory:
            save_model(model, self._output_directory, {METRICS_FILE: metrics})

    def _restore(self, path: Path, initial: Checkpoint) -> Checkpoint:
        archive, cell = read_archive(path), self._classifier.cell
        description = archive.description
        saved, current = flatten_config(description["config"]), flatten_config(self._config)
        saved = _LATER_FIELDS | saved
        differences = [
            f"{name} was {value!r}, not {current.get(name)!r}"
            for name, value in saved.items()
            if value != current.get(name) and name not in _MUTABLE_FIELDS
        ]
        if not differences and description["data"] != self._data_hash:
            differences.append("its data or word vectors were different")
        if (epoch_count := len(description["epochs"])) > current["train.epochs"]:
            differences.append(f"it has finished {epoch_count} epochs, more than {current['train.epochs']}")
        if differences:
            raise self._create_mismatch_error("; ".join(differences))

        try:
            checkpoint = unflatten_checkpoint(archive, initial)
        except InputError as error:
            raise self._create_mismatch_error(
                f"the parameters of cell {cell!r} were different ({error})"
            ) from error
        if archive.format_version > 1:
            params = checkpoint.state.params["members"][0]
            if not matches_fingerprint(self._classifier, params, description["cell_fingerprint"]):
                raise self._create_mismatch_error(f"the equations of cell {cell!r} were different")
        elif self._classifier.has_custom_cell:
            logger.warning(
                "%s: has format 1, so a change to the equations of cell %r cannot be detected.", path, cell
            )
        return checkpoint

    def _create_mismatch_error(self, cause: str) -> InputError:
        return InputError(f"{self._directory}: belongs to another run: {cause}. Choose another workdir.")
