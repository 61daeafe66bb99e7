"""Builds the preprocessor, label decoder, trainer and initial state from a config and examples."""

import dataclasses
import hashlib
import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from aspect_jax.config import check_config, check_rooted_config
from aspect_jax.contextual.pretrained import load_transformer
from aspect_jax.data.embeddings import EMBEDDING_STDDEV, PretrainedEmbeddings, load_pretrained_embeddings
from aspect_jax.data.examples import Example, Splits
from aspect_jax.data.rooted.examples import ROOTED_TASKS
from aspect_jax.data.splits import hash_text
from aspect_jax.data.tasks import Task, fit_task
from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.engine.forest import pack_trees
from aspect_jax.engine.padding import batch_trees
from aspect_jax.engine.sharding import create_mesh
from aspect_jax.errors import InputError
from aspect_jax.inference.classifier import Classifier, Weights
from aspect_jax.inference.decoding import LabelDecoder
from aspect_jax.inference.model import Model, hash_examples
from aspect_jax.inference.preprocessing import TextPreprocessor, TreeFunction
from aspect_jax.io.progress import create_progress_bar
from aspect_jax.models.message_cells import MessageCell
from aspect_jax.optim.step import TrainState
from aspect_jax.training.contextual_trainer import ContextualTrainer
from aspect_jax.training.supervision import add_raw_copies, build_training_set
from aspect_jax.training.trainer import BaseTrainer, Trainer
from aspect_jax.training.transfer import extend_task, transfer_members
from aspect_jax.trees.builders import TreeBuilder, create_tree_builder
from aspect_jax.trees.repair import repair_text
from aspect_jax.trees.tokens import split_sentences
from aspect_jax.trees.tree import Tree
from aspect_jax.trees.validation import check_field_types

logger = logging.getLogger(__name__)

_MAX_SHARE_WITHOUT_ASPECT = 0.01
_MAX_MULTI_SENTENCE_SHARE = 0.2  # In a corpus that still counts as one of single sentences.
_TEXT_SAMPLE_SIZE = 2000
_TREE_CHUNK_SIZE = 1024


class TrainingSetup(NamedTuple):
    """The parts of a run that stay constant during training. It holds no weights, which can be large."""

    preprocessor: TextPreprocessor
    classifier: Classifier
    decoder: LabelDecoder
    train_text_hashes: np.ndarray
    trainer: BaseTrainer
    create_state: Callable[[ConfigDict], TrainState]

    def create_model(self, weights: Weights) -> Model:
        """Returns an uncalibrated model with `weights`."""
        return Model(self.preprocessor, self.classifier, weights, self.decoder, self.train_text_hashes)

    def hash_data(self, splits: Splits, initial_model: Model | None = None) -> str:
        """Returns a digest of the examples, trees and pretrained weights. Checkpoints store it."""
        data, vocabulary = self.trainer.data, self.preprocessor.vocabulary
        digest = hashlib.sha256(
            ascii((self.classifier.task, vocabulary.words, splits.dev, splits.test)).encode()
        )
        token_ids = data.windows.token_ids if self.preprocessor.subwords else data.token_ids
        for array in (data.trees.word_counts, token_ids, data.trees.children, data.targets):
            digest.update(np.ascontiguousarray(array).data)
        if embeddings := self.preprocessor.pretrained or self.preprocessor.subwords:
            digest.update(embeddings.table.data)
        for array in jax.tree.leaves(initial_model and initial_model.params):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def check_training_config(config: ConfigDict) -> None:
    """Raises `InputError` if a value is out of range, or the cell is invalid or lacks a required tensor."""
    check_config(config)
    is_rooted = issubclass(Classifier(Task("rating", (), ()), config.model.cell).cell_class, MessageCell)
    if is_rooted != (config.task in ROOTED_TASKS):
        raise InputError(
            f"model.cell {config.model.cell!r} does not fit the task {config.task!r}. The tasks "
            f"{ROOTED_TASKS} need a cell such as 'child_sum_tree_lstm', and the others a binary cell."
        )
    if is_rooted:
        check_rooted_config(config)
    has_tensor = cell_has_tensor(config)  # Always traced, since this also rejects an invalid cell.
    if config.model.tensor_dropout and not has_tensor:
        raise InputError(
            f"model.tensor_dropout is {config.model.tensor_dropout}, "
            f"but cell {config.model.cell!r} has no tensor."
        )


def check_example_trees(examples: Sequence[Example]) -> None:
    """Raises `InputError` if an example has a malformed tree."""
    trees = (example.tree for example in examples if example.tree is not None)
    for chunk in batched(trees, _TREE_CHUNK_SIZE):
        check_field_types(chunk)
        pack_trees(chunk)


def cell_has_tensor(config: ConfigDict) -> bool:
    """Returns whether `model.tensor_rank` and `model.tensor_dropout` apply to the config's cell."""
    classifier = Classifier(Task("rating", (), ()), **{**config.model, "tensor_dropout": 0.0})

    def trace_cell() -> Any:
        _, params = classifier.encoder.init_cell(jax.random.key(0), classifier.embed_dim)
        is_binary = not issubclass(classifier.cell_class, MessageCell)
        if classifier.has_custom_cell and is_binary:  # Finds errors of inference mode before the first epoch.
            batch = batch_trees([Tree(("", ""), left=(0,), right=(1,))])
            inputs = jnp.zeros((1, 2, classifier.embed_dim), jnp.float32)
            classifier.encoder.apply({"params": {"cell": params}}, inputs, batch)
        return params

    try:
        params = jax.eval_shape(trace_cell)
    except ValueError as error:
        raise InputError(f"model.cell {classifier.cell!r}: {error}") from error
    return "tensor" in params


def prepare_training(
    config: ConfigDict,
    examples: Sequence[Example],
    trees: TreeFunction | None = None,
    *,
    repairs_text: bool = True,
    task: Task | None = None,
    initial_model: Model | None = None,
) -> TrainingSetup:
    """Prepares a run.

    Args:
        config: See `aspect_jax.config`.
        examples: The training split.
        trees: A function to use in place of `config.data.trees`.
        repairs_text: Applies `repair_text` to the training texts. False reproduces the vocabulary and trees
            of a checkpoint that was trained without it. The model repairs its inputs in either case.
        task: As in `train`.
        initial_model: As in `train`.

    Returns:
        The setup. Its `create_state(config)` gives the initial state, on the host.
    """
    task = task or select_task(config, examples, initial_model)
    text_hashes = hash_examples(examples)
    if repairs_text:
        examples = list(map(_repair_example, examples))
    if initial_model:
        text_hashes = np.union1d(text_hashes, initial_model.train_text_hashes)
    build_trees = create_tree_builder(trees or config.data.trees)
    if config.data.raw_copies:
        examples = add_raw_copies(examples, build_trees)
    example_trees = _build_missing_trees(examples, build_trees)
    preprocessor = TextPreprocessor(
        Vocabulary(()), None, trees or config.data.trees, _are_sentences(examples)
    )
    text_hashes = np.union1d(text_hashes, _hash_sentences(examples, preprocessor.splits_reviews))
    prepare_leaves = _prepare_contextual_leaves if config.encoder.name else _prepare_static_leaves
    preprocessor, trainer, create_state = prepare_leaves(
        config, task, examples, example_trees, preprocessor, initial_model
    )
    if initial_model:
        create_state = partial(_create_transferred_state, create_state, task, initial_model)
    unlabeled_count = sum(not example.labels for example in examples)
    decoder = LabelDecoder(
        task,
        always_mentions=task.is_multi and unlabeled_count <= _MAX_SHARE_WITHOUT_ASPECT * len(examples),
        rating_options={"rating_bins": config.data.rating_bins, "rating_order": config.data.rating_order},
        class_values=_parse_integer_ratings(task.ratings),
    )
    return TrainingSetup(preprocessor, trainer.loss.classifier, decoder, text_hashes, trainer, create_state)


def select_task(config: ConfigDict, examples: Sequence[Example], initial_model: Model | None = None) -> Task:
    """Returns the task of `examples`, which also has the classes of `initial_model`."""
    if not examples:
        raise InputError("There are too few texts to train on: all of them are in dev or test.")
    name, rating_order = config.task, config.data.rating_order
    has_aspects = any(label.aspect for example in examples for label in example.labels)
    if name == "auto" and initial_model and initial_model.task.is_multi and has_aspects:
        name = "multi"
    task = fit_task(name, examples, rating_order, phrases=config.supervision == "all")
    return extend_task(task, initial_model.task, rating_order) if initial_model else task


def _create_transferred_state(
    create_state: Callable[[ConfigDict], TrainState], task: Task, initial_model: Model, config: ConfigDict
) -> TrainState:
    state = create_state(config)
    members = transfer_members(initial_model, task, state.params["members"])
    return state._replace(params=state.params | {"members": members})


def _prepare_static_leaves(
    config: ConfigDict,
    task: Task,
    examples: Sequence[Example],
    trees: list[Tree],
    base: TextPreprocessor,
    initial_model: Model | None,
) -> tuple[TextPreprocessor, BaseTrainer, Callable[[ConfigDict], TrainState]]:
    vocabulary = Vocabulary.fit(trees)
    if initial_model:  # Its words come first, so that they keep their indices.
        vocabulary = Vocabulary(dict.fromkeys(initial_model.preprocessor.vocabulary.words + vocabulary.words))
    data = build_training_set(task, examples, trees, vocabulary, config.supervision)
    pretrained = (
        initial_model.preprocessor.pretrained
        if initial_model
        else load_pretrained_embeddings(config.data.vectors, config.model.embed_dim)
    )
    embed_dim = pretrained.table.shape[1] if pretrained else config.model.embed_dim
    classifier = Classifier(task, **{**config.model, "embed_dim": embed_dim})
    trainer = Trainer(classifier, data, config.train, config.seed, create_mesh(jax.devices()))

    def create_state(config: ConfigDict) -> TrainState:
        table = init_embedding_table(config, vocabulary, pretrained)
        if initial_model:
            table[: len(initial_model.preprocessor.vocabulary)] = initial_model.weights["embedding_table"]
        return trainer.create_state(table, config)

    return dataclasses.replace(base, vocabulary=vocabulary, pretrained=pretrained), trainer, create_state


def _prepare_contextual_leaves(
    config: ConfigDict,
    task: Task,
    examples: Sequence[Example],
    trees: list[Tree],
    base: TextPreprocessor,
    initial_model: Model | None,
) -> tuple[TextPreprocessor, BaseTrainer, Callable[[ConfigDict], TrainState]]:
    pretrained = initial_model.get_transformer() if initial_model else load_transformer(config.encoder.name)
    transformer = dataclasses.replace(pretrained.config, dropout=config.encoder.dropout)
    embed_dim = pretrained.tokenizer.table.shape[1]
    logger.info(
        "Encoder: %s, %d layers of %d dimensions.", config.encoder.name, transformer.layer_count, embed_dim
    )
    classifier = Classifier(task, **{**config.model, "embed_dim": embed_dim}, transformer=transformer)
    trainer = ContextualTrainer(classifier, pretrained, examples, trees, config, create_mesh(jax.devices()))
    return dataclasses.replace(base, subwords=pretrained.tokenizer), trainer, trainer.create_state


def _repair_example(example: Example) -> Example:
    """Returns `example` itself, not a copy, if it has a tree or its text is clean."""
    text = example.text if example.tree else repair_text(example.text)
    return example if text == example.text else example._replace(text=text)


def _hash_sentences(examples: Sequence[Example], split: bool) -> np.ndarray:
    """Hashes the repaired `examples` in the form that `annotate` selects, so that it skips them."""
    texts = (
        text
        for example in examples
        if example.tree is None
        for text in (split_sentences(example.text) if split else [example.text])
    )
    return np.fromiter(map(hash_text, texts), np.uint64)


def _build_missing_trees(examples: Sequence[Example], build_trees: TreeBuilder) -> list[Tree]:
    """Interns the words of the new trees. Otherwise strings would be most of a large run's memory."""
    interned: dict[str, str] = {}
    trees: list[Tree] = []
    with create_progress_bar(desc="Trees", total=len(examples), delay=1) as bar:
        for chunk in batched(examples, _TREE_CHUNK_SIZE):
            built_trees = (
                tree._replace(words=tuple(map(interned.setdefault, tree.words, tree.words)))
                for tree in build_trees([example.text for example in chunk if example.tree is None])
            )
            trees += [example.tree or next(built_trees) for example in chunk]
            bar.update(len(chunk))
    return trees


def init_embedding_table(
    config: ConfigDict, vocabulary: Vocabulary, pretrained: PretrainedEmbeddings | None
) -> np.ndarray:
    """Returns the pretrained vector of each word of `vocabulary`, or a random one if it has none."""
    rng = np.random.default_rng(config.seed)
    if pretrained is None:
        stddev = 0.01 if config.model.init == "paper" else 0.1
        return stddev * rng.standard_normal((len(vocabulary), config.model.embed_dim), np.float32)
    table = pretrained.embed_tokens(vocabulary.words)
    is_missing = ~table.any(axis=1)
    table[is_missing] = EMBEDDING_STDDEV * rng.standard_normal(table[is_missing].shape, np.float32)
    return table


def _parse_integer_ratings(ratings: Sequence[str]) -> dict[str, int]:
    """If every rating is an integer, predictions are written as numbers, which a spreadsheet can average."""
    are_integers = all(re.fullmatch("-?[0-9]+", name) for name in ratings)
    return {name: int(name) for name in ratings} if are_integers else {}


def _are_sentences(examples: Sequence[Example]) -> bool:
    sample = examples[:: max(1, len(examples) // _TEXT_SAMPLE_SIZE)]
    multi_sentence_count = sum(len(split_sentences(example.text)) > 1 for example in sample)
    return multi_sentence_count <= _MAX_MULTI_SENTENCE_SHARE * len(sample)
