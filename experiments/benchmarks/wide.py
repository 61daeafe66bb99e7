"""The throughput of every feature at two input sizes, and of training on atypical inputs."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
from benchmarks.measure import (
    create_left_branching_tree,
    ensure_model,
    generate_distinct_examples,
    measure_seconds,
    write_labeled_table,
)
from ml_collections import ConfigDict

from aspect_jax import AspectClassifier
from aspect_jax.config import changed, default_config, fast_config
from aspect_jax.data.corpus import read_examples
from aspect_jax.data.embeddings import load_pretrained_embeddings
from aspect_jax.data.examples import Example, Label
from aspect_jax.report.explanation import explain
from aspect_jax.report.page import render_report
from aspect_jax.studies.results import Results
from aspect_jax.studies.timing import measure_throughput
from aspect_jax.studies.variants import VARIANTS
from aspect_jax.training.evaluation import evaluate
from aspect_jax.trees.brackets import format_tree
from aspect_jax.trees.builders import create_tree_builder

_MAX_TRAINING_SENTENCES = 4000
_SENTENCES_PER_REVIEW = 50
_XML_LABEL = '<aspectCategories><aspectCategory category="a" polarity="positive"/></aspectCategories>'
_WORDS_PER_SYNTHETIC_TEXT = 20
_WORD_ID_STRIDE = 7919  # A prime, so that the words of a batch are scattered over the embedding table.


def create_tables(
    reviews: str, workdir: Path, item_counts: Sequence[int] = (2_000, 20_000)
) -> dict[str, Results]:
    """Times each case once, after a warm-up.

    Args:
        reviews: The corpus on which the model is trained, and from which sentences are generated.
        workdir: Receives the model and the generated files.
        item_counts: The input sizes. The largest must be at least 50.

    Returns:
        The tables, by file name.
    """
    classifier = AspectClassifier.load(ensure_model(reviews, workdir, "fast"))
    examples = generate_distinct_examples(reviews, max(item_counts))
    feature_results = Results("Items per second")
    for count in item_counts:
        for label, function in _iterate_feature_cases(classifier, examples[:count], workdir):
            rate = count / measure_seconds(function, repeat_count=1)
            feature_results.add(label, f"{count:,} items", [rate], decimals=0)

    training_results = Results("Training")
    for label, config, training_set in _iterate_training_cases(examples[:_MAX_TRAINING_SENTENCES]):
        rate = measure_throughput(config, training_set, epoch_count=1)
        mean_word_count = np.mean(
            [len(example.tree.words if example.tree else example.text.split()) for example in training_set]
        )
        training_results.add(label, "trees/s", [rate], decimals=0)
        training_results.add(label, "words/s", [rate * mean_word_count], decimals=0)
    return {"features": feature_results, "unusual_training": training_results}


def _iterate_feature_cases(
    classifier: AspectClassifier, examples: list[Example], directory: Path
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yields labels and functions that process one item per example. They must be called in order."""
    model, texts = classifier.model_, [example.text for example in examples]
    for suffix in ("csv", "jsonl", "xlsx"):
        path = directory / f"labeled.{suffix}"
        yield f"write {suffix}, texts", partial(write_labeled_table, path, examples)
        yield f"read {suffix}, texts", partial(read_examples, path)

    trees = create_tree_builder("clause")(texts)
    (directory / "trees.txt").write_text("\n".join(map(format_tree, trees)), encoding="utf-8")
    yield "read brackets, trees", lambda: read_examples(directory / "trees.txt")
    elements = "".join(f"<sentence><text><![CDATA[{text}]]></text>{_XML_LABEL}</sentence>" for text in texts)
    (directory / "sentences.xml").write_text(f"<sentences>{elements}</sentences>", encoding="utf-8")
    yield "read XML, texts", lambda: read_examples(directory / "sentences.xml")
    vector = " ".join(f"{value:.5f}" for value in np.random.default_rng(0).normal(size=100))
    (directory / "vectors.txt").write_text("".join(f"w{index} {vector}\n" for index in range(len(texts))))
    yield "load 100-d vectors, words", lambda: load_pretrained_embeddings(str(directory / "vectors.txt"), 100)
    for builder_name in ("clause", "balanced"):
        yield f"{builder_name} trees", lambda name=builder_name: create_tree_builder(name)(texts)

    reviews = list(map(". ".join, batched(texts, _SENTENCES_PER_REVIEW)))
    words = [text.split()[0] for text in texts]
    deep_tree = create_left_branching_tree(words)
    yield "estimator, sentences", lambda: classifier.predict(texts)
    yield f"estimator, sentences in reviews of {_SENTENCES_PER_REVIEW}", lambda: classifier.predict(reviews)
    yield "estimator, one-word texts", lambda: classifier.predict(words)
    yield "estimator, words of one left-branching tree", lambda: classifier.predict([deep_tree])
    yield "evaluate, sentences", lambda: evaluate(model, examples)
    yield "explain as SVG, words of one left-branching tree", lambda: explain(model, deep_tree).svg()
    yield "report, sentences", lambda: render_report(model, texts, "Reviews")


def _iterate_training_cases(examples: list[Example]) -> Iterator[tuple[str, ConfigDict, list[Example]]]:
    """Yields labels, configs and training sets."""
    preset, rng = fast_config(), random.Random(0)
    yield "fast", preset, examples
    for batch_size, subset in ((1, examples[:500]), (1000, examples)):
        yield f"batch {batch_size:,}", changed(preset, {"train.batch_size": batch_size}), subset

    ratings = sorted({label.rating for example in examples for label in example.labels})

    def sample_labels() -> tuple[Label, ...]:
        return tuple(Label(f"a{index}", rng.choice(ratings)) for index in rng.sample(range(50), 2))

    def sample_review() -> str:
        return " ".join(example.text for example in rng.sample(examples, _SENTENCES_PER_REVIEW))

    yield "50 aspects", preset, [example._replace(labels=sample_labels()) for example in examples]
    words = [word for example in examples for word in example.text.split()]
    one_word_examples = [example._replace(text=word) for example, word in zip(examples, words, strict=False)]
    yield "one-word texts", preset, one_word_examples
    reviews = [example._replace(text=sample_review()) for example in examples[:100]]
    yield f"reviews of {_SENTENCES_PER_REVIEW} sentences", preset, reviews
    outlier = examples[0]._replace(tree=create_left_branching_tree(words[:5000]))
    yield "sentences and one left-branching tree of 5,000 words", preset, [outlier, *examples[1:]]
    for vocabulary_size in (4_000, 400_000):
        synthetic_examples = [
            example._replace(text=_create_synthetic_text(index, vocabulary_size))
            for index, example in enumerate(examples * 5)
        ]
        yield f"Tree-LSTM, vocabulary of {vocabulary_size:,}", default_config(), synthetic_examples
    for variant in VARIANTS:
        config = changed(default_config("tensor_tree_lstm"), variant.changes)
        yield f"Tensor Tree-LSTM, {variant.label}", config, examples


def _create_synthetic_text(index: int, vocabulary_size: int) -> str:
    positions = range(index * _WORDS_PER_SYNTHETIC_TEXT, (index + 1) * _WORDS_PER_SYNTHETIC_TEXT)
    return " ".join(f"w{position * _WORD_ID_STRIDE % vocabulary_size}" for position in positions)
