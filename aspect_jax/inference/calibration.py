"""Temperature scaling (Guo et al., 2017), which changes probabilities but no label."""

__lazy_modules__ = ["scipy.optimize"]

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize_scalar

from aspect_jax.data.examples import Example
from aspect_jax.data.tasks import ABSENT
from aspect_jax.inference.predictions import Predictions
from aspect_jax.trees.tree import UNLABELED

_MAX_INVERSE_TEMPERATURE = 10
_MAX_EXAMPLES = 20_000
_MIN_PROBABILITY = 1e-7  # The resolution of float32 near one.


class Calibration(NamedTuple):
    """Inverse temperatures. A task with one head uses `rating` for all of its classes."""

    mention: float = 1.0
    rating: float = 1.0

    @classmethod
    def fit(cls, predictions: Predictions, examples: Sequence[Example]) -> Self:
        """Maximizes the likelihood of the labels of `examples` under their uncalibrated `predictions`."""
        text_indices, targets = predictions.task.encode_targets(examples[:_MAX_EXAMPLES])
        predictions = predictions.select(text_indices)
        if not predictions.task.is_multi:
            known = targets[:, 0] != UNLABELED
            return cls(rating=_fit_inverse_temperature(_flatten_joint(predictions)[known], targets[known, 0]))
        mentioned = targets != ABSENT
        mention_probabilities = _to_two_classes(predictions.mention).reshape(-1, 2)
        return cls(
            _fit_inverse_temperature(mention_probabilities, mentioned.ravel().astype(int)),
            _fit_inverse_temperature(predictions.rating[mentioned], targets[mentioned] - 1),
        )

    def apply(self, predictions: Predictions) -> Predictions:
        """Returns the calibrated `predictions`."""
        task = predictions.task
        if not task.is_multi:
            return Predictions.from_probabilities(
                task, _apply_temperature(_flatten_joint(predictions), self.rating)
            )
        mention = _apply_temperature(_to_two_classes(predictions.mention), self.mention)[..., 1]
        return Predictions(task, mention, _apply_temperature(predictions.rating, self.rating))


def compute_calibration_error(confidence: np.ndarray, correct: np.ndarray, bin_count: int = 10) -> float:
    """Returns the expected calibration error of `confidence`, [texts], over bins of equal width.

    >>> compute_calibration_error(np.array([0.75, 0.75]), np.array([True, False]))
    0.25
    """
    gaps = np.bincount(np.minimum(confidence * bin_count, bin_count - 1).astype(int), confidence - correct)
    return float(np.abs(gaps).sum() / len(confidence))


def _flatten_joint(predictions: Predictions) -> np.ndarray:
    return predictions.joint.reshape(-1, predictions.task.logit_shape[1])


def _to_two_classes(probability: np.ndarray) -> np.ndarray:
    return np.stack([1 - probability, probability], axis=-1).clip(_MIN_PROBABILITY)


def _apply_temperature(probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
    powers = probabilities.astype(np.float64) ** inverse_temperature
    return powers / (powers @ np.ones(powers.shape[-1]))[..., None]


def _fit_inverse_temperature(probabilities: np.ndarray, targets: np.ndarray) -> float:
    def compute_loss(log_value: float) -> float:
        likelihoods = _apply_temperature(probabilities, np.exp(log_value))[np.arange(len(targets)), targets]
        # The prior prevents overconfidence when a small dev set is predicted perfectly.
        return -np.log(likelihoods.clip(_MIN_PROBABILITY)).sum() + 2 * log_value**2

    bound = np.log(_MAX_INVERSE_TEMPERATURE)
    return float(np.exp(minimize_scalar(compute_loss, bounds=(-bound, bound), method="bounded").x))
