"""Reads reviews that have no aspect labels, and samples their sentences."""

import heapq
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from aspect_jax.data.options import ReadOptions
from aspect_jax.data.ratings import to_rating_class
from aspect_jax.data.splits import get_duplicate_key, hash_text
from aspect_jax.data.tables.columns import find_column
from aspect_jax.data.tables.layouts import NO_COLUMN
from aspect_jax.data.tables.reader import open_table
from aspect_jax.errors import InputError
from aspect_jax.trees.repair import repair_text
from aspect_jax.trees.tokens import has_words, split_sentences

logger = logging.getLogger(__name__)

_MAX_SENTENCE_CHARACTERS = 5000


class Review(NamedTuple):
    """A text, and the overall rating of the review that it is from, on any scale."""

    text: str
    stars: str | None = None


def iterate_reviews(
    path: str | Path,
    options: ReadOptions,
    default_columns: Mapping[str, str] = {},
    *,
    has_stars: bool = False,
) -> Iterator[Review]:
    """Yields the rows of a table that have a text. With `has_stars`, it reads any rating column too."""
    with open_table(path, options, default_columns) as table:
        if table.has_trees:
            raise InputError(f"{table.source}: has bracketed trees, but this command needs raw text.")
        star_column = None
        if has_stars and options.rating_column != NO_COLUMN:
            star_column = find_column(table.header, "rating", options.rating_column, table.source)
        stars_note = "" if star_column is None else f", and the stars in {table.header[star_column]!r}"
        logger.info("%s: the text is in %r%s.", table.source, table.header[table.text_column], stars_note)
        for _, cells in table.rows:
            if has_words(text := table.get_text(cells)):
                yield Review(text, None if star_column is None else to_rating_class(cells[star_column]))


def sample_sentences(reviews: Iterable[Review], count: int, seed: int, split: bool = True) -> list[Review]:
    """Returns up to `count` distinct sentences, or whole texts without `split`, in random order.

    The sample does not depend on the order of `reviews`, and at most `count` of them are in memory.

    Raises:
        InputError: No text has words.
    """

    def get_priority(review: Review, salt: str = "") -> tuple[int, str, str]:
        return hash_text(f"{salt}{seed} {review.text}"), review.text, review.stars or ""

    sentences: dict[str, Review] = {}
    # With one salt for both stages, a selected review of one sentence would also rank first as a sentence.
    for text, stars in heapq.nsmallest(count, reviews, lambda review: get_priority(review, "review ")):
        text = repair_text(text)
        for sentence in split_sentences(text) if split else [text]:
            if len(sentence) <= _MAX_SENTENCE_CHARACTERS and (key := get_duplicate_key(sentence)):
                sentences.setdefault(key, Review(sentence.strip(), stars))
    if not sentences:
        raise InputError(
            f"Found no sentence that has words and at most {_MAX_SENTENCE_CHARACTERS:,} characters."
        )
    return heapq.nsmallest(count, sentences.values(), get_priority)
