"""`batch_trees`, the public way to build one batch, and its padding."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, overload

import jax
import numpy as np

from aspect_jax.engine import backend
from aspect_jax.engine.batch import TreeBatch, build_batches
from aspect_jax.engine.forest import pack_trees
from aspect_jax.engine.rooted_batch import RootedBatch, build_rooted_batches
from aspect_jax.engine.rooted_forest import PackedRootedTrees, pack_rooted_trees
from aspect_jax.engine.schedule import BY_LEVEL, PADDING, Forest, ScheduleShape
from aspect_jax.trees.rooted import RootedTree
from aspect_jax.trees.tree import Tree


@dataclasses.dataclass(frozen=True)
class PaddingSpec:
    """Fixed sizes for `batch_trees`. Batches with equal padding share one compiled program.

    Attributes:
        tree_count: The maximum number of trees in a batch.
        max_words: The maximum number of words in a tree. `max_nodes` is `2 * max_words - 1`.
            In a `RootedTree` every node has an input, so this is `max_nodes` itself.
        total_words: The capacity for the leaves of a whole batch; by default `tree_count * max_words`.
            A smaller one is faster. For a batch that exceeds it, it is doubled, which compiles again.
        row_width: Nodes in a scan step, or 0 for one step a level. The default suits the backend.
        total_internal: For `RootedTree`s, the capacity for nodes with children; by default `total_words`.
        max_children: For `RootedTree`s, the most children of a node. Only cells for ordered children need it.
    """

    tree_count: int
    max_words: int
    total_words: int | None = None
    row_width: int | None = None
    total_internal: int | None = None
    max_children: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and value < (minimum := 0 if name == "row_width" else 1):
                raise ValueError(f"PaddingSpec.{name} is {value}; expected at least {minimum}.")


def compute_padding(trees: Sequence[Tree] | Sequence[RootedTree], batch_size: int) -> PaddingSpec:
    """Computes tight padding for the batches of a dataset.

    `total_words` is five standard deviations above the mean, so a random batch almost never exceeds it.

    Args:
        trees: The whole dataset.
        batch_size: The maximum number of trees in a batch.

    Returns:
        The `padding` argument of `batch_trees`.
    """
    packed = _pack_nonempty(trees)

    def get_capacity(counts: np.ndarray) -> int:
        mean, stddev = batch_size * counts.mean(), math.sqrt(batch_size * counts.var())
        return max(1, min(math.ceil(mean + 5 * stddev), int(np.sort(counts)[-batch_size:].sum())))

    return _measure_trees(packed, batch_size, get_capacity)


@overload
def batch_trees(trees: Sequence[Tree], padding: PaddingSpec | None = None) -> TreeBatch: ...
@overload
def batch_trees(trees: Sequence[RootedTree], padding: PaddingSpec | None = None) -> RootedBatch: ...
def batch_trees(trees: Sequence[Any], padding: PaddingSpec | None = None) -> TreeBatch | RootedBatch:
    """Validates and schedules trees. It runs on the host, so call it outside `jax.jit`.

    Args:
        trees: One or more `Tree`s, or `RootedTree`s. Outputs keep their order.
        padding: Fixed sizes, so that a loop compiles once. By default, the smallest that hold `trees`.

    Returns:
        A batch for inputs of shape [padding.tree_count, padding.max_words, features].

    Raises:
        ValueError: A tree is malformed, or the trees exceed `padding.tree_count` or `padding.max_words`.
    """
    packed = _pack_nonempty(trees)
    required = _measure_trees(packed, len(packed), lambda counts: max(1, int(counts.sum())))
    row_width = required.row_width or backend.get_default_row_width(int(packed.word_counts.sum()))
    padding = padding or dataclasses.replace(required, row_width=row_width)
    for name in ("tree_count", "max_words", "max_children"):
        if (limit := getattr(padding, name)) and (size := getattr(required, name) or 0) > limit:
            raise ValueError(f"The trees need {name}={size}, but the padding has {name}={limit}.")

    tree_indices = np.pad(
        np.arange(len(packed)), (0, padding.tree_count - len(packed)), constant_values=PADDING
    )
    input_mask = _create_length_mask(packed.word_counts, padding.tree_count, padding.max_words)
    arguments = tree_indices[None], np.flatnonzero(input_mask)
    stacked: Any
    if isinstance(packed, PackedRootedTrees):
        stacked = build_rooted_batches(packed, *arguments, _get_rooted_shape(padding, required))
        node_mask, fields = input_mask, {"node_mask": input_mask, "max_children": padding.max_children}
    else:
        stacked = build_batches(packed, *arguments, _get_shape(padding, required.total_words or 1))
        node_mask = _create_length_mask(packed.node_counts, padding.tree_count, 2 * padding.max_words - 1)
        fields = {"word_mask": input_mask}
    batch = jax.tree.map(lambda array: array[0], stacked)

    (slots,) = (batch.node_ids != PADDING).nonzero()
    node_slots = np.full(node_mask.shape, PADDING, np.int32)
    node_slots.flat[np.flatnonzero(node_mask)[batch.node_ids[slots]]] = slots
    return dataclasses.replace(batch, node_slots=node_slots, **fields)


def _measure_trees(packed: Forest, tree_count: int, get_capacity: Callable[[np.ndarray], int]) -> PaddingSpec:
    """`get_capacity` maps a count for each tree to the capacity for a batch."""
    max_words = int(packed.word_counts.max())
    # That of a batch's deepest tree.
    typical_height = int(np.sort(packed.heights)[-1 - (len(packed) - 1) // tree_count])
    if not isinstance(packed, PackedRootedTrees):
        default_width = backend.get_default_row_width((word_count := get_capacity(packed.word_counts)) / 2)
        row_width = backend.limit_row_width(default_width, word_count, typical_height)
        return PaddingSpec(
            tree_count, max_words, word_count, row_width if row_width < default_width else None
        )
    leaf_count, internal_count = map(
        get_capacity, [packed.word_counts - packed.internal_counts, packed.internal_counts]
    )
    row_width = backend.get_rooted_row_width(internal_count, typical_height)
    return PaddingSpec(
        tree_count, max_words, leaf_count, row_width, internal_count, max(packed.max_children, 1)
    )


def _double_until(capacity: int, size: int) -> int:
    return capacity if capacity >= size else _double_until(2 * capacity, size)


def _get_rooted_shape(padding: PaddingSpec, required: PaddingSpec) -> ScheduleShape:
    total_nodes = padding.total_words or padding.tree_count * padding.max_words
    leaf_count = _double_until(total_nodes, required.total_words or 1)
    internal_count = _double_until(padding.total_internal or total_nodes, required.total_internal or 1)
    by_level = padding.row_width == BY_LEVEL
    row_width = (
        internal_count
        if by_level
        else padding.row_width or backend.get_rooted_row_width(internal_count, padding.max_words / 2)
    )
    row_count = min(padding.max_words + internal_count // row_width, internal_count)
    return ScheduleShape(internal_count, row_count, row_width, by_level, leaf_count)


def _get_shape(padding: PaddingSpec, word_count: int) -> ScheduleShape:
    """Returns a shape that holds every batch of `word_count` words within `padding`."""
    total_words = _double_until(padding.total_words or padding.tree_count * padding.max_words, word_count)
    internal_count, max_height = max(total_words - 1, 1), max(padding.max_words - 1, 1)
    if padding.row_width == BY_LEVEL:
        # The nodes of a level cover disjoint spans of at least two words.
        return ScheduleShape(internal_count, max_height, max(total_words // 2, 1), by_level=True)
    # A typical batch fills about half of a fixed capacity.
    row_width = padding.row_width or backend.get_default_row_width(total_words / 2)
    row_count = min(max_height + internal_count // row_width, internal_count)
    return ScheduleShape(internal_count, row_count, row_width, by_level=False)


def _pack_nonempty(trees: Sequence[Any]) -> Forest:
    if isinstance(trees, Tree | RootedTree) or not len(trees):
        raise ValueError("trees must be a nonempty sequence of Tree objects; pass a single tree as [tree].")
    return pack_rooted_trees(trees) if isinstance(next(iter(trees)), RootedTree) else pack_trees(trees)


def _create_length_mask(lengths: np.ndarray, row_count: int, max_length: int) -> np.ndarray:
    mask = np.zeros((row_count, max_length), bool)
    mask[: len(lengths)] = np.arange(max_length) < lengths[:, None]
    return mask
