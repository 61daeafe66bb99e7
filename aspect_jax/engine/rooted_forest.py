"""A dataset of `RootedTree`s in flat NumPy arrays, with links that give every node a fixed arity.

A node needs the sum of its children's messages. Leaves are summed before the scan. The internal children of
a node, followed by that sum, form a binary heap in which each child adds its two heap children's partial sums
to its own message. So a node reads three values, and only one node reads it, as the scan requires.
"""

import dataclasses
import functools
import reprlib
from collections.abc import Sequence
from itertools import chain

import numpy as np

from aspect_jax.engine.forest import compute_depths, compute_offsets
from aspect_jax.engine.schedule import rank_within_groups
from aspect_jax.trees.rooted import NO_PARENT, RootedTree

LINK_COUNT = 3


@dataclasses.dataclass(frozen=True)
class PackedRootedTrees:
    """Concatenated examples of one tree each, or of equally many. A node's *id* is its index among all nodes.

    Attributes:
        word_counts: [examples] nodes in each example. Every node has an input.
        internal_counts: [examples] nodes that have children.
        word_offsets: [examples] the id of each example's first node.
        internal_offsets: [examples] the index of its first internal node, among all internal nodes.
        heights: [examples] the length of the longest chain of `links`.
        root_ids: [examples] or [examples, trees] the id of each root.
        parents: [nodes] the id of each node's parent, or -1.
        positions: [nodes] each node's index among its siblings.
        is_internal: [nodes] whether the node has children.
        links: [3, internal nodes] what a node reads: the head of its children's heap, then its own two heap
            children. Each is a node's id, or -1 for none. A parent's id in a heap of its own children stands
            for the sum of its leaves.
        depths: [internal nodes] distance from the root along `links`.
    """

    word_counts: np.ndarray
    internal_counts: np.ndarray
    word_offsets: np.ndarray
    internal_offsets: np.ndarray
    heights: np.ndarray
    root_ids: np.ndarray
    parents: np.ndarray
    positions: np.ndarray
    is_internal: np.ndarray
    links: np.ndarray
    depths: np.ndarray

    def __len__(self) -> int:
        return len(self.word_counts)

    @functools.cached_property
    def max_children(self) -> int:
        """The most children of any node."""
        return int(self.positions.max(initial=-1, where=self.parents != NO_PARENT)) + 1


def pack_rooted_trees(trees: Sequence[RootedTree], group_size: int | None = None) -> PackedRootedTrees:
    """Concatenates `trees`. With `group_size`, that many consecutive trees form one example."""
    if group_size is not None and (group_size < 1 or len(trees) % group_size):
        raise ValueError(f"group_size is {group_size}; expected a divisor of the tree count, {len(trees)}.")
    for tree in trees:
        if not isinstance(tree, RootedTree):
            raise ValueError(f"Expected only RootedTree objects, got {reprlib.repr(tree)}.")
    tree_sizes = np.fromiter(map(len, trees), np.int64, len(trees))
    parents = np.fromiter(chain.from_iterable(tree.parents for tree in trees), np.int64, tree_sizes.sum())
    (root_ids,) = (parents == NO_PARENT).nonzero()
    parents += compute_offsets(tree_sizes).repeat(tree_sizes)
    parents[root_ids] = NO_PARENT
    is_internal = np.bincount(parents + 1, minlength=len(parents) + 1)[1:] > 0
    links, depths = _link_internal_nodes(parents, is_internal)

    word_counts = tree_sizes.reshape(-1, group_size or 1).sum(axis=1)
    word_offsets = compute_offsets(word_counts)
    internal_counts = np.add.reduceat(is_internal.astype(np.int64), word_offsets)
    heights = np.zeros(len(word_counts), np.int32)
    np.maximum.at(heights, np.arange(len(heights)).repeat(internal_counts), depths + 1)
    return PackedRootedTrees(
        word_counts,
        internal_counts,
        word_offsets,
        compute_offsets(internal_counts),
        heights,
        root_ids.reshape(-1, group_size) if group_size else root_ids,
        parents,
        _rank_siblings(parents),
        is_internal,
        links,
        depths,
    )


def _rank_siblings(parents: np.ndarray) -> np.ndarray:
    """Returns each item's index among the items with the same parent, or 0 for a root."""
    order, ranks = parents.argsort(kind="stable"), np.empty_like(parents)
    ranks[order] = rank_within_groups(parents[order] + 1, parents.max(initial=0) + 2)
    return np.where(parents == NO_PARENT, 0, ranks)


def _link_internal_nodes(parents: np.ndarray, is_internal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns `links` and `depths`. Except for `ids`, node indices here count only the internal nodes."""
    (ids,) = is_internal.nonzero()
    (children,) = (parents[ids] != NO_PARENT).nonzero()
    owners = (is_internal.cumsum() - 1)[parents[ids[children]]]
    ranks, heap_sizes = _rank_siblings(owners), np.bincount(owners, minlength=len(ids)) + 1
    heap_offsets = compute_offsets(heap_sizes)
    heaps = np.arange(len(ids)).repeat(heap_sizes)  # The last entry of each heap keeps its owner.
    heaps[heap_offsets[owners] + ranks] = children

    links = np.full((LINK_COUNT, len(ids)), NO_PARENT)
    links[0] = ids[heaps[heap_offsets]]
    for link in (1, 2):
        exists = (heap_indices := 2 * ranks + link) < heap_sizes[owners]
        links[link, children[exists]] = ids[heaps[(heap_offsets[owners] + heap_indices)[exists]]]
    readers = np.arange(len(ids))
    readers[children] = np.where(ranks > 0, heaps[heap_offsets[owners] + (ranks - 1) // 2], owners)
    return links, compute_depths(readers)
