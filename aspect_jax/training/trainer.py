"""Feeds an epoch's batches to the compiled train steps, on one device or many."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax.sharding import Mesh, PartitionSpec
from jax.tree_util import DictKey
from ml_collections import ConfigDict

from aspect_jax.engine import backend
from aspect_jax.engine.prefetching import prefetch
from aspect_jax.engine.sampler import Chunk, StratifiedBatchSampler
from aspect_jax.engine.sharding import REPLICATED, SHARD_AXIS, copy_to_host, map_over_shards, shard_to_devices
from aspect_jax.engine.stacking import stack_pytrees, unstack_pytree
from aspect_jax.inference.classifier import Classifier, EnsembleNetwork, Weights
from aspect_jax.inference.rooted_classifier import RootedClassifier
from aspect_jax.models import dropout
from aspect_jax.models.tensor import PACKED_TENSOR_NAME, get_multiplicity
from aspect_jax.optim.optimizers import create_adagrad
from aspect_jax.optim.step import (
    SparseRows,
    StepMetrics,
    TrainState,
    create_train_state,
    make_train_step,
    run_steps,
)
from aspect_jax.training.losses import ClassificationLoss, RootedLoss, TrainingBatch

SHARDED = PartitionSpec(None, SHARD_AXIS)
_EMBEDDING_ROWS = SparseRows("embedding_table", lambda batch: batch.token_ids)
_MAX_PENDING_CALLS = 2
_MAX_INLIER_RATIO = 64  # To the median word count. A larger tree does not influence the row width.


class StepSpec(NamedTuple):
    """What a compiled step depends on, besides the loss and the mesh.

    Attributes:
        create_optimizer: Takes no arguments, since the hyperparameters are in the optimizer's state.
        sparse_rows: As in `make_train_step`.
        batch_specs: A pytree prefix of a chunk's batches, with `SHARDED` for arrays that have a shard axis.
        has_large_products: As in `backend.jit`.
    """

    create_optimizer: Callable[[], optax.GradientTransformation]
    sparse_rows: SparseRows | None
    batch_specs: Any
    has_large_products: bool = False


class BaseTrainer:
    """Runs epochs. A subclass sets the attributes, and implements `_gather_batches`."""

    data: Any
    loss: Any
    sampler: Any
    _mesh: Mesh | None
    _step_spec: StepSpec

    def transfer_state(self, state: TrainState) -> TrainState:
        """Returns a copy of `state` on the devices."""
        # On CPU a device array may alias NumPy's memory, and training updates it in place.
        return shard_to_devices(copy_to_host(state), self._mesh)

    def train_epoch(
        self, state: TrainState, epoch: int, on_steps: Callable[[int], Any] = lambda step_count: None
    ) -> tuple[TrainState, float]:
        """Trains for one epoch.

        Args:
            state: From `transfer_state` or an earlier epoch. Its buffers are donated.
            epoch: Selects the order of the trees.
            on_steps: Called with the number of steps that just finished.

        Returns:
            The new state, and the mean loss of a tree and a member.
        """
        state, loss = self._run_epoch(state, epoch, on_steps, is_stacked=False)
        return state, float(loss)

    def train_stacked_epoch(self, states: Sequence[TrainState], epoch: int) -> list[tuple[TrainState, float]]:
        """Like `train_epoch`, for several runs under one `jax.vmap`. They share the batches.

        `states` are not donated, so a call that exhausts the device's memory can be repeated with fewer.
        """
        stacked, losses = self._run_epoch(
            jax.jit(stack_pytrees)(states), epoch, lambda step_count: None, is_stacked=True
        )
        return list(zip(jax.jit(unstack_pytree)(stacked), losses.tolist(), strict=True))

    def prepare_call(self, chunk: Any, is_stacked: bool = False) -> tuple[Any, tuple[Any, ...]]:
        """Returns the jitted function that trains on `chunk`, and its arguments after the state."""
        arguments = self._gather_batches(chunk), np.int32(chunk.step_count)
        if self._mesh:
            arguments = shard_to_devices(arguments, self._mesh, (self._step_spec.batch_specs, REPLICATED))
        return _compile_steps(self.loss, self._step_spec, self._mesh, is_stacked), arguments

    def _run_epoch(
        self, state: TrainState, epoch: int, on_steps: Callable[[int], Any], is_stacked: bool
    ) -> tuple[TrainState, np.ndarray]:
        def dispatch_chunks() -> Iterator[tuple[int, StepMetrics]]:
            nonlocal state
            for chunk in self.sampler.iterate_chunks(epoch):
                run_chunk, arguments = self.prepare_call(chunk, is_stacked)
                state, metrics = run_chunk(state, *arguments)
                yield chunk.step_count, metrics

        totals = np.zeros((2, *state.step.shape))
        for step_count, metrics in prefetch(dispatch_chunks(), _MAX_PENDING_CALLS):
            totals += jax.device_get(metrics)
            on_steps(step_count)
        loss_sum, tree_count = totals
        return state, loss_sum / (tree_count * self.loss.classifier.members)

    def _gather_batches(self, chunk: Any) -> Any:
        raise NotImplementedError


class Trainer(BaseTrainer):
    """Trains a classifier with AdaGrad.

    Args:
        classifier: The network.
        data: The training trees and their targets: a `TrainingSet` or a `RootedTrainingSet`.
        settings: `config.train`. Its `batch_size` is the total over all devices.
        seed: Determines the shuffling, unless `settings.shuffle_seed` is set.
        mesh: The devices to shard each batch over, or None for the default device.
    """

    def __init__(
        self,
        classifier: Classifier | RootedClassifier,
        data: Any,
        settings: ConfigDict,
        seed: int,
        mesh: Mesh | None = None,
    ):
        self.data, self._mesh = data, mesh
        seed = seed if settings.shuffle_seed is None else settings.shuffle_seed
        shard_count, row_width = mesh.size if mesh else 1, settings.row_width
        word_counts, axis_name = data.trees.word_counts, SHARD_AXIS if mesh else None
        inliers = word_counts[word_counts <= _MAX_INLIER_RATIO * np.median(word_counts)]
        word_count = settings.batch_size * int(inliers.mean()) // shard_count
        if isinstance(classifier, RootedClassifier):
            self.loss = RootedLoss(classifier, axis_name)
            internal_count = settings.batch_size * np.median(data.trees.internal_counts) / shard_count
            row_width = row_width or backend.get_rooted_row_width(
                internal_count, np.median(data.trees.heights)
            )
        else:
            self.loss = ClassificationLoss(
                classifier, settings.loss, data.every_node, settings.adversarial, axis_name
            )
            if row_width is None:
                row_width = backend.limit_row_width(
                    backend.get_sampler_row_width(word_count), word_count, np.median(data.trees.heights)
                )
        self.sampler = StratifiedBatchSampler(
            data.trees, data.token_ids, settings.batch_size, row_width, seed, shard_count
        )
        batch_specs = TrainingBatch(REPLICATED, SHARDED, SHARDED)  # type: ignore[arg-type]
        self._step_spec = StepSpec(create_optimizer, _EMBEDDING_ROWS, batch_specs)

    def create_state(self, embedding_table: np.ndarray, config: ConfigDict) -> TrainState:
        """Returns the state before training, on the host. Its `key` is a uint32 dropout seed."""
        settings = config.train
        hyperparameters = {
            "learning_rate": settings.learning_rate,
            "tensor_learning_rate": settings.learning_rate * settings.tensor_rate_factor,
            "embedding_learning_rate": settings.word_learning_rate,
            "l2": settings.l2 + settings.prior * min(1, settings.batch_size / len(self.data.trees)),
            "initial_accumulator": settings.initial_accumulator,
        }
        initialize = _compile_initializer(self.loss.classifier)
        hyperparameters = jax.tree.map(np.float32, hyperparameters)
        return copy_to_host(initialize(embedding_table, np.uint32(config.seed), hyperparameters))

    def _gather_batches(self, chunk: Chunk) -> TrainingBatch:
        return TrainingBatch(chunk.token_ids, chunk.trees, self.data.gather_targets(chunk))


def create_optimizer(
    learning_rate: Any = 0.0,
    tensor_learning_rate: Any = 0.0,
    embedding_learning_rate: Any = 0.0,
    l2: Any = 0.0,
    initial_accumulator: Any = 0.0,
) -> optax.GradientTransformation:
    """Returns AdaGrad for `Weights`. Only `init` reads the arguments; `update` reads them from the state."""

    def get_group(path: Any, _: Any) -> str:
        groups = {DictKey("embedding_table"): "embedding", DictKey(PACKED_TENSOR_NAME): "tensor"}
        return groups.get(path[-1], "default")

    optimizers: Any = {
        "default": create_adagrad(learning_rate, l2, initial_accumulator),
        "tensor": create_adagrad(tensor_learning_rate, l2, initial_accumulator, get_multiplicity),
        # Without L2, the row-sparse update equals the dense one.
        "embedding": create_adagrad(embedding_learning_rate, 0.0, initial_accumulator),
    }
    return optax.partition(optimizers, functools.partial(jax.tree.map_with_path, get_group))


@functools.lru_cache(maxsize=16)
def _compile_initializer(classifier: EnsembleNetwork) -> Callable[..., TrainState]:
    def initialize(
        embedding_table: jax.Array, seed: jax.Array, hyperparameters: dict[str, Any]
    ) -> TrainState:
        weights = Weights(
            members=classifier.init_members(jax.random.key(seed)), embedding_table=embedding_table
        )
        return create_train_state(weights, create_optimizer(**hyperparameters), seed)

    return backend.jit_unoptimized(initialize)


@functools.lru_cache(maxsize=16)
def _compile_steps(loss: Any, spec: StepSpec, mesh: Mesh | None, is_stacked: bool) -> Any:
    train_step = make_train_step(
        loss,
        spec.create_optimizer(),
        sparse_rows=spec.sparse_rows,
        axis_name=loss.axis_name,
        fold_in=dropout.fold_in,
    )

    def drop_shard_axis(partition: PartitionSpec, arrays: Any) -> Any:
        return jax.tree.map(lambda array: array[:, 0], arrays) if partition == SHARDED else arrays

    def run_chunk(state: TrainState, batches: Any, step_count: jax.Array) -> Any:
        # Each device sees one shard.
        return run_steps(
            train_step, state, jax.tree.map(drop_shard_axis, spec.batch_specs, batches), step_count
        )

    in_specs = REPLICATED, spec.batch_specs, REPLICATED
    run = jax.vmap(run_chunk, (0, None, None)) if is_stacked else run_chunk
    return backend.jit(
        map_over_shards(run, mesh, in_specs, REPLICATED), spec.has_large_products, donate_argnums=0
    )
