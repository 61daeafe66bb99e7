import logging
import os
import runpy
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import pytest
from absl.testing import flagsaver

from aspect_jax.models import cells
from aspect_jax.studies import runner

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


class ScriptResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def unoptimized_subprocesses(monkeypatch):
    """Disables LLVM optimization in subprocesses, where compiling a tiny model costs more than running it."""
    jax.devices()  # This process reads XLA_FLAGS once, when its backend starts.
    monkeypatch.setenv("XLA_FLAGS", f"{os.environ.get('XLA_FLAGS', '')} --xla_backend_optimization_level=0")


@pytest.fixture
def run_script(monkeypatch, capsys, tmp_path):
    """Returns a function that runs a script of experiments/ in `tmp_path`, and checks its exit code.

    The script and its trainings run in this process, which saves importing JAX and shares compiled code.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXPERIMENTS)
    monkeypatch.setattr(runner, "_get_available_cores", lambda: [0])
    monkeypatch.setattr(cells, "_CELL_CLASSES", dict(cells._CELL_CLASSES))

    def run(name, *arguments, expected_exit_code=0):
        with monkeypatch.context() as patch, flagsaver.flagsaver(), pytest.raises(SystemExit) as exit_info:
            patch.setattr(sys, "argv", [name, *map(str, arguments)])
            patch.setattr(logging.root, "handlers", list(logging.root.handlers))  # absl adds one.
            sys.modules.pop("launcher", None)  # Importing it again defines the flags that flagsaver removes.
            runpy.run_path(str(EXPERIMENTS / name), run_name="__main__")
        result = ScriptResult(exit_info.value.code or 0, *capsys.readouterr())
        assert result.exit_code == expected_exit_code, result.stderr
        return result

    return run
