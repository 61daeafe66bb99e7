"""Converts in-memory labels (scalars, pairs, dicts, sets, matrices or data frames) to `Label` tuples."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from aspect_jax.data.examples import Label
from aspect_jax.data.ratings import is_rating, to_label_name
from aspect_jax.data.tasks import Task
from aspect_jax.errors import InputError
from aspect_jax.limits import check_class_count

DATA_FRAME_LIBRARIES = ("pandas", "polars")
_MAX_FRACTIONAL_RATINGS = 21  # A scale from 0 to 1 in steps of 0.05.


class TableLayout(NamedTuple):
    """The form of a two-dimensional `y`. The field names are keys of a saved model's config.json.

    Attributes:
        columns: The column names of a data frame, or the column indices of a matrix.
        library: "pandas" or "polars", or None for a matrix.
        indicator_dtype: "bool" or "int" if the cells indicate whether an aspect is present; otherwise None.
    """

    columns: list[Any]
    library: str | None
    indicator_dtype: str | None = None


class PythonLabels:
    """The parsed `y` of an estimator. Numbers are not rounded, because predictions must be values of `y`.

    Args:
        y: One item per text, or a matrix or data frame with one row per text.
        rating_order: Comma-separated rating names. If set, scalar items and 0/1 cells are ratings.
        task: The task of a fitted model, or None to infer the task from `y`.
        matrix_columns: The aspect of each column if `y` is an indicator matrix. By default, its index.

    Attributes:
        task: The given or inferred task name.
        labels_per_text: The labels of each text.
        class_values: Maps each class name to its first original value in `y`.
        layout: The form of `y`, or None if it is a sequence of items.
    """

    def __init__(
        self,
        y: Any,
        rating_order: str | None = None,
        task: Task | None = None,
        matrix_columns: Sequence[Any] | None = None,
    ):
        self.class_values: dict[str, Any] = {}
        items, self.layout = _extract_items(y, rating_order, task, matrix_columns)
        self.task = task.name if task else _infer_task(items, rating_order)
        self.labels_per_text = [self._parse_item(item, index) for index, item in enumerate(items)]
        if self.layout and self.task == "multi":
            names = list(map(to_label_name, self.layout.columns))
            if None in names or len(set(names)) < len(names):
                raise InputError(
                    f"The columns of y must be distinct aspect names; got {self.layout.columns}."
                )
            self.class_values |= dict(zip(filter(None, names), self.layout.columns, strict=True))
        if not task:
            self._check_classes()

    def _parse_item(self, item: Any, index: int) -> tuple[Label, ...]:
        item_kind = _get_item_kind(item)
        if item_kind is None:
            return ()
        if item_kind != (self.task if self.task in ("pair", "multi") else "scalar"):
            raise InputError(f"y[{index}] is {item!r}, which is not a valid label for task {self.task!r}.")
        if isinstance(item, Set):
            return tuple(sorted(Label(self._register_value(aspect), None) for aspect in item))
        if item_kind == "scalar":
            class_name = self._register_value(item)
            return (Label(class_name, None) if self.task == "aspect" else Label(None, class_name),)
        pairs = item.items() if item_kind == "multi" else [item]
        return tuple(filter(all, (Label(*map(self._register_value, pair)) for pair in pairs)))

    def _register_value(self, value: Any) -> str | None:
        """Returns the class name of `value`, and records `value` in `class_values` if the name is new."""
        if class_name := to_label_name(value):
            self.class_values.setdefault(class_name, _to_json_scalar(value))
        return class_name

    def _check_classes(self) -> None:
        """Rejects a regression target. Half-star ratings and a few repeated fractions are valid classes."""
        labels = [label for text_labels in self.labels_per_text for label in text_labels]
        ratings = [self.class_values[label.rating] for label in labels if label.rating]
        if any(isinstance(value, float) and math.isinf(value) for value in self.class_values.values()):
            raise InputError("Input y contains infinity.")
        fractions = [rating for rating in ratings if isinstance(rating, float) and rating % 0.5]
        rating_count = len(set(ratings))
        if fractions and rating_count > min(_MAX_FRACTIONAL_RATINGS, len(ratings) / 2):
            raise InputError(
                f"y is continuous: it has {rating_count:,} distinct values in {len(ratings):,} ratings, such "
                f"as {fractions[0]}. A classifier requires discrete classes, so round or bin the values."
            )
        check_class_count(rating_count, "rating", "y")
        check_class_count(len({label.aspect for label in labels}), "aspect", "y")


def to_python_scalar(value: Any) -> Any:
    """Converts a NumPy scalar to the built-in type, and returns any other `value` unchanged."""
    return value.item() if isinstance(value, np.generic) else value


def _to_json_scalar(value: Any) -> int | float | str:
    value = to_python_scalar(value)
    return value if isinstance(value, int | float) else str(value)


def _extract_items(
    y: Any, rating_order: str | None, task: Task | None, matrix_columns: Sequence[Any] | None
) -> tuple[list[Any], TableLayout | None]:
    """Returns a scalar, pair, dict or set for each text, and the layout if `y` is a table."""
    if y is None:
        raise InputError("AspectClassifier requires y to be passed, but the target y is None.")
    if hasattr(y, "columns"):
        library = next((name for name in DATA_FRAME_LIBRARIES if _is_from_library(y, name)), None)
        rows = np.array([list(y[name]) for name in y.columns], object).T if library == "polars" else y
        layout = TableLayout(list(map(_to_json_scalar, y.columns)), library)
        return _convert_data_frame(np.asarray(rows, object), layout, rating_order, task)
    if hasattr(y, "toarray"):  # A sparse matrix.
        y = y.toarray()
    elif hasattr(y, "__array__") and not hasattr(y, "iloc"):  # NumPy casts a nullable Series to float.
        y = np.asarray(y)
    if isinstance(y, str | Mapping | Set) or not np.iterable(y):
        raise InputError(f"y must be a list, an array or a data frame of labels; got {type(y).__name__}.")
    items = list(y)
    widths = {len(item) if isinstance(item, tuple | list | np.ndarray) else 0 for item in items}
    width = widths.pop() if len(widths) == 1 else 0
    if width == 1:
        return [row[0] for row in items], TableLayout([0], None)
    if width and (dtype := _find_indicator_dtype(items, rating_order, task)):
        columns = list(range(width) if matrix_columns is None else matrix_columns)
        if len(columns) != width:
            raise InputError(f"y has {width} columns, but the model has {len(columns)} aspects.")
        return _convert_indicators(items, columns), TableLayout(columns, None, dtype)
    return items, None


def _is_from_library(value: Any, library: str) -> bool:
    return any(base.__module__.partition(".")[0] == library for base in type(value).__mro__)


def _convert_data_frame(
    rows: np.ndarray, layout: TableLayout, rating_order: str | None, task: Task | None
) -> tuple[list[Any], TableLayout]:
    """Returns scalars for one column, pairs for aspect and rating columns, and otherwise sets or dicts."""
    width = len(layout.columns)
    if width == 1:
        return list(rows[:, 0]), layout
    if dtype := _find_indicator_dtype(rows, rating_order, task):
        return _convert_indicators(rows, layout.columns), layout._replace(indicator_dtype=dtype)
    if width == 2:
        names = set(filter(None, map(to_label_name, rows[:, 0])))
        if task.name == "pair" if task else not all(is_rating(name, rating_order) for name in names):
            return list(rows), layout
    return [dict(zip(layout.columns, row, strict=True)) for row in rows], layout


def _find_indicator_dtype(rows: Iterable[Any], rating_order: str | None, task: Task | None) -> str | None:
    """Returns "bool" or "int" if `rows` are indicators, or None if they are not.

    If a row has both missing and present cells, then missing means absent, so 0 and 1 are ratings.
    """
    if rating_order or (task and (task.ratings or not task.is_multi)):
        return None
    dtype = None
    for row in rows:
        values = list(map(to_python_scalar, row))
        if all(isinstance(value, int | float) and value in (0, 1) for value in values):
            is_boolean = dtype != "int" and all(isinstance(value, bool) for value in values)
            dtype = "bool" if is_boolean else "int"
        elif any(map(to_label_name, values)):
            return None
    return dtype


def _convert_indicators(rows: Iterable[Any], columns: list[Any]) -> list[Any]:
    return [set(compress(columns, row)) if to_label_name(row[0]) else set() for row in rows]


def _get_item_kind(item: Any) -> str | None:
    if isinstance(item, Mapping | Set):
        return "multi"
    if isinstance(item, tuple | list | np.ndarray):
        return "pair" if len(item) == 2 else "invalid"
    return None if to_label_name(item) is None else "scalar"


def _infer_task(items: list[Any], rating_order: str | None) -> str:
    item_kind = next(filter(None, map(_get_item_kind, items)), None)
    if item_kind in ("pair", "multi"):
        return item_kind
    if item_kind is None:
        raise InputError("y has no labels: it is empty, or every item is missing.")
    if item_kind != "scalar":
        raise InputError(
            "Each item of y must be a scalar, an (aspect, rating) tuple, a dict, a set or a row of 0/1 "
            "indicators. For a rating per aspect, pass dicts or a data frame with a column per aspect."
        )
    class_names = set(filter(None, map(to_label_name, items)))
    return "rating" if rating_order or all(map(is_rating, class_names)) else "aspect"
