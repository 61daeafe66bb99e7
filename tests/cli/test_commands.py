import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from aspect_jax.cli.main import _create_parser, main
from aspect_jax.cli.train_command import _read_config_arguments
from aspect_jax.data.corpus import load_splits
from aspect_jax.errors import InputError
from aspect_jax.inference.storage import load_model
from aspect_jax.io.modules import import_user_module
from aspect_jax.io.outputs import lock_directory
from aspect_jax.models import cells
from aspect_jax.training.preset_selection import create_preset_config

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")

SMALL_MODEL_FLAGS = [
    "--no-refit",
    "--vectors=none",
    "--set=model.embed_dim=32",
    "--set=model.hidden_dim=16",
    "--set=train.word_learning_rate=0.05",
    "--set=train.prior=0.3",
    "--set=train.adversarial=0",
]
UNLABELED_ROWS = [
    ["id", "Review", "note"],
    ["001", "Great food, but the service was slow.", "-3"],
    ["002", "", "empty"],
    ["003", "N/A", ""],
    ["004", '=HYPERLINK("x") <b>awful soup</b>', "@home"],
    ["005", "The pasta was lovely. Our waiter seemed awful.", "two\nlines"],
    ["006", "Awful soup.", ""],
]
LABELED_ROWS = [
    ["text", "food", "service"],
    ["Superb soup here", "positive", ""],
    ["Bad host here", "", "positive"],  # The model predicts negative.
]
CELL_MODULE = """
from aspect_jax.models.cells import RNN, register_cell


@register_cell("linear")
class LinearCell(RNN):
    def combine(self, z, children):
        return (z,)


if __name__ == "__main__":
    raise SystemExit("This block must not run.")
"""


@pytest.fixture(scope="module")
def model(reviews, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cli") / "model"
    main(["train", str(reviews), "--out", str(directory), "--no-baselines", *SMALL_MODEL_FLAGS])
    return directory


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Returns a function that runs a command beside new.csv and test.csv, and returns its output."""
    monkeypatch.chdir(tmp_path)
    write_csv("new.csv", UNLABELED_ROWS)
    write_csv("test.csv", LABELED_ROWS)

    def run(*arguments):
        main(list(map(str, arguments)))
        return capsys.readouterr()

    return run


@pytest.fixture
def run_failing_command(run_command, capsys):
    """Returns a function that runs a command, expects exit status 1, and returns the error message."""

    def run(*arguments):
        with pytest.raises(SystemExit, match=r"^1$"):
            run_command(*arguments)
        return capsys.readouterr().err.splitlines()[-1]

    return run


def write_csv(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def parse_markdown_rows(text):
    """Maps the first cell of each row of each table to its other cells."""
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return {row[0]: row[1:] for row in rows if row}


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def test_predict_returns_every_row_with_labels(run_command, model):
    stdout, stderr = run_command("predict", model, "new.csv")
    rows = parse_csv(stdout)
    assert list(rows[0]) == [
        *UNLABELED_ROWS[0],
        "predicted_food",
        "predicted_food_probability",
        "predicted_service",
        "predicted_service_probability",
    ]
    escaped_row = ["004", "'" + UNLABELED_ROWS[4][1], "'@home"]
    assert [list(row.values())[:3] for row in rows] == [
        *UNLABELED_ROWS[1:4],
        escaped_row,
        *UNLABELED_ROWS[5:],
    ]
    for row in (rows[0], rows[4]):
        assert (row["predicted_food"], row["predicted_service"]) == ("positive", "negative")
        assert 0.5 < float(row["predicted_food_probability"]) <= 1
    assert list(rows[1].values())[3:] == [""] * 4
    assert rows[2]["predicted_food_probability"]
    assert (rows[5]["predicted_food"], rows[5]["predicted_service"]) == ("negative", "")
    assert "1 row(s) have no text" in stderr
    assert "the text is in 'Review'" in stderr


def test_predict_by_sentence_splits_rows(run_command, model):
    rows = parse_csv(run_command("predict", model, "new.csv", "--by-sentence").out)
    assert [row["id"] for row in rows] == ["001", "002", "003", "004", "005", "005", "006"]
    columns = "split_number", "split_sentence", "predicted_food", "predicted_service"
    assert [[row[name] for name in columns] for row in rows[4:6]] == [
        ["1", "The pasta was lovely.", "positive", ""],
        ["2", "Our waiter seemed awful.", "", "negative"],
    ]


def test_predict_xlsx_writes_formula_as_string(run_command, model):
    run_command("predict", model, "new.csv", "--out", "out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["B5"]
    assert (cell.value, cell.data_type) == (UNLABELED_ROWS[4][1], "s")


def test_predict_jsonl_preserves_cells(run_command, model):
    records = list(
        map(json.loads, run_command("predict", model, "new.csv", "--format=jsonl").out.splitlines())
    )
    assert [[record[name] for name in UNLABELED_ROWS[0]] for record in records] == UNLABELED_ROWS[1:]
    assert records[5]["predicted_service"] is None


def test_predict_process_uses_pipes_and_exits_cleanly(model):
    command = [sys.executable, "-m", "aspect_jax", "predict", model, "-", "--quiet"]
    process = subprocess.run(command, input="text\nawful host\n", capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    assert parse_csv(process.stdout)[0]["predicted_service"] == "negative"


def test_evaluate_json_prints_only_scores(run_command, model):
    stdout, stderr = run_command("evaluate", model, "test.csv", "--json")
    assert json.loads(stdout) == {"pair_f1": 50, "aspect_f1": 100, "polarity_accuracy": 50}
    assert json.loads(stdout).keys() == json.loads((model / "metrics.json").read_text())["test"].keys()
    assert "trained on 0 of these 2 texts" in stderr


@pytest.mark.parametrize(
    ("row_name", "expected"),
    [
        ("percent", [50, 100, 50]),
        ("food: positive", [100, 100, 100, 1]),
        ("service: positive", [0, 0, 0, 1]),
        ("negative", [0, 0]),
        ("positive", [1, 1]),
    ],
)
def test_evaluate_prints_tables(run_command, model, row_name, expected):
    rows = parse_markdown_rows(run_command("evaluate", model, "test.csv").out)
    assert list(map(float, rows[row_name])) == expected


def test_evaluate_counts_training_texts(run_command, model, reviews):
    write_csv("test.csv", [*LABELED_ROWS, [load_splits(reviews).train[0].text, "positive", ""]])
    assert "trained on 1 of these 3 texts" in run_command("evaluate", model, "test.csv").out


def test_train_compares_baselines_and_saves_rating_bins(run_command, run_failing_command):
    rows = [
        [f"awful number {index}", 12] if index % 10 == 0 else [f"great number {index}", 88]
        for index in range(300)
    ]
    write_csv("scores.csv", [["comment", "score"], *rows])
    assert "--rating-bins" in run_failing_command("train", "scores.csv", "--out=model")
    stdout, _ = run_command(
        "train", "scores.csv", "--out=model", "--rating-bins=0,50,100", *SMALL_MODEL_FLAGS
    )
    table = parse_markdown_rows(stdout)
    assert table[""] == ["accuracy", "weighted_f1", "macro_f1"]
    assert table["this model"] == table["tf-idf SVM"] == ["100.0"] * 3
    assert float(table["majority"][0]) > 80 > 50 > float(table["majority"][2])
    write_csv("test.csv", [["comment", "score"], *rows[:40]])
    assert json.loads(run_command("evaluate", "model", "test.csv", "--json").out)["accuracy"] == 100
    first_line = run_command("predict", "model", "test.csv", "--format=jsonl").out.splitlines()[0]
    assert json.loads(first_line)["predicted_rating"] == 1


def test_train_five_classes_at_batch_size_20(run_command):
    """LLVM aborts on this shape if the targets have 16 bits."""
    words = ["awful", "poor", "plain", "good", "superb"]
    rows = [[f"{words[index % 5]} visit {index}", 1 + index % 5] for index in range(200)]
    write_csv("stars.csv", [["text", "stars"], *rows])
    stdout, _ = run_command("train", "stars.csv", "--out=model", "--no-baselines", *SMALL_MODEL_FLAGS)
    assert parse_markdown_rows(stdout)["this model"] == ["100.0"] * 3


def test_train_and_predict_pairs_with_cell_module(run_command, run_failing_command, monkeypatch):
    """Three rows without a header are enough to train on."""
    builtin_cells = cells._CELL_CLASSES
    monkeypatch.setattr(cells, "_CELL_CLASSES", dict(builtin_cells))
    Path("cell.py").write_text(CELL_MODULE)
    write_csv("three.csv", [["Flat and dull", "taste", 2], ["Bright gold", "look", 4], ["Pine", "aroma", 5]])
    flags = "--out=model", "--set=model.cell=linear", "--cell-module=cell.py", *SMALL_MODEL_FLAGS[1:]
    run_command("train", "three.csv", *flags)

    monkeypatch.setattr(cells, "_CELL_CLASSES", dict(builtin_cells))
    assert "--cell-module" in run_failing_command("predict", "model", "three.csv")
    row = parse_csv(run_command("predict", "model", "three.csv", "--cell-module=cell.py").out)[0]
    assert (row["text"], row["predicted_aspect"], row["predicted_rating"]) == ("Flat and dull", "taste", "2")


def test_explain_escapes_control_characters_and_writes_svg(run_command, model):
    stdout, _ = run_command(
        "explain", model, "Great food, but the service was slow.\x1b[2J", "--svg=tree.svg"
    )
    assert "food: positive" in stdout
    assert "service: negative" in stdout
    assert "\x1b" not in stdout
    assert "slow" in Path("tree.svg").read_text(encoding="utf-8")


INDONESIAN = "Makanannya tidak enak dan pelayanannya sangat lambat."


@pytest.mark.parametrize(("flags", "is_labeled"), [([], False), (["--any-language"], True)])
def test_predict_and_report_withhold_the_same_unreadable_texts(run_command, model, flags, is_labeled):
    Path("mixed.csv").write_text(f"text\nThe soup was awful.\n{INDONESIAN}\n")
    output = run_command("predict", model, "mixed.csv", "--format=jsonl", *flags)
    english, indonesian = map(json.loads, output.out.splitlines())
    assert "en" in load_model(model).languages
    assert (english["predicted_food"], indonesian["text"]) == ("negative", INDONESIAN)
    assert (indonesian["predicted_food_probability"] is not None) == is_labeled
    page = run_command("report", model, "mixed.csv", "--out=-", *flags).out
    assert (INDONESIAN in page) == is_labeled
    assert ("1 review (50%) is in a language" in page) != is_labeled
    assert all(("multilingual-MiniLM" in text) != is_labeled for text in (output.err, page))


def test_report_has_only_text_date_and_segment_columns(run_command, model):
    header = "review,author,date of birth,posted,branch,stars\n"
    Path("dated.csv").write_text(header + "Awful soup.,Ann Example,1990-05-06,25/03/2026 10:15,Soho,3.25\n")
    page = run_command("report", model, "dated.csv", "--out=-", "--segment-column=branch").out
    page = page[: page.index("Chart.js")]
    assert all(text in page for text in ("Awful soup.", "25 Mar 2026", "Soho", "reviews.csv", "both right"))
    assert not any(text in page for text in ("Ann Example", "1990", "10:15", "3.25", str(model.parent)))


def test_resumed_fast_run_keeps_its_member_count(tmp_path):
    (tmp_path / "config.json").write_text('{"model": {"members": 3}}')
    arguments = _create_parser().parse_args(["train", "a.csv", "--out=model", f"--workdir={tmp_path}"])
    assert create_preset_config(*_read_config_arguments(arguments)).model.members == 3
    assert create_preset_config("fast", {}).model.members == 1


def test_report_escapes_html(run_command, model):
    run_command("report", model, "new.csv", "--out=page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "The pasta was lovely." in page
    assert "@home" not in page
    assert "<b>awful" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "old", "new.csv", "--out=link.csv"], "is an input of this command"),
        (["predict", "old", "new.csv", "--out=old/metrics.json"], "is an input of this command"),
        (
            ["predict", "old", "new.csv", "--out=missing/../new.csv", "--overwrite"],
            "is an input of this command",
        ),
        (["predict", "old", "new.csv", "--out=test.csv"], "not an earlier output of `predict`"),
        (["report", "old", "new.csv", "--out=predicted.csv"], "not an earlier output of `report`"),
        (["explain", "old", "Soup", "--out=test.csv"], "not an earlier output of `explain`"),
        (["train", "reviews.csv", "--out=-"], "must name a directory"),
        (["report", "old", "new.csv", "--out=new.csv"], "is an input of this command"),
        (
            ["predict", "old", "predicted.csv", "--out=new.csv", "--overwrite"],
            "already has a column named 'predicted_food'",
        ),
        (["train", "reviews.csv", "--out=unrelated"], "neither empty nor a model"),
        (["train", "reviews.csv", "--out=new.csv/model"], "not a writable directory"),
        (["train", "reviews.csv", "--out=model", "--workdir=model/run"], "--workdir must be outside --out"),
        (["train", "reviews.csv", "--out=new.csv"], "is a file"),
        (["train", "reviews.csv", "--out=old", *SMALL_MODEL_FLAGS, "--set=train.learning_rate=1e38"], "NaN"),
    ],
)
def test_failed_command_overwrites_nothing(run_failing_command, model, reviews, tmp_path, arguments, message):
    Path("unrelated").mkdir()
    Path("unrelated/model.safetensors").write_text("Another program's model.")
    Path("link.csv").symlink_to("new.csv")
    shutil.copytree(model, "old")
    shutil.copy(reviews, "reviews.csv")
    write_csv("predicted.csv", [["text", "Predicted_food"], ["good soup", "x"]])
    expected = read_files(tmp_path)
    assert message in run_failing_command(*arguments)
    assert read_files(tmp_path) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "missing", "new.csv"], "missing: is not a model"),
        (["predict", "missing", "new.csv", "--cell-module=missing.py"], "missing.py: FileNotFoundError"),
        (["train", "missing.csv", "--out=model"], "missing.csv: "),
        (["train", "sample", "--out=model", "--set=train.epoch=3"], "Did you mean train.epochs?"),
        (["train", "sample", "--out=model", "--set=train.epochs=x"], "train.epochs must be of type int"),
        (["train", "sample", "--out=model", "--epochs=0"], "train.epochs must be at least 1"),
        (["train", "sample", "--out=model", "--set=model.tensor_dropout=0.1"], "has no tensor"),
    ],
)
def test_invalid_input_prints_one_error(run_failing_command, arguments, message):
    assert message in run_failing_command(*arguments)


def test_option_is_spelled_as_flag_only_on_command_line(run_failing_command, model):
    write_csv("ambiguous.csv", [["alpha", "beta", "gamma", "delta"], ["a", "b", "c", "d"]])
    assert "--text-column" in run_failing_command("train", "ambiguous.csv", "--out=model")
    Path("failing.py").write_text(
        "from aspect_jax.errors import InputError, format_option\n"
        "raise InputError(format_option('text_column'))\n"
    )
    message = run_failing_command("predict", model, "new.csv", "--cell-module=failing.py")
    assert message == "Error: failing.py, line 2: --text-column"
    with pytest.raises(InputError, match=r"line 2: `text_column`$"):
        import_user_module("failing.py")


def test_main_imports_no_numerical_library():
    script = "import sys, aspect_jax.cli.main; assert not {'jax', 'numpy', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl", "out.html", "out.svg"])
def test_command_replaces_its_own_output_or_with_overwrite(run_command, model, name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    command, data = {"html": ("report", "new.csv"), "svg": ("explain", "Soup")}.get(
        name[4:], ("predict", "new.csv")
    )
    Path(name).write_text("Unrelated.")
    run_command(command, model, data, f"--out=~/{name}", "--overwrite")
    first_inode = Path(name).stat().st_ino
    run_command(command, model, data, f"--out=~/{name}")
    assert Path(name).stat().st_ino != first_inode
    run_command(command, model, data, "--out", shutil.copy(name, f"copy-{name}"))


def test_predict_refuses_edited_output_and_other_predictions(run_command, run_failing_command, model):
    run_command("predict", model, "new.csv", "--out=out.csv")
    Path("out.csv").write_bytes(Path("out.csv").read_bytes().replace(b"negative", b"positive"))
    assert "has changed since" in run_failing_command("predict", model, "new.csv", "--out=out.csv")
    write_csv("churn.csv", [["predicted_churn", "predicted_churn_probability"], [1, 0.9]])
    assert "not an earlier output" in run_failing_command("predict", model, "new.csv", "--out=churn.csv")


def test_train_refuses_output_directory_of_another_run(run_failing_command, reviews):
    with lock_directory(Path("model")):
        assert "another run" in run_failing_command("train", reviews, "--out=model")


def test_report_writes_to_standard_output(run_command, model):
    assert run_command("report", model, "new.csv", "--out=-").out.lstrip().startswith("<!DOCTYPE html>")
    assert not Path("-").exists()


def test_explain_transliterates_for_legacy_console(model, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    main(["explain", str(model), "Great café 🙂"])
    assert all(part in stream.buffer.getvalue() for part in (b"+- ", b"caf\xe9", b"\\U0001f642"))


def test_predict_escapes_control_characters_in_terminal(model, tmp_path, monkeypatch):
    write_csv(tmp_path / "escape.csv", [["text"], ["Great \x1b[2J\x9b soup"]])
    terminal = type("Terminal", (io.BytesIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(terminal, "utf-8"))
    main(["predict", str(model), str(tmp_path / "escape.csv")])
    assert rb"Great \x1b[2J\x9b soup" in stream.buffer.getvalue()


def test_sigterm_removes_temporary_files(run_command, model, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        run_command("predict", model, "new.csv", "--out=out.csv")
    assert sorted(path.name for path in Path().iterdir()) == ["new.csv", "test.csv"]


def test_predict_keeps_positions_delimiter_and_decimal_mark(run_command, model):
    lines = [
        "Survey;;",
        "",
        "id;text;price",
        "1;Superb soup, café;4,50",
        ";;",
        "",
        '2;"Open',
        "3;Awful soup;3",
    ]
    Path("in.csv").write_bytes("\r\n".join(lines).encode("cp1252"))
    assert "line 7" in run_command("predict", model, "in.csv", "--out=out.csv", "--skip-bad-rows").err
    rows = list(csv.reader(io.StringIO(Path("out.csv").read_text(encoding="utf-8")), delimiter=";"))
    assert rows[:2] == [["\ufeffSurvey", "", ""], []]
    assert [row[3] for row in rows[2:]] == ["predicted_food", "positive", "", "", "", "negative"]
    assert (rows[3][1:3], rows[3][4][1], rows[6][0]) == (["Superb soup, café", "4,50"], ",", '2;"Open')


def test_train_on_corrected_output_and_remember_text_column(run_command, model, reviews):
    texts = [row["text"] for row in parse_csv(reviews.read_text())]
    write_csv("in.csv", [["Q2", "comment"], *([text, "Thank you"] for text in texts)])
    run_command("predict", model, "in.csv", "--text-column=Q2", "--out=out.csv")
    Path("out.csv").write_text(Path("out.csv").read_text("utf-8").replace("negative", "bad"), "utf-8")
    run_command("train", "out.csv", "--text-column=Q2", "--out=new", "--no-baselines", *SMALL_MODEL_FLAGS)
    write_csv("in.csv", [["Q2", "comment"], ["Awful soup", "Superb waiter"]])
    (row,) = parse_csv(run_command("predict", "new", "in.csv").out)
    assert (row["predicted_food"], row["predicted_service"]) == ("bad", "")
    assert "pair_f1" in run_command("evaluate", "new", "out.csv", "--json").out
