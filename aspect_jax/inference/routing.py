"""The recipe's cell and head: a Tree-LSTM that also carries a mention and a rating for each aspect."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspect_jax.models.cells import State, TreeLSTM, register_cell

_KERNEL_INIT = nn.initializers.normal(0.01)


class RoutedHead(nn.Module):
    """Computes mention and rating logits separately, so that aspects share the meaning of the ratings.

    Returns [aspects, ratings] logits. With `has_absent_class`, each aspect first has a logit of zero.
    """

    aspect_count: int
    rating_count: int
    has_absent_class: bool

    @nn.compact
    def __call__(self, state: State) -> jax.Array:
        hidden, _, evidence, routed = state
        aspects, ratings = self.aspect_count, self.rating_count
        dense = nn.Dense(aspects + ratings + routed.size, kernel_init=_KERNEL_INIT, name="from_hidden")
        mention, shared, per_aspect = jnp.split(dense(hidden), [aspects, aspects + ratings])
        rating = nn.log_softmax((per_aspect + routed).reshape(ratings, aspects) + shared[:, None], axis=0)
        logits = ((mention + evidence)[None] + rating).T
        return jnp.pad(logits, ((0, 0), (1, 0))) if self.has_absent_class else logits


@register_cell("routed_tree_lstm")
class RoutedTreeLSTM(TreeLSTM):
    """Besides h and c, a node has for each aspect a the evidence e_a of a mention, and rating logits s_a.

    A parent takes s_a from the child that mentions the aspect, plus a correction from both children:

        leaf:    e_a = w_a · word                     s_a = S word
        parent:  e_a = log Σ_k exp(e_ak)              s_a = Σ_k softmax(e_a)_k (s_ak + T_k [h_left; h_right])

    So "slow" affects the service, and not the food, in "great food, but slow service".
    """

    aspect_count: int = 1
    rating_count: int = 1

    def setup(self) -> None:
        super().setup()
        bias_init = nn.initializers.constant(-4.0)
        self.word_evidence = nn.Dense(self.aspect_count, kernel_init=_KERNEL_INIT, bias_init=bias_init)
        self.word_rating = nn.Dense(self.rating_count, kernel_init=_KERNEL_INIT)
        self.correction = nn.Dense(2 * self.rating_count, kernel_init=_KERNEL_INIT)

    def leaf(self, word: jax.Array) -> State:
        ratings = jnp.repeat(self.word_rating(word), self.aspect_count)
        return *super().leaf(word), self.word_evidence(word), ratings

    def products(self, children: State) -> Any:
        return super().products(children), self.correction(children[0].ravel())

    def combine(self, z: Any, children: State) -> State:
        left_evidence, right_evidence = jnp.unstack(children[2])
        left_weight = nn.sigmoid(left_evidence - right_evidence)[None]
        left_ratings, right_ratings = jnp.unstack(
            children[3].reshape(2, self.rating_count, self.aspect_count)
            + z[1].reshape(2, self.rating_count, 1)
        )
        routed = left_weight * left_ratings + (1 - left_weight) * right_ratings
        return *super().combine(z[0], children), jnp.logaddexp(left_evidence, right_evidence), routed.ravel()
