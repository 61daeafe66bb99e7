"""Reads the word embedding table and the tokenizer of a Hugging Face model."""

__lazy_modules__ = ["safetensors"]

import re

import numpy as np
from safetensors import SafetensorError, safe_open

from aspect_jax.data.model_files import (
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    check_table_size,
    read_tokenizer,
    resolve_model_files,
)
from aspect_jax.errors import InputError

_WORD_TABLE_PATTERN = re.compile(r"((word|tok|token)_embeddings?|embed_tokens|embed_in|wte|shared)\.weight$")
_GENERIC_TABLE_PATTERN = re.compile(r"embeddings?\.weight$|^embeddings$")
_NON_WORD_TABLE_PATTERN = re.compile(r"(position|pos_|type_|segment)\w*(\.embeddings?)?\.weight$")


def read_model_embeddings(source: str) -> tuple[np.ndarray, str]:
    """Reads a model, and downloads it if necessary.

    Args:
        source: A model directory or a Hugging Face repository ID.

    Returns:
        The `[row_count, embed_dim]` table, and the JSON definition of the tokenizer whose IDs index it.
    """
    directory = resolve_model_files(source, [TOKENIZER_FILE, WEIGHTS_FILE], "vectors")
    tokenizer_json, id_count = read_tokenizer(directory / TOKENIZER_FILE)
    try:
        with safe_open(directory / WEIGHTS_FILE, "numpy") as tensors:
            shapes = {name: tensors.get_slice(name).get_shape() for name in tensors.keys()}  # noqa: SIM118
            return tensors.get_tensor(_select_word_table(shapes, id_count, source)), tokenizer_json
    except (SafetensorError, TypeError) as error:
        raise InputError(f"{directory / WEIGHTS_FILE}: cannot be read: {error}.") from error


def _select_word_table(shapes: dict[str, list[int]], id_count: int, source: str) -> str:
    """Returns the name of the tensor in `shapes` that embeds the tokenizer's `id_count` IDs."""
    names = [name for name in shapes if len(shapes[name]) == 2 and not _NON_WORD_TABLE_PATTERN.search(name)]
    word_tables = list(filter(_WORD_TABLE_PATTERN.search, names))
    candidates = word_tables or list(filter(_GENERIC_TABLE_PATTERN.search, names))
    if not candidates:
        raise InputError(f"{source}: {WEIGHTS_FILE} contains no word embedding table.")
    matches = [name for name in candidates if shapes[name][0] >= id_count]
    if not matches:
        check_table_size(source, id_count, candidates[0], shapes[candidates[0]][0])
    if len(matches) > 1 and not word_tables:  # An encoder and a decoder may each have a valid word table.
        raise InputError(f"{source}: cannot determine which tensor embeds words: {', '.join(matches)}.")
    return matches[0]
