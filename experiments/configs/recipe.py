"""An ensemble of three networks of the preset "fast".

python experiments/run.py --config=configs/recipe.py --config.data.path=mams

Expect about 72 pair F1, in about two minutes on one core.
"""

from ml_collections import ConfigDict

from aspect_jax.config import recipe_config


def get_config() -> ConfigDict:
    return recipe_config()
