"""Converts between a list of equally shaped pytrees and one pytree with a leading axis."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp


def stack_pytrees[T](pytrees: Sequence[T]) -> T:
    """Stacks the corresponding arrays of `pytrees`."""
    return jax.tree.map(lambda *arrays: jnp.stack(arrays), *pytrees)


def unstack_pytree[T](stacked: T) -> list[T]:
    """The inverse of `stack_pytrees`."""
    count = len(jax.tree.leaves(stacked)[0])
    return [jax.tree.map(operator.itemgetter(index), stacked) for index in range(count)]


def map_members[T](function: Callable[..., T], batch: Any, *arguments: Sequence[Any]) -> list[T]:
    """Returns `map(function, *arguments)` over the members of an ensemble, inside compiled code.

    With the accelerator's loop, `batch.dynamic_loop`, it is one `jax.vmap`, so the members share each kernel
    launch. Otherwise it is unrolled, so that XLA runs the members on different CPU cores.
    """
    members = list(zip(*arguments, strict=True))
    if batch.dynamic_loop and len(members) > 1:
        return unstack_pytree(jax.vmap(function)(*stack_pytrees(members)))
    return [function(*member) for member in members]
