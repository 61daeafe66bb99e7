"""Pretrained word vectors: a GloVe or word2vec file, or a Hugging Face model's embedding table."""

__lazy_modules__ = ["tokenizers"]

import dataclasses
import json
import logging
import re
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from aspect_jax.data.embedding_files import read_vector_file
from aspect_jax.data.embedding_models import read_model_embeddings
from aspect_jax.trees.tokens import normalize_token

logger = logging.getLogger(__name__)

type _TokenEncoder = Callable[[str], list[int]]  # Maps a token to its row indices in the embedding table.

NO_VECTORS = "none"
EMBEDDING_STDDEV = 0.4
_TOKEN_CACHE_SIZE = 1 << 16
_REPOSITORY_ID_PATTERN = re.compile(r"[\w-][\w.-]*/[\w.-]+")
_VECTOR_FILE_SUFFIXES = (".txt", ".vec", ".bin", ".gz", ".bz2", ".zip")
# A subword tokenizer would split these parts of contractions into letters, or match unrelated words.
_CONTRACTION_EXPANSIONS = {
    "n't": "not",
    "ca": "can",
    "wo": "will",
    "'re": "are",
    "'ve": "have",
    "'m": "am",
    "'ll": "will",
    "'d": "would",
}


@dataclasses.dataclass(frozen=True)
class PretrainedEmbeddings:
    """An embedding table over whole words or over subwords.

    Attributes:
        table: `[row_count, embed_dim]` float16 vectors.
        words: The normalized word of each row. Unused if `tokenizer` is set.
        tokenizer: The JSON definition of a Hugging Face tokenizer whose IDs index `table`.
    """

    table: np.ndarray
    words: Sequence[str] = ()
    tokenizer: str | None = None

    def embed_tokens(self, tokens: Sequence[str]) -> np.ndarray:
        """Averages the subword vectors of each token.

        Args:
            tokens: Unnormalized tokens.

        Returns:
            `[token_count, embed_dim]` float32 vectors, each with a root mean square of `EMBEDDING_STDDEV`.
            A token that has no row in `table` gets zeros.
        """
        vectors = np.zeros((len(tokens), self.table.shape[1]), np.float32)
        ids_per_token = list(map(self._encode_token, tokens))
        subword_counts = np.fromiter(map(len, ids_per_token), int, len(tokens))
        subword_ids = np.fromiter(chain.from_iterable(ids_per_token), int)
        offsets = subword_counts.cumsum() - subword_counts
        for position in range(subword_counts.max(initial=0)):
            (token_indices,) = (subword_counts > position).nonzero()
            vectors[token_indices] += self.table[subword_ids[offsets[token_indices] + position]]
        return vectors * (EMBEDDING_STDDEV / np.sqrt((vectors**2).mean(axis=1, keepdims=True)).clip(min=1e-6))

    @cached_property
    def _encode_token(self) -> _TokenEncoder:
        """Cached, because tokenization is slow and out-of-vocabulary tokens recur across batches."""
        if self.tokenizer is None:
            return lru_cache(_TOKEN_CACHE_SIZE)(_create_word_encoder(self.words))
        return lru_cache(_TOKEN_CACHE_SIZE)(_create_subword_encoder(self.tokenizer))

    def __reduce__(self) -> tuple[Any, ...]:
        """Omits `_encode_token`, which cannot be pickled."""
        return type(self), (self.table, self.words, self.tokenizer)


def load_pretrained_embeddings(source: str, max_embed_dim: int) -> PretrainedEmbeddings | None:
    """Loads word vectors, then centers them and scales them to `EMBEDDING_STDDEV`.

    Args:
        source: A vector file, a model directory, a Hugging Face repository ID, or "none".
        max_embed_dim: Vectors with more dimensions are projected onto this many principal components.

    Returns:
        The embeddings, or None if `source` is "none".
    """
    if source.lower() == NO_VECTORS:
        return None
    path = Path(source).expanduser()
    if path.is_dir() or (
        not path.exists()
        and _REPOSITORY_ID_PATTERN.fullmatch(source)
        and path.suffix not in _VECTOR_FILE_SUFFIXES
    ):
        table, tokenizer_json = read_model_embeddings(source)
        embeddings = PretrainedEmbeddings(_standardize_table(table, max_embed_dim), tokenizer=tokenizer_json)
    else:
        words, table = read_vector_file(path)
        word_indices: dict[str, int] = {}
        for index, word in enumerate(words):  # Vector files list the most frequent variant first.
            word_indices.setdefault(normalize_token(word), index)
        table = table[list(word_indices.values())]  # Frees the original, which can be several gigabytes.
        embeddings = PretrainedEmbeddings(_standardize_table(table, max_embed_dim), list(word_indices))
    logger.info("Word vectors: %s, %d rows of %d dimensions.", source, *embeddings.table.shape)
    return embeddings


def _create_word_encoder(words: Sequence[str]) -> _TokenEncoder:
    word_indices = {word: index for index, word in enumerate(words)}

    def encode_token(token: str) -> list[int]:
        index = word_indices.get(normalize_token(token))
        return [] if index is None else [index]

    return encode_token


def create_tokenizer(definition: dict[str, Any]) -> Any:
    """Returns the tokenizer of a parsed tokenizer.json, with no padding or truncation."""
    tokenizer: Any = Tokenizer.from_str(json.dumps(definition | {"padding": None, "truncation": None}))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # For tokenizers >= 1.0.


def _create_subword_encoder(tokenizer_json: str) -> _TokenEncoder:
    definition = json.loads(tokenizer_json)
    tokenizer = create_tokenizer(definition)
    special_ids = {token["id"] for token in definition.get("added_tokens", ())}  # Such as [UNK].

    def encode_token(token: str) -> list[int]:
        word = normalize_token(token)
        # Byte-level tokenizers mark a word by its leading space. Lone surrogates have no UTF-8 encoding.
        text = " " + _CONTRACTION_EXPANSIONS.get(word, word).encode(errors="ignore").decode()
        subword_ids = tokenizer.encode(text, add_special_tokens=False).ids
        return [subword_id for subword_id in subword_ids if subword_id not in special_ids]

    return encode_token


def _standardize_table(table: np.ndarray, max_embed_dim: int) -> np.ndarray:
    """Centers `table`, reduces it to `max_embed_dim` columns by PCA, and scales it to `EMBEDDING_STDDEV`.

    A float32 `table` is modified in place.
    """
    mean = table.mean(axis=0, dtype=np.float64).astype(np.float32)
    table = np.require(table, np.float32, "W")
    table -= mean
    if table.shape[1] > max_embed_dim:
        _, eigenvectors = np.linalg.eigh((table.T @ table).astype(np.float64))
        table = table @ eigenvectors[:, : -max_embed_dim - 1 : -1].astype(np.float32)
    table *= EMBEDDING_STDDEV / (table.std() or 1)
    return table.astype(np.float16)
