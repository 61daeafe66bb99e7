"""The record types that every reader returns.

The reprs of `Label` and `Example` are part of a checkpoint's data hash: do not rename them or their fields.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from aspect_jax.trees.tree import UNLABELED, Tree


class Label(NamedTuple):
    """An aspect and its rating. A field is None if the data does not provide it."""

    aspect: str | None
    rating: str | None


class Example(NamedTuple):
    """A text with its distinct labels.

    Attributes:
        text: The original text; for a bracketed tree, its words joined by spaces.
        labels: Empty if the text mentions no aspect, or if the root of its tree is unlabeled.
        tree: The parse tree, if the data provides one.
        group: Examples with the same group, such as the sentences of a review, go to the same split.
    """

    text: str
    labels: tuple[Label, ...]
    tree: Tree | None = None
    group: str | None = None


class Splits(NamedTuple):
    train: list[Example]
    dev: list[Example]
    test: list[Example]


def create_tree_example(tree: Tree) -> Example:
    """Returns an example for `tree`, labeled with the rating of its root if it has one."""
    rating = tree.labels[-1] if tree.labels else UNLABELED
    return Example(" ".join(tree.words), () if rating == UNLABELED else (Label(None, str(rating)),), tree)


def replace_labels(examples: list[Example], convert: Callable[[Label], Iterable[Label]]) -> list[Example]:
    """Replaces each label with the labels `convert(label)`. Examples with equal labels share the result."""
    converted = {
        labels: tuple(dict.fromkeys(new_label for label in labels for new_label in convert(label)))
        for labels in {example.labels for example in examples}
    }
    return [Example(text, converted[labels], tree, group) for text, labels, tree, group in examples]
