"""The preset "few-labels", the default of `aspect-jax train` with few labels or none.

python experiments/run.py --config=configs/few_labels.py --config.data.path=reviews.csv
"""

from ml_collections import ConfigDict

from aspect_jax.config import few_labels_config


def get_config() -> ConfigDict:
    return few_labels_config()
