"""Runs a `MessageCell` over a `RootedBatch`, with dropout."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from aspect_jax.engine.passes import Edge, MessageFunctions, gather_shared_rows, scan_bottom_up, scan_top_down
from aspect_jax.engine.rooted_batch import RootedBatch
from aspect_jax.engine.scan import PyTree
from aspect_jax.engine.schedule import Array
from aspect_jax.models import dropout
from aspect_jax.models.binding import apply_cell, create_node_seeds
from aspect_jax.models.cells import State, scale_hidden
from aspect_jax.models.dropout import DropoutStream
from aspect_jax.models.message_cells import MessageCell


class _Node(NamedTuple):
    x: PyTree
    seed: Any
    scales: Any


def run_pass(
    cell: MessageCell,
    params: PyTree,
    inputs: jax.Array,
    batch: RootedBatch,
    top_down: bool = False,
    input_indices: Array | None = None,
    seed: Array | None = None,
    node_dropout: float = 0.0,
) -> State:
    """Returns the state, [slots, ...], of every node.

    Args:
        cell: An unbound cell.
        params: Its parameters, in the dtype of `inputs`.
        inputs: [slots, features], or [rows, features] with `input_indices`.
        batch: The trees.
        top_down: Whether messages travel from the root to the leaves.
        input_indices: [slots] each node's row of `inputs`. Nodes that share a row share its projection.
        seed: A uint32 scalar that enables dropout.
        node_dropout: The dropout rate on every hidden vector.
    """
    dtype, seeds, scales = inputs.dtype, create_node_seeds(seed, batch.node_ids), None
    if seed is not None and node_dropout:
        node_seed = dropout.fold_in(seed, DropoutStream.NODES)
        scales = dropout.sample_scales(node_seed, batch.node_ids, cell.spec.hidden_dim, node_dropout)
    with jax.named_scope("leaves"):
        row_seeds = seeds if input_indices is None else create_node_seeds(seed, jnp.arange(len(inputs)))
        x = jax.vmap(lambda row, seed: apply_cell(cell, "project", params, seed, dtype, row))(
            inputs, row_seeds
        )
        x = x if input_indices is None else gather_shared_rows(x, input_indices)

    def compute_state(method: str, params: PyTree, *arguments: Any) -> State:
        *arguments, node = arguments  # type: ignore[assignment]
        state = apply_cell(cell, method, params, node.seed, dtype, *arguments, node.x)
        return state if node.scales is None else scale_hidden(state, node.scales)

    def compute_message(params: PyTree, state: State, edge: Edge) -> PyTree:
        child = edge.target if top_down else edge.source
        edge = Edge(edge.source.x, edge.target.x, edge.position)
        return apply_cell(cell, "message", params, child.seed, dtype, state, edge)

    functions = MessageFunctions(
        lambda *arguments: compute_state("leaf", *arguments),
        compute_message,
        lambda params, messages, node: apply_cell(
            cell, "products", params, node.seed, dtype, messages, node.x
        ),
        lambda *arguments: compute_state("combine", *arguments),
    )
    scan = scan_top_down if top_down else scan_bottom_up
    return scan(functions, params, _Node(x, seeds, scales), batch, cell.spec.use_custom_vjp)
