"""Atomic writes, and locks on output directories."""

__lazy_modules__ = ["filelock"]

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from aspect_jax.errors import InputError
from aspect_jax.io.files import STANDARD_STREAM

_TEMPORARY_PREFIX = ".partial-"
_TEMPORARY_ID_LENGTH = 12


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Replaces a file only if the `with` block succeeds.

    Args:
        path: The destination, or "-" for standard output. Missing parent directories are created.

    Yields:
        An empty temporary file to write the content to.

    Raises:
        InputError: An `OSError` occurred, such as a full disk.
    """
    try:
        if str(path) == STANDARD_STREAM:
            with tempfile.TemporaryDirectory() as directory:
                yield (temporary_path := Path(directory, "output"))
                sys.stdout.flush()
                sys.stdout.buffer.write(temporary_path.read_bytes())
        elif Path(path).is_dir():
            raise InputError(f"{path}: is a directory; expected a file path.")
        elif Path(path).exists() and not Path(path).is_file():
            yield Path(path)  # Write to a device or named pipe directly: a rename would replace it.
        else:
            target_path = resolve_output_path(path)
            with _create_temporary_sibling(target_path) as temporary_path:
                yield temporary_path
                with temporary_path.open("rb+") as temporary_file:
                    os.fsync(temporary_file.fileno())
                if target_path.exists():
                    shutil.copymode(target_path, temporary_path)
                temporary_path.replace(target_path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from error


def resolve_output_path(path: str | Path) -> Path:
    """Returns the file that `atomic_write(path)` replaces: it resolves `~`, links and `missing/..`."""
    return Path(os.path.realpath(Path(path).expanduser()))


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Creates and locks `directory`, or raises `InputError` if another run holds its lock.

    If the directory is new, and still empty on exit, it is removed.
    """
    with ExitStack() as stack:
        try:
            if not directory.exists():
                directory.mkdir(parents=True, exist_ok=True)
                stack.callback(_remove_if_empty, directory)
            stack.enter_context(_hold_lock(directory / ".lock"))
        except filelock.Timeout:
            raise InputError(f"{directory}: another run is writing to this directory.") from None
        except OSError as error:
            raise InputError(f"{directory}: cannot be written: {error.strerror}.") from error
        yield


@contextmanager
def _create_temporary_sibling(target_path: Path) -> Iterator[Path]:
    """Also removes the temporary files of killed processes, which are those that nobody has locked."""
    directory = target_path.parent
    directory.mkdir(parents=True, exist_ok=True)
    for stale_path in directory.glob(f"{_TEMPORARY_PREFIX}{'[0-9a-f]' * _TEMPORARY_ID_LENGTH}*"):
        with suppress(OSError), _hold_lock(stale_path.with_suffix(".lock")):  # A timeout is an OSError.
            stale_path.unlink()
    path = directory / f"{_TEMPORARY_PREFIX}{uuid.uuid4().hex[:_TEMPORARY_ID_LENGTH]}{target_path.suffix}"
    with _hold_lock(path.with_suffix(".lock")):
        try:
            path.touch()
            yield path
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def _hold_lock(path: Path) -> Iterator[None]:
    with filelock.FileLock(path, blocking=False):
        try:
            yield
        finally:
            with suppress(OSError):  # On Windows an open file cannot be removed, and filelock removes it.
                path.unlink()


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
