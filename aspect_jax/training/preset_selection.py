"""Builds the config of `aspect-jax train` and the estimator from a preset and the user's changes."""

import logging
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from aspect_jax.config import STATIC_FIELDS, accurate_config, changed, fast_config, few_labels_config
from aspect_jax.errors import InputError, format_option
from aspect_jax.inference.model import Model

logger = logging.getLogger(__name__)

ACCURATE, FEW_LABELS, FAST = "accurate", "few-labels", "fast"
PRESETS = {ACCURATE: accurate_config, FEW_LABELS: few_labels_config, FAST: fast_config}
MAX_FEW_LABELS = 1000
INITIAL_MODEL_SOURCE = "(initial model)"
"""The value of `encoder.name` or `data.vectors` in a run that starts from a saved model."""

_ARCHITECTURE_FIELDS = ("cell", "members", "hidden_dim", "tensor_rank")


def create_preset_config(
    preset: str | None,
    changes: Mapping[str, Any],
    initial_model: Model | None = None,
    label_count: int | None = None,
) -> ConfigDict:
    """Returns the config of `preset` with `changes`, which maps dotted field names to values.

    With no `preset`, it is "fast" if `changes` sets a field that only static word vectors have. Otherwise
    `label_count`, the number of labeled texts, selects "few-labels" or "accurate".
    `initial_model`, the model that training starts from, determines the architecture.
    """
    if initial_model:
        preset, changes = _apply_architecture(preset, changes, initial_model)
    static_names = [name for name in changes if name in STATIC_FIELDS]
    encoder_names = [name for name in changes if name.startswith("encoder.")]
    if preset is None and static_names and not encoder_names:
        preset = FAST
        logger.info("Preset: fast, since %s is set.", _format_field(static_names[0]))
    elif preset is None and label_count is not None and label_count <= MAX_FEW_LABELS:
        preset = FEW_LABELS
        logger.info("Preset: few-labels, since %d texts have labels.", label_count)
    elif preset is None:
        preset = ACCURATE
    if preset not in PRESETS:
        raise InputError(f"{format_option('preset')} must be one of {', '.join(PRESETS)}, not {preset!r}.")
    if conflicts := encoder_names if preset == FAST else static_names:
        raise InputError(
            f"{_format_field(conflicts[0])} does not apply to the preset {preset!r}, whose leaves come from "
            f"{'static word vectors' if preset == FAST else 'a transformer'}."
        )
    config = changed(PRESETS[preset](), changes)
    if preset != FAST and not config.encoder.name:
        raise InputError(
            f"{format_option('encoder')} is empty; expected a Hugging Face model or a directory."
        )
    return config


def get_saved_preset(config: Any) -> str | None:
    """Returns the preset of the saved `config`, a config.json of any release, or None."""
    if not isinstance(config, dict):
        return None
    encoder = config.get("encoder", {})
    if not encoder.get("name"):
        return FAST
    return FEW_LABELS if encoder.get("statement_count") else ACCURATE


def _apply_architecture(
    preset: str | None, changes: Mapping[str, Any], model: Model
) -> tuple[str | None, dict[str, Any]]:
    """Returns `preset` and `changes`, with what `model` determines."""
    classifier, trees = model.classifier, model.preprocessor.trees
    is_static = not classifier.transformer
    fields = {f"model.{name}": getattr(classifier, name) for name in _ARCHITECTURE_FIELDS}
    if classifier.transformer:
        fields["encoder.name"] = INITIAL_MODEL_SOURCE
    else:
        fields |= {"data.vectors": INITIAL_MODEL_SOURCE, "model.embed_dim": classifier.embed_dim}
    conflicts = [_format_field(name) for name, value in fields.items() if changes.get(name, value) != value]
    conflicts += [format_option("preset")] * (preset is not None and (preset == FAST) != is_static)
    if conflicts:
        raise InputError(
            f"{conflicts[0]} cannot be changed with {format_option('initial_model')}: the new model keeps "
            f"that model's architecture, with {'static word vectors' if is_static else 'its transformer'}."
        )
    defaults = {"data.trees": trees} if isinstance(trees, str) else {}
    defaults |= {f"data.{name}": value for name, value in model.decoder.rating_options.items() if value}
    return FAST if is_static else preset, defaults | dict(changes) | fields


def _format_field(name: str) -> str:
    options = {"data.vectors": "vectors", "encoder.name": "encoder"}
    return format_option(options[name]) if name in options else name
