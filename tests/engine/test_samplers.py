"""Every way of building batches gives a schedule from which the trees can be reconstructed."""

from unittest import mock

import jax
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

from aspect_jax import PaddingSpec, batch_trees, compute_padding
from aspect_jax.engine.buckets import split_into_blocks
from aspect_jax.engine.forest import pack_trees
from aspect_jax.engine.sampler import StratifiedBatchSampler
from aspect_jax.engine.schedule import BY_LEVEL, PADDING

SHAPES = st.lists(
    st.tuples(st.integers(1, 40), st.sampled_from(["random", "left", "right", "balanced"])),
    min_size=1,
    max_size=30,
)
ROW_WIDTHS = st.sampled_from([BY_LEVEL, 1, 3, 16])
seeded = settings(derandomize=True, deadline=None, max_examples=50, database=None)


def create_trees(shapes):
    rng = np.random.default_rng(0)
    return [reference.create_random_tree(rng, *shape) for shape in shapes]


def create_sampler(trees, *arguments, **keywords):
    return StratifiedBatchSampler(pack_trees(trees), reference.get_token_ids(trees), *arguments, **keywords)


def select_batch(stacked, *index):
    return jax.tree.map(lambda array: array[index], stacked)


def check_batch(trees, tree_indices, batch, token_ids):
    """Asserts that following the rows of `batch` rebuilds each tree. Returns the number of rows."""
    packed, leaf_count, is_real = pack_trees(trees), len(batch.input_indices), batch.node_ids != PADDING
    subtrees = {
        slot: str(token_ids[batch.input_indices[slot]]) for slot in range(leaf_count) if is_real[slot]
    }
    starts = batch.row_starts[batch.row_starts != PADDING].tolist()
    for start, stop in zip(starts, [*starts[1:], is_real[leaf_count:].sum()], strict=False):
        assert 0 < stop - start <= batch.row_width
        subtrees |= {
            leaf_count + index: tuple(subtrees[child] for child in batch.children[index])
            for index in range(start, stop)
        }
    subtrees_by_id = {batch.node_ids[slot]: subtree for slot, subtree in subtrees.items()}
    assert batch.tree_mask.tolist() == (tree_indices != PADDING).tolist()
    for index, root_slot in zip(
        tree_indices[batch.tree_mask], batch.root_slots[batch.tree_mask], strict=True
    ):
        expected = list(trees[index].words)
        for left, right in zip(trees[index].left, trees[index].right, strict=True):
            expected.append((expected[left], expected[right]))
        assert [
            subtrees_by_id[packed.get_node_offsets(index) + node] for node in range(len(expected))
        ] == expected
        assert batch.node_ids[root_slot] == packed.get_root_ids(index)
    has_parent = batch.parent_edges < batch.children.size
    assert (batch.children.ravel()[batch.parent_edges[has_parent]] == has_parent.nonzero()[0]).all()
    assert has_parent.sum() == is_real.sum() - batch.tree_mask.sum()
    return len(starts)


def check_sampler(shapes, batch_size, row_width, shard_count):
    trees, visited = create_trees(shapes), []
    heights = pack_trees(trees).heights
    for chunk in create_sampler(trees, batch_size, row_width, seed=1, shard_count=shard_count).iterate_chunks(
        3
    ):
        for step in range(chunk.step_count):
            assert 0 < chunk.trees.tree_mask[step].sum() <= batch_size
            for shard, indices in enumerate(chunk.tree_indices[step]):
                row_count = check_batch(
                    trees, indices, select_batch(chunk.trees, step, shard), chunk.token_ids[step]
                )
                visited += indices[indices != PADDING].tolist()
                if row_width == BY_LEVEL:
                    assert row_count == heights[indices[indices != PADDING]].max(initial=0)
    assert sorted(visited) == list(range(len(trees)))


@seeded
@given(SHAPES, st.integers(1, 12), ROW_WIDTHS, st.integers(1, 3))
def test_sampler_yields_each_tree_once(shapes, batch_size, row_width, shard_count):
    check_sampler(shapes, batch_size, row_width, shard_count)


@seeded
@given(SHAPES, st.integers(1, 40), st.sampled_from([BY_LEVEL, 4]), st.integers(1, 2))
def test_blocks_cover_trees_in_order(shapes, copy_count, row_width, device_count):
    trees, covered_count = create_trees(shapes) * copy_count, 0
    for block in split_into_blocks(pack_trees(trees).word_counts, device_count):
        assert block.span.start == covered_count
        covered_count, block_trees = block.span.stop, trees[block.span]
        assert block.tree_indices[block.tree_indices != PADDING].tolist() == list(range(len(block_trees)))
        stacked = block.build_batch(pack_trees(block_trees), reference.get_token_ids(block_trees), row_width)
        check_batch(block_trees, block.tree_indices[0], select_batch(stacked, 0), range(12))
    assert covered_count == len(trees)


@seeded
@given(SHAPES, ROW_WIDTHS, st.integers(0, 3))
def test_batch_trees_maps_padded_layout_to_slots(shapes, row_width, extra):
    trees = create_trees(shapes)
    sizes = [size for size, _ in shapes]
    batch = batch_trees(
        trees, PaddingSpec(len(trees) + extra, max(sizes) + extra, sum(sizes) + extra, row_width)
    )
    token_ids = np.full(batch.word_mask.shape, -1)
    token_ids[batch.word_mask] = reference.get_token_ids(trees)
    check_batch(trees, np.array([*range(len(trees)), *[PADDING] * extra]), batch, token_ids.ravel())
    node_ids = batch.node_ids[batch.node_slots[batch.node_slots != PADDING]]
    assert node_ids.tolist() == list(range(2 * sum(sizes) - len(trees)))


def test_compute_padding_gives_random_batches_one_tight_shape():
    trees = create_trees([(size, "balanced") for size in np.random.default_rng(0).integers(1, 40, 2000)])
    padding = compute_padding(trees, batch_size=20)
    assert padding.total_words < 0.9 * 20 * 39
    shapes = {batch_trees(trees[start : start + 20], padding).children.shape for start in range(0, 2000, 20)}
    assert shapes == {(padding.total_words - 1, 2)}


def test_batch_trees_doubles_exceeded_total_words():
    trees = create_trees([(3, "left"), (5, "right")])
    batch = batch_trees(trees, PaddingSpec(2, 5, total_words=3))
    assert len(batch.children) == 12 - 1
    check_batch(trees, np.arange(2), batch, [*trees[0].words, "", "", *trees[1].words])


@pytest.mark.parametrize("word_count", [2_000, 20_000])
def test_chain_row_width_does_not_grow_with_length(word_count):
    chains = [reference.create_random_tree(np.random.default_rng(0), word_count, "left")]
    assert batch_trees(chains).row_width == compute_padding(chains, 1).row_width == 2


def test_compute_padding_is_capped_by_largest_batch():
    trees = create_trees([(size, "left") for size in (3, 9, 1, 7, 2)])
    padding = compute_padding(trees, batch_size=2)
    assert (padding.tree_count, padding.max_words, padding.total_words) == (2, 9, 16)
    shapes = [jax.tree.map(np.shape, batch_trees(batch, padding)) for batch in (trees[1::2], trees[2:3])]
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize(
    ("padding", "message"),
    [
        (PaddingSpec(1, 5), "need tree_count=2, but the padding has tree_count=1"),
        (PaddingSpec(2, 4), "need max_words=5"),
    ],
)
def test_batch_trees_rejects_insufficient_padding(padding, message):
    with pytest.raises(ValueError, match=message):
        batch_trees(create_trees([(3, "left"), (5, "right")]), padding)


@pytest.mark.parametrize("trees", [[], create_trees([(3, "left")])[0]], ids=["empty", "bare_tree"])
def test_batch_trees_requires_nonempty_sequence(trees):
    with pytest.raises(ValueError, match="nonempty sequence"):
        batch_trees(trees)


def test_sampler_order_depends_on_seed_and_epoch():
    trees = create_trees([(size % 9 + 1, "random") for size in range(100)])
    first, repeated, next_epoch, other_seed = (
        create_sampler(trees, 10, 4, seed).sample_tree_indices(epoch)
        for seed, epoch in [(0, 1), (0, 1), (0, 2), (1, 1)]
    )
    assert (first == repeated).all()
    assert (first != next_epoch).mean() > 0.5
    assert (first != other_seed).mean() > 0.5


def test_large_tree_enlarges_only_its_batch():
    trees = create_trees([(10, "balanced")] * 400 + [(5000, "left")])
    chunks = list(create_sampler(trees, 20, 16, seed=0).iterate_chunks(1))
    assert [chunk.step_count for chunk in chunks if chunk.trees.children.shape[2] > 250] == [1]
    assert sum(chunk.step_count for chunk in chunks) == 21


@pytest.mark.parametrize("row_width", [BY_LEVEL, 16])
@pytest.mark.parametrize(("small_count", "shard_count"), [(300, 1), (300, 3), (60, 1)])
def test_deep_trees_are_padded_to_at_most_largest_batch(small_count, shard_count, row_width):
    trees = create_trees([(8, "balanced")] * small_count + [(3000, "left")] * 2)
    chunks = list(create_sampler(trees, 20, row_width, seed=0, shard_count=shard_count).iterate_chunks(1))
    assert 2999 <= max(chunk.trees.children.shape[2] for chunk in chunks) <= 2999 + 19 * 7
    assert max(chunk.token_ids.shape[1] for chunk in chunks) <= 3000 + 19 * 8
    assert max(chunk.trees.row_width for chunk in chunks) <= 20 * 4


@seeded
@given(SHAPES, st.integers(1, 12), ROW_WIDTHS, st.integers(1, 3))
def test_capped_padding_holds_every_batch(shapes, batch_size, row_width, shard_count):
    with mock.patch("aspect_jax.engine.sampler._MAX_UNCAPPED_NODES", 0):
        check_sampler(shapes, batch_size, row_width, shard_count)
