"""The benchmarks of aspect_jax. Shuffling and scheduling are timed with the rest."""

import functools
from collections.abc import Callable
from itertools import batched

import flax.linen as nn
import jax
import numpy as np
import optax
from benchmarks.implementations import (
    BY_LEVEL_TRAINING,
    CLASS_COUNT,
    PREDICTION,
    TRAINING,
    USER_LOOP,
    register_benchmark,
)

from aspect_jax import Tree, TreeBatch, TreeEncoder, batch_trees, compute_padding
from aspect_jax.config import changed
from aspect_jax.data.examples import Example, Splits
from aspect_jax.data.rooted.examples import REGRESSION
from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.engine.backend import is_accelerator
from aspect_jax.engine.schedule import BY_LEVEL
from aspect_jax.studies.timing import create_epoch_runner, create_workload_config
from aspect_jax.studies.workloads import CHILD_SUM_WORKLOAD, Workload
from aspect_jax.training.preparation import prepare_training
from aspect_jax.training.rooted_problem import RootedProblem

_USER_LOOP_WORKLOAD = "Tree-LSTM"
_SUBSET_TREE_COUNT = 1000


def register_jax_benchmarks(workload: Workload, examples: list[Example]) -> None:
    """Registers a training epoch and prediction on all of `examples`, and the variants that apply."""
    jax.config.update("jax_default_matmul_precision", "highest")  # Full float32, as PyTorch uses on a GPU.
    if workload == CHILD_SUM_WORKLOAD:
        _register_pair_benchmarks(workload, examples)
        return
    config, trees = create_workload_config(workload), [example.tree for example in examples]
    setup = prepare_training(config, examples)
    register_benchmark(TRAINING, len(trees), create_epoch_runner(setup, config))
    model = setup.create_model(setup.create_state(config).params)
    register_benchmark(
        PREDICTION, len(trees), lambda: model.predictor.predict_roots(model.iterate_batches(trees))
    )
    if not is_accelerator():  # There it is the default.
        subset = examples[:_SUBSET_TREE_COUNT]
        by_level = prepare_training(changed(config, {"train.row_width": BY_LEVEL}), subset)
        register_benchmark(BY_LEVEL_TRAINING, len(subset), create_epoch_runner(by_level, config))
    if workload.name == _USER_LOOP_WORKLOAD:
        register_benchmark(USER_LOOP, len(trees), _create_user_loop(workload, trees))


def _register_pair_benchmarks(workload: Workload, examples: list) -> None:
    config = changed(create_workload_config(workload), {"task": REGRESSION})
    problem, pairs = RootedProblem(config, Splits(examples, [], [])), [example.trees for example in examples]
    register_benchmark(TRAINING, len(pairs), create_epoch_runner(problem, config))
    model = problem.create_model(problem.create_state(config).params)
    register_benchmark(PREDICTION, len(pairs), lambda: model.predict(pairs))


def _create_user_loop(workload: Workload, trees: list[Tree]) -> Callable[[], None]:
    """Returns an epoch written with the public API: no compiler options, and dense AdaGrad on the table."""
    vocabulary = Vocabulary.fit(trees)
    examples = [(tree, vocabulary.encode([tree])[0]) for tree in trees]
    padding = compute_padding(trees, workload.batch_size)

    class Model(nn.Module):
        @nn.compact
        def __call__(self, token_ids: jax.Array, batch: TreeBatch) -> jax.Array:
            inputs = nn.Embed(len(vocabulary), workload.embed_dim)(token_ids)
            return nn.Dense(CLASS_COUNT)(TreeEncoder(workload.cell, workload.hidden_dim)(inputs, batch).roots)

    def collate(chunk: tuple) -> tuple[np.ndarray, TreeBatch, np.ndarray]:
        batch = batch_trees([tree for tree, _ in chunk], padding)
        token_ids, labels = np.zeros(batch.word_mask.shape, np.int32), np.zeros(padding.tree_count, np.int32)
        token_ids[batch.word_mask] = np.concatenate([ids for _, ids in chunk])
        labels[batch.tree_mask] = [tree.labels[-1] for tree, _ in chunk]
        return token_ids, batch, labels

    model, optimizer = Model(), optax.adagrad(0.05)

    @functools.partial(jax.jit, donate_argnums=0)
    def train_step(state: tuple, token_ids: jax.Array, batch: TreeBatch, labels: jax.Array) -> tuple:
        def compute_loss(variables: dict) -> jax.Array:
            logits = model.apply(variables, token_ids, batch)
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(where=batch.tree_mask)

        variables, optimizer_state = state
        updates, optimizer_state = optimizer.update(jax.grad(compute_loss)(variables), optimizer_state)
        return optax.apply_updates(variables, updates), optimizer_state

    variables = jax.jit(model.init)(jax.random.key(0), *collate(examples[:1])[:2])
    state, rng = (variables, optimizer.init(variables)), np.random.default_rng(0)

    def run_epoch() -> None:
        nonlocal state
        rng.shuffle(examples)
        for chunk in batched(examples, workload.batch_size):
            state = train_step(state, *collate(chunk))
        jax.block_until_ready(state)

    return run_epoch
