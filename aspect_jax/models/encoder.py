"""`TreeEncoder`: a cell on the engine's scan, as a Flax Linen module."""

from collections.abc import Callable
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from aspect_jax.engine.batch import TreeBatch
from aspect_jax.engine.functional import TreeOutput, gather_inputs, gather_leaves, gather_output
from aspect_jax.engine.passes import Edge
from aspect_jax.engine.rooted_batch import RootedBatch
from aspect_jax.engine.scan import NodeFunctions, PyTree, scan_slots
from aspect_jax.engine.schedule import PADDING, Array
from aspect_jax.models import dropout
from aspect_jax.models.binding import apply_cell, cast_floats, create_node_seeds
from aspect_jax.models.cells import Cell, CellSpec, State, get_cell_class, get_hidden, scale_hidden
from aspect_jax.models.dropout import DropoutStream
from aspect_jax.models.message_cells import MessageCell
from aspect_jax.models.message_passing import run_pass

_DIRECTIONS = ("up", "down", "both")


class TreeEncoder(nn.Module):
    """Computes a hidden vector for every node of a batch of trees.

    A `Cell` takes binary `Tree`s with inputs at the leaves. A `MessageCell` takes `RootedTree`s with inputs
    at every node. The parameters are under `variables["params"]["cell"]`.

    Attributes:
        cell: "rnn", "rntn", "tree_lstm", "tensor_tree_lstm", "child_sum_tree_lstm", "nary_tree_lstm",
            "tree_gru", another registered name, a cell class, or a `functools.partial` of one.
        hidden_dim: The size d of a hidden vector.
        tensor_rank: Above 0, each slice of the cell's tensor is a sum of this many rank-one terms.
        init_scheme: "default", or "paper" for the initializers of Liu and Sun.
        node_dropout: The dropout rate on every node's hidden vector.
        tensor_dropout: The dropout rate on the entries of the cell's tensor, with one mask for a call.
        dtype: The dtype of the computation. By default, that of the inputs promoted with the parameters'.
        param_dtype: The dtype in which parameters are created.
        use_custom_vjp: False enables forward mode (`jax.jvp`, `jax.jacfwd`), and slows reverse mode.
        direction: For a `MessageCell`: "up" from the leaves, "down" from the root, or "both". Then a second
            cell, "down_cell", runs down over the first one's hidden vectors, and the two are concatenated.
        max_children: The N of a cell for ordered children, such as "nary_tree_lstm".
    """

    cell: str | Callable[..., nn.Module] = "tree_lstm"
    hidden_dim: int = 50
    tensor_rank: int = 0
    init_scheme: str = "default"
    node_dropout: float = 0.0
    tensor_dropout: float = 0.0
    dtype: DTypeLike | None = None
    param_dtype: DTypeLike = jnp.float32
    use_custom_vjp: bool = True
    direction: str = "up"
    max_children: int = 2

    @nn.compact
    def __call__(self, inputs: Array, batch: Any, *, deterministic: bool = True) -> TreeOutput:
        """Encodes a batch.

        Args:
            inputs: [trees, max_words, features] floats, a vector for each word, or for each node of a
                `RootedTree`. Padding is never read.
            batch: From `batch_trees`.
            deterministic: False enables dropout, and requires `rngs={"dropout": key}`.

        Returns:
            A `TreeOutput` with `roots`, [trees, d], `nodes`, [trees, max_nodes, d], and `node_mask`.
        """
        if inputs.ndim != 3 or not jnp.issubdtype(inputs.dtype, jnp.floating):
            raise ValueError(
                f"inputs is {inputs.dtype}{list(inputs.shape)}; "
                "expected floats of shape [trees, max_words, features]."
            )
        embed_dim = inputs.shape[2]
        self._check_batch(batch, self._create_cell(embed_dim))
        if self.is_mutable_collection("params") and not self.has_variable("params", "cell"):
            self.put_variable("params", "cell", self.init_cell(self.make_rng("params"), embed_dim)[1])
            if self.direction == "both":
                self.put_variable(
                    "params", "down_cell", self.init_cell(self.make_rng("params"), self.hidden_dim)[1]
                )
        seed = None if deterministic else dropout.create_seed(self.make_rng("dropout"))
        if isinstance(batch, RootedBatch):
            node_inputs = gather_inputs(inputs, batch.node_mask, batch.input_indices, "nodes")
            return gather_output(self.encode_nodes(node_inputs, batch, seed), batch)
        leaf_inputs = gather_leaves(inputs, batch)
        leaf_states = self.encode_leaves(leaf_inputs, seed, batch.node_ids[: len(leaf_inputs)])
        return gather_output(get_hidden(self.compose(leaf_states, batch, embed_dim, seed)), batch)

    def encode_nodes(
        self, inputs: Array, batch: RootedBatch, seed: Array | None = None, input_indices: Array | None = None
    ) -> jax.Array:
        """Runs a `MessageCell`, and returns every slot's hidden vector, [slots, d] or [slots, 2 * d].

        Args:
            inputs: [slots, features], or with `input_indices` [rows, features], such as the distinct words.
            batch: The trees.
            seed: A uint32 scalar that enables dropout.
            input_indices: [slots] each node's row of `inputs`.
        """
        self._check_settings()
        self._check_max_children(batch, self._create_cell(inputs.shape[1]))
        if (
            self.direction == "both"
            and self._get_cell_params()
            and not self.has_variable("params", "down_cell")
        ):
            raise ValueError(
                "direction is 'both', but the parameters have no 'down_cell'. Pass it to init too."
            )
        dtype = self.dtype or jnp.result_type(inputs, *jax.tree.leaves(self._get_cell_params()))

        def run(
            name: str, inputs: Array, top_down: bool, seed: Array | None, indices: Array | None
        ) -> jax.Array:
            cell = self._create_cell(inputs.shape[1], seed is None)
            params, inputs = cast_floats((self.get_variable("params", name, {}), inputs), dtype)
            return get_hidden(
                run_pass(cell, params, inputs, batch, top_down, indices, seed, self.node_dropout)
            )

        hidden = run("cell", inputs, self.direction == "down", seed, input_indices)
        if self.direction != "both":
            return hidden
        # A padding slot's state is unspecified, and a cell may be singular there.
        down_inputs = jnp.where(batch.node_ids[:, None] == PADDING, hidden[:1], hidden)
        down_seed = None if seed is None else dropout.fold_in(seed, DropoutStream.TOP_DOWN)
        return jnp.hstack([hidden, run("down_cell", down_inputs, True, down_seed, None)])

    def encode_leaves(self, inputs: Array, seed: Array | None = None, ids: Array | None = None) -> State:
        """Applies the cell's `leaf`. Call it directly to compute each distinct word only once.

        Args:
            inputs: [rows, features].
            seed: A uint32 scalar that enables dropout.
            ids: [rows] integers that select each row's dropout masks. Required with `seed`.

        Returns:
            The leaves' states, [rows, ...].
        """
        chex.assert_rank(inputs, 2)
        params = self._get_cell_params()
        dtype = self.dtype or jnp.result_type(inputs, *jax.tree.leaves(params))
        cell, params = self._create_cell(inputs.shape[1], seed is None), cast_floats(params, dtype)
        with jax.named_scope("leaves"):
            return jax.vmap(lambda word, node_seed: _apply_cell(cell, "leaf", params, node_seed, word))(
                inputs.astype(dtype), create_node_seeds(seed, ids)
            )

    def compose(
        self,
        leaf_states: State,
        batch: TreeBatch,
        embed_dim: int,
        seed: Array | None = None,
        state_perturbations: State | None = None,
    ) -> State:
        """Computes the internal nodes from the leaves.

        Args:
            leaf_states: [leaves, ...] results of `encode_leaves`, in the slot order of `batch`.
            batch: The trees.
            embed_dim: The number of features that `encode_leaves` was given.
            seed: A uint32 scalar that enables dropout.
            state_perturbations: [slots, ...] arrays added to the node states. Differentiate with
                respect to zeros to obtain per-node gradients.

        Returns:
            Every slot's state, [slots, ...].
        """
        cell, leaf_count = self._create_cell(embed_dim, seed is None), len(batch.input_indices)
        params = cast_floats(self._get_cell_params(), get_hidden(leaf_states).dtype)
        scales = None
        if seed is not None and self.node_dropout:
            node_seed = dropout.fold_in(seed, DropoutStream.NODES)
            scales = dropout.sample_scales(node_seed, batch.node_ids, self.hidden_dim, self.node_dropout)
        if seed is not None and self.tensor_dropout:
            params = _drop_tensor_entries(
                params, dropout.fold_in(seed, DropoutStream.TENSOR), self.tensor_dropout
            )

        def compute_products(params: PyTree, children: State, node_inputs: PyTree) -> PyTree:
            return _apply_cell(cell, "products", params, node_inputs[0], children)

        def combine(params: PyTree, z: PyTree, children: State, node_inputs: PyTree) -> State:
            state = _apply_cell(cell, "combine", params, node_inputs[0], z, children)
            return _apply_mask_and_perturbation(state, *node_inputs[1:])

        slot_inputs = create_node_seeds(seed, batch.node_ids), scales, state_perturbations
        leaf_inputs = jax.tree.map(lambda array: array[:leaf_count], slot_inputs[1:])
        return scan_slots(
            NodeFunctions(compute_products, combine),
            params,
            _apply_mask_and_perturbation(leaf_states, *leaf_inputs),
            jax.tree.map(lambda array: array[leaf_count:], slot_inputs),
            batch,
            self.use_custom_vjp,
        )

    def compute_products(self, children: State, embed_dim: int) -> PyTree:
        """Applies the cell's `products` to `children`, [nodes, 2, ...], to inspect preactivations."""
        cell, params = self._create_cell(embed_dim), self._get_cell_params()
        return jax.vmap(lambda pair: _apply_cell(cell, "products", params, None, pair))(children)

    @nn.nowrap
    def init_cell(self, key: jax.Array, embed_dim: int) -> tuple[State, PyTree]:
        """Validates the settings and initializes the cell. It needs no batch, unlike `init`.

        Args:
            key: A `jax.random` key.
            embed_dim: The number of input features.

        Returns:
            One node's state, and the value of `variables["params"]["cell"]`.
        """
        self._check_settings()
        word = jnp.zeros(embed_dim, self.param_dtype)
        state, variables = self._create_cell(embed_dim).init_with_output(
            key, word, method=_compose_two_leaves
        )
        params = variables.get("params", {})
        if collections := variables.keys() - {"params"}:
            raise ValueError(
                f"Cell {self.cell!r} has the variables {sorted(collections)}; expected only params."
            )
        if self.tensor_dropout and "tensor" not in params:
            raise ValueError(
                f"tensor_dropout is {self.tensor_dropout}, but cell {self.cell!r} has no tensor."
            )
        return cast_floats((state, params), self.param_dtype)

    def _get_cell_params(self) -> PyTree:
        return self.get_variable("params", "cell", {})

    @nn.nowrap
    def _check_batch(self, batch: Any, cell: nn.Module) -> None:
        if not isinstance(cell, MessageCell):
            if self.direction != "up":
                raise ValueError(f"direction is {self.direction!r}, which needs a cell such as 'tree_gru'.")
            if isinstance(batch, RootedBatch):
                raise ValueError(
                    f"Cell {self.cell!r} needs binary Tree objects. For RootedTree objects, use a "
                    "MessageCell such as 'child_sum_tree_lstm'."
                )
        elif not isinstance(batch, RootedBatch) or batch.node_mask is None or batch.node_mask.ndim != 2:
            raise ValueError(
                f"Cell {self.cell!r} needs one result of batch_trees for RootedTree objects. Convert a Tree "
                "with RootedTree.from_binary, and map over stacked batches with jax.vmap."
            )

    @nn.nowrap
    def _check_max_children(self, batch: RootedBatch, cell: MessageCell) -> None:
        if cell.is_ordered and (batch.max_children is None or batch.max_children > self.max_children):
            raise ValueError(
                f"Cell {self.cell!r} has max_children={self.max_children}, but the batch has "
                f"max_children={batch.max_children}. Set it in both TreeEncoder and PaddingSpec."
            )

    @nn.nowrap
    def _check_settings(self) -> None:
        if self.direction not in _DIRECTIONS:
            raise ValueError(f"direction is {self.direction!r}; expected one of {_DIRECTIONS}.")
        if self.max_children < 1:
            raise ValueError(f"max_children is {self.max_children}; expected at least 1.")
        if self.hidden_dim < 1 or self.tensor_rank < 0:
            raise ValueError(
                f"hidden_dim is {self.hidden_dim} and tensor_rank is {self.tensor_rank}; "
                "expected at least 1 and 0."
            )
        if self.init_scheme not in ("default", "paper"):
            raise ValueError(f"init_scheme is {self.init_scheme!r}; expected 'default' or 'paper'.")
        for name in ("node_dropout", "tensor_dropout"):
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(f"{name} is {getattr(self, name)}; expected at least 0 and below 1.")

    @nn.nowrap
    def _create_cell(self, embed_dim: int, deterministic: bool = True) -> Any:
        create = get_cell_class(self.cell) if isinstance(self.cell, str) else self.cell
        spec = CellSpec(
            embed_dim,
            self.hidden_dim,
            self.tensor_rank,
            self.init_scheme,
            deterministic,
            self.use_custom_vjp,
            self.max_children,
        )
        return create(spec, parent=None)  # Unbound, since the scan calls it as a pure function.


def _compose_two_leaves(cell: Cell | MessageCell, word: jax.Array) -> State:
    """Calls each method of `cell`, so that all of its parameters are created."""
    x = cell.project(word) if isinstance(cell, MessageCell) else word
    state, hidden_dim = cell.leaf(x), cell.spec.hidden_dim
    if not isinstance(state, tuple | list | jax.Array) or jnp.shape(get_hidden(state)) != (hidden_dim,):
        raise ValueError(
            f"{type(cell).__name__}.leaf returned {jax.tree.map(jnp.shape, state)}; expected a hidden vector "
            f"of shape ({hidden_dim},), or a tuple of arrays that starts with one."
        )
    if isinstance(cell, MessageCell):
        messages = cell.message(state, Edge(x, x, jnp.int32(0)))
        if not all(jnp.issubdtype(array.dtype, jnp.floating) for array in jax.tree.leaves(messages)):
            raise ValueError(f"{type(cell).__name__}.message must return only floating-point arrays.")
        return cell.combine(cell.products(messages, x), messages, x)
    children = jax.tree.map(lambda array: jnp.stack([array, array]), state)
    return cell.combine(cell.products(children), children)


def _apply_cell(cell: Cell, method: str, params: PyTree, node_seed: jax.Array | None, *arguments: Any) -> Any:
    return apply_cell(cell, method, params, node_seed, get_hidden(arguments[-1]).dtype, *arguments)


def _apply_mask_and_perturbation(state: State, scales: jax.Array | None, perturbation: State | None) -> State:
    state = state if scales is None else scale_hidden(state, scales)
    return state if perturbation is None else jax.tree.map(jnp.add, state, perturbation)


def _drop_tensor_entries(params: PyTree, seed: jax.Array, rate: float) -> PyTree:
    def drop(tensor: jax.Array) -> jax.Array:
        scales = dropout.sample_scales(seed, jnp.arange(len(tensor)), tensor.shape[1], rate)
        return tensor * scales.astype(tensor.dtype)

    return {**params, "tensor": jax.tree.map(drop, params["tensor"])}
