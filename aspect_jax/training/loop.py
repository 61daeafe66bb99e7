"""`train`, the one training function of every interface."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from aspect_jax.config import get_read_options
from aspect_jax.data.corpus import load_splits
from aspect_jax.data.examples import Splits
from aspect_jax.data.rooted.corpus import load_rooted_splits
from aspect_jax.data.rooted.examples import ROOTED_TASKS
from aspect_jax.data.splits import DATA_VERSION
from aspect_jax.data.tasks import Task
from aspect_jax.errors import InputError
from aspect_jax.inference.classifier import EnsembleNetwork
from aspect_jax.inference.model import Model
from aspect_jax.inference.preprocessing import TreeFunction
from aspect_jax.training.checkpoint_format import Checkpoint
from aspect_jax.training.checkpoints import CheckpointManager, read_data_version
from aspect_jax.training.epochs import EpochLoop
from aspect_jax.training.metrics import Metrics
from aspect_jax.training.preparation import (
    check_example_trees,
    check_training_config,
)
from aspect_jax.training.problem import Problem
from aspect_jax.training.review_problem import ReviewProblem
from aspect_jax.training.rooted_problem import RootedProblem

logger = logging.getLogger(__name__)


class DivergenceError(InputError):
    """The loss or a weight became NaN or infinite."""


class TrainingResult(NamedTuple):
    """The best `Model` or `RootedModel` on dev, and the contents of metrics.json."""

    model: Any
    metrics: Metrics


def train(
    config: ConfigDict,
    workdir: str | Path | None = None,
    splits: Splits | None = None,
    trees: TreeFunction | None = None,
    *,
    task: Task | None = None,
    initial_model: Model | None = None,
) -> TrainingResult:
    """Trains a model, selects the best epoch and calibrates on dev, and scores test once.

    Args:
        config: See `aspect_jax.config`.
        workdir: Receives the config, checkpoints, the model and the metrics. A run resumes from it.
        splits: Examples to use in place of those at `config.data.path`. For the tasks "regression" and
            "classification", they are `RootedExample`s.
        trees: A function from a text to its tree, to use in place of `config.data.trees`.
        task: The review task and its classes, to use in place of those of the training labels.
        initial_model: A review model to start from. `config` must have its architecture, as
            `preset_selection.create_preset_config` ensures.

    Returns:
        The model and its metrics.

    Raises:
        InputError: The config, data or workdir is invalid, or training diverged.
    """
    check_training_config(config)
    data_version = read_data_version(workdir)
    problem = create_problem(config, splits, trees, data_version, task, initial_model)
    run = Run(config, workdir, problem, problem.hash_data() if workdir else "", data_version)
    with run.start() as loop:
        loop.run()
        return run.finish(loop)


class Run:
    """The steps of `train` before and after the epochs. The arguments are those of `CheckpointManager`."""

    def __init__(
        self,
        config: ConfigDict,
        workdir: str | Path | None,
        problem: Problem,
        data_hash: str,
        data_version: int,
    ):
        self._config, self._workdir, self._problem = config, workdir, problem
        self._classifier = problem.trainer.loss.classifier
        self._manager = CheckpointManager(workdir, config, self._classifier, data_hash, data_version)

    @contextmanager
    def start(self) -> Iterator[EpochLoop]:
        """Locks the workdir, and yields a loop at its checkpoint or at the initial state."""
        problem, manager = self._problem, self._manager
        with manager.lock():
            yield EpochLoop(
                problem.trainer, self._load_checkpoint(), self._config.train, problem.score_dev, manager.save
            )

    def finish(self, loop: EpochLoop) -> TrainingResult:
        """Saves and returns the best model of `loop`. If that diverged, it then raises `DivergenceError`."""
        checkpoint = loop.checkpoint
        if checkpoint.best_epoch:
            model = self._problem.create_model(checkpoint.best)
            metrics = {
                "task": self._classifier.task.name,
                "dev": checkpoint.epochs[checkpoint.best_epoch - 1]["dev"],
                "test": None if loop.diverged else self._problem.score_test(model),
                "best_epoch": checkpoint.best_epoch,
                "epochs": checkpoint.epochs,
            }
            self._manager.save_results(model, metrics)
        if loop.diverged:
            raise _create_divergence_error(self._classifier, checkpoint, self._workdir)
        return TrainingResult(model, metrics)

    def _load_checkpoint(self) -> Checkpoint:
        """Returns the restored or initial checkpoint, with its state on the devices."""
        state = self._problem.create_state(self._config)
        average = state.params if self._config.train.averaging else None
        checkpoint = self._manager.restore_or_initialize(Checkpoint(state, average, state.params, 0, []))
        if checkpoint.epochs:
            logger.info("Resuming after epoch %d.", len(checkpoint.epochs))
        return checkpoint._replace(state=self._problem.trainer.transfer_state(checkpoint.state))


def load_config_splits(config: ConfigDict, data_version: int = DATA_VERSION) -> Splits:
    """Returns the examples at `config.data.path`, of the type that `config.task` needs."""
    data = config.data
    if config.task in ROOTED_TASKS:
        return load_rooted_splits(
            data.path, config.task, data.trees, data.generated_count, data.generated_length
        )
    return load_splits(data.path, get_read_options(config), data_version)


def create_problem(
    config: ConfigDict,
    splits: Splits | None = None,
    trees: TreeFunction | None = None,
    data_version: int = DATA_VERSION,
    task: Task | None = None,
    initial_model: Model | None = None,
) -> Problem:
    """Prepares the data and the network of a run. The arguments are those of `train`."""
    if config.task in ROOTED_TASKS:
        return RootedProblem(config, Splits(*splits) if splits else load_config_splits(config))
    if splits:
        check_example_trees([*splits.train, *splits.dev, *splits.test])
    splits = splits or load_config_splits(config, data_version)
    return ReviewProblem(config, splits, trees, data_version, task, initial_model)


def _create_divergence_error(
    classifier: EnsembleNetwork, checkpoint: Checkpoint, workdir: str | Path | None
) -> DivergenceError:
    message = (
        f"The loss became NaN or infinite in epoch {len(checkpoint.epochs) + 1}, so training stopped. "
        "The usual cause is too high a learning rate."
    )
    if classifier.has_custom_cell:
        message += " Also check that the cell's leaf is differentiable at zero, the input of a dropped word."
    if workdir and checkpoint.best_epoch:
        message += f" The model of epoch {checkpoint.best_epoch} is in {workdir}."
    return DivergenceError(message)
