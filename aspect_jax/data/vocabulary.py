"""Maps the words of the training set to row indices of the embedding table."""

from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Self

import numpy as np

from aspect_jax.trees.tokens import normalize_token
from aspect_jax.trees.tree import Tree

_OUT_OF_VOCABULARY = -1
_MAX_EXTRA_CACHE_ENTRIES = 1 << 18


class _TokenIndexCache(dict[str, int]):
    """Caches the index of each unnormalized token, so that most lookups skip `normalize_token`.

    Prediction looks up every token. On SST a lookup takes about 60 ns here, 85 ns with `functools.lru_cache`
    and 560 ns with `cachetools.cached`.
    """

    def __init__(self, words: Sequence[str]):
        self._word_indices = {word: index for index, word in enumerate(words)}

    def __missing__(self, token: str) -> int:
        if len(self) > len(self._word_indices) + _MAX_EXTRA_CACHE_ENTRIES:
            self.clear()
        index = self[token] = self._word_indices.get(normalize_token(token), _OUT_OF_VOCABULARY)
        return index


class Vocabulary:
    """A mapping from tokens to indices.

    Attributes:
        words: The normalized words, in index order.
    """

    def __init__(self, words: Iterable[str]):
        self.words = list(words)
        self._token_indices = _TokenIndexCache(self.words)

    @classmethod
    def fit(cls, trees: Iterable[Tree]) -> Self:
        """Returns the vocabulary of the distinct normalized tokens of `trees`, in sorted order."""
        return cls(sorted(set(map(normalize_token, set(_iterate_tokens(trees))))))

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, trees: Iterable[Tree]) -> tuple[np.ndarray, list[str]]:
        """Converts tokens to indices.

        Args:
            trees: The trees, whose tokens are concatenated in order.

        Returns:
            `[token_count]` int32 indices, and the distinct out-of-vocabulary tokens, unnormalized.
            Out-of-vocabulary token `i` has index `len(self) + i`.
        """
        tokens = list(_iterate_tokens(trees))
        indices = np.fromiter(map(self._token_indices.__getitem__, tokens), np.int32, len(tokens))
        (unknown_positions,) = (indices == _OUT_OF_VOCABULARY).nonzero()
        unknown_indices: dict[str, int] = {}
        vocabulary_size = len(self)
        indices[unknown_positions] = [
            unknown_indices.setdefault(tokens[position], vocabulary_size + len(unknown_indices))
            for position in unknown_positions.tolist()
        ]
        return indices, list(unknown_indices)


def _iterate_tokens(trees: Iterable[Tree]) -> Iterable[str]:
    return chain.from_iterable(map(itemgetter(0), trees))
