"""Groups the similar clauses of each aspect and polarity into themes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from aspect_jax.contextual.word_vectors import normalize_vectors
from aspect_jax.report.mentions import Mentions

NO_THEME = -1

_MAX_THEMES = 10
_MAX_CLUSTERED = 1000  # Clustering is quadratic, so a sample gives the centers.
_MIN_LINKAGE = 0.15  # The mean cosine similarity between two clusters that are merged.
_MIN_SIMILARITY = 0.33  # Between a clause and its theme's center.
_MIN_THEME_SIZE = 2
_PRIOR_COUNT, _MAX_LOG_ODDS = 4, 2
_SHORT_CLAUSE_WORDS = 7
_CHUNK_SIZE = 10_000


class Theme(NamedTuple):
    """Similar clauses: their aspect index and polarity, a representative one, and the number of texts."""

    aspect: int
    polarity: int
    phrase: str
    text_count: int


def find_themes(
    mentions: Mentions, word_vectors: np.ndarray, polarities: tuple[int, ...]
) -> tuple[list[Theme], np.ndarray]:
    """Clusters the mentions that have one of `polarities`.

    Args:
        mentions: From `find_mentions`.
        word_vectors: [words, features], with zeros for the words to ignore.
        polarities: Those for which to find themes.

    Returns:
        The themes, largest first within an aspect and polarity, and each mention's index there or `NO_THEME`.
    """
    row_offsets = np.append(0, mentions.word_counts.cumsum())
    clause_words = sparse.csr_array(
        (np.ones(len(mentions.word_ids), np.float32), mentions.word_ids.copy(), row_offsets),
        shape=(len(mentions.texts), len(word_vectors)),
    )
    clause_words.sum_duplicates()
    # Frequent words share a direction, which would make all long clauses similar.
    frequencies = clause_words.sum(axis=0) * (is_used := word_vectors.any(axis=1))
    word_vectors = word_vectors - np.outer(
        is_used, frequencies @ word_vectors / frequencies.sum().clip(min=1)
    )
    clause_words = sparse.csr_array(clause_words.sign() * is_used)
    themes: list[Theme] = []
    theme_indices, is_sampled = np.full(len(mentions.texts), NO_THEME), mentions.phrases.astype(bool)
    for polarity in polarities:
        log_odds = _compute_log_odds(clause_words, mentions.polarities == polarity)
        # A clause represents a theme well if it is short, and states the opinion without its context.
        representativeness = mentions.confidences**2 * special.expit(clause_words @ log_odds / 2 - 1)
        representativeness *= (_SHORT_CLAUSE_WORDS / mentions.word_counts).clip(max=1) * is_sampled
        for aspect in np.unique(mentions.aspects).tolist():
            (group,) = ((mentions.aspects == aspect) & (mentions.polarities == polarity)).nonzero()
            if np.count_nonzero(is_sampled[group]) < _MIN_THEME_SIZE:
                continue
            # With no aspect, themes are about topics: the words that the aspects' clauses lack.
            has_aspect = mentions.ratings[group[0]] >= 0
            emphasis = log_odds if has_aspect else _compute_log_odds(clause_words, mentions.aspects == aspect)
            weighted_words = _weight_words(clause_words[group], emphasis)
            clusters, similarities = _cluster_clauses(weighted_words, word_vectors, is_sampled[group])
            sizes = np.bincount(clusters[clusters != NO_THEME])
            for cluster in np.argsort(-sizes, kind="stable"):
                scores = (clusters == cluster) * similarities**2 * representativeness[group]
                if sizes[cluster] >= _MIN_THEME_SIZE and scores.any():
                    theme_indices[group[clusters == cluster]] = len(themes)
                    phrase = mentions.phrases[group[scores.argmax()]]
                    themes.append(Theme(aspect, polarity, phrase, int(sizes[cluster])))
    return themes, theme_indices


def _compute_log_odds(clause_words: sparse.csr_array, is_included: np.ndarray) -> np.ndarray:
    """Returns, [words], how much more frequent each word is in the included clauses, shrunk toward zero."""
    inside, overall = is_included @ clause_words, clause_words.sum(axis=0)
    share = (inside.sum() + 1) / (overall.sum() + 2)
    return special.logit((inside + _PRIOR_COUNT * share) / (overall + _PRIOR_COUNT)) - special.logit(share)


def _weight_words(clause_words: sparse.csr_array, log_odds: np.ndarray) -> sparse.csr_array:
    """Favors words such as "slow" over "table", and over one that most clauses share, such as "service"."""
    clause_count = clause_words.shape[0]
    rarity = np.log1p(clause_count / (clause_words.sum(axis=0) + 0.02 * clause_count + 1))
    return sparse.csr_array(
        clause_words * (rarity * (1 + log_odds.clip(0, _MAX_LOG_ODDS))).astype(np.float32)
    )


def _cluster_clauses(
    clause_words: sparse.csr_array, word_vectors: np.ndarray, is_sampled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each clause's cluster or `NO_THEME`, and its similarity to the nearest center."""
    sample = np.random.default_rng(0).permutation(np.flatnonzero(is_sampled))[:_MAX_CLUSTERED]
    vectors = normalize_vectors(clause_words[sample] @ word_vectors)
    distances = squareform((1 - vectors @ vectors.T).clip(min=0), checks=False)
    labels = hierarchy.fcluster(hierarchy.linkage(distances, "average"), 1 - _MIN_LINKAGE, "distance")
    largest = np.argsort(-np.bincount(labels), kind="stable")[:_MAX_THEMES]
    centers = normalize_vectors((labels == largest[:, None]).astype(np.float32) @ vectors)
    similarities = np.concatenate(
        [
            normalize_vectors(clause_words[start : start + _CHUNK_SIZE] @ word_vectors) @ centers.T
            for start in range(0, clause_words.shape[0], _CHUNK_SIZE)
        ]
    )
    maxima = similarities.max(axis=1)
    return np.where(maxima >= _MIN_SIMILARITY, similarities.argmax(axis=1), NO_THEME), maxima
