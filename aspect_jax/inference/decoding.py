"""Converts the network's outputs to calibrated predictions, and class names to users' values."""

import dataclasses
from typing import Any

import numpy as np

from aspect_jax.data.tasks import Task
from aspect_jax.inference.calibration import Calibration
from aspect_jax.inference.predictions import Predictions

_MENTIONED_VALUE = "yes"  # The cell of a mentioned aspect in a task without ratings.
_MENTION_PRIOR_WEIGHT = 0.8  # Below one, so that an off-topic text can still get no aspect.


@dataclasses.dataclass(frozen=True)
class LabelDecoder:
    """Everything that a model knows about its labels.

    Attributes:
        task: The task and its class names.
        always_mentions: The task is `multi`, and nearly every training text had an aspect.
        rating_options: The `rating_bins` and `rating_order` with which the training data was read.
        class_values: The value to return for a class name, where it is not the name itself.
        calibration: Fitted on dev.
    """

    task: Task
    always_mentions: bool
    rating_options: dict[str, str | None]
    class_values: dict[str, Any]
    calibration: Calibration = dataclasses.field(default_factory=Calibration)

    def decode_texts(self, probabilities: np.ndarray, sentence_counts: np.ndarray) -> Predictions:
        """Converts [sentences, heads, classes] outputs to a prediction for each of `sentence_counts`."""
        predictions = Predictions.from_probabilities(self.task, probabilities)
        return self._calibrate(predictions.aggregate_sentences(sentence_counts), is_whole_text=True)

    def decode_nodes(self, probabilities: np.ndarray, is_root: np.ndarray) -> Predictions:
        """Converts [nodes, heads, classes] outputs to a prediction for each node."""
        return self._calibrate(Predictions.from_probabilities(self.task, probabilities), is_root)

    def get_class_value(self, name: str | None) -> Any:
        """Returns the value that users gave for the class `name`, such as 4 for "4"."""
        return name and self.class_values.get(name, name)

    def get_output_columns(self) -> dict[str, list[Any]]:
        """Maps the name of each column of `Predictions.decode_columns` to the cell value of each class."""
        task = self.task
        aspects, ratings = ([*map(self.get_class_value, names)] for names in (task.aspects, task.ratings))
        if task.is_multi:
            return {aspect: [None, *(ratings or [_MENTIONED_VALUE])] for aspect in task.aspects}
        return {name: values for name, values in (("aspect", aspects), ("rating", ratings)) if values}

    def _calibrate(self, predictions: Predictions, is_whole_text: bool | np.ndarray) -> Predictions:
        if self.always_mentions:
            predictions = predictions.condition_on_any_aspect(
                _MENTION_PRIOR_WEIGHT * np.asarray(is_whole_text)
            )
        return self.calibration.apply(predictions)
