"""Scores in percent, from gold and predicted labels. Networks and baselines share them."""

import statistics
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aspect_jax.data.examples import Example, Label
from aspect_jax.data.rooted.examples import CLASSIFICATION, REGRESSION
from aspect_jax.data.tasks import Task
from aspect_jax.inference.predictions import PredictedLabels

type Scores = dict[str, Any]
"""Scores by name. The task `pair` nests more under "aspect" and "rating"."""

type Metrics = dict[str, Any]
"""The contents of metrics.json."""

type RunKey = tuple[str, ...]
"""Identifies one setting of a study."""

type Confusion = Counter[tuple[Any, Any]]
"""The count of each (gold, predicted) pair. None represents an absent aspect."""

_MAIN_METRIC_NAMES = {"multi": "pair_f1", REGRESSION: "pearson", CLASSIFICATION: "accuracy"}
_REGRESSION_METRIC_NAMES = ("pearson", "spearman", "mse")  # The scores that are not in percent.


class GradientProbe(NamedTuple):
    """Gradient statistics at one step of training.

    Attributes:
        step: The number of completed steps.
        norms: [depths] the mean norm of the loss gradient with respect to a node's state, by depth.
        medians: [depths] the medians of the same norms. A few large gradients can dominate the mean.
        saturated: The share of internal nodes' units in the flat region of their tanh, sigmoid or ReLU.
    """

    step: int
    norms: np.ndarray
    medians: np.ndarray
    saturated: float


def get_main_metric_name(task_name: str) -> str:
    """Returns the name of the score that selects epochs and settings."""
    return _MAIN_METRIC_NAMES.get(task_name, "weighted_f1")


def get_main_scores(runs: Sequence[Metrics], split: str) -> list[float]:
    """Returns each run's main score on `split`."""
    return [run[split][get_main_metric_name(run["task"])] for run in runs]


def format_scores(scores: Scores | None) -> str:
    """Formats the top-level scores on one line.

    >>> format_scores({"accuracy": 41.26, "aspect": {}})
    'accuracy 41.3'
    """
    items = [
        f"{name} {value:.{4 if name in _REGRESSION_METRIC_NAMES else 1}f}"
        for name, value in (scores or {}).items()
        if isinstance(value, float)
    ]
    return ", ".join(items) or "no labeled texts"


def compute_scores(task: Task, examples: Sequence[Example], predicted: PredictedLabels) -> Scores | None:
    """Scores `predicted` against the labels of `examples`. Returns None if none has a label for `task`."""
    if not any(map(task.get_labels, examples)):
        return None
    if task.is_multi:
        return _compute_multi_scores(task, examples, predicted)
    counts = count_confusion(task, examples, predicted)
    scores = _compute_single_label_scores(counts)
    if task.name == "pair":
        scores |= {
            field: _compute_single_label_scores(project_confusion(counts, field)) for field in Label._fields
        }
    return scores


def compute_rooted_scores(task_name: str, targets: Sequence[Any], predictions: np.ndarray) -> Scores:
    """Returns the scores of a regression or a classification. A correlation with a constant is 0."""
    if task_name == CLASSIFICATION:
        return _compute_single_label_scores(
            Counter(zip(map(str, targets), predictions.tolist(), strict=True))
        )
    pair = np.array(targets, float).tolist(), predictions.astype(float).tolist()
    is_defined = all(len(set(values)) > 1 for values in pair)
    return {
        "pearson": statistics.correlation(*pair) if is_defined else 0.0,
        "spearman": statistics.correlation(*pair, method="ranked") if is_defined else 0.0,
        "mse": float(np.mean(np.subtract(*pair) ** 2)),
    }


def count_confusion(task: Task, examples: Sequence[Example], predicted: PredictedLabels) -> Confusion:
    """Pairs each gold label with the text's prediction or, in `multi`, with that of the same aspect."""
    counts: Confusion = Counter()
    for example, labels in zip(examples, predicted.to_label_lists(task), strict=True):
        gold = task.get_labels(example)
        if not task.is_multi:
            counts.update((label, labels[0]) for label in gold)
            continue
        labels_by_aspect = {label.aspect: label for label in labels}
        # Of two gold ratings for an aspect, the one that was predicted is matched first.
        for label in sorted(set(gold), key=lambda label: (label not in labels, gold.index(label))):
            counts[label, labels_by_aspect.pop(label.aspect, None)] += 1
        counts.update((None, label) for label in labels_by_aspect.values())
    return counts


def project_confusion(counts: Confusion, field: str) -> Confusion:
    """Returns the confusion of one `field` of the labels: "aspect" or "rating"."""
    projected: Confusion = Counter()
    for (gold, predicted), count in counts.items():
        projected[gold and getattr(gold, field), predicted and getattr(predicted, field)] += count
    return projected


def compute_per_class_scores(counts: Confusion) -> dict[Any, dict[str, float]]:
    """Returns the precision, recall, F1 and support of each class that is gold or predicted somewhere."""
    # Not `sklearn.metrics`: importing it adds about a second to every run and to `aspect-jax evaluate`.
    support: Counter[Hashable] = Counter()
    predicted_counts: Counter[Hashable] = Counter()
    for (gold, predicted), count in counts.items():
        support[gold] += count
        predicted_counts[predicted] += count
    return {
        name: {
            "precision": _to_percent(counts[name, name], predicted_counts[name]),
            "recall": _to_percent(counts[name, name], support[name]),
            "f1": _to_percent(2 * counts[name, name], predicted_counts[name] + support[name]),
            "support": support[name],
        }
        for name in support | predicted_counts
        if name is not None
    }


def _compute_single_label_scores(counts: Confusion) -> Scores:
    classes = compute_per_class_scores(counts).values()
    correct_count = sum(count for (gold, predicted), count in counts.items() if gold == predicted)
    return {
        "accuracy": _to_percent(correct_count, counts.total()),
        "weighted_f1": sum(scores["f1"] * scores["support"] for scores in classes) / counts.total(),
        "macro_f1": sum(scores["f1"] for scores in classes) / len(classes),
    }


def _compute_multi_scores(task: Task, examples: Sequence[Example], predicted: PredictedLabels) -> Scores:
    gold_pairs = {
        (text, label) for text, example in enumerate(examples) for label in task.get_labels(example)
    }
    predicted_pairs = {
        (text, label) for text, labels in enumerate(predicted.to_label_lists(task)) for label in labels
    }

    def drop_ratings(pairs: Iterable[tuple[int, Label]]) -> set[Any]:
        return {(text, label.aspect) for text, label in pairs}

    scores = {
        "pair_f1": _compute_f1(gold_pairs, predicted_pairs),
        "aspect_f1": _compute_f1(drop_ratings(gold_pairs), drop_ratings(predicted_pairs)),
    }
    if task.ratings:
        known = (
            (text, *task.label_indices[label]) for text, label in gold_pairs if label in task.label_indices
        )
        correct_count = sum(int(predicted.rating[text, aspect]) == rating for text, aspect, rating in known)
        scores["polarity_accuracy"] = _to_percent(correct_count, len(gold_pairs))
    return scores


def _compute_f1(gold: set[Any], predicted: set[Any]) -> float:
    return _to_percent(2 * len(gold & predicted), len(gold) + len(predicted))


def _to_percent(count: int, total: int) -> float:
    return 100 * count / total if total else 0.0
