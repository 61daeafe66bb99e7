"""The preset "fast" of `aspect-jax train`.

python experiments/run.py --config=configs/fast.py --config.data.path=mams

Expect about 72 pair F1, in under a minute on one core.
"""

from ml_collections import ConfigDict

from aspect_jax.config import fast_config


def get_config() -> ConfigDict:
    return fast_config()
