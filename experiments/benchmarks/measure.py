"""Timers and generated inputs that the benchmarks share."""

import random
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from aspect_jax.data.corpus import load_splits
from aspect_jax.data.examples import Example
from aspect_jax.data.tables.writers import open_table_writer
from aspect_jax.trees.tokens import split_sentences
from aspect_jax.trees.tree import Tree

_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_MAXRSS_UNITS_PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e3


class ResourceUsage(NamedTuple):
    """The wall time and peak resident memory of one command."""

    seconds: float
    peak_megabytes: float


def measure_seconds(function: Callable[[], object], repeat_count: int = 3, warm_up: bool = True) -> float:
    """Times `function`.

    Args:
        function: The code to time. The garbage collector stays enabled.
        repeat_count: The number of timed calls.
        warm_up: Whether one untimed call precedes them.

    Returns:
        The median duration.
    """
    if warm_up:
        function()
    return statistics.median(timeit.repeat(function, "import gc; gc.enable()", repeat=repeat_count, number=1))


def run_cli(*arguments: object) -> ResourceUsage:
    """Runs `aspect-jax` with `arguments` in a subprocess, and returns its resource usage."""
    command = [sys.executable, "-m", "aspect_jax", *map(str, arguments)]
    start_time = time.perf_counter()
    # A child's peak memory starts at its parent's, so a small intermediate process starts the command.
    process = subprocess.run(
        [sys.executable, "-Sc", _PEAK_MEMORY_SCRIPT, *command], stdout=subprocess.PIPE, check=True
    )
    return ResourceUsage(time.perf_counter() - start_time, int(process.stdout) / _MAXRSS_UNITS_PER_MEGABYTE)


def ensure_model(reviews: str, workdir: Path, preset: str) -> Path:
    """Returns `workdir`/`preset`, after training that preset on `reviews` if the directory does not exist."""
    model_directory = workdir / preset
    if not model_directory.exists():
        run_cli("train", reviews, "--out", model_directory, "--preset", preset, "--quiet")
    return model_directory


def generate_distinct_examples(reviews: str, count: int) -> list[Example]:
    """Generates distinct sentences, so that no cache or deduplication shortens a benchmark.

    Args:
        reviews: The path of a corpus.
        count: The number of examples.

    Returns:
        Examples that join the first half of one sentence, with its labels, to the second half of another.
    """
    sources = [
        example
        for split in load_splits(reviews)
        for example in split
        if len(split_sentences(example.text)) == 1
    ]
    word_lists = [example.text.split() for example in sources]
    prefixes = [" ".join(words[: len(words) // 2]) for words in word_lists]
    suffixes = [" ".join(words[len(words) // 2 :]) for words in word_lists]
    rng, examples = random.Random(0), {}
    while len(examples) < count:
        index = rng.randrange(len(sources))
        text = f"{prefixes[index]} {rng.choice(suffixes)}".strip()
        examples[text] = Example(text, sources[index].labels)
    return list(examples.values())


def write_unlabeled_table(path: Path, examples: Sequence[Example]) -> None:
    """Writes the columns id and text, with one row per example."""
    with open_table_writer(path, ["id", "text"]) as write_rows:
        write_rows([index, example.text] for index, example in enumerate(examples))


def write_labeled_table(path: Path, examples: Sequence[Example]) -> None:
    """Writes the columns text, aspect and rating, with one row per label."""
    with open_table_writer(path, ["text", "aspect", "rating"]) as write_rows:
        write_rows([example.text, *label] for example in examples for label in example.labels)


def create_left_branching_tree(words: list[str]) -> Tree:
    """Returns a chain, which has one internal node in each level."""
    word_count = len(words)
    return Tree(tuple(words), (0, *range(word_count, 2 * word_count - 2)), tuple(range(1, word_count)))
