"""The few-label baseline: SetFit (Tunstall et al., 2022) on the same encoder."""

import tempfile
from collections.abc import Sequence

import numpy as np
import torch
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.linear_model import LogisticRegression

from aspect_jax.data.examples import Example, Splits
from aspect_jax.data.tasks import ABSENT, Task, fit_task
from aspect_jax.inference.predictions import Predictions
from aspect_jax.training.metrics import Scores, compute_scores

_FEATURE_SCALES = (1, 3, 10, 30, 100)  # A larger one weakens the L2 penalty.
_MENTION_THRESHOLDS = (0.3, 0.4, 0.5)


def compute_setfit_scores(
    encoder: str, splits: Splits, seed: int, iteration_count: int = 10, learning_rate: float = 1e-4
) -> Scores:
    """Trains SetFit on `splits.train`, and returns its scores on `splits.test`.

    Its head's settings are selected on dev, whose labels aspect_jax does not get.
    """
    torch.set_flush_denormal(True)
    task = fit_task("multi", splits.train)
    targets = task.encode_targets(splits.train)[1]
    pair_indicators = np.eye(task.logit_shape[1], dtype=int)[targets][..., 1:].reshape(len(targets), -1)
    model = SetFitModel.from_pretrained(encoder, multi_target_strategy="one-vs-rest")
    texts = [example.text for example in splits.train]
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = TrainingArguments(
            output_directory,
            num_iterations=iteration_count,
            body_learning_rate=learning_rate,
            seed=seed,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        dataset = Dataset.from_dict({"text": texts, "label": pair_indicators.tolist()})
        Trainer(model, arguments, dataset).train()
    train, dev, test = (model.encode([example.text for example in examples]) for examples in splits)

    def score(examples: Sequence[Example], vectors: np.ndarray, settings: tuple[float, float]) -> Scores:
        predictions = _predict(task, train, targets, vectors, *settings)
        return compute_scores(task, examples, predictions.decode_labels())

    grid = [(scale, threshold) for scale in _FEATURE_SCALES for threshold in _MENTION_THRESHOLDS]
    best = max(grid, key=lambda settings: score(splits.dev, dev, settings)["pair_f1"])
    return score(splits.test, test, best)


def _predict(
    task: Task,
    train_vectors: np.ndarray,
    targets: np.ndarray,
    vectors: np.ndarray,
    scale: float,
    threshold: float,
) -> Predictions:
    """Fits a head for each aspect, since SetFit's own one for each pair could give an aspect two ratings."""
    probabilities = np.zeros((len(vectors), *task.logit_shape))
    for index, classes in enumerate(targets.T):
        if np.ptp(classes):
            head = LogisticRegression(max_iter=1000).fit(scale * train_vectors, classes)
            probabilities[:, index, head.classes_] = head.predict_proba(scale * vectors)
        else:
            probabilities[:, index, classes[0]] = 1
    probabilities[..., ABSENT] *= threshold / (1 - threshold)
    return Predictions.from_probabilities(task, probabilities / probabilities.sum(axis=2, keepdims=True))
