"""`tree_scan`, the functional interface, and the conversion between slots and padded arrays."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from aspect_jax.engine.batch import TreeBatch
from aspect_jax.engine.rooted_batch import RootedBatch
from aspect_jax.engine.scan import NodeFunctions, PyTree, gather_rows, scan_slots
from aspect_jax.engine.schedule import PADDING


class TreeOutput(NamedTuple):
    """Node states, with trees in the order given to `batch_trees`. Padding is zero.

    Attributes:
        roots: [trees, ...] the state of each root.
        nodes: [trees, max_nodes, ...] the state of each node, indexed as in `Tree`: words first, root last.
        node_mask: [trees, max_nodes] False for a padding node.
    """

    roots: Any
    nodes: Any
    node_mask: jax.Array


def tree_scan(
    compose: Callable[[PyTree, PyTree], PyTree],
    params: PyTree,
    leaves: PyTree,
    batch: TreeBatch,
    *,
    combine: Callable[[PyTree, PyTree, PyTree], PyTree] | None = None,
    use_custom_vjp: bool = True,
) -> TreeOutput:
    """Applies a function of one node to every internal node, bottom-up. It needs no Flax.

    Args:
        compose: `(params, children) -> state`. A state is any pytree of arrays. `children` has its
            structure, with a leading axis of two: left, then right.
        params: A pytree of arrays, passed to `compose` and `combine`.
        leaves: The leaves' states, as [trees, max_words, ...] arrays. Padding is never read.
        batch: From `batch_trees`.
        combine: Optionally `(params, z, children) -> state`, where `z` is then the result of `compose`.
            Gradients are faster with only the matrix products in `compose` and the rest here.
        use_custom_vjp: False enables forward mode (`jax.jvp`, `jax.jacfwd`), and slows reverse mode.

    Returns:
        A `TreeOutput` whose `roots` and `nodes` have the structure of `leaves`.
    """
    leaf_states = gather_leaves(leaves, batch)
    children = jax.tree.map(lambda array: array[: batch.children.shape[1]], leaf_states)
    combine = combine or (lambda params, z, children: z)
    pure_compose, compose_constants, z = _hoist_constants(functools.partial(compose, params), children)
    pure_combine, combine_constants, _ = _hoist_constants(functools.partial(combine, params), z, children)
    cell = NodeFunctions(
        lambda constants, children, _: pure_compose(constants[0], children),
        lambda constants, z, children, _: pure_combine(constants[1], z, children),
    )
    states = scan_slots(
        cell, (compose_constants, combine_constants), leaf_states, None, batch, use_custom_vjp
    )
    return gather_output(states, batch)


def gather_leaves(inputs: PyTree, batch: TreeBatch) -> PyTree:
    """Converts [trees, max_words, ...] arrays to [leaves, ...] arrays in slot order.

    Raises:
        ValueError: An array's shape does not match `batch`. More than `max_words` columns are accepted.
    """
    if not isinstance(batch, TreeBatch) or batch.word_mask is None or batch.word_mask.ndim != 2:
        raise ValueError(
            "batch must be one result of batch_trees, for binary Tree objects. For RootedTree objects, use "
            "TreeEncoder with a cell such as 'child_sum_tree_lstm'. Map over stacked batches with jax.vmap."
        )
    return gather_inputs(inputs, batch.word_mask, batch.input_indices, "words")


def gather_inputs(inputs: PyTree, mask: Any, input_indices: Any, unit: str) -> PyTree:
    """Like `gather_leaves`, for the `mask` and `input_indices` of any batch. `unit` is "words" or "nodes"."""
    tree_count, max_words = mask.shape

    def flatten(array: jax.Array) -> jax.Array:
        if array.ndim < 2 or array.shape[0] != tree_count or array.shape[1] < max_words:
            raise ValueError(
                f"The inputs have shape {array.shape}; expected [trees, max_{unit}, ...] with "
                f"trees={tree_count} and max_{unit}>={max_words}, as in batch.{unit[:-1]}_mask."
            )
        return array[:, :max_words].reshape(tree_count * max_words, *array.shape[2:])

    return gather_rows(jax.tree.map(flatten, inputs), input_indices)


def gather_output(states: PyTree, batch: TreeBatch | RootedBatch) -> TreeOutput:
    """Converts [slots, ...] arrays to a `TreeOutput`."""
    node_slots = jnp.asarray(batch.node_slots)
    node_mask = node_slots != PADDING

    def gather_masked(slots: Any, mask: Any) -> PyTree:
        return jax.tree.map(
            lambda array: jnp.where(
                jnp.expand_dims(mask, range(mask.ndim, array.ndim)), array, jnp.zeros_like(array)
            ),
            gather_rows(states, slots),
        )

    roots = gather_masked(batch.root_slots, batch.tree_mask)
    return TreeOutput(roots, gather_masked(jnp.maximum(node_slots, 0), node_mask), node_mask)


def _hoist_constants(
    function: Callable[..., PyTree], *examples: PyTree
) -> tuple[Callable[..., PyTree], list, PyTree]:
    """Turns the arrays that `function` closes over into a first argument, as a custom VJP requires.

    `jax.closure_convert` hoists only differentiable values, so a traced index would leak.

    Returns:
        The new function, the arrays to pass to it, and the shapes of its result.
    """
    traced, result_shapes = jax.make_jaxpr(function, return_shape=True)(*examples)

    def evaluate(constants: list, *arguments: PyTree) -> PyTree:
        results = jax.core.eval_jaxpr(traced.jaxpr, constants, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(result_shapes), results)

    return evaluate, list(traced.consts), result_shapes
