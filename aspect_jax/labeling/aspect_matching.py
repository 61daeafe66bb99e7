"""Finds the sentences that mention each aspect, given only its name and some example words."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from aspect_jax.contextual.word_vectors import normalize_vectors
from aspect_jax.labeling.embedded_corpus import EmbeddedCorpus
from aspect_jax.training.lexicon import split_name
from aspect_jax.trees.tokens import tokenize

_CATCH_ALL_NAME = re.compile(r"^others?$|\bmisc(ellaneous)?\b", re.I)
_ISOLATED_WEIGHT = 2  # A phrase on its own counts as this many occurrences in the corpus.
_THRESHOLD = 0.36
_MIN_LITERAL_SCORE = _THRESHOLD + 0.05
_RIDGE_PENALTY = 0.012
_MIN_RIDGE_SIZE = 1000  # With fewer sentences the penalty stays, or the regression would memorize them.
_ITERATION_COUNT = 6


class AspectMatches(NamedTuple):
    """For each sentence and aspect, [sentences, aspects]:

    Attributes:
        margins: Positive if the sentence mentions the aspect. The magnitude is the confidence.
        word_indices: The index in the sentence of the word that is closest to the aspect.
    """

    margins: np.ndarray
    word_indices: np.ndarray


def match_aspects(corpus: EmbeddedCorpus, aspects: Mapping[str, Sequence[str]]) -> AspectMatches:
    """Matches words to aspects, and then lets a regression on whole sentences extend the matches.

    A sentence that has an aspect's name or example always matches it. An aspect named "other" or
    "miscellaneous" gets the sentences that match no other aspect.

    Args:
        corpus: The sentences.
        aspects: Maps each name to its example words or phrases.
    """
    similarities, is_literal = _compute_word_similarities(corpus, aspects)
    similarities = np.where(is_literal, similarities.clip(min=_MIN_LITERAL_SCORE), similarities)
    min_scores = np.where(np.maximum.reduceat(is_literal, corpus.starts), _MIN_LITERAL_SCORE, -np.inf)
    word_scores = np.maximum.reduceat(similarities, corpus.starts).clip(min=0)
    is_catch_all = np.array([len(aspects) > 1 and bool(_CATCH_ALL_NAME.search(name)) for name in aspects])

    def compute_margins(scores: np.ndarray) -> np.ndarray:
        margins = np.maximum(scores, min_scores) - _THRESHOLD
        best_margins = np.where(is_catch_all, -1, margins).max(axis=1, keepdims=True)
        return np.where(is_catch_all, -best_margins, margins)

    # The penalty leaves only what many sentences share, such as the dish names around "meal".
    means = np.add.reduceat(corpus.vectors, corpus.starts) / corpus.word_counts[:, None]
    features = normalize_vectors(means - means.mean(axis=0))
    features -= features.mean(axis=0)
    gram = features.T @ features + _RIDGE_PENALTY * max(len(features), _MIN_RIDGE_SIZE) * np.eye(
        features.shape[1]
    )
    projection, margins = np.linalg.solve(gram, features.T), compute_margins(word_scores)
    for _ in range(_ITERATION_COUNT):
        margins = compute_margins(word_scores + features @ (projection @ (margins > 0)))
    word_indices = [part.argmax(axis=0) for part in np.split(similarities, corpus.starts[1:])]
    return AspectMatches(margins, np.array(word_indices))


def _compute_word_similarities(
    corpus: EmbeddedCorpus, aspects: Mapping[str, Sequence[str]]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns two [words, aspects] arrays.

    The first has cosines, for content words and the aspect of the nearest example, and otherwise -1. The
    second says whether the aspect's name or one of its examples starts at the word.
    """
    groups = [
        [split_name(name), *(tokenize(text.lower()) for text in texts)] for name, texts in aspects.items()
    ]
    phrases = [phrase for group in groups for phrase in group]
    is_start = np.array([_find_occurrences(corpus, phrase) for phrase in phrases])
    occurrence_sums = np.array(
        [_sum_occurrences(corpus, mask, len(phrase)) for mask, phrase in zip(is_start, phrases, strict=True)]
    )
    phrase_vectors = normalize_vectors(occurrence_sums + _ISOLATED_WEIGHT * corpus.embed_phrases(phrases))
    owners = np.arange(len(groups)).repeat(list(map(len, groups)))[:, None] == np.arange(len(groups))
    word_vectors = normalize_vectors(corpus.vectors)
    is_nearest = owners[(word_vectors @ phrase_vectors.T).argmax(axis=1)]
    similarities = word_vectors @ normalize_vectors(owners.T @ phrase_vectors).T
    return np.where(is_nearest & corpus.is_content[:, None], similarities, -1), is_start.T @ owners


def _find_occurrences(corpus: EmbeddedCorpus, phrase: Sequence[str]) -> np.ndarray:
    """Returns whether `phrase` or its plural starts at each word."""
    is_start = np.ones(len(corpus.words), bool)
    for offset, word in enumerate(phrase):
        is_start &= np.roll((corpus.words == word) | (corpus.words == f"{word}s"), -offset)
    return is_start


def _sum_occurrences(corpus: EmbeddedCorpus, is_start: np.ndarray, length: int) -> np.ndarray:
    """Returns the sum of the mean vectors of the phrases of `length` words that start at `is_start`."""
    indices = np.flatnonzero(is_start)[:, None] + np.arange(length)
    return corpus.vectors.take(indices, axis=0, mode="wrap").mean(axis=1).sum(axis=0)
