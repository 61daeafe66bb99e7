"""Checks that two devices give one device's gradients and predictions. A test runs it in a subprocess."""

import sys

import jax
import numpy as np

from aspect_jax.config import accurate_config, changed
from aspect_jax.contextual.pretrained import load_transformer
from aspect_jax.data.examples import Example, Label
from aspect_jax.training.contextual_trainer import ContextualTrainer
from aspect_jax.training.preparation import prepare_training
from aspect_jax.training.token_sampler import TokenChunk
from aspect_jax.trees.clauses import build_clause_tree


def main():
    assert jax.device_count() == 2
    changes = {"encoder.name": sys.argv[1], "model.cell": "rnn", "model.hidden_dim": 2}
    config = changed(accurate_config(), changes)
    examples = [Example("good soup " * (1 + index), (Label(None, str(index % 2)),)) for index in range(5)]
    setup = prepare_training(config, examples)
    trees = [build_clause_tree(example.text) for example in examples]
    single = ContextualTrainer(setup.classifier, load_transformer(sys.argv[1]), examples, trees, config)
    initial_state, results = setup.create_state(config), []
    for trainer, shards in ((setup.trainer, [[0, 4], [1, 2, 3]]), (single, [[0, 1, 2, 3, 4]])):
        batches = jax.tree.map(lambda array: array[None], trainer.sampler.build_batch(trainer.data, shards))
        run_chunk, arguments = trainer.prepare_call(TokenChunk(1, batches))
        state, metrics = run_chunk(trainer.transfer_state(initial_state), *arguments)
        results.append((state.optimizer_state, metrics))  # Adam's first moments are the scaled gradients.
    jax.tree.map(lambda *arrays: np.testing.assert_allclose(*arrays, rtol=1e-3, atol=1e-7), *results)

    model = setup.create_model(initial_state.params)
    actual = model.predict_nodes(trees * 300)[1]
    expected = np.tile(model.predict_nodes(trees)[1], (300, 1))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


if __name__ == "__main__":
    main()
