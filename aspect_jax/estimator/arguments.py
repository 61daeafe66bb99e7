"""Converts between the estimator's constructor arguments and a training config."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.utils import check_random_state

from aspect_jax.config import DEFAULT_VECTORS, STATIC_FIELDS, flatten_config
from aspect_jax.data.embeddings import NO_VECTORS
from aspect_jax.data.python_labels import to_python_scalar
from aspect_jax.inference.model import Model
from aspect_jax.inference.storage import CONFIG_FILE
from aspect_jax.training.preset_selection import (
    ACCURATE,
    FAST,
    FEW_LABELS,
    INITIAL_MODEL_SOURCE,
    PRESETS,
    create_preset_config,
    get_saved_preset,
)

logger = logging.getLogger(__name__)

RECORDED_ARGUMENTS = ("aspects", "sentiment_model", "initial_model", "refit")
"""The arguments that config.json holds beside the config, where they are not at their defaults."""


def format_rating_order(rating_order: Iterable[Any] | None) -> str | None:
    """Returns the comma-separated form that the config uses. A string is already in that form."""
    if rating_order is None or isinstance(rating_order, str):
        return rating_order or None
    return ",".join(map(str, rating_order)) or None


def create_config(
    arguments: Mapping[str, Any], task_name: str, label_count: int, initial_model: Model | None = None
) -> ConfigDict:
    """Returns the preset's config for the task `task_name`, with the constructor `arguments` applied."""
    seed = arguments["seed"]
    if seed is None or isinstance(seed, np.random.RandomState):
        seed = check_random_state(seed).randint(np.iinfo(np.int32).max)
    changes = {
        "task": task_name,
        "seed": seed,
        "data.path": "",
        "data.rating_order": format_rating_order(arguments["rating_order"]),
    }
    for argument, name in (("vectors", "data.vectors"), ("encoder", "encoder.name")):
        if arguments[argument] is not None:
            changes[name] = str(arguments[argument])
    if not callable(arguments["trees"]) and (arguments["trees"] != "clause" or not initial_model):
        changes["data.trees"] = arguments["trees"]
    changes.update(arguments["settings"] or {})
    changes = {name: to_python_scalar(value) for name, value in changes.items()}
    return create_preset_config(arguments["preset"], changes, initial_model, label_count)


def restore_arguments(model: Model, config: Any, directory: str | Path) -> dict[str, Any]:
    """Returns the constructor arguments, other than `trees`, that reproduce the saved `config`."""
    is_contextual = model.classifier.transformer is not None
    preset = (FEW_LABELS if get_saved_preset(config) == FEW_LABELS else ACCURATE) if is_contextual else FAST
    preset_config = PRESETS[preset]()
    defaults = flatten_config(preset_config)
    fields = flatten_config(config) if isinstance(config, dict) else {}
    if not {"data.vectors", "data.rating_order"} <= fields.keys():  # Absent, or another program's file.
        logger.warning(
            "%s: has no training %s, so `fit` would use the default seed, train.* settings and %s.",
            directory,
            CONFIG_FILE,
            "encoder" if is_contextual else "vectors",
        )
        fields = {f"model.{name}": getattr(model.classifier, name) for name in preset_config.model}
        fields["data.rating_order"] = model.decoder.rating_options["rating_order"]
        fields["data.vectors"] = DEFAULT_VECTORS if model.preprocessor.pretrained else NO_VECTORS
    # `fit` derives the task from `y`, and reads no file.
    settings = {
        name: value
        for name, value in fields.items()
        if name.startswith(("model.", "encoder.", "train.", "supervision", "data.raw_copies"))
        and not (is_contextual and name in STATIC_FIELDS)
        and value != defaults.get(name)
    }
    rating_order = fields["data.rating_order"]
    sources = {
        "encoder": settings.pop("encoder.name", None),
        "vectors": None if is_contextual else fields["data.vectors"],
    }
    return {
        **{name: None if value == INITIAL_MODEL_SOURCE else value for name, value in sources.items()},
        **{name: config[name] for name in RECORDED_ARGUMENTS if isinstance(config, dict) and name in config},
        "preset": preset if is_contextual else None,
        "rating_order": rating_order.split(",") if rating_order else None,
        "seed": fields.get("seed", defaults["seed"]),
        "settings": settings or None,
    }
