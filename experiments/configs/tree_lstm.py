"""Tree-LSTM at the paper's size, d = 50, with random word vectors. docs/results.md has its scores.

python experiments/run.py --config=configs/tree_lstm.py --config.data.path=sst
"""

from ml_collections import ConfigDict

from aspect_jax.config import default_config


def get_config() -> ConfigDict:
    return default_config("tree_lstm")
