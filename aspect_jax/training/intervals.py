"""Confidence intervals for scores, which show how much a small test set can mislead."""

from collections.abc import Sequence

import numpy as np

from aspect_jax.data.examples import Example
from aspect_jax.data.tasks import Task
from aspect_jax.inference.predictions import PredictedLabels
from aspect_jax.training.metrics import compute_scores

type Intervals = dict[str, list[float]]
"""The lower and upper bound of each top-level score, in percent."""

_NORMAL_QUANTILE = 1.96
_RESAMPLE_COUNT = 100
_MAX_RESAMPLE_SIZE = 500


def compute_intervals(task: Task, examples: Sequence[Example], predicted: PredictedLabels) -> Intervals:
    """Returns a 95% interval for each score of `compute_scores`, over the choice of test texts.

    It is Wilson's interval at the sample size that gives the score's bootstrap variance. That size is at
    most the number of labels, so a perfect score on few texts still gets a wide interval.
    """
    rng, size = np.random.default_rng(0), min(len(examples), _MAX_RESAMPLE_SIZE)
    resamples = [
        compute_scores(
            task,
            [examples[i] for i in indices.tolist()],
            PredictedLabels(*(array[indices] for array in predicted)),
        )
        for indices in rng.integers(len(examples), size=(_RESAMPLE_COUNT, size))
    ]
    label_count = sum(len(task.get_labels(example)) for example in examples)
    intervals = {}
    for name, score in (compute_scores(task, examples, predicted) or {}).items():
        if isinstance(score, float):
            share = score / 100
            variance = np.var([scores[name] / 100 for scores in resamples if scores]) * size / len(examples)
            is_varied = variance > 0 and 0 < share < 1
            sample_size = min(share * (1 - share) / variance, label_count) if is_varied else label_count
            intervals[name] = [100 * bound for bound in compute_wilson_interval(share, sample_size)]
    return intervals


def compute_wilson_interval(share: float, sample_size: float) -> tuple[float, float]:
    """Returns the 95% interval of a proportion.

    >>> [round(bound, 3) for bound in compute_wilson_interval(1.0, 10)]
    [0.722, 1.0]
    """
    weight = _NORMAL_QUANTILE**2 / sample_size
    center = share + weight / 2
    radius = (weight * share * (1 - share) + weight**2 / 4) ** 0.5
    return float(max(center - radius, 0) / (1 + weight)), float(min((center + radius) / (1 + weight), 1))
