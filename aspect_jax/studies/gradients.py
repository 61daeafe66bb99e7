"""Tests the vanishing-gradient claim: gradient norms by depth, saturated units, and an ablation."""

import functools
import logging
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from aspect_jax.config import MODELS, changed, default_config, get_read_options, paper_config
from aspect_jax.data.corpus import load_splits
from aspect_jax.engine.sampler import ChunkBuilder
from aspect_jax.engine.scan import gather_rows
from aspect_jax.engine.schedule import PADDING
from aspect_jax.errors import InputError
from aspect_jax.inference.classifier import Classifier, MemberParams, Weights
from aspect_jax.models.cells import State
from aspect_jax.models.tensor import LowRankTensor
from aspect_jax.optim.step import TrainState
from aspect_jax.studies.presets import (
    PAPER_SETTINGS,
    TUNED_SETTINGS,
    Changes,
    StudiedCell,
    describe_cell,
    select_cells,
)
from aspect_jax.studies.variants import Variant
from aspect_jax.training.losses import ClassificationLoss, TrainingBatch
from aspect_jax.training.metrics import GradientProbe
from aspect_jax.training.preparation import TrainingSetup, check_training_config, prepare_training
from aspect_jax.training.trainer import BaseTrainer

logger = logging.getLogger(__name__)

_PROBE_TREE_COUNT = 500
_EARLY_PROBE_STEPS = (0, 1, 2, 3, 5, 10, 20)
_MIN_NODES_PER_DEPTH = 20
_ROW_WIDTH = 64
_SATURATION_THRESHOLD = np.arctanh(0.99)  # Beyond this, tanh has under 2% of its maximum slope.


def select_ablated_cell(overrides: Changes) -> StudiedCell:
    """Returns the cell that `overrides` sets as `model.cell` or, if it sets none, RNTN."""
    return describe_cell(overrides.get("model.cell", "rntn"))


def create_ablation(config: ConfigDict) -> list[Variant]:
    """Returns `config`, two remedies for vanishing gradients, and five ways to take smaller steps."""
    reduced_rate, tensor_rate_factor = config.train.learning_rate / 10, config.train.tensor_rate_factor
    return [
        Variant(PAPER_SETTINGS, "the-paper-s-settings", {}),
        Variant("label replication", "label-replication", {"supervision": "replicate"}),
        Variant("default initialization", "our-starting-values", {"model.init": "default"}),
        Variant(
            "learning rate ÷ 10, except for V",
            "every-rate-but-V-s-10",
            {
                "train.learning_rate": reduced_rate,
                "train.word_learning_rate": config.train.word_learning_rate / 10,
                "train.tensor_rate_factor": tensor_rate_factor * 10,
            },
        ),
        Variant(
            "learning rate ÷ 10, only for V",
            "V-s-rate-alone-10",
            {"train.tensor_rate_factor": tensor_rate_factor / 10},
        ),
        Variant("V frozen", "V-fixed-at-its-start", {"train.tensor_rate_factor": 0.0}),
        Variant(
            "learning rate ÷ 10, except for embeddings",
            "the-weights-rate-10",
            {"train.learning_rate": reduced_rate},
        ),
        Variant(
            "AdaGrad initial accumulator 0.1",
            "AdaGrad-s-accumulator-from-0.1",
            {"train.initial_accumulator": 0.1},
        ),
    ]


def probe_models(data: str, task: str, overrides: Changes | None = None) -> dict[str, list[GradientProbe]]:
    """Probes the four cells with the paper's settings, and RNTN with tuned settings.

    Args:
        data: The value of `data.path`.
        task: "aspect", "rating" or "pair".
        overrides: Config values for every run. `model.cell` selects one cell, which may be a custom one,
            to probe with both settings.

    Returns:
        The result of `probe_training` for each run, by label.
    """
    changes = {"task": task, **(overrides or {}), "data.path": str(data)}
    configs = {cell.label: paper_config(cell.preset, task) for cell in select_cells(changes)}
    ablated = select_ablated_cell(changes)
    configs[f"{ablated.label}, {TUNED_SETTINGS}"] = changed(
        default_config(ablated.preset), {"train.epochs": configs[ablated.label].train.epochs}
    )
    return {label: probe_training(changed(config, changes)) for label, config in configs.items()}


def probe_training(config: ConfigDict) -> list[GradientProbe]:
    """Trains, and measures gradients and saturation on a fixed sample of the training trees.

    Args:
        config: The config to train.

    Returns:
        Probes at step 0, after a few early steps and after each epoch, until training diverges.
        `saturated` is NaN unless the cell is one of the paper's four, whose activations are known.
    """
    check_training_config(config)
    if config.encoder.name:
        raise InputError("The gradient probe needs static word vectors, so encoder.name must be empty.")
    setup = prepare_training(config, load_splits(config.data.path, get_read_options(config)).train)
    prober = _GradientProber(setup.trainer)
    probes: list[GradientProbe] = []
    for state in _iterate_training_states(setup, config):
        probe = prober.measure(state)
        if probes and not np.isfinite(probe.norms).all():
            logger.warning(
                "Cell %r diverged by step %d; its probes end there.", config.model.cell, probe.step
            )
            break
        probes.append(probe)
    return probes


def _iterate_training_states(setup: TrainingSetup, config: ConfigDict) -> Iterator[TrainState]:
    """Yields the state at each probed step. A state is valid only until the next one is requested."""
    trainer, initial_state, epoch_count = setup.trainer, setup.create_state(config), config.train.epochs
    chunk = next(trainer.sampler.iterate_chunks(1))
    for step_count in _EARLY_PROBE_STEPS:
        if step_count < chunk.step_count:
            run_chunk, arguments = trainer.prepare_call(chunk._replace(step_count=step_count))
            yield run_chunk(trainer.transfer_state(initial_state), *arguments)[0]
    state = trainer.transfer_state(initial_state)
    for epoch in range(1, epoch_count + 1):
        state, _ = trainer.train_epoch(state, epoch)
        yield state


class _GradientProber:
    """Measures the first ensemble member on one fixed batch, without dropout."""

    def __init__(self, trainer: BaseTrainer):
        data, self._loss = trainer.data, trainer.loss
        tree_indices = np.random.default_rng(0).permutation(len(data.trees))[None, None, :_PROBE_TREE_COUNT]
        builder = ChunkBuilder(data.trees, data.token_ids, tree_indices, _ROW_WIDTH)
        chunk = builder.build_chunk(builder.compute_required_sizes()[0], start=0, stop=1, length=1)
        trees, targets = jax.tree.map(lambda array: array[0, 0], (chunk.trees, data.gather_targets(chunk)))
        self._batch = TrainingBatch(chunk.token_ids[0], trees, targets)
        self._node_mask = trees.node_ids != PADDING
        self._depths = data.trees.compute_node_depths()[trees.node_ids[self._node_mask]]

    def measure(self, state: TrainState) -> GradientProbe:
        norms, saturated = _compute_statistics(self._loss, state.params, self._batch)
        norms = np.asarray(norms)[self._node_mask]
        max_depth = np.flatnonzero(np.bincount(self._depths) >= _MIN_NODES_PER_DEPTH).max(initial=0)
        by_depth = [norms[self._depths == depth] for depth in range(max_depth + 1)]
        means, medians = (np.array(list(map(statistic, by_depth))) for statistic in (np.mean, np.median))
        return GradientProbe(int(state.step), means, medians, float(saturated))


@functools.partial(jax.jit, static_argnums=0)
def _compute_statistics(
    loss: ClassificationLoss, weights: Weights, batch: TrainingBatch
) -> tuple[jax.Array, jax.Array]:
    """Returns the norm, [slots], of the loss gradient at each node's state, and the saturated fraction."""
    classifier, params = loss.classifier, weights["members"][0]
    embeddings = weights["embedding_table"][batch.token_ids]
    leaf_states = classifier.compute_leaf_states(params, embeddings, batch.token_ids, batch.trees)
    states = classifier.compute_node_states(params, leaf_states, batch.trees)
    cotangents = jax.grad(
        lambda zeros: loss.compute_member_loss(params, embeddings, batch, None, zeros), allow_int=True
    )(jax.tree.map(jnp.zeros_like, states))
    # A custom cell's state may have integer arrays, which have no gradient, and arrays of any rank.
    columns = [
        array.reshape(len(array), -1)
        for array in jax.tree.leaves(cotangents)
        if array.dtype != jax.dtypes.float0
    ]
    norms = jnp.linalg.norm(jnp.hstack(columns), axis=1)
    if classifier.has_custom_cell or classifier.cell not in MODELS:
        return norms, jnp.array(jnp.nan)
    return norms, jnp.mean(_is_saturated(classifier, params, gather_rows(states, batch.trees.children)))


def _is_saturated(classifier: Classifier, params: MemberParams, children: State) -> jax.Array:
    """Returns [nodes, units]: whether each activation of one of the four cells is in its flat region."""
    z: Any = classifier.encoder.apply(
        {"params": params}, children, classifier.embed_dim, method="compute_products"
    )
    if classifier.cell == "rnn":
        return z <= 0
    has_tensor = "tensor" in params["cell"]
    linear, bilinear = z if has_tensor else (z, jnp.zeros(()))
    if has_tensor and classifier.tensor_rank:
        tensor = LowRankTensor(classifier.hidden_dim, classifier.tensor_rank)
        bilinear = jax.vmap(tensor.bind({"params": params["cell"]["tensor"]}).combine)(bilinear)
    if classifier.cell == "rntn":
        return abs(linear + bilinear) > _SATURATION_THRESHOLD
    gates, candidate = jnp.split(linear, [4 * classifier.hidden_dim], axis=1)
    # sigmoid(x) = (1 + tanh(x / 2)) / 2
    return abs(jnp.hstack([gates / 2, candidate + bilinear])) > _SATURATION_THRESHOLD
