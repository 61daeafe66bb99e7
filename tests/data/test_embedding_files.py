import bz2
import gzip
import io
import lzma
import pickle
import struct
import tarfile
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from aspect_jax.data.embedding_files import read_vector_file
from aspect_jax.errors import InputError

WORDS = ["ale", "rosé", "7"]
# The bytes of the first vector start with a digit and a newline, and contain spaces.
VECTORS = np.array([struct.unpack("<2f", b"5\n ?  \n@"), [-3, 0], [0.25, 6]], np.float32)


def encode_text(encoding="utf-8"):
    lines = [f"{word} {x} {y}\n" for word, (x, y) in zip(WORDS, VECTORS.tolist(), strict=True)]
    return "".join(["3 2\n", *lines]).encode(encoding)


def encode_binary(separator=b"\n", vectors=VECTORS):
    records = [f"{word} ".encode() + row.tobytes() for word, row in zip(WORDS, vectors, strict=True)]
    return b"3 2\n" + separator.join(records) + separator


def create_zip(content, names=("glove/", "glove/50d.txt", "__MACOSX/glove/._50d.txt")):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "expected_words"),
    [
        ("ale 1 2\n. . . 3 4\n7 5 6\n", ["ale", ". . .", "7"]),
        ("3 2\nale 1 2 \nrosé 3 4 \n# 5 6 \n", ["ale", "rosé", "#"]),
        ("\ufeffa\t1\t2\r\n\r\nb\xa0c  3.0 4e0\r\nd 5 6\r\na 9 9", ["a", "b\xa0c", "d"]),
    ],
)
def test_read_vector_file_parses_words_and_vectors(write_file, content, expected_words):
    words, vectors = read_vector_file(write_file(content, "vectors.txt"))
    assert (words, vectors.tolist(), vectors.dtype) == (expected_words, [[1, 2], [3, 4], [5, 6]], "float32")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nb 1\n", "line 2: expected a word and 2 numbers, found 1"),
        ("a 1 2\nb 1 nan\n", "line 2: a value is not a finite number"),
        ("a 1 2\nb 1 x\n", "line 2: a value is not a finite number"),
        ("3 2\na 1 2\n", "declares 3 words, but the file has 1"),
        ("only words\n", "line 1: expected a word followed by space-separated numbers"),
        ("", "empty"),
    ],
)
def test_read_vector_file_rejects_malformed_file(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_vector_file(write_file(content, "vectors.txt"))


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, create_zip])
@pytest.mark.parametrize(
    "content",
    [encode_text(), encode_text("utf-16"), encode_text("cp1252"), encode_binary(), encode_binary(b"")],
    ids=["utf-8", "utf-16", "cp1252", "binary", "binary_without_newlines"],
)
def test_read_vector_file_detects_format_and_compression(write_file, content, compress):
    words, vectors = read_vector_file(write_file(compress(content), "vectors"))
    assert (words, vectors.tolist()) == (WORDS, VECTORS.tolist())


def test_read_vector_file_reads_binary_records_across_blocks(write_file):
    expected = np.random.default_rng(0).standard_normal((2000, 300), np.float32)
    records = [b"w%d %s\n" % (index, row.tobytes()) for index, row in enumerate(expected)]
    words, vectors = read_vector_file(write_file(b"".join([b"2000 300\n", *records]), "vectors.bin"))
    assert words == [f"w{index}" for index in range(2000)]
    np.testing.assert_array_equal(vectors, expected)


def test_invalid_utf8_word_does_not_affect_other_words(write_file, caplog):
    words, _ = read_vector_file(write_file("пиво 1 2\n".encode() + b"caf\xc3 3 4\n", "vectors.txt"))
    assert words == ["пиво", "cafÃ"]
    assert "1 word(s) that are not UTF-8" in caplog.text


UNREADABLE_FILES = {
    "is a fastText model": gzip.compress(struct.pack("<3i", 793712314, 12, 300)),
    "zip archive of 2 files.*50d.txt.*100d.txt": create_zip(encode_text(), ["50d.txt", "100d.txt"]),
    "is a pickle": pickle.dumps({"ale": [1, 2]}),
    "is a tar archive": gzip.compress(tarfile.TarInfo("vectors.txt").tobuf()),
    "compressed with xz": lzma.compress(encode_text()),
    "is a safetensors file": safetensors.numpy.save({"embeddings": VECTORS}),
    "binary file with no word2vec header": VECTORS[1:].tobytes(),
    "truncated or corrupt: Compressed file ended": gzip.compress(encode_text())[:-12],
    "truncated or corrupt: File is not a zip": create_zip(encode_text())[:50],
    "binary record 3: expected a word and 2 float32 values": encode_binary()[:-3],
    "declares 3 words, but the file has 2": encode_binary()[:-11],
    "binary record 2: a value is not a finite": encode_binary(vectors=np.where(VECTORS, VECTORS, np.nan)),
    "line 2: expected a word and 3 numbers, found 2": "2 3\nale 1 2\nrosé 3 4\n",
}


@pytest.mark.parametrize("message", UNREADABLE_FILES)
def test_read_vector_file_names_cause_of_unreadable_file(write_file, message):
    with pytest.raises(InputError, match=message):
        read_vector_file(write_file(UNREADABLE_FILES[message], "vectors.bin"))
