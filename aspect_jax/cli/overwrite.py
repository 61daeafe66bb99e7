"""Refuses an output path whose file is an input, or is not an unchanged output of the same command."""

import hashlib
import os
import re
import zipfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path

from aspect_jax.errors import InputError
from aspect_jax.inference.storage import CHECKPOINT_FILE, CONFIG_FILE, METRICS_FILE, MODEL_FILE
from aspect_jax.io.files import STANDARD_STREAM, get_cache_directory
from aspect_jax.io.outputs import resolve_output_path

# For an output that has no recorded digest, such as one of version 0.1 or from another machine.
_SIGNATURE_BY_COMMAND = {
    "report": r"""generator" content="aspect_jax"|'sha256-\S+'; base-uri 'none'; form-action 'none'">""",
    "explain": r'\A<svg [^>]* role="img" font-family="Helvetica, Arial, sans-serif" font-size',
}
_SEARCH_BYTES = 1 << 20


@contextmanager
def protect_output(arguments: Namespace, column_names: Sequence[str] = ()) -> Iterator[None]:
    """Raises `InputError` unless the command may write `arguments.out`, and then records what it wrote.

    Args:
        arguments: The parsed command line.
        column_names: For `predict`, the columns that it adds. Each is followed by its probability.
    """
    if arguments.out in (None, STANDARD_STREAM):
        yield
        return
    path = resolve_output_path(arguments.out)
    record_path = get_cache_directory() / "outputs" / hashlib.sha256(os.fsencode(path)).hexdigest()
    if path.is_file():
        _check_is_not_input(path, arguments)
        if not arguments.overwrite and path.stat().st_size:
            _check_is_earlier_output(path, record_path, arguments, column_names)
    yield
    with suppress(OSError):  # Without the record, the signature decides.
        if path.is_file():
            record_path.parent.mkdir(parents=True, exist_ok=True)
            record_path.write_text(_compute_digest(path, arguments.command))


def _check_is_not_input(path: Path, arguments: Namespace) -> None:
    model_path = Path(arguments.model)
    model_files = (MODEL_FILE, CONFIG_FILE, METRICS_FILE, CHECKPOINT_FILE)
    input_paths = [model_path, *(model_path / name for name in model_files)]
    if data := getattr(arguments, "data", None):
        input_paths.append(Path("/dev/stdin" if data == STANDARD_STREAM else data))
    if any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
        raise InputError(f"{arguments.out}: is an input of this command, so it cannot be its output too.")


def _check_is_earlier_output(
    path: Path, record_path: Path, arguments: Namespace, column_names: Sequence[str]
) -> None:
    command = arguments.command
    if record_path.is_file():
        if record_path.read_text() == _compute_digest(path, command):
            return
        cause = f"has changed since it was written, or is not an earlier output of `{command}`"
    elif re.search(_get_signature(command, column_names).encode(), _read_start(path)):
        return
    else:
        cause = f"exists, and is not an earlier output of `{command}`"
    raise InputError(f"{arguments.out}: {cause}. Choose another name, or replace it with --overwrite.")


def _get_signature(command: str, column_names: Sequence[str]) -> str:
    pairs = batched(map(re.escape, column_names), 2)
    return _SIGNATURE_BY_COMMAND.get(command) or "|".join(
        rf"{name}\W.{{0,300}}?{probability}" for name, probability in pairs
    )


def _compute_digest(path: Path, command: str) -> str:
    with path.open("rb") as file:
        return f"{command} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def _read_start(path: Path) -> bytes:
    """Returns the start of a file, or of each XML part of a workbook."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = (name for name in archive.namelist() if name.endswith(".xml"))
            return b"".join(archive.open(name).read(_SEARCH_BYTES) for name in names)
    except zipfile.BadZipFile:
        with path.open("rb") as file:
            return file.read(_SEARCH_BYTES)
