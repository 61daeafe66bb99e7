"""`RootedBatch`, the index arrays that describe a batch of trees of any arity, and its construction."""

import dataclasses
from functools import partial

import jax
import numpy as np

from aspect_jax.engine import backend
from aspect_jax.engine.forest import compute_offsets, concatenate_ranges
from aspect_jax.engine.rooted_forest import LINK_COUNT, PackedRootedTrees
from aspect_jax.engine.schedule import (
    PADDING,
    Array,
    ScheduleShape,
    assign_fixed_width_rows,
    order_rows,
    rank_within_groups,
    scatter_padded,
    select_trees,
)
from aspect_jax.trees.rooted import NO_PARENT


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class RootedBatch:
    """The structure of a batch of `RootedTree`s, as one pytree. `batch_trees` builds it.

    As in `TreeBatch`, every node has a slot: first the leaves, then the internal nodes in rows. The scan runs
    over *sums*: one of each internal node's leaves, then a zero, then each internal node's partial sum.

    Attributes:
        input_indices: [slots] each node's row in the flattened inputs. Padding repeats the first leaf, or
            the first internal node.
        parents: [slots] the index of each node's parent among the internal slots; `internal` if it has none.
        positions: [slots] each node's index among its siblings.
        children: [internal, 3] the sums that each internal node reads. See `engine.rooted_forest`.
        parent_edges: [2 * internal + 1] each sum's index in `children.ravel()`, or `children.size`.
        row_starts: [rows] each row's first index in `children`; -1 after the last row.
        root_slots: [trees] the slot of each root; 0 in padding.
        node_ids: [slots] each node's index in the concatenated trees; -1 in padding.
        tree_mask: [trees] False for a padding tree.
        node_mask: [trees, max_nodes] False for a padding node. None in the samplers' batches.
        node_slots: [trees, max_nodes] the slot of each node; -1 in padding. Also None there.
        row_width: Static: the number of nodes that one scan step computes.
        dynamic_loop: Static: loop over only the real rows, which is faster on an accelerator.
        max_children: Static: a bound on the children of any node, or None if there is none.
    """

    input_indices: Array
    parents: Array
    positions: Array
    children: Array
    parent_edges: Array
    row_starts: Array
    root_slots: Array
    node_ids: Array
    tree_mask: Array
    node_mask: Array | None
    node_slots: Array | None
    row_width: int = dataclasses.field(metadata={"static": True})
    dynamic_loop: bool = dataclasses.field(metadata={"static": True})
    max_children: int | None = dataclasses.field(metadata={"static": True})

    @property
    def leaf_count(self) -> int:
        """The number of leaf slots."""
        return self.node_ids.shape[-1] - self.children.shape[-2]


def build_rooted_batches(
    packed: PackedRootedTrees, tree_indices: np.ndarray, input_indices: np.ndarray, shape: ScheduleShape
) -> RootedBatch:
    """Like `build_batches`, with an entry of `input_indices` for every node."""
    *leading_shape, tree_count = tree_indices.shape
    trees = select_trees(packed, tree_indices.reshape(-1, tree_count))
    batch_count, internal_count = tree_indices.size // tree_count, shape.internal_count
    slot_count, edge_count = shape.leaf_count + internal_count, LINK_COUNT * internal_count

    # In this function a node index counts the nodes of the selected trees, concatenated.
    node_ids = concatenate_ranges(packed.word_offsets[trees.tree_indices], trees.word_counts)
    shifts = compute_offsets(trees.word_counts) - packed.word_offsets[trees.tree_indices]
    batches, is_internal = trees.batch_indices.repeat(trees.word_counts), packed.is_internal[node_ids]
    (internal_nodes,), parent_ids = is_internal.nonzero(), packed.parents[node_ids]
    packed_indices = concatenate_ranges(packed.internal_offsets[trees.tree_indices], trees.internal_counts)
    link_ids = packed.links.take(packed_indices, axis=1)
    has_link = link_ids != NO_PARENT
    is_leaf_sum = has_link & (link_ids == np.stack([node_ids, parent_ids, parent_ids])[:, internal_nodes])
    links = np.where(has_link, link_ids + shifts.repeat(trees.internal_counts), 0)

    # Shifted by one, so that index 0 is a value that is ready from the start.
    dependencies, internal_batches = np.where(has_link & ~is_leaf_sum, links + 1, 0), batches[internal_nodes]
    rows = assign_fixed_width_rows(
        internal_nodes + 1,
        dependencies,
        packed.depths[packed_indices],
        internal_batches * shape.row_count,
        shape,
    )
    internal_ranks, row_starts = order_rows(rows, internal_batches, leading_shape, shape.row_count)
    ranks = np.empty_like(node_ids)
    ranks[internal_nodes] = internal_ranks
    ranks[~is_internal] = rank_within_groups(batches[~is_internal], batch_count)
    slots = ranks + shape.leaf_count * is_internal
    flat_slots, has_parent = batches * slot_count + slots, parent_ids != NO_PARENT
    parent_ranks = ranks[(parent_ids + shifts.repeat(trees.word_counts))[has_parent]]
    sums = np.where(has_link, ranks[links] + (internal_count + 1) * ~is_leaf_sum, internal_count)
    edges = LINK_COUNT * internal_ranks + np.arange(LINK_COUNT)[:, None]
    sum_count, root_shape = 2 * internal_count + 1, packed.root_ids.shape[1:]
    root_slots = np.zeros((batch_count, tree_count, *root_shape), np.int32)
    root_slots[trees.batch_indices, trees.positions] = slots[
        (packed.root_ids[trees.tree_indices].T + shifts).T
    ]

    scatter = partial(scatter_padded, leading_shape)
    inputs = scatter((slot_count,), PADDING, flat_slots, input_indices)
    # A cell's `leaf` may be singular at an internal node's input, which is often zero.
    first_inputs = (
        inputs[..., [0, shape.leaf_count]].clip(min=0).repeat([shape.leaf_count, internal_count], -1)
    )
    return RootedBatch(
        input_indices=np.where(inputs == PADDING, first_inputs, inputs),
        parents=scatter((slot_count,), internal_count, flat_slots[has_parent], parent_ranks),
        positions=scatter((slot_count,), 0, flat_slots, packed.positions[node_ids]),
        children=scatter((internal_count, LINK_COUNT), 0, internal_batches * edge_count + edges, sums),
        parent_edges=scatter(
            (sum_count,), edge_count, (internal_batches * sum_count + sums)[has_link], edges[has_link]
        ),
        row_starts=row_starts,
        root_slots=root_slots.reshape(*tree_indices.shape, *root_shape),
        node_ids=scatter((slot_count,), PADDING, flat_slots, node_ids),
        tree_mask=tree_indices != PADDING,
        node_mask=None,
        node_slots=None,
        row_width=min(shape.row_width, internal_count),
        dynamic_loop=shape.by_level or backend.is_accelerator(),
        max_children=packed.max_children,
    )
