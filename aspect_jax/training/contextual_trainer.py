"""Fine-tunes a transformer together with the tree above it."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from aspect_jax.contextual.pretrained import PretrainedTransformer
from aspect_jax.contextual.word_vectors import compute_word_vectors, normalize_vectors
from aspect_jax.data.examples import Example
from aspect_jax.engine import backend
from aspect_jax.engine.forest import compute_offsets, pack_trees
from aspect_jax.engine.sharding import SHARD_AXIS, copy_to_host
from aspect_jax.inference.classifier import Classifier, Weights
from aspect_jax.inference.routing import RoutedTreeLSTM
from aspect_jax.optim.optimizers import create_scheduled_adam
from aspect_jax.optim.step import TrainState, create_train_state
from aspect_jax.training.augmentation import Augmenter
from aspect_jax.training.lexicon import split_name
from aspect_jax.training.losses import ClassificationLoss, ContextualBatch, ContextualLoss
from aspect_jax.training.supervision import encode_supervision
from aspect_jax.training.token_sampler import TokenBatchSampler, TokenChunk, TokenizedSet
from aspect_jax.training.trainer import SHARDED, BaseTrainer, StepSpec
from aspect_jax.trees.clauses import build_clause_tree
from aspect_jax.trees.tree import Tree

_RATIO_FIELDS = ("joined_ratio", "negated_ratio", "off_topic_ratio")
_COUNT_FIELDS = ("lexicon_count", "statement_count")
_MIN_TEXTS_PER_STEP, _MAX_REPEAT_COUNT = 7, 6  # A smaller set is repeated in each epoch.
_MAX_GRADIENT_NORM = 1.0
# MiniLM's layers × width. A larger transformer needs a lower rate: BERT's usual one is a quarter of MiniLM's.
_REFERENCE_SIZE = 6 * 384


class ContextualTrainer(BaseTrainer):
    """Trains a classifier that has a transformer, with Adam.

    Args:
        classifier: The network.
        pretrained: The transformer's initial parameters, and its tokenizer.
        examples: The training examples.
        trees: Their trees.
        config: The run's config.
        mesh: The devices to shard each batch over, or None for the default device.
    """

    def __init__(
        self,
        classifier: Classifier,
        pretrained: PretrainedTransformer,
        examples: Sequence[Example],
        trees: Sequence[Tree],
        config: ConfigDict,
        mesh: Mesh | None = None,
    ):
        self._pretrained, self._config, self._mesh = pretrained, config, mesh
        task, settings, every_node = classifier.task, config.encoder, config.supervision != "root"
        repeat_count = round(_MIN_TEXTS_PER_STEP * settings.min_epoch_steps / len(examples))
        self._repeat_count = min(max(repeat_count, 1), _MAX_REPEAT_COUNT)
        self._trees, packed, targets = encode_supervision(task, examples, trees, config.supervision)
        windows = pretrained.tokenizer.encode([tree.words for tree in self._trees])
        self.data = TokenizedSet(packed, windows, targets, every_node)
        amounts = {name: settings[name] * self._repeat_count for name in _RATIO_FIELDS}
        amounts |= {name: settings[name] for name in _COUNT_FIELDS}
        is_augmented = any(amounts.values()) and not every_node
        self._augmenter = Augmenter(task, examples, trees, **amounts) if is_augmented else None
        self.loss = ContextualLoss(
            ClassificationLoss(
                classifier, config.train.loss, every_node, config.train.adversarial, has_rating_targets=True
            ),
            SHARD_AXIS if mesh else None,
        )
        self._step_spec = StepSpec(_create_optimizer, None, SHARDED, has_large_products=True)
        self.sampler = TokenBatchSampler(
            functools.lru_cache(maxsize=2)(self._augment_data),
            pretrained.config.window_length,
            config.train.epochs,
            config.train.batch_size,
            settings.min_epoch_steps,
            config.seed,
            mesh.size if mesh else 1,
        )

    def create_state(self, config: ConfigDict) -> TrainState:
        """Returns the state before training, on the host. Its `key` is a uint32 dropout seed."""
        classifier = self.loss.classifier
        members = copy_to_host(_compile_initializer(classifier)(np.uint32(config.seed)))
        if issubclass(classifier.cell_class, RoutedTreeLSTM) and len(classifier.task.aspects) > 1:
            kernel = self._embed_aspects().T
            for params in members:
                params["cell"]["word_evidence"]["kernel"] = kernel
        size_factor = min(1, _REFERENCE_SIZE / (self._pretrained.config.layer_count * classifier.embed_dim))
        optimizer = _create_optimizer(
            config.encoder.learning_rate
            * size_factor
            * (self.sampler.batch_fraction / self._repeat_count) ** 0.5,
            config.encoder.tree_learning_rate,
            config.train.epochs * self.sampler.steps_per_epoch,
        )
        weights = Weights(members=members, transformer=self._pretrained.params)
        return copy_to_host(
            backend.jit_unoptimized(
                lambda weights: create_train_state(weights, optimizer, np.uint32(config.seed))
            )(weights)
        )

    def _gather_batches(self, chunk: TokenChunk) -> ContextualBatch:
        return chunk.batches

    def _augment_data(self, epoch: int) -> TokenizedSet:
        """Adds repeats and generated examples. The last of several epochs has none that are generated.

        That restores the labels' frequencies.
        """
        task, seed = self.loss.classifier.task, self._config.seed
        trees, targets = self._trees * (self._repeat_count - 1), [self.data.targets] * self._repeat_count
        if self._augmenter and not epoch == self._config.train.epochs > 1:
            examples, rated = (
                self._augmenter.generate(seed, epoch),
                self._augmenter.generate_rated(seed, epoch),
            )
            trees += [build_clause_tree(example.text) for example in examples + rated]
            targets += [task.encode_targets(examples)[1], task.encode_rating_targets(rated)]
        if not trees:
            return self.data
        windows = self._pretrained.tokenizer.encode([tree.words for tree in trees])
        return self.data._replace(
            trees=pack_trees(self._trees + trees),
            windows=self.data.windows.concatenate(windows),
            targets=np.concatenate(targets),
        )

    def _embed_aspects(self) -> np.ndarray:
        """Returns the centered, normalized mean word vector, [aspects, features], of each aspect's name."""
        config, params, tokenizer = self._pretrained
        names = list(map(split_name, self.loss.classifier.task.aspects))
        word_counts = np.array(list(map(len, names)))
        word_vectors = compute_word_vectors(config, params, tokenizer.encode(names))
        vectors = np.add.reduceat(word_vectors, compute_offsets(word_counts)) / word_counts[:, None]
        vectors -= vectors.mean(axis=0)
        return normalize_vectors(vectors).astype(np.float32)


def _create_optimizer(
    transformer_learning_rate: float = 0.0, tree_learning_rate: float = 0.0, step_count: int = 1
) -> optax.GradientTransformation:
    """Only `init` reads the arguments; `update` reads them from the state."""
    optimizers: Any = {
        "transformer": create_scheduled_adam(transformer_learning_rate, step_count),
        "members": create_scheduled_adam(tree_learning_rate, step_count),
    }
    return optax.chain(
        optax.clip_by_global_norm(_MAX_GRADIENT_NORM),
        optax.partition(optimizers, {name: name for name in optimizers}),
    )


@functools.lru_cache(maxsize=16)
def _compile_initializer(classifier: Classifier) -> Any:
    return backend.jit_unoptimized(lambda seed: classifier.init_members(jax.random.key(seed)))
