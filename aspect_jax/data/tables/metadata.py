"""Reads the columns that describe a review: its date, its segment and its stars."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from aspect_jax.data.dates import is_date, parse_dates
from aspect_jax.data.ratings import parse_numeric_rating, to_label_name
from aspect_jax.data.tables.columns import SAMPLE_ROW_COUNT, format_names, get_column_index, get_role
from aspect_jax.data.tables.layouts import NO_COLUMN
from aspect_jax.data.tables.reader import Table
from aspect_jax.data.tables.rows import format_cell, is_blank
from aspect_jax.errors import InputError, format_option

logger = logging.getLogger(__name__)

MAX_SEGMENTS = 50
EMPTY_SEGMENT, OTHER_SEGMENTS = "(empty)", "(all others)"

# Both match the lowercase words of a name, such as "customer dob" for "customerDOB".
_DATE_NAME = re.compile(
    r"(^|.* )(\w*datum|(review)?date|datetime|timestamp|fecha|created|posted|at)\b(?!.* (id|version)$)"
    r"|(unix )?(review )?time$"
)
_PERSONAL_DATE_NAME = re.compile(
    r"birth|geburt|naissance|nacimiento|\b(born|dob|d o b|bday)\b"
    r"|\b(since|join|joined|sign ?up|registered|hired?)\b|\b(user|account|member|customer) created"
)
_MIN_VALID_SHARE = 0.8


class Metadata(NamedTuple):
    """What is known about each text. A field is None if the file has no such column.

    Attributes:
        dates: [texts] datetime64[D] values, with NaT where a cell is not a date.
        segments: [texts] indices into `segment_names`.
        segment_names: From the largest segment to the smallest.
        stars: [texts] overall ratings, with NaN where a cell is not a number.
        column_names: The header of each column that is used, by role: "date", "segment" or "rating".
    """

    dates: np.ndarray | None = None
    segments: np.ndarray | None = None
    segment_names: Sequence[str] = ()
    stars: np.ndarray | None = None
    column_names: dict[str, str] = {}  # noqa: RUF012


class MetadataReader:
    """Finds the columns, and collects their cells from the rows that it is given.

    A column that was named must be readable, or it raises `InputError`. One that it found by itself is
    instead skipped, with a warning.

    Args:
        table: The input, before any row is read.
        names: The user's column name, "none" or None, by role: "date", "segment" and "rating".
        date_order: As in `parse_dates`.
    """

    def __init__(self, table: Table, names: dict[str, str | None], date_order: str | None = None):
        self._table, self._names, self._date_order = table, names, date_order
        first_rows = list(islice(table.rows, SAMPLE_ROW_COUNT))
        table.rows = chain(first_rows, table.rows)
        sample = [cells for _, cells in first_rows if table.get_text(cells)]
        columns = {role: self._find_column(role, sample) for role in names}
        self._columns = {role: column for role, column in columns.items() if column is not None}
        self._cells: dict[str, list[Any]] = {role: [] for role in self._columns}

    def add_rows(self, rows: Sequence[list[Any]]) -> None:
        """Keeps the cells of those columns, and no others."""
        for role, column in self._columns.items():
            self._cells[role] += [row[column] for row in rows]

    def parse_columns(self) -> Metadata:
        """Returns the metadata of all rows that were added."""
        values: dict[str, Any] = {}
        column_names = {}
        parsers = {"date": self._parse_dates, "segment": _group_segments, "rating": _parse_stars}
        for role, cells in self._cells.items():
            name = self._table.header[self._columns[role]]
            try:
                values[role] = parsers[role](cells, f"{self._table.source}, column {name!r}")
            except InputError as error:
                if self._names[role]:
                    raise
                logger.warning("%s The report does not use that column.", error)
                continue
            column_names[role] = name
            logger.info("%s: the %s is in %r.", self._table.source, role, name)
        segments, segment_names = values.get("segment", (None, ()))
        return Metadata(values.get("date"), segments, segment_names, values.get("rating"), column_names)

    def _find_column(self, role: str, sample: Sequence[list[Any]]) -> int | None:
        table, option = self._table, f"{role}_column"
        if name := self._names[role]:
            return None if name == NO_COLUMN else get_column_index(table.header, name, option, table.source)
        candidates = [
            column
            for column, name in enumerate(table.header)
            if column != table.text_column
            and _is_candidate(role, name, [row[column] for row in sample if not is_blank(row[column])])
        ]
        if len(candidates) > 1:
            logger.warning(
                "%s: multiple candidates for the %s column: %s. The report uses none; choose one with %s.",
                *(table.source, role, format_names([table.header[column] for column in candidates])),
                format_option(option),
            )
        return candidates[0] if len(candidates) == 1 else None

    def _parse_dates(self, cells: Sequence[Any], location: str) -> np.ndarray:
        dates = parse_dates(cells, self._date_order, location)
        _check_values(cells, np.isnat(dates), location, "a date such as 2026-03-14")
        return dates


def _is_candidate(role: str, name: str, cells: Sequence[Any]) -> bool:
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
    if role == "date" and not _PERSONAL_DATE_NAME.search(words):
        has_date_name = bool(_DATE_NAME.match(words))
        if has_date_name and cells and "date" in words.split():
            return True  # If its cells are not dates, parsing gives the cause.
        is_valid = [is_date(cell, has_date_name) for cell in cells[:: max(1, len(cells) // 50)]]
    elif role == "rating" == get_role(name):
        is_valid = [parse_numeric_rating(cell) is not None for cell in cells]
    else:
        return False
    return sum(is_valid) >= max(1, _MIN_VALID_SHARE * len(is_valid))


def _parse_stars(cells: Sequence[Any], location: str) -> np.ndarray:
    texts = list(map(format_cell, cells))
    numbers = {text: parse_numeric_rating(text) for text in set(texts)}
    stars = np.array([numbers[text] for text in texts], float)
    _check_values(cells, np.isnan(stars), location, "a number of stars")
    return stars


def _check_values(cells: Sequence[Any], is_missing: np.ndarray, location: str, expected: str) -> None:
    invalid = [
        format_cell(cells[index])
        for index in np.flatnonzero(is_missing).tolist()
        if not is_blank(cells[index])
    ]
    example = f", such as {invalid[0][:40]!r}" if invalid else ""
    if len(cells) and is_missing.all():
        raise InputError(f"{location}: no cell can be read{example}; expected {expected}.")
    if invalid:
        logger.warning(
            "%s: %d cell(s) cannot be read%s; expected %s.", location, len(invalid), example, expected
        )


def _group_segments(cells: Sequence[Any], location: str) -> tuple[np.ndarray, list[str]]:
    """Merges values that are equal as labels, under their most common spelling."""
    texts = [" ".join(format_cell(cell).split()) or EMPTY_SEGMENT for cell in cells]
    key_by_text = {text: to_label_name(text) for text, _ in reversed(Counter(texts).most_common())}
    spellings, keys = {key: text for text, key in key_by_text.items()}, [key_by_text[text] for text in texts]
    indices = {key: index for index, (key, _) in enumerate(Counter(keys).most_common(MAX_SEGMENTS))}
    names = [spellings[key] for key in indices]
    if len(spellings) > MAX_SEGMENTS:
        logger.warning(
            "%s: has %d values. All but the %d most common form one segment.",
            *(location, len(spellings), MAX_SEGMENTS),
        )
        names.append(OTHER_SEGMENTS)
    return np.array([indices.get(key, MAX_SEGMENTS) for key in keys], int), names
