"""A transformer under the tree, through the one training function."""

import pickle
import shutil

import jax
import numpy as np
import pytest

from aspect_jax import AspectClassifier
from aspect_jax.cli.main import main
from aspect_jax.config import changed
from aspect_jax.data.corpus import load_splits
from aspect_jax.errors import InputError
from aspect_jax.inference.storage import load_model
from aspect_jax.training.checkpoints import CheckpointManager
from aspect_jax.training.loop import create_problem, train
from aspect_jax.training.preset_selection import create_preset_config
from aspect_jax.trees.tree import get_root_mask

SETTINGS = {
    "model.hidden_dim": 4,
    "encoder.learning_rate": 0.02,
    "encoder.dropout": 0.01,
    "model.dropout": 0.0,
    "train.epochs": 10,
    "encoder.tree_learning_rate": 0.02,
    "encoder.negated_ratio": 8.0,
    "encoder.lexicon_count": 10,
}
TEXTS = ["The soup was great, but the waiter was awful.", "Poor bread.", "the host was lovely " * 20]

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


@pytest.fixture(scope="module")
def config(reviews, transformer_directory):
    return create_preset_config(
        None, SETTINGS | {"encoder.name": transformer_directory, "data.path": str(reviews)}
    )


@pytest.fixture(scope="module")
def run(config, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("contextual")
    return workdir, *train(config, workdir)


def test_model_learns_contrast_and_negation(run):
    _, model, metrics = run
    assert metrics["test"]["pair_f1"] > 90
    texts = [TEXTS[0], "The soup was not great."]  # No training text has "not".
    assert model.predict_probabilities(texts).decode_labels().to_label_lists(model.task) == [
        [("food", "positive"), ("service", "negative")],
        [("food", "negative")],
    ]


def test_saved_and_pickled_models_predict_identically(run):
    workdir, model, _ = run
    expected = model.predict_probabilities(TEXTS).joint
    for restored in (load_model(workdir), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(restored.predict_probabilities(TEXTS).joint, expected)


def test_root_node_prediction_equals_text_prediction(run):
    _, model, _ = run
    trees = model.prepare_sentences(TEXTS).trees
    roots = model.dispatch_nodes(trees, get_root_mask(trees))()
    actual = model.decoder.decode_nodes(roots, is_root=True).joint
    np.testing.assert_allclose(actual, model.predict_probabilities(trees).joint, atol=1e-5)


def test_interrupted_run_resumes_to_same_weights(run, config, tmp_path, monkeypatch):
    save = CheckpointManager.save

    def save_and_interrupt(manager, checkpoint):
        save(manager, checkpoint)
        if len(checkpoint.epochs) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(CheckpointManager, "save", save_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path)
    model, metrics = train(config, tmp_path)
    assert [epoch["loss"] for epoch in metrics["epochs"]] == [epoch["loss"] for epoch in run[2]["epochs"]]
    jax.tree.map(np.testing.assert_array_equal, model.weights, run[1].weights)


def test_commands_use_transformer_model(run, reviews, transformer_directory, tmp_path, capsys):
    workdir = shutil.copytree(run[0], tmp_path / "run")
    flags = [f"--set={name}={value}" for name, value in SETTINGS.items()]
    flags += [f"--encoder={transformer_directory}", f"--workdir={workdir}", "--no-baselines", "--no-refit"]
    main(["train", str(reviews), f"--out={tmp_path / 'model'}", "--preset=accurate", *flags])
    assert "Resuming after epoch" in capsys.readouterr().err
    main(["explain", str(tmp_path / "model"), "Poor bread."])
    assert "food: negative" in capsys.readouterr().out


def test_estimator_restores_encoder_arguments(run, transformer_directory):
    estimator = AspectClassifier.load(run[0])
    assert (estimator.encoder, estimator.vectors, estimator.settings) == (
        transformer_directory,
        None,
        SETTINGS,
    )


def test_static_field_with_encoder_is_rejected(config):
    with pytest.raises(InputError, match=r"train\.l2 does not apply with encoder\.name"):
        train(changed(config, {"train.l2": 0.5}))


@pytest.mark.parametrize("supervision", ["root", "replicate"])
def test_epoch_covers_each_tree_once_with_little_padding(config, reviews, supervision):
    splits = load_splits(str(reviews))
    splits.train[0] = splits.train[0]._replace(text="the soup was good. " * 200)
    trainer = create_problem(
        changed(config, {"supervision": supervision, "encoder.min_epoch_steps": 0}), splits
    ).trainer
    chunks = list(trainer.sampler.iterate_chunks(1))
    batches = [jax.tree.map(lambda array, count=count: array[:count], arrays) for count, arrays in chunks]
    window_ids = np.concatenate([batch.rows.window_ids[batch.rows.positions == 1] for batch in batches])
    assert sorted(window_ids) == list(range(len(window_ids)))
    assert len(window_ids) >= len(trainer.data.windows.lengths)
    row_counts = sorted({batch.rows.positions.shape[2] for batch in batches})
    assert len(row_counts) == 2  # The long text has a shape of its own.
    common = [batch.rows.window_ids for batch in batches if batch.rows.positions.shape[2] == row_counts[0]]
    assert (np.concatenate(common) >= 0).mean() > 0.85


def test_small_set_is_repeated_with_its_targets(config, reviews):
    splits = load_splits(str(reviews))
    trainer = create_problem(config, splits._replace(train=splits.train[:50])).trainer
    targets = np.concatenate(
        [
            batches.targets[:step_count][batches.trees.tree_mask[:step_count]]
            for step_count, batches in trainer.sampler.iterate_chunks(config.train.epochs)
        ]
    )
    assert sorted(targets.tolist()) == sorted(6 * trainer.data.targets.tolist())


@pytest.mark.parametrize(
    ("epoch_count", "epoch", "is_augmented"), [(2, 1, True), (2, 2, False), (1, 1, True)]
)
def test_last_of_several_epochs_has_only_real_examples(config, epoch_count, epoch, is_augmented):
    trainer = create_problem(
        changed(config, {"train.epochs": epoch_count, "encoder.min_epoch_steps": 0})
    ).trainer
    chunks = trainer.sampler.iterate_chunks(epoch)
    tree_count = sum(batches.trees.tree_mask[:step_count].sum() for step_count, batches in chunks)
    assert (tree_count > len(trainer.data.trees)) == is_augmented
