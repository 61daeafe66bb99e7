"""The tensor term xᵀVx of Socher et al. (2013), for x = [h_left; h_right] of size 2d."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from aspect_jax.engine.backend import optimization_barrier

type Initializer = Callable[..., jax.Array]

PACKED_TENSOR_NAME = "triangle"
"""The parameter name of a `FullTensor`."""


class FullTensor(nn.Module):
    """Stores one triangle of each slice of V, since only the symmetric part affects the term.

    The term is then one product of the packed triangles with the d(2d + 1) distinct monomials x_i x_j.

    Attributes:
        hidden_dim: d.
        kernel_init: Initializes the unpacked [d, 2d, 2d] tensor.
        use_custom_vjp: False enables forward-mode differentiation.
    """

    hidden_dim: int
    kernel_init: Initializer
    use_custom_vjp: bool = True

    def setup(self) -> None:
        shape = _get_unpacked_shape(self.hidden_dim)
        self.triangle = self.param(PACKED_TENSOR_NAME, lambda key: pack(self.kernel_init(key, shape)))

    def products(self, x: jax.Array) -> jax.Array:
        form_monomials = _form_monomials_with_vjp if self.use_custom_vjp else _form_monomials
        return form_monomials(x).reshape(-1) @ self.triangle

    def combine(self, z: jax.Array) -> jax.Array:
        return z


class LowRankTensor(nn.Module):
    """Slice k is Σ_r (-1)^r p_kr p_krᵀ, so the term is Σ_r (-1)^r (p_kr · x)². V is never materialized."""

    hidden_dim: int
    rank: int

    def setup(self) -> None:
        d = self.hidden_dim
        self.factors = self.param(
            "factors", nn.initializers.normal(0.3 / np.sqrt(2 * d)), (2 * d, self.rank * d)
        )

    def products(self, x: jax.Array) -> jax.Array:
        return x @ self.factors

    def combine(self, z: jax.Array) -> jax.Array:
        squares = [projection * projection for projection in jnp.split(z, self.rank)]
        return functools.reduce(lambda total, square: square - total, reversed(squares))


def pack(tensor: Any) -> Any:
    """Packs the symmetric parts of the slices of `tensor`, [d, 2d, 2d], into [d(2d + 1), d]."""
    i, j = _get_index_pairs(len(tensor))
    return (tensor[:, i, j] + tensor[:, j, i]).reshape(len(tensor), -1).T / 2


def unpack(triangle: Any) -> jax.Array:
    """Returns the tensor V, [d, 2d, 2d], with symmetric slices, that `triangle`, [d(2d + 1), d], stores."""
    d = triangle.shape[1]
    i, j = (indices.ravel() for indices in _get_index_pairs(d))
    zeros = jnp.zeros(_get_unpacked_shape(d), triangle.dtype)
    return zeros.at[:, i, j].set(triangle.T).at[:, j, i].set(triangle.T)


def get_multiplicity(triangle: Any) -> np.ndarray:
    """Returns [d(2d + 1), 1]: how many entries of V each row of `triangle` represents, 1 or 2."""
    i, j = _get_index_pairs(triangle.shape[1])
    return np.where(i == j, 1, 2).astype(triangle.dtype).reshape(-1, 1)


def _get_unpacked_shape(d: int) -> tuple[int, int, int]:
    return d, 2 * d, 2 * d


def _get_index_pairs(d: int) -> tuple[np.ndarray, np.ndarray]:
    """Arranges the pairs i <= j in a [d, 2d + 1] rectangle, so that forming the monomials needs no gather.

    With x = [a; b], row r holds b_r b_0 ... b_r b_r, and then a_r x_r ... a_r x_(2d-1).
    """
    row, column = np.indices((d, 2 * d + 1))
    return np.where(column <= row, d + row, row), np.where(column <= row, d + column, column - 1)


def _get_coefficients(x: jax.Array) -> tuple[np.ndarray, np.ndarray]:
    """Returns the multiplicities of the rectangle's b b part and a x part, each zero in the other part."""
    d = len(x) // 2
    i, j = _get_index_pairs(d)
    multiplicity, is_lower = np.where(i == j, 1, 2), np.tri(d, 2 * d + 1, dtype=bool)
    return (multiplicity * is_lower).astype(x.dtype), (multiplicity * ~is_lower).astype(x.dtype)


def _form_monomials(x: jax.Array) -> jax.Array:
    a, b = jnp.split(x, 2)
    lower, upper = _get_coefficients(x)
    b_padded, x_shifted = optimization_barrier((jnp.pad(b, (0, len(a) + 1)), jnp.pad(x, (1, 0))))
    return optimization_barrier(lower * jnp.outer(b, b_padded) + upper * jnp.outer(a, x_shifted))


def _compute_monomials_vjp(x: jax.Array, d_monomials: jax.Array) -> tuple[jax.Array]:
    """Equals autodiff, but uses matrix products: XLA's CPU reductions are several times slower."""
    a, b = jnp.split(x, 2)
    lower, upper = _get_coefficients(x)
    d_lower, d_upper = optimization_barrier(
        ((d_monomials * lower)[:, : len(a)], (d_monomials * upper)[:, 1:])
    )
    return (a @ d_upper + jnp.concatenate([d_upper @ x, d_lower @ b + b @ d_lower]),)


_form_monomials_with_vjp = jax.custom_vjp(_form_monomials)
_form_monomials_with_vjp.defvjp(lambda x: (_form_monomials(x), x), _compute_monomials_vjp)
