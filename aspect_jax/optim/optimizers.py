"""The papers' AdaGrad with an L2 penalty on the weight matrices, and Adam for fine-tuning."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from aspect_jax.engine.scan import PyTree

_WARMUP_SHARE = 0.08


def create_adagrad(
    learning_rate: float,
    l2: float = 0.0,
    initial_accumulator: float = 1e-8,
    get_multiplicity: Callable[[Any], Any] | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Creates AdaGrad for the objective (Σ losses + l2 / 2 ‖W‖²) / example_count.

    W is every parameter of rank two or more. `update` takes the gradient of the mean loss, and the
    keyword `example_count`, by default 1. The three numbers are arrays in `state.hyperparams`, so
    changing them compiles nothing.

    Args:
        learning_rate: The step size.
        l2: The strength of the penalty.
        initial_accumulator: The initial sum of squared gradients. There is no epsilon.
        get_multiplicity: For packed parameters: maps an array to the number of weights that each
            entry represents. An entry is then updated as each of those weights would be.

    Returns:
        An Optax optimizer.
    """

    def add_l2_gradient(l2: jax.Array) -> optax.GradientTransformationExtraArgs:
        def update(gradients: PyTree, state: Any, params: PyTree, example_count: Any = 1, **_: Any) -> Any:
            def regularize(gradient: jax.Array, param: jax.Array) -> jax.Array:
                if get_multiplicity:
                    gradient *= 1 / get_multiplicity(param)
                return (
                    gradient + (l2 / example_count).astype(param.dtype) * param
                    if param.ndim > 1
                    else gradient
                )

            return jax.tree.map(regularize, gradients, params), state

        return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)  # type: ignore[arg-type]

    def create(learning_rate: Any, l2: Any, initial_accumulator: Any) -> optax.GradientTransformation:
        return optax.chain(add_l2_gradient(l2), optax.adagrad(learning_rate, initial_accumulator, eps=0.0))

    # Floats, since an integer array could not be replaced by a fraction later.
    return optax.inject_hyperparams(create)(1.0 * learning_rate, 1.0 * l2, 1.0 * initial_accumulator)


def create_scheduled_adam(learning_rate: float, step_count: int) -> optax.GradientTransformation:
    """Creates Adam whose rate rises linearly to `learning_rate`, and falls to zero after `step_count` steps.

    Both numbers are arrays in `state.hyperparams`, so changing them compiles nothing.
    """

    def create(learning_rate: Any, step_count: Any) -> optax.GradientTransformation:
        def get_rate(step: Any) -> jax.Array:
            warmup = (step + 1) / (_WARMUP_SHARE * step_count)
            decay = (1 - step / step_count) / (1 - _WARMUP_SHARE)
            return learning_rate * jnp.minimum(warmup, decay).clip(0, 1)

        return optax.adam(get_rate)

    return optax.inject_hyperparams(create)(1.0 * learning_rate, 1.0 * step_count)
