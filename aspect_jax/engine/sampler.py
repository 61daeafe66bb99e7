"""Shuffles a training set into batches of nearly equal size, and schedules them a chunk at a time."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from aspect_jax.engine.batch import build_batches
from aspect_jax.engine.forest import concatenate_ranges
from aspect_jax.engine.rooted_batch import build_rooted_batches
from aspect_jax.engine.rooted_forest import PackedRootedTrees
from aspect_jax.engine.schedule import (
    BY_LEVEL,
    PADDING,
    Array,
    Forest,
    ScheduleShape,
    compute_required_sizes,
    rank_within_groups,
    select_trees,
)

PADDING_TOKEN = np.iinfo(np.int32).max
"""Pads the distinct token ids. Scatters drop it as out of range, whereas -1 would wrap around."""

_NODES_PER_CHUNK = 20_000
_MAX_STEPS_PER_CHUNK = 256
_MAX_UNCAPPED_NODES = 4096  # A smaller padding uses little memory, even if no batch can fill it.
_MIN_SAMPLED_BATCHES, _MAX_SAMPLED_BATCHES = 64, 1024


class Chunk(NamedTuple):
    """The batches of one compiled call: `step_count` real batches, then empty ones.

    Attributes:
        step_count: The number of real batches.
        token_ids: [steps, tokens] each batch's distinct token ids, ascending, then `PADDING_TOKEN`.
        tree_indices: [steps, shards, trees] indices into the dataset, or `PADDING`.
        trees: A `TreeBatch` or `RootedBatch` with leading axes [steps, shards]. Its
            `input_indices` point into `token_ids`.
    """

    step_count: int
    token_ids: Array
    tree_indices: Array
    trees: Any


class ChunkBuilder:
    """Deduplicates the tokens of consecutive batches, and pads the batches into chunks.

    Args:
        packed: The dataset.
        token_ids: [leaves] an id for each leaf of `packed`. Leaves with equal ids share one input row.
        tree_indices: [batches, shards, trees] indices into `packed`, or `PADDING`.
        row_width: Nodes in a row, or `BY_LEVEL`.
    """

    def __init__(self, packed: Forest, token_ids: np.ndarray, tree_indices: np.ndarray, row_width: int):
        self._packed, self._tree_indices, self._row_width = packed, tree_indices, row_width
        trees = select_trees(packed, tree_indices.reshape(len(tree_indices), -1))
        leaf_tokens = token_ids[
            concatenate_ranges(packed.word_offsets[trees.tree_indices], trees.word_counts)
        ]
        self._leaf_batches = trees.batch_indices.repeat(trees.word_counts)
        keys, key_indices = np.unique(self._leaf_batches << 32 | leaf_tokens, return_inverse=True)
        self._token_batches, self._token_ids = keys >> 32, keys & 0xFFFFFFFF
        self._token_ranks = rank_within_groups(self._token_batches, len(tree_indices))
        self._input_indices = self._token_ranks[key_indices]

    def compute_required_sizes(self) -> np.ndarray:
        """Returns [batches, 4]: distinct tokens, internal nodes, rows and row width of each batch.

        For `RootedTree`s, a fifth column counts the leaves.
        """
        batch_count, shard_count, tree_count = self._tree_indices.shape
        sizes = compute_required_sizes(
            self._packed, self._tree_indices.reshape(-1, tree_count), self._row_width
        )
        if isinstance(self._packed, PackedRootedTrees):
            indices = self._tree_indices.reshape(-1, tree_count)
            node_counts = self._packed.word_counts[indices].sum(axis=1, where=indices != PADDING)
            sizes = np.column_stack([sizes, node_counts - sizes[:, 0]])
        token_counts = np.bincount(self._token_batches, minlength=batch_count)
        sizes = sizes.reshape(batch_count, shard_count, -1).max(axis=1)
        return np.column_stack([token_counts, sizes]).clip(min=1)

    def build_chunk(self, sizes: np.ndarray, start: int, stop: int, length: int) -> Chunk:
        """Pads batches `start` to `stop` to `sizes`, and appends empty batches up to `length`."""
        token_count, internal_count, row_count, level_width, *leaf_count = sizes.tolist()
        by_level = self._row_width == BY_LEVEL
        shape = ScheduleShape(
            internal_count, row_count, level_width if by_level else self._row_width, by_level, *leaf_count
        )
        tree_indices = np.full((length, *self._tree_indices.shape[1:]), PADDING, np.int32)
        tree_indices[: stop - start] = self._tree_indices[start:stop]
        tokens = slice(*self._token_batches.searchsorted([start, stop]))
        token_ids = np.full((length, token_count), PADDING_TOKEN, np.int32)
        token_ids[self._token_batches[tokens] - start, self._token_ranks[tokens]] = self._token_ids[tokens]
        input_indices = self._input_indices[slice(*self._leaf_batches.searchsorted([start, stop]))]
        build: Any = build_rooted_batches if isinstance(self._packed, PackedRootedTrees) else build_batches
        trees = build(self._packed, tree_indices, input_indices, shape)
        return Chunk(stop - start, token_ids, tree_indices, trees)


class StratifiedBatchSampler:
    """Yields the batches of each epoch.

    Trees are sorted by size into `batch_size` strata, and a batch takes one random tree from each.
    Batch sizes then differ by a few percent, so one tight padding holds nearly all of them. An
    outlier, such as the batch with a very large tree, gets a multiple of that padding, capped at the
    largest batch that the strata can produce.

    Args:
        packed: The dataset.
        token_ids: [leaves] an id for each leaf of `packed`.
        batch_size: Trees in a step, over all shards.
        row_width: Nodes in a row, or `BY_LEVEL`.
        seed: Determines the order of every epoch.
        shard_count: The number of devices that share a batch.
    """

    def __init__(
        self,
        packed: Forest,
        token_ids: np.ndarray,
        batch_size: int,
        row_width: int,
        seed: int,
        shard_count: int = 1,
    ):
        self._packed, self._token_ids, self._row_width = packed, token_ids, row_width
        self._seed, self._shard_count = seed, shard_count
        self._batch_size = min(batch_size, len(packed))
        self.steps_per_epoch = -(-len(packed) // self._batch_size)
        self._max_sizes = self._compute_max_sizes()
        self._base_sizes = self._cap_sizes(self._estimate_padding())

    def sample_tree_indices(self, epoch: int) -> np.ndarray:
        """Returns [steps, batch size] tree indices or `PADDING`, determined by the seed and `epoch`."""
        return self._shuffle(np.random.default_rng([self._seed, epoch]))

    def iterate_chunks(self, epoch: int) -> Iterator[Chunk]:
        """Yields the batches of `epoch` in order."""
        tree_indices = self.sample_tree_indices(epoch)
        base_length = self._get_chunk_length(self._base_sizes)
        for first_step in range(0, self.steps_per_epoch, base_length):
            builder = self._create_builder(tree_indices[first_step : first_step + base_length])
            ratios = (builder.compute_required_sizes() / self._base_sizes).max(axis=1).clip(min=1)
            # Powers of four keep the number of compiled shapes small.
            scales = 4 ** np.ceil(np.log2(ratios) / 2).astype(int)
            run_start = 0
            for scale, run in groupby(scales.tolist()):
                sizes, run_stop = self._cap_sizes(self._base_sizes * scale), run_start + len(list(run))
                length = self._get_chunk_length(sizes)
                for start in range(run_start, run_stop, length):
                    yield builder.build_chunk(sizes, start, min(start + length, run_stop), length)
                run_start = run_stop

    def _shuffle(self, rng: np.random.Generator) -> np.ndarray:
        shuffled = rng.permutation(len(self._packed))
        strata = np.full(self._batch_size * self.steps_per_epoch, PADDING)
        strata[-len(shuffled) :] = shuffled[self._packed.word_counts[shuffled].argsort(kind="stable")]
        return rng.permuted(strata.reshape(self._batch_size, self.steps_per_epoch), axis=1).T

    def _get_chunk_length(self, sizes: np.ndarray) -> int:
        leaf_count = int(max([sizes[1], *sizes[4:]])) + self._batch_size
        return max(1, min(_NODES_PER_CHUNK // leaf_count, _MAX_STEPS_PER_CHUNK, self.steps_per_epoch))

    def _create_builder(self, tree_indices: np.ndarray) -> ChunkBuilder:
        """Assigns trees to shards round-robin in size order, to balance node counts."""
        padding = ((0, 0), (0, -self._batch_size % self._shard_count))
        padded = np.pad(tree_indices, padding, constant_values=PADDING)
        sharded = padded.reshape(len(padded), -1, self._shard_count).swapaxes(1, 2)
        return ChunkBuilder(self._packed, self._token_ids, sharded, self._row_width)

    def _cap_sizes(self, sizes: np.ndarray) -> np.ndarray:
        """One factor scales all `sizes`, so a deep tree's row count would otherwise multiply the slots."""
        return (
            np.minimum(sizes, self._max_sizes) if max([sizes[1], *sizes[4:]]) > _MAX_UNCAPPED_NODES else sizes
        )

    def _compute_max_sizes(self) -> np.ndarray:
        """Returns upper bounds on `ChunkBuilder.compute_required_sizes` for any seed and epoch."""
        packed = self._packed
        # The largest tree of each stratum, from the last stratum to the first.
        word_counts = np.sort(packed.word_counts)[:: -self.steps_per_epoch]
        token_count = min(word_counts.sum(), self._token_ids.max() + 1)
        # Under round-robin assignment, the shard with the last stratum has the most nodes.
        internal_count = (word_counts[:: self._shard_count] - 1).sum()
        row_count, row_width = packed.heights.max(), self._row_width
        if row_width == BY_LEVEL:
            # Each level of a tree has at least one internal node, and each such node spans two words.
            level_widths = np.minimum(packed.internal_counts - packed.heights + 1, packed.word_counts // 2)
            row_width = min(np.sort(level_widths)[-self._batch_size :].sum(), internal_count)
        else:
            row_count += internal_count // row_width
        leaf_count = [word_counts.sum()] if isinstance(packed, PackedRootedTrees) else []
        return np.array([token_count, internal_count, row_count, row_width, *leaf_count]).clip(min=1)

    def _estimate_padding(self) -> np.ndarray:
        """Returns sizes six standard deviations above the mean of sampled batches, outliers excluded."""
        rng = np.random.default_rng(0)  # Independent of the seed, so that all seeds share compiled code.
        epoch_count = -(-_MIN_SAMPLED_BATCHES // self.steps_per_epoch)
        tree_indices = np.concatenate([self._shuffle(rng) for _ in range(epoch_count)])
        sizes = self._create_builder(tree_indices[:_MAX_SAMPLED_BATCHES]).compute_required_sizes()
        inliers = np.where(sizes <= 4 * np.median(sizes, axis=0), sizes, np.nan)
        upper_bound = np.ceil(np.nanmean(inliers, axis=0) + 6 * np.nanstd(inliers, axis=0))
        return np.maximum(np.nanmax(inliers, axis=0), upper_bound).astype(int)
