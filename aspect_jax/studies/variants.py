"""Compares named changes to one config, such as those that Liu and Sun propose as future work."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from aspect_jax.config import changed
from aspect_jax.studies.presets import Changes
from aspect_jax.studies.results import Results
from aspect_jax.studies.runner import load_nonempty_splits, train_configs
from aspect_jax.training.metrics import get_main_scores
from aspect_jax.training.preparation import cell_has_tensor, check_training_config

_TENSOR_FIELDS = frozenset({"model.tensor_rank", "model.tensor_dropout", "train.tensor_rate_factor"})


class Variant(NamedTuple):
    """One row of a comparison.

    Attributes:
        label: The row's label.
        directory_name: The subdirectory of its runs. Existing workdirs resume only if it is unchanged.
        changes: Its differences from the base config.
    """

    label: str
    directory_name: str
    changes: Changes


VARIANTS = (
    Variant("unchanged", "unchanged", {}),
    Variant("low-rank tensor, rank 8", "low-rank-tensor-rank-8", {"model.tensor_rank": 8}),
    Variant("tensor dropout 0.5", "connection-dropout-0.5", {"model.tensor_dropout": 0.5}),
    Variant("max-margin loss", "max-margin-loss", {"train.loss": "max_margin"}),
    Variant("label replication", "label-replication", {"supervision": "replicate"}),
    Variant("node dropout 0.2", "dropout-0.2-on-all-nodes", {"model.node_dropout": 0.2}),
    Variant(
        "hidden size 15, embedding size 30",
        "memory-of-half-the-word-size",
        {"model.embed_dim": 30, "model.hidden_dim": 15},
    ),
)


def compare_variants(
    config: ConfigDict, variants: Sequence[Variant], workdir: str | Path, seed_count: int = 3
) -> Results:
    """Trains each variant that applies to `config`.

    Args:
        config: The base config.
        variants: The changes to compare.
        workdir: Receives the runs, which resume from it.
        seed_count: The number of runs per variant.

    Returns:
        One row per trained variant. The notes list the omitted variants and the diverged seeds.
    """
    check_training_config(config)
    load_nonempty_splits(config)
    results, applicable = Results("Change"), []
    for variant in variants:
        if reason := _find_omission_reason(config, variant.changes):
            results.notes.append(f'Omitted "{variant.label}": {reason}.')
        else:
            applicable.append(variant)
    runs = train_configs(
        {(variant.directory_name,): changed(config, variant.changes) for variant in applicable},
        seed_count,
        workdir,
    )
    for label, directory_name, _ in applicable:
        seed_runs = runs[(directory_name,)]
        for split in ("dev", "test"):
            results.add(label, f"{split} F1", get_main_scores(seed_runs, split))
        final_losses = [metrics["epochs"][-1]["loss"] for metrics in seed_runs]
        results.add(label, "final training loss", final_losses, decimals=2)
        results.add_divergence_note(label, len(seed_runs), seed_count)
    return results


def _find_omission_reason(config: ConfigDict, changes: Changes) -> str | None:
    if _TENSOR_FIELDS.intersection(changes) and not cell_has_tensor(config):
        return f"cell {config.model.cell!r} has no tensor"
    if "train.tensor_rate_factor" in changes and config.model.tensor_rank:
        return "train.tensor_rate_factor does not apply to a low-rank tensor"
    if changes and all(config[field] == value for field, value in changes.items()):
        return "the base config already has these values"
    return None
