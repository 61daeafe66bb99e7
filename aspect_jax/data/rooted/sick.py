"""Reads a directory in the layout of Tai et al.'s preprocessed SICK."""

from pathlib import Path
from typing import Any

from aspect_jax.data.rooted.examples import REGRESSION, RootedExample
from aspect_jax.errors import InputError
from aspect_jax.trees.rooted_formats import read_lines, read_parents, report_location

_PARENTS_SUFFIXES = {"dependency": ".parents", "constituency": ".cparents"}
_SICK_FILE_NAMES = {"train": "SICK_train.txt", "dev": "SICK_trial.txt", "test": "SICK_test_annotated.txt"}


def read_split(directory: Path, task_name: str, tree_kind: str) -> list[RootedExample]:
    """Reads one split.

    Args:
        directory: Has a.toks and its parents, the same for b if the examples are pairs, and the targets.
        task_name: "regression" reads sim.txt. "classification" reads labels.txt or, without it, the
            entailment judgments in SICK's own file, which is beside `directory`.
        tree_kind: "dependency" reads .parents files, and "constituency" .cparents files.
    """
    sides = ["a", "b"] if (directory / "b.toks").exists() else ["a"]
    columns = [
        read_parents(directory / f"{side}{_PARENTS_SUFFIXES[tree_kind]}", directory / f"{side}.toks")
        for side in sides
    ]
    targets = _read_targets(directory, task_name)
    if any(len(trees) != len(targets) for trees in columns):
        counts = " and ".join(str(len(trees)) for trees in columns)
        raise InputError(f"{directory}: has {counts} trees for {len(targets)} targets.")
    return list(map(RootedExample, zip(*columns, strict=True), targets))


def _read_targets(directory: Path, task_name: str) -> list[Any]:
    path = directory / ("sim.txt" if task_name == REGRESSION else "labels.txt")
    sick_path = directory.parent / _SICK_FILE_NAMES[directory.name]
    if task_name != REGRESSION and not path.exists() and sick_path.exists():
        return [line.split("\t")[-1].strip().lower() for line in read_lines(sick_path)[1:]]
    targets: list[Any] = []
    for line_number, line in enumerate(read_lines(path), 1):
        with report_location(f"{path}, line {line_number}"):
            if not line.strip():
                raise InputError("the target is missing.")
            targets.append(float(line) if task_name == REGRESSION else line.strip())
    return targets
