"""`aspect-jax train`."""

import logging
from argparse import Namespace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from aspect_jax.config import default_config, get_read_options, parse_value
from aspect_jax.data.options import OPTION_DESCRIPTIONS
from aspect_jax.data.rooted.examples import ROOTED_TASKS
from aspect_jax.data.splits import DATA_VERSION
from aspect_jax.data.tables.layouts import MissingLabelsError
from aspect_jax.errors import InputError
from aspect_jax.inference.model import Model
from aspect_jax.inference.storage import (
    CONFIG_FILE,
    METRICS_FILE,
    check_model_destination,
    load_model,
    load_record,
    save_model,
)
from aspect_jax.io.files import STANDARD_STREAM
from aspect_jax.io.outputs import lock_directory, resolve_output_path
from aspect_jax.labeling.aspect_names import parse_aspects
from aspect_jax.labeling.folds import get_held_out
from aspect_jax.labeling.from_names import train_from_names
from aspect_jax.labeling.labeled_data import LabeledData, load_labeled_data
from aspect_jax.labeling.supervised import ScoredModel, train_and_score
from aspect_jax.labeling.unlabeled import iterate_reviews
from aspect_jax.report.score_tables import format_score_comparison
from aspect_jax.studies.baselines import score_baseline_on_folds
from aspect_jax.training.checkpoints import read_data_version
from aspect_jax.training.preset_selection import FAST, create_preset_config, get_saved_preset

logger = logging.getLogger(__name__)

_BASELINE_TITLES = {"svm": "tf-idf SVM", "majority": "majority"}


def run_train(arguments: Namespace) -> None:
    """Trains and saves a model, and prints its scores."""
    if arguments.out == STANDARD_STREAM:
        raise InputError("--out must name a directory: a model cannot be written to standard output.")
    output_directory = resolve_output_path(arguments.out)
    check_model_destination(output_directory)
    if arguments.workdir and resolve_output_path(arguments.workdir).is_relative_to(output_directory):
        raise InputError("--workdir must be outside --out.")
    if arguments.aspects and (arguments.initial_model or arguments.unlabeled):
        raise InputError(
            "--aspect trains without labels, and cannot be combined with --from or --unlabeled. To add an "
            "aspect to a model, add a column to the sheet from `annotate`."
        )
    if arguments.sentiment_model and not arguments.aspects:
        raise InputError("--sentiment-model applies only with --aspect.")
    aspects = arguments.aspects and parse_aspects(arguments.aspects)
    initial_model = load_model(arguments.initial_model) if arguments.initial_model else None
    create_config = partial(create_preset_config, *_read_config_arguments(arguments), initial_model)
    config = create_config(0 if aspects else None)
    if config.task in ROOTED_TASKS:
        raise InputError(
            f"The task {config.task!r} is for experiments/run.py. For reviews, use --task rating."
        )
    paths = [config.data.path, *arguments.more_data]
    with lock_directory(output_directory):
        if aspects:
            options = get_read_options(config)
            reviews = chain.from_iterable(iterate_reviews(path, options, has_stars=True) for path in paths)
            result = ScoredModel(
                *train_from_names(config, reviews, aspects, arguments.sentiment_model, arguments.workdir), []
            )
        else:
            data_version = read_data_version(arguments.workdir)
            data = _load_labels(config, paths, data_version)
            config = create_config(len(data.examples)) if config.encoder.name else config
            result = _train_from_labels(config, data, data_version, arguments, initial_model)
        check_model_destination(output_directory)
        sources = {"aspects": aspects, "sentiment_model": arguments.sentiment_model}
        sources["initial_model"] = arguments.initial_model
        config_record = config.to_dict() | {name: value for name, value in sources.items() if value}
        config_record |= {"refit": False} if arguments.no_refit else {}
        save_model(result.model, output_directory, {CONFIG_FILE: config_record, METRICS_FILE: result.metrics})
    logger.info("The model is in %s.", arguments.out)
    if aspects:
        print(
            "This model learned from model-made labels, so its accuracy is unknown. To measure and improve "
            "it, check some labels: see `aspect-jax annotate --help`."
        )
    elif "intervals" in result.metrics:
        _print_scores(result, has_baselines=not arguments.no_baselines)


def _load_labels(config: ConfigDict, paths: list[str], data_version: int) -> LabeledData:
    try:
        return load_labeled_data(paths, get_read_options(config), data_version)
    except MissingLabelsError as error:
        raise InputError(
            f"{error} To train without labels, name the aspects with --aspect. "
            "`aspect-jax suggest` proposes some."
        ) from None


def _train_from_labels(
    config: ConfigDict,
    data: LabeledData,
    data_version: int,
    arguments: Namespace,
    initial_model: Model | None,
) -> ScoredModel:
    if arguments.trees and all(example.tree for example in data.examples):
        logger.warning("The data has its own trees, so --trees applies only to raw text in prediction.")
    unlabeled_texts = []
    if arguments.unlabeled:
        columns = initial_model.default_columns if initial_model else {}
        reviews = iterate_reviews(arguments.unlabeled, get_read_options(config), columns)
        unlabeled_texts = [text for text, _ in reviews]
    # A run that an earlier release began ends as it would have there.
    refit = not arguments.no_refit and data_version == DATA_VERSION
    return train_and_score(config, data, arguments.workdir, None, initial_model, unlabeled_texts, refit=refit)


def _print_scores(result: ScoredModel, has_baselines: bool) -> None:
    model, metrics, folds = result
    split = "test" if folds[0].test else "dev"
    scores = {"this model": metrics[split]}
    if has_baselines:
        logger.info("Training the baselines.")
        scores |= {
            title: score_baseline_on_folds(name, model.task, folds, metrics["unscored_aspects"])
            for name, title in _BASELINE_TITLES.items()
        }
    text_count = sum(len(get_held_out(fold)) for fold in folds)
    method = f"in {len(folds)}-fold cross-validation" if len(folds) > 1 else f"of {split}"
    print(f"Scores in percent, on the {text_count:,} held-out texts {method}:\n")
    print(format_score_comparison(scores, metrics["intervals"]))
    if metrics["is_refit"]:
        print("\nThe saved model was then trained on all labels, so it is likely a little better than this.")


def _read_config_arguments(arguments: Namespace) -> tuple[str | None, dict[str, Any]]:
    """Returns the preset, and the changes to it."""
    config = default_config()
    data = {"path": arguments.data, "vectors": arguments.vectors, "trees": arguments.trees}
    data |= {name: getattr(arguments, name) or None for name in OPTION_DESCRIPTIONS}
    changes = {"task": arguments.task, "seed": arguments.seed, "train.epochs": arguments.epochs}
    changes |= {"encoder.name": arguments.encoder} | {f"data.{name}": value for name, value in data.items()}
    for assignment in arguments.set:
        name, _, text = assignment.partition("=")
        if changes.get(name) is not None:
            logger.warning("--set %s replaces the value %r.", assignment, changes[name])
        changes[name] = parse_value(config, name, text)
    # Version 0.1 had only the preset "fast", with three members. Its runs must resume with no new option.
    saved_config = (
        load_record(Path(arguments.workdir, CONFIG_FILE), CONFIG_FILE) if arguments.workdir else None
    )
    changes = {name: value for name, value in changes.items() if value is not None}
    if not saved_config or get_saved_preset(saved_config) != FAST:
        return arguments.preset, changes
    member_count = saved_config.get("model", {}).get("members", 1)
    return arguments.preset or FAST, {"model.members": member_count} | changes
