"""Opens an input that may be compressed."""

import bz2
import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from aspect_jax.errors import InputError
from aspect_jax.io.files import open_binary


@contextmanager
def open_decompressed(path: str | Path) -> Iterator[IO[bytes]]:
    """Opens a file in binary mode, and converts read errors in the `with` block to `InputError`.

    Args:
        path: An uncompressed, gzip or bzip2 file, or a zip archive of one file. The suffix is ignored.

    Yields:
        A seekable stream that decompresses incrementally.
    """
    with open_binary(path) as source, ExitStack() as stack:
        signature = source.read(10)
        source.seek(0)
        stream: Any = source
        try:
            if signature.startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(source))
            elif re.match(rb"BZh\d1AY&SY", signature):
                stream = stack.enter_context(bz2.open(source))
            elif signature.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                stream = stack.enter_context(_open_only_member(zipfile.ZipFile(source), path))
            yield stream
        except (EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{path}: is truncated or corrupt: {error}.") from error


def _open_only_member(archive: zipfile.ZipFile, path: str | Path) -> IO[bytes]:
    names = [name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX/"))]
    if len(names) != 1:
        raise InputError(
            f"{path}: is a zip archive of {len(names)} files, {names[:10]}. Extract one, and pass its path."
        )
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # The member is encrypted, or its compression method is unsupported.
        raise InputError(f"{path}: cannot be extracted: {error}.") from error
