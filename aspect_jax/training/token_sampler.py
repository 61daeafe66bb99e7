"""Shuffles trees into batches that fill a fixed number of token rows, for a transformer under the tree."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, groupby
from typing import NamedTuple

import jax
import numpy as np

from aspect_jax.engine import backend
from aspect_jax.engine.batch import build_batches
from aspect_jax.engine.buckets import round_up_to_bucket
from aspect_jax.engine.forest import PackedTrees
from aspect_jax.engine.packing import RowPacker, Windows
from aspect_jax.engine.schedule import PADDING, ScheduleShape
from aspect_jax.training.losses import ContextualBatch
from aspect_jax.training.supervision import gather_targets

_LOOKAHEAD = 24  # A shard is complete when this many trees did not fit.
_MIN_TOKENS_PER_TREE = 4  # On average in a shard. It bounds the number of trees.
_STEPS_PER_CHUNK = 8  # On CPU, each call pays page faults for all of its temporary memory.


class TokenizedSet(NamedTuple):
    """A `TrainingSet` with subword tokens in place of vocabulary indices."""

    trees: PackedTrees
    windows: Windows
    targets: np.ndarray
    every_node: bool


class TokenChunk(NamedTuple):
    """The steps of one compiled call, with leading axes [steps, shards]. The first `step_count` are real."""

    step_count: int
    batches: ContextualBatch


class TokenBatchSampler:
    """Yields the steps of each epoch. All have one shape, except those with a tree that exceeds a shard.

    Args:
        get_data: Returns the training set of an epoch. No window is longer than `window_length`.
        window_length: The transformer's.
        epoch_count: The number of epochs. All but the last have sets of about the same size.
        batch_size: The mean number of trees in a step, over all shards.
        min_step_count: A set that would have fewer steps in an epoch gets smaller batches, down to one row.
        seed: Determines the order of every epoch.
        shard_count: The number of devices that share a step.

    Attributes:
        steps_per_epoch: The approximate mean over the epochs.
        batch_fraction: The mean batch's size relative to `batch_size`, at most one.
    """

    def __init__(
        self,
        get_data: Callable[[int], TokenizedSet],
        window_length: int,
        epoch_count: int,
        batch_size: int,
        min_step_count: int,
        seed: int,
        shard_count: int = 1,
    ):
        self._get_data, self._seed, self._shard_count = get_data, seed, shard_count
        data = get_data(1)
        total_rows = data.windows.lengths.sum() / window_length
        step_count = max(len(data.trees) / batch_size, min_step_count, 1)
        self._row_length, self._row_count = (
            window_length,
            max(1, round(total_rows / step_count / shard_count)),
        )
        step_rows = self._row_count * shard_count
        self.batch_fraction = min(1.0, len(data.trees) * step_rows / total_rows / batch_size)
        first_count, last_count = (
            math.ceil(len(self.sample_shards(epoch_data, epoch)) / shard_count)
            for epoch, epoch_data in ((1, data), (epoch_count, get_data(epoch_count)))
        )
        self.steps_per_epoch = math.ceil(((epoch_count - 1) * first_count + last_count) / epoch_count)

    def sample_shards(self, data: TokenizedSet, epoch: int) -> list[list[int]]:
        """Returns the tree indices of each shard of each step of `epoch`."""
        tree_stops, lengths = data.windows.window_counts.cumsum().tolist(), data.windows.lengths.tolist()
        tree_lengths = [
            lengths[start:stop] for start, stop in zip([0, *tree_stops], tree_stops, strict=False)
        ]
        rng = np.random.default_rng([self._seed, epoch])
        queue = deque(rng.permutation(len(data.trees)).tolist())
        max_tree_count, shards = self._get_tree_count(self._row_count), []
        while queue:
            packer, shard = RowPacker(self._row_length), [queue.popleft()]
            skipped: list[int] = []
            packer.add(tree_lengths[shard[0]])  # It can exceed the row count.
            while queue and len(skipped) < _LOOKAHEAD and len(shard) < max_tree_count:
                index = queue.popleft()
                (shard if packer.add(tree_lengths[index], self._row_count) else skipped).append(index)
            queue.extendleft(reversed(skipped))
            shards.append(shard)
        return shards

    def iterate_chunks(self, epoch: int) -> Iterator[TokenChunk]:
        """Yields the steps of `epoch` in order."""
        data = self._get_data(epoch)
        steps = batched(self.sample_shards(data, epoch), self._shard_count)
        batches = (self.build_batch(data, shards) for shards in steps)
        for row_count, run in groupby(batches, lambda batch: batch.rows.positions.shape[1]):
            length = max(1, _STEPS_PER_CHUNK * self._row_count // row_count)
            for chunk in batched(run, length):
                yield TokenChunk(len(chunk), _stack([*chunk, *chunk[-1:] * (length - len(chunk))]))

    def build_batch(self, data: TokenizedSet, shards: Sequence[list[int]]) -> ContextualBatch:
        """Returns the arrays of one step, [shards, ...], given the tree indices of each nonempty shard."""
        shards = [*shards, *[[]] * (self._shard_count - len(shards))]
        windows, packers = data.windows, [RowPacker(self._row_length) for _ in shards]
        window_ids = [windows.get_window_ids(np.array(shard, int)) for shard in shards]
        slots = [
            packer.add(windows.lengths[ids].tolist()) for packer, ids in zip(packers, window_ids, strict=True)
        ]
        row_count = round_up_to_bucket(max(packer.row_count for packer in packers), self._row_count)
        layouts = [
            windows.build_rows(ids, np.array(shard_slots, int), (row_count, self._row_length))
            for ids, shard_slots in zip(window_ids, slots, strict=True)
        ]
        tree_indices = np.full((len(shards), self._get_tree_count(row_count)), PADDING)
        for indices, shard in zip(tree_indices, shards, strict=True):
            indices[: len(shard)] = shard
        # A word has a slot of its own, so the slots bound the internal nodes, and those the rows.
        slot_count = row_count * self._row_length
        shape = ScheduleShape(slot_count, slot_count, backend.get_default_row_width(slot_count), False)
        word_slots = np.concatenate([word_slots for _, word_slots in layouts])
        trees = build_batches(data.trees, tree_indices, word_slots, shape)
        targets = gather_targets(data.targets, trees.node_ids if data.every_node else tree_indices)
        return ContextualBatch(_stack([rows for rows, _ in layouts]), trees, targets)

    def _get_tree_count(self, row_count: int) -> int:
        return max(1, row_count * self._row_length // _MIN_TOKENS_PER_TREE)


def _stack[T](batches: Sequence[T]) -> T:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *batches)
