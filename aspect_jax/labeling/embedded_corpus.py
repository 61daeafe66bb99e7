"""A sample of sentences, with a pretrained transformer's vector for each word in its context."""

__lazy_modules__ = ["sklearn.feature_extraction.text"]

from collections.abc import Sequence
from itertools import batched

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from aspect_jax.contextual.pretrained import PretrainedTransformer
from aspect_jax.contextual.word_vectors import compute_word_vectors
from aspect_jax.engine.forest import compute_offsets
from aspect_jax.io.progress import create_progress_bar

_CHUNK_SIZE = 512


class EmbeddedCorpus:
    """The words of `sentences`, concatenated.

    Attributes:
        words: [words] in lowercase.
        is_content: [words] whether it has only letters, and is not an English stop word.
        vectors: [words, features] centered on the mean content word.
        word_counts: [sentences] the length of each sentence.
        starts: [sentences] the index of its first word.
    """

    def __init__(self, sentences: Sequence[Sequence[str]], transformer: PretrainedTransformer):
        self.sentences, self._transformer = sentences, transformer
        self.words = np.array([word.lower() for words in sentences for word in words], object)
        self.is_content = np.array([word.isalpha() and word not in ENGLISH_STOP_WORDS for word in self.words])
        self.word_counts = np.array(list(map(len, sentences)))
        self.starts = compute_offsets(self.word_counts)
        chunks = []
        with create_progress_bar(desc="Reading", total=len(sentences), unit=" sentences") as bar:
            for chunk in batched(sentences, _CHUNK_SIZE):
                chunks.append(self._embed_words(chunk))
                bar.update(len(chunk))
        self.vectors = np.concatenate(chunks)
        self._mean = self.vectors[self.is_content].sum(axis=0) / max(self.is_content.sum(), 1)
        self.vectors -= self._mean

    def embed_phrases(self, phrases: Sequence[Sequence[str]]) -> np.ndarray:
        """Returns the centered vector, [phrases, features], of each phrase on its own."""
        counts = np.array(list(map(len, phrases)))
        return (
            np.add.reduceat(self._embed_words(phrases), compute_offsets(counts)) / counts[:, None]
            - self._mean
        )

    def _embed_words(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        config, params, tokenizer = self._transformer
        return compute_word_vectors(config, params, tokenizer.encode(sentences))
