"""Heads, which map one node's state to logits."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspect_jax.models.cells import State, get_hidden


class LinearHead(nn.Module):
    """The papers' softmax layer: a state to [logit_count] logits."""

    logit_count: int

    @nn.compact
    def __call__(self, state: State) -> jax.Array:
        dense = nn.Dense(self.logit_count, kernel_init=nn.initializers.normal(0.01), name="linear")
        return dense(get_hidden(state))


class PairHead(nn.Module):
    """Equation 15 of Tai et al.: the concatenated vectors of two trees to [logit_count] logits."""

    logit_count: int
    hidden_dim: int = 50

    @nn.compact
    def __call__(self, roots: jax.Array) -> jax.Array:
        first, second = jnp.split(roots, 2, axis=-1)
        features = jnp.concatenate([first * second, jnp.abs(first - second)], axis=-1)
        hidden = nn.sigmoid(nn.Dense(self.hidden_dim, name="hidden")(features))
        return nn.Dense(self.logit_count, name="linear")(hidden)
