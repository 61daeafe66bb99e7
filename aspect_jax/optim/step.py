"""A pure train step for any loss function and optimizer, and a loop of such steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.tree_util import DictKey

from aspect_jax.engine.backend import optimization_barrier
from aspect_jax.engine.scan import PyTree, gather_rows

type LossFunction = Callable[[PyTree, PyTree, jax.Array], tuple[jax.Array, Any]]
type TrainStep = Callable[[TrainState, PyTree], tuple[TrainState, StepMetrics]]


class TrainState(NamedTuple):
    """Everything that a train step reads and updates.

    Attributes:
        params: The parameters.
        optimizer_state: The optimizer's state.
        step: The number of completed steps, an int32 scalar.
        key: The random key from which each step derives its own.
    """

    params: PyTree
    optimizer_state: optax.OptState
    step: jax.Array
    key: jax.Array


class StepMetrics(NamedTuple):
    """Float32 scalars, summed over devices. Their ratio is the mean loss.

    Attributes:
        loss_sum: The sum of the examples' losses.
        example_count: The number of examples.
    """

    loss_sum: jax.Array
    example_count: jax.Array


class SparseRows(NamedTuple):
    """Restricts each step to the rows of one table that its batch uses.

    The loss function then sees only those rows. This equals the dense update for AdaGrad without L2,
    but not for momentum or weight decay, which also move unused rows.

    Attributes:
        name: The table's key in the parameter dictionary.
        get_indices: Maps a batch to distinct row indices, [rows]. An index past the end is padding.
    """

    name: str
    get_indices: Callable[[PyTree], jax.Array]


def create_train_state(params: PyTree, optimizer: optax.GradientTransformation, key: jax.Array) -> TrainState:
    """Returns the state before the first step."""
    return TrainState(params, optimizer.init(params), jnp.int32(0), key)


def make_train_step(
    loss_fn: LossFunction,
    optimizer: optax.GradientTransformation,
    *,
    sparse_rows: SparseRows | None = None,
    axis_name: str | None = None,
    fold_in: Callable[[jax.Array, jax.Array], jax.Array] = jax.random.fold_in,
) -> TrainStep:
    """Creates a step that minimizes the mean loss of a batch.

    Args:
        loss_fn: `(params, batch, key) -> (loss_sum, example_count)`. `batch` is any pytree.
        optimizer: Any Optax optimizer. `update` also gets the keyword `example_count`, if it accepts it.
        sparse_rows: An embedding table to update sparsely.
        axis_name: The mesh axis to sum over, inside `jax.shard_map` with `check_vma=False`.
        fold_in: Derives a step's key from `state.key` and `state.step`.

    Returns:
        A pure function `(state, batch) -> (state, StepMetrics)`, ready for `jax.jit` and `jax.vmap`.
    """
    update = optax.with_extra_args_support(optimizer).update

    def train_step(state: TrainState, batch: PyTree) -> tuple[TrainState, StepMetrics]:
        current = state.params, state.optimizer_state
        if sparse_rows:
            with jax.named_scope("leaves"):
                current = _gather_table_rows(sparse_rows, state, batch)
        params, optimizer_state = current
        outputs = jax.value_and_grad(loss_fn, has_aux=True)(params, batch, fold_in(state.key, state.step))
        (loss_sum, count), gradients = jax.lax.psum(outputs, axis_name) if axis_name else outputs
        metrics = StepMetrics(jnp.float32(loss_sum), jnp.float32(count))
        with jax.named_scope("optimiser"):  # The documented name of this profiler scope.
            divisor = jnp.where(metrics.example_count > 0, metrics.example_count, 1)
            gradients = jax.tree.map(lambda array: array * (1 / divisor).astype(array.dtype), gradients)
            updates, optimizer_state = update(gradients, optimizer_state, params, example_count=divisor)
            updated = optax.apply_updates(params, updates), optimizer_state
            if sparse_rows:
                updated = _scatter_table_rows(sparse_rows, state, batch, updated)
        return TrainState(*updated, state.step + 1, state.key), metrics

    return train_step


def run_steps(
    train_step: TrainStep, state: TrainState, batches: PyTree, step_count: jax.Array | int
) -> tuple[TrainState, StepMetrics]:
    """Runs several steps in one compiled loop, which saves a dispatch for each.

    Args:
        train_step: From `make_train_step`.
        state: The state before the first of them.
        batches: Batches stacked along a leading axis.
        step_count: How many of the batches to use. It may be traced.

    Returns:
        The final state, and the steps' summed metrics.
    """

    def run_step(index: jax.Array, carry: tuple[TrainState, StepMetrics]) -> tuple[TrainState, StepMetrics]:
        batch = optimization_barrier(jax.tree.map(lambda array: jnp.asarray(array)[index], batches))
        state, metrics = train_step(carry[0], batch)
        return state, jax.tree.map(jnp.add, carry[1], metrics)

    return jax.lax.fori_loop(0, step_count, run_step, (state, StepMetrics(jnp.float32(0), jnp.float32(0))))


def _is_table(path: Any, array: Any, name: str, state: TrainState) -> bool:
    """Matches the table itself, and optimizer state with an entry for each of its elements."""
    return path[-1] == DictKey(name) and array.shape == state.params[name].shape


def _gather_table_rows(sparse_rows: SparseRows, state: TrainState, batch: PyTree) -> PyTree:
    indices = jnp.minimum(sparse_rows.get_indices(batch), len(state.params[sparse_rows.name]) - 1)
    return jax.tree.map_with_path(
        lambda path, array: (
            gather_rows(array, indices) if _is_table(path, array, sparse_rows.name, state) else array
        ),
        (state.params, state.optimizer_state),
    )


def _scatter_table_rows(sparse_rows: SparseRows, state: TrainState, batch: PyTree, updated: PyTree) -> PyTree:
    def scatter(path: Any, old: jax.Array, new: jax.Array) -> jax.Array:
        if not _is_table(path, old, sparse_rows.name, state):
            return new
        return old.at[sparse_rows.get_indices(batch)].set(optimization_barrier(new), mode="drop")

    return jax.tree.map_with_path(scatter, (state.params, state.optimizer_state), updated)
