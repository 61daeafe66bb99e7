import dataclasses
import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rooted_reference as reference
from rooted_reference import apply_dense, create_chain, create_random_tree, create_star

from aspect_jax import MessageCell, PaddingSpec, RootedTree, TreeEncoder, batch_trees, parse_tree
from aspect_jax.engine.rooted_forest import pack_rooted_trees
from aspect_jax.engine.sampler import StratifiedBatchSampler
from aspect_jax.engine.schedule import BY_LEVEL

pytestmark = pytest.mark.usefixtures("strict_numerics", "unoptimized_compilation")

PADDING = PaddingSpec(4, 15, total_words=24, row_width=3, total_internal=21, max_children=7)
SINGLE_NODE = RootedTree([-1])
FORESTS = {
    "single_nodes": [SINGLE_NODE] * 3,
    "chains": [create_chain(15), SINGLE_NODE, create_chain(2)],
    "stars": [SINGLE_NODE, create_star(7), create_star(2)],
    "internal_siblings": [create_star(7, arm_length=2), create_star(4, arm_length=3)],
    "shuffled": [create_random_tree(np.random.default_rng(size), size, 7) for size in (12, 3, 8, 9)],
    "no_padding_slots": [create_star(6, 2), create_star(6, 2), create_star(5, 2), create_star(7)],
}


class NormalizingCell(MessageCell):
    """Has no `project` or `products`. Singular at a zero input, at a zero sum, and on a self-loop."""

    def setup(self):
        self.W = nn.Dense(self.spec.hidden_dim, use_bias=False)
        self.U = nn.Dense(self.spec.hidden_dim)

    def leaf(self, x):
        return self.W(x) / jnp.linalg.norm(self.W(x))

    def message(self, state, edge):
        distance = jnp.linalg.norm(edge.source - edge.target)
        return self.U(state) * (distance + edge.position)

    def combine(self, z, messages, x):
        return self.W(x) + messages / jnp.linalg.norm(messages)


def compute_normalizing_cell(params, x, children):
    def compute_norm(vector):
        return np.sqrt((vector * vector).sum(axis=1, keepdims=True))

    own = apply_dense(params["W"], x)
    if not children:
        return own / compute_norm(own), None
    total = sum(
        apply_dense(params["U"], h) * (compute_norm(x_k - x) + k) for k, (h, _, x_k) in children.items()
    )
    return own + total / compute_norm(total), None


class DropoutCell(MessageCell):
    """Counts the nodes of a subtree, and drops each message."""

    def setup(self):
        self.dropout = nn.Dropout(0.5, deterministic=self.spec.deterministic)

    def leaf(self, x):
        return jnp.resize(x, self.spec.hidden_dim)

    def message(self, state, edge):
        return self.dropout(state)

    def combine(self, z, messages, x):
        return self.leaf(x) + messages


REFERENCE_CELLS = {**reference.CELLS, NormalizingCell: compute_normalizing_cell}


def create_encoder(cell, direction="up", **settings):
    return TreeEncoder(cell, hidden_dim=2, direction=direction, max_children=7, **settings)


def create_inputs(batch):
    inputs = np.random.default_rng(0).standard_normal((*batch.node_mask.shape, 3), np.float32)
    return np.where(batch.node_mask[..., None], inputs, np.nan)


@functools.cache
def create_params(encoder):
    """Random values, since the initial biases are zero."""
    batch, rng = batch_trees([SINGLE_NODE]), np.random.default_rng(1)
    shapes = jax.eval_shape(encoder.init, jax.random.key(0), create_inputs(batch), batch)["params"]
    return jax.tree.map(lambda shape: 0.7 * rng.standard_normal(shape.shape, np.float32), shapes)


@functools.partial(jax.jit, static_argnums=0)
def compute_output_and_gradients(encoder, params, inputs, batch, weights):
    def compute_loss(params, inputs):
        output = encoder.apply({"params": params}, inputs, batch)
        return (output.nodes * weights).sum(), output

    return jax.grad(compute_loss, (0, 1), has_aux=True)(params, inputs)[::-1]


def assert_matches_reference(encoder, trees, padding, inputs=None):
    batch, params = batch_trees(trees, padding), create_params(encoder)
    inputs = create_inputs(batch) if inputs is None else inputs
    feature_count = encoder.hidden_dim * (2 if encoder.direction == "both" else 1)
    weights = np.random.default_rng(2).standard_normal((*inputs.shape[:2], feature_count), np.float32)
    output, gradients = compute_output_and_gradients(encoder, params, inputs, batch, weights)
    nodes, expected_gradients = reference.compute_nodes_and_gradients(
        REFERENCE_CELLS[encoder.cell], params, inputs, trees, encoder.direction, weights
    )
    roots = np.zeros_like(nodes[:, 0])
    roots[: len(trees)] = [nodes[index, tree.root] for index, tree in enumerate(trees)]
    chex.assert_trees_all_close(
        (output.nodes, output.roots, gradients), (nodes, roots, expected_gradients), rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize(
    ("cell", "direction", "row_width"),
    [
        ("child_sum_tree_lstm", "both", 3),
        ("nary_tree_lstm", "both", 1),
        ("tree_gru", "both", BY_LEVEL),
        (NormalizingCell, "up", 3),
        (NormalizingCell, "down", 3),
    ],
)
def test_values_and_gradients_match_reference(cell, direction, row_width, forest):
    padding = dataclasses.replace(PADDING, row_width=row_width)
    assert_matches_reference(create_encoder(cell, direction), FORESTS[forest], padding)


@pytest.mark.parametrize("direction", ["up", "down"])
def test_leaf_is_applied_only_to_nodes_without_messages(direction):
    """A constituent has no word, so its input is often zero, where `NormalizingCell.leaf` is singular."""
    trees = [create_star(3, arm_length=2), create_star(2)]
    inputs = create_inputs(batch_trees(trees, PADDING))
    inputs[0, 0 if direction == "up" else [1, 5]] = 0
    assert_matches_reference(create_encoder(NormalizingCell, direction), trees, PADDING, inputs)


def test_forward_mode_matches_reference():
    encoder, trees = create_encoder(NormalizingCell, "both", use_custom_vjp=False), FORESTS["shuffled"]
    batch = batch_trees(trees, PADDING)
    primals, rng = (create_params(encoder), create_inputs(batch)), np.random.default_rng(3)
    tangents = jax.tree.map(lambda array: rng.standard_normal(array.shape, np.float32), primals)
    weights = rng.standard_normal((4, 15, 4), np.float32)

    def compute_loss(params, inputs):
        return (encoder.apply({"params": params}, inputs, batch).nodes * weights).sum()

    _, derivative = jax.jit(functools.partial(jax.jvp, compute_loss))(primals, tangents)
    _, gradients = reference.compute_nodes_and_gradients(
        compute_normalizing_cell, *primals, trees, "both", weights
    )
    expected = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradients, tangents)))
    np.testing.assert_allclose(derivative, expected, rtol=1e-3)


def test_vmap_over_bfloat16_batches_matches_reference():
    encoder = create_encoder("tree_gru", "both", dtype=jnp.bfloat16)
    forests, params = [FORESTS["shuffled"], FORESTS["single_nodes"]], create_params(encoder)
    batches = [batch_trees(trees, PADDING) for trees in forests]
    inputs, stacked = (
        np.stack(list(map(create_inputs, batches))),
        jax.tree.map(lambda *x: np.stack(x), *batches),
    )
    nodes = jax.jit(jax.vmap(encoder.apply, (None, 0, 0)))({"params": params}, inputs, stacked).nodes
    assert nodes.dtype == jnp.bfloat16
    for trees, forest_inputs, forest_nodes in zip(forests, inputs, np.asarray(nodes, float), strict=True):
        for tree, tree_inputs, tree_nodes in zip(trees, forest_inputs, forest_nodes, strict=False):
            expected = reference.compute_nodes(reference.compute_gru, params, tree_inputs, tree, "both")
            np.testing.assert_allclose(tree_nodes[: len(tree)], expected, atol=0.05)


@functools.partial(jax.jit, static_argnums=0)
def apply_with_dropout(encoder, batch, seed):
    """Returns the nodes for inputs of one, and the gradient of the nodes' sum."""

    def compute_loss(inputs):
        rngs = {"dropout": jax.random.key(seed)}
        nodes = encoder.apply({}, inputs, batch, deterministic=False, rngs=rngs).nodes
        return nodes.sum(), nodes

    return jax.grad(compute_loss, has_aux=True)(jnp.ones((*batch.node_mask.shape, 1)))[::-1]


def test_dropout_masks_depend_on_node_and_key_but_not_on_padding():
    encoder, trees = TreeEncoder(DropoutCell, 256, node_dropout=0.25), [create_star(3, 2), create_star(7)]
    nodes, gradient = map(np.asarray, apply_with_dropout(encoder, batch_trees(trees, PADDING), 0))
    leaves, root = nodes[1, 1:8], nodes[1, 0]
    assert (leaves == 0).mean() == pytest.approx(0.25, abs=0.05)
    assert len(np.unique(leaves, axis=0)) == 7
    # Each message is dropped or doubled, so the root's mean is that of a sum without dropout.
    assert root.mean() == pytest.approx(8, abs=1)
    assert not np.allclose(root[root > 0], (1 + leaves.sum(axis=0))[root > 0] / 0.75)
    # The cell is linear, so the two sums are equal only if the backward pass uses the same masks.
    assert gradient.sum() == pytest.approx(nodes.sum(), rel=1e-4)

    other_nodes, _ = apply_with_dropout(encoder, batch_trees(trees, PADDING), 1)
    assert not np.array_equal(other_nodes, nodes)
    unpadded_nodes, _ = apply_with_dropout(encoder, batch_trees(trees, PaddingSpec(2, 8, 10, 1, 5)), 0)
    np.testing.assert_allclose(unpadded_nodes, nodes[:2, :8], rtol=1e-6)


def test_node_with_5000_children_matches_reference():
    encoder, trees = create_encoder("child_sum_tree_lstm"), [create_star(5000), create_star(3, arm_length=2)]
    batch, params = batch_trees(trees), create_params(encoder)
    inputs = create_inputs(batch)
    nodes = np.asarray(jax.jit(encoder.apply)({"params": params}, inputs, batch).nodes)
    for tree, tree_inputs, tree_nodes in zip(trees, inputs, nodes, strict=True):
        expected = reference.compute_nodes(reference.compute_child_sum_lstm, params, tree_inputs, tree, "up")
        np.testing.assert_allclose(tree_nodes[: len(tree)], expected, atol=1e-4)


class SumCell(DropoutCell):
    def message(self, state, edge):
        return state + edge.source


@pytest.mark.parametrize(
    "direction",
    [
        "up",
        "down",
    ],
)
def test_bfloat16_sums_over_1000_children_do_not_saturate(direction):
    encoder, batch = (
        TreeEncoder(SumCell, 1, dtype=jnp.bfloat16, direction=direction),
        batch_trees([create_star(1000)]),
    )
    output, (_, d_inputs) = compute_output_and_gradients(
        encoder, {}, np.ones((1, 1001, 1), np.float32), batch, 1
    )
    root_sum = output.roots if direction == "up" else d_inputs[0, 0]
    assert root_sum.item() == pytest.approx(1 + 2 * 1000, rel=0.01)


def test_sampled_pairs_match_reference():
    rng, encoder = np.random.default_rng(0), create_encoder("nary_tree_lstm")
    trees = [create_random_tree(rng, size, 7) for size in rng.integers(1, 9, 14)]
    token_ids = [rng.integers(10, size=len(tree)) for tree in trees]
    embeddings, params = rng.standard_normal((10, 3), np.float32), create_params(encoder)
    sampler = StratifiedBatchSampler(
        pack_rooted_trees(trees, group_size=2), np.concatenate(token_ids), 3, 3, 0
    )

    @jax.jit
    def encode_roots(inputs, batch):
        hidden = encoder.apply(
            {"params": params}, inputs, batch, None, batch.input_indices, method="encode_nodes"
        )
        return hidden[batch.root_slots]

    roots = {}
    for chunk in sampler.iterate_chunks(0):
        for step in range(chunk.step_count):
            batch = jax.tree.map(lambda array, step=step: array[step, 0], chunk.trees)
            pairs = encode_roots(embeddings.take(chunk.token_ids[step], axis=0, mode="clip"), batch)
            roots |= dict(zip(chunk.tree_indices[step, 0], np.asarray(pairs), strict=True))
    for index, (tree, ids) in enumerate(zip(trees, token_ids, strict=True)):
        expected = reference.compute_nodes(reference.compute_nary_lstm, params, embeddings[ids], tree, "up")
        np.testing.assert_allclose(roots[index // 2][index % 2], expected[tree.root], atol=1e-5)


def test_ordered_cell_rejects_sampled_batch_with_too_many_children():
    sampler = StratifiedBatchSampler(pack_rooted_trees([create_star(8)]), np.arange(9), 1, 3, 0)
    batch = jax.tree.map(lambda array: array[0, 0], next(sampler.iterate_chunks(0)).trees)
    encoder = create_encoder("nary_tree_lstm")
    encode_nodes = functools.partial(encoder.apply, method="encode_nodes")
    with pytest.raises(ValueError, match="max_children=7, but the batch has max_children=8"):
        encode_nodes({"params": create_params(encoder)}, np.ones((9, 3)), batch, None, batch.input_indices)


class IntegerMessageCell(DropoutCell):
    def message(self, state, edge):
        return edge.position


@pytest.mark.parametrize(
    ("encoder", "batch", "message"),
    [
        (TreeEncoder("tree_gru"), batch_trees([parse_tree("(a b)")]), "RootedTree.from_binary"),
        (TreeEncoder("tree_lstm"), batch_trees([create_star(2)]), "such as 'child_sum_tree_lstm'"),
        (TreeEncoder("rnn", direction="down"), batch_trees([parse_tree("(a b)")]), "needs a cell such as"),
        (TreeEncoder("tree_gru"), batch_trees([create_star(3)]), r"trees=1 and max_nodes>=4"),
        (TreeEncoder("nary_tree_lstm", max_children=1), batch_trees([create_star(2)]), "has max_children=2"),
        (TreeEncoder("nary_tree_lstm"), batch_trees([SINGLE_NODE], PaddingSpec(1, 3)), "PaddingSpec"),
        (TreeEncoder("tree_gru", max_children=0), batch_trees([SINGLE_NODE]), "max_children is 0"),
        (TreeEncoder(IntegerMessageCell), batch_trees([SINGLE_NODE]), "only floating-point arrays"),
    ],
)
def test_init_rejects_invalid_arguments(encoder, batch, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(encoder.init, jax.random.key(0), np.ones((1, 3, 3), np.float32), batch)


@pytest.mark.parametrize(
    ("direction", "message"), [("top_down", "expected one of"), ("both", "no 'down_cell'")]
)
def test_apply_rejects_direction_that_differs_from_init(direction, message):
    variables, batch = {"params": create_params(create_encoder("tree_gru"))}, batch_trees([SINGLE_NODE])
    with pytest.raises(ValueError, match=f"direction is '{direction}'.*{message}"):
        jax.eval_shape(create_encoder("tree_gru", direction).apply, variables, create_inputs(batch), batch)
