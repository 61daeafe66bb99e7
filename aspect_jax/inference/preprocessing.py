"""Converts texts to trees, and trees to batches for the `Predictor`."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from aspect_jax.contextual.subwords import SubwordTokenizer
from aspect_jax.data.embeddings import PretrainedEmbeddings
from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.engine import backend
from aspect_jax.engine.batch import TreeBatch
from aspect_jax.engine.buckets import round_up_to_bucket, split_into_blocks
from aspect_jax.engine.forest import count_words, pack_trees
from aspect_jax.engine.packing import Windows
from aspect_jax.errors import InputError
from aspect_jax.trees.builders import TreeBuilder, create_tree_builder
from aspect_jax.trees.repair import repair_text
from aspect_jax.trees.tokens import split_sentences
from aspect_jax.trees.tree import Tree
from aspect_jax.trees.validation import check_field_types

type TreeFunction = Callable[[str], Tree | str]

CUSTOM_TREE_FUNCTION = "function"
"""The value of `trees` in a saved model that was trained with a `TreeFunction`."""

_MIN_UNSEEN_WORDS = 64
_MAX_SHALLOW_HEIGHT = 192


class Sentences(NamedTuple):
    """The sentences of several texts, their trees, and the number of sentences, [texts], in each text."""

    texts: list[str]
    trees: list[Tree]
    counts: np.ndarray


class InferenceBatch(NamedTuple):
    """The inputs of one compiled call. They do not depend on the weights.

    Attributes:
        trees: Has the leading axis [shards]. Its `input_indices` are vocabulary indices, or beyond
            them, indices of `unseen_words`.
        unseen_words: The words outside the vocabulary, as [rows, embed_dim] embeddings. For a
            transformer, they are all of the words, as subword tokens.
    """

    trees: TreeBatch
    unseen_words: np.ndarray | Windows


@dataclasses.dataclass(frozen=True)
class TextPreprocessor:
    """Everything that a model needs to turn text into index arrays.

    Attributes:
        vocabulary: The training words.
        pretrained: Embeds the words outside the vocabulary. Without it they are zero vectors.
        trees: How raw text becomes trees: a name for `create_tree_builder`, or a function.
        splits_reviews: The training texts were single sentences, so longer texts are split.
        subwords: The tokenizer of a model with a transformer, which has no vocabulary and no `pretrained`.
    """

    vocabulary: Vocabulary
    pretrained: PretrainedEmbeddings | None
    trees: str | TreeFunction
    splits_reviews: bool
    subwords: SubwordTokenizer | None = None

    def prepare_sentences(self, texts: Sequence[str | Tree], split: bool | None = None) -> Sentences:
        """Builds trees. Strings are repaired, then split if `split`, by default `splits_reviews`."""
        split = self.splits_reviews if split is None else split
        sentences: list[Any] = []
        counts = []
        for text in texts:
            text = repair_text(text) if isinstance(text, str) else text
            text_sentences = (split and isinstance(text, str) and split_sentences(text)) or (text,)
            sentences += text_sentences
            counts.append(len(text_sentences))
        strings = [sentence for sentence in sentences if isinstance(sentence, str)]
        check_field_types(sentence for sentence in sentences if not isinstance(sentence, str))
        built_trees = iter(self._tree_builder(strings) if strings else ())
        trees = [next(built_trees) if isinstance(sentence, str) else sentence for sentence in sentences]
        return Sentences(sentences, trees, np.array(counts, int))

    def iterate_batches(self, trees: Sequence[Tree], embed_dim: int) -> Iterator[InferenceBatch]:
        """Yields batches that cover `trees` in order."""
        for block in split_into_blocks(count_words(trees), jax.local_device_count()):
            packed = pack_trees(trees[block.span])
            input_indices, unseen_words = self._encode_words(trees[block.span], embed_dim)
            row_width = backend.get_sampler_row_width(block.internal_count // 2)
            if (height := packed.heights.max()) > _MAX_SHALLOW_HEIGHT:  # Other blocks share few programs.
                internal_count = min(packed.internal_counts.sum(), block.internal_count)
                row_width = backend.limit_row_width(row_width, internal_count, height)
            yield InferenceBatch(block.build_batch(packed, input_indices, row_width), unseen_words)

    def _encode_words(self, trees: Sequence[Tree], embed_dim: int) -> tuple[np.ndarray, np.ndarray | Windows]:
        if self.subwords:
            windows = self.subwords.encode([tree.words for tree in trees])
            return np.arange(len(windows.word_spans)), windows
        token_ids, unseen_words = self.vocabulary.encode(trees)
        if self.pretrained is None:
            return np.minimum(token_ids, len(self.vocabulary)), np.zeros((1, embed_dim), np.float32)
        embeddings = np.zeros(
            (round_up_to_bucket(len(unseen_words), _MIN_UNSEEN_WORDS), embed_dim), np.float32
        )
        embeddings[: len(unseen_words)] = self.pretrained.embed_tokens(unseen_words)
        return token_ids, embeddings

    @cached_property
    def _tree_builder(self) -> TreeBuilder:
        if self.trees == CUSTOM_TREE_FUNCTION:
            raise InputError(
                "This model's trees came from a Python function. Pass Tree objects, or pass the function to "
                "`AspectClassifier.load` as `trees`."
            )
        return create_tree_builder(self.trees)

    def __getstate__(self) -> dict[str, Any]:
        """Omits the cached builder, which cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_tree_builder"}
