"""Detects that a custom cell's equations changed since its weights were saved.

A file holds a cell's name but no code. So it also holds the cell's outputs on fixed inputs. Unlike
a hash of the source or the jaxpr, these survive refactoring and JAX upgrades.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from aspect_jax.engine import backend
from aspect_jax.engine.padding import PaddingSpec, batch_trees
from aspect_jax.inference.classifier import Classifier, EnsembleNetwork, MemberParams
from aspect_jax.trees.rooted import RootedTree
from aspect_jax.trees.tree import Tree

_PROBE_TREE = Tree(("",) * 4, left=(0, 2, 4), right=(1, 3, 5))
_ROOTED_PROBE_TREE = RootedTree((-1, 0, 0, 1, 1))
_INPUT_SCALES = (0.1, 0.5, 2.0, 8.0)
_RELATIVE_TOLERANCE = 1e-3  # Above the rounding differences among processors.


def compute_fingerprint(classifier: EnsembleNetwork, params: MemberParams) -> list[list[float]] | None:
    """Returns the state of each node of the probe trees, or None for a built-in cell."""
    if not classifier.has_custom_cell:
        return None
    compile_probe: Any = _compile_probe if isinstance(classifier, Classifier) else _compile_rooted_probe
    with jax.default_matmul_precision("highest"):
        return np.asarray(compile_probe(classifier)(params)).tolist()


def matches_fingerprint(
    classifier: EnsembleNetwork, params: MemberParams, saved: list[list[float]] | None
) -> bool:
    """Returns whether `params` give the `saved` outputs. None matches only a built-in cell."""
    if saved is None or not classifier.has_custom_cell:
        return saved is None and not classifier.has_custom_cell
    actual, expected = np.array(compute_fingerprint(classifier, params)), np.array(saved)
    tolerance = _RELATIVE_TOLERANCE * np.nan_to_num(abs(expected), posinf=0).max(axis=1, keepdims=True)
    return actual.shape == expected.shape and np.allclose(actual, expected, 0, tolerance, equal_nan=True)


@functools.lru_cache(maxsize=16)
def _compile_probe(classifier: Classifier) -> Callable[[MemberParams], jax.Array]:
    """The inputs are part of the file format. `RandomState` gives the same values in every NumPy version."""
    word_count = len(_PROBE_TREE.words)
    batch = batch_trees(
        [_PROBE_TREE] * len(_INPUT_SCALES), PaddingSpec(len(_INPUT_SCALES), word_count, row_width=8)
    )
    scales = np.repeat(_INPUT_SCALES, word_count)[:, None]
    noise = np.random.RandomState(0).standard_normal((len(scales), classifier.embed_dim))
    inputs = (scales * noise).astype(np.float32)
    node_slots: Any = batch.node_slots

    def probe(params: MemberParams) -> jax.Array:
        leaf_states = classifier.encode_words(params, inputs[batch.input_indices])
        states = classifier.compute_node_states(params, leaf_states, batch)
        flattened = [array.reshape(len(array), -1).astype(jnp.float32) for array in jax.tree.leaves(states)]
        return jnp.hstack(flattened)[node_slots.ravel()]

    return backend.jit_unoptimized(probe)


@functools.lru_cache(maxsize=16)
def _compile_rooted_probe(classifier: EnsembleNetwork) -> Callable[[MemberParams], jax.Array]:
    """Like `_compile_probe`, with the hidden vectors of a `MessageCell`."""
    batch = batch_trees([_ROOTED_PROBE_TREE] * len(_INPUT_SCALES))
    shape = len(_INPUT_SCALES), len(_ROOTED_PROBE_TREE), classifier.embed_dim
    noise = np.random.RandomState(0).standard_normal(shape)
    inputs = (np.reshape(_INPUT_SCALES, (-1, 1, 1)) * noise).astype(np.float32)

    def probe(params: MemberParams) -> jax.Array:
        output: Any = classifier.encoder.apply({"params": params}, inputs, batch)
        return output.nodes.reshape(-1, classifier.hidden_dim)

    return backend.jit_unoptimized(probe)
