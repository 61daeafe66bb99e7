"""Imports a user's Python code, such as the module that registers a custom cell."""

import importlib
import runpy
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aspect_jax.errors import InputError

_USER_MODULE_NAME = "user_module"  # Not "__main__", so that the file's main block does not run.


def import_user_module(name_or_path: str) -> None:
    """Runs a `.py` file or imports an installed module, and raises `InputError` if that fails."""
    path = Path(name_or_path).expanduser()
    with report_user_code_errors(path):
        if path.suffix == ".py":
            runpy.run_path(str(path), run_name=_USER_MODULE_NAME)
        else:
            importlib.import_module(name_or_path)


@contextmanager
def report_user_code_errors(path: Path) -> Iterator[None]:
    """Converts any exception into an `InputError` that names the last line executed in the file `path`."""
    try:
        yield
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        line_numbers = [number for frame, number in frames if frame.f_code.co_filename == str(path)]
        location = f"{path}, line {line_numbers[-1]}" if line_numbers else path
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{location}: {' '.join(str(cause).split())}") from error
