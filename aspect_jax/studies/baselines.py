"""The baselines of Liu and Sun, and the majority class, with the networks' splits and metrics."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from aspect_jax.data.examples import Example, Splits
from aspect_jax.data.tasks import ABSENT, Task
from aspect_jax.errors import InputError
from aspect_jax.inference.predictions import PredictedLabels
from aspect_jax.labeling.folds import get_held_out, pool_held_out
from aspect_jax.training.metrics import Scores, compute_scores, get_main_metric_name
from aspect_jax.trees.repair import repair_text
from aspect_jax.trees.tokens import normalize_token, tokenize

type _EstimatorFactory = Callable[[], Any]

# The maximum n-gram lengths and the estimators to search. The first of each is the default.
_SEARCH_SPACES: dict[str, tuple[tuple[int, ...], list[_EstimatorFactory]]] = {
    "majority": ((1,), [DummyClassifier]),
    "naive_bayes": ((1,), [partial(MultinomialNB, alpha=alpha) for alpha in (0.1, 1.0, 0.3, 0.03, 0.01)]),
    "svm": ((1, 2, 3), [partial(LinearSVC, C=c, tol=1e-2, random_state=0) for c in (1.0, 0.3, 3.0, 10.0)]),
}
BASELINES = tuple(_SEARCH_SPACES)


class _Features(NamedTuple):
    """Sparse tf-idf matrices. `held_out` has the rows of dev, then those of test."""

    train: Any
    held_out: Any


class _Trial(NamedTuple):
    features: _Features
    dev_scores: Scores | None
    test_labels: PredictedLabels


def baseline(name: str, task: Task, splits: Splits) -> dict[str, Any]:
    """Trains a tf-idf baseline. It selects the n-gram length, and then the regularization, on dev.

    Args:
        name: "majority", "naive_bayes" or "svm".
        task: The task and its classes.
        splits: The examples.

    Returns:
        The scores under "dev" and "test". Either is None if its split has no labels.
    """
    best = _search_baseline(name, task, splits)
    return {"dev": best.dev_scores, "test": compute_scores(task, splits.test, best.test_labels)}


def score_baseline_on_folds(
    name: str, task: Task, folds: Sequence[Splits], unscored_aspects: Sequence[str]
) -> Any:
    """Like `baseline`, but returns the scores on `pool_held_out(folds, unscored_aspects)`."""
    parts = [
        _search_baseline(name, task, fold._replace(test=get_held_out(fold))).test_labels for fold in folds
    ]
    mentioned, rating = map(np.concatenate, zip(*parts, strict=True))
    mentioned &= [aspect not in unscored_aspects for aspect in task.aspects or [""]]
    return compute_scores(task, pool_held_out(folds, unscored_aspects), PredictedLabels(mentioned, rating))


def _search_baseline(name: str, task: Task, splits: Splits) -> _Trial:
    if name not in _SEARCH_SPACES:
        raise InputError(f"Unknown baseline {name!r}; expected one of {list(BASELINES)}.")
    ngram_lengths, (default_factory, *other_factories) = _SEARCH_SPACES[name]
    text_indices, targets = task.encode_targets(splits.train)
    train_tokens = list(map(_get_normalized_tokens, splits.train))
    held_out_tokens = list(map(_get_normalized_tokens, [*splits.dev, *splits.test]))

    def extract_features(max_length: int) -> _Features:
        vectorizer = TfidfVectorizer(
            analyzer=partial(_extract_ngrams, max_length=max_length), sublinear_tf=True
        )
        train_features = vectorizer.fit_transform(train_tokens)[text_indices]
        return _Features(train_features, vectorizer.transform(held_out_tokens or [[]]))

    def run_trial(features: _Features, create_estimator: _EstimatorFactory) -> _Trial:
        labels = _predict_labels(task, create_estimator, targets, features)
        dev_labels = PredictedLabels(*(array[: len(splits.dev)] for array in labels))
        test_labels = PredictedLabels(*(array[len(splits.dev) :] for array in labels))
        return _Trial(features, compute_scores(task, splits.dev, dev_labels), test_labels)

    def get_dev_score(trial: _Trial) -> float:
        return trial.dev_scores[get_main_metric_name(task.name)] if trial.dev_scores else 0.0

    best = max(
        (run_trial(extract_features(length), default_factory) for length in ngram_lengths), key=get_dev_score
    )
    return max([best, *(run_trial(best.features, factory) for factory in other_factories)], key=get_dev_score)


def _predict_labels(
    task: Task, create_estimator: _EstimatorFactory, targets: np.ndarray, features: _Features
) -> PredictedLabels:
    def fit_predict(train_features: Any, classes: np.ndarray) -> np.ndarray:
        if len(set(classes.tolist())) < 2:
            return np.full(features.held_out.shape[0], classes.max(initial=0))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            return create_estimator().fit(train_features, classes).predict(features.held_out)

    aspect_count, rating_count = task.grid_shape
    if not task.is_multi:
        aspect, rating = np.divmod(fit_predict(features.train, targets[:, 0])[:, None], rating_count)
        return PredictedLabels(aspect == np.arange(aspect_count), rating.repeat(aspect_count, axis=1))
    # Each aspect has a mention classifier, and a rating classifier trained on the texts that mention it.
    mentions, ratings = [], []
    for aspect_targets in targets.T:
        is_mentioned = aspect_targets != ABSENT
        mentions.append(fit_predict(features.train, is_mentioned.astype(int)) == 1)
        ratings.append(fit_predict(features.train[is_mentioned], aspect_targets[is_mentioned] - 1))
    return PredictedLabels(np.column_stack(mentions), np.column_stack(ratings))


def _get_normalized_tokens(example: Example) -> list[str]:
    return list(
        map(normalize_token, example.tree.words if example.tree else tokenize(repair_text(example.text)))
    )


def _extract_ngrams(tokens: Sequence[str], max_length: int) -> list[str]:
    return [
        " ".join(tokens[start : start + length])
        for length in range(1, max_length + 1)
        for start in range(len(tokens) - length + 1)
    ]
