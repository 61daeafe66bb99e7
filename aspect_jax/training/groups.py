"""Trains runs that differ only in their seeds and hyperparameters together, under one `jax.vmap`."""

import time
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import batched
from pathlib import Path

import jax
from ml_collections import ConfigDict

from aspect_jax.config import flatten_config
from aspect_jax.optim.step import TrainState
from aspect_jax.training.checkpoints import read_data_version
from aspect_jax.training.epochs import EpochLoop
from aspect_jax.training.loop import DivergenceError, Run, create_problem
from aspect_jax.training.metrics import Metrics

# These are arrays in the `TrainState`, or are read only between epochs.
_PER_RUN_FIELDS = (
    *("train.learning_rate", "train.word_learning_rate", "train.tensor_rate_factor", "train.l2"),
    *("train.prior", "train.initial_accumulator", "train.averaging"),
    *("train.epochs", "train.patience", "train.least_steps"),
)
_MAX_GROUP_SIZE = 32
_MEMORY_PER_STATE_BYTE = 8  # Each run's state, its stacked and unstacked copies, and activations.


def train_in_groups(configs: Mapping[Path, ConfigDict]) -> Generator[tuple[Path, Metrics | None]]:
    """Trains each of `configs` in its workdir, with the results of `train` up to rounding.

    Runs share a compiled step and their batches if they differ only in `_PER_RUN_FIELDS` and, where
    `train.shuffle_seed` is set, in `seed`. A run with a transformer is trained alone.

    Yields:
        Each workdir with its metrics, or with None if its run diverged, in order of completion.
    """
    groups = defaultdict(list)
    for workdir, config in configs.items():
        groups[read_data_version(workdir), _get_group_key(config, workdir)].append(workdir)
    for (data_version, _), workdirs in groups.items():
        config = configs[workdirs[0]]
        problem = create_problem(config, data_version=data_version)
        data_hash = problem.hash_data()
        max_size = _get_max_group_size(problem.create_state(config)) if len(workdirs) > 1 else 1
        for group in batched(workdirs, _get_even_size(len(workdirs), max_size)):
            runs = [Run(configs[workdir], workdir, problem, data_hash, data_version) for workdir in group]
            yield from zip(group, _train_group(runs), strict=True)


def _get_group_key(config: ConfigDict, workdir: Path) -> object:
    if config.encoder.name:  # Its generated examples and its learning rate schedule depend on the run.
        return workdir
    excluded = _PER_RUN_FIELDS if config.train.shuffle_seed is None else ("seed", *_PER_RUN_FIELDS)
    return repr({name: value for name, value in flatten_config(config).items() if name not in excluded})


def _get_max_group_size(state: TrainState) -> int:
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", float("inf"))
    run_size = _MEMORY_PER_STATE_BYTE * sum(array.nbytes for array in jax.tree.leaves(state))
    return int(max(1, min(_MAX_GROUP_SIZE, limit / run_size)))


def _get_even_size(count: int, max_size: int) -> int:
    """Returns the size that divides `count` items evenly among the fewest groups of at most `max_size`.

    >>> _get_even_size(40, 32), _get_even_size(5, 32)
    (20, 5)
    """
    return -(-count // -(-count // max_size))


def _train_group(runs: Sequence[Run]) -> list[Metrics | None]:
    def finish_run(run: Run, loop: EpochLoop) -> Metrics | None:
        with suppress(DivergenceError):
            return run.finish(loop).metrics
        return None

    with ExitStack() as stack:
        loops = [stack.enter_context(run.start()) for run in runs]
        if len(loops) == 1:
            loops[0].run()
        else:
            _run_loops(loops)
        return list(map(finish_run, runs, loops))


def _run_loops(loops: Sequence[EpochLoop]) -> None:
    """Trains the runs with the lowest `next_epoch`, since a run may have resumed from any epoch."""
    stack_size = sum(loop.next_epoch is not None for loop in loops)
    # Scoring and saving take longer than an accelerator's epoch, and mostly release the GIL.
    with ThreadPoolExecutor() as pool:
        while epoch := min(filter(None, (loop.next_epoch for loop in loops)), default=None):
            active = [loop for loop in loops if loop.next_epoch == epoch][:stack_size]
            # Repeats take the indices of finished runs, so that one size is compiled.
            states = [active[index % len(active)].checkpoint.state for index in range(stack_size)]
            start_time = time.perf_counter()
            try:
                results = active[0].trainer.train_stacked_epoch(states, epoch)
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                if "RESOURCE_EXHAUSTED" not in str(error) or stack_size == 1:
                    raise
                stack_size = -(-stack_size // 2)
                continue
            seconds = time.perf_counter() - start_time
            for future in [
                pool.submit(loop.finish_epoch, *result, seconds)
                for loop, result in zip(active, results, strict=False)
            ]:
                future.result()
