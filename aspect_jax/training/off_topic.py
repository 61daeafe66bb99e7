"""Sentences about no product or service, from which a model learns that a text can have no aspect.

They are in off_topic.txt, which is model-written.
"""

__lazy_modules__ = ["sklearn.feature_extraction.text"]

from collections import Counter
from collections.abc import Sequence
from importlib import resources

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from aspect_jax.trees.tokens import tokenize
from aspect_jax.trees.tree import Tree

_MAX_DOCUMENT_FREQUENCY = 0.005


def select_off_topic_sentences(trees: Sequence[Tree]) -> list[str]:
    """Returns the sentences that have no frequent content word of `trees`, and so are not on their topic."""
    counts = Counter(word for tree in trees for word in set(map(str.lower, tree.words)))
    max_count = max(1, _MAX_DOCUMENT_FREQUENCY * len(trees))
    topic_words = {word for word, count in counts.items() if count > max_count and word.isalpha()}
    topic_words -= ENGLISH_STOP_WORDS
    sentences = (
        resources.files("aspect_jax.training").joinpath("off_topic.txt").read_text("utf-8").splitlines()
    )
    return [sentence for sentence in sentences if topic_words.isdisjoint(tokenize(sentence.lower()))]
