"""Cells for trees of any arity, with an input x at every node."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen import sigmoid

from aspect_jax.engine.passes import Edge
from aspect_jax.models.cells import CellSpec, State, register_cell


class MessageCell(nn.Module):
    """The equations of one node, which receives the sum of one message from each child.

    A subclass creates its layers in `setup`, and defines `leaf`, `message` and `combine`. `project` and
    `products` are optional: they run its matrix products in larger batches.

    Attributes:
        spec: A `CellSpec`.
    """

    spec: CellSpec
    is_ordered: ClassVar[bool] = False
    """Whether the cell has parameters for each position, so that no node may exceed `spec.max_children`."""

    def project(self, inputs: jax.Array) -> Any:
        """Returns the `x` of the other methods, any pytree, from a node's `inputs`, [embed_dim]."""
        return inputs

    def leaf(self, x: Any) -> State:
        """Returns the state of a node that receives no message."""
        raise NotImplementedError

    def message(self, state: State, edge: Edge) -> Any:
        """Returns the float arrays that a node with `state` sends along `edge`."""
        raise NotImplementedError

    def products(self, messages: Any, x: Any) -> Any:
        """Returns the `z` of `combine`, any pytree, from the summed `messages`."""
        return None

    def combine(self, z: Any, messages: Any, x: Any) -> State:
        """Returns a node's state, with the shapes and dtypes of a leaf's."""
        raise NotImplementedError


@register_cell("child_sum_tree_lstm")
class ChildSumTreeLSTM(MessageCell):
    """Equations 2 to 8 of Tai, Socher and Manning (2015), for any number of unordered children k.

    i, o = σ(Wx + U Σ h_k + b)        u = tanh(Wx + U Σ h_k + b)        f_k = σ(W_f x + U_f h_k + b_f)
    c = i u + Σ f_k c_k        h = o tanh(c)
    """

    def setup(self) -> None:
        d = self.spec.hidden_dim
        self.W, self.W_f = nn.Dense(3 * d), nn.Dense(d)
        self.U, self.U_f = self._create_recurrent_layers()

    def project(self, inputs: jax.Array) -> Any:
        return self.W(inputs), self.W_f(inputs)

    def leaf(self, x: Any) -> State:
        return _apply_lstm_gates(x[0], 0)

    def message(self, state: State, edge: Edge) -> Any:
        h, c = state
        return h, sigmoid(edge.target[1] + self.U_f(h)) * c

    def products(self, messages: Any, x: Any) -> Any:
        return x[0] + self.U(messages[0])

    def combine(self, z: Any, messages: Any, x: Any) -> State:
        return _apply_lstm_gates(z, messages[1])

    def _create_recurrent_layers(self) -> tuple[nn.Dense, nn.Dense]:
        d = self.spec.hidden_dim
        return nn.Dense(3 * d, use_bias=False), nn.Dense(d, use_bias=False)


@register_cell("nary_tree_lstm")
class NaryTreeLSTM(ChildSumTreeLSTM):
    """Equations 9 to 14 of the same paper, for up to N = `spec.max_children` ordered children.

    With H = [h_1; ...; h_N], where an absent child is zero, U H replaces U Σ h_k, and the forget gate
    of child k reads all of H.
    """

    is_ordered: ClassVar[bool] = True

    def message(self, state: State, edge: Edge) -> Any:
        is_position = jnp.arange(self.spec.max_children)[:, None] == edge.position
        return tuple(jnp.where(is_position, array[None], 0).ravel() for array in state)

    def products(self, messages: Any, x: Any) -> Any:
        return x[0] + self.U(messages[0]), jnp.tile(x[1], self.spec.max_children) + self.U_f(messages[0])

    def combine(self, z: Any, messages: Any, x: Any) -> State:
        return _apply_lstm_gates(z[0], sum(jnp.split(sigmoid(z[1]) * messages[1], self.spec.max_children)))

    def _create_recurrent_layers(self) -> tuple[nn.Dense, nn.Dense]:
        d = self.spec.hidden_dim
        return nn.Dense(3 * d, use_bias=False), nn.Dense(self.spec.max_children * d, use_bias=False)


@register_cell("tree_gru")
class TreeGRU(MessageCell):
    """A Child-Sum Tree-GRU, which is a GRU on a chain.

    z = σ(W_z x + U_z Σ h_k + b_z)        r_k = σ(W_r x + U_r h_k + b_r)
    h = z Σ h_k + (1 − z) tanh(Wx + U Σ r_k h_k + b)
    """

    def setup(self) -> None:
        d = self.spec.hidden_dim
        self.W_z, self.W_r, self.W = nn.Dense(d), nn.Dense(d), nn.Dense(d)
        self.U_z, self.U_r, self.U = (nn.Dense(d, use_bias=False) for _ in range(3))

    def project(self, inputs: jax.Array) -> Any:
        return self.W_z(inputs), self.W(inputs), self.W_r(inputs)

    def leaf(self, x: Any) -> State:
        return sigmoid(-x[0]) * jnp.tanh(x[1])

    def message(self, state: State, edge: Edge) -> Any:
        return state, sigmoid(edge.target[2] + self.U_r(state)) * state

    def products(self, messages: Any, x: Any) -> Any:
        return x[0] + self.U_z(messages[0]), x[1] + self.U(messages[1])

    def combine(self, z: Any, messages: Any, x: Any) -> State:
        return sigmoid(z[0]) * messages[0] + self.leaf(z)


def _apply_lstm_gates(preactivations: jax.Array, inherited_memory: Any) -> State:
    i, o, u = jnp.split(preactivations, 3)
    c = sigmoid(i) * jnp.tanh(u) + inherited_memory
    return sigmoid(o) * jnp.tanh(c), c
