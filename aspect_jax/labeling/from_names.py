"""Trains a model with no labels: pretrained models label the user's sentences for it."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from aspect_jax.config import DEFAULT_VECTORS, FEW_LABELS_ENCODER
from aspect_jax.contextual.pretrained import PretrainedTransformer, load_transformer
from aspect_jax.contextual.sentiment import (
    DEFAULT_SENTIMENT_MODEL,
    SentimentClassifier,
    load_sentiment_classifier,
)
from aspect_jax.data.examples import Example, Label, Splits
from aspect_jax.data.tables.columns import format_names
from aspect_jax.data.tasks import NEGATIVE, Task
from aspect_jax.errors import InputError, format_option
from aspect_jax.inference.languages import create_encoder_filter, describe_unreadable
from aspect_jax.inference.model import hash_examples
from aspect_jax.inference.preprocessing import TreeFunction
from aspect_jax.labeling.aspect_matching import match_aspects
from aspect_jax.labeling.clause_rating import rate_clauses
from aspect_jax.labeling.embedded_corpus import EmbeddedCorpus
from aspect_jax.labeling.self_training import create_weak_config, sample_for_labeling, select_confident
from aspect_jax.labeling.unlabeled import Review
from aspect_jax.training.loop import TrainingResult, train
from aspect_jax.training.preparation import check_training_config
from aspect_jax.trees.tokens import tokenize

logger = logging.getLogger(__name__)

RATINGS = ("negative", "neutral", "positive")
_MARGIN_SCALE = 10  # From an aspect's margin to log odds.


def train_from_names(
    config: ConfigDict,
    reviews: Iterable[Review],
    aspects: Mapping[str, Sequence[str]],
    sentiment_model: str | None = None,
    workdir: str | Path | None = None,
    trees: TreeFunction | None = None,
) -> TrainingResult:
    """Trains a `multi` model on model-made labels. Its metrics have no scores.

    Args:
        config: As in `train`.
        reviews: The user's texts, with their stars if they have any.
        aspects: From `parse_aspects`.
        sentiment_model: A directory or a Hugging Face name; by default, `DEFAULT_SENTIMENT_MODEL`.
        workdir: As in `train`.
        trees: As in `train`.
    """
    check_training_config(config)
    if config.task not in ("auto", "multi"):
        raise InputError(f"{format_option('aspects')} trains the task 'multi', not {config.task!r}.")
    # The matcher needs vectors whose cosine is a similarity in meaning, on the scale of MiniLM's.
    encoder = DEFAULT_VECTORS if config.encoder.name in ("", FEW_LABELS_ENCODER) else config.encoder.name
    transformer = load_transformer(encoder)
    sample = sample_for_labeling(_remove_unreadable(reviews, transformer), config.seed)
    classifier = load_sentiment_classifier(sentiment_model or DEFAULT_SENTIMENT_MODEL)
    examples = create_weak_examples(sample, aspects, transformer, classifier)
    del classifier, transformer
    task = Task("multi", tuple(aspects), RATINGS)
    model, metrics = train(create_weak_config(config), workdir, Splits(examples, [], []), trees, task=task)
    return TrainingResult(dataclasses.replace(model, train_text_hashes=hash_examples([])), metrics)


def create_weak_examples(
    sentences: Sequence[Review],
    aspects: Mapping[str, Sequence[str]],
    transformer: PretrainedTransformer,
    classifier: SentimentClassifier,
) -> list[Example]:
    """Labels `sentences`, and returns those with the most certain labels."""
    logger.info("Labeling %d sentences with pretrained models.", len(sentences))
    corpus = EmbeddedCorpus([tokenize(text) for text, _ in sentences], transformer)
    names, (margins, word_indices) = list(aspects), match_aspects(corpus, aspects)
    _log_matches(names, np.count_nonzero(margins > 0, axis=0))
    sentence_indices, aspect_indices = np.nonzero(margins > 0)
    polarities, rating_confidences = rate_clauses(
        corpus, classifier, sentence_indices, word_indices[margins > 0], [stars for _, stars in sentences]
    )
    confidence = _MARGIN_SCALE * np.abs(margins).min(axis=1)
    np.minimum.at(confidence, sentence_indices, rating_confidences)
    labels: list[list[Label]] = [[] for _ in sentences]
    for index, aspect_index, polarity in zip(sentence_indices, aspect_indices, polarities, strict=True):
        labels[index].append(Label(names[aspect_index], RATINGS[polarity - NEGATIVE]))
    examples = [Example(text, tuple(items)) for (text, _), items in zip(sentences, labels, strict=True)]
    return select_confident(examples, confidence)


def _remove_unreadable(reviews: Iterable[Review], transformer: PretrainedTransformer) -> Iterator[Review]:
    """Their labels would be arbitrary, and would add their language to `Model.languages`."""
    language_filter = create_encoder_filter(transformer.tokenizer.definition)
    counts: Counter[str] = Counter()
    for review in reviews:
        if language := language_filter and language_filter.find_unreadable_language(review.text):
            counts[language] += 1
        else:
            yield review
    if counts:
        logger.warning("%s Also set %s.", describe_unreadable(counts), format_option("sentiment_model"))


def _log_matches(names: Sequence[str], counts: np.ndarray) -> None:
    if not counts.any():
        raise InputError(
            f"No sentence matches {format_names(names)}. Give example words that the reviews use, as in "
            "'room=bed,bathroom'."
        )
    logger.info("Sentences for each aspect: %s.", ", ".join(map("{} {}".format, names, counts)))
    if unmatched := list(compress(names, counts == 0)):
        logger.warning(
            "No sentence matches %s. Give example words that the reviews use.", format_names(unmatched)
        )
