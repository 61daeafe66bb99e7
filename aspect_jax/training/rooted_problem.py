"""Regression and classification of one `RootedTree` or a pair, for `train`."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from aspect_jax.data.embeddings import load_pretrained_embeddings
from aspect_jax.data.rooted.examples import fit_rooted_task, get_token_lists
from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.engine.rooted_forest import PackedRootedTrees
from aspect_jax.engine.sampler import Chunk
from aspect_jax.engine.sharding import create_mesh
from aspect_jax.inference.classifier import Weights
from aspect_jax.inference.rooted_classifier import RootedClassifier
from aspect_jax.inference.rooted_model import RootedModel, pack_examples
from aspect_jax.optim.step import TrainState
from aspect_jax.training.metrics import Scores, compute_rooted_scores
from aspect_jax.training.preparation import init_embedding_table
from aspect_jax.training.trainer import Trainer


class RootedTrainingSet(NamedTuple):
    """The training examples, the vocabulary index of each node, and the targets, [examples, classes]."""

    trees: PackedRootedTrees
    token_ids: np.ndarray
    targets: np.ndarray

    def gather_targets(self, chunk: Chunk) -> np.ndarray:
        """Returns [steps, shards, examples, classes] targets, which are zero in padding."""
        return self.targets[chunk.tree_indices] * chunk.trees.tree_mask[..., None]


class RootedProblem:
    """Implements `Problem` for `splits` of `RootedExample`s."""

    def __init__(self, config: ConfigDict, splits: Any):
        self._splits, task = splits, fit_rooted_task(config.task, splits)
        examples = [example.trees for example in splits.train]
        self._vocabulary = Vocabulary.fit(token_lists := get_token_lists(examples))
        self._pretrained = load_pretrained_embeddings(config.data.vectors, config.model.embed_dim)
        data = RootedTrainingSet(
            pack_examples(examples),
            self._vocabulary.encode(token_lists)[0],
            task.encode_targets(splits.train),
        )
        held_out = [example.trees for example in (*splits.dev, *splits.test)] or examples
        embed_dim = self._pretrained.table.shape[1] if self._pretrained else config.model.embed_dim
        max_children = max(data.trees.max_children, pack_examples(held_out).max_children, 2)
        self._classifier = RootedClassifier(
            task, **{**config.model, "embed_dim": embed_dim}, max_children=max_children
        )
        self.trainer = Trainer(self._classifier, data, config.train, config.seed, create_mesh(jax.devices()))

    def create_state(self, config: ConfigDict) -> TrainState:
        table = init_embedding_table(config, self._vocabulary, self._pretrained)
        table[[word == "" for word in self._vocabulary.words]] = 0  # A node without a token, as in Tai et al.
        return self.trainer.create_state(table, config)

    def hash_data(self) -> str:
        digest = hashlib.sha256(ascii(self._classifier.task).encode())
        for split in self._splits:
            rows = [([(tree.parents, tree.tokens) for tree in trees], str(target)) for trees, target in split]
            digest.update(ascii(rows).encode())
        if self._pretrained:
            digest.update(self._pretrained.table.data)
        return digest.hexdigest()

    def score_dev(self, weights: Weights) -> Scores | None:
        return _score(self.create_model(weights), self._splits.dev)

    def create_model(self, weights: Weights) -> RootedModel:
        return RootedModel(self._vocabulary, self._pretrained, self._classifier, weights)

    def score_test(self, model: RootedModel) -> Scores | None:
        return _score(model, self._splits.test)


def _score(model: RootedModel, examples: Sequence[Any]) -> Scores | None:
    if not examples:
        return None
    trees, targets = zip(*examples, strict=True)
    return compute_rooted_scores(model.classifier.task.name, targets, model.predict(trees))
