"""The preset "accurate" without the tree, for the ablation in docs/results.md.

A node's state is the mean of its words' vectors, which no tree shape can change.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from aspect_jax import Cell, register_cell
from aspect_jax.config import accurate_config, changed
from aspect_jax.models.cells import State


@register_cell("mean_pooling")
class MeanPooling(Cell):
    """The state is a linear map of the mean vector, and the number of words."""

    def setup(self) -> None:
        self.project = nn.Dense(self.spec.hidden_dim)

    def leaf(self, word: jax.Array) -> State:
        return self.project(word), jnp.ones(1, word.dtype)

    def products(self, children: State) -> jax.Array:
        means, counts = children
        return (means * counts).sum(axis=0)

    def combine(self, z: jax.Array, children: State) -> State:
        count = children[1].sum(axis=0)
        return z / count, count


def get_config() -> ConfigDict:
    return changed(accurate_config(), {"model.cell": "mean_pooling"})
