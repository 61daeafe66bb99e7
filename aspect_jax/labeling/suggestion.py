"""Proposes aspects: groups of similar nouns that the reviews give opinions on."""

__lazy_modules__ = ["scipy.cluster.hierarchy"]

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from aspect_jax.config import DEFAULT_VECTORS
from aspect_jax.contextual.pretrained import load_transformer
from aspect_jax.contextual.word_vectors import normalize_vectors
from aspect_jax.errors import InputError, format_option
from aspect_jax.labeling.embedded_corpus import EmbeddedCorpus
from aspect_jax.labeling.self_training import sample_for_labeling
from aspect_jax.labeling.unlabeled import Review
from aspect_jax.training.lexicon import read_adjectives
from aspect_jax.trees.tokens import tokenize

_DETERMINERS = ("the", "our", "my", "their")
_COPULAS = ("is", "was", "are", "were")
_GENERIC_NOUNS = {
    "thing",
    "things",
    "way",
    "lot",
    "bit",
    "time",
    "times",
    "day",
    "job",
    "problem",
    "best",
    "reason",
}
_MAX_NOUN_COUNT = 150
_MAX_CLUSTER_DISTANCE = 0.7
_NEIGHBOR_OFFSETS = np.array([-2, -1, 1, 2, 3])
_NEIGHBOR_WEIGHT = 1.5
_EXAMPLE_COUNT = 4


class Suggestion(NamedTuple):
    """An aspect, its example words, and the share of the sentences that have one of its words."""

    name: str
    examples: list[str]
    share: float


def suggest_aspects(
    reviews: Iterable[Review], count: int = 8, encoder: str | None = None, seed: int = 0
) -> list[Suggestion]:
    """Returns up to `count` aspects of English `reviews`, from the most rated.

    Raises:
        InputError: No noun is rated twice.
    """
    if count < 1:
        raise InputError(f"{format_option('count')} must be at least 1, not {count}.")
    sentences = [tokenize(text) for text, _ in sample_for_labeling(reviews, seed)]
    corpus = EmbeddedCorpus(sentences, load_transformer(encoder or DEFAULT_VECTORS))
    stems = _remove_plurals(corpus.words)
    opinion_counts = _count_opinions(corpus, stems)
    nouns = [noun for noun, frequency in opinion_counts.most_common(_MAX_NOUN_COUNT) if frequency > 1]
    if not nouns:
        raise InputError("Found no noun that two sentences rate. Suggestions need more reviews, in English.")
    vectors = _embed_nouns(corpus, [np.flatnonzero(stems == noun) for noun in nouns])
    cluster_ids = (
        fcluster(linkage(vectors, "average", "cosine"), _MAX_CLUSTER_DISTANCE, "distance")
        if nouns[1:]
        else [0]
    )
    clusters = defaultdict(list)
    for noun, cluster_id in zip(nouns, cluster_ids, strict=True):
        clusters[cluster_id].append(noun)
    ranked = sorted(clusters.values(), key=lambda group: -sum(opinion_counts[noun] for noun in group))
    return [
        Suggestion(
            group[0],
            group[1 : 1 + _EXAMPLE_COUNT],
            float(np.maximum.reduceat(np.isin(stems, group), corpus.starts).mean()),
        )
        for group in ranked[:count]
    ]


def _embed_nouns(corpus: EmbeddedCorpus, occurrences: Sequence[np.ndarray]) -> np.ndarray:
    """Adds each noun's vector and that of its neighbors, since "waiter" and "service" are both "slow"."""
    own, neighbors = [], []
    for indices in occurrences:
        nearby = (indices[:, None] + _NEIGHBOR_OFFSETS).ravel() % len(corpus.words)
        own.append(corpus.vectors[indices].mean(axis=0))
        neighbors.append(corpus.is_content[nearby] @ corpus.vectors[nearby])
    return normalize_vectors(np.array(own)) + _NEIGHBOR_WEIGHT * normalize_vectors(np.array(neighbors))


def _remove_plurals(words: np.ndarray) -> np.ndarray:
    """Replaces a word that ends in "s" with its singular, if the corpus has that."""
    vocabulary = set(words)
    return np.array(
        [word[:-1] if word[3:].endswith("s") and word[:-1] in vocabulary else word for word in words], object
    )


def _count_opinions(corpus: EmbeddedCorpus, stems: np.ndarray) -> Counter[str]:
    """Counts each noun's occurrences as in "the room was" and "dirty room". A noun can follow "the"."""
    adjectives = list(chain(*read_adjectives().values()))
    previous_words, next_words = np.roll(corpus.words, 1), np.roll(corpus.words, -1)
    nouns = (
        set(stems[corpus.is_content & np.isin(previous_words, _DETERMINERS)])
        - _GENERIC_NOUNS
        - set(adjectives)
    )
    ends_phrase = ~np.roll(corpus.is_content, -1)
    is_rated = np.isin(next_words, _COPULAS) | (np.isin(previous_words, adjectives) & ends_phrase)
    return Counter(stem for stem in stems[is_rated] if stem in nouns)
