"""A subprocess that runs pickled calls. Unlike `multiprocessing`, it can use another Python version."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

_EXPERIMENTS = Path(__file__).resolve().parents[1]


class Worker(subprocess.Popen):
    """Isolates one library's threads and settings. Use it as a context manager."""

    def __init__(self, python: str = sys.executable):
        search_path = [_EXPERIMENTS, _EXPERIMENTS.parent, os.environ.get("PYTHONPATH")]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, search_path)))}
        environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Workers share one GPU.
        command = [python, "-m", "benchmarks.worker"]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Returns `function(*arguments)`, computed in the subprocess."""
        pickle.dump((function, arguments), self.stdin)
        self.stdin.flush()
        try:
            return pickle.load(self.stdout)
        except EOFError:
            raise ChildProcessError(f"{function.__name__} failed in {self.args[0]}; see above.") from None


def _serve_calls() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as results:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Libraries print to standard output.
        while sys.stdin.buffer.peek(1):
            function, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(function(*arguments), results)
            results.flush()


if __name__ == "__main__":
    _serve_calls()
