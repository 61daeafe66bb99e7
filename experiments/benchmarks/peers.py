"""Times the workloads in aspect_jax, DyNet and PyTorch."""

import importlib.util
import logging
import random
import sys
import timeit
from collections import defaultdict
from contextlib import ExitStack
from itertools import batched
from pathlib import Path

import jax
import numpy as np
from benchmarks.implementations import (
    BY_LEVEL_TRAINING,
    PREDICTION,
    TRAINING,
    USER_LOOP,
    measure_rates,
    register_peer_benchmarks,
)
from benchmarks.jax_implementation import register_jax_benchmarks
from benchmarks.worker import Worker

from aspect_jax.data.corpus import load_splits
from aspect_jax.data.examples import Example
from aspect_jax.data.rooted.examples import REGRESSION
from aspect_jax.data.rooted.sick import read_split
from aspect_jax.studies.results import Results
from aspect_jax.studies.workloads import CHILD_SUM_WORKLOAD, WORKLOADS, Workload

logger = logging.getLogger("aspect_jax.benchmark")

_MODULE_PREFIXES = {"DyNet": "benchmarks.dynet", "PyTorch": "benchmarks.torch"}
_PACKAGE_NAME = "aspect_jax"
_SETTINGS_PER_PEER = 2
_ROUND_COUNT = 5
_MATRIX_SIZE = 2048


def create_tables(
    sst: str, dynet_python: str | None = None, batch_size: int | None = None
) -> dict[str, Results]:
    """Returns the training and prediction tables.

    Args:
        sst: The path of SST.
        dynet_python: An interpreter that has DyNet, which has no build for Python 3.15.
        batch_size: Replaces each workload's own.
    """
    examples = load_splits(sst).train
    random.Random(0).shuffle(examples)
    peers = _find_peers(dynet_python)
    tables = {
        kind: Results(f"{kind.title()}{f' at batch {batch_size}' * bool(batch_size)}, trees/s")
        for kind in (TRAINING, PREDICTION)
    }
    peak_rates = []
    for workload in (
        workload._replace(batch_size=batch_size or workload.batch_size) for workload in WORKLOADS
    ):
        logger.info("Timing %s.", workload.name)
        rates, peak_rate = _run_interleaved(workload, examples, peers)
        peak_rates.append(peak_rate)
        rows = [(kind, workload.name, rates[_PACKAGE_NAME, kind]) for kind in tables]
        if user_loop_rate := rates[_PACKAGE_NAME, USER_LOOP]:
            rows.append((TRAINING, f"{workload.name}, {USER_LOOP}", user_loop_rate))
        for kind, row, rate in rows:
            _add_rates(tables[kind], row, rate, {name: rates[name, kind] for name in peers})
            utilization = rate * _count_flops_per_tree(workload, examples, kind) / peak_rate
            tables[kind].add(row, "% of peak", [100 * utilization], decimals=0)
        if by_level_rate := rates[_PACKAGE_NAME, BY_LEVEL_TRAINING]:
            tables[TRAINING].add(workload.name, BY_LEVEL_TRAINING, [by_level_rate], decimals=0)
    notes = tables[TRAINING].notes
    notes += _describe_missing_peers(peers)
    notes.append(
        f"Peak is the rate of a {_MATRIX_SIZE:,}-square float32 product, timed in the same rounds: "
        f"{min(peak_rates) / 1e9:,.0f} to {max(peak_rates) / 1e9:,.0f} GFLOP/s."
    )
    return tables


def create_child_sum_tables(sick: str, dynet_python: str | None = None) -> dict[str, Results]:
    """Like `create_tables`, for the Child-Sum Tree-LSTM on the dependency trees at the path `sick`."""
    examples = read_split(Path(sick, "train").expanduser(), REGRESSION, "dependency")
    random.Random(0).shuffle(examples)
    peers, results = _find_peers(dynet_python), Results(f"{CHILD_SUM_WORKLOAD.name}, pairs/s")
    rates, _ = _run_interleaved(CHILD_SUM_WORKLOAD, examples, peers)
    for kind in (TRAINING, PREDICTION):
        _add_rates(results, kind, rates[_PACKAGE_NAME, kind], {name: rates[name, kind] for name in peers})
    results.notes += _describe_missing_peers(peers)
    return {"child_sum": results}


def _find_peers(dynet_python: str | None) -> dict[str, str]:
    """Returns the interpreter of each installed peer."""
    interpreters = {
        "DyNet": dynet_python or (importlib.util.find_spec("dynet_config") and sys.executable),
        "PyTorch": importlib.util.find_spec("torch") and sys.executable,
    }
    return {name: python for name, python in interpreters.items() if python}


def _describe_missing_peers(peers: dict[str, str]) -> list[str]:
    return [
        f"{name} is not installed, so it was not timed." for name in _MODULE_PREFIXES if name not in peers
    ]


def _add_rates(results: Results, row: str, rate: float, peer_rates: dict[str, float]) -> None:
    for name, value in (peer_rates | {_PACKAGE_NAME: rate}).items():
        results.add(row, name, [value], decimals=0)
    if peer_rates:
        results.add(row, "× faster peer", [rate / max(peer_rates.values())])


def _run_interleaved(
    workload: Workload, examples: list[Example], peers: dict[str, str]
) -> tuple[dict[tuple[str, str], float], float]:
    """Returns each library's median rate with its best settings, by kind, and the peak FLOP/s.

    The libraries alternate, so that a change in the machine's speed affects all of them equally.
    """
    samples, peak_rates = defaultdict(list), []
    with ExitStack() as stack:
        workers = []
        for name, python in peers.items():
            module = _MODULE_PREFIXES[name] + ("_child_sum" if workload == CHILD_SUM_WORKLOAD else "_peer")
            for setting_index in range(_SETTINGS_PER_PEER):
                workers.append((name, worker := stack.enter_context(Worker(python))))
                worker.call(register_peer_benchmarks, module, setting_index, workload, examples)
        workers.append((_PACKAGE_NAME, jax_worker := stack.enter_context(Worker())))
        jax_worker.call(register_jax_benchmarks, workload, examples)
        for _ in range(_ROUND_COUNT):
            for kind in (TRAINING, USER_LOOP, BY_LEVEL_TRAINING, PREDICTION):
                for name, worker in workers:
                    samples[name, kind, worker].append(worker.call(measure_rates, kind))
            peak_rates.append(jax_worker.call(_measure_peak_rate))
    best_rates = defaultdict(float)
    for (name, kind, _), rates in samples.items():
        best_rates[name, kind] = np.median(rates, axis=0).max(initial=best_rates[name, kind])
    return best_rates, float(np.median(peak_rates))


def _measure_peak_rate() -> float:
    """Returns the FLOP/s of the faster of NumPy's and XLA's matrix products."""
    matrix = np.random.default_rng(0).standard_normal((_MATRIX_SIZE, _MATRIX_SIZE), np.float32)
    device_matrix = jax.device_put(matrix)
    products = (
        lambda: matrix @ matrix,
        lambda: jax.numpy.dot(device_matrix, device_matrix, precision="highest").block_until_ready(),
    )
    return 2 * _MATRIX_SIZE**3 / min(min(timeit.repeat(product, repeat=2, number=1)) for product in products)


def _count_flops_per_tree(workload: Workload, examples: list[Example], kind: str) -> float:
    """Training has one forward and two backward products. Prediction reads its leaves from a cache."""
    internal_count = np.mean([len(example.tree.left) for example in examples])
    if kind == PREDICTION:
        return workload.count_flops(internal_count, 0)
    distinct_word_counts = [
        len({word.lower() for example in batch for word in example.tree.words})
        for batch in batched(examples, workload.batch_size)
    ]
    return 3 * workload.count_flops(internal_count, sum(distinct_word_counts) / len(examples))
