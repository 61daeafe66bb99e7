"""Table 1 and Figure 2 of Liu and Sun, on any corpus."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from aspect_jax.config import changed, default_config, paper_config
from aspect_jax.data.examples import Example, Splits
from aspect_jax.data.tasks import Task, fit_task
from aspect_jax.studies.baselines import baseline
from aspect_jax.studies.presets import PAPER_SETTINGS, TUNED_SETTINGS, Changes, select_cells
from aspect_jax.studies.results import Results
from aspect_jax.studies.runner import load_nonempty_splits, train_configs
from aspect_jax.training.metrics import Metrics, RunKey, Scores, get_main_metric_name

_BASELINE_LABELS = {"naive_bayes": "Naive Bayes, tf-idf", "svm": "SVM, tf-idf 1–3-grams"}
# Existing workdirs resume only if these names are unchanged.
_DIRECTORY_NAMES = {PAPER_SETTINGS: "the-paper-s-settings", TUNED_SETTINGS: "our-settings"}
_UPPER_BOUND_LABEL = "Accuracy upper bound (one label per text)"


class PaperTable(NamedTuple):
    """The table, and the metrics of the finished runs by (settings, model, task), for `learning_curves`."""

    results: Results
    runs: dict[RunKey, list[Metrics]]


def paper_table(
    data: str, workdir: str | Path, seeds: int = 3, overrides: Changes | None = None
) -> PaperTable:
    """Trains both baselines, and the four cells with the paper's settings and with tuned ones.

    Args:
        data: The value of `data.path`.
        workdir: Receives the runs, which resume from it.
        seeds: The number of runs per cell, settings and task.
        overrides: Config values for every run. `model.cell` selects one cell, which may be a custom one.
            `task` selects one task; by default, each task that the labels support has a column.

    Returns:
        The test scores, and each run's metrics.
    """
    changes = {**(overrides or {}), "data.path": str(data)}
    base_config, cells = changed(default_config(), changes), select_cells(changes)
    splits = load_nonempty_splits(base_config)
    tasks = [
        fit_task(name, splits.train, base_config.data.rating_order)
        for name in get_task_names(base_config, splits)
    ]
    configs: dict[RunKey, ConfigDict] = {
        (settings, cell.label, task.name): changed(
            _create_preset(settings, cell.preset, task), {**changes, "task": task.name}
        )
        for settings, cell, task in product(_DIRECTORY_NAMES, cells, tasks)
    }
    configs_by_directory = {(_DIRECTORY_NAMES[key[0]], *key[1:]): config for key, config in configs.items()}
    runs = dict(zip(configs, train_configs(configs_by_directory, seeds, workdir).values(), strict=True))

    results = Results("Test F1")

    def add_scores(row: str, task_name: str, scores: Sequence[Scores]) -> None:
        results.add(row, task_name, [run[get_main_metric_name(task_name)] for run in scores])
        if len(tasks) == 1 and not tasks[0].is_multi:  # Published results on SST are accuracies.
            results.add(row, "accuracy", [run["accuracy"] for run in scores])

    for task, (name, label) in product(tasks, _BASELINE_LABELS.items()):
        add_scores(label, task.name, [baseline(name, task, splits)["test"]])
    for (settings, label, task_name), seed_runs in runs.items():
        add_scores(f"{label}, {settings}", task_name, [metrics["test"] for metrics in seed_runs])
        results.add_divergence_note(f"{label}, {settings}, {task_name}", len(seed_runs), seeds)
    bounds = {task.name: compute_max_accuracy(task, splits.test) for task in tasks if not task.is_multi}
    if min(bounds.values(), default=100) < 100:
        for task_name, bound in bounds.items():
            results.add(_UPPER_BOUND_LABEL, task_name, [bound])
    results.notes += [note for cell in cells for note in cell.notes]
    results.notes.append(f"Weighted F1 (pair F1 for multi): mean ± standard deviation over {seeds} seed(s).")
    return PaperTable(results, runs)


def get_task_names(config: ConfigDict, splits: Splits) -> list[str]:
    """Returns `config.task` or, if that is "auto", every task that the training labels support."""
    if config.task != "auto":
        return [config.task]
    inferred = fit_task("auto", splits.train, config.data.rating_order)
    is_supported = {
        "aspect": inferred.aspects,
        "rating": inferred.ratings,
        "pair": inferred.aspects and inferred.ratings,
        "multi": inferred.is_multi,
    }
    return [name for name in is_supported if is_supported[name]]


def compute_max_accuracy(task: Task, examples: Sequence[Example]) -> float:
    """Computes the upper bound on accuracy when each label is scored but a text gets one prediction.

    Args:
        task: A single-label task.
        examples: The texts and their gold labels.

    Returns:
        The accuracy, in percent, of predicting each text's most frequent gold label.
    """
    label_counts = [Counter(task.get_labels(example)) for example in examples]
    correct_count = sum(max(counts.values(), default=0) for counts in label_counts)
    return 100 * correct_count / sum(counts.total() for counts in label_counts)


def _create_preset(settings: str, model: str, task: Task) -> ConfigDict:
    if settings == TUNED_SETTINGS:
        return default_config(model)
    # The paper has no `multi` task; `pair` is the most similar.
    return paper_config(model, "pair" if task.is_multi else task.name)
