import pytest

from aspect_jax.config import few_labels_config
from aspect_jax.data.examples import Example, Label, Splits
from aspect_jax.report.plots import label_count_curves
from aspect_jax.studies import label_counts
from aspect_jax.studies.label_counts import METHOD_TITLES, LabelCountStudy, create_label_count_table
from aspect_jax.training.loop import TrainingResult

EXAMPLES = [Example(f"Room {index} was fine.", (Label("room", "positive"),)) for index in range(30)]


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Its "model" is the training set, which scores its size plus the seed."""
    monkeypatch.setattr(
        label_counts, "train", lambda config, splits: TrainingResult((splits.train, config.seed), {})
    )
    monkeypatch.setattr(
        label_counts, "evaluate", lambda model, _: {"pair_f1": 1.0 * len(model[0]) + model[1]}
    )
    return LabelCountStudy(few_labels_config(), Splits(EXAMPLES, [], []), {}, [20, 5], tmp_path)


def test_table_and_plot_show_mean_over_saved_seeds(study):
    for seed in (0, 2):
        study.run_method("labels", seed)
    curves = study.read_curves()
    assert [row["pair_f1"].values for row in create_label_count_table(curves).rows.values()] == [
        [5, 7],
        [20, 22],
    ]
    assert label_count_curves(curves).axes[0].lines[0].get_xydata().tolist() == [[5, 6], [20, 21]]


def test_peer_gets_same_draws_and_runs_once(study, monkeypatch):
    draws = []

    def record_draw(examples):
        draws.append(examples)
        return {"pair_f1": 1.0}

    monkeypatch.setattr(label_counts, "evaluate", lambda model, _: record_draw(model[0]))
    study.run_method("labels", 3)
    for _ in range(2):
        study.run_peer("setfit", 3, lambda encoder, splits, seed: record_draw(splits.train))
    assert draws[:2] == draws[2:]
    assert draws[1] != EXAMPLES[:5]
    assert list(study.read_curves()) == [METHOD_TITLES["labels"], METHOD_TITLES["setfit"]]
