"""Reads JSON Lines, or a JSON array of objects, including the exports of Label Studio."""

import json
from collections.abc import Iterator
from typing import Any

from aspect_jax.data.sources import TextSource
from aspect_jax.data.tables.label_studio import flatten_task
from aspect_jax.data.tables.rows import MalformedCells, NamedRows, Row
from aspect_jax.errors import InputError
from aspect_jax.io.files import read_bounded_lines

type Record = dict[str, Any]


def read_json(source: TextSource) -> NamedRows:
    """Reads the file in two passes: first the keys, and then, lazily, the rows.

    Keys that differ only in case or surrounding spaces are one column, unless one object has both.
    """
    row_unit = "item" if source.sample.lstrip().startswith("[") else "line"
    questions: set[str] = set()
    records = (record for _, record in _read_records(source, row_unit, questions))
    key_tuples = dict.fromkeys(tuple(record) for record in records if isinstance(record, dict))
    has_collision = any(len({key.strip().lower() for key in keys}) < len(keys) for keys in key_tuples)
    first_spellings: dict[str, str] = {}
    column_by_key = {
        key: key if has_collision else first_spellings.setdefault(key.strip().lower(), key)
        for keys in key_tuples
        for key in keys
    }
    header = list(dict.fromkeys(column_by_key.values())) or ["text"]

    def iterate_rows() -> Iterator[Row]:
        for row_number, record in _read_records(source, row_unit, questions):
            if isinstance(record, dict):
                record = list(map({column_by_key[key]: value for key, value in record.items()}.get, header))
            yield row_number, record

    return NamedRows(header, iterate_rows(), row_unit)


def _read_records(source: TextSource, row_unit: str, questions: set[str]) -> Iterator[tuple[int, Any]]:
    """Yields each row's number, and its `Record` or `MalformedCells`. See `flatten_task` for `questions`."""
    lines = read_bounded_lines(source.stream, source.name)
    if row_unit == "line":
        values = ((number, _parse_json(line)) for number, line in enumerate(lines, 1) if not line.isspace())
    elif isinstance(array := _parse_json("".join(lines)), MalformedCells):
        raise InputError(f"{source.name}: {array.cause}")
    else:
        values = (item for item in enumerate(array, 1))
    for row_number, value in values:
        if isinstance(value, dict):
            value = flatten_task(value, questions)
        elif not isinstance(value, MalformedCells):
            value = MalformedCells([value], f"{str(value)[:40]!r} is not a JSON object.")
        yield row_number, value


def _parse_json(text: str) -> Any:
    try:
        return _JSON_DECODER.decode(text.rstrip())
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text.rstrip() else ""
        cause = f"{error.msg}, {line}column {error.colno}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    return MalformedCells([text.rstrip()], f"expected a JSON object per line, or one JSON array ({cause}).")


def _create_record(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("duplicate key")
    return record


_JSON_DECODER = json.JSONDecoder(object_pairs_hook=_create_record, strict=False)
