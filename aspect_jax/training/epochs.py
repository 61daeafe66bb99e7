"""The loop over epochs: weight averaging, model selection and early stopping. It reads no file."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from aspect_jax.engine.sharding import copy_to_host
from aspect_jax.inference.classifier import Weights
from aspect_jax.io.progress import create_progress_bar
from aspect_jax.optim.step import TrainState
from aspect_jax.training.checkpoint_format import Checkpoint
from aspect_jax.training.metrics import Scores, format_scores, get_main_metric_name
from aspect_jax.training.trainer import BaseTrainer

logger = logging.getLogger(__name__)


@dataclasses.dataclass
class EpochLoop:
    """Trains until `settings.epochs`, early stopping or divergence.

    Attributes:
        trainer: Runs each epoch.
        checkpoint: The last one with finite weights. Its state is on the devices, and `run` donates it.
        settings: `config.train`.
        evaluate_fn: Returns the dev scores of some weights, or None without a dev set.
        on_epoch_end: Called with each finished epoch's checkpoint.
        diverged: The epoch after `checkpoint` gave a NaN or infinite value.
    """

    trainer: BaseTrainer
    checkpoint: Checkpoint
    settings: ConfigDict
    evaluate_fn: Callable[[Weights], Scores | None]
    on_epoch_end: Callable[[Checkpoint], None]
    diverged: bool = False

    @property
    def next_epoch(self) -> int | None:
        """The number, from 1, of the epoch to train, or None if training is over."""
        epoch, patience = len(self.checkpoint.epochs) + 1, self.settings.patience
        stops_early = patience and epoch > self.checkpoint.best_epoch + patience
        return None if self.diverged or stops_early or epoch > self.settings.epochs else epoch

    def run(self) -> None:
        """Trains every remaining epoch."""
        while epoch := self.next_epoch:
            last_epoch = self._get_earliest_last_epoch()
            with create_progress_bar(
                desc=f"Epoch {epoch} of {'at least ' * (last_epoch < self.settings.epochs)}{last_epoch}",
                initial=int(self.checkpoint.state.step),
                total=last_epoch * self.trainer.sampler.steps_per_epoch,
                bar_format="{desc}: {percentage:3.0f}%|{bar}| {remaining} remaining",
                smoothing=0.05,
            ) as bar:
                start_time = time.perf_counter()
                state, loss = self.trainer.train_epoch(self.checkpoint.state, epoch, bar.update)
                seconds = time.perf_counter() - start_time
            self.finish_epoch(state, loss, seconds)
            if not self.diverged:
                self._log_epoch(time.perf_counter() - start_time)

    def finish_epoch(self, state: TrainState, loss: float, seconds: float) -> None:
        """Scores and saves the result of `next_epoch`, which took `seconds` to train."""
        checkpoint, settings, weights = self.checkpoint, self.settings, copy_to_host(state.params)
        epoch = len(checkpoint.epochs) + 1
        self.diverged = not all(np.isfinite(array).all() for array in jax.tree.leaves((loss, weights)))
        if self.diverged:
            return
        if checkpoint.average:
            # The lower decay in early epochs discounts the initial weights.
            _update_ema(weights, checkpoint.average, decay=min(settings.averaging, (epoch - 1) / (epoch + 1)))
            checkpoint = checkpoint._replace(average=weights)
        scores = self.evaluate_fn(weights)
        record = {"loss": loss, "train_seconds": seconds, "dev": scores}
        checkpoint = checkpoint._replace(state=state, epochs=[*checkpoint.epochs, record])
        # Skip model selection until `train.least_steps`: early dev scores have high variance.
        is_warmup = (epoch - 1) * self.trainer.sampler.steps_per_epoch < max(settings.least_steps, 1)
        best_scores = checkpoint.epochs[checkpoint.best_epoch - 1]["dev"]
        metric_name = get_main_metric_name(self.trainer.loss.classifier.task.name)
        if is_warmup or not scores or scores[metric_name] > best_scores[metric_name]:
            checkpoint = checkpoint._replace(best=weights, best_epoch=epoch)
        self.checkpoint = checkpoint
        self.on_epoch_end(checkpoint)

    def _log_epoch(self, seconds: float) -> None:
        epoch, record = len(self.checkpoint.epochs), self.checkpoint.epochs[-1]
        last_epoch = self._get_earliest_last_epoch()
        logger.info(
            "Epoch %d: loss %.3f, %.2f s; dev: %s%s",
            *(epoch, record["loss"], record["train_seconds"], format_scores(record["dev"])),
            _format_remaining_time((last_epoch - epoch) * seconds, last_epoch < self.settings.epochs),
        )

    def _get_earliest_last_epoch(self) -> int:
        """Returns the epoch that ends the run if no later one improves on dev."""
        settings = self.settings
        if not settings.patience:
            return settings.epochs
        warmup_epochs = math.ceil(max(settings.least_steps, 1) / self.trainer.sampler.steps_per_epoch)
        return min(settings.epochs, max(self.checkpoint.best_epoch, warmup_epochs) + settings.patience)


def _format_remaining_time(seconds: float, can_extend: bool) -> str:
    """Returns the end of an epoch's log line.

    >>> _format_remaining_time(200, False), _format_remaining_time(0, True)
    ('; about 3:20 remaining', '')
    """
    duration = tqdm.format_interval(seconds).removeprefix("0")
    return f"; about {duration}{' or more' * can_extend} remaining" if seconds >= 1 else ""


def _update_ema(weights: Weights, average: Weights, decay: float) -> None:
    """Updates `weights` in place, since `optax.incremental_update` allocates two more tables."""
    for new, old in zip(jax.tree.leaves(weights), jax.tree.leaves(average), strict=True):
        new -= old
        new *= 1 - decay
        new += old
