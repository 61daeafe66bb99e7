"""Selects the cells that a study compares, and the preset configs that it uses for them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from aspect_jax.config import MODELS
from aspect_jax.data.tasks import Task
from aspect_jax.inference.classifier import Classifier

type Changes = Mapping[str, Any]
"""Config values by dotted field name."""

PAPER_SETTINGS, TUNED_SETTINGS = "paper settings", "tuned settings"
"""The table labels of `paper_config` and `default_config`."""

_FALLBACK_PRESET = "tree_lstm"


class StudiedCell(NamedTuple):
    """A cell in a study.

    Attributes:
        name: The value of `model.cell`.
        label: Its name in tables and plots.
        preset: The key of `MODELS` whose sizes and hyperparameters it uses.
    """

    name: str
    label: str
    preset: str

    @property
    def notes(self) -> list[str]:
        """A table note that names the preset, if that belongs to another cell."""
        if self.name == self.preset:
            return []
        return [f"{self.label} uses the settings of {MODELS[self.preset]}, which were not tuned for it."]


def describe_cell(name: str) -> StudiedCell:
    """Returns the label and preset of the cell `name`. Raises `InputError` if it is not registered."""
    label = f"{name} (custom)" if is_custom_cell(name) else MODELS.get(name, name)
    return StudiedCell(name, label, name if name in MODELS else _FALLBACK_PRESET)


def select_cells(overrides: Changes) -> list[StudiedCell]:
    """Returns the cell that `overrides` sets as `model.cell` or, if it sets none, the paper's four."""
    return list(map(describe_cell, [overrides["model.cell"]] if "model.cell" in overrides else MODELS))


def is_custom_cell(name: str) -> bool:
    """Returns whether the cell `name` is defined outside this package."""
    return Classifier(Task("rating", (), ()), name).has_custom_cell
