"""Loads the splits of a dataset of `RootedTree`s."""

import logging
import random
from pathlib import Path
from typing import Any

from aspect_jax.data.examples import Splits
from aspect_jax.data.rooted import listops
from aspect_jax.data.rooted.examples import REGRESSION
from aspect_jax.data.rooted.sick import read_split
from aspect_jax.errors import InputError, format_option

logger = logging.getLogger(__name__)

_TREE_KINDS = ("dependency", "constituency")
_LISTOPS_TEST_FILE = "test_d20s.tsv"
_LISTOPS_DEV_SHARE, _MAX_LISTOPS_DEV_COUNT = 0.1, 4000


def load_rooted_splits(
    path: str | Path, task_name: str, tree_kind: str, generated_count: int, generated_length: int | None
) -> Splits:
    """Loads a dataset whose examples are `RootedExample`s.

    Args:
        path: A directory with `train`, and optionally `dev` and `test`, as `read_split` describes them. Or a
            directory with the test file of ListOps, for which train and dev are generated.
        task_name: "regression" or "classification".
        tree_kind: "dependency" or "constituency".
        generated_count: The number of ListOps training expressions.
        generated_length: Their maximum number of tokens, or None. Dev, like test, has no limit.
    """
    if tree_kind not in _TREE_KINDS:
        raise InputError(
            f"For {task_name}, {format_option('trees')} must be one of {_TREE_KINDS}, not {tree_kind!r}."
        )
    directory = Path(path).expanduser()
    splits: list[Any]
    if (directory / "train").is_dir():
        directories = [directory / name for name in Splits._fields]
        splits = [read_split(item, task_name, tree_kind) if item.is_dir() else [] for item in directories]
    elif (directory / _LISTOPS_TEST_FILE).is_file() and task_name != REGRESSION:
        test = listops.read_expressions(directory / _LISTOPS_TEST_FILE)
        rng, excluded = random.Random(0), {expression for expression, _ in test}
        dev_count = max(1, min(int(_LISTOPS_DEV_SHARE * generated_count), _MAX_LISTOPS_DEV_COUNT))
        dev = listops.generate_expressions(dev_count, None, excluded, rng)
        train = listops.generate_expressions(generated_count, generated_length, excluded.union(dev), rng)
        labeled = [
            [(item, str(listops.evaluate_expression(item))) for item in split] for split in (train, dev)
        ]
        splits = [[listops.create_example(*item, tree_kind) for item in split] for split in (*labeled, test)]
    else:
        raise InputError(
            f"{path}: expected a directory with train/a.toks or, to classify ListOps, with "
            f"{_LISTOPS_TEST_FILE}. Set {format_option('path')} to your copy of the corpus."
        )
    logger.info("%s: %d train, %d dev and %d test examples.", path, *map(len, splits))
    return Splits(*splits)
