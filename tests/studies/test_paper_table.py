import pytest

from aspect_jax.config import MODELS, changed, default_config, paper_config
from aspect_jax.data.corpus import load_splits
from aspect_jax.data.examples import Example, Label
from aspect_jax.data.tasks import Task
from aspect_jax.report.plots import learning_curves
from aspect_jax.studies.paper_table import compute_max_accuracy, get_task_names, paper_table

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


def test_paper_table_trains_each_preset_in_its_released_directory(mock_training, treebank, tmp_path):
    configs = mock_training()
    paper_table(treebank, tmp_path, seeds=1)
    changes = {"data.path": str(treebank), "task": "rating"}
    assert configs == {
        tmp_path / "runs" / directory / label.replace(" ", "-") / "rating/seed-0": changed(preset, changes)
        for model, label in MODELS.items()
        for directory, preset in (
            ("the-paper-s-settings", paper_config(model, "rating")),
            ("our-settings", default_config(model)),
        )
    }


def test_paper_table_has_a_column_per_task_and_an_upper_bound(mock_training, reviews, tmp_path):
    mock_training(lambda config: 60.0 if config.model.init == "paper" else 70.0)
    rows = paper_table(reviews, tmp_path, seeds=1).results.rows
    assert len(rows) == 2 + 8 + 1
    for label, expected in (("RNTN, paper settings", 59.0), ("Tree-LSTM, tuned settings", 69.0)):
        means = {task: entry.mean for task, entry in rows[label].items()}
        assert means == dict.fromkeys(["aspect", "rating", "pair", "multi"], expected)
    assert list(rows["Accuracy upper bound (one label per text)"]) == ["aspect", "rating", "pair"]


@pytest.mark.parametrize(
    ("cell", "label", "hidden_dim"), [("rntn", "RNTN", 30), ("routed_tree_lstm", "routed_tree_lstm", 50)]
)
def test_paper_table_cell_override_selects_one_cell(
    mock_training, treebank, tmp_path, cell, label, hidden_dim
):
    configs = mock_training()
    results, _ = paper_table(treebank, tmp_path, 1, {"model.cell": cell})
    assert list(results.rows)[2:] == [f"{label}, paper settings", f"{label}, tuned settings"]
    assert [(config.model.cell, config.model.hidden_dim) for config in configs.values()] == [
        (cell, hidden_dim)
    ] * 2


def test_paper_table_notes_diverged_seeds(mock_training, treebank, tmp_path):
    mock_training(lambda config: None if config.model.init == "paper" or config.seed else 50.0)
    results, runs = paper_table(treebank, tmp_path, 2, {"model.cell": "rnn"})
    assert "RNN, paper settings, rating: 2 of 2 seeds diverged" in str(results)
    assert "RNN, tuned settings, rating: 1 of 2 seeds diverged" in str(results)
    assert [list(axes.lines[0].get_ydata()) for axes in learning_curves(runs).axes] == [[], [50.0]]


@pytest.mark.parametrize(
    ("corpus", "expected"), [("reviews", ["aspect", "rating", "pair", "multi"]), ("treebank", ["rating"])]
)
def test_get_task_names_follows_labels(request, corpus, expected):
    assert get_task_names(default_config(), load_splits(request.getfixturevalue(corpus))) == expected


def test_compute_max_accuracy_counts_most_frequent_label():
    example = Example("text", (Label("a", "1"), Label("b", "1"), Label("c", "2")))
    assert compute_max_accuracy(Task("rating", (), ("1", "2")), [example]) == pytest.approx(200 / 3)
