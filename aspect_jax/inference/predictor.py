"""The compiled forward pass over any number of trees."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from aspect_jax.contextual.word_vectors import compute_word_vectors
from aspect_jax.engine import backend
from aspect_jax.engine.batch import TreeBatch
from aspect_jax.engine.buckets import round_up_to_bucket
from aspect_jax.engine.prefetching import prefetch
from aspect_jax.engine.scan import gather_rows
from aspect_jax.engine.schedule import PADDING, Array
from aspect_jax.engine.sharding import REPLICATED, SHARD_AXIS, create_mesh, map_over_shards
from aspect_jax.engine.stacking import map_members
from aspect_jax.inference.classifier import Classifier, MemberParams, Weights
from aspect_jax.inference.preprocessing import InferenceBatch
from aspect_jax.models.cells import State, get_hidden

_MAX_PENDING_CALLS = 2


class Predictor:
    """A classifier with its weights. With static word vectors, it caches the leaf state of each."""

    def __init__(self, classifier: Classifier, weights: Weights):
        self._classifier, self._members = classifier, jax.device_put(weights["members"])
        if classifier.transformer:
            self._transformer_params = jax.device_put(weights["transformer"])
            self._word_states = [None] * classifier.members
        else:
            encode_words = _compile_word_encoder(classifier)
            self._word_states = [encode_words(member, weights["embedding_table"]) for member in self._members]

    def predict_roots(self, batches: Iterable[InferenceBatch]) -> np.ndarray:
        """Returns the members' mean probabilities, [trees, heads, classes]."""
        return self.dispatch_roots(batches)()

    def dispatch_roots(self, batches: Iterable[InferenceBatch]) -> Callable[[], np.ndarray]:
        """Starts `predict_roots` on the device, and returns a function that waits for its result."""
        calls = [(trees.tree_mask, output) for trees, (output,) in self._dispatch(batches, every_node=False)]
        empty = np.empty((0, *self._classifier.task.logit_shape), np.float32)
        return lambda: np.concatenate([empty, *(np.asarray(output)[mask] for mask, output in calls)])

    def dispatch_nodes(
        self, batches: Iterable[InferenceBatch], is_selected: np.ndarray
    ) -> Callable[[], np.ndarray]:
        """Like `dispatch_roots`, for the nodes that `is_selected`, [nodes], marks by id."""
        return self.dispatch_roots(_replace_roots(batches, is_selected))

    def predict_nodes(self, batches: Iterable[InferenceBatch]) -> tuple[np.ndarray, np.ndarray]:
        """Returns probabilities, [nodes, heads, classes], and hidden vectors, [nodes, members * d], by id."""
        classifier = self._classifier
        probabilities: list[np.ndarray] = [np.empty((0, *classifier.task.logit_shape), np.float32)]
        hidden: list[np.ndarray] = [np.empty((0, classifier.members * classifier.hidden_dim), np.float32)]
        for trees, outputs in prefetch(self._dispatch(batches, every_node=True), _MAX_PENDING_CALLS):
            node_ids = trees.node_ids.ravel()
            slots = node_ids.argsort()[np.count_nonzero(node_ids == PADDING) :]
            for results, output in zip((probabilities, hidden), outputs, strict=True):
                results.append(np.asarray(output).reshape(-1, *output.shape[2:])[slots])
        return np.concatenate(probabilities), np.concatenate(hidden)

    def _dispatch(
        self, batches: Iterable[InferenceBatch], every_node: bool
    ) -> Iterator[tuple[TreeBatch, Any]]:
        """Dispatch is asynchronous, so the device computes one batch while the host builds the next."""
        for trees, unseen_words in batches:
            embeddings: Any = unseen_words
            if transformer := self._classifier.transformer:
                vectors = compute_word_vectors(transformer, self._transformer_params, embeddings)
                embeddings = vectors[trees.input_indices]
            mesh = create_mesh(jax.local_devices()) if len(trees.tree_mask) > 1 else None
            forward = _compile_forward(self._classifier, every_node, mesh)
            yield trees, forward(self._members, self._word_states, embeddings, trees)


def _replace_roots(batches: Iterable[InferenceBatch], is_selected: np.ndarray) -> Iterator[InferenceBatch]:
    """Puts the selected nodes in place of the roots, so that the head skips all others."""
    for batch in batches:
        node_ids = np.asarray(batch.trees.node_ids)
        is_real = node_ids != PADDING
        shards, slots = (is_real & is_selected[node_ids]).nonzero()
        is_selected, counts = is_selected[is_real.sum() :], np.bincount(shards, minlength=len(node_ids))
        mask = (
            np.arange(round_up_to_bucket(int(counts.max()), 2 * batch.trees.root_slots.shape[1]))
            < counts[:, None]
        )
        root_slots = np.zeros(mask.shape, np.int32)
        root_slots[mask] = slots[node_ids[shards, slots].argsort()]
        yield batch._replace(trees=dataclasses.replace(batch.trees, root_slots=root_slots, tree_mask=mask))


@functools.lru_cache(maxsize=16)
def _compile_word_encoder(classifier: Classifier) -> Callable[..., State]:
    return backend.jit(classifier.encode_words)


@functools.lru_cache(maxsize=64)
def _compile_forward(classifier: Classifier, every_node: bool, mesh: Mesh | None) -> Callable[..., Any]:
    def run_member(
        params: MemberParams, word_states: State, embeddings: jax.Array, shards: TreeBatch
    ) -> tuple[jax.Array, jax.Array]:
        """`embeddings` holds the unseen words or, from a transformer, each leaf of each shard."""
        unseen_states = None if classifier.transformer else classifier.encode_words(params, embeddings)

        def run_shard(inputs: tuple[TreeBatch, Any]) -> tuple[jax.Array, jax.Array]:
            batch, leaf_embeddings = inputs
            if unseen_states is None:
                leaf_states = classifier.encode_words(params, leaf_embeddings)
            else:
                leaf_states = _gather_from_two_tables(word_states, unseen_states, batch.input_indices)
            states = classifier.compute_node_states(params, leaf_states, batch)
            states = states if every_node else gather_rows(states, batch.root_slots)
            return jax.nn.softmax(classifier.compute_logits(params, states)), get_hidden(states)

        return jax.lax.map(run_shard, (shards, embeddings if classifier.transformer else None))

    def forward(
        members: list[MemberParams], word_states: list[State], embeddings: jax.Array, shards: TreeBatch
    ) -> tuple[jax.Array, ...]:
        run = functools.partial(run_member, embeddings=embeddings, shards=shards)
        outputs = map_members(run, shards, members, word_states)
        probabilities, hidden = zip(*outputs, strict=True)
        mean = functools.reduce(jnp.add, probabilities) / len(members)
        return (mean, jnp.concatenate(hidden, axis=-1)) if every_node else (mean,)

    sharded = PartitionSpec(SHARD_AXIS)
    in_specs = REPLICATED, REPLICATED, sharded if classifier.transformer else REPLICATED, sharded
    return backend.jit(map_over_shards(forward, mesh, in_specs, sharded))


def _gather_from_two_tables(first: State, second: State, indices: Array) -> State:
    """Gathers from the concatenation of two tables, without copying the large first one."""
    first_length = len(get_hidden(first))
    from_first = gather_rows(first, jnp.minimum(indices, first_length - 1))
    from_second = gather_rows(second, jnp.maximum(indices - first_length, 0))
    return jax.tree.map(
        functools.partial(jax.vmap(jnp.where), indices < first_length), from_first, from_second
    )
