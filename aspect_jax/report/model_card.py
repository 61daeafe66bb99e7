"""What a report says about its model: the training data, and the held-out scores."""

from pathlib import PureWindowsPath
from typing import Any, NamedTuple

_SCORE_DESCRIPTIONS = {
    "pair_f1": "Aspect and rating both right (F1)",
    "aspect_f1": "Aspect right (F1)",
    "polarity_accuracy": "Rating right, given the aspect",
    "accuracy": "Label right",
    "weighted_f1": "F1, weighted by class size",
    "macro_f1": "F1, with every class equal",
}


class ModelCard(NamedTuple):
    """The facts that the model's directory records. A field is empty if it is not recorded.

    Attributes:
        data_name: The name of the training file or corpus, without its directory.
        is_continued: Training started from another model.
        labeled_text_count: The size of the training set.
        scored_text_count: The number of held-out texts.
        scores: The description, the value in percent, and the 95% interval or None, of each score.
        is_selected_on_scores: The same texts selected the best epoch.
        unscored_aspects: The aspects that had only model-made labels.
    """

    data_name: str = ""
    is_continued: bool = False
    labeled_text_count: int = 0
    scored_text_count: int = 0
    scores: tuple[tuple[str, float, list[float] | None], ...] = ()
    is_selected_on_scores: bool = False
    unscored_aspects: tuple[str, ...] = ()


def create_model_card(config: dict[str, Any], metrics: dict[str, Any]) -> ModelCard:
    """Reads a config.json and a metrics.json of any release."""
    scores, intervals = metrics.get("test") or metrics.get("dev") or {}, metrics.get("intervals", {})
    return ModelCard(
        PureWindowsPath(config.get("data", {}).get("path") or "").name,  # It splits at either separator.
        bool(config.get("initial_model")),
        metrics.get("labeled_text_count", 0),
        metrics.get("scored_text_count", 0),
        tuple(
            (description, scores[name], intervals.get(name))
            for name, description in _SCORE_DESCRIPTIONS.items()
            if name in scores
        ),
        bool(scores) and not metrics.get("test") and not intervals,
        tuple(metrics.get("unscored_aspects", ())),
    )
