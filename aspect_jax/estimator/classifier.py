"""A scikit-learn estimator over raw strings or trees."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from aspect_jax.data.python_labels import PythonLabels, TableLayout
from aspect_jax.errors import InputError
from aspect_jax.estimator.arguments import restore_arguments
from aspect_jax.estimator.fitting import fit_from_labels, fit_from_names, fit_from_sheets
from aspect_jax.estimator.inputs import Texts, create_examples, to_model_inputs, to_reviews
from aspect_jax.estimator.table_output import create_table, parse_layout
from aspect_jax.inference.model import Model
from aspect_jax.inference.preprocessing import TreeFunction
from aspect_jax.inference.storage import (
    CONFIG_FILE,
    METRICS_FILE,
    check_model_destination,
    load_model,
    load_record,
    save_model,
)
from aspect_jax.labeling.aspect_names import AspectNames
from aspect_jax.labeling.selection import annotate
from aspect_jax.labeling.suggestion import suggest_aspects
from aspect_jax.report.explanation import Explanation, explain
from aspect_jax.training.metrics import compute_scores
from aspect_jax.trees.tokens import detokenize
from aspect_jax.trees.tree import Tree, get_root_indices

_LAYOUT_KEY = "y_layout"  # In config.json.


class AspectClassifier(ClassifierMixin, BaseEstimator):
    """`aspect-jax train` in Python. The form of `y` selects the task, and `predict` returns that form.

    | Each item of `y`                         | Task              |
    | a name or a number                       | aspect, or rating |
    | an (aspect, rating) tuple                | pair              |
    | {aspect: rating}, or a set of aspects    | multi             |
    | a row of 0/1 or boolean indicators       | multi, no ratings |

    A data frame has one column of labels, an aspect and a rating column, or a column for each aspect.

    Args:
        vectors: Selects the preset "fast", with a file of word vectors, a Hugging Face model, or "none".
        trees: "clause", "balanced", "spacy", or a function from a text to a `Tree` or a bracket string.
        rating_order: The ratings from worst to best, if their names do not imply an order.
        seed: Determines the initial weights, the shuffling and the dropout masks. None draws a new seed.
        settings: Any fields of the config, by dotted name, such as {"train.epochs": 5}.
        preset: "accurate" and "few-labels" fine-tune a transformer, and by default the number of labels
            selects one of them. "fast" uses static word vectors.
        encoder: The transformer, as a Hugging Face name or a directory.
        aspects: For `fit` without `y`: a list such as ["room=bed,bathroom", "price"], or a dict of lists.
        sentiment_model: With `aspects`, the classifier that rates the texts.
        initial_model: The directory of a saved model to continue from.
        refit: After scoring on held-out texts, `fit` trains again on all of them.
    """

    model_: Model
    _layout: TableLayout | None = None

    def __init__(
        self,
        vectors: str | None = None,
        trees: str | TreeFunction = "clause",
        rating_order: Iterable[Any] | None = None,
        seed: int | np.integer | np.random.RandomState | None = 0,
        settings: Mapping[str, Any] | None = None,
        preset: str | None = None,
        encoder: str | None = None,
        aspects: AspectNames | None = None,
        sentiment_model: str | None = None,
        initial_model: str | Path | None = None,
        refit: bool = True,
    ):
        self.vectors = vectors
        self.trees = trees
        self.rating_order = rating_order
        self.seed = seed
        self.settings = settings
        self.preset = preset
        self.encoder = encoder
        self.aspects = aspects
        self.sentiment_model = sentiment_model
        self.initial_model = initial_model
        self.refit = refit

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        tags.target_tags.required = self.aspects is None
        tags.non_deterministic = self.seed is None
        return tags

    def fit(
        self,
        X: Texts,
        y: Iterable[Any] | None = None,
        *,
        stars: Iterable[Any] | None = None,
        unlabeled: Texts = (),
    ) -> Self:
        """Trains a model. `metrics_` has its scores on held-out texts, with their intervals.

        Args:
            X: The texts.
            y: Their labels, or None to train on model-made labels for `aspects`.
            stars: Without `y`, each review's overall rating, on any scale.
            unlabeled: With `y`, more texts to learn from.
        """
        arguments = self.get_params(deep=False)
        if y is None:
            result = fit_from_names(arguments, X, stars, unlabeled)
        else:
            result = fit_from_labels(arguments, X, y, stars, unlabeled)
        self.model_, self.metrics_, self.config_, self._layout = result
        return self

    def fit_sheets(self, *paths: str | Path, unlabeled: Texts = ()) -> Self:
        """Like `fit`, on the checked rows of the sheets that `annotate` wrote."""
        result = fit_from_sheets(self.get_params(deep=False), paths, unlabeled)
        self.model_, self.metrics_, self.config_, self._layout = result
        return self

    def suggest_aspects(self, X: Texts, count: int = 8) -> dict[str, list[str]]:
        """Proposes up to `count` aspects of the reviews `X`, in the form of `aspects`. It needs no `fit`."""
        return {name: words for name, words, _ in suggest_aspects(to_reviews(X), count, self.encoder)}

    def annotate(self, X: Texts, path: str | Path, count: int = 100, seed: int = 0) -> None:
        """Writes the `count` sentences of `X` that are most worth labeling to the new workbook `path`."""
        annotate(self._get_model(), to_reviews(X), path, count, seed)

    @property
    def classes_(self) -> np.ndarray:
        """The sorted labels; for `pair`, every (aspect, rating); for `multi`, the aspects.

        The aspects of an indicator `y` are in the order of its columns.
        """
        values = self._get_class_values()
        return values[self._get_sort_order(values)]

    def predict(self, X: Texts) -> Any:
        """Returns a label for each text, in the form of `y`. A pandas data frame has the index of `X`."""
        items = self._predict_items(X)
        if not self._layout:
            return items
        task, get_value = self.model_.task, self.model_.decoder.get_class_value
        return create_table(self._layout, task.name, items, list(map(get_value, task.ratings)), X)

    def predict_proba(self, X: Texts) -> np.ndarray:
        """Returns [texts, classes]; for `multi`, [texts, aspects, 1 + ratings], with absence first.

        For an indicator `y`, returns the [texts, aspects] probabilities of presence, as scikit-learn expects.
        """
        predictions = self._get_model().predict_probabilities(to_model_inputs(X))
        if predictions.task.is_multi:
            probabilities = np.concatenate([1 - predictions.mention[..., None], predictions.joint], axis=2)
            # An aspect column of `y` that no training text has is a class that is always absent.
            absent = np.zeros((len(probabilities), len(self._get_unseen_aspects()), probabilities.shape[2]))
            absent[..., 0] = 1
            probabilities = np.concatenate([probabilities, absent], axis=1, dtype=probabilities.dtype)
        else:
            probabilities = predictions.joint.reshape(-1, predictions.task.logit_shape[1])
        probabilities = probabilities[:, self._get_sort_order(self._get_class_values())]
        return probabilities[..., 1] if self._layout and self._layout.indicator_dtype else probabilities

    def score(self, X: Texts, y: Iterable[Any], sample_weight: None = None) -> float:
        """Returns the accuracy or, for `multi`, the micro F1 over aspect–rating pairs; from 0 to 1."""
        if sample_weight is not None:
            raise InputError("sample_weight is not supported.")
        model, inputs = self._get_model(), to_model_inputs(X)
        matrix_columns = self._layout.columns if self._layout else self.classes_.tolist()
        examples = create_examples(inputs, PythonLabels(y, task=model.task, matrix_columns=matrix_columns))
        scores = compute_scores(model.task, examples, model.predict_probabilities(inputs).decode_labels())
        if scores is None:
            raise InputError(f"y has no labels for the task {model.task.name}.")
        return scores["pair_f1" if model.task.is_multi else "accuracy"] / 100

    def node_vectors(self, X: Texts) -> list[tuple[list[str], np.ndarray]]:
        """Returns, for each text, the phrase and hidden vector of every node: words first, root last."""
        trees = self._get_model().prepare_sentences(to_model_inputs(X), split=False).trees
        vectors = np.split(self.model_.predict_nodes(trees)[1], get_root_indices(trees) + 1)
        phrases = ([detokenize(tree.words[start:stop]) for start, stop in tree.get_spans()] for tree in trees)
        return list(zip(phrases, vectors[:-1], strict=True))

    def explain(self, text: str | Tree) -> Explanation:
        """Returns the text's tree with each phrase's prediction. A notebook draws it; `print` gives text."""
        return explain(self._get_model(), text)

    def save(self, directory: str | Path) -> None:
        """Writes a model that `load` and the command line can read."""
        model, directory = self._get_model(), Path(directory).expanduser()
        check_model_destination(directory)
        config = self.config_ | {_LAYOUT_KEY: self._layout._asdict()} if self._layout else self.config_
        save_model(model, directory, {CONFIG_FILE: config, METRICS_FILE: self.metrics_})

    @classmethod
    def load(cls, directory: str | Path, trees: TreeFunction | None = None) -> Self:
        """Loads a model or workdir, with the constructor arguments that it was trained with.

        Args:
            directory: Written by `save`, `aspect-jax train` or `experiments/run.py`.
            trees: Required if the model was trained with a tree function.

        Returns:
            A fitted estimator.
        """
        model, config = load_model(directory, trees), load_record(directory, CONFIG_FILE)
        estimator = cls(trees=model.preprocessor.trees, **restore_arguments(model, config, directory))
        if isinstance(config, dict) and _LAYOUT_KEY in config:
            estimator._layout = parse_layout(config.pop(_LAYOUT_KEY), directory)
        estimator.model_, estimator.config_ = model, config
        estimator.metrics_ = load_record(directory, METRICS_FILE)
        return estimator

    def _get_model(self) -> Model:
        if not hasattr(self, "model_"):  # scikit-learn's check is slow relative to one prediction.
            check_is_fitted(self, "model_")
        return self.model_

    def _predict_items(self, X: Texts) -> np.ndarray:
        """Returns a scalar, pair, dict or set for each text."""
        model = self._get_model()
        task, get_value = model.task, model.decoder.get_class_value
        predicted = model.predict_probabilities(to_model_inputs(X)).decode_labels()
        if not task.is_multi:
            aspect = predicted.mentioned.argmax(axis=1)
            rating = predicted.rating[np.arange(len(aspect)), aspect]
            return self._get_class_values()[aspect * task.grid_shape[1] + rating]
        ratings_by_aspect = [
            {get_value(label.aspect): get_value(label.rating) for label in labels}
            for labels in predicted.to_label_lists(task)
        ]
        return _to_object_array(ratings_by_aspect if task.ratings else list(map(set, ratings_by_aspect)))

    def _get_unseen_aspects(self) -> list[Any]:
        task, get_value = self.model_.task, self.model_.decoder.get_class_value
        if not (self._layout and task.is_multi):
            return []
        aspects = set(map(get_value, task.aspects))
        return [column for column in self._layout.columns if column not in aspects]

    def _get_class_values(self) -> np.ndarray:
        task, get_value = self._get_model().task, self.model_.decoder.get_class_value
        if task.name == "pair":
            return _to_object_array(
                [(get_value(aspect), get_value(rating)) for aspect, rating in task.label_indices]
            )
        return np.array([*map(get_value, task.aspects or task.ratings), *self._get_unseen_aspects()])

    def _get_sort_order(self, values: np.ndarray) -> np.ndarray:
        if self._layout and self._layout.indicator_dtype:
            return np.array(list(map(values.tolist().index, np.array(self._layout.columns).tolist())))
        return np.arange(len(values)) if self.model_.task.name == "pair" else np.argsort(values)


def _to_object_array(items: list[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items))
