"""Every figure for one GPU or TPU. It also runs on a CPU, where it times the same code."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
from benchmarks import peers
from benchmarks.worker import Worker

from aspect_jax.config import changed, default_config
from aspect_jax.data.corpus import load_splits
from aspect_jax.studies.results import Results
from aspect_jax.studies.timing import create_workload_config
from aspect_jax.studies.workloads import WORKLOADS, Workload
from aspect_jax.training.groups import train_in_groups
from aspect_jax.training.preparation import prepare_training

_LARGE_BATCH_SIZE = 256
_GROUP_SIZE = 16


def create_tables(sst: str) -> dict[str, Results]:
    """Compares with PyTorch at each workload's batch size and at 256, and times compilation and 16 seeds."""
    tables = peers.create_tables(sst)
    large_batch_tables = peers.create_tables(sst, batch_size=_LARGE_BATCH_SIZE)
    tables[f"training_{_LARGE_BATCH_SIZE}"] = large_batch_tables[peers.TRAINING]
    tables["latency"] = results = Results("Seconds")
    for workload in WORKLOADS:
        with Worker() as worker:  # A new process has no compiled program.
            results.add(workload.name, "first step", [worker.call(measure_first_step, workload, sst)])
    for seed_count in (1, _GROUP_SIZE):
        with Worker() as worker:
            run_seconds, epoch_seconds = worker.call(measure_seeds, sst, seed_count)
        results.add(f"Tree-LSTM, {seed_count} seed(s)", "all runs", [run_seconds])
        results.add(f"Tree-LSTM, {seed_count} seed(s)", "last epoch's steps", [epoch_seconds], decimals=2)
    results.notes.append("The first step and the runs include compilation; the runs also score and save.")
    return tables


def measure_first_step(workload: Workload, sst: str) -> float:
    """Returns the seconds to initialize the weights, and to compile and run one train step."""
    setup = prepare_training(config := create_workload_config(workload), load_splits(sst).train)
    run_chunk, arguments = setup.trainer.prepare_call(
        next(setup.trainer.sampler.iterate_chunks(1))._replace(step_count=1)
    )
    start_time = time.perf_counter()
    jax.block_until_ready(run_chunk(setup.trainer.transfer_state(setup.create_state(config)), *arguments))
    return time.perf_counter() - start_time


def measure_seeds(sst: str, seed_count: int, epoch_count: int = 10) -> tuple[float, float]:
    """Returns the seconds of `seed_count` whole runs as one group, and of their last epoch's steps."""
    changes = {"data.path": sst, "train.epochs": epoch_count, "train.shuffle_seed": 0}
    with TemporaryDirectory() as directory:
        configs = {
            Path(directory, str(seed)): changed(default_config(), changes | {"seed": seed})
            for seed in range(seed_count)
        }
        start_time = time.perf_counter()
        (_, metrics), *_ = train_in_groups(configs)
        return time.perf_counter() - start_time, metrics["epochs"][-1]["train_seconds"]
