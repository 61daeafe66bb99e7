"""The commands of `aspect-jax`."""

# Each command loads only what it uses.
__lazy_modules__ = [
    "aspect_jax.cli.train_command",
    "aspect_jax.data.tables.metadata",
    "aspect_jax.labeling.aspect_names",
    "aspect_jax.labeling.selection",
    "aspect_jax.labeling.suggestion",
    "aspect_jax.labeling.unlabeled",
    "aspect_jax.report.explanation",
    "aspect_jax.report.page",
    "aspect_jax.training.evaluation",
    "aspect_jax.training.intervals",
]

import dataclasses
import json
import logging
import os
import sys
from argparse import Namespace
from itertools import compress
from pathlib import Path
from typing import Any

from aspect_jax.cli.overwrite import protect_output
from aspect_jax.cli.table_prediction import get_prediction_columns, predict_table
from aspect_jax.cli.table_texts import TextReader
from aspect_jax.cli.train_command import run_train
from aspect_jax.data.corpus import load_splits, read_examples
from aspect_jax.data.options import OPTION_DESCRIPTIONS, ReadOptions
from aspect_jax.data.tables.annotation_sheet import CHECKED_COLUMN
from aspect_jax.data.tables.metadata import MetadataReader
from aspect_jax.data.tables.reader import open_table
from aspect_jax.errors import InputError
from aspect_jax.inference.languages import LanguageFilter
from aspect_jax.inference.model import Model, get_model_inputs
from aspect_jax.inference.storage import CONFIG_FILE, METRICS_FILE, load_model, load_record
from aspect_jax.io.compilation_cache import enable_compilation_cache
from aspect_jax.io.escaping import escape_control_characters
from aspect_jax.io.files import STANDARD_STREAM
from aspect_jax.io.modules import import_user_module
from aspect_jax.io.outputs import atomic_write
from aspect_jax.labeling.aspect_names import format_aspect
from aspect_jax.labeling.selection import annotate
from aspect_jax.labeling.suggestion import suggest_aspects
from aspect_jax.labeling.unlabeled import iterate_reviews
from aspect_jax.report.explanation import explain
from aspect_jax.report.model_card import create_model_card
from aspect_jax.report.page import render_report
from aspect_jax.report.score_tables import format_class_report, format_score_comparison
from aspect_jax.training.evaluation import evaluate
from aspect_jax.training.intervals import compute_intervals
from aspect_jax.training.metrics import count_confusion

logger = logging.getLogger(__name__)


def run_command(arguments: Namespace) -> None:
    """Runs `arguments.command`."""
    enable_compilation_cache()
    if arguments.cell_module:
        import_user_module(arguments.cell_module)
    commands = {
        "train": lambda arguments: run_train(arguments),
        "suggest": _run_suggest,
        "annotate": _run_annotate,
        "evaluate": _run_evaluate,
        "predict": _run_predict,
        "explain": _run_explain,
        "report": _run_report,
    }
    commands[arguments.command](arguments)


def _run_evaluate(arguments: Namespace) -> None:
    model, options = load_model(arguments.model), _get_read_options(arguments)
    rating_options: dict[str, Any] = {
        name: getattr(options, name) or value for name, value in model.decoder.rating_options.items()
    }
    options = dataclasses.replace(options, **rating_options)
    is_file = arguments.data == STANDARD_STREAM or Path(arguments.data).is_file()
    examples = (
        read_examples(arguments.data, options, model.default_columns)
        if is_file
        else load_splits(arguments.data, options, default_columns=model.default_columns).test
    )
    model.task.warn_unseen_labels(examples, arguments.data)
    predicted = model.predict_probabilities(get_model_inputs(examples)).decode_labels()
    scores = evaluate(model, examples, predicted)
    if scores is None:
        raise InputError(
            f"{arguments.data}: no test text has the labels of the model's task, {model.task.name}."
        )
    overlap = (
        f"The model was trained on {model.count_training_texts(examples):,} of these {len(examples):,} texts."
    )
    if model.has_model_made_labels:
        overlap = "The model learned from model-made labels, and from none of these."
    if arguments.json:
        logger.info("%s", overlap)
        print(json.dumps(scores, indent=2))
        return
    score_table = format_score_comparison(
        {"percent": scores}, compute_intervals(model.task, examples, predicted)
    )
    class_report = format_class_report(model.task, count_confusion(model.task, examples, predicted))
    print(escape_control_characters("\n\n".join([overlap, score_table, class_report])))


def _run_predict(arguments: Namespace) -> None:
    model = _load_model_to_predict(arguments.model)
    with (
        protect_output(arguments, get_prediction_columns(model)),
        open_table(arguments.data, _get_read_options(arguments), model.default_columns) as table,
    ):
        predict_table(
            model,
            table,
            arguments.out,
            arguments.format,
            arguments.by_sentence,
            _create_language_filter(model, arguments),
        )


def _run_explain(arguments: Namespace) -> None:
    explanation = explain(load_model(arguments.model), arguments.text)
    if arguments.out:
        with protect_output(arguments), atomic_write(arguments.out) as file:
            file.write_text(explanation.svg(), encoding="utf-8")
    if arguments.out != STANDARD_STREAM:
        print(explanation.text(color=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))


def _run_report(arguments: Namespace) -> None:
    model = _load_model_to_predict(arguments.model)
    with (
        protect_output(arguments),
        open_table(arguments.data, _get_read_options(arguments), model.default_columns) as table,
        atomic_write(arguments.out) as file,
    ):
        names = {role: getattr(arguments, f"{role}_column") for role in ("date", "segment", "rating")}
        metadata_reader = MetadataReader(table, names, arguments.date_order)
        reader = TextReader(table, _create_language_filter(model, arguments))
        texts: list[Any] = []
        for rows, chunk in reader.iterate_chunks():
            metadata_reader.add_rows(list(compress(rows, chunk)))
            texts += filter(None, chunk)
        reader.warn_unlabeled()
        title, metadata = arguments.title or Path(table.source).name, metadata_reader.parse_columns()
        card = create_model_card(
            *(load_record(arguments.model, name) or {} for name in (CONFIG_FILE, METRICS_FILE))
        )
        file.write_bytes(
            render_report(model, texts, title, metadata, card, reader.empty_count, reader.unreadable_counts)
        )
    logger.info("The report is in %s.", arguments.out)


def _run_suggest(arguments: Namespace) -> None:
    reviews = iterate_reviews(arguments.data, _get_read_options(arguments))
    suggestions = suggest_aspects(reviews, arguments.count, arguments.encoder)
    shares = ", ".join(f"{name} {share:.0%}" for name, _, share in suggestions)
    logger.info(
        "Share of the sentences: %s.\nEdit these options, and add them to `aspect-jax train`:", shares
    )
    # The words have only letters, so the quotes suffice in every shell.
    print(" ".join(f'--aspect "{format_aspect(name, examples)}"' for name, examples, _ in suggestions))


def _run_annotate(arguments: Namespace) -> None:
    model = load_model(arguments.model)
    reviews = iterate_reviews(arguments.data, _get_read_options(arguments), model.default_columns)
    annotate(model, reviews, arguments.out, arguments.count, arguments.seed)
    logger.info("Correct each row, put 'yes' under %r, and train on the sheet with --from.", CHECKED_COLUMN)


def _load_model_to_predict(path: str) -> Model:
    if (model := load_model(path)).has_model_made_labels:
        logger.info("%s learned from model-made labels, so its accuracy is unknown.", path)
    return model


def _create_language_filter(model: Model, arguments: Namespace) -> LanguageFilter | None:
    return None if arguments.any_language else model.create_language_filter()


def _get_read_options(arguments: Namespace) -> ReadOptions:
    return ReadOptions(
        **{name: value for name, value in vars(arguments).items() if name in OPTION_DESCRIPTIONS}
    )
