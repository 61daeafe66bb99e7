import json
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

from aspect_jax.data.embeddings import EMBEDDING_STDDEV, load_pretrained_embeddings
from aspect_jax.errors import InputError

SUBWORDS = ["[UNK]", "hop", "##py", "beer"]
SUBWORD_TABLE = np.random.default_rng(0).standard_normal((len(SUBWORDS), 6), np.float32)


def scale_vector(vector):
    return EMBEDDING_STDDEV * vector / np.sqrt((vector**2).mean())


@pytest.fixture
def model_directory(tmp_path):
    """A Hugging Face model with a WordPiece tokenizer over `SUBWORDS`."""
    token_flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": "[UNK]", "special": True, **token_flags}],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "vocab": {subword: index for index, subword in enumerate(SUBWORDS)},
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file({"embeddings.word_embeddings.weight": SUBWORD_TABLE}, tmp_path / "model.safetensors")
    return str(tmp_path)


@pytest.fixture
def vector_file(write_file):
    return str(write_file("Good 5 0.1 5\nbad -5 0.1 -5\nflat 0 -0.2 0\ngood 9 9 9\n", "vectors.txt"))


def test_embed_tokens_averages_subword_vectors(model_directory):
    table = SUBWORD_TABLE - SUBWORD_TABLE.mean(axis=0)
    actual = load_pretrained_embeddings(model_directory, 100).embed_tokens(["Hoppy", "beer", "😀", "\ud83d"])
    expected = [scale_vector(table[1] + table[2]), scale_vector(table[3]), [0] * 6, [0] * 6]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("source_fixture", ["model_directory", "vector_file"])
def test_pretrained_embeddings_can_be_pickled_after_use(request, source_fixture):
    embeddings = load_pretrained_embeddings(request.getfixturevalue(source_fixture), 100)
    expected = embeddings.embed_tokens(["hoppy", "good"])
    actual = pickle.loads(pickle.dumps(embeddings)).embed_tokens(["hoppy", "good"])
    assert expected.any()
    np.testing.assert_array_equal(actual, expected)


def test_load_pretrained_embeddings_projects_onto_principal_components(vector_file):
    good, bad, unknown = load_pretrained_embeddings(vector_file, 1).embed_tokens(["good", "BAD", "other"])[
        :, 0
    ]
    assert (abs(good), good + bad, unknown) == pytest.approx((EMBEDDING_STDDEV, 0, 0))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nobody/nothing", r"download from Hugging Face failed \(no route\).*set `vectors` to .*'none'"),
        ("directory/glove.txt", r"directory/glove\.txt: cannot be read"),
    ],
)
def test_load_pretrained_embeddings_reports_unavailable_source(monkeypatch, source, message):
    def raise_connection_error(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_connection_error)
    with pytest.raises(InputError, match=message):
        load_pretrained_embeddings(source, 10)
