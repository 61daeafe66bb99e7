"""Small inputs of one shape, so that tests share compiled programs."""

import numpy as np
import pytest

from aspect_jax.config import changed, default_config
from aspect_jax.data.examples import Example, Label, Splits
from aspect_jax.models import cells


@pytest.fixture(scope="session")
def config():
    sizes = {"data.path": "", "model.embed_dim": 8, "model.hidden_dim": 8, "train.batch_size": 4}
    return changed(default_config(), sizes | {"train.epochs": 4})


@pytest.fixture(scope="session")
def splits():
    """Texts of two to four words, rated by their adjective: 40 for train, 4 for dev and 4 for test."""
    templates = ["{1} {0}", "{} was {}", "the {} was {}"]
    ratings = {"great": "positive", "good": "positive", "awful": "negative", "bad": "negative"}
    examples = [
        Example(template.format(noun, adjective), (Label(None, rating),))
        for template in templates
        for noun in ("soup", "bread", "host", "staff")
        for adjective, rating in ratings.items()
    ]
    examples = [examples[index] for index in np.random.default_rng(0).permutation(len(examples))]
    return Splits(examples[:40], examples[40:44], examples[44:])


@pytest.fixture(autouse=True)
def restore_cell_registry(monkeypatch):
    monkeypatch.setattr(cells, "_CELL_CLASSES", dict(cells._CELL_CLASSES))
