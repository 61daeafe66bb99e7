"""A pretrained sentiment classifier, which rates text that has no labels."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from aspect_jax.contextual.pretrained import PretrainedTransformer, open_checkpoint
from aspect_jax.contextual.word_vectors import compute_word_vectors
from aspect_jax.data.tables.columns import format_names
from aspect_jax.engine.forest import compute_offsets
from aspect_jax.errors import InputError

DEFAULT_SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

_POSITIVE_LABEL = re.compile(r".*\bpos(itive)?|[45] stars?", re.I)
_NEGATIVE_LABEL = re.compile(r".*\bneg(ative)?|[12] stars?", re.I)


class SentimentClassifier(NamedTuple):
    """A transformer with a head of two layers on its first token.

    Attributes:
        transformer: The encoder.
        layers: The (weight, bias) of the hidden layer and of the output layer.
        has_relu: The hidden layer's activation is ReLU, and not tanh.
        polar_classes: The indices of the positive classes, and those of the negative ones.
    """

    transformer: PretrainedTransformer
    layers: list[tuple[np.ndarray, np.ndarray]]
    has_relu: bool
    polar_classes: list[list[int]]

    def compute_log_odds(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        """Returns log(P(positive) / P(negative)), [sentences]. A long sentence averages its windows."""
        config, params, tokenizer = self.transformer
        windows = tokenizer.encode(sentences)
        window_count = len(windows.token_counts)
        first_tokens = dataclasses.replace(
            windows, word_counts=np.ones(window_count, int), word_spans=np.tile([0, 1], (window_count, 1))
        )
        (hidden_weight, hidden_bias), (output_weight, output_bias) = self.layers
        hidden = compute_word_vectors(config, params, first_tokens) @ hidden_weight.T + hidden_bias
        logits = (hidden.clip(min=0) if self.has_relu else np.tanh(hidden)) @ output_weight.T + output_bias
        positive, negative = (logsumexp(logits[:, indices], axis=1) for indices in self.polar_classes)
        counts = windows.window_counts
        return np.add.reduceat(positive - negative, compute_offsets(counts)) / counts


def load_sentiment_classifier(source: str) -> SentimentClassifier:
    """Loads a sequence classifier from a directory or from Hugging Face.

    Raises:
        InputError: It cannot be loaded, or its labels are neither polarities nor one to five stars.
    """
    with open_checkpoint(source, "sentiment_model") as (transformer, settings, arrays):
        labels = {int(index): name for index, name in settings.get("id2label", {}).items()}
        polar_classes = [
            [index for index, name in labels.items() if pattern.fullmatch(name)]
            for pattern in (_POSITIVE_LABEL, _NEGATIVE_LABEL)
        ]
        if not all(polar_classes):
            raise InputError(
                f"{source}: is not a sentiment classifier. Expected labels such as 'positive' and "
                f"'negative', or '1 star' to '5 stars'; got {format_names(list(labels.values())) or 'none'}."
            )
        layers: Any = [
            tuple(arrays[f"{module}.{field}"].astype(np.float32) for field in ("weight", "bias"))
            for module in ("pooler.dense", "classifier")
        ]
        return SentimentClassifier(transformer, layers, settings["model_type"] == "distilbert", polar_classes)
