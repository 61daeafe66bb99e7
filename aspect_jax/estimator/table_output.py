"""Builds predictions in the layout of a two-dimensional `y`."""

import importlib
import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from aspect_jax.data.python_labels import DATA_FRAME_LIBRARIES, TableLayout
from aspect_jax.errors import InputError
from aspect_jax.inference.storage import CONFIG_FILE

logger = logging.getLogger(__name__)


def parse_layout(record: Any, directory: str | Path) -> TableLayout:
    """Validates the `record` that `TableLayout._asdict` gave for the model saved in `directory`."""
    match record:
        case {
            "columns": list(columns),
            "library": library,
            "indicator_dtype": None | "bool" | "int" as dtype,
        }:
            if library in (None, *DATA_FRAME_LIBRARIES):
                return TableLayout(columns, library, dtype)
    raise InputError(f"{directory}: {CONFIG_FILE} has an invalid layout of y: {record!r}.")


def create_table(layout: TableLayout, task_name: str, items: np.ndarray, ratings: list[Any], X: Any) -> Any:
    """Converts predictions to a data frame or a matrix.

    Args:
        layout: The layout of the training labels.
        task_name: The model's task.
        items: A scalar, pair, dict or set for each text.
        ratings: The values of the model's ratings.
        X: The texts. A pandas index is copied from them.

    Returns:
        A data frame of `layout.library`, or a matrix if that is None or not installed.
    """
    library = layout.library
    if library and not find_spec(library):
        logger.warning("The model was fitted on a %s data frame, but %s is not installed.", library, library)
        library = None
    columns: list[Any]
    if layout.indicator_dtype:
        columns = [
            np.array([key in item for item in items], layout.indicator_dtype) for key in layout.columns
        ]
    elif task_name == "multi":
        dtype = float if all(type(rating) in (int, float) for rating in ratings) else object
        columns = [np.array([item.get(key) for item in items], dtype) for key in layout.columns]
    elif task_name == "pair":
        columns = [np.array([item[index] for item in items]) for index in range(2)]
    else:
        columns = [items]
    if library == "pandas":
        index = X.index if hasattr(X, "iloc") else None
        data = dict(zip(layout.columns, columns, strict=True))
        return importlib.import_module("pandas").DataFrame(data, index=index)
    if library == "polars":
        data = {name: column.tolist() for name, column in zip(layout.columns, columns, strict=True)}
        return importlib.import_module("polars").DataFrame(data, strict=False).fill_nan(None)
    return np.stack(columns, axis=1, dtype=object if task_name == "pair" else None)
