"""A config's test scores, run time, calibration and phrase accuracy, compared with a tf-idf SVM."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from aspect_jax.config import changed
from aspect_jax.data.examples import Example, Splits
from aspect_jax.inference.calibration import compute_calibration_error
from aspect_jax.inference.model import Model, get_model_inputs
from aspect_jax.inference.predictions import Predictions
from aspect_jax.studies.baselines import baseline
from aspect_jax.studies.results import Results
from aspect_jax.training.evaluation import evaluate
from aspect_jax.training.loop import DivergenceError, train
from aspect_jax.training.metrics import Scores, compute_per_class_scores, count_confusion, project_confusion
from aspect_jax.training.supervision import encode_phrase_targets
from aspect_jax.trees.tokens import detokenize
from aspect_jax.trees.tree import UNLABELED

TRAINING_TIME, PREDICTION_RATE = "training, s", "test texts/s"
"""The labels of the timing columns."""

_MODEL_LABEL = "aspect_jax"
_PHRASE_LENGTH_RANGES = {
    "1": (1, 1),
    "2 to 4": (2, 4),
    "5 to 10": (5, 10),
    "11 to 20": (11, 20),
    "21 or more": (21, np.inf),
}


def create_accuracy_table(config: ConfigDict, splits: Splits, seed_count: int) -> tuple[Results, list[Model]]:
    """Trains and times one seed at a time. The first run's time includes compilation.

    Args:
        config: The config to train.
        splits: The examples. No split may be empty.
        seed_count: The number of consecutive seeds, starting at `config.seed`.

    Returns:
        The table, and the model of each seed that did not diverge.

    Raises:
        DivergenceError: Every seed diverged.
    """
    models, runs, errors = [], [], []
    for seed in range(config.seed, config.seed + seed_count):
        start_time = time.perf_counter()
        try:
            model, metrics = train(changed(config, {"seed": seed}), splits=splits)
        except DivergenceError as error:
            errors.append(str(error))
            continue
        training_seconds = time.perf_counter() - start_time
        models.append(model)
        runs.append(metrics["test"] | {TRAINING_TIME: training_seconds} | _measure_model(model, splits.test))
    if not models:
        raise DivergenceError(f"{seed_count} of {seed_count} seeds diverged. {errors[0]}")
    results = Results("Test")
    add_score_row(results, _MODEL_LABEL, runs)
    results.add_divergence_note(_MODEL_LABEL, len(runs), seed_count)
    start_time = time.perf_counter()
    svm_scores = baseline("svm", models[0].task, splits)["test"]
    add_score_row(results, "tf-idf SVM", [svm_scores | {TRAINING_TIME: time.perf_counter() - start_time}])
    return results, models


def compute_complaint_scores(predictions: Predictions, examples: Sequence[Example]) -> Scores:
    """Returns the precision and recall of the labels rated "negative", if a `multi` task has that rating."""
    task = predictions.task
    if not (task.is_multi and "negative" in task.ratings):
        return {}
    confusion = project_confusion(count_confusion(task, examples, predictions.decode_labels()), "rating")
    scores = compute_per_class_scores(confusion).get("negative", {})
    return {f"negative {name}": scores.get(name, 0.0) for name in ("precision", "recall")}


def add_score_row(results: Results, label: str, runs: Sequence[Scores]) -> None:
    """Adds the row `label` to `results`, with a column for each top-level score of `runs`."""
    for name, value in runs[0].items():
        if isinstance(value, float):
            decimals = 0 if name in (TRAINING_TIME, PREDICTION_RATE) else 1
            results.add(label, name, [scores[name] for scores in runs], decimals)


def compute_calibration_errors(predictions: Predictions, examples: Sequence[Example]) -> list[float]:
    """Returns the expected calibration error of each probability column that `aspect-jax predict` writes."""
    task = predictions.task
    text_indices, targets = task.encode_targets(examples)
    gold_columns: Any = targets.T
    if not task.is_multi:
        indices = np.divmod(targets[:, 0], task.grid_shape[1])
        gold_columns = [
            gold for gold, names in zip(indices, (task.aspects, task.ratings), strict=True) if names
        ]
    columns = predictions.select(text_indices).decode_columns()
    return [
        compute_calibration_error(probabilities, predicted == gold)
        for (predicted, probabilities), gold in zip(columns, gold_columns, strict=True)
    ]


def create_phrase_table(models: Sequence[Model], examples: Sequence[Example], seed_count: int) -> Results:
    """Scores the predictions at every node against a treebank's phrase labels.

    Args:
        models: Models of the `rating` task, one for each seed that did not diverge.
        examples: Examples whose trees have phrase labels.
        seed_count: The number of seeds that were trained.

    Returns:
        One row for each range of lengths that has both neutral and non-neutral phrases.
    """
    trees = [example.tree for example in examples if example.tree]
    gold = encode_phrase_targets(models[0].task, trees)
    rating_count = len(models[0].task.ratings)
    neutral_index = (rating_count - 1) / 2
    signs = np.sign(np.arange(rating_count) - neutral_index)
    lengths = np.array([stop - start for tree in trees for start, stop in tree.get_spans()])
    probabilities = np.stack([model.predict_nodes(trees)[0].rating[:, 0] for model in models])
    is_correct = probabilities.argmax(axis=2) == gold  # [models, nodes]
    is_sign_correct = (probabilities @ signs > 0) == (gold > neutral_index)
    results = Results("Phrase length, words")
    for label, (min_length, max_length) in _PHRASE_LENGTH_RANGES.items():
        is_selected = (gold != UNLABELED) & (lengths >= min_length) & (lengths <= max_length)
        is_polar, is_neutral = is_selected & (gold != neutral_index), is_selected & (gold == neutral_index)
        if not (is_polar.any() and is_neutral.any()):
            continue
        results.add(label, "phrases", [int(is_selected.sum())], decimals=0)
        outcomes = {
            "accuracy": is_correct[:, is_selected],
            "majority-class accuracy": gold[None, is_selected] == np.bincount(gold[is_selected]).argmax(),
            "polarity accuracy, non-neutral": is_sign_correct[:, is_polar],
            "neutral recall": is_correct[:, is_neutral],
        }
        for column, outcome in outcomes.items():
            results.add(label, column, (100 * outcome.mean(axis=1)).tolist())
    results.add_divergence_note(_MODEL_LABEL, len(models), seed_count)
    return results


def _measure_model(model: Model, examples: Sequence[Example]) -> Scores:
    start_time = time.perf_counter()
    predictions = model.predict_probabilities(get_model_inputs(examples))
    scores = {PREDICTION_RATE: len(examples) / (time.perf_counter() - start_time)}
    scores |= compute_complaint_scores(predictions, examples)
    errors = compute_calibration_errors(predictions, examples)
    scores |= {"mean ECE, %": 100 * float(np.mean(errors)), "max ECE, %": 100 * max(errors)}
    if any(example.tree for example in examples):
        scores |= _evaluate_on_raw_text(model, examples)
    return scores


def _evaluate_on_raw_text(model: Model, examples: Sequence[Example]) -> Scores:
    """Returns the first score of `evaluate`, with each given tree replaced by its detokenized text."""
    raw_examples = [
        Example(detokenize(example.tree.words), example.labels) if example.tree else example
        for example in examples
    ]
    name, value = next(iter((evaluate(model, raw_examples) or {}).items()))
    return {f"{name} from raw text": value}
