"""The aspects and ratings of reviews, for `train`."""

import dataclasses

from ml_collections import ConfigDict

from aspect_jax.data.examples import Splits
from aspect_jax.data.tasks import Task
from aspect_jax.inference.calibration import Calibration
from aspect_jax.inference.classifier import Weights
from aspect_jax.inference.languages import detect_languages
from aspect_jax.inference.model import Model, get_model_inputs
from aspect_jax.inference.predictions import Predictions
from aspect_jax.inference.predictor import Predictor
from aspect_jax.inference.preprocessing import TreeFunction
from aspect_jax.optim.step import TrainState
from aspect_jax.training.evaluation import evaluate
from aspect_jax.training.metrics import Scores, compute_scores
from aspect_jax.training.preparation import prepare_training


class ReviewProblem:
    """Implements `Problem` for `splits` of `Example`s. It batches dev once for all epochs."""

    def __init__(
        self,
        config: ConfigDict,
        splits: Splits,
        trees: TreeFunction | None,
        data_version: int,
        task: Task | None = None,
        initial_model: Model | None = None,
    ):
        setup = prepare_training(
            config, splits.train, trees, repairs_text=data_version > 1, task=task, initial_model=initial_model
        )
        self._initial_model = initial_model
        self._config, self._splits, self._setup, self.trainer = config, splits, setup, setup.trainer
        if task is None:
            (task := setup.classifier.task).log_classes()
        task.warn_unseen_labels(splits.dev, "dev")
        task.warn_unseen_labels(splits.test, "test")
        sentences = setup.preprocessor.prepare_sentences(get_model_inputs(splits.dev))
        self._sentence_counts = sentences.counts
        self._batches = list(setup.preprocessor.iterate_batches(sentences.trees, setup.classifier.embed_dim))

    def create_state(self, config: ConfigDict) -> TrainState:
        return self._setup.create_state(config)

    def hash_data(self) -> str:
        return self._setup.hash_data(self._splits, self._initial_model)

    def score_dev(self, weights: Weights) -> Scores | None:
        return compute_scores(
            self._setup.classifier.task, self._splits.dev, self._predict_dev(weights).decode_labels()
        )

    def create_model(self, weights: Weights) -> Model:
        """Also calibrates on dev."""
        calibration = Calibration.fit(self._predict_dev(weights), self._splits.dev)
        decoder = dataclasses.replace(self._setup.decoder, calibration=calibration)
        data = self._config.data
        columns = {name: data[name] for name in ("text_column", "tree_column") if data[name]}
        if self._initial_model and not columns:
            columns = self._initial_model.default_columns
        languages = detect_languages([example.text for example in self._splits.train])
        languages.update(self._initial_model.languages if self._initial_model else ())
        return dataclasses.replace(
            self._setup.create_model(weights),
            decoder=decoder,
            default_columns=columns,
            languages=tuple(sorted(languages)),
        )

    def score_test(self, model: Model) -> Scores | None:
        return evaluate(model, self._splits.test)

    def _predict_dev(self, weights: Weights) -> Predictions:
        probabilities = Predictor(self._setup.classifier, weights).predict_roots(self._batches)
        return self._setup.decoder.decode_texts(probabilities, self._sentence_counts)
