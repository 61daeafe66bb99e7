"""Converts the estimator's `X` and labels to model inputs and training splits."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from aspect_jax.data.examples import Example, Splits
from aspect_jax.data.python_labels import PythonLabels
from aspect_jax.data.ratings import to_label_name, to_rating_class
from aspect_jax.data.splits import hash_text, split_train_dev
from aspect_jax.errors import InputError
from aspect_jax.labeling.unlabeled import Review
from aspect_jax.trees.tokens import detokenize, has_words
from aspect_jax.trees.tree import Tree
from aspect_jax.trees.validation import check_field_types

logger = logging.getLogger(__name__)

type Texts = Iterable[str | Tree]

_EMPTY_TREE = Tree(("",), (), ())


def to_model_inputs(texts: Texts) -> list[str | Tree]:
    """A missing or wordless text becomes one unknown word, like an empty document in scikit-learn."""
    shape = getattr(texts, "shape", None)
    if shape and shape[1:] == (1,) and hasattr(texts, "__array__"):
        texts = np.asarray(texts, object)[:, 0]
    elif isinstance(texts, str | Tree | Mapping) or not np.iterable(texts) or (shape and shape[1:]):
        description = type(texts).__name__ + (f" of shape {shape}" if shape else "")
        raise InputError(f"X must be a list, or one column, of texts or trees; got {description}.")
    inputs: list[str | Tree] = []
    for index, text in enumerate(texts):
        if not isinstance(text, str | Tree) and to_label_name(text) is not None:
            raise InputError(f"X[{index}] is a {type(text).__name__}, not a text or a tree.")
        is_usable = isinstance(text, Tree) or (isinstance(text, str) and has_words(text))
        inputs.append(text if is_usable else _EMPTY_TREE)
    return inputs


def create_examples(texts: Texts, labels: PythonLabels) -> list[Example]:
    """Pairs each item of `texts` with its labels."""
    inputs = to_model_inputs(texts)
    if len(inputs) != len(labels.labels_per_text):
        raise InputError(f"X has {len(inputs)} texts, but y has {len(labels.labels_per_text)} labels.")
    check_field_types(text for text in inputs if isinstance(text, Tree))
    return [
        Example(" ".join(text.words), text_labels, text)
        if isinstance(text, Tree)
        else Example(text, text_labels)
        for text, text_labels in zip(inputs, labels.labels_per_text, strict=True)
    ]


def to_reviews(texts: Texts, stars: Iterable[Any] | None = None) -> list[Review]:
    """Pairs each text that has words with its item of `stars`."""
    inputs = to_model_inputs(texts)
    levels = (
        [None] * len(inputs)
        if stars is None
        else list(map(to_rating_class, np.ravel(np.array(stars, object))))
    )
    if len(levels) != len(inputs):
        raise InputError(f"X has {len(inputs)} texts, but stars has {len(levels)} values.")
    return [
        Review(text if isinstance(text, str) else detokenize(text.words), level)
        for text, level in zip(inputs, levels, strict=True)
        if text is not _EMPTY_TREE
    ]


def create_usable_examples(texts: Texts, labels: PythonLabels) -> list[Example]:
    """Like `create_examples`, without the texts that have no words or lack a required label."""
    examples = create_examples(texts, labels)
    usable = [
        example
        for example in examples
        if example.tree is not _EMPTY_TREE and (example.labels or labels.task == "multi")
    ]
    if len(usable) < len(examples):
        logger.warning("Skipped %d text(s) with no words or no label.", len(examples) - len(usable))
    return usable


def create_splits(examples: Sequence[Example]) -> Splits:
    """Holds out about a tenth of `examples` as dev, such that train has every label."""
    train, held_out = split_train_dev(examples)
    train_labels = {label for example in train for label in example.labels}
    # Selecting by hash also moves a text's duplicates, so that no text is in both splits.
    moved_hashes = {hash_text(item.text) for item in held_out if not train_labels.issuperset(item.labels)}
    dev: list[Example] = []
    for example in held_out:
        (train if hash_text(example.text) in moved_hashes else dev).append(example)
    return Splits(train, dev, [])
