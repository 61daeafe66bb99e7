"""Labels more texts with the predictions of a model that has seen few labels."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from ml_collections import ConfigDict

from aspect_jax.config import changed
from aspect_jax.data.examples import Example
from aspect_jax.inference.model import Model, hash_examples
from aspect_jax.inference.predictions import Predictions
from aspect_jax.labeling.unlabeled import Review, sample_sentences

# The most text that gets model-made labels, which bounds the time.
_MAX_SENTENCE_COUNT, _MAX_CHARACTER_COUNT = 3000, 170_000
_KEPT_SHARE = 0.75
_WEAK_EPOCHS = 2


def sample_for_labeling(reviews: Iterable[Review], seed: int, split: bool = True) -> list[Review]:
    """Returns as many random sentences of `reviews` as are worth labeling with a model."""
    sample = sample_sentences(reviews, _MAX_SENTENCE_COUNT, seed, split)
    return list(compress(sample, np.cumsum([len(text) for text, _ in sample]) <= _MAX_CHARACTER_COUNT))


def create_weak_config(config: ConfigDict) -> ConfigDict:
    """Returns the config for model-made labels. With more epochs, a transformer would learn their errors."""
    return changed(
        config, {"train.epochs": min(config.train.epochs, _WEAK_EPOCHS)} if config.encoder.name else {}
    )


def predict_examples(
    teachers: Sequence[Model], texts: Sequence[str], labeled: Sequence[Example], seed: int
) -> list[Example]:
    """Returns the most certain sentences of `texts`, outside `labeled`, with the mean prediction."""
    sample = sample_for_labeling(map(Review, texts), seed, teachers[0].preprocessor.splits_reviews)
    examples = [Example(text, ()) for text, _ in sample]
    examples = list(compress(examples, ~np.isin(hash_examples(examples), hash_examples(labeled))))
    if not examples:
        return []
    parts = [teacher.predict_probabilities([example.text for example in examples]) for teacher in teachers]
    task = teachers[0].task
    predictions = Predictions(
        task, *(np.mean(arrays, axis=0) for arrays in list(zip(*parts, strict=True))[1:])
    )
    confidence = np.min([probabilities for _, probabilities in predictions.decode_columns()], axis=0)
    label_lists = predictions.decode_labels().to_label_lists(task)
    examples = [
        Example(example.text, tuple(labels)) for example, labels in zip(examples, label_lists, strict=True)
    ]
    return select_confident(examples, confidence)


def select_confident(examples: Sequence[Example], confidence: np.ndarray) -> list[Example]:
    """Keeps the most confident of the examples with each set of labels, so that none becomes rarer."""
    keys = np.unique([repr(example.labels) for example in examples], return_inverse=True)[1]
    is_kept = np.zeros(len(examples), bool)
    for key in range(keys.max() + 1):
        is_kept[keys == key] = confidence[keys == key] >= np.quantile(
            confidence[keys == key], 1 - _KEPT_SHARE
        )
    return list(compress(examples, is_kept))
