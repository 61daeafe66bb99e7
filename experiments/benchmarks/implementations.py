"""The benchmarks of one worker process, and their registration for a peer library. It needs no JAX."""

import importlib
import pkgutil
import time
import timeit
from collections.abc import Callable
from itertools import batched
from typing import NamedTuple

from aspect_jax.data.rooted.examples import get_token_lists
from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.studies.workloads import CHILD_SUM_WORKLOAD, Workload

TRAINING, PREDICTION = "training", "prediction"
BY_LEVEL_TRAINING, USER_LOOP = "one level per step", "custom training loop"
CLASS_COUNT = 5

_TARGET_SECONDS = 0.4


class _Benchmark(NamedTuple):
    kind: str
    tree_count: int
    run: Callable[[], object]


_benchmarks: list[_Benchmark] = []


def register_benchmark(kind: str, tree_count: int, run: Callable[[], object]) -> None:
    """Adds `run`, which processes `tree_count` trees, and calls it once to warm it up."""
    run()
    _benchmarks.append(_Benchmark(kind, tree_count, run))


def measure_rates(kind: str) -> list[float]:
    """Returns the trees a second of each registered benchmark of `kind`."""
    rates = []
    for benchmark in _benchmarks:
        if benchmark.kind == kind:
            start_time = time.perf_counter()
            benchmark.run()
            rates.append(benchmark.tree_count / (time.perf_counter() - start_time))
    return rates


def call_by_name(name: str, *arguments: object) -> object:
    """Calls "module:function", which the calling process need not be able to import."""
    return pkgutil.resolve_name(name)(*arguments)


def register_peer_benchmarks(
    module_name: str, setting_index: int, workload: Workload, examples: list
) -> None:
    """Registers a peer. Its training batches are built untimed, as by a data loader's workers."""
    module = importlib.import_module(module_name)
    if workload == CHILD_SUM_WORKLOAD:
        trees, vocabulary = examples, Vocabulary.fit(get_token_lists([example.trees for example in examples]))
    else:
        vocabulary = Vocabulary.fit(trees := [example.tree for example in examples])
    peer = module.Implementation(workload, vocabulary, CLASS_COUNT, **module.SETTINGS[setting_index])

    def register(kind: str, process: Callable, batch_size: int, prepare: Callable) -> None:
        def run(batches: list) -> None:
            for batch in batches:
                process(batch)
            peer.synchronize()

        full_batches = [batch for batch in batched(trees, batch_size) if len(batch) == batch_size]
        first = [prepare(full_batches[0])]
        batch_count = max(
            2, int(_TARGET_SECONDS / min(timeit.repeat(lambda: run(first), repeat=2, number=1)))
        )
        prepared = list(map(prepare, full_batches[:batch_count]))
        register_benchmark(kind, len(prepared) * batch_size, lambda: run(prepared))

    register(TRAINING, peer.train, workload.batch_size, lambda batch: peer.prepare(batch, labeled=True))
    for batch_size in module.PREDICTION_BATCH_SIZES:
        register(PREDICTION, lambda batch: peer.predict(peer.prepare(batch, labeled=False)), batch_size, list)
