import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reference

from aspect_jax.config import changed, default_config
from aspect_jax.data.tasks import Task
from aspect_jax.engine.forest import pack_trees
from aspect_jax.inference.classifier import Classifier
from aspect_jax.models.tensor import unpack
from aspect_jax.training.supervision import TrainingSet
from aspect_jax.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


def create_trainer_and_state(trees, cell="rntn", seed=0, **settings):
    targets = np.array([[tree.labels[-1]] for tree in trees], np.int16)
    data = TrainingSet(pack_trees(trees), reference.get_token_ids(trees), targets, every_node=False)
    config = changed(default_config(), {f"train.{name}": value for name, value in settings.items()})
    classifier = Classifier(Task("rating", (), ("0", "1", "2")), cell, embed_dim=3, hidden_dim=3)
    trainer = Trainer(classifier, data, config.train, seed)
    embedding_table = np.random.default_rng(0).standard_normal((20, 3), np.float32)
    return trainer, trainer.create_state(embedding_table, changed(config, {"seed": seed}))


def compute_reference_loss(cell, weights, tree):
    states = reference.compute_states(reference.EQUATIONS[cell], weights["cell"], weights["embeddings"], tree)
    logits = reference.apply_dense(weights["head"], states[-1][0])
    return reference.compute_node_loss("cross_entropy", logits, tree.labels[-1])


def to_reference_weights(state):
    (params,) = state.params["members"]
    cell = dict(params["cell"])
    if "tensor" in cell:
        cell["V"] = unpack(cell.pop("tensor")["triangle"])
    return {"cell": cell, "head": params["head"]["linear"], "embeddings": state.params["embedding_table"]}


@pytest.mark.usefixtures("strict_numerics")
def test_train_epoch_matches_dense_adagrad_on_unpacked_tensor():
    trees, l2 = reference.create_mixed_trees(seed=2), 0.3
    trainer, initial = create_trainer_and_state(
        trees, batch_size=3, tensor_rate_factor=1.0, learning_rate=0.05, word_learning_rate=0.05, l2=l2
    )

    def compute_loss(weights, batch):
        matrices = weights["cell"]["V"], weights["cell"]["compose"]["kernel"], weights["head"]["kernel"]
        penalty = l2 / 2 * sum(jnp.sum(matrix**2) for matrix in matrices)
        return (penalty + sum(compute_reference_loss("rntn", weights, tree) for tree in batch)) / len(batch)

    optimizer = optax.adagrad(0.05, initial_accumulator_value=1e-8, eps=0.0)
    expected = jax.device_put(to_reference_weights(initial))
    optimizer_state, state = optimizer.init(expected), trainer.transfer_state(initial)
    for epoch in range(2):
        state, _ = trainer.train_epoch(state, epoch)
        for indices in trainer.sampler.sample_tree_indices(epoch):
            gradients = jax.grad(compute_loss)(expected, [trees[index] for index in indices if index >= 0])
            updates, optimizer_state = jax.jit(optimizer.update)(gradients, optimizer_state)
            expected = jax.jit(optax.apply_updates)(expected, updates)

    chex.assert_trees_all_close(to_reference_weights(state), expected, atol=2e-5)
    table, initial_table = np.asarray(state.params["embedding_table"]), initial.params["embedding_table"]
    np.testing.assert_array_equal(table[12:], initial_table[12:])  # No tree uses these rows.
    assert not np.allclose(table[:12], initial_table[:12], atol=0.01)


@pytest.mark.usefixtures("strict_numerics")
def test_train_epoch_adversarial_loss_uses_perturbed_embeddings():
    trees = reference.create_mixed_trees(seed=2)
    trainer, initial = create_trainer_and_state(trees, adversarial=0.5)
    weights = jax.device_put(to_reference_weights(initial))

    def compute_loss(embeddings):
        return sum(
            compute_reference_loss("rntn", weights | {"embeddings": embeddings}, tree) for tree in trees
        )

    unperturbed_loss, gradients = jax.value_and_grad(compute_loss)(weights["embeddings"])
    directions = gradients / (np.linalg.norm(gradients, axis=1, keepdims=True) + 1e-12)
    expected = compute_loss(weights["embeddings"] + 0.5 * directions)
    assert expected > unperturbed_loss + 1e-3
    _, mean_loss = trainer.train_epoch(trainer.transfer_state(initial), 1)
    assert len(trees) * mean_loss == pytest.approx(float(expected), abs=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"learning_rate": 0.01},
        {"word_learning_rate": 0.01},
        {"tensor_rate_factor": 0.1},
        {"l2": 0.5},
        {"prior": 2.5},
        {"initial_accumulator": 0.1},
        {"seed": 1},
    ],
    ids=lambda changes: next(iter(changes), "later_epochs"),
)
def test_train_epoch_does_not_recompile(changes, caplog):
    rng = np.random.default_rng(0)
    trees = [reference.create_random_tree(rng, size) for size in rng.integers(1, 40, size=300)]

    def run_epochs(epoch_count, **settings):
        trainer, initial = create_trainer_and_state(trees, **settings)
        state, losses = trainer.transfer_state(initial), []
        for epoch in range(epoch_count):
            state, loss = trainer.train_epoch(state, epoch)
            losses.append(loss)
        assert int(state.step) == 15 * epoch_count
        return losses

    (default_loss,) = run_epochs(1)
    with jax.log_compiles():
        losses = run_epochs(1 if changes else 30, **changes)
        assert not caplog.records
        jax.jit(lambda: 0)()
        assert caplog.records, "Compilation is not logged, so the assertion above is vacuous."
    assert (losses[0] != default_loss) == bool(changes)


def test_outlier_tree_does_not_change_row_width():
    rng = np.random.default_rng(0)
    trees = [reference.create_random_tree(rng, 8) for _ in range(100)]
    row_widths = [
        next(create_trainer_and_state(dataset)[0].sampler.iterate_chunks(1)).trees.row_width
        for dataset in (trees, [*trees, reference.create_random_tree(rng, 3000)])
    ]
    assert row_widths[0] == row_widths[1]
