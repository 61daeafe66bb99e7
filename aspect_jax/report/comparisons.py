"""Finds the differences that the counts support: between aspects, over time, by segment and in stars.

Each function takes `has_label`, [texts, aspects]: whether a text complains about an aspect.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from aspect_jax.training.intervals import compute_wilson_interval

_SIGNIFICANCE = 0.05  # For each family of tests, with Bonferroni's correction.
_MIN_RATIO, _MIN_DIFFERENCE = 1.2, 0.005  # In a large file, a trivial difference is also significant.
_MIN_STAR_TEXTS = 10  # A mean of fewer would be noise, and could disclose one review's stars.


class Share(NamedTuple):
    """A number of texts, out of `total`."""

    text_count: int
    total: int

    @property
    def fraction(self) -> float:
        return self.text_count / max(self.total, 1)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `fraction`."""
        return compute_wilson_interval(self.fraction, self.total) if self.total else (0.0, 1.0)


class Difference(NamedTuple):
    """An aspect's share in the segment `group`, or from the period `group` on, and in the other texts."""

    aspect: int
    group: int
    inside: Share
    outside: Share

    @property
    def is_higher(self) -> bool:
        return self.inside.fraction > self.outside.fraction


class StarEffect(NamedTuple):
    """The mean stars of the texts with and without a complaint, and their difference's 95% margin."""

    aspect: int
    mean_with: float
    mean_without: float
    margin: float


def count_by_group(
    has_label: np.ndarray, groups: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns label counts, [aspects, groups], and text counts, [groups]. A negative group is omitted."""
    counts = [np.bincount(groups[column] + 1, minlength=group_count + 1)[1:] for column in has_label.T]
    return np.array(counts), np.bincount(groups + 1, minlength=group_count + 1)[1:]


def find_leading_aspects(has_label: np.ndarray) -> list[int]:
    """Returns the most frequent aspect, then those that McNemar's exact test cannot distinguish from it."""
    counts = has_label.sum(axis=0)
    order = np.argsort(-counts, kind="stable")
    shared_counts = has_label[has_label[:, order[0]]].sum(axis=0)
    discordant_counts = counts + counts[order[0]] - 2 * shared_counts
    is_tied = _test_binomial(counts - shared_counts, discordant_counts, 0.5) >= _SIGNIFICANCE
    return order[is_tied[order]].tolist()


def find_changes(counts: np.ndarray, totals: np.ndarray) -> list[Difference]:
    """Returns each aspect's clearest supported change from some period on, clearest first.

    The arguments are those that `count_by_group` returns, for consecutive periods.
    """
    starts = np.flatnonzero(totals)[1:]
    counts_since, totals_since = counts[:, ::-1].cumsum(axis=1)[:, ::-1], totals[::-1].cumsum()[::-1]
    differences = _find_differences(
        counts_since[:, starts], totals_since[starts], counts.sum(axis=1), totals.sum()
    )
    changes: dict[int, Difference] = {}
    for difference in differences:
        changes.setdefault(difference.aspect, difference._replace(group=int(starts[difference.group])))
    return list(changes.values())


def find_segment_differences(counts: np.ndarray, totals: np.ndarray) -> list[Difference]:
    """Returns each supported difference between a segment and all others, clearest first."""
    return _find_differences(counts, totals, counts.sum(axis=1), totals.sum())


def compute_star_effects(has_label: np.ndarray, stars: np.ndarray) -> list[StarEffect]:
    """Returns the aspects that have enough texts, from the largest drop in `stars`, which may be NaN."""
    effects, has_stars = [], ~np.isnan(stars)
    for aspect, column in enumerate(has_label.T):
        inside, outside = stars[has_stars & column], stars[has_stars & ~column]
        if (size := min(len(inside), len(outside))) >= _MIN_STAR_TEXTS:
            variance = inside.var(ddof=1) / len(inside) + outside.var(ddof=1) / len(outside)
            margin = special.stdtrit(size - 1, 1 - _SIGNIFICANCE / 2) * variance**0.5
            effects.append(StarEffect(aspect, float(inside.mean()), float(outside.mean()), float(margin)))
    return sorted(effects, key=lambda effect: effect.mean_with - effect.mean_without)


def _find_differences(
    counts: np.ndarray, totals: np.ndarray, overall_counts: np.ndarray, overall_total: int
) -> list[Difference]:
    """Without a difference, a label falls into a group with the probability of any text.

    The binomial test of that is more conservative than Fisher's exact test.
    """
    other_counts, other_totals = overall_counts[:, None] - counts, overall_total - totals
    p_values = _test_binomial(counts, overall_counts[:, None], totals / max(overall_total, 1))
    lower, higher = np.sort([counts / totals.clip(min=1), other_counts / other_totals.clip(min=1)], axis=0)
    is_supported = p_values * counts.size < _SIGNIFICANCE
    is_supported &= (higher >= _MIN_RATIO * lower) & (higher - lower >= _MIN_DIFFERENCE)
    # Unlike a p-value, this does not underflow.
    strengths = (higher - lower) ** 2 * totals * other_totals / overall_counts[:, None].clip(min=1)
    return [
        Difference(
            aspect,
            group,
            Share(int(counts[aspect, group]), int(totals[group])),
            Share(int(other_counts[aspect, group]), int(other_totals[group])),
        )
        for aspect, group in np.argwhere(is_supported)[np.argsort(-strengths[is_supported])].tolist()
    ]


def _test_binomial(counts: np.ndarray, trial_counts: np.ndarray, probability: Any) -> np.ndarray:
    """Returns twice the smaller tail probability.

    >>> _test_binomial(np.array([0, 3]), np.array([6, 6]), 0.5).round(3).tolist()
    [0.031, 1.0]
    """
    lower_tail = special.bdtr(counts, trial_counts, probability)
    upper_tail = special.bdtr(trial_counts - counts, trial_counts, 1 - probability)
    return (2 * np.minimum(lower_tail, upper_tail)).clip(max=1)
