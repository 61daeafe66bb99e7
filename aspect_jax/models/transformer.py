"""A BERT-family encoder (Devlin et al., 2019) that gives each word a vector in its context."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from aspect_jax.engine.packing import TokenRows
from aspect_jax.engine.schedule import Array
from aspect_jax.models import dropout


@dataclasses.dataclass(frozen=True)
class TransformerConfig:
    """The architecture of a `Transformer`. Its width is that of its input embeddings.

    Attributes:
        layer_count: The number of layers.
        head_count: The attention heads of a layer.
        feedforward_dim: The hidden size of a layer's feed-forward network.
        window_length: The number of position embeddings, and so the most tokens in a window.
        epsilon: Added to the variance in each layer norm.
        dropout: The rate on the embeddings and on each sublayer's output.
    """

    layer_count: int
    head_count: int
    feedforward_dim: int
    window_length: int
    epsilon: float = 1e-12
    dropout: float = 0.0


class Transformer(nn.Module):
    """Encodes packed windows of subword tokens. The embedding table is an input, and not a parameter."""

    config: TransformerConfig

    @nn.compact
    def __call__(self, rows: TokenRows, seed: Array | None = None) -> jax.Array:
        """Returns each word's mean last hidden state, [rows * length, features], in its slot.

        Args:
            rows: From `Windows.build_rows`.
            seed: A uint32 scalar that enables dropout.
        """
        config, features = self.config, rows.embeddings.shape[-1]

        def drop(states: jax.Array, sublayer_index: int) -> jax.Array:
            if seed is None or not config.dropout:
                return states
            stream_seed = dropout.fold_in(seed, dropout.DropoutStream.TRANSFORMER)
            token_ids = get_dropout_ids(config, rows)
            return states * dropout.sample_scales(
                dropout.fold_in(stream_seed, sublayer_index), token_ids, features, config.dropout
            )

        def normalize(states: jax.Array, name: str) -> jax.Array:
            return nn.LayerNorm(config.epsilon, name=name)(states)

        states = nn.Embed(config.window_length, features, name="positions")(rows.positions) + rows.embeddings
        states = drop(normalize(states.reshape(-1, features), "embedding_norm"), 0)
        mask = rows.window_ids[:, :, None] == rows.window_ids[:, None]
        for index in range(config.layer_count):
            attention = _SelfAttention(config.head_count, name=f"attention_{index}")(states, mask)
            states = normalize(states + drop(attention, 2 * index + 1), f"attention_norm_{index}")
            feedforward = _FeedForward(config.feedforward_dim, name=f"feedforward_{index}")(states)
            states = normalize(states + drop(feedforward, 2 * index + 2), f"feedforward_norm_{index}")
        starts, stops = rows.word_starts[..., None], rows.word_stops[..., None]
        indices = jnp.arange(mask.shape[-1])[None, None]
        weights = ((starts <= indices) & (indices < stops)).astype(states.dtype)
        weights /= jnp.maximum(stops - starts, 1).astype(states.dtype)
        return (weights @ states.reshape(rows.embeddings.shape)).reshape(-1, features)


def get_dropout_ids(config: TransformerConfig, rows: TokenRows) -> Array:
    """Returns an ID, [rows * length], for each slot. It does not depend on where a window is packed."""
    return (rows.window_ids * config.window_length + rows.positions).ravel()


def get_param_shapes(config: TransformerConfig, embed_dim: int) -> dict[str, Any]:
    """Returns the shape and dtype of each parameter, without initializing any."""
    indices = np.zeros((1, 1), np.int32)
    rows = TokenRows(np.zeros((1, 1, embed_dim), np.float32), indices, indices, indices, indices)
    return jax.eval_shape(lambda: Transformer(config).init(jax.random.key(0), rows))["params"]


class _SelfAttention(nn.Module):
    head_count: int

    @nn.compact
    def __call__(self, states: jax.Array, mask: jax.Array) -> jax.Array:
        """`states` is [rows * length, features], and `mask` is [rows, length, length]."""
        features = states.shape[-1]
        projections = nn.Dense(3 * features, name="query_key_value")(states)
        query, key, value = jnp.unstack(
            projections.reshape(*mask.shape[:2], 3, self.head_count, -1).transpose(2, 0, 3, 1, 4)
        )
        scores = jnp.einsum("rhqd,rhkd->rhqk", query * query.shape[-1] ** -0.5, key)
        weights = jax.nn.softmax(jnp.where(mask[:, None], scores, jnp.finfo(scores.dtype).min))
        context = jnp.einsum("rhqk,rhkd->rhqd", weights, value).swapaxes(1, 2).reshape(states.shape)
        return nn.Dense(features, name="output")(context)


class _FeedForward(nn.Module):
    hidden_dim: int

    @nn.compact
    def __call__(self, states: jax.Array) -> jax.Array:
        hidden = nn.Dense(self.hidden_dim, name="input")(states)
        # Exact GELU. `nn.gelu` computes it with erfc, which is slower on CPU.
        hidden = 0.5 * hidden * (1 + jax.lax.erf(hidden * 0.5**0.5))
        return nn.Dense(states.shape[-1], name="output")(hidden)
