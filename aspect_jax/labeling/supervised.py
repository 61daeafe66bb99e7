"""Trains the model that users save: it is scored on held-out texts, and then trained on every label."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from aspect_jax.config import changed
from aspect_jax.data.examples import Example, Splits
from aspect_jax.data.splits import normalize_text
from aspect_jax.data.tables.columns import format_names
from aspect_jax.errors import InputError, format_option
from aspect_jax.inference.calibration import Calibration
from aspect_jax.inference.model import Model, get_model_inputs, hash_examples
from aspect_jax.inference.predictions import Predictions
from aspect_jax.inference.preprocessing import TreeFunction
from aspect_jax.labeling.folds import create_folds, get_held_out, hold_out, pool_held_out
from aspect_jax.labeling.labeled_data import LabeledData
from aspect_jax.labeling.self_training import create_weak_config, predict_examples
from aspect_jax.training.intervals import compute_intervals
from aspect_jax.training.loop import TrainingResult, train
from aspect_jax.training.metrics import Metrics, compute_scores
from aspect_jax.training.preparation import check_training_config, select_task
from aspect_jax.training.transfer import has_common_scale

logger = logging.getLogger(__name__)


class ScoredModel(NamedTuple):
    """A model, the contents of metrics.json, and the splits of each run that gave the scores."""

    model: Model
    metrics: Metrics
    folds: list[Splits]


def train_and_score(
    config: ConfigDict,
    data: LabeledData,
    workdir: str | Path | None = None,
    trees: TreeFunction | None = None,
    initial_model: Model | None = None,
    unlabeled_texts: Sequence[str] = (),
    *,
    refit: bool = True,
) -> ScoredModel:
    """Scores the training procedure on held-out texts, and then applies it to all of `data`.

    Args:
        config: As in `train`.
        data: The labels.
        workdir: That of the first run. Each other run has a subdirectory.
        trees: As in `train`.
        initial_model: As in `train`.
        unlabeled_texts: The scoring runs' models label these, and the final model learns from them too.
        refit: False returns the model of one scoring run on `data.split`, as fixed splits do.
    """
    check_training_config(config)
    refit = refit and not data.has_fixed_splits
    if unlabeled_texts and not refit:
        raise InputError(
            f"{format_option('unlabeled')} is used in the final run on all labels. There is none with "
            "fixed splits, or without a refit."
        )
    examples, predicted_aspects = _add_predicted_labels(data, initial_model)
    is_scorable = _find_scorable(data, initial_model)
    scorable, unscorable = (list(itertools.compress(examples, mask)) for mask in (is_scorable, ~is_scorable))
    if refit:
        folds = create_folds(scorable, unscorable, data.split)
    else:
        folds = [hold_out(scorable, unscorable, data.split)]
    if not any(map(get_held_out, folds)):
        logger.warning(
            "The model gets no scores: only %d of the %d texts can be held out, which is too few.%s",
            *(len(scorable), len(examples)),
            " Those are the rows selected at random that the initial model has not learned."
            * bool(unscorable),
        )
    task = select_task(config, examples if refit else folds[0].train, initial_model)
    task.log_classes()
    run_numbers = itertools.count(1)

    def train_run(config: ConfigDict, splits: Splits, model: Model | None) -> TrainingResult:
        number = next(run_numbers)
        run_directory = Path(workdir, f"run_{number}") if workdir and number > 1 else workdir
        return train(config, run_directory, splits, trees, task=task, initial_model=model)

    runs = []
    for number, fold in enumerate(folds, 1):
        if refit:
            logger.info("Scoring run %d of %d, on %d labeled texts.", number, len(folds), len(fold.train))
        runs.append(train_run(config, fold, initial_model))
    scores, calibration = _score_runs(runs, folds, predicted_aspects)
    scores |= {"is_refit": refit, "unscored_aspects": predicted_aspects}
    scores["labeled_text_count"] = len(examples if refit else folds[0].train)
    if not refit:
        return ScoredModel(runs[0].model, runs[0].metrics | scores, folds)

    if folds and folds[0].dev and config.train.patience:
        config = changed(config, {"train.epochs": runs[0].metrics["best_epoch"]})
    if unlabeled_texts:
        teachers = [
            result.model for result in runs or [train_run(config, Splits(examples, [], []), initial_model)]
        ]
        predicted = predict_examples(teachers, unlabeled_texts, examples, config.seed)
        logger.info("Training on %d unlabeled sentences, with predicted labels.", len(predicted))
        student, _ = train_run(
            create_weak_config(config), Splits([*predicted, *examples], [], []), initial_model
        )
        hashes = initial_model.train_text_hashes if initial_model else hash_examples([])
        initial_model = dataclasses.replace(student, train_text_hashes=hashes)
    logger.info("Final run, on all %d labeled texts.", len(examples))
    model, metrics = train_run(config, Splits(examples, [], []), initial_model)
    model = dataclasses.replace(model, decoder=dataclasses.replace(model.decoder, calibration=calibration))
    return ScoredModel(model, (runs[0].metrics if len(runs) == 1 else metrics) | scores, folds)


def _find_scorable(data: LabeledData, initial_model: Model | None) -> np.ndarray:
    """Returns whether each example may be held out."""
    is_scorable = np.ones(len(data.examples), bool)
    if data.has_fixed_splits:
        held_out = get_held_out(data.split(data.examples))
        if initial_model and (count := initial_model.count_training_texts(held_out)):
            logger.warning(
                "The initial model has learned %d held-out text(s), which inflates the scores.", count
            )
        return is_scorable
    if data.uncertain_texts:
        is_scorable &= [normalize_text(example.text) not in data.uncertain_texts for example in data.examples]
    if initial_model:
        is_scorable &= ~np.isin(hash_examples(data.examples), initial_model.train_text_hashes)
    return is_scorable


def _add_predicted_labels(data: LabeledData, model: Model | None) -> tuple[list[Example], list[str]]:
    """Labels the aspects of `model` that `data` says nothing about, so that training does not erase them.

    Returns:
        The examples, and those aspects.
    """
    labels = {label for example in data.examples for label in example.labels}
    ratings = {label.rating for label in labels if label.rating}
    aspects = {*data.aspects, *(label.aspect for label in labels if label.aspect)}
    if not (model and model.task.is_multi and aspects and has_common_scale(ratings, model.task.ratings)):
        return list(data.examples), []
    if not (missing_aspects := sorted(set(model.task.aspects) - aspects)):
        return list(data.examples), []
    logger.info("No text has a label for %s, so the initial model adds it.", format_names(missing_aspects))
    predicted = model.predict_probabilities(get_model_inputs(data.examples)).exclude_aspects(aspects)
    label_lists = predicted.decode_labels().to_label_lists(model.task)
    examples = [
        example._replace(labels=(*example.labels, *new_labels))
        for example, new_labels in zip(data.examples, label_lists, strict=True)
    ]
    return examples, missing_aspects


def _score_runs(
    runs: Sequence[TrainingResult], folds: Sequence[Splits], predicted_aspects: Sequence[str]
) -> tuple[Metrics, Calibration]:
    """Pools the held-out texts of all runs. `predicted_aspects` have no real labels, and are not scored."""
    if not (examples := pool_held_out(folds, predicted_aspects)):
        return {}, Calibration()
    parts = [
        run.model.predict_probabilities(get_model_inputs(get_held_out(fold)))
        for run, fold in zip(runs, folds, strict=True)
    ]
    predictions = Predictions.concatenate(parts).exclude_aspects(predicted_aspects)
    task, labels = predictions.task, predictions.decode_labels()
    # Without dev, a run's model is not calibrated.
    calibration = (
        runs[0].model.decoder.calibration if folds[0].dev else Calibration.fit(predictions, examples)
    )
    if not (scores := compute_scores(task, examples, labels)):
        return {}, calibration
    split = "test" if folds[0].test else "dev"
    treebank_scores = runs[0].metrics[split] if len(runs) == 1 else {}
    metrics = {
        split: treebank_scores | scores,
        "intervals": compute_intervals(task, examples, labels),
        "scored_text_count": len(examples),
    }
    return metrics, calibration
