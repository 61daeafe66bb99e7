import random
import runpy
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from aspect_jax import RootedTree
from aspect_jax.config import changed, default_config
from aspect_jax.data.examples import Splits
from aspect_jax.data.rooted.examples import RootedExample, RootedTask
from aspect_jax.errors import InputError
from aspect_jax.inference.storage import load_model, load_rooted_model
from aspect_jax.models import cells
from aspect_jax.models.message_cells import TreeGRU
from aspect_jax.training.loop import create_problem, load_config_splits, train

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
SMALL_MODEL = {"data.vectors": "none", "model.members": 1, "model.embed_dim": 8, "model.hidden_dim": 8}

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


class CustomGRU(TreeGRU):
    pass


class EditedGRU(TreeGRU):
    def combine(self, z, messages, x):
        return jnp.tanh(super().combine(z, messages, x))


def load_config(name, changes):
    return changed(runpy.run_path(EXPERIMENTS / "configs" / name)["get_config"](), SMALL_MODEL | changes)


@pytest.fixture(scope="module")
def pair_config(tmp_path_factory):
    """Pairs whose target is 10 if their roots are the same word, and otherwise -10."""
    directory, rng = tmp_path_factory.mktemp("pairs"), random.Random(0)
    for split, count in {"train": 300, "dev": 40, "test": 40}.items():
        (directory / split).mkdir()
        roots = {side: rng.choices(["hot", "cold"], k=count) for side in "ab"}
        for side, words in roots.items():
            (directory / split / f"{side}.toks").write_text("".join(f"very {word} tea\n" for word in words))
            (directory / split / f"{side}.parents").write_text("2 0 2\n" * count)
        targets = [10 if a == b else -10 for a, b in zip(*roots.values(), strict=True)]
        (directory / split / "sim.txt").write_text("\n".join(map(str, targets)))
    changes = {"data.path": str(directory), "model.cell": "custom_gru", "train.word_learning_rate": 0.1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(cells._CELL_CLASSES, "custom_gru", CustomGRU)
        yield load_config("sick_child_sum.py", changes | {"train.epochs": 6})


@pytest.fixture(scope="module")
def pair_run(pair_config, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    return workdir, train(pair_config, workdir).metrics


def test_regression_learns_and_saved_model_gives_its_scores(pair_config, pair_run):
    workdir, metrics = pair_run
    pairs, targets = zip(*load_config_splits(pair_config).test, strict=True)
    predictions = load_rooted_model(workdir).predict(pairs)
    assert metrics["test"] == pytest.approx(
        {
            "pearson": stats.pearsonr(targets, predictions)[0],
            "spearman": stats.spearmanr(targets, predictions)[0],
            "mse": np.mean((predictions - targets) ** 2),
        }
    )
    assert metrics["test"]["mse"] < 10


def test_resumed_run_equals_uninterrupted_run(pair_config, pair_run, tmp_path):
    train(changed(pair_config, {"train.epochs": 2}), tmp_path)
    assert train(pair_config, tmp_path).metrics["test"] == pair_run[1]["test"]


def test_edited_cell_is_refused(pair_run, monkeypatch):
    monkeypatch.setitem(cells._CELL_CLASSES, "custom_gru", EditedGRU)
    with pytest.raises(InputError, match="equations of cell 'custom_gru' changed"):
        load_rooted_model(pair_run[0])


def test_saved_model_checks_its_inputs(pair_run):
    with pytest.raises(InputError, match="load_rooted_model"):
        load_model(pair_run[0])
    with pytest.raises(InputError, match="tuple of 2 RootedTree"):
        load_rooted_model(pair_run[0]).predict([(RootedTree([-1]),)])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.cell": "tree_lstm"}, "does not fit the task"),
        ({"task": "rating"}, "does not fit the task"),
        ({"train.adversarial": 0.1}, "train.adversarial does not apply"),
        ({"data.trees": "clause"}, "must be one of"),
        ({"data.trees": "constituency"}, r"a\.cparents: cannot be read"),
        ({"task": "classification"}, r"labels\.txt: cannot be read"),
        ({"data.path": "missing"}, "expected a directory"),
    ],
)
def test_invalid_config_is_rejected(pair_config, changes, message):
    with pytest.raises(InputError, match=message):
        train(changed(pair_config, changes))


@pytest.mark.parametrize(
    ("content", "message"), [("1\nlow\n", "sim.txt, line 2"), ("1\n", "40 and 40 trees for 1 ")]
)
def test_invalid_targets_are_rejected(pair_config, tmp_path, content, message):
    directory = shutil.copytree(pair_config.data.path, tmp_path / "data")
    (directory / "dev/sim.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        train(changed(pair_config, {"data.path": str(directory)}))


def test_target_distribution_has_the_target_as_its_mean():
    task = RootedTask("regression", (1.0, 2.0, 3.0, 4.0, 5.0), 1)
    distributions = task.encode_targets([RootedExample((), target) for target in (1, 3.25, 5)])
    np.testing.assert_allclose(distributions[1], [0, 0, 0.75, 0.25, 0])
    np.testing.assert_allclose(task.decode(distributions), [1, 3.25, 5])


def test_ordered_cell_classifies_by_child_order_and_keeps_example_order():
    examples = [RootedExample((RootedTree([-1, 0, 0], [None, *word]),), word) for word in ("ab", "ba") * 20]
    changes = {"task": "classification", "model.cell": "nary_tree_lstm", "model.word_dropout": 0.0}
    model, _ = train(changed(default_config(), SMALL_MODEL | changes), splits=Splits(examples, [], []))
    many_examples = random.Random(0).choices(examples, k=1024)  # Two blocks.
    assert model.predict([trees for trees, _ in many_examples]).tolist() == [
        word for _, word in many_examples
    ]
    with pytest.raises(InputError, match="trained for at most 2"):
        model.predict([(RootedTree([-1, 0, 0, 0]),)])


def test_python_example_loads_syntax_trees():
    splits = runpy.run_path(EXPERIMENTS / "examples/python_functions.py")["load_functions"](("json",))
    assert {(trees[0].tokens[0], target) for trees, target in splits.train} == {("FunctionDef", "json")}


def test_node_without_token_starts_with_zero_input():
    examples = [RootedExample((RootedTree([-1, 0], [None, word]),), word) for word in "ab"]
    config = changed(
        default_config(), SMALL_MODEL | {"task": "classification", "model.cell": "nary_tree_lstm"}
    )
    table = create_problem(config, Splits(examples, [], [])).create_state(config).params["embedding_table"]
    assert table.any(axis=1).tolist() == [False, True, True]
