import csv
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import reference
from tiny_transformer import write_transformer

from aspect_jax.io.compilation_cache import enable_compilation_cache
from aspect_jax.trees.brackets import format_tree

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Compilation takes most of the tests' time, so they share compiled programs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASPECT_JAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        enable_compilation_cache()
        yield


@pytest.fixture(scope="session")
def corpora():
    """The directory of real corpora, which cannot be redistributed. See BUILD_NOTES.md for its layout."""
    directory = os.environ.get("ASPECT_JAX_TEST_CORPORA")
    if not directory:
        pytest.skip("ASPECT_JAX_TEST_CORPORA does not name a directory of real corpora")
    return Path(directory).resolve()


@pytest.fixture(scope="module")
def unoptimized_compilation():
    """Disables LLVM optimization, for modules where compiling costs more than running."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def strict_numerics():
    """Requires full float32 products, which are not the default on accelerators."""
    with jax.default_matmul_precision("highest"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    """A long table of synthetic sentences, half of them about both the food and the service."""
    nouns = {"food": ["food", "soup", "bread", "pasta"], "service": ["service", "waiter", "host", "staff"]}
    adjectives = {
        "positive": ["great", "lovely", "superb", "good"],
        "negative": ["awful", "poor", "slow", "bad"],
    }
    rng, rows = np.random.default_rng(0), []
    for _ in range(900):
        labels = [(aspect, rng.choice(list(adjectives))) for aspect in rng.permutation(list(nouns))]
        labels = labels[: rng.integers(1, 3)]
        templates = ["the {} was {}", "{1} {0}", "our {} seemed {}", "really {1} {0} today"]
        clauses = [
            rng.choice(templates).format(rng.choice(nouns[aspect]), rng.choice(adjectives[rating]))
            for aspect, rating in labels
        ]
        rows += [[", but ".join(clauses).capitalize() + ".", *label] for label in labels]
    path = tmp_path_factory.mktemp("reviews") / "reviews.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["text", "aspect", "rating"], *rows])
    return path


@pytest.fixture(scope="session")
def transformer_directory(tmp_path_factory):
    return write_transformer(tmp_path_factory.mktemp("transformer"))


@pytest.fixture(scope="session")
def treebank(tmp_path_factory):
    """Trees whose every node is rated 0 to 4, by its first word."""
    rng, lines = np.random.default_rng(0), []
    for size in rng.integers(1, 9, size=400):
        tree = reference.create_random_tree(rng, size, vocabulary_size=20)
        labels = tuple(int(tree.words[start]) % 5 for start, _ in tree.get_spans())
        lines.append(
            format_tree(tree._replace(words=tuple(f"w{word}" for word in tree.words), labels=labels))
        )
    path = tmp_path_factory.mktemp("treebank") / "trees.txt"
    path.write_text("\n".join(lines))
    return path


@pytest.fixture
def start_script(tmp_path):
    """Returns a function that starts a script of experiments/ in a temporary directory."""
    processes = []

    def start(name, *arguments, **environment):
        command = [sys.executable, ROOT / "experiments" / name, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def enable_x64():
    """Has the effect of JAX_ENABLE_X64=1 for one test."""
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)
