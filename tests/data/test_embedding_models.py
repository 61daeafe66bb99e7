import json
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save

from aspect_jax.config import DEFAULT_VECTORS
from aspect_jax.data.embedding_models import read_model_embeddings
from aspect_jax.errors import InputError

PINNED_COMMIT = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40
TOKENIZER = {"model": {"vocab": {"a": 0, "b": 1, "c": 2, "[PAD]": 3}}, "added_tokens": [{"id": 3}]}


def write_model(directory, shapes, tokenizer=TOKENIZER):
    """Fills each tensor with its index in `shapes`."""
    tensors = {name: np.full(shape, index, np.float32) for index, (name, shape) in enumerate(shapes.items())}
    (directory / "model.safetensors").write_bytes(save(tensors))
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(directory)


@pytest.mark.parametrize(
    "shapes",
    [
        {"text.token_embedding.weight": (3, 2), "text.position_embedding.weight": (77, 2)},
        {
            "text_embedding.weight": (4, 2),
            "pos_embedding.weight": (9, 2),
            "patch_embedding.weight": (9, 2, 2),
        },
        {"wte.weight": (8, 2), "entity_embedding.weight": (9, 2)},
        {"embeddings": (3, 2), "class_embedding.weight": (2, 2)},
        {"shared.weight": (3, 2), "decoder.embed_tokens.weight": (2, 2)},
    ],
)
def test_read_model_embeddings_selects_word_table(tmp_path, shapes):
    table, _ = read_model_embeddings(write_model(tmp_path, shapes))
    np.testing.assert_array_equal(table, np.zeros(next(iter(shapes.values())), np.float32), strict=True)


@pytest.mark.parametrize(
    ("shapes", "tokenizer", "message"),
    [
        (
            {"wte.weight": (2, 2), "x_embedding.weight": (9, 2)},
            TOKENIZER,
            "3 token IDs, but wte.weight .* 2 rows",
        ),
        ({"shared.weight": (2, 2)}, {"model": {"vocab": [["a", 0.0]] * 5}}, "5 token IDs"),
        ({"position_embedding.weight": (9, 2)}, TOKENIZER, "no word embedding table"),
        (
            {"a_embedding.weight": (9, 2), "b_embedding.weight": (9, 2)},
            TOKENIZER,
            "which tensor.*a_emb.*b_emb",
        ),
        ({"wte.weight": (3, 2)}, [], "tokenizer.json: is not a tokenizer definition"),
    ],
)
def test_read_model_embeddings_rejects_unusable_model(tmp_path, shapes, tokenizer, message):
    with pytest.raises(InputError, match=message):
        read_model_embeddings(write_model(tmp_path, shapes, tokenizer))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A mock hub that writes to a real cache layout. Its main branch advances after the first download."""
    state = SimpleNamespace(main=OLD_COMMIT, is_online=True, request_count=0)

    def download_file(repository_id, file_name, revision=None):
        state.request_count += 1
        if not state.is_online:
            raise ConnectionError("no route")
        commit, state.main = revision or state.main, NEW_COMMIT
        repository = tmp_path / f"models--{repository_id.replace('/', '--')}"
        path = repository / "snapshots" / commit / file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not revision:
            (repository / "refs").mkdir(exist_ok=True)
            (repository / "refs/main").write_text(commit)
        if file_name == "tokenizer.json":
            path.write_text(json.dumps(TOKENIZER | {"commit": commit}))
        else:
            path.write_bytes(save({"wte.weight": np.tile(np.frombuffer(commit.encode(), np.uint8), (3, 1))}))
        return str(path)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_file)
    state.download_file = download_file
    return state


def read_commits(source):
    """Returns the set of commits that the table and the tokenizer are from."""
    table, tokenizer_json = read_model_embeddings(source)
    return {table[0].tobytes().decode(), json.loads(tokenizer_json)["commit"]}


@pytest.mark.parametrize(("source", "commit"), [(DEFAULT_VECTORS, PINNED_COMMIT), ("a/model", OLD_COMMIT)])
def test_files_are_from_one_commit_and_are_downloaded_once(hub, source, commit):
    assert read_commits(source) == read_commits(source) == {commit}
    assert hub.request_count == 2


def test_partially_cached_model_does_not_mix_commits(hub):
    hub.download_file("a/model", "model.safetensors")
    assert read_commits("a/model") == {NEW_COMMIT}


@pytest.mark.parametrize("cached_commit", [PINNED_COMMIT, OLD_COMMIT])
def test_cached_main_branch_replaces_pinned_commit_only_offline(hub, caplog, cached_commit):
    for file_name in ("model.safetensors", "tokenizer.json"):
        hub.main = cached_commit
        hub.download_file(DEFAULT_VECTORS, file_name)
    hub.is_online = False
    assert read_commits(DEFAULT_VECTORS) == {cached_commit}
    assert ("using the cached revision" in caplog.text) == (cached_commit != PINNED_COMMIT)
    hub.is_online = True
    assert read_commits(DEFAULT_VECTORS) == {PINNED_COMMIT}
