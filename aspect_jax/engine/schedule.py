"""Assigns internal nodes to rows. The scan computes one row in each step.

Nodes are grouped across a batch as in Avati and Chen, "Fast Tree-Structured RNTN". Many batches
are scheduled in one call, and the only Python loop is over levels.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from aspect_jax.engine.forest import PackedTrees, concatenate_ranges

if TYPE_CHECKING:
    from aspect_jax.engine.rooted_forest import PackedRootedTrees

type Array = np.ndarray | jax.Array
type Forest = PackedTrees | PackedRootedTrees

PADDING = -1
"""Marks an absent tree, node or row in an index array."""

BY_LEVEL = 0
"""The `row_width` setting that puts all nodes of one depth in one row."""


class ScheduleShape(NamedTuple):
    """The static sizes of a batch. Each distinct value is compiled once.

    Attributes:
        internal_count: Slots for internal nodes. Leaves get as many, and one more for each tree.
        row_count: The maximum number of rows.
        row_width: The maximum number of nodes in a row.
        by_level: Each row is one level, so `row_width` must hold the widest level.
        leaf_count: Slots for the leaves of `RootedTree`s, whose number is unrelated to `internal_count`.
    """

    internal_count: int
    row_count: int
    row_width: int
    by_level: bool
    leaf_count: int = 0


class BatchedTrees(NamedTuple):
    """The non-padding entries of a [batches, trees] array of tree indices, in row-major order.

    Attributes:
        batch_indices: The batch of each tree.
        positions: Its position in that batch.
        tree_indices: Its index in the `PackedTrees`.
        word_counts: Its number of leaves.
        internal_counts: Its number of internal nodes.
    """

    batch_indices: np.ndarray
    positions: np.ndarray
    tree_indices: np.ndarray
    word_counts: np.ndarray
    internal_counts: np.ndarray


def select_trees(packed: Forest, tree_indices: np.ndarray) -> BatchedTrees:
    """Lists the trees in `tree_indices`, [batches, trees], which may contain `PADDING`."""
    batch_indices, positions = (tree_indices != PADDING).nonzero()
    selected = tree_indices[batch_indices, positions]
    return BatchedTrees(
        batch_indices, positions, selected, packed.word_counts[selected], packed.internal_counts[selected]
    )


def compute_required_sizes(packed: Forest, tree_indices: np.ndarray, row_width: int) -> np.ndarray:
    """Computes sizes that are guaranteed to hold each batch.

    Args:
        packed: The dataset.
        tree_indices: [batches, trees] indices into `packed`, or `PADDING`.
        row_width: Nodes in a row, or `BY_LEVEL`.

    Returns:
        [batches, 3]: the `internal_count`, `row_count` and `row_width` of a `ScheduleShape`.
    """
    batch_count, heights = len(tree_indices), _compute_batch_heights(packed, tree_indices)
    internal_counts = np.where(tree_indices == PADDING, 0, packed.internal_counts[tree_indices]).sum(axis=1)
    if row_width != BY_LEVEL:
        row_counts = heights + internal_counts // row_width
        return np.column_stack([internal_counts, row_counts, np.full(batch_count, row_width)])
    trees = select_trees(packed, tree_indices)
    nodes = concatenate_ranges(packed.internal_offsets[trees.tree_indices], trees.internal_counts)
    level_count = max(heights.max(), 1)
    levels = trees.batch_indices.repeat(trees.internal_counts) * level_count + packed.depths[nodes]
    level_widths = np.bincount(levels, minlength=batch_count * level_count).reshape(-1, level_count)
    return np.column_stack([internal_counts, heights, level_widths.max(axis=1)])


def assign_level_rows(
    packed: PackedTrees, tree_indices: np.ndarray, node_batches: np.ndarray, depths: np.ndarray
) -> np.ndarray:
    """Returns each internal node's row within its batch, with one row for each level, deepest first."""
    return _compute_batch_heights(packed, tree_indices)[node_batches] - 1 - depths


def assign_fixed_width_rows(
    nodes: np.ndarray, children: np.ndarray, depths: np.ndarray, first_rows: np.ndarray, shape: ScheduleShape
) -> np.ndarray:
    """Gives each internal node, deepest first, the earliest row after its children's that is not full.

    This is Hu's algorithm, which needs the fewest rows: at most height + internal nodes // width.

    Args:
        nodes: [internal nodes] ascending indices among all nodes, leaves included.
        children: [arity, internal nodes] indices of the same kind.
        depths: [internal nodes] distance from the root.
        first_rows: [internal nodes] the first row of the node's batch. Rows are numbered across batches.
        shape: Its `row_count` must suffice for every batch, so that none overflows into the next.

    Returns:
        [internal nodes] row indices.
    """
    order = argsort_stable(shape.row_count - depths, shape.row_count)
    next_rows = np.zeros(nodes.max(initial=0) + 1, np.int64)
    # Shifted by one, so that the cumulative sum at r counts the free slots before row r.
    free_counts = np.full(first_rows.max(initial=0) + shape.row_count + 1, shape.row_width)
    free_counts[0] = last_reachable = 0
    nodes, children, first_rows = nodes[order], children.take(order, axis=1), first_rows[order]
    level_stops = np.bincount(depths)[::-1].cumsum().tolist()
    for level in map(slice, [0, *level_stops], level_stops):
        earliest = first_rows[level]
        for child in children:
            earliest = np.maximum(earliest, next_rows[child[level]])
        queue = argsort_stable(earliest, len(free_counts))
        earliest, ranks = earliest[queue], np.arange(len(queue))
        # Summing only the rows that this level can reach keeps the time linear on a chain.
        first_reachable, last_reachable = earliest[0], max(last_reachable, earliest[-1]) + len(queue)
        free_before = free_counts[first_reachable : last_reachable + 1].cumsum()
        free_slots = np.maximum.accumulate(free_before[earliest - first_reachable] - ranks) + ranks
        level_next_rows = first_reachable + free_before.searchsorted(free_slots, side="right")
        next_rows[nodes[level][queue]] = level_next_rows
        np.subtract.at(free_counts, level_next_rows, 1)
    rows = np.empty_like(first_rows)
    rows[order] = next_rows[nodes] - 1
    return rows


def order_rows(
    rows: np.ndarray, node_batches: np.ndarray, leading_shape: Sequence[int], row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Lays out each batch's internal nodes row after row.

    Args:
        rows: [internal nodes] row indices, numbered across batches.
        node_batches: [internal nodes] the ascending batch of each node.
        leading_shape: The axes over batches.
        row_count: The rows of one batch.

    Returns:
        Each node's index within its batch, and `row_starts`, [*leading_shape, row_count].
    """
    batch_count = math.prod(leading_shape)
    row_sizes = np.bincount(rows, minlength=batch_count * row_count).reshape(*leading_shape, -1)
    ranks = np.empty_like(rows)
    ranks[argsort_stable(rows, row_sizes.size)] = rank_within_groups(node_batches, batch_count)
    return ranks, np.where(row_sizes > 0, row_sizes.cumsum(axis=-1) - row_sizes, PADDING).astype(np.int32)


def scatter_padded(
    leading_shape: Sequence[int], sizes: Sequence[int], fill: int, indices: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Returns an int32 array, [*leading_shape, *sizes], with `values` at the flat `indices`."""
    array = np.full(math.prod(leading_shape) * math.prod(sizes), fill, np.int32)
    array[indices] = values
    return array.reshape(*leading_shape, *sizes)


def rank_within_groups(groups: np.ndarray, group_count: int) -> np.ndarray:
    """Returns each item's rank within its group, for sorted `groups` below `group_count`."""
    return np.arange(len(groups)) - groups.searchsorted(np.arange(group_count))[groups]


def argsort_stable(keys: np.ndarray, max_key: int) -> np.ndarray:
    """Narrows the dtype first: NumPy uses radix sort up to 16 bits, which is several times faster."""
    return keys.astype(np.min_scalar_type(max_key)).argsort(kind="stable")


def _compute_batch_heights(packed: Forest, tree_indices: np.ndarray) -> np.ndarray:
    return np.where(tree_indices == PADDING, 0, packed.heights[tree_indices]).max(axis=1)
