"""Groups trees for inference into blocks of a few fixed shapes, so that few programs are compiled."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aspect_jax.engine.batch import TreeBatch, build_batches
from aspect_jax.engine.forest import PackedTrees
from aspect_jax.engine.schedule import BY_LEVEL, PADDING, ScheduleShape, compute_required_sizes

_MIN_SHARD_NODES = 32
_FULL_SHARD_NODES = 8192  # Enough internal nodes to keep wide rows full.
_SHARDS_PER_DEVICE = 2
_MIN_NODES_PER_TREE = 8  # A smaller tree counts as this size, which bounds the trees in a shard.
_MIN_LEVEL_BUCKET = 8


class Block(NamedTuple):
    """Consecutive trees that one compiled call processes.

    Attributes:
        span: The trees' range in the input.
        tree_indices: [shards, trees] indices within `span`, or `PADDING`.
        internal_count: Slots for internal nodes in each shard.
    """

    span: slice
    tree_indices: np.ndarray
    internal_count: int

    def build_batch(self, packed: PackedTrees, input_indices: np.ndarray, row_width: int) -> TreeBatch:
        """Schedules the block.

        Args:
            packed: The trees of `span`.
            input_indices: [leaves] each leaf's input row.
            row_width: Nodes in a row, or `BY_LEVEL`.

        Returns:
            A `TreeBatch` with the leading axis [shards].
        """
        _, row_count, width = (
            compute_required_sizes(packed, self.tree_indices, row_width).max(axis=0).tolist()
        )
        if row_width == BY_LEVEL:
            row_count, width = (round_up_to_bucket(size, _MIN_LEVEL_BUCKET) for size in (row_count, width))
        else:
            row_count = min(round_up_to_bucket(row_count, _MIN_SHARD_NODES), self.internal_count)
        shape = ScheduleShape(self.internal_count, row_count, width, row_width == BY_LEVEL)
        return build_batches(packed, self.tree_indices, input_indices, shape)


def round_up_to_bucket(size: int, min_size: int) -> int:
    """Returns the smallest `min_size` times a power of four that is at least `size`.

    >>> round_up_to_bucket(5, 32), round_up_to_bucket(33, 32)
    (32, 128)
    """
    return min_size if size <= min_size else round_up_to_bucket(size, 4 * min_size)


def split_into_blocks(word_counts: np.ndarray, device_count: int) -> Iterator[Block]:
    """Yields blocks that cover trees of `word_counts`, [trees], in order."""
    sizes = np.maximum(word_counts - 1, _MIN_NODES_PER_TREE)
    offsets = np.concatenate([[0], sizes.cumsum()])
    start = 0
    while start < len(word_counts):
        if offsets[-1] <= _FULL_SHARD_NODES:
            internal_count, shard_count = round_up_to_bucket(offsets[-1], _MIN_SHARD_NODES), 1
        else:
            limit = offsets.searchsorted(
                offsets[start] + _FULL_SHARD_NODES * _SHARDS_PER_DEVICE * device_count
            )
            internal_count = round_up_to_bucket(sizes[start:limit].max(), _FULL_SHARD_NODES)
            shard_count = device_count * max(1, _SHARDS_PER_DEVICE * _FULL_SHARD_NODES // internal_count)
        tree_indices = np.full((shard_count, internal_count // _MIN_NODES_PER_TREE), PADDING)
        block_start = start
        for shard in tree_indices:
            stop = offsets.searchsorted(offsets[start] + internal_count, side="right") - 1
            shard[: stop - start] = np.arange(start - block_start, stop - block_start)
            start = stop
        yield Block(slice(block_start, start), tree_indices, internal_count)
