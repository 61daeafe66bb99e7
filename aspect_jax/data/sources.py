"""Opens a data file and detects its format from its suffix or its content."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, TextIO

from aspect_jax.data.options import OPTION_DESCRIPTIONS, ReadOptions
from aspect_jax.errors import InputError, format_option
from aspect_jax.io.files import format_source_name, open_binary, open_text_stream

# "text" is either a delimited table or one text per line; the table reader decides by looking for a header.
type TextFormat = Literal["delimited", "json", "brackets", "conllu", "fasttext", "tuples", "xml", "text"]

_FORMAT_BY_SUFFIX: dict[str, TextFormat] = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".xml": "xml",
    ".conllu": "conllu",
}
_PATTERN_BY_FORMAT: dict[TextFormat, str] = {
    "xml": r"\A\s*<(\?xml|sentences|Reviews)",
    "json": r'\A\s*(\[\s*)?\{\s*"',
    "conllu": r"\A\s*(#.*\n)*1(-\d+)?(\t[^\t\n]+){5}\t(\d+|_)(\t[^\t\n]+){3}$",
    "fasttext": r"\A\s*(.*\s)?__label__\S",
    "tuples": r"\A\s*.*####\[",
}
_TREE_LINE_REGEX = r"\)|\(\s*[^\s()]*\s*(\(|$)|\(.*\)$"
_ZIP_SIGNATURE = b"PK\x03\x04"
_UNSUPPORTED_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "legacy or password-protected Office",
    b"\x1f\x8b": "compressed",
    b"PAR1\x15": "Parquet",
    b"%PDF-": "PDF",
}
_SAMPLE_CHARACTERS = 1 << 16


class BinarySource(NamedTuple):
    name: str
    format: Literal["xlsx", "xml"]
    stream: BinaryIO


class TextSource(NamedTuple):
    name: str
    format: TextFormat
    stream: TextIO
    sample: str  # The first `_SAMPLE_CHARACTERS` characters.


@contextmanager
def open_source(path: str | Path, options: ReadOptions) -> Iterator[BinarySource | TextSource]:
    """Opens a data file.

    Args:
        path: A file, or "-" for standard input.
        options: Provides the encoding. A delimiter selects the format of a file with an unknown suffix.

    Yields:
        The file's name for messages, its format, and a seekable stream at offset 0.
    """
    source_name, suffix = format_source_name(path), Path(path).suffix.lower()
    encoding = options.encoding
    with open_binary(path) as stream:
        first_bytes = stream.read(8)
        stream.seek(0)
        if not first_bytes:
            raise InputError(f"{source_name}: the file is empty.")
        for signature, file_type in _UNSUPPORTED_SIGNATURES.items():
            if first_bytes.startswith(signature):
                raise InputError(
                    f"{source_name}: {file_type} files are not supported. Convert it to CSV or xlsx."
                )
        if first_bytes.startswith(_ZIP_SIGNATURE) or suffix == ".xlsx":
            yield _check_options(BinarySource(source_name, "xlsx", stream), options)
        elif suffix == ".xml" and not encoding:  # XML declares its own encoding.
            yield _check_options(BinarySource(source_name, "xml", stream), options)
        else:
            with open_text_stream(stream, source_name, encoding) as text_stream:
                sample = text_stream.read(_SAMPLE_CHARACTERS)
                text_stream.seek(0)
                if "\0" in sample:
                    raise InputError(
                        f"{source_name}: contains NUL characters. Remove them, or specify the file's "
                        f"encoding with {format_option('encoding')}."
                    )
                text_format = _FORMAT_BY_SUFFIX.get(suffix) or (
                    "delimited" if options.delimiter else _detect_format(sample)
                )
                yield _check_options(TextSource(source_name, text_format, text_stream, sample), options)


def _check_options[T: (BinarySource, TextSource)](source: T, options: ReadOptions) -> T:
    """Warns about each option that does not apply to the format of `source`, which it returns."""
    is_unused = {
        "sheet": source.format != "xlsx",
        "encoding": source.format == "xlsx",
        "delimiter": source.format != "delimited",
        "quoting": source.format not in ("delimited", "text"),
    }
    if source.format in ("xml", "brackets"):
        is_unused |= {name: True for name in OPTION_DESCRIPTIONS if "column" in name or "rows" in name}
    options.warn_unused(filter(is_unused.get, is_unused), source.name, f"the format is {source.format}")
    return source


def _detect_format(sample: str) -> TextFormat:
    for text_format, pattern in _PATTERN_BY_FORMAT.items():
        if re.search(pattern, sample, re.MULTILINE):
            return text_format
    lines = [line.strip() for line in sample.splitlines() if line.strip()]
    # Prose may start with a bracket, but it rarely starts with nested ones.
    tree_line_count = sum(bool(re.match(_TREE_LINE_REGEX, line)) for line in lines)
    has_nesting = re.search(r"^\s*\(\s*[^\s()]*\s*\(", sample, re.MULTILINE)
    is_treebank = 3 * tree_line_count > len(lines) if has_nesting else tree_line_count == len(lines) > 0
    return "brackets" if is_treebank else "text"
