"""The estimator's ways to train: from labels in Python, from annotation sheets, and from aspect names."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from aspect_jax.data.options import ReadOptions
from aspect_jax.data.python_labels import PythonLabels, TableLayout
from aspect_jax.data.ratings import to_label_name
from aspect_jax.errors import InputError
from aspect_jax.estimator.arguments import create_config, format_rating_order
from aspect_jax.estimator.inputs import Texts, create_splits, create_usable_examples, to_reviews
from aspect_jax.inference.model import Model
from aspect_jax.inference.preprocessing import TreeFunction
from aspect_jax.inference.storage import load_model
from aspect_jax.labeling.aspect_names import parse_aspects
from aspect_jax.labeling.from_names import train_from_names
from aspect_jax.labeling.labeled_data import LabeledData, load_labeled_data
from aspect_jax.labeling.supervised import train_and_score
from aspect_jax.training.metrics import Metrics

type Arguments = Mapping[str, Any]
"""Those of the estimator's constructor."""


class FitResult(NamedTuple):
    """A model, the contents of its metrics.json and config.json, and the form of `y` if that was a table."""

    model: Model
    metrics: Metrics
    config: dict[str, Any]
    layout: TableLayout | None = None


def fit_from_names(
    arguments: Arguments, texts: Texts, stars: Iterable[Any] | None, unlabeled: Texts
) -> FitResult:
    """Trains on model-made labels."""
    if arguments["aspects"] is None:
        raise InputError(
            "fit requires y to be passed, but the target y is None. Without labels, set `aspects`."
        )
    if arguments["initial_model"] is not None or to_reviews(unlabeled):
        raise InputError("`initial_model` and `unlabeled` apply only with y.")
    aspects, config = parse_aspects(arguments["aspects"]), create_config(arguments, "multi", 0)
    sentiment_model = arguments["sentiment_model"] and str(arguments["sentiment_model"])
    model, metrics = train_from_names(
        config, to_reviews(texts, stars), aspects, sentiment_model, trees=_get_tree_function(arguments)
    )
    return FitResult(model, metrics, _create_record(config, aspects=aspects, sentiment_model=sentiment_model))


def fit_from_labels(
    arguments: Arguments, texts: Texts, y: Iterable[Any], stars: Iterable[Any] | None, unlabeled: Texts
) -> FitResult:
    """Trains on the labels `y`."""
    if arguments["aspects"] is not None or stars is not None:
        raise InputError(
            "`aspects` and `stars` apply only without y. To continue from a model, set `initial_model`."
        )
    labels = PythonLabels(y, format_rating_order(arguments["rating_order"]))
    data = LabeledData(create_usable_examples(texts, labels), create_splits)
    if labels.layout and labels.task == "multi":
        data = data._replace(aspects=set(filter(None, map(to_label_name, labels.layout.columns))))
    model, metrics, config, _ = _fit(arguments, _load_initial_model(arguments), data, labels.task, unlabeled)
    # `settings` can set the task, and an initial model can add aspects that `y` has no column for.
    layout = labels.layout if model.task.name == labels.task and not metrics["unscored_aspects"] else None
    decoder = dataclasses.replace(model.decoder, class_values=labels.class_values)
    # As in version 0.1, the held-out scores are under "dev".
    metrics |= {"dev": metrics["test"] or metrics["dev"]}
    return FitResult(dataclasses.replace(model, decoder=decoder), metrics, config, layout)


def fit_from_sheets(arguments: Arguments, paths: Sequence[str | Path], unlabeled: Texts) -> FitResult:
    """Trains on labeled files."""
    if not paths or arguments["aspects"] is not None:
        raise InputError(
            "fit_sheets needs a path, and no `aspects`. To continue from a model, set `initial_model`."
        )
    initial_model = _load_initial_model(arguments)
    rating_order = format_rating_order(arguments["rating_order"])
    if initial_model:
        rating_order = rating_order or initial_model.decoder.rating_options["rating_order"]
    data = load_labeled_data(list(map(str, paths)), ReadOptions(rating_order=rating_order))
    return _fit(arguments, initial_model, data, "auto", unlabeled)


def _load_initial_model(arguments: Arguments) -> Model | None:
    if not isinstance(source := arguments["initial_model"], str | Path | None):
        raise InputError(
            f"`initial_model` must be the directory of a saved model, not a {type(source).__name__}."
        )
    return None if source is None else load_model(source, _get_tree_function(arguments))


def _fit(
    arguments: Arguments, initial_model: Model | None, data: LabeledData, task_name: str, unlabeled: Texts
) -> FitResult:
    trees, source, refit = _get_tree_function(arguments), arguments["initial_model"], bool(arguments["refit"])
    config = create_config(arguments, task_name, len(data.examples), initial_model)
    texts = [text for text, _ in to_reviews(unlabeled)]
    model, metrics, _ = train_and_score(config, data, None, trees, initial_model, texts, refit=refit)
    record = _create_record(config, initial_model=source and str(source), refit=None if refit else False)
    return FitResult(model, metrics, record)


def _get_tree_function(arguments: Arguments) -> TreeFunction | None:
    return arguments["trees"] if callable(arguments["trees"]) else None


def _create_record(config: ConfigDict, **arguments: Any) -> dict[str, Any]:
    return config.to_dict() | {name: value for name, value in arguments.items() if value is not None}
