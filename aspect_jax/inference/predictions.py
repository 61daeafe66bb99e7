"""A model's probabilities and labels, in one form for every task."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from aspect_jax.data.examples import Label
from aspect_jax.data.tasks import MIXED_RATING_NAMES, NEGATIVE, Task
from aspect_jax.engine.forest import compute_offsets

_MIN_PROBABILITY = np.float32(1e-30)


class PredictedLabels(NamedTuple):
    """The most probable labels.

    Attributes:
        mentioned: [texts, aspects] whether the text mentions the aspect.
        rating: [texts, aspects] the index of the aspect's rating, given that it is mentioned.
    """

    mentioned: np.ndarray
    rating: np.ndarray

    def to_label_lists(self, task: Task) -> list[list[Label]]:
        """Returns each text's labels."""
        labels_by_index = {index: label for label, index in task.label_indices.items()}
        label_lists: list[list[Label]] = [[] for _ in self.mentioned]
        texts, aspects = self.mentioned.nonzero()
        ratings = self.rating[texts, aspects]
        for text, aspect, rating in zip(texts.tolist(), aspects.tolist(), ratings.tolist(), strict=True):
            label_lists[text].append(labels_by_index[aspect, rating])
        return label_lists


class Predictions(NamedTuple):
    """Probabilities over a task's aspects and ratings.

    Attributes:
        task: The task.
        mention: [texts, aspects] that the text mentions the aspect. Rows sum to one, except in `multi`.
        rating: [texts, aspects, ratings] of each rating, given that the aspect is mentioned.
    """

    task: Task
    mention: np.ndarray
    rating: np.ndarray

    @classmethod
    def from_probabilities(cls, task: Task, probabilities: np.ndarray) -> Self:
        """Factorizes the network's softmax outputs, [texts, heads, classes]."""
        joint = probabilities[..., 1:] if task.is_multi else probabilities.reshape(-1, *task.grid_shape)
        joint = np.maximum(joint, _MIN_PROBABILITY)
        mention = joint @ np.ones(joint.shape[-1], np.float32)
        return cls(task, mention, joint / mention[..., None])

    @classmethod
    def concatenate(cls, parts: Sequence["Predictions"]) -> Self:
        """Returns the texts of all `parts`, which have one task."""
        tasks, mentions, ratings = zip(*parts, strict=True)
        return cls(tasks[0], np.concatenate(mentions), np.concatenate(ratings))

    def exclude_aspects(self, aspects: Collection[str]) -> "Predictions":
        """Returns these predictions with no mention of `aspects`."""
        is_included = [name not in aspects for name in self.task.aspects or [""]]
        return self._replace(mention=self.mention * is_included)

    @property
    def joint(self) -> np.ndarray:
        """[texts, aspects, ratings] the probability of each aspect with each rating."""
        return self.mention[..., None] * self.rating

    def decode_labels(self) -> PredictedLabels:
        """Returns the most probable pair or, in `multi`, every aspect with a probability above one half."""
        rating = self.rating.argmax(axis=2)
        if self.task.is_multi:
            return PredictedLabels(self.mention > 0.5, rating)
        aspect_count, rating_count = self.task.grid_shape
        aspect = self.joint.reshape(-1, aspect_count * rating_count).argmax(axis=1) // rating_count
        return PredictedLabels(aspect[:, None] == np.arange(aspect_count), rating)

    def decode_columns(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns the class indices, [texts], and their probabilities, [texts], of each output column.

        `multi` has a column for each aspect, with classes numbered as its targets are. The other tasks
        have one for the aspect and one for the rating, or for whichever of them they predict.
        """
        mentioned, rating = self.decode_labels()
        if self.task.is_multi:
            probabilities = np.where(mentioned, self.mention * self.rating.max(axis=2), 1 - self.mention)
            return list(zip((mentioned * (1 + rating)).T, probabilities.T, strict=True))
        texts, aspect = np.arange(len(rating)), mentioned.argmax(axis=1)
        rating = rating[texts, aspect]
        aspect_column = aspect, self.mention[texts, aspect]
        rating_column = rating, self.joint[texts, :, rating].sum(axis=1)
        return [aspect_column] * bool(self.task.aspects) + [rating_column] * bool(self.task.ratings)

    def condition_on_any_aspect(self, weight: float | np.ndarray) -> "Predictions":
        """Moves `weight` of the probability of no aspect onto the aspects, in proportion."""
        no_aspect = (1 - self.mention.astype(np.float64)).prod(axis=1)
        return self._replace(mention=self.mention / (1 - weight * no_aspect)[:, None])

    def select(self, text_indices: np.ndarray | slice) -> "Predictions":
        """Returns the predictions of the texts at `text_indices`."""
        return Predictions(self.task, self.mention[text_indices], self.rating[text_indices])

    def aggregate_sentences(self, sentence_counts: np.ndarray) -> "Predictions":
        """Merges consecutive sentences into texts of `sentence_counts`, [texts], sentences each.

        Praise does not cancel a complaint: an aspect gets the rating of the sentence that most probably
        criticizes it or, if none does, the mean over those that mention it. `pair` likewise takes its most
        probable complaint. Without one, and in `aspect` and `rating`, all sentences are averaged.
        """
        if len(sentence_counts) == len(self.mention):
            return self
        starts = compute_offsets(sentence_counts)
        mentioned, ratings = self.decode_labels()
        complaint = np.zeros_like(self.mention)
        if self.task.aspects and self.task.ratings:
            is_critical = np.equal(self.task.polarities, NEGATIVE) | np.isin(
                self.task.ratings, MIXED_RATING_NAMES
            )
            complaint = (mentioned & is_critical[ratings]) * (self.joint @ is_critical)

        def average_sentences(values: np.ndarray, complaint: np.ndarray, is_included: Any) -> np.ndarray:
            maximum = np.maximum.reduceat(complaint, starts).repeat(sentence_counts, axis=0)
            weights = np.where(maximum > 0, complaint == maximum, is_included)[..., None].astype(values.dtype)
            return np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)

        if not self.task.is_multi:
            means = average_sentences(self.joint, complaint.max(axis=1, keepdims=True), True)
            return Predictions.from_probabilities(self.task, means)
        mention = np.maximum.reduceat(self.mention, starts)
        # If no sentence mentions an aspect, the one with the highest mention probability gives its rating.
        is_included = mentioned | (self.mention == mention.repeat(sentence_counts, axis=0))
        return Predictions(self.task, mention, average_sentences(self.rating, complaint, is_included))
