import pytest

from aspect_jax.config import changed
from aspect_jax.errors import InputError
from aspect_jax.studies.sweeps import create_axis, get_paper_axes, run_sweep

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


def test_run_sweep_ranks_on_dev_and_reports_one_test_score(mock_training, config, tmp_path):
    configs = mock_training(lambda config: config.model.hidden_dim + config.train.epochs + config.seed)
    axes = [create_axis("model.hidden_dim", [10, 20]), create_axis("train.epochs", [2, 1])]
    results = run_sweep(config, axes, tmp_path, seed_count=2)
    assert [(label, *map(str, row.values())) for label, row in results.rows.items()] == [
        ("model.hidden_dim=20 train.epochs=2", "22.5 ± 0.7", "21.5 ± 0.7"),
        ("model.hidden_dim=20 train.epochs=1", "21.5 ± 0.7"),
        ("model.hidden_dim=10 train.epochs=2", "12.5 ± 0.7"),
        ("model.hidden_dim=10 train.epochs=1", "11.5 ± 0.7"),
    ]
    assert not results.notes
    assert tmp_path / "runs/model.hidden_dim=10-train.epochs=2/seed-1" in configs


def test_run_sweep_ranks_settings_with_diverged_seeds_last(mock_training, config, tmp_path):
    scores = {1: [None, None, None], 2: [60.0, None, None], 3: [59.0, 59.0, 59.0]}
    mock_training(lambda config: scores[config.train.epochs][config.seed])
    results = run_sweep(config, [create_axis("train.epochs", list(scores))], tmp_path, seed_count=3)
    assert [(label, *map(str, row.values())) for label, row in results.rows.items()] == [
        ("train.epochs=3", "59.0 ± 0.0", "58.0 ± 0.0"),
        ("train.epochs=2", "60.0"),
        ("train.epochs=1", "NaN"),
    ]
    assert "train.epochs=2: 2 of 3 seeds diverged" in str(results)
    assert "train.epochs=1: 3 of 3 seeds diverged" in str(results)


def test_run_sweep_rejects_several_tasks(mock_training, config, tmp_path):
    mock_training()
    with pytest.raises(InputError, match="across the tasks"):
        run_sweep(config, [create_axis("task", ["aspect", "rating"])], tmp_path)


def test_run_sweep_rejects_empty_splits(config, tmp_path):
    (tmp_path / "one.txt").write_text("(1 (2 a) (3 b))\n")
    with pytest.raises(InputError, match="a study needs train, dev and test"):
        run_sweep(changed(config, {"data.path": str(tmp_path / "one.txt")}), [], tmp_path)


@pytest.mark.parametrize(
    ("axis_name", "point"),
    [
        ("sizes", {"model.embed_dim": 100, "model.hidden_dim": 50}),
        ("dropout", {"model.dropout": 0.0, "model.node_dropout": 0.3}),
    ],
)
def test_get_paper_axes_includes_tree_lstm_variants(axis_name, point):
    assert point in get_paper_axes("tree_lstm")[axis_name]
