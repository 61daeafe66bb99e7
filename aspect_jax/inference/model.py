"""A trained model. Every interface predicts through `Model.predict_probabilities`."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from aspect_jax.contextual.pretrained import PretrainedTransformer
from aspect_jax.data.embeddings import PretrainedEmbeddings
from aspect_jax.data.examples import Example
from aspect_jax.data.splits import hash_text
from aspect_jax.data.tasks import Task
from aspect_jax.engine.prefetching import prefetch
from aspect_jax.inference.classifier import Classifier, MemberParams, Weights
from aspect_jax.inference.decoding import LabelDecoder
from aspect_jax.inference.languages import LanguageFilter, create_encoder_filter, read_subword_vocabulary
from aspect_jax.inference.predictions import Predictions
from aspect_jax.inference.predictor import Predictor
from aspect_jax.inference.preprocessing import InferenceBatch, Sentences, TextPreprocessor
from aspect_jax.trees.tree import Tree, get_root_mask
from aspect_jax.trees.validation import sort_leaves

_TEXT_CHUNK_SIZE = 8192


@dataclasses.dataclass(frozen=True)
class Model:
    """Everything that prediction needs.

    Attributes:
        preprocessor: Texts to batches.
        classifier: The network's architecture.
        weights: Its trained arrays.
        decoder: Network outputs to predictions.
        train_text_hashes: The sorted hashes of the texts, and of their sentences, that the user labeled.
        default_columns: The `text_column` or `tree_column` that training was given, for files like its own.
        languages: The ISO 639 codes of the languages that are common in the training texts, if recorded.
    """

    preprocessor: TextPreprocessor
    classifier: Classifier
    weights: Weights
    decoder: LabelDecoder
    train_text_hashes: np.ndarray
    default_columns: dict[str, str] = dataclasses.field(default_factory=dict)
    languages: tuple[str, ...] = ()

    @property
    def task(self) -> Task:
        """The task and its class names."""
        return self.classifier.task

    @property
    def params(self) -> list[MemberParams]:
        """The cell and head parameters of each ensemble member."""
        return self.weights["members"]

    @property
    def has_model_made_labels(self) -> bool:
        """Whether it was trained only on labels that another model made."""
        return not len(self.train_text_hashes)

    def get_transformer(self) -> PretrainedTransformer:
        """Returns the fine-tuned transformer of a model that has one."""
        assert self.classifier.transformer and self.preprocessor.subwords
        return PretrainedTransformer(
            self.classifier.transformer, self.weights["transformer"], self.preprocessor.subwords
        )

    @cached_property
    def predictor(self) -> Predictor:
        """The compiled forward pass."""
        return Predictor(self.classifier, self.weights)

    def predict_probabilities(self, texts: Sequence[str | Tree]) -> Predictions:
        """Returns a calibrated prediction for each tree or raw text. A text must contain a word."""
        starts = range(0, len(texts) or 1, _TEXT_CHUNK_SIZE)
        calls = (self.dispatch_texts(texts[start : start + _TEXT_CHUNK_SIZE]) for start in starts)
        return Predictions.concatenate([wait_for_result() for wait_for_result in prefetch(calls, 1)])

    def dispatch_texts(self, texts: Sequence[str | Tree]) -> Callable[[], Predictions]:
        """Starts `predict_probabilities` on the device, and returns a function that waits for its result."""
        _, trees, sentence_counts = self.preprocessor.prepare_sentences(texts)
        wait_for_roots = self.predictor.dispatch_roots(self.iterate_batches(trees))
        return lambda: self.decoder.decode_texts(wait_for_roots(), sentence_counts)

    def predict_nodes(self, trees: Sequence[Tree]) -> tuple[Predictions, np.ndarray]:
        """Returns the prediction and the hidden vector, [nodes, members * d], of every node of `trees`."""
        probabilities, hidden = self.predictor.predict_nodes(self.iterate_batches(trees))
        return self.decoder.decode_nodes(probabilities, get_root_mask(trees)), hidden

    def dispatch_nodes(self, trees: Sequence[Tree], is_selected: np.ndarray) -> Callable[[], np.ndarray]:
        """Applies `Predictor.dispatch_nodes` to `trees`. `decoder` converts its results."""
        return self.predictor.dispatch_nodes(self.iterate_batches(trees), is_selected)

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        """Returns the input vector, [words, features], of each word out of context; zero if it has none."""
        preprocessor = self.preprocessor
        if subwords := preprocessor.subwords:
            return PretrainedEmbeddings(subwords.table, (), subwords.definition).embed_tokens(words)
        if preprocessor.pretrained:
            return preprocessor.pretrained.embed_tokens(words)
        table = np.pad(self.weights["embedding_table"], ((0, 1), (0, 0)))
        return table.take(
            preprocessor.vocabulary.encode([Tree(tuple(words), (), ())])[0], axis=0, mode="clip"
        )

    def create_language_filter(self) -> LanguageFilter | None:
        """Returns the filter for texts that this model cannot read, or None if it is multilingual."""
        preprocessor, pretrained = self.preprocessor, self.preprocessor.pretrained
        if preprocessor.subwords:
            return create_encoder_filter(preprocessor.subwords.definition, self.languages)
        vocabularies: list[Sequence[str]] = [preprocessor.vocabulary.words]
        if pretrained:
            vocabularies.append(
                read_subword_vocabulary(pretrained.tokenizer) if pretrained.tokenizer else pretrained.words
            )
        return LanguageFilter(vocabularies, self.languages)

    def prepare_sentences(self, texts: Sequence[str | Tree], split: bool | None = None) -> Sentences:
        """Like `TextPreprocessor.prepare_sentences`, but every tree is valid and has contiguous phrases."""
        sentences = self.preprocessor.prepare_sentences(texts, split)
        has_tree_function = callable(self.preprocessor.trees)
        trees = [
            sort_leaves(tree) if has_tree_function or tree is text else tree
            for text, tree in zip(sentences.texts, sentences.trees, strict=True)
        ]
        return sentences._replace(trees=trees)

    def iterate_batches(self, trees: Sequence[Tree]) -> Iterator[InferenceBatch]:
        """Yields the inputs of `predictor` for `trees`."""
        return self.preprocessor.iterate_batches(trees, self.classifier.embed_dim)

    def count_training_texts(self, examples: Sequence[Example]) -> int:
        """Returns how many of `examples` have a text that the model was trained on."""
        return int(np.isin(hash_examples(examples), self.train_text_hashes).sum())

    def __getstate__(self) -> dict[str, Any]:
        """Omits the cached predictor, so that joblib sends no device arrays between processes."""
        return {name: value for name, value in vars(self).items() if name != "predictor"}


def hash_examples(examples: Sequence[Example]) -> np.ndarray:
    """Returns the uint64 hash, [examples], of each text."""
    return np.fromiter((hash_text(example.text) for example in examples), np.uint64, len(examples))


def get_model_inputs(examples: Sequence[Example]) -> list[str | Tree]:
    """Returns each example's tree, or its text if it has none."""
    return [example.tree or example.text for example in examples]
