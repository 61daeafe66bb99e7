"""Divides dates into days, weeks, months, quarters or years."""

import datetime
from typing import NamedTuple

import numpy as np

_MAX_PERIODS = 36
_MIN_TEXTS_PER_PERIOD = 30  # On average. Unless there are few periods, it selects a longer unit.
_FEW_PERIODS = 6
_DAY_FORMAT = "{0.day} {0:%b %Y}"
_MAX_PERIODS_WITH_GAPS = 72
# Each unit's NumPy unit, length, offset and label. NumPy's day 0 is a Thursday, and weeks start on Monday.
_UNITS = {
    "day": ("D", 1, 0, _DAY_FORMAT),
    "week": ("D", 7, 3, _DAY_FORMAT),
    "month": ("M", 1, 0, "{0:%b %Y}"),
    "quarter": ("M", 3, 0, "Q{1} {0:%Y}"),
    "year": ("Y", 1, 0, "{0:%Y}"),
}


class Period(NamedTuple):
    """A label, and the first and last day."""

    label: str
    first: datetime.date
    last: datetime.date


class Timeline(NamedTuple):
    """The unit's name, the periods in order, each text's index into them or -1, and the dates' range."""

    unit: str
    periods: list[Period]
    indices: np.ndarray
    first_day: str
    last_day: str


def create_timeline(dates: np.ndarray) -> Timeline:
    """Selects the shortest unit that gives few enough periods. `dates` has at least one that is not NaT."""
    days = dates[has_date := ~np.isnat(dates)]
    max_count = np.clip(len(days) // _MIN_TEXTS_PER_PERIOD, _FEW_PERIODS, _MAX_PERIODS)
    for unit, (code, length, offset, _) in _UNITS.items():
        numbers = (days.astype(f"M8[{code}]").astype(int) + offset) // length
        # Dates such as "March 2026" have no day, and so no week.
        is_too_short = unit != "year" and (days == days.astype("M8[M]" if code == "D" else "M8[Y]")).all()
        if len(distinct := np.unique(numbers)) <= max_count and not is_too_short:
            break
    if distinct[-1] - distinct[0] < _MAX_PERIODS_WITH_GAPS:
        distinct = np.arange(distinct[0], distinct[-1] + 1)
    indices = np.full(len(dates), -1)
    indices[has_date] = distinct.searchsorted(numbers)
    periods = [_create_period(unit, number) for number in distinct.tolist()]
    return Timeline(
        unit, periods, indices, *(_DAY_FORMAT.format(day.item()) for day in (days.min(), days.max()))
    )


def _create_period(unit: str, number: int) -> Period:
    code, length, offset, label = _UNITS[unit]
    first, stop = (
        (np.array([number, number + 1]) * length - offset).astype(f"M8[{code}]").astype("M8[D]").tolist()
    )
    return Period(label.format(first, (first.month + 2) // 3), first, stop - datetime.timedelta(1))
