import types

import pytest

from aspect_jax.config import changed, default_config
from aspect_jax.studies import runner
from aspect_jax.training.loop import DivergenceError


@pytest.fixture
def mock_training(monkeypatch):
    """Returns a function that replaces the runner's `train`, and returns the configs by workdir.

    Its argument maps a config to the run's dev score, or to None for a run that diverges. The test score
    is one point lower.
    """

    def install(get_score=lambda config: 50.0):
        configs = {}

        def train(config, workdir):
            configs[workdir] = config
            if (score := get_score(config)) is None:
                raise DivergenceError("The loss became NaN.")
            dev, test = (
                dict.fromkeys(("weighted_f1", "pair_f1", "accuracy"), value) for value in (score, score - 1)
            )
            metrics = {"task": config.task, "dev": dev, "test": test, "epochs": [{"loss": 0.25, "dev": dev}]}
            return types.SimpleNamespace(metrics=metrics)

        monkeypatch.setattr(runner, "train", train)
        monkeypatch.setattr(runner, "_get_available_cores", lambda: [0])
        return configs

    return install


@pytest.fixture
def config(treebank):
    return changed(default_config("rnn"), {"data.path": str(treebank)})
