"""Selects the nodes of the training trees that have a target."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from aspect_jax.data.examples import Example
from aspect_jax.data.tasks import Task
from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.engine.forest import PackedTrees, pack_trees
from aspect_jax.engine.sampler import Chunk
from aspect_jax.engine.schedule import PADDING
from aspect_jax.errors import InputError
from aspect_jax.trees.builders import TreeBuilder
from aspect_jax.trees.tokens import detokenize
from aspect_jax.trees.tree import UNLABELED, Tree
from aspect_jax.trees.validation import sort_leaves

logger = logging.getLogger(__name__)


class TrainingSet(NamedTuple):
    """The arrays that training samples from.

    Attributes:
        trees: The training trees.
        token_ids: [leaves] the vocabulary index of each leaf.
        targets: [nodes, heads] class indices if `every_node`, and otherwise [trees, heads].
        every_node: Nodes other than roots have targets too.
    """

    trees: PackedTrees
    token_ids: np.ndarray
    targets: np.ndarray
    every_node: bool

    def gather_targets(self, chunk: Chunk) -> np.ndarray:
        """Returns [steps, shards, slots or trees, heads] targets, with `UNLABELED` in padding."""
        return gather_targets(self.targets, chunk.trees.node_ids if self.every_node else chunk.tree_indices)


def gather_targets(targets: np.ndarray, indices: Any) -> np.ndarray:
    """Returns the rows of `targets` at `indices`, with `UNLABELED` where an index is `PADDING`."""
    rows = targets.take(indices, axis=0).astype(np.int32)  # LLVM can abort on 16-bit vectors.
    return np.where(indices[..., None] == PADDING, UNLABELED, rows)


def build_training_set(
    task: Task, examples: Sequence[Example], trees: Sequence[Tree], vocabulary: Vocabulary, supervision: str
) -> TrainingSet:
    """Encodes `examples`, which have `trees`, under `supervision`: "root", "all" or "replicate"."""
    trees, packed, targets = encode_supervision(task, examples, trees, supervision)
    return TrainingSet(packed, vocabulary.encode(trees)[0], targets, every_node=supervision != "root")


def encode_supervision(
    task: Task, examples: Sequence[Example], trees: Sequence[Tree], supervision: str
) -> tuple[list[Tree], PackedTrees, np.ndarray]:
    """Returns the trees to train on, also packed, and their targets. See `build_training_set`."""
    example_indices, targets = task.encode_targets(examples)
    if supervision == "all":
        _check_phrase_labels(task.name, examples)
    else:
        if unused_count := len(examples) - len(np.unique(example_indices)):
            logger.warning(
                "%d training text(s) have no label for the task %s, and are skipped.",
                unused_count,
                task.name,
            )
        trees = [trees[index] for index in example_indices.tolist()]
    packed = pack_trees(trees)
    if supervision == "all":
        root_targets, targets = targets, encode_phrase_targets(task, trees)[:, None]
        targets[packed.get_root_ids(example_indices)] = root_targets
    elif supervision == "replicate":
        targets = _replicate_root_targets(packed, targets)
    return list(trees), packed, targets


def add_raw_copies(examples: Sequence[Example], build_trees: TreeBuilder) -> list[Example]:
    """Appends a copy of each example that has a tree, rebuilt from raw text. Shared phrases keep labels."""
    parsed = [(example, example.tree) for example in examples if example.tree]
    raw_trees = build_trees([detokenize(tree.words) for _, tree in parsed])
    copies = []
    for (example, tree), raw_tree in zip(parsed, raw_trees, strict=True):
        if tree.labels:
            tree, raw_tree = sort_leaves(tree), sort_leaves(raw_tree)
            labels = dict(zip(_hash_phrases(tree), tree.labels or (), strict=True))
            raw_labels = tuple(labels.get(phrase, UNLABELED) for phrase in _hash_phrases(raw_tree))
            raw_tree = raw_tree._replace(labels=raw_labels)
        copies.append(example._replace(tree=raw_tree))
    return [*examples, *copies]


def encode_phrase_targets(task: Task, trees: Sequence[Tree]) -> np.ndarray:
    """Returns each node's rating, [nodes], as a class index of `task`, or `UNLABELED`."""
    labels = chain.from_iterable(tree.labels or [UNLABELED] * (tree.root + 1) for tree in trees)
    try:
        values, value_indices = np.unique(np.fromiter(labels, int), return_inverse=True)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"Invalid tree labels: expected integers ({error}).") from error
    classes = {rating: index for index, rating in enumerate(task.ratings)}
    return np.array([classes.get(str(value), UNLABELED) for value in values], np.int16)[value_indices]


def _check_phrase_labels(task_name: str, examples: Sequence[Example]) -> None:
    """Rejects `supervision=all` where it would silently equal `root`."""
    phrase_labels = (example.tree.labels[:-1] for example in examples if example.tree and example.tree.labels)
    if all(label == UNLABELED for label in chain.from_iterable(phrase_labels)):
        raise InputError("supervision=all needs trees with phrase labels, but the training data has none.")
    if task_name != "rating":
        raise InputError(f"supervision=all needs task=rating, not {task_name}: phrase labels are ratings.")


def _hash_phrases(tree: Tree) -> Iterator[int]:
    """Returns hashes, since the phrases of a long chain would not fit in memory."""
    return (hash(tree.words[start:stop]) for start, stop in tree.get_spans())


def _replicate_root_targets(packed: PackedTrees, targets: np.ndarray) -> np.ndarray:
    """Copies each root's target to the top log2(depth) layers of its tree (Lakkaraju et al., 2014).

    The depth is the tree's number of layers. The logarithm is rounded down, and the root always counts.
    """
    layer_counts = np.log2(packed.heights + 1).astype(int).clip(min=1)
    is_labeled = packed.compute_node_depths() < layer_counts.repeat(packed.node_counts)
    return np.where(is_labeled[:, None], targets.repeat(packed.node_counts, axis=0), UNLABELED)
