"""The `Cell` interface, and the four cells of Liu and Sun. In the equations, x = [h_left; h_right]."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.linen import initializers, sigmoid

from aspect_jax.engine.backend import optimization_barrier
from aspect_jax.models.tensor import FullTensor, Initializer, LowRankTensor

type State = Any
"""A node's arrays: a tuple whose first element is the hidden vector, [hidden_dim], or that vector alone."""


@dataclasses.dataclass(frozen=True)
class CellSpec:
    """The sizes and mode of a cell, which it reads from `self.spec`.

    Attributes:
        embed_dim: The number of input features of a leaf.
        hidden_dim: The size d of the hidden vector.
        tensor_rank: Above 0, the rank of each slice of the tensor V.
        init_scheme: "default", or "paper" for the initializers of Liu and Sun.
        deterministic: False during training. Pass it to `nn.Dropout`.
        use_custom_vjp: False if the cell must support forward-mode differentiation.
        max_children: The N of a `MessageCell` for ordered children.
    """

    embed_dim: int
    hidden_dim: int
    tensor_rank: int = 0
    init_scheme: str = "default"
    deterministic: bool = True
    use_custom_vjp: bool = True
    max_children: int = 2


class Cell(nn.Module):
    """The equations of one node. A subclass creates its layers in `setup`, and defines three methods.

    Any split between `products` and `combine` gives correct gradients. The fastest has the matrix
    products, and nothing else, in `products`.

    Attributes:
        spec: A `CellSpec`.
    """

    spec: CellSpec

    def leaf(self, word: jax.Array) -> State:
        """Returns a leaf's state from its input, [embed_dim]."""
        raise NotImplementedError

    def products(self, children: State) -> Any:
        """Returns any pytree `z`. Each array of `children` has a leading axis of two: left, then right."""
        raise NotImplementedError

    def combine(self, z: Any, children: State) -> State:
        """Returns an internal node's state, with the shapes and dtypes of a leaf's."""
        raise NotImplementedError


_CELL_CLASSES: dict[str, Any] = {}


def register_cell[C: type[nn.Module]](name: str) -> Callable[[C], C]:
    """Returns a class decorator that makes `name` a valid `TreeEncoder.cell` and `config.model.cell`."""

    def register(cell_class: C) -> C:
        _CELL_CLASSES[name] = cell_class
        return cell_class

    return register


def get_cell_class(name: str) -> Any:
    """Returns the class registered as `name`, or raises `ValueError`."""
    if name not in _CELL_CLASSES:
        raise ValueError(
            f"Unknown cell {name!r}; expected one of {list(_CELL_CLASSES)}. "
            "Register a custom cell with register_cell."
        )
    return _CELL_CLASSES[name]


def get_hidden(state: State) -> jax.Array:
    """Returns the hidden vector of `state`."""
    return jax.tree.leaves(state)[0]


def scale_hidden(state: State, scales: jax.Array) -> State:
    """Returns `state` with its hidden vector multiplied by `scales`."""
    (hidden, *others), structure = jax.tree.flatten(state)
    return jax.tree.unflatten(structure, [hidden * scales.astype(hidden.dtype), *others])


@register_cell("rnn")
class RNN(Cell):
    """h = relu(Ux + b). A leaf's h is its input, linearly projected if the sizes differ."""

    def setup(self) -> None:
        spec = self.spec
        kernel_init = initializers.normal(0.01) if spec.init_scheme == "paper" else _init_identity_blocks
        self.compose = nn.Dense(spec.hidden_dim, kernel_init=kernel_init)
        self.project = (
            None if spec.embed_dim == spec.hidden_dim else nn.Dense(spec.hidden_dim, use_bias=False)
        )

    def leaf(self, word: jax.Array) -> State:
        return (self.project(word) if self.project else word,)

    def products(self, children: State) -> Any:
        return self.compose(children[0].ravel())

    def combine(self, z: Any, children: State) -> State:
        return (nn.relu(z),)


@register_cell("rntn")
class RNTN(RNN):
    """h = tanh(xᵀVx + Ux + b)."""

    def setup(self) -> None:
        super().setup()
        self.tensor = _create_tensor(self.spec, paper_init=initializers.uniform(0.01))

    def products(self, children: State) -> Any:
        return super().products(children), self.tensor.products(children[0].ravel())

    def combine(self, z: Any, children: State) -> State:
        return (jnp.tanh(z[0] + self.tensor.combine(z[1])),)


@register_cell("tree_lstm")
class TreeLSTM(Cell):
    """Equations 1 to 7. A leaf has a word and no children; an internal node has children and no word.

    i, o = σ(W word + Ux + b)        f_left, f_right = σ(Ux + b_f)        u = tanh(W word + Ux + b)
    c = i u + f_left c_left + f_right c_right        h = o tanh(c)
    """

    def setup(self) -> None:
        d, is_paper = self.spec.hidden_dim, self.spec.init_scheme == "paper"
        input_init = initializers.normal(0.5) if is_paper else initializers.lecun_normal()
        stddevs = np.repeat([0.05, 0.01 if is_paper else 0.05], [4 * d, d]).astype(np.float32)
        self.W = self.param("W", input_init, (self.spec.embed_dim, 3 * d))  # i, o, u
        self.U = self.param("U", lambda key: jax.random.normal(key, (2 * d, 5 * d)) * stddevs[None])
        self.bias = self.param("bias", initializers.zeros, (4 * d,))  # f, i, o, u

    def leaf(self, word: jax.Array) -> State:
        i, o, u = jnp.split(word @ self.W + self.bias[self.spec.hidden_dim :], 3)
        c = sigmoid(i) * jnp.tanh(u)
        return sigmoid(o) * jnp.tanh(c), c

    def products(self, children: State) -> Any:
        bias = optimization_barrier(jnp.concatenate([self.bias[: self.spec.hidden_dim], self.bias]))
        return children[0].ravel() @ self.U + bias

    def combine(self, z: Any, children: State) -> State:
        return self._apply_gates(*jnp.split(z, 5), child_memories=children[1])

    def _apply_gates(self, *preactivations: jax.Array, child_memories: jax.Array) -> State:
        f_left, f_right, i, o, u = preactivations
        c_left, c_right = jnp.unstack(child_memories)
        c = sigmoid(i) * jnp.tanh(u) + sigmoid(f_left) * c_left + sigmoid(f_right) * c_right
        return sigmoid(o) * jnp.tanh(c), c


@register_cell("tensor_tree_lstm")
class TensorTreeLSTM(TreeLSTM):
    """Equations 8 to 14: a Tree-LSTM with u = tanh(xᵀVx + Ux + b)."""

    def setup(self) -> None:
        super().setup()
        self.tensor = _create_tensor(self.spec, paper_init=initializers.normal(0.1))

    def products(self, children: State) -> Any:
        return super().products(children), self.tensor.products(children[0].ravel())

    def combine(self, z: Any, children: State) -> State:
        *gates, u = jnp.split(z[0], 5)
        return self._apply_gates(*gates, u + self.tensor.combine(z[1]), child_memories=children[1])


def _create_tensor(spec: CellSpec, paper_init: Initializer) -> FullTensor | LowRankTensor:
    if spec.tensor_rank:
        return LowRankTensor(spec.hidden_dim, spec.tensor_rank)
    default_init = initializers.normal(0.1 / spec.hidden_dim)
    kernel_init = paper_init if spec.init_scheme == "paper" else default_init
    return FullTensor(spec.hidden_dim, kernel_init, spec.use_custom_vjp)


def _init_identity_blocks(key: jax.Array, shape: Any, dtype: Any = jnp.float32) -> jax.Array:
    """Returns two scaled identity blocks plus noise, so that leaves affect the root from the first step."""
    identity_blocks = jnp.tile(jnp.eye(shape[1], dtype=dtype), (2, 1))
    return 0.7 * identity_blocks + jax.random.normal(key, shape, dtype) * 0.01
