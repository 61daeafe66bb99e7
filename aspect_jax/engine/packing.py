"""Packs token sequences of any lengths into rows of one length, so that a transformer computes no padding.

A *window* is a run of one tree's words that the transformer reads together. A row holds several windows,
and attention stays within each (Krell et al., 2021).
"""

import bisect
import dataclasses
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from aspect_jax.engine.forest import compute_offsets, concatenate_ranges
from aspect_jax.engine.schedule import scatter_padded


class TokenRows(NamedTuple):
    """The input of `Transformer`. A *slot* is an index into the flattened [rows, length] axes.

    Attributes:
        embeddings: [rows, length, features] each token's row of the embedding table.
        positions: [rows, length] each token's index within its window.
        window_ids: [rows, length] each token's window; -1 in padding.
        word_starts: [rows, length] for each word, the index in its row of its first token.
        word_stops: [rows, length] the index after its last token. A window's words fill its first slots.
    """

    embeddings: Any
    positions: Any
    window_ids: Any
    word_starts: Any
    word_stops: Any


@dataclasses.dataclass(frozen=True)
class Windows:
    """The subword tokens of consecutive trees.

    Attributes:
        window_counts: [trees] windows in each tree.
        token_counts: [windows] tokens in each window, special tokens included.
        word_counts: [windows] words in each window.
        token_ids: [tokens] rows of the embedding table.
        word_spans: [words, 2] each word's (start, stop) range of tokens, within its window.
        table: [vocabulary, features] the embedding table.
    """

    window_counts: np.ndarray
    token_counts: np.ndarray
    word_counts: np.ndarray
    token_ids: np.ndarray
    word_spans: np.ndarray
    table: np.ndarray

    def concatenate(self, other: "Windows") -> "Windows":
        """Returns these trees' windows followed by those of `other`, which has the same table."""
        names = [field.name for field in dataclasses.fields(self) if field.name != "table"]
        arrays = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names}
        return Windows(**arrays, table=self.table)

    @cached_property
    def lengths(self) -> np.ndarray:
        """[windows] the slots that each window needs. Words that share a token can outnumber the tokens."""
        return np.maximum(self.token_counts, self.word_counts)

    def get_window_ids(self, tree_indices: np.ndarray) -> np.ndarray:
        """Returns the indices of the windows of the trees at `tree_indices`, in order."""
        return concatenate_ranges(self._offsets[0][tree_indices], self.window_counts[tree_indices])

    def get_word_ids(self, window_ids: np.ndarray) -> np.ndarray:
        """Returns the indices of the words of the windows at `window_ids`, in order."""
        return concatenate_ranges(self._offsets[2][window_ids], self.word_counts[window_ids])

    def build_rows(
        self, window_ids: np.ndarray, slots: np.ndarray, shape: tuple[int, int]
    ) -> tuple[TokenRows, np.ndarray]:
        """Lays out some of the windows.

        Args:
            window_ids: [windows] the windows to include.
            slots: [windows] the first slot of each, from `RowPacker.add`.
            shape: (rows, length).

        Returns:
            The rows, and the slot, [words], of each word of those windows.
        """

        def scatter(indices: np.ndarray, values: np.ndarray, fill: int = 0) -> np.ndarray:
            return scatter_padded((), shape, fill, indices, values)

        token_counts, word_counts = self.token_counts[window_ids], self.word_counts[window_ids]
        token_slots, word_slots = (
            concatenate_ranges(slots, counts) for counts in (token_counts, word_counts)
        )
        token_ids = self.token_ids[concatenate_ranges(self._offsets[1][window_ids], token_counts)]
        spans = self.word_spans[self.get_word_ids(window_ids)]
        word_starts, word_stops = spans.T + (slots % shape[1]).repeat(word_counts)
        rows = TokenRows(
            self.table[scatter(token_slots, token_ids)],
            scatter(token_slots, token_slots - slots.repeat(token_counts)),
            scatter(token_slots, window_ids.repeat(token_counts), -1),
            scatter(word_slots, word_starts),
            scatter(word_slots, word_stops),
        )
        return rows, word_slots

    @cached_property
    def _offsets(self) -> list[np.ndarray]:
        return list(map(compute_offsets, (self.window_counts, self.token_counts, self.word_counts)))


class RowPacker:
    """Best-fit bin packing: a window goes into the fullest row that has room, or else into a new row."""

    def __init__(self, row_length: int):
        self.row_count, self._row_length = 0, row_length
        self._gaps: list[tuple[int, int]] = []  # The (length, first slot) of each row's free end, sorted.

    def add(self, lengths: Iterable[int], max_row_count: float = np.inf) -> list[int] | None:
        """Places windows of `lengths`, and returns their first slots.

        If they would need more than `max_row_count` rows, it places none and returns None.

        >>> RowPacker(8).add([5, 6, 2, 3])
        [0, 8, 14, 5]
        """
        gaps, row_count, slots = self._gaps.copy(), self.row_count, []
        for length in lengths:
            index = bisect.bisect_left(gaps, (length,))
            if index < len(gaps):
                free_count, slot = gaps.pop(index)
            elif row_count < max_row_count:
                free_count, slot, row_count = self._row_length, row_count * self._row_length, row_count + 1
            else:
                return None
            bisect.insort(gaps, (free_count - length, slot + length))
            slots.append(slot)
        self._gaps, self.row_count = gaps, row_count
        return slots
