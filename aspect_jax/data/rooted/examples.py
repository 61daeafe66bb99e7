"""The examples and the task of a dataset of `RootedTree`s."""

import dataclasses
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from aspect_jax.errors import InputError
from aspect_jax.limits import check_class_count
from aspect_jax.trees.rooted import RootedTree

type TreeTuples = Sequence[Sequence[RootedTree]]

REGRESSION, CLASSIFICATION = ROOTED_TASKS = ("regression", "classification")
_SUPPORT_POINT_COUNT = 5


class RootedExample(NamedTuple):
    """One tree or a pair of trees, and its class or real-valued target."""

    trees: tuple[RootedTree, ...]
    target: Any


@dataclasses.dataclass(frozen=True)
class RootedTask:
    """What a model predicts. The repr is part of a checkpoint's data hash.

    Attributes:
        name: "regression" or "classification".
        classes: The class names. For regression, evenly spaced numbers: a prediction is their mean under the
            model's distribution, as in Tai et al., so it stays within the range of the training targets.
        tree_count: The trees in an example: 1 or 2.
    """

    name: str
    classes: tuple[Any, ...]
    tree_count: int

    def encode_targets(self, examples: Sequence[RootedExample]) -> np.ndarray:
        """Returns each target's distribution over the classes, [examples, classes]."""
        targets, identity = (
            [example.target for example in examples],
            np.eye(len(self.classes), dtype=np.float32),
        )
        if self.name == CLASSIFICATION:
            indices = {name: index for index, name in enumerate(self.classes)}
            return identity[[indices[str(target)] for target in targets]]
        return np.column_stack([np.interp(targets, self.classes, row) for row in identity]).astype(np.float32)

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        """Returns the class name or the number, [examples], for `probabilities`, [examples, classes]."""
        classes = np.array(self.classes)
        return probabilities @ classes if self.name == REGRESSION else classes[probabilities.argmax(axis=1)]

    def check_trees(self, tree_tuples: Sequence[Any]) -> None:
        """Raises `InputError` unless each item has `tree_count` trees whose tokens are strings or None."""
        for index, trees in enumerate(tree_tuples):
            is_tuple = isinstance(trees, tuple | list) and len(trees) == self.tree_count
            if not (is_tuple and all(isinstance(tree, RootedTree) for tree in trees)):
                raise InputError(
                    f"Example {index} must be a tuple of {self.tree_count} RootedTree object(s)."
                )
            if not all(isinstance(token, str | None) for tree in trees for token in set(tree.tokens)):
                raise InputError(f"Example {index} has a token that is neither a string nor None.")


def get_token_lists(examples: TreeTuples) -> list[Any]:
    """Returns the tokens of every tree, in the form that `Vocabulary` reads."""
    return [([token or "" for token in tree.tokens],) for trees in examples for tree in trees]


def fit_rooted_task(name: str, splits: Sequence[Sequence[RootedExample]]) -> RootedTask:
    """Validates the examples of `splits`, and creates the task whose classes are those of the first one."""
    if not (train := splits[0]):
        raise InputError("There are no training examples.")
    examples = [example for split in splits for example in split]
    if not all(isinstance(example, RootedExample) for example in examples):
        raise InputError(f"The task {name!r} needs RootedExample objects.")
    if name == CLASSIFICATION:
        classes: tuple[Any, ...] = tuple(sorted({str(example.target) for example in train}))
        check_class_count(len(classes), "rating", "The training targets")
    else:
        for example in examples:
            if not (isinstance(example.target, Real) and math.isfinite(example.target)):
                raise InputError(f"The regression target {example.target!r} is not a finite number.")
        targets = [example.target for example in train]
        classes = tuple(np.linspace(min(targets), max(targets), _SUPPORT_POINT_COUNT).tolist())
    if len(set(classes)) < 2:
        raise InputError(f"Every training target is {classes[0]!r}; expected at least two values.")
    task = RootedTask(
        name, classes, 2 if isinstance(train[0].trees, tuple | list) and train[0].trees[1:] else 1
    )
    task.check_trees([example.trees for example in examples])
    return task
