import importlib
from pathlib import Path

import pytest

from aspect_jax.data.corpus import load_splits
from aspect_jax.training.preparation import check_training_config

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def import_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")


def test_peer_modules_import_without_jax(start_script, tmp_path):
    (tmp_path / "check.py").write_text(
        "import sys\n"
        f"sys.path.insert(0, {str(ROOT / 'experiments')!r})\n"
        "sys.modules['jax'] = None\n"
        "import aspect_jax.studies.workloads, benchmarks.implementations\n"
    )
    process = start_script(tmp_path / "check.py")
    assert (process.communicate()[1], process.returncode) == ("", 0)


def test_generate_distinct_examples_has_no_duplicates(reviews):
    measure = importlib.import_module("benchmarks.measure")
    assert len({example.text for example in measure.generate_distinct_examples(reviews, 2000)}) == 2000


def test_wide_training_cases_have_valid_configs(reviews):
    wide = importlib.import_module("benchmarks.wide")
    for _, config, examples in wide._iterate_training_cases(load_splits(reviews).train[:50]):
        check_training_config(config)
        assert len(examples) >= 50
