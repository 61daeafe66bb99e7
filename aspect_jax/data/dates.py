"""Reads a column of dates as spreadsheets and review sites export them."""

import datetime
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from dateutil import parser

from aspect_jax.errors import InputError, format_option

DATE_ORDERS = ("dmy", "mdy", "ymd")

_PREFIX = re.compile(r"(?i)^(?:reviewed|posted|written|published)(?: in .+? on| on)?:? ")
_TIME = re.compile(r"(?i)(?:T|,? (?:at |- )?)\d\d?:\d\d(?!.*(?<![-+.\d])\d{4}$).*")  # Unless a year follows.
_NUMERIC_DATE = re.compile(r"(\d{4}|\d\d?) ?([-/.]) ?(\d\d?) ?\2 ?(\d{4}|\d\d?)\.?")
_EMBEDDED_DATE = re.compile(rf"(?<![\d.:/-]){_NUMERIC_DATE.pattern}(?!\d|[./-]\d)")
_REWRITES = {  # In order: 14 03 2026; 2026年3月14日; 2026.03 and 202603; 20260314103000; Excel's Mar-26.
    r"^(\d\d?) (\d\d?) (?=\d{4}\b)": r"\1/\2/",
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일].*": r"\1-\2-\3",
    r"^((?:19|20)\d\d)[-/.]?(\d\d)$": r"\1-\2-01",
    r"^(\d{8})\d{6}$": r"\1",
    r"^([A-Za-z]{3})-(\d\d)$": r"\1 20\2",
}
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_MIN_YEAR, _MAX_YEAR = 1980, 2099
_SPREADSHEET_EPOCH = datetime.date(1899, 12, 30)
_MAX_DATE_LENGTH, _MAX_AFFIX_LENGTH = 100, 30


def parse_dates(cells: Sequence[Any], order: str | None, location: str) -> np.ndarray:
    """Converts `cells` to days. A time of day and its zone are ignored.

    Args:
        cells: Strings, dates, or numbers: spreadsheet serials, Unix times, YYYYMMDD or years.
        order: One of `DATE_ORDERS`, for dates such as 03/04/26. By default, the only one that fits.
        location: The file and column, for messages.

    Returns:
        [cells] datetime64[D] values, with NaT where a cell is not a date.

    Raises:
        InputError: The order of the day and month is ambiguous, or varies.
    """
    texts = list(map(_strip_time, cells))
    distinct_texts = list(dict.fromkeys(texts))
    normalized_texts = list(map(_normalize_date, distinct_texts))
    order = order or _infer_order(normalized_texts, location)
    indices = {text: index for index, text in enumerate(distinct_texts)}
    dates = np.array([_parse_date(text, order) for text in normalized_texts], "datetime64[D]")
    return dates[np.array([indices[text] for text in texts], int)]


def is_date(cell: Any, has_date_name: bool) -> bool:
    """Returns whether `cell` is a date. A bare number, or 1.2.10, also needs `has_date_name`."""
    text = _strip_time(cell)
    is_unclear = _NUMBER.fullmatch(text) or re.fullmatch(r"\d\d?\.\d\d?\.\d\d?", text)
    if is_unclear and not has_date_name:
        return False
    text = _normalize_date(text)
    return any(_parse_date(text, order) for order in DATE_ORDERS)


def _strip_time(cell: Any) -> str:
    text = " ".join(str(cell)[:_MAX_DATE_LENGTH].split()).lstrip("'")
    return _TIME.sub("", _PREFIX.sub("", text))


def _normalize_date(text: str) -> str:
    """Isolates a numeric date from a weekday or a time, since dateutil would assume its order."""
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    match = _EMBEDDED_DATE.search(text)
    return match[0] if match and len(text) - len(match[0]) <= _MAX_AFFIX_LENGTH else text


def _infer_order(texts: Sequence[str], location: str) -> str:
    """Only a date that is valid in one order is evidence for it."""
    evidence: dict[str, str] = {}
    ambiguous_text = None
    matches = [match for match in map(_NUMERIC_DATE.fullmatch, texts) if match and len(match[1]) < 4]
    # A column has more distinct days than years.
    is_last_varied = len({match[4] for match in matches}) > len({match[1] for match in matches})
    if is_last_varied and all(_parse_date(match[0], "ymd") for match in matches):
        raise InputError(
            f"{location}: {matches[0][0]!r} could have the year first or last. "
            f"Set {format_option('date_order')} to ymd, dmy or mdy."
        )
    for text in (match[0] for match in matches):
        day_first, month_first = _parse_date(text, "dmy"), _parse_date(text, "mdy")
        if day_first != month_first and day_first and month_first:
            ambiguous_text = ambiguous_text or text
        elif day_first != month_first:
            evidence.setdefault("dmy" if day_first else "mdy", text)
    remedy = f"Set {format_option('date_order')} to dmy or mdy."
    if len(evidence) > 1:
        raise InputError(
            f"{location}: {evidence['dmy']!r} has the day first, but {evidence['mdy']!r} has the month "
            f"first. Write the dates in one order. {remedy}"
        )
    if ambiguous_text and not evidence:
        raise InputError(f"{location}: {ambiguous_text!r} could have the day or the month first. {remedy}")
    return next(iter(evidence), "dmy")


def _parse_date(text: str, order: str) -> datetime.date | None:
    date: datetime.date | None
    with suppress(ValueError, ArithmeticError, OSError):
        if match := _NUMERIC_DATE.fullmatch(text):
            date = _parse_numeric_date(match, order)
        elif _NUMBER.fullmatch(text):
            date = _parse_number(float(text.replace(",", ".")))
        else:
            date = _parse_written_date(text)
        # Exports mark a missing date as 1900-01-01, 1970-01-01 or 9999-12-31.
        return date if date and _MIN_YEAR <= date.year <= _MAX_YEAR else None
    return None


def _parse_numeric_date(match: re.Match[str], order: str) -> datetime.date:
    order = "ymd" if len(match[1]) == 4 else order
    fields = dict(zip(order, match.group(1, 3, 4), strict=True))
    year = int(fields["y"]) if len(fields["y"]) == 4 else parser.parserinfo().convertyear(int(fields["y"]))
    return datetime.date(year, int(fields["m"]), int(fields["d"]))


def _parse_number(number: float) -> datetime.date:
    if number <= _MAX_YEAR:
        return datetime.date(int(number), 1, 1)
    if number < 1e5:
        return _SPREADSHEET_EPOCH + datetime.timedelta(int(number))
    if number < 1e8:
        return datetime.date.fromisoformat(str(int(number)))
    return datetime.datetime.fromtimestamp(number / 1000 if number > 1e11 else number, datetime.UTC).date()


def _parse_written_date(text: str) -> datetime.date | None:
    """Returns None unless `text` has a year and a month. A field that it lacks differs between defaults."""
    if not re.search("(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", text):
        return None
    with warnings.catch_warnings(action="ignore"):
        first, second = (
            parser.parse(text, default=datetime.datetime(number, number, 1), ignoretz=True).date()
            for number in (1, 2)
        )
    return first if first == second else None
