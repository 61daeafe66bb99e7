"""The time and memory for each node of chains, stars and random trees, as they grow."""

import random
from functools import partial

import jax
import numpy as np
from benchmarks.measure import create_left_branching_tree, measure_seconds

from aspect_jax import RootedTree, TreeEncoder, batch_trees, get_compiler_options
from aspect_jax.config import changed, default_config
from aspect_jax.data.examples import Example, Label
from aspect_jax.studies.results import Results
from aspect_jax.studies.timing import create_epoch_runner
from aspect_jax.studies.workloads import CHILD_SUM_WORKLOAD
from aspect_jax.training.preparation import prepare_training

_NODE_COUNTS = (500, 5_000, 50_000)  # A batch of SICK has about 500 nodes.
_CHAIN_LENGTHS = (2_000, 6_000, 20_000)
_PARENT_SAMPLERS = {
    "chain": lambda node: node - 1,
    "star": lambda node: 0,
    "random": random.Random(0).randrange,
}


def create_tables() -> dict[str, Results]:
    """Measures `batch_trees` and the gradient of a Child-Sum `TreeEncoder`, on one tree of each shape."""
    workload, results = CHILD_SUM_WORKLOAD, Results("One tree, for each node")
    encoder = TreeEncoder(workload.cell, workload.hidden_dim)

    def compute_loss(variables: dict, inputs: jax.Array, batch: object) -> jax.Array:
        return encoder.apply(variables, inputs, batch).roots.sum()

    compute_gradients = jax.jit(jax.grad(compute_loss), compiler_options=get_compiler_options())
    for shape, sample_parent in _PARENT_SAMPLERS.items():
        for node_count in _NODE_COUNTS:
            trees = [RootedTree([-1, *map(sample_parent, range(1, node_count))])]
            inputs = jax.device_put(np.ones((1, node_count, workload.embed_dim), np.float32))
            batch = batch_trees(trees)
            variables = jax.jit(encoder.init)(jax.random.key(0), inputs, batch)
            program = compute_gradients.lower(variables, inputs, batch).compile()
            functions = {
                "batching, µs": lambda trees=trees: batch_trees(trees),
                "gradient, µs": lambda run=program, arguments=(variables, inputs, batch): (
                    jax.block_until_ready(run(*arguments))
                ),
            }
            row = f"{shape} of {node_count:,}"
            for column, function in functions.items():
                results.add(row, column, [1e6 * measure_seconds(function) / node_count])
            results.add(row, "memory, kB", [program.memory_analysis().temp_size_in_bytes / 1e3 / node_count])
    return {"scaling": results, "binary_chains": _measure_binary_chains()}


def _measure_binary_chains() -> Results:
    """Times a Tree-LSTM on one left-branching `Tree`, including its scheduling."""
    config, results = default_config(), Results("One binary chain, µs for each word")
    for word_count in _CHAIN_LENGTHS:
        chain = create_left_branching_tree([f"w{index % 1000}" for index in range(word_count)])
        examples = [Example("", (Label(None, rating),), chain) for rating in "01"]
        setup = prepare_training(changed(config, {"train.batch_size": 1}), examples)
        model = setup.create_model(setup.create_state(config).params)
        seconds = {
            "prediction": measure_seconds(partial(model.predict_probabilities, [chain]), repeat_count=9),
            "training": measure_seconds(create_epoch_runner(setup, config)) / len(examples),
        }
        for column, duration in seconds.items():
            results.add(f"{word_count:,} words", column, [1e6 * duration / word_count])
    return results
