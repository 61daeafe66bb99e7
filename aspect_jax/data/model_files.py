"""Finds the files of a Hugging Face model, in a directory or in the download cache."""

__lazy_modules__ = ["huggingface_hub"]

import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub

from aspect_jax.errors import InputError, format_option

logger = logging.getLogger(__name__)

CONFIG_FILE = "config.json"
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "model.safetensors"
WORDPIECE_FILES = ("vocab.txt", "tokenizer_config.json")
"""What older BERT models have in place of `TOKENIZER_FILE`."""

_MODEL_NAME_PATTERN = re.compile(r"[\w-][\w.-]*(/[\w.-]+)?")
_PINNED_REVISIONS = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "714eb0fa89d2f80546fda750413ed43d93601a13",
}


def resolve_model_files(
    source: str, file_names: Sequence[str], option: str, alternative_names: Sequence[str] = ()
) -> Path:
    """Returns a directory that holds `file_names`. No request is sent if the cache has them.

    Args:
        source: A model directory or a Hugging Face repository ID.
        file_names: The required files.
        option: The option that named `source`, for messages.
        alternative_names: The files that are required instead, if the model lacks one of `file_names`.
    """
    directory = Path(source).expanduser()
    if not directory.is_dir():
        if directory.exists() or not _MODEL_NAME_PATTERN.fullmatch(source):
            raise InputError(f"{source}: is neither a model directory nor the name of a Hugging Face model.")
        directory = _fetch_snapshot(source, file_names, option, alternative_names)
    if alternative_names and all((directory / name).is_file() for name in alternative_names):
        return directory
    for name in file_names:
        if not (directory / name).is_file():
            raise InputError(f"{source}: a model directory must contain {name}.")
    return directory


def read_tokenizer(path: Path) -> tuple[str, int]:
    """Returns the JSON text, and the row count that its IDs require. Added tokens are not counted."""
    try:
        tokenizer_json = path.read_text("utf-8")
        definition = json.loads(tokenizer_json)
        vocabulary = definition["model"]["vocab"]  # A list for Unigram, and otherwise a dict of IDs.
        ids = set(vocabulary.values() if isinstance(vocabulary, dict) else range(len(vocabulary)))
        return tokenizer_json, 1 + max(ids - {token["id"] for token in definition.get("added_tokens", ())})
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: is not a tokenizer definition: {type(error).__name__}: {error}."
        ) from error


def read_model_tokenizer(directory: Path) -> tuple[str, int]:
    """Like `read_tokenizer`, for a directory that has `TOKENIZER_FILE` or `WORDPIECE_FILES`."""
    if (directory / TOKENIZER_FILE).is_file():
        return read_tokenizer(directory / TOKENIZER_FILE)
    vocabulary_text, settings_text = ((directory / name).read_text("utf-8") for name in WORDPIECE_FILES)
    tokens, settings = vocabulary_text.removesuffix("\n").split("\n"), json.loads(settings_text)
    ids = {token: index for index, token in enumerate(tokens)}
    definition = {
        "version": "1.0",
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
            "strip_accents": settings.get("strip_accents"),
            "lowercase": settings.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "cls": ["[CLS]", ids["[CLS]"]],
            "sep": ["[SEP]", ids["[SEP]"]],
        },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }
    return json.dumps(definition), len(tokens)


def check_table_size(source: str, id_count: int, table_name: str, row_count: int) -> None:
    """Raises `InputError` if an embedding table lacks a row for one of the tokenizer's `id_count` IDs."""
    if id_count > row_count:
        raise InputError(
            f"{source}: {TOKENIZER_FILE} has {id_count:,} token IDs, but {table_name} has only "
            f"{row_count:,} rows. The tokenizer and the weights must be from the same model."
        )


def _fetch_snapshot(
    repository_id: str, file_names: Sequence[str], option: str, alternative_names: Sequence[str]
) -> Path:
    """Returns the cache directory of one commit."""
    revision = _PINNED_REVISIONS.get(repository_id)
    try:
        snapshot = _find_cached_snapshot(repository_id, file_names, revision)
        if alternative_names:
            snapshot = snapshot or _find_cached_snapshot(repository_id, alternative_names, revision)
        try:
            return snapshot or _download_snapshot(repository_id, file_names, revision)
        except huggingface_hub.errors.EntryNotFoundError:
            if not alternative_names:
                raise
            return _download_snapshot(repository_id, alternative_names, revision)
    except Exception as error:  # huggingface_hub propagates the exceptions of its HTTP library.
        cause = str(error).strip().partition("\n")[0][:200]
        if revision and (snapshot := _find_cached_snapshot(repository_id, file_names, "main")):
            logger.warning(
                "%s: the download of revision %s failed (%s); using the cached revision %s.",
                *(repository_id, revision, cause, snapshot.name),
            )
            return snapshot
        hints = [f"{format_option(option)} to a model directory"] * (option != "vectors")
        hints += [f"{format_option('vectors')} to a vector file or to 'none'"] * (option != "sentiment_model")
        raise InputError(
            f"{repository_id}: not a local path, and the download from Hugging Face failed ({cause}). "
            f"It must provide {' and '.join(file_names)}. To work offline, set {', or '.join(hints)}."
        ) from error


def _download_snapshot(repository_id: str, file_names: Sequence[str], revision: str | None) -> Path:
    for name in file_names:
        snapshot = Path(huggingface_hub.hf_hub_download(repository_id, name, revision=revision)).parent
        revision = snapshot.name  # A snapshot directory is named after its commit hash.
    return snapshot


def _find_cached_snapshot(repository_id: str, file_names: Sequence[str], revision: str | None) -> Path | None:
    paths = [
        huggingface_hub.try_to_load_from_cache(repository_id, name, revision=revision) for name in file_names
    ]
    return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None
