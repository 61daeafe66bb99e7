"""Runs many trainings: one process per CPU core, or in groups on an accelerator. Each has its own workdir."""

import logging
import multiprocessing
import os
import re
import signal
import threading
from collections.abc import Generator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing.queues import Queue
from pathlib import Path

from ml_collections import ConfigDict

from aspect_jax.config import changed
from aspect_jax.data.examples import Splits
from aspect_jax.engine.backend import is_accelerator
from aspect_jax.errors import InputError
from aspect_jax.inference.storage import CONFIG_FILE, load_record
from aspect_jax.io.compilation_cache import enable_compilation_cache
from aspect_jax.studies.presets import is_custom_cell
from aspect_jax.training.groups import train_in_groups
from aspect_jax.training.loop import DivergenceError, load_config_splits, train
from aspect_jax.training.metrics import Metrics, RunKey, format_scores
from aspect_jax.training.preparation import check_training_config

logger = logging.getLogger(__name__)


def load_nonempty_splits(config: ConfigDict) -> Splits:
    """Returns the splits at `config.data.path`. Raises `InputError` if any of them is empty."""
    splits = load_config_splits(config)
    if empty_names := [name for name, examples in splits._asdict().items() if not examples]:
        raise InputError(
            f"{config.data.path}: no texts in {' or '.join(empty_names)}; a study needs train, dev and test."
        )
    return splits


def train_configs(
    configs: Mapping[RunKey, ConfigDict], seed_count: int, workdir: str | Path
) -> dict[RunKey, list[Metrics]]:
    """Trains each config with several seeds.

    Args:
        configs: The configs, by key. A key's parts name nested directories, so they must not change
            between releases.
        seed_count: The number of consecutive seeds, starting at each config's `seed`.
        workdir: Receives each run in `runs/<key>/seed-<seed>`.

    Returns:
        The metrics of each config's finished runs. Diverged runs are omitted, so a table must call
        `Results.add_divergence_note`.
    """
    for config in configs.values():
        check_training_config(config)
    jobs: dict[Path, ConfigDict] = {}
    keys: dict[Path, RunKey] = {}
    for key, config in configs.items():
        for seed in range(config.seed, config.seed + seed_count):
            directory = Path(workdir, "runs", *map(_to_directory_name, key), f"seed-{seed}")
            changes = {"seed": seed, "train.shuffle_seed": _select_shuffle_seed(config, directory)}
            if directory in jobs:
                raise InputError(f"The settings {keys[directory]} and {key} would share {directory}.")
            jobs[directory], keys[directory] = changed(config, changes), key
    results = {}
    with closing(train_in_groups(jobs) if is_accelerator() else _train_on_cores(jobs)) as completed:
        for number, (directory, metrics) in enumerate(completed, 1):
            outcome = f"dev {format_scores(metrics['dev'])}" if metrics else "diverged"
            logger.info("%d of %d: %s: %s", number, len(jobs), directory.relative_to(workdir), outcome)
            results[directory] = metrics
    runs: dict[RunKey, list[Metrics]] = {key: [] for key in configs}
    for directory, key in keys.items():
        if metrics := results[directory]:
            runs[key].append(metrics)
    return runs


def _select_shuffle_seed(config: ConfigDict, directory: Path) -> int | None:
    """On an accelerator a config's seeds share their batches. A run that has begun keeps its order."""
    if config.train.shuffle_seed is not None or config.encoder.name:
        return config.train.shuffle_seed
    if saved_config := load_record(directory / CONFIG_FILE, CONFIG_FILE):
        return saved_config["train"].get("shuffle_seed")
    return config.seed if is_accelerator() else None


def _run_job(workdir: Path, config: ConfigDict) -> tuple[Path, Metrics | None]:
    try:
        return workdir, train(config, workdir).metrics
    except DivergenceError:
        return workdir, None


def _train_on_cores(jobs: Mapping[Path, ConfigDict]) -> Generator[tuple[Path, Metrics | None]]:
    cores = _get_available_cores()
    # Worker processes do not have custom cells registered.
    if len(cores) == 1 or any(is_custom_cell(config.model.cell) for config in jobs.values()):
        yield from map(_run_job, jobs, jobs.values())
        return
    context = multiprocessing.get_context("spawn")
    free_cores = context.Queue()
    for core in cores:
        free_cores.put(core)
    with ProcessPoolExecutor(len(cores), context, _initialize_worker, (free_cores,)) as pool:
        try:
            yield from pool.map(_run_job, jobs, jobs.values())
        finally:
            pool.shutdown(cancel_futures=True)


def _get_available_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def _initialize_worker(free_cores: Queue) -> None:
    if hasattr(os, "sched_setaffinity"):  # XLA starts one thread per core in the affinity mask.
        os.sched_setaffinity(0, {free_cores.get()})
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Immediate exit is safe: checkpoint writes are atomic.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logging.getLogger("aspect_jax").setLevel(logging.ERROR)
    enable_compilation_cache()


def _exit_with_parent() -> None:
    """Exits when the parent process does. An orphaned worker would keep its workdir locked."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _to_directory_name(name: str) -> str:
    return re.sub(r"[^\w.=-]+", "-", name).strip("-.")
