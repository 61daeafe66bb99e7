"""Reads word vectors in the text formats of GloVe and word2vec, and in word2vec's binary format."""

import codecs
import io
import logging
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, chain, islice
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from aspect_jax.errors import InputError
from aspect_jax.io.compression import open_decompressed
from aspect_jax.io.files import read_bounded_lines

logger = logging.getLogger(__name__)

type _WordVectors = tuple[list[str], NDArray[np.float32]]

_HEADER_PATTERN = re.compile(r"(\d{1,12}) (\d{1,6})", re.ASCII)
_NUMBER_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_UNDECODED_BYTE_PATTERN = re.compile("[\udc80-\udcff]")  # The output of the error handler "surrogateescape".
_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x08\x0e-\x1f]")
_LINE_CHUNK_SIZE = 4096
_BLOCK_BYTES = 1 << 20
_MAX_BINARY_WORD_BYTES = 10_000
_UNSUPPORTED_FORMATS = {  # By a pattern that matches the start of the file.
    rb"\xba\x16\x4f\x2f": "a fastText model. Use the .vec or .vec.gz file that is published with it",
    rb"\x80[\x02-\x05]": "a pickle, such as a Gensim model. Export its vectors with save_word2vec_format",
    rb"\x93NUMPY": "a NumPy array, which contains no words. Use a GloVe or word2vec file",
    rb"(?s).{257}ustar(\x00|  \x00)": "a tar archive. Extract the vector file, and pass its path",
    rb"\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed with xz, Zstandard or 7-Zip. Decompress it first",
    rb"(?s).{4}\x00{4}\{": "a safetensors file. Pass the model's directory, which must also have a tokenizer",
}


def read_vector_file(path: str | Path) -> _WordVectors:
    """Reads a file of word vectors. A duplicate word keeps its first vector.

    Args:
        path: A text file with a word and its vector on each line and an optional word2vec header, or a
            binary word2vec file. Either may be compressed, as `open_decompressed` describes.

    Returns:
        The words, unnormalized and in file order, and their `[word_count, embed_dim]` vectors.
    """
    with open_decompressed(path) as stream:
        sample = stream.read(_BLOCK_BYTES)
        stream.seek(0)
        for signature, description in _UNSUPPORTED_FORMATS.items():
            if re.match(signature, sample):
                raise InputError(f"{path}: is {description}.")
        if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            words, vectors = _read_text_vectors(stream, "utf-16", path)
        elif _is_binary_word2vec(sample):
            words, vectors = _read_binary_vectors(stream, path)
        elif b"\0" in sample.partition(b"\n")[0]:
            raise InputError(f"{path}: is a binary file with no word2vec header. Expected GloVe or word2vec.")
        else:
            words, vectors = _read_text_vectors(stream, "utf-8-sig", path)
    return _drop_duplicate_words(_decode_legacy_words(words, path), vectors, path)


def _is_binary_word2vec(sample: bytes) -> bool:
    """Both word2vec formats have a text header, so the first record distinguishes them."""
    first_line, _, body = sample.decode(errors="surrogateescape").partition("\n")
    if not (header := _HEADER_PATTERN.fullmatch(first_line.strip())):
        return False
    _, first_record = next(_enumerate_nonblank_lines(io.StringIO(body)), (0, ""))
    vector_start = body.partition(" ")[2][:64]
    return _count_trailing_numbers(first_record) != int(header[2]) and bool(
        _CONTROL_CHARACTER_PATTERN.search(vector_start) or _UNDECODED_BYTE_PATTERN.search(vector_start)
    )


def _read_binary_vectors(stream: IO[bytes], path: str | Path) -> _WordVectors:
    """After the header, a record is a word, a space, little-endian float32 values and an optional newline."""
    declared_word_count, embed_dim = map(int, stream.readline().split())
    record_pattern = re.compile(rb"(?s)\n?([^ ]{0,%d}) (.{%d})" % (_MAX_BINARY_WORD_BYTES, 4 * embed_dim))
    words: list[str] = []
    vector_bytes, buffer = bytearray(), b""
    for block in iter(partial(stream.read, _BLOCK_BYTES), b""):
        buffer, offset = buffer + block, 0
        while record := record_pattern.match(buffer, offset):
            words.append(record[1].decode(errors="surrogateescape"))
            vector_bytes += record[2]
            offset = record.end()
        buffer = buffer[offset:]
        if len(buffer) > _MAX_BINARY_WORD_BYTES + 4 * embed_dim + 2:
            break
    if buffer.strip() or not embed_dim:
        raise InputError(
            f"{path}, binary record {len(words) + 1:,}: expected a word and {embed_dim} float32 values. "
            "The file is truncated or corrupt."
        )
    _check_word_count(len(words), declared_word_count, path)
    vectors = np.frombuffer(vector_bytes, "<f4").reshape(len(words), embed_dim)
    if not (is_finite := np.isfinite(vectors).all(axis=1)).all():
        raise InputError(f"{path}, binary record {is_finite.argmin() + 1:,}: a value is not a finite number.")
    return words, vectors


def _read_text_vectors(stream: IO[bytes], encoding: str, path: str | Path) -> _WordVectors:
    words: list[str] = []
    vector_chunks = []
    error_handler = "replace" if encoding == "utf-16" else "surrogateescape"
    with io.TextIOWrapper(stream, encoding, error_handler, newline="") as text_stream:
        lines = _enumerate_nonblank_lines(read_bounded_lines(text_stream, str(path)))
        first_lines = list(islice(lines, 1))
        if not first_lines:
            raise InputError(f"{path}: the file is empty.")
        first_line_number, first_line = first_lines[0]
        if header := _HEADER_PATTERN.fullmatch(first_line):
            declared_word_count, embed_dim = int(header[1]), int(header[2])
        else:
            declared_word_count, embed_dim = None, _count_trailing_numbers(first_line)
            lines = chain(first_lines, lines)
        if not embed_dim:
            raise InputError(
                f"{path}, line {first_line_number}: expected a word followed by space-separated numbers."
            )
        for chunk in batched(lines, _LINE_CHUNK_SIZE):
            chunk_words, vector_texts = zip(
                *[_split_line(line, embed_dim, path, line_number) for line_number, line in chunk], strict=True
            )
            words += chunk_words
            vector_chunks.append(
                _parse_vectors(vector_texts, path, [line_number for line_number, _ in chunk])
            )
    _check_word_count(len(words), declared_word_count, path)
    return words, np.concatenate(vector_chunks)


def _check_word_count(word_count: int, declared_word_count: int | None, path: str | Path) -> None:
    if not word_count or declared_word_count not in (None, word_count):
        raise InputError(
            f"{path}, line 1: the header declares {declared_word_count:,} words, "
            f"but the file has {word_count:,}."
        )


def _decode_legacy_words(words: list[str], path: str | Path) -> list[str]:
    """Decodes per word, since word2vec can truncate a long word of a UTF-8 file inside a character."""
    indices = [index for index, word in enumerate(words) if _UNDECODED_BYTE_PATTERN.search(word)]
    for index in indices:
        words[index] = words[index].encode(errors="surrogateescape").decode("cp1252", "replace")
    if indices:
        logger.warning("%s: decoded %d word(s) that are not UTF-8 as Windows-1252.", path, len(indices))
    return words


def _enumerate_nonblank_lines(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    for line_number, line in enumerate(lines, 1):
        if line := line.replace("\t", " ").strip(" \r\n"):
            yield line_number, line


def _count_trailing_numbers(line: str) -> int:
    fields = _split_fields(line)[:0:-1]
    return next(
        (count for count, field in enumerate(fields) if not _NUMBER_PATTERN.fullmatch(field)), len(fields)
    )


def _split_fields(line: str) -> list[str]:
    return list(filter(None, line.split(" ")))


def _split_line(line: str, embed_dim: int, path: str | Path, line_number: int) -> tuple[str, str]:
    """Returns the word and the text of its vector."""
    if line.count(" ") == embed_dim and "  " not in line:
        word, _, vector_text = line.partition(" ")
        return word, vector_text
    number_count = _count_trailing_numbers(line)
    if number_count != embed_dim:
        raise InputError(
            f"{path}, line {line_number}: expected a word and {embed_dim} numbers, found {number_count}."
        )
    fields = _split_fields(line)  # Some GloVe words contain spaces.
    return " ".join(fields[:-embed_dim]), " ".join(fields[-embed_dim:])


def _parse_vectors(
    vector_texts: Sequence[str], path: str | Path, line_numbers: list[int]
) -> NDArray[np.float32]:
    try:
        vectors = np.loadtxt(vector_texts, np.float32, delimiter=" ", comments=None, ndmin=2)
        is_valid = np.ravel(np.isfinite(vectors).all(axis=1)).tolist()
    except ValueError:
        is_valid = [all(map(_NUMBER_PATTERN.fullmatch, text.split(" "))) for text in vector_texts]
    if not all(is_valid):
        raise InputError(
            f"{path}, line {line_numbers[is_valid.index(False)]}: a value is not a finite number."
        )
    return vectors


def _drop_duplicate_words(words: list[str], vectors: NDArray[np.float32], path: str | Path) -> _WordVectors:
    word_indices: dict[str, int] = {}
    for index, word in enumerate(words):
        word_indices.setdefault(word, index)
    if len(word_indices) == len(words):
        return words, vectors
    logger.warning("%s: skipped %d row(s) with a duplicate word.", path, len(words) - len(word_indices))
    return list(word_indices), vectors[list(word_indices.values())]
