"""Indexes the words of a report's sentences, and finds the tree nodes that are whole clauses."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from aspect_jax.engine.forest import compute_offsets, count_words
from aspect_jax.trees.clauses import is_contrast_word, is_separator
from aspect_jax.trees.tokens import normalize_token
from aspect_jax.trees.tree import Tree

_FUNCTION_WORD_TEXT = """a an the this these those my our your his her its their i me we us you he him she it
    they them there here is am are was were be been being 's 're 'm 've 'll 'd has have had having do does did
    will would can could should may might must ca wo and or nor as at by for from in into of on to with about
    than then also just even some any all both each other another such one get got gets now again out up
    after before during like only ever still because if when which who where since unless until that what how
    very too so really quite pretty extremely more most rather always absolutely bit much many
    no not n't t s don didn doesn isn wasn weren aren couldn wouldn dont didnt wasnt cant
    的 了 是 也 和 在 我 は が を に の と も"""
_FUNCTION_WORDS = frozenset(_FUNCTION_WORD_TEXT.split())
_MIN_CONTENT_WORDS = 2  # "The food," does not say why it is a complaint.
_MAX_CACHED_WORDS = 100


class WordIndex(dict[str, int]):
    """Maps each token to the index of its normalized form, and adds the forms that it lacks.

    Attributes:
        words: The normalized forms, in index order.
        is_content: For each, whether it is neither punctuation nor an English function word.
        starts_clause: Whether a clause starts at it.
        ends_clause: Whether a clause starts after it.
    """

    def __init__(self) -> None:
        self.words: dict[str, int] = {}
        self.is_content, self.starts_clause, self.ends_clause = bytearray(), bytearray(), bytearray()

    def __missing__(self, token: str) -> int:
        if (word := normalize_token(token)) not in self.words:
            self.words[word] = len(self.words)
            self.starts_clause.append(is_contrast := is_contrast_word(word))
            self.ends_clause.append(is_separator(word))
            self.is_content.append(word[0].isalpha() and not is_contrast and word not in _FUNCTION_WORDS)
        index = self[token] = self.words[word]
        return index


class Clauses(NamedTuple):
    """The roots of some trees, and their nodes that start and end at punctuation or a contrast word.

    Attributes:
        word_ids: [words] of all trees, from a `WordIndex`.
        word_offsets: [trees] the index of each tree's first word.
        node_mask: [nodes] of all trees, whether each is a clause.
        spans: [clauses, 2] their ranges in `word_ids`.
        counts: [trees] clauses in each tree. The last is its root.
    """

    word_ids: np.ndarray
    word_offsets: np.ndarray
    node_mask: np.ndarray
    spans: np.ndarray
    counts: np.ndarray


def find_clauses(trees: Sequence[Tree], index: WordIndex) -> Clauses:
    """Returns the clauses of `trees`, and adds their words to `index`."""
    word_counts = count_words(trees)
    word_offsets, node_counts = compute_offsets(word_counts), 2 * word_counts - 1
    tokens = chain.from_iterable(tree.words for tree in trees)
    word_ids = np.fromiter(map(index.__getitem__, tokens), np.int32, word_counts.sum())
    is_content, starts_clause, ends_clause = (
        np.array(flags, bool)[word_ids]
        for flags in (index.is_content, index.starts_clause, index.ends_clause)
    )
    is_boundary = np.append(starts_clause, True) | np.append(False, ends_clause)
    is_boundary[word_offsets] = True
    spans = np.frombuffer(b"".join(map(_get_span_bytes, trees)), np.int32).reshape(-1, 2)
    starts, stops = spans.T + word_offsets.repeat(node_counts)
    content_before = np.append(0, is_content.cumsum())
    is_clause = is_boundary[starts] & is_boundary[stops]
    is_clause &= content_before[stops] - content_before[starts] >= _MIN_CONTENT_WORDS
    is_clause[node_counts.cumsum() - 1] = True
    (nodes,) = is_clause.nonzero()
    counts = np.diff(nodes.searchsorted(node_counts.cumsum()), prepend=0)
    return Clauses(word_ids, word_offsets, is_clause, np.column_stack([starts[nodes], stops[nodes]]), counts)


def extract_phrase(sentence: str, words: Sequence[str], start: int, stop: int) -> str:
    """Returns `words[start:stop]` as `sentence` spells them, without a leading contrast word or punctuation.

    >>> extract_phrase("Nice, but it wasn't  hot.", "Nice , but it was n't hot .".split(), 2, 8)
    "it wasn't  hot"
    """
    while start < stop - 1 and (is_contrast_word(words[start]) or is_separator(words[start])):
        start += 1
    while start < stop - 1 and is_separator(words[stop - 1]):
        stop -= 1
    first_character = position = 0
    for index, word in enumerate(words[:stop]):
        if (position := sentence.find(word, position)) < 0:  # A custom tree can respell its words.
            return sentence
        first_character = position if index == start else first_character
        position += len(word)
    return sentence[first_character:position]


def _get_span_bytes(tree: Tree) -> bytes:
    compute = _compute_span_bytes_cached if len(tree.words) <= _MAX_CACHED_WORDS else _compute_span_bytes
    return compute(tree.left, tree.right)


def _compute_span_bytes(left: tuple[int, ...], right: tuple[int, ...]) -> bytes:
    spans = Tree(("",) * (len(left) + 1), left, right).get_spans()
    return np.fromiter(chain.from_iterable(spans), np.int32).tobytes()


_compute_span_bytes_cached = lru_cache(maxsize=1 << 15)(_compute_span_bytes)  # Most shapes recur.
