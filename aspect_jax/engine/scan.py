"""The scan over the rows of a `TreeBatch`, and its custom VJP.

Autodiff through the scan would scatter into every buffer and accumulate every weight's gradient at
each step. Here a node's cotangent is gathered from its one parent, and the weights' gradients are one
product over all nodes after the scan. Every derivative of the cell itself comes from `jax.vjp`.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from aspect_jax.engine.backend import optimization_barrier
from aspect_jax.engine.batch import TreeBatch
from aspect_jax.engine.schedule import PADDING, Array

type PyTree = Any


class NodeFunctions(NamedTuple):
    """Computes one node's state. Each array in `children` has a leading axis over the children.

    Attributes:
        products: (params, children, node_inputs) -> z. The matrix products.
        combine: (params, z, children, node_inputs) -> state. Everything else.
    """

    products: Callable[[PyTree, PyTree, PyTree], PyTree]
    combine: Callable[[PyTree, PyTree, PyTree, PyTree], PyTree]


def scan_slots(
    cell: NodeFunctions,
    params: PyTree,
    leaf_states: PyTree,
    node_inputs: PyTree,
    batch: TreeBatch,
    use_custom_vjp: bool = True,
) -> PyTree:
    """Computes the state of every slot of `batch`.

    Args:
        cell: Functions of one node. They must not close over traced values.
        params: Passed to `cell`.
        leaf_states: [leaves, ...] arrays.
        node_inputs: [internal, ...] arrays with a value for each internal slot, or None.
        batch: The trees.
        use_custom_vjp: False uses plain autodiff, which supports forward mode but is slower in reverse.

    Returns:
        [slots, ...] arrays with the structure of `leaf_states`. Padding slots hold unspecified values.
    """
    chex.assert_rank(batch.children, 2)
    chex.assert_tree_shape_prefix(leaf_states, batch.input_indices.shape)
    chex.assert_tree_shape_prefix(node_inputs, batch.children.shape[:1])
    cell = NodeFunctions(
        jax.named_call(jax.vmap(cell.products, (None, 0, 0)), name="products"),
        jax.named_call(jax.vmap(cell.combine, (None, 0, 0, 0)), name="gates"),
    )
    scan = _scan_with_custom_vjp if use_custom_vjp else _scan_with_autodiff
    with jax.named_scope("levels"):
        # If every tree is a single word, padding has no real node to repeat, so its gradient is discarded.
        has_rows = batch.row_starts[0] != PADDING
        params, node_inputs = jax.tree.map(
            lambda array: jnp.where(has_rows, array, lax.stop_gradient(array)), (params, node_inputs)
        )
        return scan(cell, params, leaf_states, node_inputs, jax.tree.map(jnp.asarray, batch))


def gather_rows(arrays: PyTree, indices: Array) -> PyTree:
    """Gathers along the first axis of each array, with no bounds check on `indices`."""

    def gather(array: Array) -> jax.Array:
        return jnp.asarray(array).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)

    return optimization_barrier(jax.tree.map(gather, arrays))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scan_with_custom_vjp(
    cell: NodeFunctions, params: PyTree, leaf_states: PyTree, node_inputs: PyTree, batch: TreeBatch
) -> PyTree:
    return _run_forward(cell, params, leaf_states, node_inputs, batch, save_residuals=False)[0]


def _scan_with_autodiff(
    cell: NodeFunctions, params: PyTree, leaf_states: PyTree, node_inputs: PyTree, batch: TreeBatch
) -> PyTree:
    return _run_forward(cell, params, leaf_states, node_inputs, batch, save_residuals=False, autodiff=True)[0]


def _run_forward(
    cell: NodeFunctions,
    params: PyTree,
    leaf_states: PyTree,
    node_inputs: PyTree,
    batch: TreeBatch,
    save_residuals: bool = True,
    autodiff: bool = False,
) -> tuple[PyTree, PyTree]:
    internal_count, leaf_count, width = len(batch.children), len(batch.input_indices), batch.row_width
    child_slots = batch.children
    if save_residuals or autodiff:
        child_slots = _fill_padding(child_slots, batch)

    def compute_row(states: PyTree, start: jax.Array) -> tuple[PyTree, PyTree]:
        slots = _slice_rows(child_slots, start, width)
        if autodiff:  # Like padding, a node whose children are not computed yet repeats the first node.
            slots = jnp.where(slots.max(axis=1, keepdims=True) < leaf_count + start, slots, child_slots[:1])
        children, row_inputs = gather_rows(states, slots), _slice_rows(node_inputs, start, width)
        z = cell.products(params, children, row_inputs)
        parents = optimization_barrier(cell.combine(params, z, children, row_inputs))
        _check_state_types(parents, leaf_states)
        return parents, (z, children) if save_residuals else None

    def process_row(carry: PyTree, start: jax.Array) -> PyTree:
        states, residuals = carry
        parents, row_residuals = compute_row(states, start)
        return _update_rows(states, parents, leaf_count + start), _update_rows(
            residuals, row_residuals, start
        )

    states = _update_rows(_create_zeros(leaf_states, leaf_count + internal_count), leaf_states, 0)
    residuals = None
    if save_residuals:
        z, _ = jax.eval_shape(compute_row, states, jnp.int32(0))[1]
        # Equivalent to `_fill_padding` on the saved children, without another pass over them.
        first_children = gather_rows(leaf_states, child_slots[0])
        children = jax.tree.map(lambda array: lax.broadcast(array, (internal_count,)), first_children)
        residuals = _create_zeros(z, internal_count, like=states), children
    dynamic_loop = batch.dynamic_loop and not autodiff  # Reverse mode cannot differentiate a dynamic bound.
    states, residuals = _loop_over_rows(process_row, (states, residuals), batch.row_starts, dynamic_loop)
    return states, (params, node_inputs, batch, residuals)


def _run_backward(cell: NodeFunctions, residuals: PyTree, d_outputs: PyTree) -> PyTree:
    params, node_inputs, batch, (all_z, all_children) = residuals
    (internal_count, arity), leaf_count, width = (
        batch.children.shape,
        len(batch.input_indices),
        batch.row_width,
    )
    # Transposed once here, the weights are already in the layout that each row's product needs.
    transposed = optimization_barrier(jax.tree.map(jnp.transpose, params))
    # Without the barrier, a cotangent that is all zeros is materialized again at every step.
    d_outputs = optimization_barrier(_drop_discrete(d_outputs))

    def compute_d_states(d_edges: PyTree, start: Any, count: int) -> PyTree:
        from_parents = gather_rows(d_edges, _slice_rows(batch.parent_edges, start, count))
        if batch.parent_edges.ndim == 2:  # In a top-down pass, several nodes read one state.
            from_parents = jax.tree.map(lambda array: array.sum(axis=1), from_parents)
        return _add(_slice_rows(d_outputs, start, count), from_parents)

    def process_row(carry: PyTree, start: jax.Array) -> PyTree:
        d_edges, all_d_z = carry
        weights = jax.tree.map(jnp.transpose, transposed)
        z, children, row_inputs = _slice_rows((all_z, all_children, node_inputs), start, width)
        d_parents = compute_d_states(d_edges, leaf_count + start, width)
        d_z, d_children = optimization_barrier(
            _pull_back(lambda z, nodes: cell.combine(weights, z, nodes, row_inputs), d_parents, z, children)
        )
        (through_products,) = _pull_back(
            lambda nodes: cell.products(weights, nodes, row_inputs), d_z, children
        )
        d_children = optimization_barrier(_add(d_children, through_products))
        d_row_edges = jax.tree.map(lambda array: array.reshape(arity * width, *array.shape[2:]), d_children)
        return _update_rows(d_edges, d_row_edges, arity * start), _update_rows(all_d_z, d_z, start)

    # The last edge stays zero: roots and padding point to it.
    carry = (
        _create_zeros(d_outputs, batch.children.size + 1),
        _create_zeros(_drop_discrete(all_z), internal_count),
    )
    row_starts = jnp.minimum(batch.row_starts, internal_count - width)
    d_edges, all_d_z = _loop_over_rows(process_row, carry, row_starts, batch.dynamic_loop, reverse=True)

    from_products = _pull_back(
        lambda params, inputs: cell.products(params, all_children, inputs), all_d_z, params, node_inputs
    )
    # XLA removes this pass unless `combine` has weights or the gradient of `node_inputs` is used.
    from_combine = _pull_back(
        lambda params, inputs: cell.combine(params, _fill_padding(all_z, batch), all_children, inputs),
        compute_d_states(d_edges, leaf_count, internal_count),
        params,
        node_inputs,
    )
    d_params, d_inputs = _add(from_products, from_combine)
    return d_params, compute_d_states(d_edges, 0, leaf_count), d_inputs, None


_scan_with_custom_vjp.defvjp(_run_forward, _run_backward)


def _loop_over_rows(
    process_row: Callable[[PyTree, jax.Array], PyTree],
    carry: PyTree,
    row_starts: Array,
    dynamic_loop: bool,
    reverse: bool = False,
) -> PyTree:
    """Calls `process_row(carry, start)` for each real row, on a window of `row_width` internal slots.

    A window may overlap neighboring rows. That is harmless: a node that is not ready is computed
    again in its own row, and one that is finished gets the same value again.
    """
    if dynamic_loop:
        row_count = jnp.sum(row_starts != PADDING, dtype=jnp.int32)

        def process_index(index: jax.Array, carry: PyTree) -> PyTree:
            return process_row(
                carry, _slice_rows(row_starts, row_count - 1 - index if reverse else index, 1)[0]
            )

        return lax.fori_loop(jnp.int32(0), row_count, process_index, carry)

    def step(carry: PyTree, start: Array) -> tuple[PyTree, None]:
        # With the branches swapped, XLA copies every buffer at every step.
        return lax.cond(start != PADDING, process_row, lambda carry, _: carry, carry, start), None

    return lax.scan(step, carry, row_starts, reverse=reverse)[0]


def _fill_padding(arrays: PyTree, batch: TreeBatch) -> PyTree:
    """Replaces the padding rows of [internal, ...] arrays with the first row, which is a real node.

    A cell's derivative may be infinite away from real nodes, as a norm's is at zero, and a zero
    cotangent times infinity is NaN.
    """
    is_real = batch.node_ids[len(batch.input_indices) :] != PADDING
    return jax.tree.map(lambda array: jax.vmap(jnp.where, (0, 0, None))(is_real, array, array[0]), arrays)


def _pull_back(function: Callable[..., PyTree], cotangents: PyTree, *primals: PyTree) -> PyTree:
    """Applies the VJP of `function`. The cotangent of an integer or boolean array is None."""
    outputs, vjp = jax.vjp(function, *primals)
    cotangents = jax.tree.map(
        lambda output, cotangent: (
            np.zeros(output.shape, jax.dtypes.float0) if cotangent is None else cotangent
        ),
        outputs,
        cotangents,
    )
    return _drop_discrete(vjp(cotangents))


def _drop_discrete(arrays: PyTree) -> PyTree:
    return jax.tree.map(lambda array: array if jnp.issubdtype(array.dtype, jnp.inexact) else None, arrays)


def _check_state_types(parents: PyTree, leaf_states: PyTree) -> None:
    actual, expected = (
        jax.tree.map(lambda array: f"{array.dtype}{list(array.shape[1:])}", states)
        for states in (parents, leaf_states)
    )
    if actual != expected:
        raise ValueError(f"An internal node's state is {actual}; expected a leaf's type, {expected}.")


def _slice_rows(buffers: PyTree, start: Any, count: int) -> PyTree:
    """Like `_update_rows`, it clamps `start` so that the window fits."""
    slice_rows = functools.partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
    return jax.tree.map(lambda buffer: slice_rows(buffer, start, count), buffers)


def _update_rows(buffers: PyTree, values: PyTree, start: Any) -> PyTree:
    update_rows = functools.partial(lax.dynamic_update_slice_in_dim, axis=0, allow_negative_indices=False)
    return jax.tree.map(lambda buffer, value: update_rows(buffer, value, start), buffers, values)


def _create_zeros(template: PyTree, row_count: int, like: PyTree = None) -> PyTree:
    """Inside `shard_map`, the zeros vary over the mesh axes of `like`, by default `template` itself."""
    source = jax.tree.leaves(template if like is None else like)
    return jax.tree.map(
        lambda array: lax.full_like(source[0], 0, array.dtype, (row_count, *array.shape[1:])), template
    )


def _add(first: PyTree, second: PyTree) -> PyTree:
    return jax.tree.map(jnp.add, first, second)
