import numpy as np
import pytest

from aspect_jax.report import comparisons
from aspect_jax.report.periods import create_timeline


@pytest.mark.parametrize("find", [comparisons.find_changes, comparisons.find_segment_differences])
def test_noise_is_reported_in_under_one_report_in_twenty(find):
    rng, totals = np.random.default_rng(0), np.array([5, 40, 0, 200, 90, 60, 300, 25])
    reports = [find(rng.binomial(totals, rng.uniform(0, 0.4, (10, 1))), totals) for _ in range(400)]
    assert sum(map(bool, reports)) < 20


def test_find_changes_locates_the_start_after_an_empty_period():
    (change,) = comparisons.find_changes(np.array([[40, 42, 0, 9, 11]]), np.array([100, 100, 0, 100, 100]))
    assert (change.group, change.outside, change.inside, change.is_higher) == (3, (82, 200), (20, 200), False)


def test_significant_but_trivial_difference_is_not_reported():
    assert not comparisons.find_segment_differences(np.array([[100_000, 105_000]]), np.array([10**6] * 2))


def test_star_effects_omit_small_groups_and_missing_stars():
    has_label = np.column_stack([np.arange(40) < 12, np.arange(40) < 9])
    stars = np.append(np.where(has_label[:-1, 0], 1.0, 5.0), np.nan)
    assert comparisons.compute_star_effects(has_label, stars) == [(0, 1.0, 5.0, 0.0)]


@pytest.mark.parametrize(
    ("day_count", "repeat_count", "unit", "first_period"),
    [
        (5, 1, "day", ("1 Jan 2026", "2026-01-01", "2026-01-01")),
        (30, 1, "week", ("29 Dec 2025", "2025-12-29", "2026-01-04")),
        (365, 3, "month", ("Jan 2026", "2026-01-01", "2026-01-31")),
        (365, 1, "month", ("Jan 2026", "2026-01-01", "2026-01-31")),
        (700, 1, "quarter", ("Q1 2026", "2026-01-01", "2026-03-31")),
    ],
)
def test_timeline_unit_suits_the_span_and_the_count(day_count, repeat_count, unit, first_period):
    dates = np.append(
        (np.datetime64("2026-01-01") + np.arange(day_count).astype("m8[D]")).repeat(repeat_count),
        np.datetime64("NaT", "D"),
    )
    timeline = create_timeline(dates)
    assert (timeline.unit, tuple(map(str, timeline.periods[0]))) == (unit, first_period)
    assert timeline.indices[-1] == -1
    for date, index in zip(dates[:-1].tolist(), timeline.indices, strict=False):
        assert timeline.periods[index].first <= date <= timeline.periods[index].last


def test_dates_without_days_get_months_including_empty_ones():
    timeline = create_timeline(np.array(["2026-01-01", "2026-03-01"], "M8[D]"))
    assert [period.label for period in timeline.periods] == ["Jan 2026", "Feb 2026", "Mar 2026"]
