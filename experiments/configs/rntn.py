"""RNTN at the paper's size, d = 30, with random embeddings.

python experiments/run.py --config=configs/rntn.py --config.data.path=sst

On SST's root labels, expect about 38 accuracy, in about a minute or less on two cores.
"""

from ml_collections import ConfigDict

from aspect_jax.config import default_config


def get_config() -> ConfigDict:
    return default_config("rntn")
