"""Normalizes labels to class names, and parses, bins and orders ratings."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np

from aspect_jax.data.options import ReadOptions, split_comma_list
from aspect_jax.errors import InputError, format_option

MAX_UNBINNED_RATING = 10  # Ratings of larger magnitude require `rating_bins`, except on these scales:
_FIVE_POINT_SCALES = ({10, 20, 30, 40, 50}, {20, 40, 60, 80, 100})

_SENTIMENT_WORDS_BY_RANK = (
    "very negative, strongly negative, very bad, very poor, very dissatisfied, terrible, awful",
    "negative, neg, bad, poor, dissatisfied, unsatisfied, unhappy, dislike, no, false",
    "somewhat negative, slightly negative, somewhat dissatisfied",
    "conflict, mixed",
    "fair",
    "neutral, neu, average, ok, okay",
    "somewhat positive, slightly positive, somewhat satisfied",
    "positive, pos, good, satisfied, happy, like, yes, true",
    "very positive, strongly positive, very good, very satisfied, great",
    "excellent, outstanding",
)
_SENTIMENT_RANKS = {
    word: rank for rank, words in enumerate(_SENTIMENT_WORDS_BY_RANK) for word in split_comma_list(words)
}
_DECIMAL_REGEX = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)"
_NUMERIC_RATING_PATTERN = re.compile(
    rf"'?(?P<value>[-+]?{_DECIMAL_REGEX}(?:e[-+]?\d+)?) ?(?:(?:/|out of|of) ?(?P<maximum>{_DECIMAL_REGEX}))?"
    r"[ -]?(?:stars?|points?|[%*★⭐])?"
)
_STAR_RATING_PATTERN = re.compile(r"([★⭐]+)☆*")


def to_label_name(value: object) -> str | None:
    """Normalizes the case, whitespace and trailing periods of a label.

    Args:
        value: A cell, or an item of `y`.

    Returns:
        A lowercase name (uppercase for SemEval's ENTITY#ATTRIBUTE pairs), or None if `value` is blank or NaN.

    >>> to_label_name(" Wait  TIME"), to_label_name("Food#Quality"), to_label_name("")
    ('wait time', 'FOOD#QUALITY', None)
    """
    value = value.item() if isinstance(value, np.generic) else value
    is_pandas_na = type(value).__name__ == "NAType"
    if value is None or is_pandas_na or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    visible_text = re.sub("[\u200b\u200e\u200f\ufe0f\ufeff]", "", str(value))
    name = " ".join(unicodedata.normalize("NFKC", visible_text).split())
    name = name.rstrip(". ") or name
    return (name.upper() if "#" in name else name.lower()) or None


def parse_numeric_rating(value: object) -> float | None:
    """Returns the finite number that the rating `value` represents, or None if it is not numeric.

    >>> [parse_numeric_rating(value) for value in ("4,5", "4/5", "2 Stars", "★★★☆☆", "good")]
    [4.5, 4.0, 2.0, 3.0, None]
    """
    name = (to_label_name(value) or "").replace("\N{MINUS SIGN}", "-")
    if star_match := _STAR_RATING_PATTERN.fullmatch(name):
        return float(len(star_match[1]))
    match = _NUMERIC_RATING_PATTERN.fullmatch(name)
    number = float(match["value"].replace(",", ".")) if match else math.nan
    return number if math.isfinite(number) else None


def to_rating_class(value: object, rating_bins: str | None = None) -> str | None:
    """Converts one rating to its class name.

    Args:
        value: A numeric or named rating.
        rating_bins: Comma-separated bin edges.

    Returns:
        For a number, its one-based bin index, or its floor if there are no bins. Otherwise its label name.

    >>> to_rating_class(3.5), to_rating_class("Positive"), to_rating_class(85, "0,40,70,100")
    ('3', 'positive', '3')
    """
    number = parse_numeric_rating(value)
    if number is None:
        return to_label_name(value)
    if not rating_bins:
        return str(math.floor(number))
    bin_edges = _parse_bin_edges(rating_bins)
    if not bin_edges[0] <= number <= bin_edges[-1]:
        raise InputError(
            f"the rating {value} is outside the range of {format_option('rating_bins')} ({rating_bins}). "
            "The first and last edges must be the minimum and maximum of the scale."
        )
    return str(bisect_right(bin_edges[:-1], number))


def is_rating(value: object, rating_order: str | None = None) -> bool:
    """Returns whether `value` is numeric, a recognized sentiment word, or listed in `rating_order`."""
    name = to_label_name(value) or ""
    return (
        parse_numeric_rating(value) is not None
        or _get_sentiment_rank(name) is not None
        or name in _parse_rating_order(rating_order)
    )


def is_five_point_scale(numbers: Iterable[float | None]) -> bool:
    """Returns whether `numbers` are three or more values of a five-point scale in steps of 10 or 20."""
    distinct_numbers = set(numbers)
    return len(distinct_numbers) > 2 and any(distinct_numbers <= scale for scale in _FIVE_POINT_SCALES)


def map_ratings_to_classes(locations: Mapping[str, str], options: ReadOptions) -> dict[str, str]:
    """Checks that a file's ratings are on one scale, and assigns a class to each.

    Args:
        locations: Maps the label name of each distinct rating to its first location, for messages.
        options: Provides `rating_bins` and `rating_order`.

    Returns:
        The class name for each key of `locations`.
    """
    explicit_order = _parse_rating_order(options.rating_order)
    numbers = {rating: number for rating in locations if (number := parse_numeric_rating(rating)) is not None}
    for rating, location in locations.items():
        if rating in numbers or rating in explicit_order:
            continue
        if numbers:
            raise InputError(_format_mixed_ratings_error(rating, locations, numbers))
        if options.rating_bins:
            raise InputError(
                f"{location}: the rating {rating!r} is not numeric, "
                f"so {format_option('rating_bins')} cannot be applied."
            )
    _check_common_maximum(locations)
    if not options.rating_bins:
        _check_unbinned_scale(
            {rating: number for rating, number in numbers.items() if rating not in explicit_order}, locations
        )
    rating_classes = {}
    for rating, location in locations.items():
        try:
            rating_classes[rating] = to_rating_class(rating, options.rating_bins) or rating
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
    return rating_classes


def sort_ratings(names: Iterable[str], rating_order: str | None = None) -> tuple[str, ...]:
    """Sorts rating classes by `rating_order`, or else by numeric value or sentiment rank.

    Args:
        names: Class names, possibly with duplicates.
        rating_order: Comma-separated rating names, from worst to best.

    Returns:
        The distinct names, from worst to best.

    >>> sort_ratings(["positive", "negative", "neutral", "conflict"])
    ('negative', 'conflict', 'neutral', 'positive')
    """
    unique_names = sorted(set(names))
    option = format_option("rating_order")
    if explicit_order := _parse_rating_order(rating_order):
        if missing_names := [name for name in unique_names if name not in explicit_order]:
            raise InputError(
                f"{option} is missing ratings that occur in the data: {', '.join(missing_names[:20])}."
            )
        return tuple(name for name in explicit_order if name in unique_names)
    for get_rank in (parse_numeric_rating, _get_sentiment_rank):
        ranks = {name: rank for name in unique_names if (rank := get_rank(name)) is not None}
        if len(set(ranks.values())) == len(unique_names):
            return tuple(sorted(unique_names, key=ranks.__getitem__))
    raise InputError(
        f"Cannot infer the order of the ratings {', '.join(unique_names[:20])}. "
        f"List them from worst to best, comma-separated, in {option}."
    )


def _get_sentiment_rank(name: str) -> int | None:
    return _SENTIMENT_RANKS.get(name.replace("_", " ").replace("-", " "))


def _parse_rating_order(rating_order: str | None) -> list[str]:
    return list(dict.fromkeys(to_rating_class(name) or name for name in split_comma_list(rating_order)))


def _parse_bin_edges(rating_bins: str) -> list[float]:
    try:
        bin_edges = [float(edge) for edge in split_comma_list(rating_bins)]
    except ValueError:
        bin_edges = []
    if len(bin_edges) < 3 or not all(lower < upper for lower, upper in pairwise(bin_edges)):
        raise InputError(
            f"{format_option('rating_bins')} must be three or more increasing numbers, such as 0,40,70,100; "
            f"got {rating_bins!r}."
        )
    return bin_edges


def _format_mixed_ratings_error(
    named_rating: str, locations: Mapping[str, str], numbers: Mapping[str, float]
) -> str:
    """Reports the location of the minority type: a name among numbers, or a number among names."""
    if 2 * len(numbers) >= len(locations):
        return (
            f"{locations[named_rating]}: the rating {named_rating!r} is not numeric, but other ratings are."
        )
    numeric_rating = next(iter(numbers))
    return (
        f"{locations[numeric_rating]}: the rating {numeric_rating!r} is numeric, "
        f"but {named_rating!r} ({locations[named_rating]}) is not."
    )


def _check_common_maximum(locations: Mapping[str, str]) -> None:
    """Rejects ratings such as "4/5" and "8/10" in one file."""
    matches = filter(None, map(_NUMERIC_RATING_PATTERN.fullmatch, locations))
    rating_by_maximum = {
        parse_numeric_rating(match["maximum"]): match[0] for match in matches if match["maximum"]
    }
    if len(rating_by_maximum) > 1:
        first, second, *_ = rating_by_maximum.values()
        raise InputError(
            f"{locations[second]}: the ratings {second!r} and {first!r} are on different scales."
        )


def _check_unbinned_scale(numbers: Mapping[str, float], locations: Mapping[str, str]) -> None:
    """Rejects scales on which rounding down would give too many classes, or too few."""
    bins_option = format_option("rating_bins")
    if is_five_point_scale(numbers.values()):
        return
    for rating, number in numbers.items():
        if abs(number) > MAX_UNBINNED_RATING:
            raise InputError(
                f"{locations[rating]}: the rating {rating} exceeds {MAX_UNBINNED_RATING} in magnitude. "
                f"Set {bins_option} to the bin edges, such as 0,40,70,100. If this column does not contain "
                f"ratings, specify the correct one with {format_option('rating_column')} or "
                f"{format_option('aspect_columns')}."
            )
    fractional_ratings = [rating for rating, number in numbers.items() if not number.is_integer()]
    if fractional_ratings and all(abs(number) <= 1 for number in numbers.values()):
        rating = fractional_ratings[0]
        raise InputError(
            f"{locations[rating]}: ratings such as {rating} do not exceed 1, so rounding down would "
            f"merge them. Set {bins_option} to the bin edges, such as 0,0.4,0.7,1."
        )
