"""Rates clauses that have no labels, from a sentiment model, the built-in statements and any stars."""

__lazy_modules__ = ["sklearn.linear_model"]

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from aspect_jax.contextual.sentiment import SentimentClassifier
from aspect_jax.contextual.word_vectors import normalize_vectors
from aspect_jax.data.tasks import NEGATIVE, NEUTRAL, POSITIVE
from aspect_jax.io.progress import create_progress_bar
from aspect_jax.labeling.embedded_corpus import EmbeddedCorpus
from aspect_jax.training.lexicon import read_statements
from aspect_jax.trees.clauses import find_clause_starts
from aspect_jax.trees.tokens import tokenize

_LOG_ODDS_SCALE = 0.4  # Sentiment models are overconfident outside their training domain.
_LOG_ODDS_BIAS = 0.8  # They also tend to call a factual clause negative, which would be a false complaint.
_MIN_NEUTRAL_PROBABILITY, _MAX_NEUTRAL_LOG_ODDS = 0.35, 6
_NEUTRAL_CONFIDENCE_SCALE = 5  # From a probability to the range of the other confidences.
_STAR_SMOOTHING = 10
_CHUNK_SIZE = 256


class ClauseRatings(NamedTuple):
    """The polarity of each clause, [clauses], and its confidence on the scale of log odds."""

    polarities: np.ndarray
    confidences: np.ndarray


def rate_clauses(
    corpus: EmbeddedCorpus,
    classifier: SentimentClassifier,
    sentence_indices: np.ndarray,
    word_indices: np.ndarray,
    stars: Sequence[str | None],
) -> ClauseRatings:
    """Rates the clause around each of some words.

    Args:
        corpus: The sentences.
        classifier: Tells praise from criticism.
        sentence_indices: [clauses] the sentence of each word.
        word_indices: [clauses] its index in that sentence.
        stars: The overall rating of each sentence's review.
    """
    clauses, vectors = [], []
    for sentence_index, word_index in zip(sentence_indices.tolist(), word_indices.tolist(), strict=True):
        words = corpus.sentences[sentence_index]
        bounds = [*find_clause_starts(words), len(words)]
        stop_index = np.searchsorted(bounds, word_index, side="right")
        span = slice(bounds[stop_index - 1], bounds[stop_index])
        clauses.append(tuple(words[span]))
        vectors.append(corpus.vectors[corpus.starts[sentence_index] :][span].mean(axis=0))
    raw_log_odds = _compute_log_odds(classifier, clauses)
    log_odds = _LOG_ODDS_SCALE * raw_log_odds + _LOG_ODDS_BIAS
    log_odds += _compute_star_log_odds([stars[index] for index in sentence_indices.tolist()], log_odds > 0)
    neutrality = _compute_neutral_probabilities(corpus, np.array(vectors))
    is_neutral = (neutrality > _MIN_NEUTRAL_PROBABILITY) & (np.abs(raw_log_odds) < _MAX_NEUTRAL_LOG_ODDS)
    return ClauseRatings(
        np.where(is_neutral, NEUTRAL, np.where(log_odds > 0, POSITIVE, NEGATIVE)),
        np.where(is_neutral, _NEUTRAL_CONFIDENCE_SCALE * neutrality, np.abs(log_odds)),
    )


def _compute_log_odds(classifier: SentimentClassifier, clauses: Sequence[tuple[str, ...]]) -> np.ndarray:
    values = dict.fromkeys(clauses, 0.0)
    with create_progress_bar(desc="Rating", total=len(values), unit=" clauses") as bar:
        for chunk in batched(list(values), _CHUNK_SIZE):
            values.update(zip(chunk, classifier.compute_log_odds(chunk), strict=True))
            bar.update(len(chunk))
    return np.array([values[clause] for clause in clauses])


def _compute_star_log_odds(stars: Sequence[str | None], is_positive: np.ndarray) -> np.ndarray:
    """Returns how much likelier praise is at each clause's star level than overall, so any scale works."""
    levels = np.unique([level or "" for level in stars], return_inverse=True)[1]
    overall = (is_positive.sum() + 1) / (len(is_positive) + 2)
    shares = (np.bincount(levels, is_positive) + _STAR_SMOOTHING * overall) / (
        np.bincount(levels) + _STAR_SMOOTHING
    )
    return logit(shares[levels]) - logit(overall)


def _compute_neutral_probabilities(corpus: EmbeddedCorpus, vectors: np.ndarray) -> np.ndarray:
    """Most sentiment models have no neutral class, so a regression learns one from the statements."""
    texts, polarities = zip(*read_statements(), strict=True)
    features = normalize_vectors(corpus.embed_phrases(list(map(tokenize, texts))))
    regression = LogisticRegression().fit(features, polarities)
    return regression.predict_proba(normalize_vectors(vectors))[:, list(regression.classes_).index(NEUTRAL)]
