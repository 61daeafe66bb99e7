import io
import sys
from contextlib import contextmanager

import pytest

from aspect_jax.errors import InputError
from aspect_jax.io.files import get_cache_directory, open_binary, open_text_stream

ASCII_ROWS = "7,The soup was cold and the waiter ignored us\n" * 10_000  # Longer than chardet's default.
LEGACY_TEXTS = {
    "cp1250": "1,Zupa była zimna, a obsługa bardzo niemiła\n2,Świeże śledzie, chcę wrócić w piątek\n",
    "cp1251": "1,Суп был холодный, а официант грубый\n2,Отличный десерт\n",
    "cp1253": "1,Η σούπα ήταν κρύα και ο σερβιτόρος αγενής\n2,Πολύ νόστιμο γλυκό\n",
    "koi8-r": "1,Суп был холодный, а официант грубый\n2,Отличный десерт\n",
    "cp932": "1,スープが冷めていました\n2,店員さんはとても親切です\n",
    "gb18030": "1,这家餐厅的服务非常好\n2,价格有点贵，但是味道不错\n",
    "mac-roman": "1,Le dîner était déjà froid\n2,Une bière fraîche à côté du théâtre, ça plaît\n",
}


@contextmanager
def open_text(path, encoding=None):
    with open_binary(path) as stream, open_text_stream(stream, str(path), encoding) as text_stream:
        yield text_stream


@pytest.fixture
def decode_file(tmp_path):
    """Returns a function that writes bytes to a file and reads them with `open_text`."""

    def write_and_read(content, encoding=None):
        path = tmp_path / "input"
        path.write_bytes(content)
        with open_text(path, encoding) as text_stream:
            return text_stream.read()

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        pytest.param("plain\r\n", id="ascii"),
        pytest.param("Crème brûlée, €5 – we’re\n", id="accents"),
        pytest.param(ASCII_ROWS + "8,A café", id="accent-in-last-character"),
        pytest.param(ASCII_ROWS + "8,Only £5\n", id="symbol-in-last-line"),
    ],
)
def test_open_text_detects_common_encodings(decode_file, text, encoding):
    assert decode_file(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("", id="empty"),
        pytest.param("é", id="one-character"),
        pytest.param("🙂🍺👍🏽,★★★★☆\n", id="emoji"),
        pytest.param("good +AGEAYgBj- beer ~{<:Ky~}\n", id="ascii-resembling-escape-encodings"),
        pytest.param("\x1b[2J\x07\x01\n", id="control-characters"),
        pytest.param("GIF89a café\n", id="binary-signature"),
        pytest.param('<meta charset="cp1251"> café\n', id="markup-declaration"),
        pytest.param("好" * 100_000, id="character-split-by-sample-end"),
        pytest.param("a" * 65_535 + "好", id="character-split-by-block-end"),
    ],
)
def test_open_text_reads_valid_utf8_without_warning(decode_file, caplog, text):
    assert decode_file(text.encode()) == text
    assert not caplog.records


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_open_text_detects_utf16_without_byte_order_mark(decode_file, encoding):
    text = "id,text\n1,Cold soup\n"
    assert decode_file(text.encode(encoding)) == text


@pytest.mark.parametrize("prefix", ["", ASCII_ROWS], ids=["short", "after-ascii-rows"])
@pytest.mark.parametrize("encoding", LEGACY_TEXTS)
def test_open_text_detects_legacy_encoding_and_warns(decode_file, caplog, encoding, prefix):
    text = "id,text\n" + prefix + LEGACY_TEXTS[encoding]
    assert decode_file(text.encode(encoding)) == text
    assert f"decoding as {encoding}. Override with `encoding`" in caplog.text


def test_open_text_uses_explicit_encoding(decode_file, caplog):
    assert decode_file("μπύρα".encode("cp1253"), "cp1253") == "μπύρα"
    assert not caplog.records


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        pytest.param(b"a\nb\n\xe9\n", "utf-8", "byte offset 4: not valid utf-8", id="wrong-encoding"),
        pytest.param(b"\xef\xbb\xbfa\xe9\n", "utf-8", "byte offset 4: not valid utf-8", id="after-bom"),
        pytest.param(b"a\0b\0", "utf-16", "not valid utf-16", id="missing-bom"),
        pytest.param(bytes(range(256)), None, "byte offset 128: not valid utf-8", id="binary"),
    ],
)
def test_open_text_undecodable_file_names_encoding_option(decode_file, content, encoding, message):
    with pytest.raises(InputError, match=f"{message}.*Specify the file's encoding with `encoding`"):
        decode_file(content, encoding)


def test_open_text_reports_byte_offset_when_reading_lines(tmp_path):
    path = tmp_path / "input"
    path.write_bytes(ASCII_ROWS.encode() + b"\xe9\n" + ASCII_ROWS.encode())
    with (
        pytest.raises(InputError, match=f"byte offset {len(ASCII_ROWS):,}:"),
        open_text(path, "utf-8") as text_stream,
    ):
        list(text_stream)


def test_open_text_rejects_unknown_encoding(decode_file):
    with pytest.raises(InputError, match="`encoding`: unknown text encoding 'klingon'"):
        decode_file(b"a", "klingon")


def test_open_text_rejects_missing_file(tmp_path):
    with pytest.raises(InputError, match="missing: cannot be read"), open_text(tmp_path / "missing"):
        pass


def test_open_text_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("thé".encode())))
    with open_text("-") as text_stream:
        assert text_stream.read() == "thé"


def test_get_cache_directory_uses_environment_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("ASPECT_JAX_CACHE", str(tmp_path))
    assert get_cache_directory() == tmp_path
