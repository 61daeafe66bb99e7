from functools import cache
from itertools import product

import numpy as np
import pytest

from aspect_jax.config import changed, default_config
from aspect_jax.data.examples import Example, Label, Splits
from aspect_jax.data.tasks import Task
from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.inference.decoding import LabelDecoder
from aspect_jax.inference.predictions import Predictions
from aspect_jax.inference.preprocessing import TextPreprocessor
from aspect_jax.training.loop import train

ASPECT_BY_NOUN = {"soup": "food", "bread": "food", "waiter": "service", "host": "service"}
RATING_BY_ADJECTIVE = {"great": "positive", "lovely": "positive", "awful": "negative", "poor": "negative"}
TEMPLATES = ("The {} was {}.", "{1} {0}", "We thought the {} was {} today.", "Honestly, {1} {0}!")


@pytest.fixture(scope="session")
def get_trained_model():
    """Returns a cached function from a task name to a small model trained on that task."""
    examples = [
        Example(
            template.format(noun, adjective), (Label(ASPECT_BY_NOUN[noun], RATING_BY_ADJECTIVE[adjective]),)
        )
        for template, noun, adjective in product(TEMPLATES, ASPECT_BY_NOUN, RATING_BY_ADJECTIVE)
    ]

    @cache
    def train_model(task):
        config = changed(default_config("rnn"), {"task": task, "model.dropout": 0.0, "train.epochs": 25})
        return train(config, splits=Splits(examples, [], [])).model

    return train_model


class KeywordModel:
    """A fake `multi` model, which has only the `Model` members that the report package may use.

    A span mentions each aspect whose name is one of its words. Its rating is the worst if it contains
    "bad", and otherwise the best.
    """

    def __init__(self, aspects, ratings=()):
        self.task = Task("multi", tuple(aspects), tuple(ratings))
        self.decoder, self.has_model_made_labels = LabelDecoder(self.task, False, {}, {}), False
        self.prepare_sentences = TextPreprocessor(Vocabulary(()), None, "clause", True).prepare_sentences

    def predict_probabilities(self, texts):
        return self._predict_spans([tree.words for tree in self.prepare_sentences(texts).trees])

    def predict_nodes(self, trees):
        spans = [tree.words[start:stop] for tree in trees for start, stop in tree.get_spans()]
        return self._predict_spans(spans), None

    def dispatch_nodes(self, trees, is_selected):
        predictions = self.predict_nodes(trees)[0]
        joint = predictions._replace(mention=predictions.mention.clip(min=0.01)).joint
        return lambda: np.concatenate([1 - joint.sum(axis=2, keepdims=True), joint], axis=2)[is_selected]

    def embed_words(self, words):
        """Different words get orthogonal vectors."""
        return np.eye(len(words), dtype=np.float32)

    def _predict_spans(self, spans):
        mention = np.array([[0.9 * (name in words) for name in self.task.aspects] for words in spans])
        rating = np.eye(self.task.grid_shape[1])[[0 if "bad" in words else -1 for words in spans]]
        return Predictions(self.task, mention, rating[:, None].repeat(mention.shape[1], axis=1))


@pytest.fixture(scope="session")
def create_keyword_model():
    return KeywordModel
