"""Adds predictions to every row of a table, one chunk of rows at a time."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aspect_jax.cli.table_texts import TextReader
from aspect_jax.data.tables.columns import PREDICTION_PREFIX, PROBABILITY_SUFFIX, SENTENCE_COLUMNS
from aspect_jax.data.tables.reader import Table
from aspect_jax.data.tables.writers import open_table_writer
from aspect_jax.engine.prefetching import prefetch
from aspect_jax.errors import InputError
from aspect_jax.inference.languages import LanguageFilter
from aspect_jax.inference.model import Model
from aspect_jax.inference.predictions import Predictions
from aspect_jax.trees.tokens import detokenize
from aspect_jax.trees.tree import Tree

logger = logging.getLogger(__name__)


def predict_table(
    model: Model,
    table: Table,
    output_path: str | Path,
    output_format: str | None = None,
    by_sentence: bool = False,
    language_filter: LanguageFilter | None = None,
) -> None:
    """Writes each row of `table`, in order, followed by its predictions. A row with no text gets none.

    Args:
        model: The model.
        table: The input.
        output_path: A file, or "-" for standard output.
        output_format: "csv", "tsv", "xlsx" or "jsonl". By default, the suffix of `output_path`.
        by_sentence: Writes one row for each sentence.
        language_filter: The texts that it rejects get no predictions either.
    """
    new_columns = [*(SENTENCE_COLUMNS if by_sentence else ()), *get_prediction_columns(model)]
    name_counts = Counter(name.strip().lower() for name in [*table.header, *new_columns])
    if duplicates := [name for name in new_columns if name_counts[name.strip().lower()] > 1]:
        raise InputError(
            f"{table.source}: already has a column named {duplicates[0]!r}. Rename or remove it."
        )
    empty_cells = (None,) * len(new_columns)
    reader = TextReader(table, language_filter)
    # Added rows would invalidate the references of a workbook's formulas, so they go to a new workbook.
    source = dataclasses.replace(table, worksheet=None) if by_sentence else table
    with open_table_writer(output_path, [*table.header, *new_columns], output_format, source) as write_rows:
        dispatch = _dispatch_sentences if by_sentence else _dispatch_texts
        calls = (
            (rows, texts, dispatch(model, list(filter(None, texts))))
            for rows, texts in reader.iterate_chunks()
        )
        for rows, texts, text_cells in prefetch(calls, 1):
            write_rows(
                [*row, *cells]
                for row, text in zip(rows, texts, strict=True)
                for cells in (next(text_cells) if text else [empty_cells])
            )
    logger.info("Labeled %d row(s).", reader.text_count)
    reader.warn_unlabeled()


def get_prediction_columns(model: Model) -> list[str]:
    """Returns the name of each predicted column, followed by that of its probability."""
    names = model.decoder.get_output_columns()
    return [f"{PREDICTION_PREFIX}{name}{suffix}" for name in names for suffix in ("", PROBABILITY_SUFFIX)]


def _dispatch_sentences(model: Model, texts: Sequence[str | Tree]) -> Iterator[list[tuple[Any, ...]]]:
    """Like `_dispatch_texts`, with an output row for each sentence."""
    sentences = model.prepare_sentences(texts, split=True)
    strings = (text if isinstance(text, str) else detokenize(text.words) for text in sentences.texts)
    cells = _iterate_cells(model, model.dispatch_texts(sentences.trees))
    return (
        [(number, next(strings), *next(cells)) for number in range(1, sentence_count + 1)]
        for sentence_count in sentences.counts.tolist()
    )


def _dispatch_texts(model: Model, texts: Sequence[str | Tree]) -> Iterator[list[tuple[Any, ...]]]:
    """Starts the prediction. The iterator waits for it, and yields each text's rows of new cells."""
    return ([cells] for cells in _iterate_cells(model, model.dispatch_texts(texts)))


def _iterate_cells(model: Model, wait_for_result: Callable[[], Predictions]) -> Iterator[tuple[Any, ...]]:
    """Yields each text's values for `get_prediction_columns`: a class, its probability, and so on."""
    class_values = model.decoder.get_output_columns().values()
    columns = []
    decoded = wait_for_result().decode_columns()
    for values, (class_indices, probabilities) in zip(class_values, decoded, strict=True):
        columns += [np.array(values, object)[class_indices].tolist(), probabilities.round(4).tolist()]
    yield from zip(*columns, strict=True)
