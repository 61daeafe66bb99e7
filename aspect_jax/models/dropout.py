"""Counter-based dropout. A mask depends on the id of what is masked, never on its slot or device."""

import enum

import jax
import jax.numpy as jnp
import numpy as np

from aspect_jax.engine.schedule import Array

_GOLDEN_RATIO = np.uint32(0x9E3779B9)


class DropoutStream(enum.IntEnum):
    """Independent streams of one step's seed. Resuming a checkpoint depends on these values."""

    HEAD = 1
    NODES = 2
    TENSOR = 3
    WORDS = 4
    EMBEDDINGS = 5
    CELL = 6
    TOP_DOWN = 7
    TRANSFORMER = 8


def create_seed(key: jax.Array) -> jax.Array:
    """Returns a uint32 scalar seed drawn from a `jax.random` key."""
    return jax.random.bits(key, dtype=jnp.uint32)


def fold_in(seed: Array, data: Array | int) -> jax.Array:
    """Derives uint32 seeds with MurmurHash3's finalizer. Threefry would cost as much as a small step."""
    bits = jnp.asarray(data).astype(jnp.uint32) * _GOLDEN_RATIO + seed
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def sample_keep_mask(seed: Array, ids: Array, rate: float) -> jax.Array:
    """Returns a boolean for each of `ids`, False with probability `rate`."""
    return fold_in(seed, ids) >= np.uint32(rate * 2**32)


def sample_scales(seed: Array, ids: Array, feature_count: int, rate: float) -> jax.Array:
    """Returns [ids, feature_count] float32 factors of mean one, each zero with probability `rate`."""
    keep = sample_keep_mask(fold_in(seed, ids)[:, None], jnp.arange(feature_count)[None], rate)
    return jnp.where(keep, np.float32(1 / (1 - rate)), np.float32(0))
