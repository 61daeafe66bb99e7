"""Aligns the words of trees with a transformer's subword tokens, and splits long trees into windows."""

import dataclasses
import json
import logging
import operator
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import accumulate, batched, pairwise, takewhile
from typing import Any

import numpy as np

from aspect_jax.data.embeddings import create_tokenizer
from aspect_jax.engine.packing import Windows
from aspect_jax.trees.tokens import format_tokens

logger = logging.getLogger(__name__)

_CHUNK_CACHE_SIZE = 1 << 16
_MAX_CHUNK_WORDS = 64  # Aligning a chunk takes quadratic time, and some scripts have no spaces.
_SENTENCE_TERMINATOR = re.compile(r"[.!?。！？।؟]+")
_SURROGATE = re.compile("[\ud800-\udfff]")  # It has no UTF-8 encoding, which the tokenizer needs.


@dataclasses.dataclass(frozen=True)
class SubwordTokenizer:
    """A transformer's tokenizer and its embedding table, which training does not change.

    Attributes:
        definition: The contents of tokenizer.json.
        table: [vocabulary, features] float16 embeddings.
        window_length: The most tokens in a window, special tokens included.
    """

    definition: str
    table: np.ndarray
    window_length: int

    def encode(self, sentences: Sequence[Sequence[str]]) -> Windows:
        """Tokenizes each of `sentences`, such as a tree's `words`, as the running text that they spell."""
        _, prefix, suffix = self._parsed_definition
        capacity = self.window_length - len(prefix) - len(suffix)
        window_counts, token_counts, word_counts, token_ids = [], [], [], []
        word_spans = [np.empty((0, 2), int)]
        for words in sentences:
            ids, spans = self._encode_words(words)
            word_ranges = list(_split_windows(words, spans, capacity))
            window_counts.append(len(word_ranges))
            for start, stop in word_ranges:
                first_token, last_token = spans[start, 0], spans[stop - 1, 1]
                if last_token - first_token > capacity:
                    logger.warning(
                        "The word starting with %r has %d subword tokens, so only the first %d are read.",
                        *(words[start][:40], last_token - first_token, capacity),
                    )
                window = prefix + ids[first_token:last_token][:capacity] + suffix
                token_ids += window
                token_counts.append(len(window))
                word_counts.append(stop - start)
                word_spans.append((spans[start:stop] - first_token).clip(max=capacity) + len(prefix))
        arrays = (np.array(values, int) for values in (window_counts, token_counts, word_counts, token_ids))
        return Windows(*arrays, np.concatenate(word_spans), self.table)  # type: ignore[call-arg]

    def _encode_words(self, words: Sequence[str]) -> tuple[list[int], np.ndarray]:
        """Returns the token IDs of one sentence, and each word's range, [words, 2], of them."""
        token_ids: list[int] = []
        spans = []
        for chunk_ids, chunk_spans in map(self._parsed_definition[0], _split_chunks(format_tokens(words))):
            spans += [(len(token_ids) + start, len(token_ids) + stop) for start, stop in chunk_spans]
            token_ids += chunk_ids
        return token_ids, np.array(spans, int)

    @cached_property
    def _parsed_definition(self) -> tuple[Any, list[int], list[int]]:
        """A cached `_encode_chunk`, and the special token IDs that go before and after a text."""
        # Without added tokens, "[SEP]" or "<s>" in a review is text.
        tokenizer = create_tokenizer(json.loads(self.definition) | {"added_tokens": []})
        content_ids, all_ids = tokenizer.encode("a", add_special_tokens=False).ids, tokenizer.encode("a").ids
        start = all_ids.index(content_ids[0])
        encode_chunk = lru_cache(_CHUNK_CACHE_SIZE)(partial(_encode_chunk, tokenizer))
        return encode_chunk, all_ids[:start], all_ids[start + len(content_ids) :]

    def __reduce__(self) -> tuple[Any, ...]:
        """Omits the parsed definition."""
        return type(self), (self.definition, self.table, self.window_length)


def _split_chunks(spaced_words: Sequence[str]) -> list[tuple[str, ...]]:
    """Groups the words between spaces, such as ("was", "n't", ","). No token spans two such chunks."""
    starts = [index for index, word in enumerate(spaced_words) if index == 0 or word.startswith(" ")]
    runs = (spaced_words[start:stop] for start, stop in pairwise([*starts, len(spaced_words)]))
    return [chunk for run in runs for chunk in batched(run, _MAX_CHUNK_WORDS)]


def _encode_chunk(tokenizer: Any, words: tuple[str, ...]) -> tuple[list[int], list[tuple[int, int]]]:
    """Returns the token IDs of the concatenated `words`, and the range of tokens that overlap each word.

    `tokenizers` 1.0 gives no character offsets, so the boundaries come from encoding each prefix.
    Words can share a token, as "was" and "n't" share "wasn". The range is empty for a word that the tokenizer
    discards, which then gets a zero vector.
    """
    texts = accumulate(_SURROGATE.sub("\N{REPLACEMENT CHARACTER}", word) for word in words)
    prefixes = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    token_ids, spans, start, stop = prefixes[-1], [], 0, 0
    for prefix in prefixes:
        common_count = sum(1 for _ in takewhile(bool, map(operator.eq, prefix, token_ids)))
        stop = max(stop, min(common_count + (common_count < len(prefix)), len(token_ids)))
        spans.append((start, stop))
        start = max(start, common_count)
    return token_ids, spans


def _split_windows(words: Sequence[str], spans: np.ndarray, capacity: int) -> Iterator[tuple[int, int]]:
    """Yields ranges of at most `capacity` words and tokens. They end with a sentence where one ends."""
    start = 0
    while start < len(words):
        token_limit = spans[start, 0] + capacity
        stop = start + max(1, int(spans[start : start + capacity, 1].searchsorted(token_limit, side="right")))
        if stop < len(words):
            ends = (end for end in range(stop, start, -1) if _SENTENCE_TERMINATOR.fullmatch(words[end - 1]))
            stop = next(ends, stop)
        yield start, stop
        start = stop
