"""Calls a cell's methods as pure functions of its parameters, as the scan requires."""

from typing import Any

import flax.errors
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from aspect_jax.engine.scan import PyTree
from aspect_jax.engine.schedule import Array
from aspect_jax.models import dropout
from aspect_jax.models.dropout import DropoutStream

_CELL_METHODS = ("leaf", "products", "combine", "project", "message")  # An index selects a dropout stream.


def apply_cell(
    cell: nn.Module, method: str, params: PyTree, node_seed: Any, dtype: DTypeLike, *arguments: Any
) -> Any:
    """Calls `method` for one node, with the dropout key of `node_seed`, and casts floats to `dtype`."""
    rngs = {}
    if node_seed is not None:  # XLA removes the key unless the cell uses it.
        rngs["dropout"] = jax.random.key(dropout.fold_in(node_seed, _CELL_METHODS.index(method)))
    try:
        outputs = cell.apply({"params": params}, *arguments, method=method, rngs=rngs)
    except flax.errors.InvalidRngError as error:
        raise ValueError(
            f"{type(cell).__name__}.{method} needs a random key, but only training provides one, named "
            "'dropout'. Use nn.Dropout(rate, deterministic=self.spec.deterministic)."
        ) from error
    return cast_floats(outputs, dtype)


def create_node_seeds(seed: Array | None, ids: Any) -> jax.Array | None:
    """Returns a seed for each of `ids`, or None without a `seed`."""
    return None if seed is None else dropout.fold_in(dropout.fold_in(seed, DropoutStream.CELL), ids)


def cast_floats(arrays: PyTree, dtype: DTypeLike) -> PyTree:
    """Casts the floating-point arrays in `arrays` to `dtype`."""

    def cast(array: Any) -> jax.Array:
        return jnp.asarray(array, dtype if jnp.issubdtype(jnp.result_type(array), jnp.floating) else None)

    return jax.tree.map(cast, arrays)
