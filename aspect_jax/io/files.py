"""Input streams with encoding detection, and the cache directory."""

__lazy_modules__ = ["chardet", "platformdirs"]

import codecs
import io
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import chardet
import platformdirs

from aspect_jax.errors import InputError, format_option
from aspect_jax.limits import MAX_LINE_CHARACTERS

logger = logging.getLogger(__name__)

STANDARD_STREAM = "-"
_UNAMBIGUOUS_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# What spreadsheets save. With all of its candidates, chardet misidentifies more Windows-1252 files.
_LEGACY_ENCODINGS = (
    *(f"cp{code_page}" for code_page in (874, 932, 949, *range(1250, 1258))),
    *("big5hkscs", "euc_jis_2004", "gb18030", "koi8-r", "mac-roman"),
)


def get_cache_directory() -> Path:
    """Returns the per-user directory for downloads and compiled code. It may not exist yet."""
    if override := os.environ.get("ASPECT_JAX_CACHE"):
        return Path(override).expanduser()
    return platformdirs.user_cache_path("aspect_jax", appauthor=False)


def format_source_name(path: str | Path) -> str:
    """Returns the name of the input `path` for messages."""
    return "standard input" if str(path) == STANDARD_STREAM else str(path)


@contextmanager
def open_binary(path: str | Path) -> Iterator[BinaryIO]:
    """Opens an input for reading in binary mode.

    Args:
        path: A file, or "-" for standard input.

    Yields:
        A seekable stream. A pipe is first copied to a temporary file.
    """
    with ExitStack() as stack:
        is_stdin = str(path) == STANDARD_STREAM
        try:
            stream = sys.stdin.buffer if is_stdin else stack.enter_context(Path(path).expanduser().open("rb"))
            if is_stdin or not stream.seekable():
                temporary_file = cast(BinaryIO, stack.enter_context(tempfile.TemporaryFile()))
                shutil.copyfileobj(stream, temporary_file)
                temporary_file.seek(0)
                stream = temporary_file
        except OSError as error:
            raise InputError(
                f"{format_source_name(path)}: cannot be read: {error.strerror or error}."
            ) from error
        yield stream


@contextmanager
def open_text_stream(stream: BinaryIO, source_name: str, encoding: str | None = None) -> Iterator[TextIO]:
    """Decodes a binary stream, and converts decoding errors in the `with` block to `InputError`.

    Args:
        stream: A seekable stream, which is closed on exit.
        source_name: The name of the input, for messages.
        encoding: A Python codec name, or None to detect the encoding.

    Yields:
        A text stream with the original line endings and no byte order mark.
    """
    option = format_option("encoding")
    if not encoding:
        encoding = _detect_encoding(stream)
        if encoding in _LEGACY_ENCODINGS:
            logger.warning("%s: not UTF-8; decoding as %s. Override with %s.", source_name, encoding, option)
    stream.seek(0)
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        text_stream = io.TextIOWrapper(stream, codec, newline="")
    except LookupError:
        raise InputError(f"{option}: unknown text encoding {encoding!r}.") from None
    with text_stream:
        try:
            yield text_stream
        except UnicodeEncodeError:
            raise
        except UnicodeError as error:
            location = source_name
            if isinstance(error, UnicodeDecodeError):  # `error.object` ends at the stream's position.
                location += f", byte offset {stream.tell() - len(error.object) + error.start:,}"
            raise InputError(
                f"{location}: not valid {encoding}. Specify the file's encoding with {option}."
            ) from error


def read_bounded_lines(text_stream: TextIO, source_name: str) -> Iterator[str]:
    """Rewinds a stream and reads its lines, buffering at most `MAX_LINE_CHARACTERS` of each.

    Args:
        text_stream: A seekable stream.
        source_name: The name of the input, for the error that a longer line raises.

    Yields:
        Each line, including its line ending.
    """
    text_stream.seek(0)
    for line_number, line in enumerate(iter(partial(text_stream.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{source_name}, line {line_number}: exceeds the limit of {MAX_LINE_CHARACTERS:,} characters."
            )
        yield line


def _detect_encoding(stream: BinaryIO) -> str:
    # chardet scores only the start of its input, so it gets the header and the lines that are not ASCII.
    content = stream.readline() + b"".join(line for line in stream if not line.isascii() or b"\0" in line)
    detection = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=_UNAMBIGUOUS_ENCODINGS + _LEGACY_ENCODINGS,
        compat_names=False,
    )
    return detection["encoding"] or "utf-8"  # None means that the content looks binary.
