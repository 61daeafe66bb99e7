"""Formats evaluation scores as Markdown tables."""

from collections.abc import Mapping, Sequence

from aspect_jax.data.examples import Label
from aspect_jax.data.tasks import Task, format_label
from aspect_jax.io.markdown import format_markdown_table
from aspect_jax.training.intervals import Intervals
from aspect_jax.training.metrics import Confusion, Scores, compute_per_class_scores, project_confusion

_ABSENT_CLASS_NAME = "(absent)"


def format_score_comparison(scores_by_model: Mapping[str, Scores], intervals: Intervals | None = None) -> str:
    """Formats the scores of several models as one table.

    Args:
        scores_by_model: The scores of at least one model, keyed by model name.
        intervals: Those of the first model, which are shown below it.

    Returns:
        A table with one row per model, and one column per float metric that all the models have.
    """
    all_scores = list(scores_by_model.values())
    metric_names = [
        name
        for name, value in all_scores[0].items()
        if isinstance(value, float) and all(name in scores for scores in all_scores)
    ]
    rows = [[model, *map(scores.get, metric_names)] for model, scores in scores_by_model.items()]
    if intervals:
        bounds = (intervals.get(name) for name in metric_names)
        rows.insert(1, ["95% interval", *(pair and "{:.1f} to {:.1f}".format(*pair) for pair in bounds)])
    return format_markdown_table([["", *metric_names], *rows])


def format_class_report(task: Task, confusion: Confusion) -> str:
    """Formats per-class scores and confusion matrices.

    Args:
        task: The task, which defines the class order.
        confusion: The count of each (gold, predicted) label pair.

    Returns:
        A table of precision, recall, F1 and support, then the aspect and rating confusion matrices that
        apply to `task`.
    """
    class_order = {label: index for index, label in enumerate(task.label_indices)}
    class_scores = sorted(
        compute_per_class_scores(confusion).items(),
        key=lambda item: class_order.get(item[0], len(class_order)),
    )
    rows = [[format_label(label), *scores.values()] for label, scores in class_scores]
    tables = [format_markdown_table([["class", "precision", "recall", "f1", "support"], *rows])]
    for field, class_names in zip(Label._fields, (task.aspects, task.ratings), strict=True):
        # The `multi` task detects each aspect independently, so aspects are never confused with each other.
        if class_names and not (field == "aspect" and task.is_multi and task.ratings):
            tables.append(_format_confusion_matrix(field, class_names, project_confusion(confusion, field)))
    return "\n\n".join(tables)


def _format_confusion_matrix(field: str, class_names: Sequence[str], confusion: Confusion) -> str:
    names = list(dict.fromkeys([*class_names, *(name for pair in confusion for name in pair)]))
    header = [f"gold {field} ↓ predicted →", *(name or _ABSENT_CLASS_NAME for name in names)]
    rows = [
        [gold or _ABSENT_CLASS_NAME, *(confusion[gold, predicted] for predicted in names)] for gold in names
    ]
    return format_markdown_table([header, *rows])
