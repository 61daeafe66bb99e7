import types

import pytest

from aspect_jax.config import changed, default_config, paper_config
from aspect_jax.training import loop

SCRIPTS = ("run", "table", "sweep", "variants", "gradients", "accuracy", "poster", "benchmark")
FILES = {
    "typo.py": "from aspect_jax.config import *\ndef get_config():\n  c = default_config()\n  c.sede = 1",
    "empty.py": "",
    "no_return.py": "def get_config(): pass",
    "broken_cell.py": "import jax\njax.missing",
    "trees.txt": "(1 (2 a) (3 b))\n(1 (2 a) (3 b)\n(1 (2 a) (3 b))\n",
    "ambiguous.csv": "review,comment,rating\na,b,1\n",
}


@pytest.mark.parametrize(
    ("arguments", "base_config"),
    [
        (["--config.train.epochs=3"], default_config()),
        (["--config.train.epochs", "3", "--config=configs/rnn.py"], default_config("rnn")),
        (["--config=configs/paper.py:rntn_pair", "--config.train.epochs=3"], paper_config("rntn", "pair")),
    ],
    ids=["no config", "override before config", "config argument"],
)
def test_launch_applies_overrides(run_script, monkeypatch, arguments, base_config):
    configs = []

    def train(config, workdir):
        configs.append(config)
        return types.SimpleNamespace(metrics=dict.fromkeys(["best_epoch", "dev", "test"]))

    monkeypatch.setattr(loop, "train", train)
    run_script("run.py", *arguments)
    assert configs == [changed(base_config, {"train.epochs": 3})]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run.py --config.model.hiden_dim=3", "no field model.hiden_dim. Did you mean model.hidden_dim?"),
        ("run.py --config.train.epochs=many", "train.epochs must be of type int, not 'many'"),
        ("run.py --config=configs/paper.py:rntn_taste", "Unknown paper task 'taste'"),
        ("run.py --config=missing.py", "missing.py: no such config file"),
        ("run.py --config=typo.py", "typo.py, line 4: AttributeError"),
        ("run.py --config=empty.py", "must define get_config()"),
        ("run.py --config=no_return.py", "returned NoneType; expected a ConfigDict"),
        ("run.py --config.data.path=trees.txt", "trees.txt, line 2"),
        ("run.py --config.data.path=ambiguous.csv", "--config.data.text_column"),
        ("run.py sst", "Unexpected argument 'sst'"),
        ("table.py --config.data.path=trees.txt", "trees.txt, line 2"),
        ("table.py --config.model.cell=gru", "--cell_module"),
        ("gradients.py --config.model.cell=gru", "--cell_module"),
        ("sweep.py", "requires --grid or --paper_grid"),
        ("sweep.py --paper_grid=beta", "Unknown --paper_grid ['beta']"),
        ("poster.py --config.seed=1", "--config.seed is not supported"),
        ("benchmark.py --parts=disk", "Unknown --parts ['disk']"),
        *((f"{name}.py --cell_module=broken_cell.py", "broken_cell.py, line 2") for name in SCRIPTS),
    ],
)
def test_launch_reports_invalid_input_in_one_line(run_script, tmp_path, command, message):
    for name, contents in FILES.items():
        (tmp_path / name).write_text(contents)
    (line,) = run_script(*command.split(), expected_exit_code=1).stderr.splitlines()
    assert message in line
    assert not (tmp_path / "runs").exists()
