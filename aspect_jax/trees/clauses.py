"""Rule-based trees for raw text, which need no parser."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

from aspect_jax.errors import InputError
from aspect_jax.limits import MAX_WORDS, check_word_count
from aspect_jax.trees.binarize import ChildIndices, append_balanced_subtree, build_balanced_children
from aspect_jax.trees.tokens import tokenize
from aspect_jax.trees.tree import Tree

# The level of a boundary between two words. Higher levels split closer to the root.
_PHRASE_LEVEL, _CLAUSE_LEVEL, _SENTENCE_LEVEL = 1, 2, 3

_SENTENCE_TERMINATORS = [
    *".。！？।؟",
    *("".join(characters) for length in range(1, 6) for characters in product("!?", repeat=length)),
]
_PHRASE_SEPARATORS = [*",;:-–—…，、；：،", "--", "---", "..", "...", "...."]
_CONTRAST_WORDS = [
    *("but", "although", "though", "however", "yet", "whereas", "while"),
    *("except", "despite", "nevertheless", "nonetheless"),
]
_BOUNDARY_LEVELS = {
    **dict.fromkeys(_SENTENCE_TERMINATORS, _SENTENCE_LEVEL),
    **dict.fromkeys(_PHRASE_SEPARATORS, _PHRASE_LEVEL),
    **{form: _CLAUSE_LEVEL for word in _CONTRAST_WORDS for form in (word, word.title(), word.upper())},
}
_CLOSING_PUNCTUATION = frozenset([*")]”’」』）", "''"])
_MAX_CACHED_WORDS = 100


def build_clause_tree(text: str) -> Tree:
    """Splits after sentence terminators, then before contrast words, then after commas and dashes.

    The segments at each level, and the words in each segment, are merged as balanced trees.

    >>> build_clause_tree("Great food but slow").get_spans()[4:]
    [(0, 2), (2, 4), (0, 4)]

    Args:
        text: Raw text with 1 to `MAX_WORDS` tokens.

    Returns:
        An unlabeled tree over the tokens of `text`.
    """
    words = tokenize_and_validate(text)
    word_count = len(words)
    boundaries: dict[int, int] = {}  # Maps the index of the word after a boundary to the boundary's level.
    for index in [index for index, word in enumerate(words) if word in _BOUNDARY_LEVELS]:
        level = _BOUNDARY_LEVELS[words[index]]
        if level != _CLAUSE_LEVEL:
            index += 1
            while index < word_count and words[index] in _CLOSING_PUNCTUATION:
                index += 1
        # A final punctuation token does not form a separate segment.
        if 0 < index < word_count - 1 or (index == word_count - 1 > 0 and words[-1][0].isalnum()):
            boundaries[index] = max(level, boundaries.get(index, 0))
    merge_segments = _merge_segments_cached if word_count <= _MAX_CACHED_WORDS else _merge_segments
    return Tree(words, *merge_segments((*boundaries.items(), (word_count, _SENTENCE_LEVEL))))


def is_contrast_word(word: str) -> bool:
    """Returns whether a clause starts at `word`, as at "but"."""
    return _BOUNDARY_LEVELS.get(word) == _CLAUSE_LEVEL


def is_separator(word: str) -> bool:
    """Returns whether `word` is punctuation that ends a phrase or a sentence."""
    return _BOUNDARY_LEVELS.get(word) in (_PHRASE_LEVEL, _SENTENCE_LEVEL)


def find_clause_starts(words: Sequence[str]) -> list[int]:
    """Returns the index of the first word of each clause that a contrast word sets apart.

    >>> find_clause_starts("Although slow , it works but squeaks".split())
    [0, 3, 5]
    """
    starts = [index for index, word in enumerate(words) if is_contrast_word(word)]
    if starts[:1] == [0] and "," in words[2:-1]:
        starts.append(words.index(",", 2) + 1)
    return sorted({0, *starts})


def build_balanced_tree(text: str) -> Tree:
    """Splits each span at its midpoint, regardless of the words.

    Args:
        text: Raw text with 1 to `MAX_WORDS` tokens.

    Returns:
        An unlabeled tree over the tokens of `text`.
    """
    words = tokenize_and_validate(text)
    return Tree(words, *build_balanced_children(len(words)))


def tokenize_and_validate(text: str) -> tuple[str, ...]:
    """Tokenizes the input of a tree builder.

    Args:
        text: Raw text.

    Returns:
        The tokens of `text`.

    Raises:
        InputError: If `text` has no tokens or more than `MAX_WORDS`.
    """
    words = tuple(tokenize(text))
    if not words:
        raise InputError(f"The text {text[:40]!r} has no words.")
    if len(words) > MAX_WORDS:
        check_word_count(len(words), f"The text starting with {text[:40]!r}")
    return words


def _merge_segments(segments: tuple[tuple[int, int], ...]) -> ChildIndices:
    """Builds the tree over consecutive segments, each given as (stop index, level of its end boundary)."""
    word_count = segments[-1][0]
    left: list[int] = []
    right: list[int] = []
    # Unmerged subtrees: the phrases of the current clause, the clauses of the current sentence, sentences.
    pending: list[list[int]] = [[], [], []]
    start = 0
    for stop, level in segments:
        node = append_balanced_subtree(range(start, stop), left, right, word_count)
        for siblings in pending[: level - 1]:
            if siblings:
                node = append_balanced_subtree([*siblings, node], left, right, word_count)
                siblings.clear()
        pending[level - 1].append(node)
        start = stop
    append_balanced_subtree(pending[-1], left, right, word_count)
    return tuple(left), tuple(right)


_merge_segments_cached = lru_cache(maxsize=1 << 15)(_merge_segments)
