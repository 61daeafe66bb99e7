"""A dataset of trees in flat NumPy arrays, from which batches are built without a loop over nodes."""

import dataclasses
import struct
from collections.abc import Sequence
from itertools import chain

import numpy as np

from aspect_jax.trees.tree import Tree
from aspect_jax.trees.validation import validate_tree


@dataclasses.dataclass(frozen=True)
class PackedTrees:
    """Concatenated trees. A node's *id* is its index in its `Tree` plus that tree's node offset.

    Attributes:
        word_counts: [trees] leaves in each tree.
        internal_counts: [trees] internal nodes in each tree.
        word_offsets: [trees] index of each tree's first leaf among all leaves.
        internal_offsets: [trees] index of each tree's first entry in `children` and `depths`.
        children: [internal nodes, arity] child indices within their tree, as in `Tree`.
        depths: [internal nodes] distance from the root.
        heights: [trees] levels of internal nodes in each tree.
    """

    word_counts: np.ndarray
    internal_counts: np.ndarray
    word_offsets: np.ndarray
    internal_offsets: np.ndarray
    children: np.ndarray
    depths: np.ndarray
    heights: np.ndarray

    def __len__(self) -> int:
        return len(self.word_counts)

    @property
    def node_counts(self) -> np.ndarray:
        """[trees] leaves and internal nodes in each tree."""
        return self.word_counts + self.internal_counts

    def get_node_offsets(self, tree_indices: np.ndarray) -> np.ndarray:
        """Returns the id of the first node of each tree in `tree_indices`."""
        return self.word_offsets[tree_indices] + self.internal_offsets[tree_indices]

    def get_root_ids(self, tree_indices: np.ndarray) -> np.ndarray:
        """Returns the id of the root of each tree in `tree_indices`."""
        node_counts = self.word_counts[tree_indices] + self.internal_counts[tree_indices]
        return self.get_node_offsets(tree_indices) + node_counts - 1

    def compute_node_depths(self) -> np.ndarray:
        """Returns the distance from the root, [nodes], of every node by id, leaves included."""
        depths = np.zeros(self.node_counts.sum(), np.int32)
        offsets = compute_offsets(self.node_counts).repeat(self.internal_counts)
        depths[self.children + offsets[:, None]] = self.depths[:, None] + 1
        return depths


def pack_trees(trees: Sequence[Tree]) -> PackedTrees:
    """Validates and concatenates `trees`. Compiled code relies on this check, and has no bounds checks.

    Raises:
        ValueError: A tree is malformed. See `validate_tree`.
    """
    try:
        return _pack_valid_trees(trees)
    except (AttributeError, TypeError, ValueError, struct.error):
        for tree in trees:  # The vectorized checks detect a defect; this slower pass names it.
            validate_tree(tree)
        raise


def count_words(trees: Sequence[Tree]) -> np.ndarray:
    """Returns the number of words, [trees], in each tree."""
    return np.array([len(tree.words) for tree in trees], np.int64)


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Returns the exclusive cumulative sum of `lengths`."""
    return lengths.cumsum() - lengths


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenates `range(start, start + length)` over `starts` and `lengths`.

    >>> concatenate_ranges(np.array([10, 0]), np.array([2, 3])).tolist()
    [10, 11, 0, 1, 2]
    """
    return (starts - compute_offsets(lengths)).repeat(lengths) + np.arange(lengths.sum())


def _pack_valid_trees(trees: Sequence[Tree]) -> PackedTrees:
    word_counts = count_words(trees)
    internal_counts = word_counts - 1
    lefts, rights = [tree.left for tree in trees], [tree.right for tree in trees]
    if not list(map(len, lefts)) == list(map(len, rights)) == internal_counts.tolist():
        raise ValueError("A tree has the wrong number of internal nodes.")
    if any(tree.labels is not None and len(tree.labels) != 2 * len(tree.left) + 1 for tree in trees):
        raise ValueError("A tree has the wrong number of labels.")
    # `struct` rejects a float, which NumPy would truncate. NumPy is slow along a last axis of two.
    buffer = struct.pack(f"{2 * internal_counts.sum()}i", *chain(*lefts, *rights))
    children = np.frombuffer(buffer, np.int32).reshape(2, -1).T
    word_offsets, internal_offsets = compute_offsets(word_counts), compute_offsets(internal_counts)
    parents = _find_parents(children, word_counts, internal_counts)
    depths = compute_depths(parents)
    heights = np.zeros(len(trees), np.int32)
    heights[word_counts > 1] = np.maximum.reduceat(depths, internal_offsets[word_counts > 1]) + 1
    return PackedTrees(
        word_counts, internal_counts, word_offsets, internal_offsets, children, depths, heights
    )


def _find_parents(children: np.ndarray, word_counts: np.ndarray, internal_counts: np.ndarray) -> np.ndarray:
    """Returns each internal node's parent as an index into `children`. A root is its own parent."""
    node_counts = word_counts + internal_counts
    node_offsets = compute_offsets(node_counts).repeat(internal_counts)
    indices = np.arange(len(children), dtype=np.int32)
    internal_ids = word_counts.cumsum().repeat(internal_counts) + indices
    parents = np.full(node_counts.sum(), -1, np.int32)
    for child_indices in children.T:
        child_ids = child_indices + node_offsets
        if child_indices.min(initial=0) < 0 or (child_ids >= internal_ids).any():
            raise ValueError("A child does not precede its parent.")
        parents[child_ids] = indices
    if np.count_nonzero(parents < 0) != len(word_counts):
        raise ValueError("A node has several parents.")
    parents = parents[internal_ids]
    return np.where(parents < 0, indices, parents)


def compute_depths(parents: np.ndarray) -> np.ndarray:
    """Returns each node's distance from a root, which is its own parent, in log(height) passes."""
    ancestors, depths = parents, (parents != np.arange(len(parents))).astype(np.int32)
    while (ancestor_depths := depths.take(ancestors)).any():
        depths += ancestor_depths
        ancestors = ancestors.take(ancestors)
    return depths
