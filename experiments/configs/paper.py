"""The twelve settings of Liu and Sun, as <model>_<task>. docs/results.md has their scores.

python experiments/run.py --config=configs/paper.py:rntn_aspect --config.data.path=PATH
"""

from ml_collections import ConfigDict

from aspect_jax.config import paper_config


def get_config(setting: str = "tree_lstm_pair") -> ConfigDict:
    model, _, task = setting.rpartition("_")
    return paper_config(model, task)
