"""The suite that every cell passes: outputs and gradients equal those of the recursive reference."""

import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from reference import apply_dense

from aspect_jax import Cell, PaddingSpec, TreeEncoder, batch_trees
from aspect_jax.engine import backend
from aspect_jax.engine.schedule import BY_LEVEL
from aspect_jax.inference.routing import RoutedTreeLSTM

TREES = reference.create_mixed_trees(seed=0)
EMBED_DIM, HIDDEN_DIM, MAX_WORDS = 5, 4, 10
EMBEDDING_TABLE = np.random.default_rng(2).standard_normal((12, EMBED_DIM), np.float32)
# The loss is a random linear function of all hidden vectors.
LOSS_WEIGHTS = np.random.default_rng(3).standard_normal(
    (sum(tree.root + 1 for tree in TREES), HIDDEN_DIM), np.float32
)

pytestmark = pytest.mark.usefixtures("strict_numerics")


class LayerNormCell(Cell):
    """Has weights in `combine`, gates that are not elementwise, and `products` that are not linear."""

    def setup(self):
        self.word, self.compose = nn.Dense(self.spec.hidden_dim), nn.Dense(self.spec.hidden_dim)
        self.norm = nn.LayerNorm()

    def leaf(self, word):
        return (self.norm(self.word(word)),)

    def products(self, children):
        return self.compose(jnp.sin(children[0]).ravel())

    def combine(self, z, children):
        return (self.norm(z + children[0][0]),)


class SingularCell(Cell):
    """Is not differentiable where a word, a child or z is zero."""

    def setup(self):
        self.word = nn.Dense(self.spec.hidden_dim, use_bias=False)
        self.compose = nn.Dense(self.spec.hidden_dim, use_bias=False)
        self.gain = self.param("gain", nn.initializers.ones, (self.spec.hidden_dim,))

    def leaf(self, word):
        return (normalize(self.word(word)),)

    def products(self, children):
        return self.compose(jax.vmap(normalize)(children[0]).ravel())

    def combine(self, z, children):
        return (self.gain * normalize(z),)


class CountingCell(Cell):
    """Carries an integer and a boolean beside the hidden vector."""

    def setup(self):
        self.word, self.compose = nn.Dense(self.spec.hidden_dim), nn.Dense(self.spec.hidden_dim)

    def leaf(self, word):
        return self.word(word), jnp.int32(1), word[0] > 0

    def products(self, children):
        return self.compose(children[0].ravel()), children[1].sum(dtype=jnp.int32)

    def combine(self, z, children):
        return jnp.where(children[2][0], z[0], -z[0]) / z[1], z[1], children[2].all()


class BareArrayCell(Cell):
    """Its state is one array, not a tuple, and it has no parameters."""

    def leaf(self, word):
        return word[: self.spec.hidden_dim]

    def products(self, children):
        return children[0] - 0.5 * children[1]

    def combine(self, z, children):
        return jnp.tanh(z)


def normalize(x):
    return x / jnp.linalg.norm(x)


def apply_layer_norm(params, x):
    return (x - x.mean()) / jnp.sqrt(x.var() + 1e-6) * params["norm"]["scale"] + params["norm"]["bias"]


def compute_routed_leaf(params, word):
    evidence = apply_dense(params["word_evidence"], word)
    ratings = jnp.outer(apply_dense(params["word_rating"], word), jnp.ones_like(evidence))
    return *reference.compute_lstm_leaf(params, word), evidence, ratings.ravel()


def compute_routed_parent(params, left, right):
    corrections = jnp.split(apply_dense(params["correction"], jnp.hstack([left[0], right[0]])), 2)
    total = jnp.exp(left[2]) + jnp.exp(right[2])
    routed = sum(
        jnp.exp(child[2])[None] / total[None] * (child[3].reshape(len(correction), -1) + correction[:, None])
        for child, correction in zip((left, right), corrections, strict=True)
    )
    return *reference.compute_lstm_parent(params, left, right), jnp.log(total), routed.ravel()


def compute_counting_parent(params, left, right):
    z, count = apply_dense(params["compose"], jnp.hstack([left[0], right[0]])), left[1] + right[1]
    return jnp.where(left[2], z, -z) / count, count, left[2] & right[2]


ROUTED_CELL = functools.partial(RoutedTreeLSTM, aspect_count=2, rating_count=3)
ROUTED_EQUATIONS = compute_routed_leaf, compute_routed_parent
CASES = {
    **{name: (TreeEncoder(name, HIDDEN_DIM), equations) for name, equations in reference.EQUATIONS.items()},
    "low_rank_rntn": (TreeEncoder("rntn", HIDDEN_DIM, tensor_rank=3), reference.EQUATIONS["rntn"]),
    "low_rank_tensor_tree_lstm": (
        TreeEncoder("tensor_tree_lstm", HIDDEN_DIM, tensor_rank=2),
        reference.EQUATIONS["tensor_tree_lstm"],
    ),
    "layer_norm": (
        TreeEncoder(LayerNormCell, HIDDEN_DIM),
        (
            lambda params, word: (apply_layer_norm(params, apply_dense(params["word"], word)),),
            lambda params, left, right: (
                apply_layer_norm(
                    params, apply_dense(params["compose"], jnp.sin(jnp.hstack([left[0], right[0]]))) + left[0]
                ),
            ),
        ),
    ),
    "singular": (
        TreeEncoder(SingularCell, HIDDEN_DIM),
        (
            lambda params, word: (normalize(word @ params["word"]["kernel"]),),
            lambda params, left, right: (
                params["gain"]
                * normalize(
                    jnp.hstack([normalize(left[0]), normalize(right[0])]) @ params["compose"]["kernel"]
                ),
            ),
        ),
    ),
    "integer_state": (
        TreeEncoder(CountingCell, HIDDEN_DIM),
        (lambda params, word: (apply_dense(params["word"], word), 1, word[0] > 0), compute_counting_parent),
    ),
    "bare_array": (
        TreeEncoder(BareArrayCell, HIDDEN_DIM),
        (
            lambda params, word: (word[:HIDDEN_DIM],),
            lambda params, left, right: (jnp.tanh(left[0] - 0.5 * right[0]),),
        ),
    ),
}


def create_random_params(encoder):
    """Larger than the initial parameters, and with no zeros, so that every term matters."""
    rng = np.random.default_rng(1)
    _, shapes = jax.eval_shape(lambda: encoder.init_cell(jax.random.key(0), EMBED_DIM))
    return jax.tree.map(lambda shape: 0.3 * rng.standard_normal(shape.shape, np.float32), shapes)


def compute_reference_states(equations, params, table):
    states = [state for tree in TREES for state in reference.compute_states(equations, params, table, tree)]
    return jax.tree.map(lambda *nodes: jnp.stack(nodes), *states)


@functools.cache
def compute_expected(case):
    """Returns the reference's hidden vectors, and its gradients for the parameters and the table."""
    encoder, equations = CASES[case]

    def compute_loss(params, table):
        hidden = compute_reference_states(equations, params, table)[0]
        return jnp.sum(hidden * LOSS_WEIGHTS), hidden

    return jax.grad(compute_loss, (0, 1), has_aux=True)(create_random_params(encoder), EMBEDDING_TABLE)


def compute_actual(encoder, padding):
    batch = batch_trees(TREES, padding)
    token_ids = np.zeros(batch.word_mask.shape, int)
    token_ids[batch.word_mask] = reference.get_token_ids(TREES)

    def compute_loss(params, table):
        inputs = jnp.where(batch.word_mask[..., None], table[token_ids], jnp.nan)
        hidden = encoder.apply({"params": {"cell": params}}, inputs, batch).nodes[batch.node_slots >= 0]
        return jnp.sum(hidden * LOSS_WEIGHTS), hidden

    return backend.jit(jax.grad(compute_loss, (0, 1), has_aux=True))(
        create_random_params(encoder), EMBEDDING_TABLE
    )


@pytest.mark.parametrize("row_width", [4, BY_LEVEL], ids=["fixed_width", "by_level"])
@pytest.mark.parametrize("case", CASES)
def test_encoder_matches_reference(case, row_width):
    actual = compute_actual(CASES[case][0], PaddingSpec(len(TREES) + 2, MAX_WORDS, row_width=row_width))
    chex.assert_trees_all_close(actual, compute_expected(case), rtol=2e-4, atol=5e-5)


@pytest.mark.parametrize(
    "padding", [None, PaddingSpec(7, 9, 37, row_width=1), PaddingSpec(9, 12, row_width=500)], ids=str
)
def test_encoder_is_invariant_to_padding(padding):
    actual = compute_actual(CASES["singular"][0], padding)
    chex.assert_trees_all_close(actual, compute_expected("singular"), rtol=2e-4, atol=5e-5)


@pytest.mark.parametrize("case", ["tensor_tree_lstm", "singular"])
def test_plain_autodiff_matches_reference(case):
    actual = compute_actual(
        CASES[case][0].clone(use_custom_vjp=False), PaddingSpec(9, MAX_WORDS, row_width=8)
    )
    chex.assert_trees_all_close(actual, compute_expected(case), rtol=2e-4, atol=5e-5)


def test_singular_cell_has_finite_gradients_without_internal_nodes():
    encoder, batch = CASES["singular"][0], batch_trees(TREES[:1], PaddingSpec(2, 3))
    variables = {"params": {"cell": create_random_params(encoder)}}
    inputs = EMBEDDING_TABLE[:6].reshape(2, 3, EMBED_DIM)
    gradients = jax.jit(jax.grad(lambda variables: encoder.apply(variables, inputs, batch).roots.sum()))(
        variables
    )
    chex.assert_tree_all_finite(gradients)
    assert not gradients["params"]["cell"]["gain"].any()


def test_routed_cell_matches_reference_in_every_state_array():
    encoder, batch = TreeEncoder(ROUTED_CELL, HIDDEN_DIM), batch_trees(TREES)
    slots = batch.node_slots[batch.node_slots >= 0]
    leaf_ids = np.resize(reference.get_token_ids(TREES), len(batch.input_indices))

    def compute_states(params, table):
        bound = encoder.bind({"params": {"cell": params}})
        states = bound.compose(bound.encode_leaves(table[leaf_ids]), batch, EMBED_DIM)
        return jax.tree.map(lambda array: array[slots], states)

    def differentiate(function):
        def compute_loss(*weights):
            states = function(*weights)
            return jnp.sin(jnp.hstack(states)).sum(), states

        return jax.grad(compute_loss, (0, 1), has_aux=True)

    weights = create_random_params(encoder), EMBEDDING_TABLE
    expected = differentiate(functools.partial(compute_reference_states, ROUTED_EQUATIONS))(*weights)
    chex.assert_trees_all_close(
        backend.jit(differentiate(compute_states))(*weights), expected, rtol=2e-4, atol=5e-5
    )
