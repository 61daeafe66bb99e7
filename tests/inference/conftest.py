from pathlib import Path

import pytest

from aspect_jax.inference.storage import load_model


@pytest.fixture(scope="session")
def model_directory():
    """An ensemble of the routed cell, with pretrained embeddings."""
    return Path(__file__).with_name("format_1") / "run"


@pytest.fixture
def model(model_directory):
    return load_model(model_directory)
