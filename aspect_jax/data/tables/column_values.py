"""Describes what kind of labels a column's values can be."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from aspect_jax.data.options import ReadOptions
from aspect_jax.data.ratings import (
    MAX_UNBINNED_RATING,
    is_five_point_scale,
    is_rating,
    parse_numeric_rating,
    to_label_name,
)
from aspect_jax.data.tables.columns import PREDICTION_PREFIX, get_role
from aspect_jax.data.tables.label_cells import MISSING_VALUES, get_items, normalize_item
from aspect_jax.data.tables.rows import UnsavedFormula

_MAX_DISTINCT_ITEMS = 200


@dataclasses.dataclass(eq=False)
class ColumnValues:
    """The column `index` of `rows`. Every property is computed on first use."""

    index: int
    name: str
    rows: Sequence[list[Any]]
    options: ReadOptions
    has_probability: bool  # Whether the table has a column of probabilities for this one.

    @property
    def aspect(self) -> str:
        """The aspect that the column is named after, in a wide table."""
        return to_label_name(self.name.strip().lower().removeprefix(PREDICTION_PREFIX)) or ""

    @cached_property
    def items(self) -> list[Any]:
        """The items of the first cells, until there are `_MAX_DISTINCT_ITEMS` different ones."""
        items: dict[str, Any] = {}
        for cells in self.rows:
            for item in get_items(cells[self.index]):
                items[str(item)] = item
            if len(items) >= _MAX_DISTINCT_ITEMS:
                break
        return list(items.values())

    @cached_property
    def values(self) -> set[str]:
        """The label names of `items`, without missing values."""
        return set(filter(None, map(normalize_item, map(str, self.items)))) - MISSING_VALUES

    @cached_property
    def numbers(self) -> set[float]:
        """The numeric ratings among `values`."""
        return {number for value in self.values if (number := parse_numeric_rating(value)) is not None}

    @cached_property
    def cell_names(self) -> list[str]:
        """The label name of each cell, or "" if it is blank or a missing value."""
        texts = [str(cells[self.index]) if cells[self.index] not in (None, []) else "" for cells in self.rows]
        names = {text: normalize_item(text) or "" for text in set(texts)}
        return ["" if names[text] in MISSING_VALUES else names[text] for text in texts]

    @property
    def is_empty(self) -> bool:
        return not self.values

    @property
    def has_missing_cells(self) -> bool:
        return "" in self.cell_names

    @property
    def has_formulas(self) -> bool:
        """Whether a formula has no saved value, so that the column may be anything."""
        return any(isinstance(item, UnsavedFormula) for item in self.items)

    @property
    def is_nested(self) -> bool:
        return any(isinstance(item, dict | list | tuple) for item in self.items)

    @property
    def has_label_objects(self) -> bool:
        """Whether an item is an object such as {"aspect": ...}."""
        return any(isinstance(item, dict) and "aspect" in map(get_role, item) for item in self.items)

    @cached_property
    def has_ratings(self) -> bool:
        """Half is sufficient: an invalid value such as "five" must raise an error, not change the role."""
        rating_count = sum(is_rating(value, self.options.rating_order) for value in self.values)
        return 2 * rating_count >= len(self.values) > 0

    @property
    def is_rating_scale(self) -> bool:
        """Like `has_ratings`, but without bins, large numbers such as years and prices do not count."""
        large_count = sum(abs(number) > MAX_UNBINNED_RATING for number in self.numbers)
        is_in_range = 2 * large_count <= len(self.values) or is_five_point_scale(self.numbers)
        return self.has_ratings and (is_in_range or bool(self.options.rating_bins))
