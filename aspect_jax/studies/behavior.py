"""Scores models on a behavioral suite: texts that each test one ability, such as negation.

A suite is a CSV file with the columns split, category, text, labels and has_new_form. `labels` is like
"food:negative;service:positive". `has_new_form` marks a negation or a link that `Augmenter` never generates.
"""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from aspect_jax.data.examples import Label
from aspect_jax.data.tasks import MIXED_RATING_NAMES
from aspect_jax.inference.model import Model
from aspect_jax.studies.results import Results

_CATCH_ALL_SUFFIX = "miscellaneous"


def create_behavior_table(models: Sequence[Model], path: Path, split: str) -> Results:
    """Returns the percentage of each category's texts that get exactly the expected labels.

    Args:
        models: One for each seed.
        path: The suite.
        split: The value of its column `split`.
    """
    with path.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    is_correct = np.array([_check_predictions(model, rows) for model in models])
    row_indices = defaultdict(list)
    for index, row in enumerate(rows):
        row_indices[row["category"]].append(index)
        if row["has_new_form"]:
            row_indices[f"{row['category']}, new forms"].append(index)
    results = Results("Model-written texts")
    for category, indices in row_indices.items():
        results.add(category, "texts", [len(indices)], decimals=0)
        results.add(category, "correct, %", (100 * is_correct[:, indices].mean(axis=1)).tolist())
    return results


def _check_predictions(model: Model, rows: Sequence[Mapping[str, str]]) -> list[bool]:
    """An off-topic text or a review may also get a catch-all aspect, and its complaint may be "conflict"."""
    predictions = model.predict_probabilities([row["text"] for row in rows])
    outcomes = []
    for row, labels in zip(rows, predictions.decode_labels().to_label_lists(model.task), strict=True):
        if row["category"] in ("off_topic", "review"):
            labels = [
                Label(aspect, "negative" if rating in MIXED_RATING_NAMES else rating)
                for aspect, rating in labels
                if not str(aspect).endswith(_CATCH_ALL_SUFFIX)
            ]
        expected = {Label(*item.split(":")) for item in row["labels"].split(";") if item}
        outcomes.append(set(labels) == expected)
    return outcomes
