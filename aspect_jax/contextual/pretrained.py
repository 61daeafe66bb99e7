"""Converts a Hugging Face BERT, DistilBERT, RoBERTa or XLM-RoBERTa model to a `Transformer`."""

__lazy_modules__ = ["safetensors.numpy"]

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from aspect_jax.contextual.subwords import SubwordTokenizer
from aspect_jax.data.model_files import (
    CONFIG_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    WORDPIECE_FILES,
    check_table_size,
    read_model_tokenizer,
    resolve_model_files,
)
from aspect_jax.errors import InputError
from aspect_jax.models.transformer import TransformerConfig

MAX_WINDOW_LENGTH = 128
"""Attention's cost per token grows with the window, so a longer text is read in several windows."""

_MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "distilbert")
_REQUIRED_SETTINGS = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
_DISTILBERT_SETTING_NAMES = {
    "activation": "hidden_act",
    "hidden_dim": "intermediate_size",
    "n_heads": "num_attention_heads",
    "n_layers": "num_hidden_layers",
}
_BERT_TENSOR_NAMES = {
    r"^(bert|roberta|distilbert)\.": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    # DistilBERT's names.
    r"^transformer\.": "encoder.",
    r"\.q_lin\.": ".self.query.",
    r"\.k_lin\.": ".self.key.",
    r"\.v_lin\.": ".self.value.",
    r"\.out_lin\.": ".output.dense.",
    r"\.sa_layer_norm\.": ".attention.output.LayerNorm.",
    r"\.ffn\.lin1\.": ".intermediate.dense.",
    r"\.ffn\.lin2\.": ".output.dense.",
    r"\.output_layer_norm\.": ".output.LayerNorm.",
    r"^pre_classifier\.": "pooler.dense.",
    # The names in RoBERTa's classification head.
    r"^classifier\.dense\.": "pooler.dense.",
    r"^classifier\.out_proj\.": "classifier.",
}


class PretrainedTransformer(NamedTuple):
    """The arguments of `Transformer(config).apply({"params": params}, rows)`, and the source of `rows`."""

    config: TransformerConfig
    params: dict[str, Any]
    tokenizer: SubwordTokenizer


def load_transformer(source: str) -> PretrainedTransformer:
    """Loads a model directory, or downloads a Hugging Face model on its first use.

    Raises:
        InputError: A file is missing or invalid, or the architecture is not supported.
    """
    with open_checkpoint(source, "encoder") as (transformer, _, _):
        return transformer


@contextmanager
def open_checkpoint(
    source: str, option: str
) -> Iterator[tuple[PretrainedTransformer, dict[str, Any], dict[str, np.ndarray]]]:
    """Like `load_transformer`, but also yields config.json and all arrays, under BERT's names.

    A key that is missing from either, also in the `with` block, raises `InputError`.

    Args:
        source: A model directory or a Hugging Face repository ID.
        option: The option that named `source`, for messages.
    """
    # The architecture is checked before the weights are downloaded.
    config_path = resolve_model_files(source, [CONFIG_FILE], option) / CONFIG_FILE
    try:
        _read_settings(config_path, source)
        # Resolved together, so that the files are of one revision.
        names = [[CONFIG_FILE, *files, WEIGHTS_FILE] for files in ([TOKENIZER_FILE], WORDPIECE_FILES)]
        directory = resolve_model_files(source, names[0], option, alternative_names=names[1])
        settings = _read_settings(directory / CONFIG_FILE, source)
        definition, id_count = read_model_tokenizer(directory)
        arrays = {_rename_tensor(name): array for name, array in load_file(directory / WEIGHTS_FILE).items()}
        config, params, table = _convert_model(settings, arrays)
        check_table_size(source, id_count, "the embedding table", len(table))
        tokenizer = SubwordTokenizer(definition, table, config.window_length)
        yield PretrainedTransformer(config, params, tokenizer), settings, arrays
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{source}: {CONFIG_FILE} or {WEIGHTS_FILE} has no {error}.") from error
    except (AttributeError, SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{source}: {CONFIG_FILE} or {WEIGHTS_FILE} cannot be read: {error}.") from error


def _read_settings(path: Path, source: str) -> dict[str, Any]:
    """Returns the contents of config.json, if its architecture is supported."""
    settings = json.loads(path.read_bytes())
    if (model_type := settings.get("model_type")) not in _MODEL_TYPES:
        raise InputError(
            f"{source}: has the architecture {model_type!r}; an encoder must be one of "
            f"{', '.join(_MODEL_TYPES)}."
        )
    if model_type == "distilbert":
        settings = {_DISTILBERT_SETTING_NAMES.get(name, name): value for name, value in settings.items()}
    for name, expected in _REQUIRED_SETTINGS.items():
        if (value := settings.get(name, expected)) != expected:
            raise InputError(f"{source}: {CONFIG_FILE} sets {name} to {value!r}; expected {expected!r}.")
    return settings


def _rename_tensor(name: str) -> str:
    for pattern, replacement in _BERT_TENSOR_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _convert_model(
    settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[TransformerConfig, dict[str, Any], np.ndarray]:
    """Returns the config, the parameters and the embedding table. Task heads and the pooler are ignored."""

    def get_array(name: str) -> np.ndarray:
        return arrays[name].astype(np.float32, copy=False)

    def convert_dense(*modules: str) -> dict[str, np.ndarray]:
        weight, bias = (
            np.concatenate([get_array(f"{module}.{field}") for module in modules])
            for field in ("weight", "bias")
        )
        return {"kernel": np.ascontiguousarray(weight.T), "bias": bias}

    def convert_norm(module: str) -> dict[str, np.ndarray]:
        return {
            "scale": get_array(f"{module}.LayerNorm.weight"),
            "bias": get_array(f"{module}.LayerNorm.bias"),
        }

    # RoBERTa counts positions from after its padding ID. Every token has the first token type.
    first_position = settings.get("pad_token_id", 1) + 1 if "roberta" in settings["model_type"] else 0
    positions = get_array("embeddings.position_embeddings.weight")[first_position:][:MAX_WINDOW_LENGTH]
    if settings["model_type"] != "distilbert":
        positions = positions + get_array("embeddings.token_type_embeddings.weight")[0]
    params: dict[str, Any] = {
        "positions": {"embedding": positions},
        "embedding_norm": convert_norm("embeddings"),
    }
    for index in range(settings["num_hidden_layers"]):
        layer = f"encoder.layer.{index}"
        projections = (f"{layer}.attention.self.{name}" for name in ("query", "key", "value"))
        params[f"attention_{index}"] = {
            "query_key_value": convert_dense(*projections),
            "output": convert_dense(f"{layer}.attention.output.dense"),
        }
        params[f"attention_norm_{index}"] = convert_norm(f"{layer}.attention.output")
        params[f"feedforward_{index}"] = {
            "input": convert_dense(f"{layer}.intermediate.dense"),
            "output": convert_dense(f"{layer}.output.dense"),
        }
        params[f"feedforward_norm_{index}"] = convert_norm(f"{layer}.output")
    config = TransformerConfig(
        settings["num_hidden_layers"],
        settings["num_attention_heads"],
        settings["intermediate_size"],
        len(positions),
        settings.get("layer_norm_eps", 1e-12),
    )
    return config, params, arrays["embeddings.word_embeddings.weight"].astype(np.float16)
