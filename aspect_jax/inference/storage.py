"""A model directory: `model.safetensors`, and optionally the config and metrics of its training."""

import json
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from aspect_jax.errors import InputError
from aspect_jax.inference.model import Model
from aspect_jax.inference.preprocessing import TreeFunction
from aspect_jax.inference.rooted_model import RootedModel
from aspect_jax.inference.serialization import deserialize_model, serialize_model
from aspect_jax.io.archive import create_corruption_error, is_archive, read_archive
from aspect_jax.io.outputs import atomic_write, resolve_output_path

MODEL_FILE = "model.safetensors"
CONFIG_FILE = "config.json"
METRICS_FILE = "metrics.json"
CHECKPOINT_FILE = "checkpoint.safetensors"


def check_model_destination(directory: str | Path) -> None:
    """Raises `InputError` unless `directory` is writable, and is new, empty or an earlier model."""
    directory = resolve_output_path(directory)
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: is a file, but a model is a directory.")
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise InputError(f"{directory}: cannot be written, since {ancestor} is not a writable directory.")
    if (directory / CHECKPOINT_FILE).exists():
        raise InputError(
            f"{directory}: is the workdir of a run, so its model is not replaced. Choose another directory."
        )
    has_files = any(not file.name.startswith(".") for file in directory.glob("*"))
    if has_files and not is_archive(directory / MODEL_FILE):
        raise InputError(f"{directory}: is neither empty nor a model, so nothing is written there.")


def save_model(model: Model | RootedModel, directory: str | Path, records: Mapping[str, Any]) -> None:
    """Writes `model` and `records`, which maps file names to JSON values, into `directory`."""
    contents = {name: serialize_json(record) for name, record in records.items()}
    write_files(Path(directory), {**contents, MODEL_FILE: serialize_model(model)})


def load_model(path: str | Path, trees: TreeFunction | None = None) -> Model:
    """Loads a review model.

    Args:
        path: A model directory, a workdir, or the model file itself.
        trees: Replaces the model's tree builder.

    Raises:
        InputError: `path` holds no valid model.
    """
    if isinstance(model := _read_model(path, trees), RootedModel):
        raise InputError(
            f"{path}: is a {model.classifier.task.name} model for RootedTree objects, so it cannot read "
            "reviews. Load it in Python with aspect_jax.inference.storage.load_rooted_model."
        )
    return model


def load_rooted_model(path: str | Path) -> RootedModel:
    """Like `load_model`, for the tasks "regression" and "classification"."""
    if isinstance(model := _read_model(path, None), Model):
        raise InputError(f"{path}: is a review model. Load it with AspectClassifier.load.")
    return model


def _read_model(path: str | Path, trees: TreeFunction | None) -> Model | RootedModel:
    path = Path(path).expanduser()
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        hint = " Its run has not finished." if (path / CHECKPOINT_FILE).exists() else ""
        raise InputError(f"{path}: is not a model: there is no {MODEL_FILE} there.{hint}")
    archive = read_archive(file)
    try:
        return deserialize_model(archive, trees)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise create_corruption_error(file, repr(error)) from error


def load_record(path: str | Path, name: str) -> Any:
    """Returns the contents of the JSON file `name` beside the model at `path`, or None if it is absent."""
    path = Path(path).expanduser()
    file = (path if path.is_dir() else path.parent) / name
    try:
        return json.loads(file.read_bytes()) if file.is_file() else None
    except ValueError as error:
        raise InputError(f"{file}: is not valid JSON: {error}. The model loads without this file.") from error


def serialize_json(value: Any) -> bytes:
    """Returns `value` as indented JSON."""
    return (json.dumps(value, indent=2) + "\n").encode()


def write_files(directory: Path, contents: Mapping[str, bytes]) -> None:
    """Writes `contents`, by file name. No file is replaced until all are written."""
    is_new = not directory.exists()
    try:
        with ExitStack() as stack:
            for name, content in contents.items():
                stack.enter_context(atomic_write(directory / name)).write_bytes(content)
    except BaseException:
        if is_new:
            with suppress(OSError):
                directory.rmdir()
        raise
