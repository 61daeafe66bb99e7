import jax
import numpy as np
import pytest
from rooted_reference import create_chain, create_random_tree, create_star

from aspect_jax import PaddingSpec, batch_trees, compute_padding, parse_tree
from aspect_jax.engine.rooted_forest import pack_rooted_trees
from aspect_jax.engine.sampler import StratifiedBatchSampler
from aspect_jax.engine.schedule import BY_LEVEL, PADDING
from aspect_jax.trees.rooted import RootedTree

TREES = [create_random_tree(np.random.default_rng(size), size) for size in range(1, 21)]


@pytest.mark.parametrize("arm_length", [1, 2])
def test_node_with_5000_children_pads_no_other_node(arm_length):
    trees = [create_star(5000, arm_length), *TREES]
    batch, node_count = batch_trees(trees, PaddingSpec(21, 10_001, row_width=BY_LEVEL)), sum(map(len, trees))
    assert (batch.row_starts != PADDING).sum() <= 14  # The root, and a heap of height log2(5,001).
    batch = batch_trees(trees)
    assert batch.node_ids.size == node_count
    assert batch.children.size == 3 * sum(len(set(tree.parents)) - 1 for tree in trees)
    assert (batch.row_starts != PADDING).sum() <= 14 + len(batch.children) // batch.row_width


def test_computed_padding_gives_batches_one_shape():
    padding = compute_padding(TREES, 4)
    batches = [batch_trees(trees, padding) for trees in (TREES[:1], TREES[5:8], TREES[-4:])]
    assert len({jax.tree.structure(batch) for batch in batches}) == 1
    assert len({tuple(map(np.shape, jax.tree.leaves(batch))) for batch in batches}) == 1


def test_capacities_double_to_hold_batch():
    batch = batch_trees([create_star(5, arm_length=3)], PaddingSpec(1, 16, total_words=3, total_internal=3))
    assert (batch.leaf_count, len(batch.children)) == (6, 12)


@pytest.mark.parametrize("row_width", [1, 3, BY_LEVEL])
@pytest.mark.parametrize("shard_count", [1, 2])
def test_sampler_yields_every_pair_once(row_width, shard_count):
    trees = [*TREES, create_star(5000), create_chain(60)]
    packed = pack_rooted_trees(trees, group_size=2)
    token_ids = np.arange(len(packed.parents)) % 37
    sampler, pair_indices = StratifiedBatchSampler(packed, token_ids, 3, row_width, 0, shard_count), []
    offsets = np.cumsum([0, *map(len, trees)])[:-1]
    root_ids = (offsets + [tree.root for tree in trees]).reshape(-1, 2)
    for chunk in sampler.iterate_chunks(0):
        for step, shard in np.ndindex(chunk.step_count, shard_count):
            batch = jax.tree.map(lambda array, index=(step, shard): array[index], chunk.trees)
            indices, is_real = chunk.tree_indices[step, shard][batch.tree_mask], batch.node_ids != PADDING
            np.testing.assert_array_equal(
                batch.node_ids[batch.root_slots][batch.tree_mask], root_ids[indices]
            )
            np.testing.assert_array_equal(
                chunk.token_ids[step][batch.input_indices][is_real], token_ids[batch.node_ids[is_real]]
            )
            pair_indices += indices.tolist()
    assert sorted(pair_indices) == list(range(11))


@pytest.mark.parametrize(
    ("trees", "padding", "message"),
    [
        (create_star(3), None, r"pass a single tree as \[tree\]"),
        ([create_star(3), parse_tree("(a b)")], None, "only RootedTree objects"),
        ([create_star(3)], PaddingSpec(1, 3), "need max_words=4"),
        ([create_star(3)], PaddingSpec(1, 4, max_children=2), "need max_children=3"),
    ],
)
def test_batch_trees_rejects_invalid_arguments(trees, padding, message):
    with pytest.raises(ValueError, match=message):
        batch_trees(trees, padding)


@pytest.mark.parametrize("group_size", [0, 3])
def test_group_size_must_divide_tree_count(group_size):
    with pytest.raises(
        ValueError, match=f"group_size is {group_size}; expected a divisor of the tree count, 20"
    ):
        pack_rooted_trees(TREES, group_size)


def test_chain_has_linear_padded_work():
    batches = [batch_trees([RootedTree(range(-1, length - 1))]) for length in (100, 1000)]
    assert [batch.row_width for batch in batches] == [2, 2]
