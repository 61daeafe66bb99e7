"""Named arrays and a JSON description in one safetensors file. Reading one executes no code from it."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from aspect_jax.errors import InputError

FORMAT_VERSION = 2
_DESCRIPTION_KEY = "description"


class Archive(NamedTuple):
    """The contents of the file at `path`."""

    path: Path
    format_version: int
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def check_arrays(self, expected: Mapping[str, Any]) -> None:
        """Raises `InputError` unless `arrays` has exactly the names, shapes and dtypes of `expected`."""
        for name in sorted(expected.keys() | self.arrays.keys()):
            actual_type, expected_type = (
                _format_type(arrays.get(name)) for arrays in (self.arrays, expected)
            )
            if actual_type != expected_type:
                raise InputError(f"{self.path}: array {name!r} is {actual_type}; expected {expected_type}.")


def serialize_archive(description: dict[str, Any], arrays: Mapping[str, Any]) -> bytes:
    """Returns the bytes of a file in the current format, with a checksum."""
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # A description holds whole vocabularies, which would exceed the size limit of the header.
    tensors[_DESCRIPTION_KEY] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    header = {"format_version": FORMAT_VERSION, "crc32": _compute_checksum(tensors)}
    return save(tensors, {"aspect_jax": json.dumps(header)})


def read_archive(path: Path) -> Archive:
    """Reads a file of the current or an earlier format, or raises `InputError`."""
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["aspect_jax"])
            if (version := header["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path}: has format version {version}, but this aspect_jax reads up to "
                    f"{FORMAT_VERSION}. Upgrade aspect_jax."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _compute_checksum(tensors) != header["crc32"]:
            raise create_corruption_error(path, "checksum mismatch")
        return Archive(path, version, json.loads(tensors.pop(_DESCRIPTION_KEY).tobytes()), tensors)
    except (SafetensorError, OSError, json.JSONDecodeError, TypeError) as error:
        raise create_corruption_error(path, error) from error
    except KeyError as error:
        raise InputError(f"{path}: was not written by aspect_jax.") from error


def is_archive(path: Path) -> bool:
    """Returns whether aspect_jax wrote the file, even if it is corrupt now."""
    try:
        with path.open("rb") as file:
            return b'"aspect_jax"' in file.read(64)
    except OSError:
        return False


def create_corruption_error(path: Path, cause: object) -> InputError:
    """Returns the error for a file whose contents are invalid."""
    return InputError(f"{path}: is truncated or corrupt: {cause}.")


def _format_type(array: Any) -> str:
    return "absent" if array is None else f"{array.dtype}{list(array.shape)}"


def _compute_checksum(tensors: dict[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].data, checksum)
    return checksum
