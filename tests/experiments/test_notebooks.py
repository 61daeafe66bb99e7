import ast
import base64
import importlib.metadata
import importlib.util
import json
import re
import subprocess
import sys
import tarfile
import types
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[2] / "experiments" / "notebooks"
TINY_SETTINGS = {"model.embed_dim": 8, "model.hidden_dim": 8, "train.epochs": 3}

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning"),
    pytest.mark.usefixtures("unoptimized_subprocesses"),
]


def read_notebook(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)


def get_setup_code(name="train_and_explain"):
    return next(cell.source for cell in read_notebook(name).cells if cell.cell_type == "code")


def create_archive(path, member="project/aspect_jax/__init__.py"):
    if path.suffix == ".gz":
        with tarfile.open(path, "w:gz") as archive:
            archive.addfile(tarfile.TarInfo(member))
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(member, "")


@pytest.fixture
def run_setup_cell(monkeypatch, tmp_path):
    """Returns a function that runs the first code cell in `tmp_path`, and returns the pip calls."""

    def run(source="", installed=(), package_origin="__init__.py", pip_exit_code=0):
        pip_calls = []

        def run_pip(command, **options):
            assert command[:4] == [sys.executable, "-m", "pip", "install"]
            pip_calls.append(command[4:])
            return subprocess.CompletedProcess(command, pip_exit_code, "ResolutionImpossible")

        specs = {name: types.SimpleNamespace(origin=package_origin) for name in installed}
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path)
            patch.setattr(subprocess, "run", run_pip)
            patch.setattr(importlib.util, "find_spec", specs.get)
            patch.setattr(importlib.metadata, "version", lambda name: "0.7.2")
            exec(get_setup_code().replace('SOURCE = ""', f"SOURCE = {source!r}"), {})
        return pip_calls

    return run


@pytest.mark.parametrize("name", ["paper_comparison", "batching_speed"])
def test_setup_cell_is_identical_in_all_notebooks(name):
    assert get_setup_code(name) == get_setup_code()


@pytest.mark.parametrize(
    ("source", "requirement"),
    [
        ("git+https://example.com/project@main", "git+https://example.com/project@main"),
        ("https://example.com/project.git", "git+https://example.com/project.git"),
        ("git@example.com:user/project.git", "git+ssh://git@example.com/user/project.git"),
        ("https://example.com/main.zip", "https://example.com/main.zip"),
        ("my files/project.tar.gz", "my files/project.tar.gz"),
    ],
)
def test_setup_cell_installs_source(run_setup_cell, source, requirement):
    assert run_setup_cell(source) == [[requirement]]


@pytest.mark.parametrize("name", ["aspect_jax-1.0-py3-none-any.whl", "main.zip", "project.tar.gz"])
def test_setup_cell_installs_uploaded_archive(run_setup_cell, tmp_path, name):
    create_archive(tmp_path / name)
    create_archive(tmp_path / "data.zip", member="train.csv")
    (tmp_path / "truncated.tar.gz").write_bytes(b"\x1f\x8b")
    assert run_setup_cell() == [[str(tmp_path / name)]]


def test_setup_cell_pins_installed_jax(run_setup_cell):
    pip_calls = run_setup_cell("project.zip", installed=["jax", "jaxlib"])
    assert pip_calls == [["project.zip", "jax==0.7.2", "jaxlib==0.7.2"]]


def test_setup_cell_keeps_installed_package(run_setup_cell, tmp_path):
    create_archive(tmp_path / "project.zip")
    assert run_setup_cell(installed=["aspect_jax"]) == []


@pytest.mark.parametrize(
    ("archive_names", "arguments", "message"),
    [
        ([], {}, "not installed. Set SOURCE"),
        ([], {"installed": ["aspect_jax"], "package_origin": None}, "not installed. Set SOURCE"),
        (["a.zip", "b.zip"], {}, "several archives"),
        (["a.zip"], {"pip_exit_code": 1}, "ResolutionImpossible"),
    ],
    ids=["no source", "namespace package", "several archives", "pip failure"],
)
def test_setup_cell_raises_without_usable_source(run_setup_cell, tmp_path, archive_names, arguments, message):
    for name in archive_names:
        create_archive(tmp_path / name)
    with pytest.raises(RuntimeError, match=message):
        run_setup_cell(**arguments)


def execute_notebook(name, directory, **parameters):
    """Runs a notebook in a new kernel. Returns the last output of each cell after the parameters."""
    notebook = read_notebook(name)
    (index,) = (i for i, cell in enumerate(notebook.cells) if cell.metadata.get("tags") == ["parameters"])
    notebook.cells[index].source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
    # Worker processes would each import JAX and compile again.
    notebook.cells[
        index
    ].source += "\nfrom aspect_jax.studies import runner\nrunner._get_available_cores = lambda: [0]"
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": directory}}).execute()
    outputs = [cell.outputs[-1] for cell in notebook.cells[index + 1 :] if cell.cell_type == "code"]
    return [output.get("data") or output.text for output in outputs]


def parse_table(output):
    """Returns the numbers of a displayed Markdown table, by row label."""
    rows = [line.strip("|").split("|") for line in output["text/markdown"].splitlines() if line[:1] == "|"]
    return {label.strip(): [float(cell) for cell in cells if cell.strip()] for label, *cells in rows[2:]}


def test_train_and_explain_notebook_learns_and_draws_tree(tmp_path, reviews):
    settings = TINY_SETTINGS | {
        "data.vectors": "none",
        "model.members": 1,
        "model.vector_dropout": 0.0,
        "train.adversarial": 0.0,
        "train.epochs": 20,
        "train.learning_rate": 0.2,
        "train.prior": 0.0,
        "train.word_learning_rate": 0.2,
    }
    scores, drawing, outline = execute_notebook(
        "train_and_explain", tmp_path, DATA=str(reviews), SETTINGS=settings
    )
    assert ast.literal_eval(scores["text/plain"])["pair_f1"] > 80
    words = {text.strip() for text in ElementTree.fromstring(drawing["image/svg+xml"]).itertext()}
    assert words >= {"lovely", "golden", "taste", "sour"}
    assert len(outline.strip().splitlines()) == 2 * 8 - 1  # One line per node, for eight tokens.


def test_paper_comparison_notebook_shows_table_and_plots(tmp_path):
    # With these, the paper's settings and the tuned ones share their compiled train step.
    settings = {**TINY_SETTINGS, "model.cell": "rnn", "model.init": "default", "model.word_dropout": 0.0}
    table, *figures = execute_notebook("paper_comparison", tmp_path, SEEDS=1, SETTINGS=settings)
    scores = parse_table(table)
    (metrics_path,) = tmp_path.glob("runs/notebook/runs/our-settings/RNN/aspect/*/metrics.json")
    expected = json.loads(metrics_path.read_text())["test"]
    assert scores["RNN, tuned settings"] == [round(expected[name], 1) for name in ("weighted_f1", "accuracy")]
    assert min(scores["SVM, tf-idf 1–3-grams"]) > 60
    assert [base64.b64decode(figure["image/png"])[:4] for figure in figures] == [b"\x89PNG"] * 3


def test_batching_speed_notebook_shows_timings_and_profile(tmp_path, treebank):
    table, profile = execute_notebook(
        "batching_speed", tmp_path, DATA=str(treebank), BATCH_AND_HIDDEN_SIZES=[(10, 4)]
    )
    ((label, seconds),) = parse_table(table).items()
    assert (label, len(seconds)) == ("batch 10, d = 4", 3)
    assert all(0 <= value < 60 for value in seconds)
    assert set(re.findall(r"(\w+) +\d+ µs +\d+%", profile)) >= {"leaves", "gates", "head", "optimiser"}
    assert sum(map(int, re.findall(r"µs +(\d+)%", profile))) == pytest.approx(100, abs=7)
