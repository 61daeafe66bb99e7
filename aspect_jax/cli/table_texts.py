"""Reads the texts of a table in chunks, and withholds those that a model cannot label."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from aspect_jax.data.tables.reader import Table
from aspect_jax.errors import InputError
from aspect_jax.inference.languages import LanguageFilter, describe_unreadable
from aspect_jax.io.progress import create_progress_bar
from aspect_jax.trees.brackets import has_labels, parse_tree
from aspect_jax.trees.tokens import has_words
from aspect_jax.trees.tree import Tree

logger = logging.getLogger(__name__)

_MAX_CHUNK_ROWS = 8192
_MAX_CHUNK_CHARACTERS = 1 << 21


class TextReader:
    """The one source of texts for `predict` and `report`, so that both label the same rows.

    Attributes:
        text_count: The texts yielded so far.
        empty_count: The rows with no words.
        unreadable_counts: The texts that `language_filter` rejected, by language code.
    """

    def __init__(self, table: Table, language_filter: LanguageFilter | None):
        self._table, self._language_filter = table, language_filter
        self.text_count = self.empty_count = 0
        self.unreadable_counts: Counter[str] = Counter()

    def iterate_chunks(self) -> Iterator[tuple[list[list[Any]], list[str | Tree]]]:
        """Yields consecutive rows with each one's text or tree, which is "" if it gets no label."""
        table, labeled = self._table, None
        logger.info("%s: the text is in %r.", table.source, table.header[table.text_column])
        with create_progress_bar(unit=" rows") as bar:
            while numbered_rows := list(_read_chunk(table)):
                cells = [table.get_text(row) for _, row in numbered_rows]
                texts: list[str | Tree] = [cell if has_words(cell) else "" for cell in cells]
                if table.has_trees:
                    labeled = has_labels("\n".join(cells)) if labeled is None else labeled
                    texts = [
                        text and _parse_tree_cell(str(text), labeled, table.format_location(line_number))
                        for text, (line_number, _) in zip(texts, numbered_rows, strict=True)
                    ]
                self.empty_count += texts.count("")
                self._remove_unreadable(texts)
                self.text_count += len(texts) - texts.count("")
                yield [row for _, row in numbered_rows], texts
                bar.update(len(numbered_rows))

    def warn_unlabeled(self) -> None:
        """Logs how many rows got no label, and why."""
        if self.empty_count:
            logger.warning("%d row(s) have no text, so their predictions are empty.", self.empty_count)
        if self.unreadable_counts:
            logger.warning(
                "%s To label them anyway, pass --any-language.", describe_unreadable(self.unreadable_counts)
            )

    def _remove_unreadable(self, texts: list[str | Tree]) -> None:
        if self._language_filter:
            for index, language in enumerate(map(self._language_filter.find_unreadable_language, texts)):
                if language:
                    texts[index] = ""
                    self.unreadable_counts[language] += 1


def _read_chunk(table: Table) -> Iterator[tuple[int, list[Any]]]:
    character_count = 0
    for line_number, row in islice(table.rows, _MAX_CHUNK_ROWS):
        yield line_number, row
        character_count += len(table.get_text(row))
        if character_count > _MAX_CHUNK_CHARACTERS:
            return


def _parse_tree_cell(cell: str, labeled: bool, location: str) -> Tree:
    try:
        return parse_tree(cell, labeled)
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
