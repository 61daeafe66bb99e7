"""Steady-state training throughput, and the timing tables of Avati and Chen's poster."""

import itertools
import statistics
import timeit
from collections.abc import Callable, Sequence

from ml_collections import ConfigDict

from aspect_jax.config import MODELS, changed, default_config
from aspect_jax.data.examples import Example
from aspect_jax.engine.schedule import BY_LEVEL
from aspect_jax.studies.results import Results
from aspect_jax.studies.workloads import Workload
from aspect_jax.training.preparation import TrainingSetup, prepare_training
from aspect_jax.training.problem import Problem

_POSTER_SETTINGS = ((25, 50), (50, 50), (100, 50), (50, 25), (50, 100))  # (batch size, hidden size)
_SAMPLED_ROW_WIDTHS = {"one node per step": 1, "one level per step": BY_LEVEL}


def create_workload_config(workload: Workload) -> ConfigDict:
    """Returns the config of `workload`, with the default dropout and L2."""
    changes = {
        "model.cell": workload.cell,
        "supervision": workload.supervision,
        "model.embed_dim": workload.embed_dim,
        "model.hidden_dim": workload.hidden_dim,
        "train.batch_size": workload.batch_size,
    }
    return changed(default_config(workload.cell if workload.cell in MODELS else "tree_lstm"), changes)


def measure_throughput(config: ConfigDict, examples: Sequence[Example], epoch_count: int = 3) -> float:
    """Times whole epochs, including shuffling and scheduling.

    Args:
        config: The config to train.
        examples: The training set.
        epoch_count: The number of timed epochs. One untimed epoch, which compiles, precedes them.

    Returns:
        Trees per second in the median epoch.
    """
    setup = prepare_training(config, examples)
    durations = timeit.repeat(create_epoch_runner(setup, config), repeat=1 + epoch_count, number=1)
    return len(setup.trainer.data.trees) / statistics.median(durations[1:])


def create_epoch_runner(setup: TrainingSetup | Problem, config: ConfigDict) -> Callable[[], None]:
    """Returns a function that trains the next epoch of `setup` at each call."""
    state, epochs = setup.trainer.transfer_state(setup.create_state(config)), itertools.count(1)

    def run_epoch() -> None:
        nonlocal state
        state, _ = setup.trainer.train_epoch(state, next(epochs))

    return run_epoch


def poster_table(
    examples: Sequence[Example],
    sample_size: int = 500,
    settings: Sequence[tuple[int, int]] = _POSTER_SETTINGS,
) -> Results:
    """Times an epoch of RNTN with every node labeled, under three schedules.

    Args:
        examples: The training set, with phrase labels.
        sample_size: The approximate number of trees on which the two slow schedules are timed.
        settings: The (batch size, hidden size) of each row.

    Returns:
        Seconds per epoch of all of `examples`.
    """
    results = Results("Seconds per epoch")
    sampled = examples[:: max(1, len(examples) // sample_size)]
    for batch_size, hidden_dim in settings:
        config = create_workload_config(Workload("", "rntn", hidden_dim, hidden_dim, batch_size, "all"))
        subset = sampled[: max(batch_size, len(sampled) - len(sampled) % batch_size)]  # Whole batches.
        equivalent_tree_count = len(subset) * _count_words(examples) / _count_words(subset)
        row = f"batch {batch_size}, d = {hidden_dim}"
        for column, row_width in _SAMPLED_ROW_WIDTHS.items():
            rate = measure_throughput(changed(config, {"train.row_width": row_width}), subset, 1)
            results.add(row, column, [equivalent_tree_count / rate])
        results.add(row, "default row width", [len(examples) / measure_throughput(config, examples, 1)])
    results.notes.append(
        f"The first two columns are timed on about {len(sampled):,} of the {len(examples):,} trees, and "
        "scaled by word count. All three columns differ only in train.row_width."
    )
    return results


def create_low_rank_table(examples: Sequence[Example], hidden_dim: int = 100, rank: int = 8) -> Results:
    """Compares the training throughput of the full and low-rank tensors.

    Args:
        examples: The training set.
        hidden_dim: The hidden and embedding size.
        rank: The value of `model.tensor_rank`.

    Returns:
        Trees per second, with one row for each cell that has a tensor.
    """
    results = Results(f"Trees per second, d = {hidden_dim}")
    for cell in ("rntn", "tensor_tree_lstm"):
        config = create_workload_config(Workload("", cell, hidden_dim, hidden_dim, 20, "root"))
        full_rate = measure_throughput(config, examples, 2)
        low_rank_rate = measure_throughput(changed(config, {"model.tensor_rank": rank}), examples, 2)
        results.add(MODELS[cell], "full tensor", [full_rate])
        results.add(MODELS[cell], f"rank {rank}", [low_rank_rate])
        results.add(MODELS[cell], "speedup", [low_rank_rate / full_rate])
    return results


def _count_words(examples: Sequence[Example]) -> int:
    return sum(len(example.text.split()) for example in examples)
