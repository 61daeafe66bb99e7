"""What `train` needs to know about a kind of data and its network."""

from typing import Any, Protocol

from ml_collections import ConfigDict

from aspect_jax.inference.classifier import Weights
from aspect_jax.optim.step import TrainState
from aspect_jax.training.metrics import Scores
from aspect_jax.training.trainer import BaseTrainer


class Problem(Protocol):
    """A run's data and network. `ReviewProblem` and `RootedProblem` implement it."""

    @property
    def trainer(self) -> BaseTrainer:
        """Runs the epochs."""

    def create_state(self, config: ConfigDict) -> TrainState:
        """Returns the state before training, on the host, with the seed and hyperparameters of `config`."""

    def hash_data(self) -> str:
        """Returns a digest of the examples and the pretrained embeddings. Checkpoints store it."""

    def score_dev(self, weights: Weights) -> Scores | None:
        """Returns the scores of `weights` on dev, or None if it is empty."""

    def create_model(self, weights: Weights) -> Any:
        """Returns the final model with `weights`."""

    def score_test(self, model: Any) -> Scores | None:
        """Returns the scores of `model` on test, or None if it is empty."""
