import dataclasses
import errno
from pathlib import Path

import pytest

from aspect_jax.errors import InputError
from aspect_jax.inference.storage import load_model, save_model
from aspect_jax.io.archive import is_archive


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data[:-100], "truncated or corrupt"),
        (lambda data: b"", "truncated or corrupt"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum mismatch"),
        (lambda data: data.replace(b'version\\": 1', b'version\\": 7'), "format version 7.*Upgrade"),
        (lambda data: data.replace(b"aspect_jax", b"other_tool"), "not written by aspect_jax"),
    ],
    ids=["truncated", "empty", "flipped_bit", "future_format", "other_program"],
)
def test_load_model_rejects_corrupt_file(model_directory, tmp_path, corrupt, message):
    contents = (model_directory / "model.safetensors").read_bytes()
    (tmp_path / "model.safetensors").write_bytes(corrupt(contents))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)


def test_load_model_rejects_wrong_weight_shape(model, tmp_path):
    weights = model.weights | {"embedding_table": model.weights["embedding_table"][1:]}
    save_model(dataclasses.replace(model, weights=weights), tmp_path, {})
    with pytest.raises(InputError, match=r"'weights/embedding_table' is float32\[\d+, 6\]; expected"):
        load_model(tmp_path)
    assert is_archive(tmp_path / "model.safetensors")


@pytest.mark.parametrize("has_earlier_model", [False, True])
def test_save_model_is_atomic_on_full_disk(model, tmp_path, monkeypatch, has_earlier_model):
    directory, write_bytes = tmp_path / "model", Path.write_bytes
    if has_earlier_model:
        save_model(model, directory, {"metrics.json": "old"})
    expected = read_files(tmp_path)

    def write_at_most_100_bytes(path, data):
        write_bytes(path, data[:100])
        if len(data) > 100:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_at_most_100_bytes)
    with pytest.raises(InputError, match="No space left"):
        save_model(model, directory, {"metrics.json": "new"})
    assert read_files(tmp_path) == expected
