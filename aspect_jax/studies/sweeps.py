"""Grid searches over config fields, ranked on dev."""

import statistics
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from aspect_jax.config import changed
from aspect_jax.data.rooted.examples import CLASSIFICATION, REGRESSION
from aspect_jax.errors import InputError
from aspect_jax.studies.presets import Changes
from aspect_jax.studies.results import Results
from aspect_jax.studies.runner import load_nonempty_splits, train_configs
from aspect_jax.training.metrics import Metrics, RunKey, get_main_scores

type Axis = Sequence[Changes]
"""The points along one dimension of a grid. Each may set several fields."""

_PAPER_SIZES = {
    "rnn": (30, 50, 100, 150),
    "rntn": (25, 30, 35, 50),
    "tree_lstm": (15, 30, 50, 100, 300),
    "tensor_tree_lstm": (30,),
}
_SCORE_FORMATS = {REGRESSION: ("Pearson", 4), CLASSIFICATION: ("accuracy", 1)}
_PAPER_DROPOUT_RATES = {"rnn": (0.0, 0.2, 0.5), "tree_lstm": (0.0, 0.2, 0.3, 0.5)}


def create_axis(field: str, values: Sequence[Any]) -> Axis:
    """Returns the axis that sets the config field `field` to each of `values`."""
    return [{field: value} for value in values]


def get_paper_axes(cell: str) -> dict[str, Axis]:
    """Returns the grid of Liu and Sun's Section 3.2, which lists only the selected values of ρ and α.

    Args:
        cell: The value of `model.cell`.

    Returns:
        The axes "sizes", "rho", "alpha" and "dropout".
    """
    dropout_axis = [*create_axis("model.dropout", _PAPER_DROPOUT_RATES.get(cell, (0.0, 0.5)))]
    if cell == "tree_lstm":
        dropout_axis += [{"model.dropout": 0.0, "model.node_dropout": rate} for rate in (0.2, 0.3, 0.5)]
    return {
        "sizes": [
            {"model.embed_dim": size, "model.hidden_dim": size // divisor}
            for size in _PAPER_SIZES.get(cell, (30,))
            for divisor in ((1, 2) if cell == "tree_lstm" else (1,))
        ],
        "rho": create_axis("train.l2", (1e-5, 1e-4)),
        "alpha": [{"train.learning_rate": rate, "train.word_learning_rate": rate} for rate in (0.02, 0.05)],
        "dropout": dropout_axis,
    }


def run_sweep(config: ConfigDict, axes: Sequence[Axis], workdir: str | Path, seed_count: int = 1) -> Results:
    """Trains every point of a grid.

    Args:
        config: The base config.
        axes: The dimensions of the grid.
        workdir: Receives the runs, which resume from it.
        seed_count: The number of runs per point.

    Returns:
        One row per point, by ascending number of diverged seeds and then by descending mean dev score.
        Only the first row has a test score.
    """
    load_nonempty_splits(config)
    configs: dict[RunKey, ConfigDict] = {}
    for coordinates in product(*axes):
        point = {field: value for changes in coordinates for field, value in changes.items()}
        configs[(" ".join(f"{field}={value}" for field, value in point.items()),)] = changed(config, point)
    runs = {label: seed_runs for (label,), seed_runs in train_configs(configs, seed_count, workdir).items()}
    tasks = {metrics["task"] for seed_runs in runs.values() for metrics in seed_runs}
    if len(tasks) > 1:
        raise InputError(f"Cannot rank scores across the tasks {sorted(tasks)}. Run one sweep per task.")
    labels = sorted(runs, key=lambda label: _compute_rank_key(runs[label]), reverse=True)
    results = Results("Settings")
    name, decimals = _SCORE_FORMATS.get(next(iter(tasks), ""), ("F1", 1))
    for label in labels:
        results.add(label, f"dev {name}", get_main_scores(runs[label], "dev"), decimals=decimals)
        results.add_divergence_note(label, len(runs[label]), seed_count)
    results.add(labels[0], f"test {name}", get_main_scores(runs[labels[0]], "test"), decimals=decimals)
    if results.notes:
        results.notes.append("Settings with diverged seeds are ranked last.")
    return results


def _compute_rank_key(seed_runs: Sequence[Metrics]) -> tuple[int, float]:
    """Compares the number of finished runs first: a mean that omits diverged runs is biased upward."""
    return len(seed_runs), statistics.fmean(get_main_scores(seed_runs, "dev") or [0.0])
