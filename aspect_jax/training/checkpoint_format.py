"""The arrays of a checkpoint file, and their migration from earlier formats."""

from typing import Any, NamedTuple

import jax
from jax.tree_util import GetAttrKey

from aspect_jax.inference.classifier import Weights
from aspect_jax.inference.serialization import (
    flatten_weights,
    format_array_name,
    rename_arrays,
    unflatten_weights,
)
from aspect_jax.io.archive import Archive
from aspect_jax.models.tensor import PACKED_TENSOR_NAME, get_multiplicity
from aspect_jax.optim.step import TrainState

# Optax's fields for AdaGrad and Adam, and their stored names.
_ACCUMULATOR_PREFIXES = {
    GetAttrKey("sum_of_squares"): "accumulators",
    GetAttrKey("mu"): "first_moments",
    GetAttrKey("nu"): "second_moments",
}
_FORMAT_1_ARRAY_NAMES = {
    "state/optimiser/0/sum_of_squares/": "accumulators/members/",
    "state/word_optimiser/0/sum_of_squares$": "accumulators/embedding_table",
    "state/(step|seed)$": r"\1",
    "state/": "weights/",
    r"(\w+)/params/": r"\1/members/",
    r"(\w+)/words$": r"\1/embedding_table",
}


class Checkpoint(NamedTuple):
    """Everything that a run needs to continue.

    Attributes:
        state: The train state.
        average: The moving average of the weights over epochs, or None without averaging.
        best: The weights, averaged or not, of `best_epoch`.
        best_epoch: Counted from 1; 0 before the first epoch.
        epochs: Each finished epoch's entry in metrics.json.
    """

    state: TrainState
    average: Weights | None
    best: Weights
    best_epoch: int
    epochs: list[dict[str, Any]]


def flatten_checkpoint(checkpoint: Checkpoint) -> dict[str, Any]:
    """Returns the arrays to store, by name. Hyperparameters are omitted, since the config holds them."""
    state = checkpoint.state
    accumulators = {
        name: array
        for path, array in jax.tree.leaves_with_path(state.optimizer_state)
        if (name := _get_accumulator_name(path))
    }
    return {
        **flatten_weights(state.params, "weights"),
        **flatten_weights(checkpoint.average, "average"),
        **flatten_weights(checkpoint.best, "best"),
        **accumulators,
        "step": state.step,
        "seed": state.key,
    }


def unflatten_checkpoint(archive: Archive, initial: Checkpoint) -> Checkpoint:
    """Rebuilds a checkpoint of any format version, with the structure and hyperparameters of `initial`."""
    archive = _migrate_format_1(archive) if archive.format_version == 1 else archive
    archive.check_arrays(flatten_checkpoint(initial))
    arrays = archive.arrays

    def restore_array(path: Any, array: Any) -> Any:
        name = "step" if path[-1] == GetAttrKey("count") else _get_accumulator_name(path)
        return arrays[name] if name else array

    optimizer_state = jax.tree.map_with_path(restore_array, initial.state.optimizer_state)
    weights = unflatten_weights(arrays, "weights", initial.state.params)
    return Checkpoint(
        TrainState(weights, optimizer_state, arrays["step"], arrays["seed"]),  # type: ignore[arg-type]
        unflatten_weights(arrays, "average", initial.average),
        unflatten_weights(arrays, "best", initial.best),
        archive.description["best_epoch"],
        archive.description["epochs"],
    )


def _get_accumulator_name(path: Any) -> str | None:
    """Names an accumulator after its weight, independently of how Optax nests its states."""
    for field, prefix in _ACCUMULATOR_PREFIXES.items():
        if field in path:
            return format_array_name(prefix, path[path.index(field) + 1 :])
    return None


def _migrate_format_1(archive: Archive) -> Archive:
    arrays = rename_arrays(archive.arrays, _FORMAT_1_ARRAY_NAMES)
    for name, array in arrays.items():
        # Format 1 accumulated a packed entry's gradient, which is the sum over the weights it represents.
        if name.startswith("accumulators/") and name.endswith(f"/{PACKED_TENSOR_NAME}"):
            arrays[name] = array / get_multiplicity(array) ** 2
    return archive._replace(format_version=2, arrays=arrays)
