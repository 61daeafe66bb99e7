"""A trained model for `RootedTree`s, and its predictions."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from aspect_jax.data.embeddings import PretrainedEmbeddings
from aspect_jax.data.rooted.examples import TreeTuples, get_token_lists
from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.engine import backend
from aspect_jax.engine.buckets import round_up_to_bucket
from aspect_jax.engine.rooted_forest import PackedRootedTrees, pack_rooted_trees
from aspect_jax.engine.sampler import Chunk, ChunkBuilder
from aspect_jax.engine.schedule import PADDING
from aspect_jax.engine.stacking import map_members
from aspect_jax.errors import InputError
from aspect_jax.inference.classifier import Weights
from aspect_jax.inference.rooted_classifier import RootedClassifier

_BLOCK_SLOTS = 1024  # For leaves, and as many for internal nodes.
_MIN_BUCKET, _MIN_ROW_WIDTH = 16, 4


@dataclasses.dataclass(frozen=True)
class RootedModel:
    """Everything that prediction needs.

    Attributes:
        vocabulary: The training tokens. A node without a token has the token "".
        pretrained: Embeds the tokens outside the vocabulary. Without it they are zero vectors.
        classifier: The network's architecture.
        weights: Its trained arrays.
    """

    vocabulary: Vocabulary
    pretrained: PretrainedEmbeddings | None
    classifier: RootedClassifier
    weights: Weights

    def predict(self, examples: TreeTuples) -> np.ndarray:
        """Returns the class name or the number, [examples], of each tuple of one or two trees."""
        return self.classifier.task.decode(self.predict_probabilities(examples))

    def predict_probabilities(self, examples: TreeTuples) -> np.ndarray:
        """Returns the members' mean probabilities, [examples, classes], over `classifier.task.classes`."""
        classifier, outputs = self.classifier, []
        classifier.task.check_trees(examples)
        if not len(examples):
            return np.empty((0, len(classifier.task.classes)), np.float32)
        packed = pack_examples(examples)
        if classifier.cell_class.is_ordered and packed.max_children > classifier.max_children:
            raise InputError(
                f"A node has {packed.max_children} children, but cell {classifier.cell!r} was trained for at "
                f"most {classifier.max_children}."
            )
        token_ids, unseen_tokens = self.vocabulary.encode(get_token_lists(examples))
        unseen = np.zeros((len(unseen_tokens), classifier.embed_dim), np.float32)
        table = np.concatenate(
            [
                self.weights["embedding_table"],
                self.pretrained.embed_tokens(unseen_tokens) if self.pretrained else unseen,
            ]
        )
        members = jax.device_put(self.weights["members"])
        for chunk in _iterate_blocks(packed, token_ids):
            embeddings = table.take(chunk.token_ids[0], axis=0, mode="clip")
            outputs.append(
                (_compile_forward(classifier)(members, embeddings, chunk.trees), chunk.trees.tree_mask)
            )
        return np.concatenate([np.asarray(output)[mask[0, 0]] for output, mask in outputs])


def pack_examples(examples: TreeTuples) -> PackedRootedTrees:
    """Packs tuples that have equally many trees."""
    return pack_rooted_trees([tree for trees in examples for tree in trees], len(examples[0]))


def _iterate_blocks(packed: PackedRootedTrees, token_ids: np.ndarray) -> Iterator[Chunk]:
    """Yields consecutive examples that nearly fill `_BLOCK_SLOTS`, padded so that few programs compile."""
    counts = np.maximum(packed.internal_counts, packed.word_counts - packed.internal_counts)
    offsets, start = np.concatenate([[0], counts.cumsum()]), 0
    while start < len(packed):
        stop = max(start + 1, offsets.searchsorted(offsets[start] + _BLOCK_SLOTS, side="right") - 1)
        slot_count = round_up_to_bucket(offsets[stop] - offsets[start], _MIN_BUCKET)
        indices = np.full((1, 1, round_up_to_bucket(stop - start, _MIN_BUCKET)), PADDING)
        indices[..., : stop - start] = np.arange(start, stop)
        # Rows wider than the mean level would be mostly padding.
        level_width = packed.internal_counts[start:stop].sum() / max(packed.heights[start:stop].max(), 1)
        row_width = min(round_up_to_bucket(level_width / 4, _MIN_ROW_WIDTH), slot_count)
        builder = ChunkBuilder(packed, token_ids, indices, row_width)
        token_count, _, row_count, *_ = builder.compute_required_sizes()[0].tolist()
        token_count = max(1 << (token_count - 1).bit_length(), _MIN_BUCKET)
        row_count = min(round_up_to_bucket(row_count, _MIN_BUCKET), slot_count)
        yield builder.build_chunk(
            np.array([token_count, slot_count, row_count, row_width, slot_count]), 0, 1, 1
        )
        start = stop


@functools.lru_cache(maxsize=16)
def _compile_forward(classifier: RootedClassifier) -> Callable[..., jax.Array]:
    def forward(members: list[Any], embeddings: jax.Array, batches: Any) -> jax.Array:
        batch = jax.tree.map(lambda array: array[0, 0], batches)
        logits = map_members(
            lambda params: classifier.compute_logits(params, embeddings, None, batch), batch, members
        )
        return jax.nn.softmax(jax.numpy.stack(logits)).mean(axis=0)

    return backend.jit(forward)
