"""Chooses the sentences whose labels would teach a model the most, and writes them to a sheet."""

__lazy_modules__ = ["sklearn.cluster"]

import logging
import warnings
from collections.abc import Iterable, Sequence
from itertools import batched, compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from aspect_jax.data.examples import Example
from aspect_jax.data.tables.annotation_sheet import check_sheet_destination, write_annotation_sheet
from aspect_jax.errors import InputError, format_option
from aspect_jax.inference.model import Model, hash_examples
from aspect_jax.inference.predictions import Predictions
from aspect_jax.io.progress import create_progress_bar
from aspect_jax.labeling.unlabeled import Review, sample_sentences
from aspect_jax.trees.tree import get_root_mask

logger = logging.getLogger(__name__)

RANDOM_SHARE = 0.25
_MIN_POOL_SIZE = 4000
_COVERAGE_SHARE = 0.3  # Of the uncertain sentences. It is divided evenly among the aspects.
_CANDIDATES_PER_CLUSTER = 6
_CHUNK_SIZE = 512


class Selection(NamedTuple):
    """Sentences in random order, the model's predictions for them, and which were drawn at random."""

    texts: list[str]
    predictions: Predictions
    is_random: np.ndarray


def annotate(model: Model, reviews: Iterable[Review], path: str | Path, count: int, seed: int) -> None:
    """Writes `select_sentences` to the new workbook `path`, with the model's guesses."""
    check_sheet_destination(path)
    texts, predictions, is_random = select_sentences(model, reviews, count, seed)
    columns = model.decoder.get_output_columns()
    guesses = [
        [values[index] for index in indices.tolist()]
        for values, (indices, _) in zip(columns.values(), predictions.decode_columns(), strict=True)
    ]
    choices = {name: [value for value in values if value is not None] for name, values in columns.items()}
    rows: Any = zip(texts, zip(*guesses, strict=True), is_random.tolist(), strict=True)
    write_annotation_sheet(path, choices, list(rows))
    logger.info("%s has %d sentences; %d of them are a random sample.", path, len(texts), is_random.sum())


def select_sentences(model: Model, reviews: Iterable[Review], count: int, seed: int) -> Selection:
    """Picks `count` sentences that `model` has no labels for: some at random, and the rest as uncertain."""
    if count < 1:
        raise InputError(f"{format_option('count')} must be at least 1, not {count}.")
    pool_size = max(_MIN_POOL_SIZE, 4 * count) + len(model.train_text_hashes)
    sample = sample_sentences(reviews, pool_size, seed, model.preprocessor.splits_reviews)
    is_new = ~np.isin(hash_examples([Example(text, ()) for text, _ in sample]), model.train_text_hashes)
    texts = [text for text, _ in compress(sample, is_new)][: pool_size - len(model.train_text_hashes)]
    if not texts:
        raise InputError("The model was trained on the labels of every sentence, so none is left to label.")
    predictions, vectors = _predict_with_vectors(model, texts)
    random_count = round(RANDOM_SHARE * count) if count < len(texts) else len(texts)
    uncertain_indices = random_count + _select_uncertain(
        predictions.select(slice(random_count, None)), vectors[random_count:], count - random_count
    )
    indices = np.random.default_rng(seed).permutation(np.r_[:random_count, uncertain_indices])
    return Selection([texts[index] for index in indices], predictions.select(indices), indices < random_count)


def _predict_with_vectors(model: Model, texts: Sequence[str]) -> tuple[Predictions, np.ndarray]:
    """Also returns each root's hidden vector, [texts, features]."""
    parts, root_vectors = [], []
    with create_progress_bar(total=len(texts), unit=" sentences") as bar:
        for chunk in batched(texts, _CHUNK_SIZE):
            trees = model.prepare_sentences(chunk, split=False).trees
            predictions, vectors = model.predict_nodes(trees)
            is_root = get_root_mask(trees)
            parts.append(predictions.select(is_root))
            root_vectors.append(vectors[is_root])
            bar.update(len(chunk))
    return Predictions.concatenate(parts), np.concatenate(root_vectors)


def _select_uncertain(predictions: Predictions, vectors: np.ndarray, count: int) -> np.ndarray:
    """Returns `count` indices: a few for each aspect, and then the most uncertain of each cluster."""
    if count >= len(vectors):
        return np.arange(len(vectors))
    expected_errors = np.sum([1 - probabilities for _, probabilities in predictions.decode_columns()], axis=0)
    is_available, aspect_count = np.ones(len(vectors), bool), predictions.mention.shape[1]
    for step in range(min(count, max(aspect_count, round(_COVERAGE_SHARE * count)))):
        # The square favors a sure mention, since a rare aspect would otherwise get only false ones.
        values = predictions.mention[:, step % aspect_count] ** 2 * (expected_errors + 1e-3)
        is_available[np.where(is_available, values, -1).argmax()] = False
    cluster_count = count - np.count_nonzero(~is_available)
    order = np.argsort(-expected_errors, kind="stable")
    if len(candidates := order[is_available[order]][: _CANDIDATES_PER_CLUSTER * cluster_count]):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Equal vectors.
            clusters = KMeans(cluster_count, random_state=0).fit_predict(vectors[candidates])
        is_first = np.isin(np.arange(len(clusters)), np.unique(clusters, return_index=True)[1])
        is_available[candidates[np.argsort(~is_first, kind="stable")[:cluster_count]]] = False
    return np.flatnonzero(~is_available)
