import csv
import json

import pytest

from aspect_jax.studies import timing, variants

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")

PNG_SIGNATURE = b"\x89PNG"
# Its state has an integer scalar, and `products` returns a structure that no built-in cell does.
CELL_MODULE = """
import flax.linen as nn
import jax.numpy as jnp

from aspect_jax import Cell, register_cell


@register_cell("mean")
class Mean(Cell):
    def setup(self):
        self.compose = nn.Dense(self.spec.hidden_dim)

    def leaf(self, word):
        return word, jnp.int32(1)

    def products(self, children):
        return {"update": self.compose(children[0].ravel())}

    def combine(self, z, children):
        return children[0].mean(0) + jnp.tanh(z["update"]), children[1].sum()
"""
# With these, the paper's settings and the tuned ones share their compiled train step.
TINY_FLAGS = (
    "--workdir=out",
    "--seeds=1",
    "--config.train.epochs=2",
    "--config.model.embed_dim=4",
    "--config.model.hidden_dim=4",
    "--config.model.init=default",
    "--config.model.word_dropout=0",
    "--config.task=pair",
    "--config.data.path=corpus",
)
CUSTOM_CELL_FLAGS = ("--cell_module=cell.py", "--config.model.cell=mean", *TINY_FLAGS)


@pytest.fixture(autouse=True)
def input_files(tmp_path):
    """Writes a cell module, and a corpus in the format of Liu and Sun's files."""
    (tmp_path / "cell.py").write_text(CELL_MODULE)
    (tmp_path / "corpus").mkdir()
    for split in ("train", "dev", "test"):
        records = [
            {
                "tree": f"(ROOT (NP (JJ {adjective}) (NN {noun}) (NN {split}{index})))",
                "label": [{"aspect": aspect, "rating": rating}],
            }
            for aspect, noun in (("aroma", "smell"), ("taste", "flavor"))
            for adjective, rating in (("good", 4.5), ("poor", 2.0))
            for index in range(10)
        ]
        (tmp_path / "corpus" / f"{split}.json").write_text("\n".join(map(json.dumps, records)))


def read_table(path):
    """Returns the means of a results CSV, by row label and column label."""
    table = {}
    for label, column, mean, *_ in list(csv.reader(path.read_text(encoding="utf-8").splitlines()))[1:]:
        table.setdefault(label, {})[column] = float(mean or "nan")
    return table


def read_run_files(workdir, name):
    return [json.loads(path.read_text()) for path in sorted(workdir.rglob(name))]


def test_table_trains_custom_cell(run_script, tmp_path):
    assert "mean (custom) uses the settings of Tree-LSTM" in run_script("table.py", *CUSTOM_CELL_FLAGS).stdout
    table, workdir = read_table(tmp_path / "out/table.csv"), tmp_path / "out"
    assert list(table)[2:] == ["mean (custom), paper settings", "mean (custom), tuned settings"]
    assert table["SVM, tf-idf 1–3-grams"] == {"pair": 100, "accuracy": 100}
    (metrics,) = read_run_files(workdir / "runs/our-settings", "metrics.json")
    assert table["mean (custom), tuned settings"]["pair"] == metrics["test"]["weighted_f1"]
    assert [config["model"]["cell"] for config in read_run_files(workdir, "config.json")] == ["mean"] * 2
    assert (workdir / "curves.png").read_bytes().startswith(PNG_SIGNATURE)


def test_gradients_probes_custom_cell(run_script, tmp_path):
    stdout = run_script("gradients.py", *CUSTOM_CELL_FLAGS).stdout
    assert list(read_table(tmp_path / "out/ablation.csv")) == [
        "paper settings",
        "label replication",
        "learning rate ÷ 10, except for embeddings",
        "AdaGrad initial accumulator 0.1",
    ]
    assert "Change to mean (custom)" in stdout
    assert "Omitted saturation.png" in stdout
    assert [path.name for path in tmp_path.glob("out/*.png")] == ["gradients.png"]


def test_variants_trains_custom_cell(run_script, monkeypatch, tmp_path):
    # The first three: each of the others would compile another train step.
    monkeypatch.setattr(variants, "VARIANTS", variants.VARIANTS[:3])
    assert run_script("variants.py", *CUSTOM_CELL_FLAGS).stdout.count("cell 'mean' has no tensor") == 2
    assert list(read_table(tmp_path / "out/variants.csv")) == ["unchanged"]


@pytest.mark.usefixtures("unoptimized_subprocesses")
def test_sweep_resumes_runs_of_worker_processes(run_script, start_script, tmp_path):
    flags = [*TINY_FLAGS, "--config=configs/rnn.py", "--grid=train.learning_rate=1e38,0.02"]
    process = start_script("sweep.py", *flags)
    stdout, stderr = process.communicate(timeout=200)
    assert "train.learning_rate=1e+38: 1 of 1 seeds diverged" in stdout, stderr
    assert [(label, list(row)) for label, row in read_table(tmp_path / "out/sweep.csv").items()] == [
        ("train.learning_rate=0.02", ["dev F1", "test F1"]),
        ("train.learning_rate=1e+38", ["dev F1"]),
    ]
    metrics = read_run_files(tmp_path, "metrics.json")
    assert run_script("sweep.py", *flags).stdout == stdout
    assert read_run_files(tmp_path, "metrics.json") == metrics  # Training again would change train_seconds.


def test_accuracy_scores_roots_and_phrases(run_script, tmp_path, treebank):
    flags = ["--config=configs/rnn.py", f"--config.data.path={treebank}", "--config.task=rating"]
    run_script("accuracy.py", *TINY_FLAGS, *flags, "--config.supervision=all", "--config.train.epochs=10")
    scores = read_table(tmp_path / "out/accuracy.csv")["aspect_jax"]
    assert min(scores["accuracy"], scores["accuracy from raw text"]) > 30  # There are five classes.
    assert 0 < scores["mean ECE, %"] == scores["max ECE, %"] < 50
    assert read_table(tmp_path / "out/phrases.csv")["1"]["accuracy"] > 50


def test_poster_converts_throughput_to_both_tables(run_script, monkeypatch, tmp_path, treebank):
    def measure_throughput(config, examples, epoch_count):
        speedup = 3 if config.model.tensor_rank else 1
        return speedup * len(examples) / {1: 8, 0: 4, None: 2}[config.train.row_width]

    monkeypatch.setattr(timing, "measure_throughput", measure_throughput)
    run_script("poster.py", f"--data={treebank}", "--workdir=out")
    assert read_table(tmp_path / "out/poster.csv")["batch 25, d = 50"] == pytest.approx(
        {"one node per step": 8, "one level per step": 4, "default row width": 2}, rel=0.15
    )
    assert read_table(tmp_path / "out/low_rank.csv")["RNTN"]["speedup"] == pytest.approx(3)
