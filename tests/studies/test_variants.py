import pytest

from aspect_jax.config import changed, paper_config
from aspect_jax.studies.gradients import create_ablation
from aspect_jax.studies.variants import VARIANTS, compare_variants

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


@pytest.mark.parametrize(
    ("changes", "omitted_labels", "reason"),
    [
        ({"model.cell": "rntn"}, [], ""),
        ({}, ["low-rank tensor, rank 8", "tensor dropout 0.5"], "cell 'rnn' has no tensor"),
        (
            {"model.cell": "rntn", "train.loss": "max_margin"},
            ["max-margin loss"],
            "the base config already has these values",
        ),
    ],
)
def test_compare_variants_omits_inapplicable_rows(
    mock_training, config, tmp_path, changes, omitted_labels, reason
):
    configs = mock_training()
    results = compare_variants(changed(config, changes), VARIANTS, tmp_path, seed_count=1)
    assert list(results.rows) == [
        variant.label for variant in VARIANTS if variant.label not in omitted_labels
    ]
    assert results.notes == [f'Omitted "{label}": {reason}.' for label in omitted_labels]
    assert len(configs) == len(results.rows)


def test_compare_variants_omits_tensor_rates_for_low_rank_tensor(mock_training, config, tmp_path):
    mock_training()
    config = changed(config, {"model.cell": "rntn", "model.tensor_rank": 2})
    results = compare_variants(config, create_ablation(config), tmp_path, seed_count=1)
    assert not [label for label in results.rows if "V" in label]


def test_compare_variants_notes_diverged_seeds(mock_training, config, tmp_path):
    mock_training(lambda config: None if config.train.loss == "max_margin" and config.seed else 50.0)
    results = compare_variants(config, VARIANTS, tmp_path, seed_count=3)
    assert list(map(str, results.rows["max-margin loss"].values())) == ["50.0", "49.0", "0.25"]
    assert "max-margin loss: 2 of 3 seeds diverged" in str(results)
    assert str(results).count("seeds diverged") == 1


def test_variants_keep_released_directory_names(mock_training, config, tmp_path):
    configs = mock_training()
    compare_variants(changed(config, {"model.cell": "rntn"}), VARIANTS, tmp_path, seed_count=1)
    assert [workdir.relative_to(tmp_path).as_posix() for workdir in configs] == [
        "runs/unchanged/seed-0",
        "runs/low-rank-tensor-rank-8/seed-0",
        "runs/connection-dropout-0.5/seed-0",
        "runs/max-margin-loss/seed-0",
        "runs/label-replication/seed-0",
        "runs/dropout-0.2-on-all-nodes/seed-0",
        "runs/memory-of-half-the-word-size/seed-0",
    ]


def test_ablation_keeps_released_directory_names_and_rates(mock_training, treebank, tmp_path):
    configs = mock_training()
    config = changed(paper_config("rntn", "rating"), {"data.path": str(treebank)})
    compare_variants(config, create_ablation(config), tmp_path, seed_count=1)
    fields = ("learning_rate", "word_learning_rate", "tensor_rate_factor")
    assert {
        workdir.parent.name: tuple(config.train[field] for field in fields)
        for workdir, config in configs.items()
    } == {
        "the-paper-s-settings": (0.05, 0.05, 1),
        "label-replication": (0.05, 0.05, 1),
        "our-starting-values": (0.05, 0.05, 1),
        "every-rate-but-V-s-10": (0.005, 0.005, 10),
        "V-s-rate-alone-10": (0.05, 0.05, 0.1),
        "V-fixed-at-its-start": (0.05, 0.05, 0),
        "the-weights-rate-10": (0.005, 0.05, 1),
        "AdaGrad-s-accumulator-from-0.1": (0.05, 0.05, 1),
    }
