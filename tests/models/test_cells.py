import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference

from aspect_jax import TreeEncoder, batch_trees
from aspect_jax.models import dropout
from aspect_jax.models.heads import LinearHead
from aspect_jax.models.tensor import pack, unpack


def test_pack_stores_symmetric_part():
    tensor = np.random.default_rng(0).standard_normal((3, 6, 6), np.float32)
    assert pack(tensor).shape == (21, 3)
    np.testing.assert_allclose(unpack(pack(tensor)), (tensor + tensor.swapaxes(1, 2)) / 2, atol=1e-6)


def test_dropout_scales_have_rate_and_are_independent():
    first, second = (
        np.array(dropout.sample_scales(dropout.fold_in(np.uint32(0), step), jnp.arange(2000), 100, 0.3))
        for step in (0, 1)
    )
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.01)
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.01


def test_paper_init_scheme_matches_authors_distributions():
    @jax.jit
    def initialize(key):
        (state, rntn), (_, lstm) = (
            TreeEncoder(cell, 30, init_scheme="paper").init_cell(key, 30)
            for cell in ("rntn", "tensor_tree_lstm")
        )
        return rntn, lstm, LinearHead(25).init(key, state)["params"], unpack(lstm["tensor"]["triangle"])

    rntn, lstm, head, lstm_tensor = jax.device_get(initialize(jax.random.key(0)))
    assert rntn["tensor"]["triangle"].min() >= 0
    assert rntn["tensor"]["triangle"].mean() == pytest.approx(0.005, rel=0.02)
    kernels = (
        rntn["compose"]["kernel"],
        head["linear"]["kernel"],
        lstm["W"],
        *np.split(lstm["U"], [120], axis=1),
    )
    stddevs = [array.std() for array in (*kernels, np.diagonal(lstm_tensor, axis1=1, axis2=2))]
    assert stddevs == pytest.approx([0.01, 0.01, 0.5, 0.05, 0.01, 0.1], rel=0.1)
    assert not lstm["bias"].any()


def test_tensor_tree_lstm_with_zero_tensor_equals_tree_lstm():
    batch = batch_trees(reference.create_mixed_trees(seed=0))
    inputs = np.random.default_rng(0).standard_normal((*batch.word_mask.shape, 3), np.float32)
    expected, variables = jax.jit(TreeEncoder("tree_lstm", 4).init_with_output)(
        jax.random.key(0), inputs, batch
    )
    variables["params"]["cell"]["tensor"] = {"triangle": np.zeros((36, 4), np.float32)}
    actual = jax.jit(TreeEncoder("tensor_tree_lstm", 4).apply)(variables, inputs, batch)
    np.testing.assert_allclose(actual.nodes, expected.nodes, atol=1e-6)
