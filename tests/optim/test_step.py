import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from aspect_jax.optim.optimizers import create_adagrad
from aspect_jax.optim.step import SparseRows, create_train_state, make_train_step, run_steps

RNG = np.random.default_rng(0)
PARAMS = {
    name: RNG.standard_normal(shape, np.float32)
    for name, shape in {"table": (6, 2), "kernel": (2, 2), "bias": (2,)}.items()
}
BATCHES = np.array([[0, 2, 3], [1, 2, 99], [3, 99, 99]])  # 99 is padding.
KEY = jax.random.key(0)


def compute_sparse_loss(params, rows, key):
    noise = jax.random.uniform(key)
    losses = jnp.sum((params["table"] @ params["kernel"] + params["bias"] - noise) ** 2, axis=1)
    return losses.sum(where=rows < 6), jnp.sum(rows < 6)


def compute_loss(params, rows, key):
    return compute_sparse_loss({**params, "table": jnp.asarray(params["table"])[rows]}, rows, key)


def train(optimizer, loss_fn=compute_loss, **options):
    train_step = make_train_step(loss_fn, optimizer, **options)
    return run_steps(train_step, create_train_state(PARAMS, optimizer, KEY), BATCHES, len(BATCHES))


def train_with_optax(optimizer, l2=0.0):
    @jax.jit
    def run_step(params, optimizer_state, rows, step):
        def compute_objective(params):
            loss_sum, count = compute_loss(params, rows, jax.random.fold_in(KEY, step))
            return (
                loss_sum + l2 / 2 * (jnp.sum(params["kernel"] ** 2) + jnp.sum(params["table"] ** 2))
            ) / count

        updates, optimizer_state = optimizer.update(
            jax.grad(compute_objective)(params), optimizer_state, params
        )
        return optax.apply_updates(params, updates), optimizer_state

    state = PARAMS, optimizer.init(PARAMS)
    for step, rows in enumerate(BATCHES):
        state = run_step(*state, rows, step)
    return state[0]


def test_train_step_applies_any_optimizer_to_mean_loss():
    optimizer = optax.chain(optax.clip_by_global_norm(5.0), optax.adamw(0.1))
    state, metrics = train(optimizer)
    chex.assert_trees_all_close(state.params, train_with_optax(optimizer), atol=1e-5)
    assert (state.step, metrics.example_count) == (3, 6)


def test_adagrad_divides_l2_by_example_count_and_skips_biases():
    expected = train_with_optax(optax.adagrad(0.1, 1e-8, eps=0.0), l2=2.0)
    chex.assert_trees_all_close(train(create_adagrad(0.1, l2=2))[0].params, expected, atol=1e-5)


def test_sparse_rows_equal_dense_adagrad():
    sparse, _ = train(
        create_adagrad(0.1), compute_sparse_loss, sparse_rows=SparseRows("table", lambda rows: rows)
    )
    chex.assert_trees_all_close(sparse[:2], train(create_adagrad(0.1))[0][:2], atol=1e-5)


def test_vmap_over_hyperparameters_equals_separate_runs():
    optimizers = [create_adagrad(0.1, 0.0), create_adagrad(0.3, 1.0)]
    states = [create_train_state(PARAMS, optimizer, KEY) for optimizer in optimizers]
    train_step = make_train_step(compute_loss, create_adagrad(0.0))
    stacked = jax.tree.map(lambda *arrays: jnp.stack(arrays), *states)
    actual, _ = jax.vmap(lambda state: run_steps(train_step, state, BATCHES, 3))(stacked)
    expected = [train(optimizer)[0].params["kernel"] for optimizer in optimizers]
    np.testing.assert_allclose(actual.params["kernel"], expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float32])
def test_train_step_without_examples_keeps_params_and_dtype(dtype):
    optimizer, params = create_adagrad(0.1), jax.tree.map(lambda array: jnp.asarray(array, dtype), PARAMS)
    train_step = jax.jit(make_train_step(compute_loss, optimizer))
    state, _ = train_step(create_train_state(params, optimizer, KEY), np.array([99, 99, 99]))
    chex.assert_trees_all_equal(state.params, params, strict=True)
