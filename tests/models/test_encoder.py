import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from jax.sharding import Mesh, PartitionSpec
from jax.test_util import check_grads

from aspect_jax import Cell, PaddingSpec, TreeEncoder, batch_trees, parse_tree
from aspect_jax.engine.schedule import BY_LEVEL

TREES = reference.create_mixed_trees(seed=1)[:4]
PADDING = PaddingSpec(5, 7)
BATCH = batch_trees(TREES, PADDING)
INPUTS = np.random.default_rng(0).standard_normal((5, 7, 3), np.float32)
ENCODER = TreeEncoder("tensor_tree_lstm", hidden_dim=4)
apply = jax.jit(ENCODER.apply)

pytestmark = pytest.mark.usefixtures("strict_numerics", "unoptimized_compilation")


class DropoutCell(Cell):
    def setup(self):
        self.compose = nn.Dense(self.spec.hidden_dim)
        self.dropout = nn.Dropout(0.5, deterministic=self.spec.deterministic)

    def leaf(self, word):
        return (self.dropout(jnp.resize(word, self.spec.hidden_dim)),)

    def products(self, children):
        return self.compose(self.dropout(children[0].ravel()))

    def combine(self, z, children):
        return (self.dropout(jnp.tanh(z + 1)),)


@pytest.fixture(scope="module")
def variables():
    return jax.jit(ENCODER.init)(jax.random.key(0), INPUTS, BATCH)


def test_output_is_in_caller_order_with_zero_padding(variables):
    output = apply(variables, INPUTS, BATCH)
    assert output.node_mask.sum(axis=1).tolist() == [1, 3, 13, 11, 0]
    assert not output.nodes[~output.node_mask].any()
    assert not output.roots[4].any()
    np.testing.assert_array_equal(
        output.roots[:4], [output.nodes[i, tree.root] for i, tree in enumerate(TREES)]
    )
    order = [2, 0, 3, 1, 4]
    permuted = apply(variables, INPUTS[order], batch_trees([TREES[index] for index in order[:4]], PADDING))
    np.testing.assert_allclose(permuted.nodes, np.asarray(output.nodes)[order], atol=1e-6)


def test_fixed_padding_compiles_once(variables):
    chex.clear_trace_counter()
    compiled = jax.jit(
        chex.assert_max_traces(lambda batch: ENCODER.apply(variables, INPUTS, batch).roots, n=1)
    )
    for trees in (TREES, TREES[:1], TREES[::-1], [TREES[2]] * 5):
        assert np.count_nonzero(compiled(batch_trees(trees, PADDING)).any(axis=1)) == len(trees)


def test_inputs_may_have_extra_columns(variables):
    wider = np.pad(INPUTS, ((0, 0), (0, 3), (0, 0)), constant_values=np.nan)
    chex.assert_trees_all_close(apply(variables, wider, BATCH), apply(variables, INPUTS, BATCH), atol=1e-6)


@pytest.mark.parametrize("row_width", [2, BY_LEVEL])
def test_vmap_over_variables_inputs_and_batches(variables, row_width):
    padding = PaddingSpec(5, 7, row_width=row_width)
    arguments = [
        (variables, INPUTS, batch_trees(TREES, padding)),
        (jax.tree.map(lambda array: 2 * array, variables), INPUTS[::-1], batch_trees(TREES[:2], padding)),
    ]
    differentiate = jax.value_and_grad(
        lambda *arguments: jnp.sin(ENCODER.apply(*arguments).nodes).sum(), (0, 1)
    )

    def stack(items):
        return jax.tree.map(lambda *arrays: np.stack(arrays), *items)

    expected = stack([jax.jit(differentiate)(*item) for item in arguments])
    chex.assert_trees_all_close(jax.jit(jax.vmap(differentiate))(*stack(arguments)), expected, atol=1e-5)


def test_gradients_under_shard_map_match_unsharded(variables):
    def compute_loss(variables, inputs, batch):
        return jnp.sum(ENCODER.apply(variables, inputs, batch).roots ** 2)

    def compute_shard_loss(variables, *shard):
        return jax.lax.psum(compute_loss(variables, *jax.tree.map(lambda array: array[0], shard)), "data")

    mesh, sharded = Mesh(np.array(jax.devices()[:1]), ("data",)), PartitionSpec("data")
    function = jax.shard_map(
        compute_shard_loss, mesh=mesh, in_specs=(PartitionSpec(), sharded, sharded), out_specs=PartitionSpec()
    )
    actual = jax.jit(jax.grad(function))(variables, *jax.tree.map(lambda array: array[None], (INPUTS, BATCH)))
    chex.assert_trees_all_close(actual, jax.jit(jax.grad(compute_loss))(variables, INPUTS, BATCH), atol=1e-6)


def test_float64_gradients_match_finite_differences_in_both_modes(enable_x64):
    encoder, inputs = ENCODER.clone(param_dtype=jnp.float64), INPUTS.astype(np.float64)
    variables = jax.jit(encoder.init)(jax.random.key(0), inputs, BATCH)
    for use_custom_vjp, mode in ((True, "rev"), (False, "fwd")):
        module = encoder.clone(use_custom_vjp=use_custom_vjp)
        function = jax.jit(
            lambda variables, inputs, module=module: module.apply(variables, inputs, BATCH).nodes
        )
        assert {array.dtype for array in jax.tree.leaves((variables, function(variables, inputs)))} == {
            np.dtype("float64")
        }
        check_grads(function, (variables, inputs), order=1, modes=[mode], atol=1e-7, rtol=1e-7, eps=1e-5)


def test_bfloat16_approximates_float32(variables):
    def differentiate(encoder):
        def compute_loss(variables):
            roots = encoder.apply(variables, INPUTS, BATCH).roots
            return roots.astype(jnp.float32).sum(), roots

        return jax.jit(jax.grad(compute_loss, has_aux=True))(variables)

    gradients, roots = differentiate(ENCODER.clone(dtype=jnp.bfloat16))
    assert roots.dtype == jnp.bfloat16
    chex.assert_trees_all_equal_dtypes(gradients, variables)
    chex.assert_trees_all_close(
        (gradients, roots.astype(jnp.float32)), differentiate(ENCODER), atol=0.03, rtol=0.03
    )


@pytest.mark.parametrize(
    ("param_dtype", "input_dtype", "expected"),
    [
        ("bfloat16", "bfloat16", "bfloat16"),
        ("float32", "bfloat16", "float32"),
        ("bfloat16", "float32", "float32"),
    ],
)
def test_dtype_is_promoted_from_inputs_and_params(param_dtype, input_dtype, expected):
    encoder = ENCODER.clone(param_dtype=param_dtype)
    output, variables = jax.eval_shape(
        encoder.init_with_output, jax.random.PRNGKey(0), jnp.asarray(INPUTS, input_dtype), BATCH
    )
    assert (output.roots.dtype, variables["params"]["cell"]["U"].dtype) == (expected, param_dtype)


def test_encoder_called_twice_in_a_module_shares_weights():
    class PairModel(nn.Module):
        @nn.compact
        def __call__(self, inputs, batch):
            encoder = TreeEncoder("rnn", 3, name="encoder")
            return encoder(inputs, batch).roots, encoder(inputs, batch).roots

    (first, second), variables = jax.jit(PairModel().init_with_output)(jax.random.key(0), INPUTS, BATCH)
    np.testing.assert_array_equal(first, second)
    assert jax.tree.map(jnp.shape, variables) == {
        "params": {"encoder": {"cell": {"compose": {"kernel": (6, 3), "bias": (3,)}}}}
    }


def test_cell_dropout_is_consistent_between_forward_and_backward():
    encoder = TreeEncoder(DropoutCell, 64, node_dropout=0.1)
    variables = jax.jit(encoder.init)(jax.random.key(0), INPUTS, BATCH)

    def differentiate(encoder):
        def compute_loss(variables, key):
            output = encoder.apply(variables, INPUTS, BATCH, deterministic=False, rngs={"dropout": key})
            return output.nodes.sum(), output.nodes[BATCH.node_slots >= 0]

        return jax.jit(jax.grad(compute_loss, has_aux=True))

    custom = differentiate(encoder)
    gradients, nodes = custom(variables, jax.random.key(1))
    expected = differentiate(encoder.clone(use_custom_vjp=False))(variables, jax.random.key(1))
    chex.assert_trees_all_close((gradients, nodes), expected, rtol=1e-3, atol=1e-3)
    assert (nodes == 0).mean() == pytest.approx(0.55, abs=0.05)
    assert len(np.unique(nodes == 0, axis=0)) == len(nodes)
    assert not np.array_equal(nodes == 0, custom(variables, jax.random.key(2))[1] == 0)
    assert jax.jit(encoder.apply)(variables, INPUTS, BATCH).roots[:4].all()


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_dynamic_loop_lowers_for_accelerators(variables, platform):
    gradient = jax.jit(jax.grad(lambda variables, batch: ENCODER.apply(variables, INPUTS, batch).roots.sum()))
    batch = batch_trees(TREES, PaddingSpec(5, 7, row_width=BY_LEVEL))
    program = jax.export.export(gradient, platforms=[platform])(variables, batch).mlir_module()
    assert (program.count("stablehlo.while"), program.count("stablehlo.case")) == (2, 0)


class WrongSizeCell(DropoutCell):
    def leaf(self, word):
        return (word,)


class MismatchedStateCell(DropoutCell):
    def combine(self, z, children):
        return z, z


class AlwaysRandomCell(DropoutCell):
    def setup(self):
        self.compose, self.dropout = nn.Dense(self.spec.hidden_dim), nn.Dropout(0.5, deterministic=False)


@pytest.mark.parametrize(
    ("encoder", "inputs", "message"),
    [
        (TreeEncoder("gru"), INPUTS, r"Unknown cell 'gru'; expected one of \['rnn', 'rntn'"),
        (TreeEncoder("rnn", tensor_dropout=0.1), INPUTS, "cell 'rnn' has no tensor"),
        (TreeEncoder(node_dropout=1.0), INPUTS, "node_dropout is 1.0"),
        (TreeEncoder(hidden_dim=0), INPUTS, "hidden_dim is 0"),
        (TreeEncoder(init_scheme="xavier"), INPUTS, "init_scheme is 'xavier'"),
        (TreeEncoder(WrongSizeCell, 4), INPUTS, r"expected a hidden vector of shape \(4,\)"),
        (TreeEncoder(MismatchedStateCell, 4), INPUTS, "expected a leaf's type"),
        (TreeEncoder(AlwaysRandomCell, 4), INPUTS, "deterministic=self.spec.deterministic"),
        (ENCODER, INPUTS[..., 0].astype(np.int32), r"inputs is int32\[5, 7\]"),
        (ENCODER, INPUTS[:4], "trees=5"),
        (ENCODER, INPUTS[:, :6], "max_words>=7"),
    ],
)
def test_invalid_arguments_raise_value_error(encoder, inputs, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(encoder.init, jax.random.key(0), inputs, BATCH)


def test_single_word_batch_returns_the_leaf_state():
    inputs, encoder = INPUTS[:1, :1], TreeEncoder("rnn", 3)
    output, _ = jax.jit(encoder.init_with_output)(
        jax.random.key(0), inputs, batch_trees([parse_tree("(2 good)")])
    )
    np.testing.assert_array_equal(output.nodes, inputs)
