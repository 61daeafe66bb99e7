"""The preset "accurate", the default of `aspect-jax train` with many labels.

python experiments/run.py --config=configs/accurate.py --config.data.path=mams
"""

from ml_collections import ConfigDict

from aspect_jax.config import accurate_config


def get_config() -> ConfigDict:
    return accurate_config()
