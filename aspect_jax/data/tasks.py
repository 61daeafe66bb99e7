"""Classification tasks: their classes, their selection from the data, and their training targets."""

import dataclasses
import logging
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from aspect_jax.data.examples import Example, Label
from aspect_jax.data.ratings import sort_ratings
from aspect_jax.data.tables.columns import format_names
from aspect_jax.errors import InputError
from aspect_jax.limits import MAX_CLASSES
from aspect_jax.trees.tree import UNLABELED

logger = logging.getLogger(__name__)

ABSENT = 0  # The class index of an aspect that the text does not mention.
POSITIVE, NEUTRAL, NEGATIVE = 1, 0, -1
MIXED_RATING_NAMES = ("conflict", "mixed")
_NEUTRAL_RATING_NAMES = (*MIXED_RATING_NAMES, "neutral", "neu", "average", "fair", "ok", "okay")
_MULTI_TASK_THRESHOLD = 0.05  # The fraction of texts with multiple aspects, or with none.
_MAX_PAIRS = 10 * MAX_CLASSES


@dataclasses.dataclass(frozen=True)
class Task:
    """A task and its class names. The repr is part of a checkpoint's data hash.

    A node's logits have shape `[head_count, class_count]`. `multi` has one head per aspect, whose classes
    are `ABSENT` followed by the ratings. The other tasks have one head over aspects × ratings.

    Attributes:
        name: "aspect", "rating", "pair" or "multi".
        aspects: The aspect names, or empty if the task does not predict aspects.
        ratings: The rating names from worst to best, or empty if the task does not predict ratings.
    """

    name: str
    aspects: tuple[str, ...]
    ratings: tuple[str, ...]

    @property
    def is_multi(self) -> bool:
        return self.name == "multi"

    @property
    def grid_shape(self) -> tuple[int, int]:
        """`(aspect_count, rating_count)`, with size 1 for an axis that the task does not predict."""
        return len(self.aspects) or 1, len(self.ratings) or 1

    @property
    def logit_shape(self) -> tuple[int, int]:
        """`(head_count, class_count)`."""
        aspect_count, rating_count = self.grid_shape
        return (aspect_count, 1 + rating_count) if self.is_multi else (1, aspect_count * rating_count)

    @cached_property
    def polarities(self) -> tuple[int, ...]:
        """Each rating's polarity: negative before the neutral ratings, and positive after them.

        If no rating has a name such as "neutral", the midpoint of the scale is neutral.

        >>> Task("rating", (), ("negative", "conflict", "neutral", "positive")).polarities
        (-1, 0, 0, 1)
        """
        indices = range(len(self.ratings))
        neutral_indices = [index for index in indices if self.ratings[index] in _NEUTRAL_RATING_NAMES]
        bounds: Sequence[float] = neutral_indices or [(len(indices) - 1) / 2]
        return tuple(
            NEGATIVE if index < bounds[0] else POSITIVE if index > bounds[-1] else NEUTRAL
            for index in indices
        )

    @cached_property
    def polarity_by_rating(self) -> dict[str | None, int]:
        """Maps each rating to its entry of `polarities`."""
        return dict(zip(self.ratings, self.polarities, strict=True))

    def get_ratings(self, polarity: int) -> list[str]:
        """Returns the ratings that have `polarity`, from the mildest, without any mixed rating."""
        ratings = [name for name in self.ratings if self.polarity_by_rating[name] == polarity]
        return [name for name in ratings if name not in MIXED_RATING_NAMES][:: polarity or 1]

    @property
    def class_groups(self) -> np.ndarray:
        """[class_count] equal values for the classes of a head that differ only in their rating."""
        indices = np.arange(self.logit_shape[1])
        return indices.clip(max=1) if self.is_multi else indices // self.grid_shape[1]

    @cached_property
    def label_indices(self) -> dict[Label, tuple[int, int]]:
        """Maps each label of the task to `(aspect_index, rating_index)`, in row-major order."""
        return {
            Label(aspect, rating): (aspect_index, rating_index)
            for aspect_index, aspect in enumerate(self.aspects or [None])
            for rating_index, rating in enumerate(self.ratings or [None])
        }

    def get_labels(self, example: Example) -> list[Label]:
        """Projects an example's labels onto the fields that the task predicts.

        Args:
            example: A labeled text.

        Returns:
            The labels that have every predicted field, with any other field set to None.
        """
        has_aspects, has_ratings = bool(self.aspects), bool(self.ratings)
        return [
            Label(aspect if has_aspects else None, rating if has_ratings else None)
            for aspect, rating in example.labels
            if (aspect is not None or not has_aspects) and (rating is not None or not has_ratings)
        ]

    def encode_targets(self, examples: Sequence[Example]) -> tuple[np.ndarray, np.ndarray]:
        """Converts labels to class indices.

        A single-head task has one row per label, and an unknown label is `UNLABELED`. `multi` has one row
        per example, uses the first rating of each aspect, and ignores unknown labels.

        Args:
            examples: Labeled texts.

        Returns:
            `[row_count]` indices into `examples`, and `[row_count, head_count]` int16 class indices.
        """
        labels_per_example = [self.get_labels(example) for example in examples]
        example_indices = np.arange(len(examples))
        if not self.is_multi:
            class_indices = {label: index for index, label in enumerate(self.label_indices)}
            flat_targets = [
                class_indices.get(label, UNLABELED) for labels in labels_per_example for label in labels
            ]
            label_counts = list(map(len, labels_per_example))
            return example_indices.repeat(label_counts), np.array(flat_targets, np.int16)[:, None]
        targets = np.full((len(examples), len(self.aspects)), ABSENT, np.int16)
        for example_index, labels in enumerate(labels_per_example):
            for aspect_index, rating_index in filter(None, map(self.label_indices.get, reversed(labels))):
                targets[example_index, aspect_index] = 1 + rating_index
        return example_indices, targets

    def encode_rating_targets(self, examples: Sequence[Example]) -> np.ndarray:
        """Like `encode_targets`, but each target is a rating given that its aspect is mentioned.

        Such a target is its class index plus `class_count`. The other aspects are `UNLABELED`.
        """
        targets = self.encode_targets(examples)[1]
        is_rated = targets != (ABSENT if self.is_multi else UNLABELED)
        return np.where(is_rated, targets + self.logit_shape[1], UNLABELED).astype(np.int16)

    def log_classes(self) -> None:
        """Logs the aspect and rating names."""
        for title, names in (("Aspects", self.aspects), ("Ratings, from worst to best", self.ratings)):
            if names:
                logger.info("%s: %s.", title, format_names(names))

    def warn_unseen_labels(self, examples: Sequence[Example], dataset_name: str) -> None:
        """Logs the labels in `examples` that are not classes of the task, under `dataset_name`."""
        labels = {label for example in examples for label in self.get_labels(example)}
        if unseen_labels := labels - self.label_indices.keys():
            names = ", ".join(sorted(map(format_label, unseen_labels))[:20])
            logger.warning(
                "Labels in %s that are not in the training set count as errors: %s.", dataset_name, names
            )


def format_label(label: Label) -> str:
    """Returns the display form of `label`, for messages and tables.

    >>> format_label(Label("food", "4")), format_label(Label(None, "4"))
    ('food: 4', '4')
    """
    return ": ".join(field for field in label if field is not None)


def fit_task(
    name: str, train: Sequence[Example], rating_order: str | None = None, phrases: bool = False
) -> Task:
    """Creates a task whose classes are the labels of the training set.

    Args:
        name: A task name, or "auto" to select one from the labels.
        train: The training examples.
        rating_order: Comma-separated rating names, from worst to best.
        phrases: Whether the ratings of all tree nodes also become classes.

    Returns:
        The task, with sorted aspects and ratings.
    """
    labels = {label for example in train for label in example.labels}
    aspects = {label.aspect for label in labels if label.aspect is not None}
    ratings = {label.rating for label in labels if label.rating is not None}
    if phrases:
        node_ratings = set().union(*(example.tree.labels or () for example in train if example.tree))
        ratings |= set(map(str, node_ratings - {UNLABELED}))
    if not aspects and not ratings:
        raise InputError("No training text has a label.")
    if name == "auto":
        name, reason = _select_task(train, bool(aspects), bool(ratings))
        logger.info("Task: %s, since %s.", name, reason)
    for field_name, values, required_by in (
        ("aspects", aspects, ("aspect", "pair", "multi")),
        ("ratings", ratings, ("rating", "pair")),
    ):
        if not values and name in required_by:
            raise InputError(f"Task {name!r} requires {field_name}, but the training data has none.")
    task = Task(
        name,
        () if name == "rating" else tuple(sorted(aspects)),
        () if name == "aspect" else sort_ratings(ratings, rating_order),
    )
    if np.prod(task.grid_shape) > _MAX_PAIRS:
        raise InputError(
            f"{len(aspects)} aspects by {len(ratings)} ratings exceeds the limit of {_MAX_PAIRS:,} pairs."
        )
    return task


def _select_task(train: Sequence[Example], has_aspects: bool, has_ratings: bool) -> tuple[str, str]:
    """Returns the task name and the reason for selecting it."""
    if not has_aspects:
        return "rating", "the labels contain only ratings"
    aspect_counts = np.array([len({label.aspect for label in example.labels}) for example in train])
    for fraction, description in (
        ((aspect_counts > 1).mean(), "multiple aspects"),
        ((aspect_counts == 0).mean(), "no aspect"),
    ):
        if fraction > _MULTI_TASK_THRESHOLD:
            return "multi", f"{fraction:.0%} of the texts have {description}"
    if has_ratings:
        return "pair", "nearly every text has one aspect and its rating"
    return "aspect", "nearly every text has one aspect, and none has a rating"
