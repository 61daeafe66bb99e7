"""The bottom-up and top-down passes over a `RootedBatch`. Both run on `scan_slots`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from aspect_jax.engine.backend import optimization_barrier
from aspect_jax.engine.batch import TreeBatch
from aspect_jax.engine.rooted_batch import RootedBatch
from aspect_jax.engine.rooted_forest import LINK_COUNT
from aspect_jax.engine.scan import NodeFunctions, PyTree, gather_rows, scan_slots
from aspect_jax.engine.schedule import PADDING, Array


class Edge(NamedTuple):
    """An edge along which a message travels: from a child to its parent or, top-down, the reverse.

    Attributes:
        source: The inputs of the node that sends it.
        target: The inputs of the node that receives it.
        position: The child's index among its siblings, an int32 scalar.
    """

    source: Any
    target: Any
    position: jax.Array


class MessageFunctions(NamedTuple):
    """Computes one node's state from its inputs `x` and the sum of the messages that it receives.

    Attributes:
        leaf: (params, x) -> state, for a node that receives none.
        message: (params, state, edge) -> float arrays.
        products: (params, messages, x) -> z. The matrix products.
        combine: (params, z, messages, x) -> state.
    """

    leaf: Callable[..., PyTree]
    message: Callable[..., PyTree]
    products: Callable[..., PyTree]
    combine: Callable[..., PyTree]


def scan_bottom_up(
    cell: MessageFunctions, params: PyTree, inputs: PyTree, batch: RootedBatch, use_custom_vjp: bool = True
) -> PyTree:
    """Computes every node's state from its children's.

    Args:
        cell: Functions of one node. They must not close over traced values.
        params: Passed to `cell`.
        inputs: [slots, ...] arrays.
        batch: The trees.
        use_custom_vjp: As in `scan_slots`.

    Returns:
        [slots, ...] arrays. Padding slots hold unspecified values.
    """
    internal_count = len(batch.children)
    leaf_edges, internal_edges = _create_edges(inputs, batch)
    with jax.named_scope("leaves"):
        leaf_states = _map_nodes(cell.leaf, params, leaf_edges.source)
        leaf_sums = jax.tree.map(
            lambda array: jax.ops.segment_sum(
                _promote_to_float32(array), batch.parents[: batch.leaf_count], internal_count + 1
            ).astype(array.dtype),
            _map_nodes(cell.message, *_stop_gradient_without_edges((params, leaf_states, leaf_edges), batch)),
        )
        # The last sum, of the roots and the padding, becomes the zero.
        leaf_sums = jax.tree.map(lambda array: array.at[-1].set(0), leaf_sums)

    def get_link(children: PyTree, link: int) -> PyTree:
        return jax.tree.map(lambda array: array[link], children[1])

    def compute_products(params: PyTree, children: PyTree, edge: Edge) -> PyTree:
        return optimization_barrier(cell.products(params, get_link(children, 0), edge.source))

    def combine(params: PyTree, z: PyTree, children: PyTree, edge: Edge) -> PyTree:
        state = cell.combine(params, z, get_link(children, 0), edge.source)
        terms = cell.message(params, state, edge), get_link(children, 1), get_link(children, 2)
        return state, jax.tree.map(lambda *arrays: functools.reduce(jnp.add, arrays), *terms)

    placeholders = jax.tree.map(
        lambda array: jax.lax.broadcast(jnp.zeros_like(array[0]), (internal_count + 1,)), leaf_states
    )
    schedule = _create_schedule(
        batch, internal_count + 1, batch.children, batch.parent_edges, batch.row_starts
    )
    states, _ = scan_slots(
        NodeFunctions(compute_products, combine),
        params,
        (jax.lax.stop_gradient(placeholders), leaf_sums),
        internal_edges,
        schedule,
        use_custom_vjp,
    )
    return _concatenate(leaf_states, jax.tree.map(lambda array: array[internal_count + 1 :], states))


def scan_top_down(
    cell: MessageFunctions, params: PyTree, inputs: PyTree, batch: RootedBatch, use_custom_vjp: bool = True
) -> PyTree:
    """Like `scan_bottom_up`, but a node receives one message, from its parent. The root uses `cell.leaf`.

    It runs the same rows in reverse. A node passes its parent's state on to its heap children.
    """
    internal_count, leaf_count = len(batch.children), batch.leaf_count
    leaf_edges, internal_edges = (
        Edge(edge.target, edge.source, edge.position) for edge in _create_edges(inputs, batch)
    )
    schedule, order, is_root, is_first = _reverse_schedule(batch)
    internal_edges = gather_rows(internal_edges, order)

    def receive(params: PyTree, parent_state: PyTree, edge: Edge) -> PyTree:
        messages = cell.message(params, parent_state, edge)
        return optimization_barrier((cell.products(params, messages, edge.target), messages))

    def get_parent_state(children: PyTree, is_first: jax.Array) -> PyTree:
        return jax.tree.map(lambda own, inherited: jnp.where(is_first, own[0], inherited[0]), *children)

    def compute_products(params: PyTree, children: PyTree, node: PyTree) -> PyTree:
        return receive(params, get_parent_state(children, node[2]), node[0])

    def combine(params: PyTree, z: PyTree, children: PyTree, node: PyTree) -> PyTree:
        edge, is_root, is_first = node
        parent_state = get_parent_state(children, is_first)
        return _select(is_root, parent_state, cell.combine(params, *z, edge.target)), parent_state

    def compute_leaf(params: PyTree, parent_state: PyTree, edge: Edge) -> PyTree:
        return cell.combine(params, *receive(params, parent_state, edge), edge.target)

    root_states = _compute_root_states(cell, params, inputs, batch)
    initial_states = (gather_rows(root_states, leaf_count + order),) * 2
    functions, node_inputs = NodeFunctions(compute_products, combine), (internal_edges, is_root, is_first)
    states, _ = scan_slots(functions, params, initial_states, node_inputs, schedule, use_custom_vjp)
    # `order` is its own inverse. With no internal node, the first root state stands in for the parents.
    states = gather_rows(states, jnp.where(batch.row_starts[0] == PADDING, 0, internal_count + order))
    with jax.named_scope("leaves"):
        parents = batch.parents[:leaf_count]
        is_leaf_root = parents == internal_count
        arguments = params, gather_shared_rows(states, jnp.where(is_leaf_root, 0, parents)), leaf_edges
        leaf_states = jax.vmap(_select)(
            is_leaf_root,
            jax.tree.map(lambda array: array[:leaf_count], root_states),
            _map_nodes(compute_leaf, *_stop_gradient_without_edges(arguments, batch)),
        )
        return _concatenate(leaf_states, states)


def gather_shared_rows(arrays: PyTree, indices: Array) -> PyTree:
    """Like `gather_rows`, but sums a row's cotangents in at least float32. In bfloat16, 256 + 1 is 256."""
    rows = gather_rows(jax.tree.map(_promote_to_float32, arrays), indices)
    return jax.tree.map(lambda row, array: row.astype(array.dtype), rows, arrays)


def _promote_to_float32(array: jax.Array) -> jax.Array:
    is_float = jnp.issubdtype(array.dtype, jnp.floating)
    return array.astype(jnp.promote_types(array.dtype, jnp.float32)) if is_float else array


def _create_edges(inputs: PyTree, batch: RootedBatch) -> tuple[Edge, Edge]:
    """Returns the edges from the leaves, and from the internal nodes, to their parents.

    A cell may be singular on a self-loop. So padding repeats the first edge of its part, and a root's edge
    leads to the first node of the other part.
    """
    leaf_count = batch.leaf_count

    def create_edges(part: slice, root_target: int) -> Edge:
        parents = jnp.where(batch.node_ids[part] == PADDING, batch.parents[part][0], batch.parents[part])
        targets = jnp.where(parents == len(batch.children), root_target, leaf_count + parents)
        sources = jax.tree.map(lambda array: array[part], inputs)
        return Edge(sources, gather_shared_rows(inputs, targets), jnp.asarray(batch.positions)[part])

    return create_edges(slice(leaf_count), leaf_count), create_edges(slice(leaf_count, None), 0)


def _stop_gradient_without_edges(arrays: PyTree, batch: RootedBatch) -> PyTree:
    """If every tree is a single node, padding has no real edge to repeat, so its gradient is discarded."""
    return _select(batch.row_starts[0] != PADDING, arrays, jax.lax.stop_gradient(arrays))


def _compute_root_states(
    cell: MessageFunctions, params: PyTree, inputs: PyTree, batch: RootedBatch
) -> PyTree:
    """Returns [slots, ...] states. Other nodes repeat a root, since `cell.leaf` may be singular at them."""
    is_root = (batch.parents == len(batch.children)) & (batch.node_ids != PADDING)
    slots = jnp.where(is_root, jnp.arange(len(is_root)), is_root.argmax())
    return _map_nodes(cell.leaf, params, gather_rows(inputs, slots))


def _reverse_schedule(batch: RootedBatch) -> tuple[TreeBatch, jax.Array, jax.Array, jax.Array]:
    """Reverses the links and the internal slots. The scan's leaves are then one root state for each slot.

    Returns:
        The schedule, and for each new slot: its old one, whether it is a root, and whether it heads its heap.
    """
    count, row_starts = len(batch.children), jnp.asarray(batch.row_starts)
    indices = jnp.arange(count, dtype=jnp.int32)
    real_count = jnp.sum(batch.node_ids[batch.leaf_count :] != PADDING, dtype=jnp.int32)
    order = jnp.maximum(real_count - 1 - indices, 0)
    reader_edges = jnp.asarray(batch.parent_edges)[count + 1 + order]
    is_root, is_real = reader_edges == batch.children.size, indices < real_count
    sources = jnp.where(is_root, indices, count + real_count - 1 - reader_edges // LINK_COUNT)

    old_links = jnp.asarray(batch.children)[order] - (count + 1)
    readers = jnp.where((old_links >= 0) & is_real[:, None], real_count - 1 - old_links, count)
    root_readers = jnp.full_like(readers, count).at[:, 0].set(jnp.where(is_root & is_real, indices, count))

    row_ends = jnp.append(row_starts[1:], PADDING)
    old_rows = jnp.sum(row_starts != PADDING) - 1 - jnp.arange(len(row_starts))
    new_starts = real_count - jnp.where(row_ends == PADDING, real_count, row_ends)[old_rows]
    schedule = _create_schedule(
        batch,
        count,
        sources[:, None],
        jnp.concatenate([root_readers, readers]),
        jnp.where(old_rows >= 0, new_starts, PADDING).astype(jnp.int32),
    )
    return schedule, order, is_root, reader_edges % LINK_COUNT == 0


def _create_schedule(
    batch: RootedBatch, leaf_count: int, children: Any, parent_edges: Any, row_starts: Any
) -> TreeBatch:
    """Returns the fields of a `TreeBatch` that `scan_slots` reads."""
    leaves = jnp.zeros(leaf_count, jnp.int32)
    node_ids = jnp.concatenate([leaves, batch.node_ids[batch.leaf_count :]])
    unused: Any = None
    return TreeBatch(
        *(leaves, children, parent_edges, row_starts, unused, node_ids, unused, None, None),
        batch.row_width,
        batch.dynamic_loop,
    )


def _map_nodes(function: Callable[..., PyTree], params: PyTree, *arguments: PyTree) -> PyTree:
    return jax.vmap(functools.partial(function, params))(*arguments)


def _select(condition: Array, if_true: PyTree, if_false: PyTree) -> PyTree:
    return jax.tree.map(functools.partial(jnp.where, condition), if_true, if_false)


def _concatenate(first: PyTree, second: PyTree) -> PyTree:
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), first, second)
