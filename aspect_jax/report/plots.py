"""Plots of learning curves, gradient norms and unit saturation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aspect_jax.io.outputs import atomic_write
from aspect_jax.training.metrics import GradientProbe, Metrics, RunKey, Scores, get_main_scores

_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#555555")  # A colorblind-safe palette.
_MARKERS = "osD^x"
_MIN_NORM = 1e-12


def learning_curves(runs: Mapping[RunKey, Sequence[Metrics]]) -> Figure:
    """Plots dev F1 by epoch, as the mean and range over seeds.

    Args:
        runs: The metrics of each seed, keyed by (setting, model, task).

    Returns:
        A figure with one panel per setting and task, and one line per model.
    """
    settings, models, tasks = (list(dict.fromkeys(names)) for names in zip(*runs, strict=True))
    has_multiple_tasks = len(tasks) > 1
    row_count, column_count = (len(settings), len(tasks)) if has_multiple_tasks else (1, len(settings))
    figure = Figure(figsize=(max(7.5, 3.1 * column_count), 2.7 * row_count + 0.6), layout="constrained")
    grid = figure.subplots(
        row_count, column_count, sharex=True, sharey="col" if has_multiple_tasks else True, squeeze=False
    )
    for (setting, model, task), seed_runs in runs.items():
        axes = grid.reshape(len(settings), len(tasks))[settings.index(setting), tasks.index(task)]
        curves = [
            get_main_scores([{**epoch, "task": task} for epoch in run["epochs"]], "dev") for run in seed_runs
        ]
        scores = np.array(list(zip(*curves, strict=False))).reshape(-1, len(curves) or 1)  # [epochs, seeds]
        epochs, style = np.arange(1, len(scores) + 1), _get_line_style(models.index(model))
        axes.plot(epochs, scores.mean(axis=1), label=model, **style)
        axes.fill_between(
            epochs, scores.min(axis=1), scores.max(axis=1), color=style["color"], alpha=0.15, lw=0
        )
        axes.set_title(f"{task}, {setting}", fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    for axes in grid[:, 0]:
        axes.set_ylabel("Dev F1")
    for axes in grid[-1]:
        axes.set_xlabel("Epoch")
    return _finalize_figure(figure, grid[0, 0])


def gradient_norms(probes: Mapping[str, Sequence[GradientProbe]]) -> Figure:
    """Plots per-node gradient norms by depth, at steps 0, 1 and 10 and at the middle and last probes.

    Args:
        probes: The probes in step order, keyed by model name.

    Returns:
        A figure with one column per model: mean norms in the top row, median norms in the bottom row.
    """
    figure = Figure(figsize=(2.4 * len(probes), 5.8), layout="constrained")
    grid = figure.subplots(2, len(probes), sharex=True, sharey=True, squeeze=False)
    for column, (model, model_probes) in zip(grid.T, probes.items(), strict=True):
        early_probes = [probe for probe in model_probes if probe.step in (0, 1, 10)]
        middle_probe = model_probes[len(model_probes) // 2]
        probe_by_step = {probe.step: probe for probe in [*early_probes, middle_probe, model_probes[-1]]}
        colors = map(colormaps["viridis"], np.linspace(0.9, 0, len(probe_by_step)))
        for color, probe in zip(colors, probe_by_step.values(), strict=True):
            for axes, norms in zip(column, (probe.norms, probe.medians), strict=True):
                axes.semilogy(norms.clip(_MIN_NORM), color=color, label=f"step {probe.step:,}", marker=".")
        column[0].set_title(model)
        column[1].set_xlabel("Node depth")
        column[1].xaxis.set_major_locator(MaxNLocator(5, integer=True))
    grid[0, 0].set_ylabel("Mean gradient norm per node")
    grid[1, 0].set_ylabel(f"Median (clipped at {_MIN_NORM:g})")
    return _finalize_figure(figure, grid[0, 0])


def saturation(probes: Mapping[str, Sequence[GradientProbe]]) -> Figure:
    """Plots the percentage of saturated hidden units by training step.

    Args:
        probes: The probes in step order, keyed by model name.

    Returns:
        A figure with one line per model.
    """
    figure = Figure(figsize=(8.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for index, (model, model_probes) in enumerate(probes.items()):
        axes.plot(
            [probe.step for probe in model_probes],
            [100 * probe.saturated for probe in model_probes],
            label=model,
            **_get_line_style(index),
        )
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set(
        xlabel="Training step",
        ylabel="Saturated units (for RNN, inactive), %",
        xlim=(-0.1, None),
        ylim=(-3, 103),
    )
    return _finalize_figure(figure, axes)


def label_count_curves(curves: Mapping[str, Mapping[int, Sequence[Scores]]]) -> Figure:
    """Plots test pair F1 by the number of labeled texts, as the mean and range over seeds.

    Args:
        curves: The scores of each seed, keyed by method and then by label count.

    Returns:
        A figure with one line per method.
    """
    figure = Figure(figsize=(8.5, 4.6), layout="constrained")
    axes = figure.subplots()
    for index, (method, runs_by_count) in enumerate(curves.items()):
        scores = [[run["pair_f1"] for run in runs] for runs in runs_by_count.values()]
        means, minima, maxima = (np.array(list(map(reduce, scores))) for reduce in (np.mean, min, max))
        errors = np.abs([means - minima, maxima - means])
        style: dict[str, Any] = _get_line_style(index) | {"markersize": 6}
        axes.errorbar(list(runs_by_count), means, errors, capsize=3, label=method, **style)
    axes.set(xlabel="Labeled sentences", ylabel="Test pair F1")
    return _finalize_figure(figure, axes, legend_column_count=2)


def save_figure(figure: Figure, path: Path) -> None:
    """Saves a figure atomically.

    Args:
        figure: The figure to save.
        path: The output file.
    """
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)


def _get_line_style(index: int) -> dict[str, Any]:
    return {
        "color": _COLORS[index % len(_COLORS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 3.5,
    }


def _finalize_figure(figure: Figure, legend_axes: Axes, legend_column_count: int = 5) -> Figure:
    """Applies the shared axes style, and adds a legend for the lines of `legend_axes`."""
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *legend_axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=legend_column_count,
        frameon=False,
    )
    return figure
