"""Predicts each text's labels, and finds the sentence and clause behind each, in one forward pass."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from aspect_jax.data.tasks import NEGATIVE, NEUTRAL, Task
from aspect_jax.engine.forest import compute_offsets, concatenate_ranges
from aspect_jax.engine.prefetching import prefetch
from aspect_jax.inference.predictions import Predictions
from aspect_jax.io.progress import create_progress_bar
from aspect_jax.report.clause_words import Clauses, WordIndex, extract_phrase, find_clauses
from aspect_jax.trees.tokens import detokenize
from aspect_jax.trees.tree import Tree

if TYPE_CHECKING:
    from aspect_jax.inference.model import Model

UNRATED = 2
"""The polarity of a text that has neither an aspect nor a complaint."""

_MIN_CLAUSE_SHARE = 0.9  # Of the probability that the most probable clause gives the label.
_MIN_UNMATCHED_COMPLAINT = 0.8
_MAX_CHUNK_WORDS = 150_000
_MAX_CHUNK_PROBABILITIES = 8_000_000  # Bounds words × classes.


class Mentions(NamedTuple):
    """One entry for each label of each text, in the order of the texts. Every text has at least one.

    Attributes:
        texts: [mentions] text indices.
        aspects: [mentions] aspect indices. The aspect count stands for no aspect.
        ratings: [mentions] rating indices, or -1 with no aspect.
        polarities: [mentions] `NEGATIVE`, `NEUTRAL`, `POSITIVE` or `UNRATED`.
        confidences: [mentions] the probability that the deciding sentence has that aspect and polarity.
        sentence_numbers: [mentions] the index of the deciding sentence within its text.
        word_counts: [mentions] the length of the deciding clause.
        word_ids: [words] those clauses, concatenated, as indices of a `WordIndex`.
        phrases: [mentions] each deciding clause as a string, or None if its text is not in the sample.
        sentences: [texts] the list of each text's sentences, or None likewise.
    """

    texts: np.ndarray
    aspects: np.ndarray
    ratings: np.ndarray
    polarities: np.ndarray
    confidences: np.ndarray
    sentence_numbers: np.ndarray
    word_counts: np.ndarray
    word_ids: np.ndarray
    phrases: np.ndarray
    sentences: np.ndarray


def find_mentions(
    model: "Model", texts: Sequence[str | Tree], is_sampled: np.ndarray, index: WordIndex
) -> Mentions:
    """Labels `texts` as `Model.predict_probabilities` does. It keeps strings where `is_sampled`, [texts]."""
    calls = (
        _dispatch_chunk(model, texts[span], span.start, is_sampled[span], index)
        for span in _split_into_chunks(texts, model.task)
    )
    parts = [Mentions(*[np.empty(0, np.int32)] * 8, *[np.empty(0, object)] * 2)]
    with create_progress_bar(total=len(texts), unit=" texts") as bar:
        for wait_for_result in prefetch(calls, 1):
            parts.append(wait_for_result())
            bar.update(len(parts[-1].sentences))
    return Mentions(*map(np.concatenate, zip(*parts, strict=True)))


def get_polarities(task: Task) -> np.ndarray:
    """Returns the polarity of each rating index. A task without ratings has one, which is neutral."""
    return np.array(task.polarities or [NEUTRAL], np.int8)


def _split_into_chunks(texts: Sequence[str | Tree], task: Task) -> Iterator[slice]:
    max_words = min(_MAX_CHUNK_WORDS, _MAX_CHUNK_PROBABILITIES // math.prod(task.logit_shape))
    lengths = [len(text) // 4 + 1 if isinstance(text, str) else len(text.words) for text in texts]
    starts = np.unique(compute_offsets(np.array(lengths, int)) // max_words, return_index=True)[1].tolist()
    return map(slice, starts, [*starts[1:], len(texts)])


def _dispatch_chunk(
    model: "Model", texts: Sequence[str | Tree], first_index: int, is_sampled: np.ndarray, index: WordIndex
) -> Callable[[], Mentions]:
    sources, trees, sentence_counts = model.prepare_sentences(texts)
    clauses, first_sentences = find_clauses(trees, index), compute_offsets(sentence_counts)
    wait_for_probabilities = model.dispatch_nodes(trees, clauses.node_mask)

    def get_sentence(sentence: int) -> str:
        return source if isinstance(source := sources[sentence], str) else detokenize(trees[sentence].words)

    def wait_for_result() -> Mentions:
        probabilities = wait_for_probabilities()
        labels = _find_labels(model, probabilities[clauses.counts.cumsum() - 1], sentence_counts)
        text_indices, aspects, ratings, polarities, confidences, sentence_indices = labels
        joint = Predictions.from_probabilities(model.task, probabilities).joint
        spans = _select_clauses(model.task, joint, clauses, aspects, polarities, sentence_indices)
        phrases, sentences = np.empty(len(spans), object), np.empty(len(texts), object)
        local_spans = spans - clauses.word_offsets[sentence_indices, None]
        for mention in np.flatnonzero(is_sampled[text_indices]).tolist():
            sentence, span = sentence_indices[mention], local_spans[mention].tolist()
            phrases[mention] = extract_phrase(get_sentence(sentence), trees[sentence].words, *span)
        for text in np.flatnonzero(is_sampled).tolist():
            start = first_sentences[text]
            sentences[text] = list(map(get_sentence, range(start, start + sentence_counts[text])))
        word_counts = spans[:, 1] - spans[:, 0]
        return Mentions(
            *(first_index + text_indices, aspects, ratings, polarities, confidences),
            sentence_indices - first_sentences[text_indices],
            word_counts,
            clauses.word_ids[concatenate_ranges(spans[:, 0], word_counts)],
            phrases,
            sentences,
        )

    return wait_for_result


def _find_labels(model: "Model", roots: np.ndarray, sentence_counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns each mention's text, aspect, rating, polarity, confidence and sentence."""
    rating_polarities = get_polarities(model.task)
    mentioned, ratings = model.decoder.decode_texts(roots, sentence_counts).decode_labels()
    predictions = model.decoder.decode_texts(roots, np.ones(len(roots), int))
    joint, first_sentences = predictions.joint, compute_offsets(sentence_counts)

    # The last column is for no aspect. There the rating is that of the aspects that a sentence is nearest to.
    complaints = joint[..., rating_polarities == NEGATIVE].sum(axis=(1, 2)) / joint.sum(axis=(1, 2))
    complaints *= ~predictions.decode_labels().mentioned.any(axis=1)
    has_complaint = np.maximum.reduceat(complaints, first_sentences) >= _MIN_UNMATCHED_COMPLAINT
    polarities = np.column_stack([rating_polarities[ratings], np.where(has_complaint, NEGATIVE, UNRATED)])
    ratings = np.pad(ratings, ((0, 0), (0, 1)), constant_values=-1)
    texts, aspects = np.column_stack([mentioned, has_complaint | ~mentioned.any(axis=1)]).nonzero()

    counts, polarities = sentence_counts[texts], polarities[texts, aspects]
    candidates = concatenate_ranges(first_sentences[texts], counts)
    scores = _score_labels(model.task, joint, candidates, aspects.repeat(counts), polarities.repeat(counts))
    scores = np.where(aspects.repeat(counts) == joint.shape[1], complaints[candidates], scores)
    best = _find_maxima(scores, counts)
    return texts, aspects, ratings[texts, aspects], polarities, scores[best], candidates[best]


def _select_clauses(
    task: Task,
    joint: np.ndarray,
    clauses: Clauses,
    aspects: np.ndarray,
    polarities: np.ndarray,
    sentences: np.ndarray,
) -> np.ndarray:
    """Returns the span, [mentions, 2], of the shortest clause that has each label on its own."""
    counts = clauses.counts[sentences]
    candidates = concatenate_ranges(compute_offsets(clauses.counts)[sentences], counts)
    scores = _score_labels(task, joint, candidates, aspects.repeat(counts), polarities.repeat(counts))
    is_deciding = scores > _MIN_CLAUSE_SHARE * scores[_find_maxima(scores, counts)].repeat(counts)
    lengths = np.diff(clauses.spans[candidates])[:, 0]
    # With no aspect every score is zero, and the whole sentence is selected.
    return clauses.spans[candidates[_find_maxima(np.where(is_deciding, 1 / lengths, -1 / lengths), counts)]]


def _score_labels(
    task: Task, joint: np.ndarray, rows: np.ndarray, aspects: np.ndarray, polarities: np.ndarray
) -> np.ndarray:
    """Returns the probability, in each of `rows` of `joint`, of an aspect with any rating of a polarity."""
    is_included = (polarities[:, None] == get_polarities(task)) & (aspects < joint.shape[1])[:, None]
    return (joint[rows, aspects.clip(max=joint.shape[1] - 1)] * is_included).sum(axis=1)


def _find_maxima(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns the index of the first maximum in each consecutive run of `counts` values.

    >>> _find_maxima(np.array([1, 5, 5, 2, 0]), np.array([3, 2])).tolist()
    [1, 3]
    """
    starts, values = compute_offsets(counts), np.nan_to_num(values)
    (maxima,) = (values == np.maximum.reduceat(values, starts).repeat(counts)).nonzero()
    return maxima[maxima.searchsorted(starts)]
