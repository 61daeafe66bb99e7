"""JAX's persistent compilation cache, for the command lines. Importing the library never enables it."""

import platform
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax

from aspect_jax.io.files import get_cache_directory

_MAX_CACHE_BYTES = 256 << 20
_ENTRY_SUFFIX = "-cache"
_ACCESS_TIME_SUFFIX = "-atime"


def enable_compilation_cache() -> None:
    """Keeps compiled programs in the user's cache directory, unless that cannot be created."""
    # The cache holds machine code, so hosts that share a home directory must not share it.
    directory = get_cache_directory() / "compiled" / f"{platform.node()}-{platform.machine()}"
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        _create_missing_access_times(directory)
    except OSError:
        return
    jax.config.update("jax_compilation_cache_dir", str(directory))
    jax.config.update("jax_compilation_cache_max_size", _MAX_CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    with suppress(ImportError, AttributeError):  # The cache must still work if JAX renames the private API.
        _install_entry_recovery()


def _create_missing_access_times(directory: Path) -> None:
    """An interrupted write leaves an entry with no access time file. On JAX 0.7, later writes then fail."""
    names = {path.name for path in directory.iterdir()}
    keys = (name.removesuffix(_ENTRY_SUFFIX) for name in names if name.endswith(_ENTRY_SUFFIX))
    for name in {key + _ACCESS_TIME_SUFFIX for key in keys} - names:
        (directory / name).touch()


@cache
def _install_entry_recovery() -> None:
    """Makes an entry that fails to load a cache miss, and deletes it so that JAX writes it again.

    JAX writes entries non-atomically, never overwrites one, and has no public hook for read errors.
    """
    from jax._src import compilation_cache

    load_entry = compilation_cache.get_executable_and_time

    def load_or_delete_entry(cache_key: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return load_entry(cache_key, *args, **kwargs)
        except OSError:  # A lock timeout or a permission error does not imply a corrupt entry.
            raise
        except Exception:  # The type depends on the compression library and on the backend.
            directory = Path(jax.config.values["jax_compilation_cache_dir"])
            (directory / (cache_key + _ENTRY_SUFFIX)).unlink(missing_ok=True)
            return None, None

    compilation_cache.get_executable_and_time = load_or_delete_entry
