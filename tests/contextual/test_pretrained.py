"""The transformer's outputs equal those of `transformers`."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tiny_transformer import write_transformer

from aspect_jax.contextual.pretrained import load_transformer
from aspect_jax.contextual.word_vectors import compute_word_vectors
from aspect_jax.errors import InputError
from aspect_jax.trees.tokens import tokenize

TEXTS = ["The host wasn't attentive, but good.", "Soup!", "Awful bread"]
RECORDED_OUTPUTS = json.loads(Path(__file__).with_name("transformers_outputs.json").read_text())
"""The first feature of each word of `TEXTS`, from `compute_reference_vectors` on the tiny models."""

pytestmark = pytest.mark.usefixtures("strict_numerics")


def compute_vectors(source):
    config, params, tokenizer = load_transformer(source)
    return compute_word_vectors(config, params, tokenizer.encode(list(map(tokenize, TEXTS))))


def compute_reference_vectors(source):
    """Runs each text alone, and averages the tokens that overlap each word."""
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(source)
    model, vectors = transformers.AutoModel.from_pretrained(source), []
    for text in TEXTS:
        tokens = tokenizer(text, return_offsets_mapping=True, return_tensors="pt")
        states = model(tokens["input_ids"]).last_hidden_state[0].detach().numpy()
        starts, stops = tokens["offset_mapping"][0].numpy().T
        stop = 0
        for word in tokenize(text):
            start = text.index(word, stop)
            stop = start + len(word)
            vectors.append(states[(starts < stop) & (stops > start)].mean(axis=0))
    return np.array(vectors)


@pytest.mark.parametrize(("model_type", "prefix"), [("bert", ""), ("bert", "bert."), ("roberta", "roberta.")])
def test_word_vectors_match_recorded_outputs(tmp_path, model_type, prefix):
    vectors = compute_vectors(write_transformer(tmp_path, model_type, layer_count=2, prefix=prefix))
    np.testing.assert_allclose(vectors[:, 0], RECORDED_OUTPUTS[model_type], atol=2e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model_type", RECORDED_OUTPUTS)
def test_recorded_outputs_match_transformers(tmp_path, model_type):
    vectors = compute_reference_vectors(write_transformer(tmp_path, model_type, layer_count=2))
    np.testing.assert_allclose(vectors[:, 0], RECORDED_OUTPUTS[model_type], atol=2e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "google-bert/bert-base-uncased",
        "FacebookAI/roberta-base",
    ],
)
def test_published_model_matches_transformers(name):
    expected = compute_reference_vectors(name)
    np.testing.assert_allclose(compute_vectors(name), expected, atol=3e-3)  # The table is float16.


def test_legacy_layer_norm_names_are_read(tmp_path):
    source, path = write_transformer(tmp_path, layer_count=2), tmp_path / "model.safetensors"
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor.copy()
        for name, tensor in load_file(path).items()
    }
    save_file(renamed, path)
    np.testing.assert_allclose(compute_vectors(source)[:, 0], RECORDED_OUTPUTS["bert"], atol=2e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mpnet"}, "architecture 'mpnet'; an encoder must be one of bert, roberta"),
        ({"hidden_act": "relu"}, "sets hidden_act to 'relu'; expected 'gelu'"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"num_hidden_layers": 2}, "has no 'encoder.layer.1"),
    ],
)
def test_unsupported_config_is_rejected(tmp_path, changes, message):
    source, path = write_transformer(tmp_path), tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(InputError, match=message):
        load_transformer(source)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_corrupt_or_missing_file_is_named(tmp_path, name):
    source = write_transformer(tmp_path)
    (tmp_path / name).write_text("[")
    with pytest.raises(InputError, match=name):
        load_transformer(source)
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=f"must contain {name}"):
        load_transformer(source)


@pytest.mark.parametrize("name", ["config.json", "absent"])
def test_path_that_is_not_directory_is_rejected(transformer_directory, name):
    with pytest.raises(InputError, match="is neither a model directory nor the name"):
        load_transformer(f"{transformer_directory}/{name}")
