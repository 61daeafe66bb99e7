import os
import subprocess
import sys

import pytest

# Each `run_program` call starts with empty in-memory caches, like a new process.
PROGRAM = """
from pathlib import Path
import jax
from aspect_jax.io.compilation_cache import enable_compilation_cache

events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

def run_program(increment=1):
    enable_compilation_cache()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.clear_caches()
    events.clear()
    assert int(jax.jit(lambda x: x + increment)(2)) == 2 + increment
    return "hit" if "/jax/compilation_cache/cache_hits" in events else "miss"

run_program()
(entry,) = Path(jax.config.jax_compilation_cache_dir).glob("*-cache")
for size in (entry.stat().st_size // 2, 0):
    entry.write_bytes(entry.read_bytes()[:size])
    print(run_program(), run_program())
entry.with_name(entry.name.removesuffix("cache") + "atime").unlink()
print(run_program(increment=2), run_program(increment=2))
"""


@pytest.mark.smoke
def test_cache_recovers_from_interrupted_writes_without_warnings(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=os.environ | {"ASPECT_JAX_CACHE": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.stdout.splitlines() == ["miss hit"] * 3, result.stderr
    assert "compilation cache" not in result.stderr
