"""`TreeBatch`, the index arrays that describe a batch of trees, and its construction."""

import dataclasses
from functools import partial

import jax
import numpy as np

from aspect_jax.engine import backend
from aspect_jax.engine.forest import PackedTrees, compute_offsets, concatenate_ranges
from aspect_jax.engine.schedule import (
    PADDING,
    Array,
    ScheduleShape,
    assign_fixed_width_rows,
    assign_level_rows,
    order_rows,
    rank_within_groups,
    scatter_padded,
    select_trees,
)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TreeBatch:
    """The structure of a batch of trees, as one pytree. `batch_trees` builds it.

    Every node has a *slot* in one state buffer. The leaves of all trees fill the first slots.
    Internal nodes follow from slot `leaves`, row after row. A *row* is a run of internal nodes
    whose children are all in earlier slots. All index arrays are int32.

    Attributes:
        input_indices: [leaves] each leaf's row in the flattened inputs; 0 in padding.
        children: [internal, 2] the slots of each internal node's children; 0 in padding.
        parent_edges: [slots] each node's index in `children.ravel()`; `children.size` for roots and padding.
        row_starts: [rows] each row's first index in `children`; -1 after the last row.
        root_slots: [trees] the slot of each root; 0 in padding.
        node_ids: [slots] each node's index in the concatenated trees; -1 in padding.
        tree_mask: [trees] False for a padding tree.
        word_mask: [trees, max_words] False for a padding word. None in the samplers' batches.
        node_slots: [trees, max_nodes] the slot of each node of each `Tree`; -1 in padding. Also None there.
        row_width: Static: the number of nodes that one scan step computes.
        dynamic_loop: Static: loop over only the real rows, which is faster on an accelerator.
    """

    input_indices: Array
    children: Array
    parent_edges: Array
    row_starts: Array
    root_slots: Array
    node_ids: Array
    tree_mask: Array
    word_mask: Array | None
    node_slots: Array | None
    row_width: int = dataclasses.field(metadata={"static": True})
    dynamic_loop: bool = dataclasses.field(metadata={"static": True})


def build_batches(
    packed: PackedTrees, tree_indices: np.ndarray, input_indices: np.ndarray, shape: ScheduleShape
) -> TreeBatch:
    """Builds many batches in one vectorized pass.

    Args:
        packed: The dataset.
        tree_indices: [..., trees] indices into `packed`, or `PADDING`.
        input_indices: [leaves of all batches] each leaf's input row, in the order of `tree_indices`.
        shape: Sizes that hold every batch. See `compute_required_sizes`.

    Returns:
        A `TreeBatch` whose arrays have the leading axes of `tree_indices`.
    """
    *leading_shape, tree_count = tree_indices.shape
    tree_indices = tree_indices.reshape(-1, tree_count)
    batch_count, arity = len(tree_indices), packed.children.shape[1]
    leaf_count = shape.internal_count + tree_count
    slot_count = leaf_count + shape.internal_count
    trees = select_trees(packed, tree_indices)

    # In this function a node index counts the nodes of the selected trees, concatenated.
    node_counts = trees.word_counts + trees.internal_counts
    node_offsets = compute_offsets(node_counts)
    leaf_nodes = concatenate_ranges(node_offsets, trees.word_counts)
    internal_nodes = concatenate_ranges(node_offsets + trees.word_counts, trees.internal_counts)
    packed_indices = concatenate_ranges(packed.internal_offsets[trees.tree_indices], trees.internal_counts)
    # [arity, internal nodes], since NumPy is slow along a short last axis.
    children = packed.children.T.take(packed_indices, axis=1) + node_offsets.repeat(trees.internal_counts)
    depths = packed.depths[packed_indices]
    leaf_batches = trees.batch_indices.repeat(trees.word_counts)
    internal_batches = trees.batch_indices.repeat(trees.internal_counts)

    first_rows = internal_batches * shape.row_count
    if shape.by_level:
        rows = first_rows + assign_level_rows(packed, tree_indices, internal_batches, depths)
    else:
        rows = assign_fixed_width_rows(internal_nodes, children, depths, first_rows, shape)
    internal_ranks, row_starts = order_rows(rows, internal_batches, leading_shape, shape.row_count)

    leaf_ranks = rank_within_groups(leaf_batches, batch_count)
    slots = np.empty(node_counts.sum(), np.int64)
    slots[leaf_nodes] = leaf_ranks
    slots[internal_nodes] = leaf_count + internal_ranks
    flat_slots = trees.batch_indices.repeat(node_counts) * slot_count + slots
    edges, edge_count = arity * internal_ranks + np.arange(arity)[:, None], arity * shape.internal_count
    node_ids = concatenate_ranges(packed.get_node_offsets(trees.tree_indices), node_counts)

    scatter = partial(scatter_padded, leading_shape)
    return TreeBatch(
        input_indices=scatter((leaf_count,), 0, leaf_batches * leaf_count + leaf_ranks, input_indices),
        children=scatter(
            (shape.internal_count, arity), 0, internal_batches * edge_count + edges, slots[children]
        ),
        parent_edges=scatter((slot_count,), edge_count, flat_slots[children], edges),
        row_starts=row_starts,
        root_slots=scatter(
            (tree_count,),
            0,
            trees.batch_indices * tree_count + trees.positions,
            slots[node_offsets + node_counts - 1],
        ),
        node_ids=scatter((slot_count,), PADDING, flat_slots, node_ids),
        tree_mask=(tree_indices != PADDING).reshape(*leading_shape, tree_count),
        word_mask=None,
        node_slots=None,
        row_width=min(shape.row_width, shape.internal_count),
        dynamic_loop=shape.by_level or backend.is_accelerator(),
    )
