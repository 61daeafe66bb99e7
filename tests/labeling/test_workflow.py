"""From no labels to a checked sheet and a second model, through the command line and the estimator."""

import csv
import json
import shlex

import openpyxl
import pytest
from tiny_transformer import write_sentiment_model

from aspect_jax import AspectClassifier, InputError
from aspect_jax.cli.main import main
from aspect_jax.contextual.pretrained import load_transformer
from aspect_jax.data.corpus import read_examples
from aspect_jax.estimator.arguments import create_config
from aspect_jax.inference.storage import load_model
from aspect_jax.labeling import aspect_matching, clause_rating, from_names, supervised
from aspect_jax.labeling.unlabeled import Review
from aspect_jax.training.evaluation import evaluate

SETTINGS = {
    "encoder.learning_rate": 0.02,
    "encoder.tree_learning_rate": 0.02,
    "encoder.dropout": 0.01,
    "encoder.lexicon_count": 0,
    "encoder.statement_count": 0,
    "train.batch_size": 8,  # Every run then has one row in a step, and shares one program.
    "train.epochs": 2,
    "model.dropout": 0.0,
    "model.hidden_dim": 4,
}
FLAGS = [f"--set={name}={value}" for name, value in SETTINGS.items()]
ASPECTS = ["food=soup,bread,pasta", "service=waiter,host,staff"]

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


@pytest.fixture(scope="module", autouse=True)
def strict_matching():
    """In the tiny transformer's 16 random dimensions, unrelated words are often similar."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(aspect_matching, "_THRESHOLD", 2.0)
        patch.setattr(aspect_matching, "_MIN_LITERAL_SCORE", 2.5)
        patch.setattr(clause_rating, "_compute_neutral_probabilities", lambda _, vectors: 0 * vectors[:, 0])
        yield


@pytest.fixture(scope="module")
def examples(reviews):
    return read_examples(reviews)


@pytest.fixture(scope="module")
def directory(tmp_path_factory, examples, transformer_directory):
    """Holds new.csv, its model from names, and sheet.xlsx with all but five rows corrected."""
    directory = tmp_path_factory.mktemp("workflow")
    data, model, sheet = (str(directory / name) for name in ("new.csv", "model", "sheet.xlsx"))
    with (directory / "new.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["Q2", "comment"], *([example.text, "Thanks a lot"] for example in examples)]
        )
    flags = [
        f"--encoder={transformer_directory}",
        f"--sentiment-model={write_sentiment_model(directory / 'rater')}",
    ]
    main(
        [
            "train",
            data,
            f"--out={model}",
            "--text-column=Q2",
            *flags,
            *FLAGS,
            *(f"--aspect={a}" for a in ASPECTS),
        ]
    )
    main(["annotate", model, data, "--count=125", f"--out={sheet}"])
    labels_by_text, workbook = (
        {example.text: dict(example.labels) for example in examples},
        openpyxl.load_workbook(sheet),
    )
    for text, food, service, checked, _ in list(workbook.active)[6:]:
        food.value, service.value = map(labels_by_text[text.value].get, ("food", "service"))
        checked.value = "yes"
    workbook.save(sheet)
    return directory


@pytest.fixture
def run_splits(monkeypatch):
    """The splits of each training run of the test."""
    splits, train = [], supervised.train

    def record_splits(*arguments, **keywords):
        splits.append(arguments[2])
        return train(*arguments, **keywords)

    monkeypatch.setattr(supervised, "train", record_splits)
    return splits


def read_sheet(path):
    return list(openpyxl.load_workbook(path).active.values)[1:]


def test_model_without_labels_finds_aspects_and_claims_no_score(directory, reviews, capsys):
    metrics = json.loads((directory / "model/metrics.json").read_text())
    assert (metrics["dev"], metrics["test"]) == (None, None)
    main(["evaluate", str(directory / "model"), str(reviews), "--json"])
    stdout, stderr = capsys.readouterr()
    assert json.loads(stdout)["aspect_f1"] > 90
    assert "model-made labels" in stderr


def test_continued_model_is_scored_on_random_rows_and_trained_on_all(directory, examples, run_splits, capsys):
    flags = [
        f"--from={directory / 'model'}",
        f"--unlabeled={directory / 'new.csv'}",
        *FLAGS,
        "--set=train.epochs=5",
    ]
    main(["train", str(directory / "sheet.xlsx"), f"--out={directory / 'second'}", *flags])
    assert "95% interval" in capsys.readouterr().out
    rows = read_sheet(directory / "sheet.xlsx")[5:]
    scoring, student, final = run_splits
    assert [example.text for example in scoring.test] == [row[0] for row in rows if row[-1] == "random"]
    assert [example.text for example in final.train] == [row[0] for row in rows]
    assert len(student.train) > 300
    model = load_model(directory / "second")
    assert model.count_training_texts(examples) == len(rows)
    first_score = evaluate(load_model(directory / "model"), examples)["pair_f1"]
    assert evaluate(model, examples)["pair_f1"] > first_score + 10

    main(
        [
            "annotate",
            str(directory / "second"),
            str(directory / "new.csv"),
            f"--out={directory / 'next.xlsx'}",
        ]
    )
    texts = {row[0] for row in read_sheet(directory / "next.xlsx")}
    assert len(texts) == 100
    assert texts.isdisjoint(row[0] for row in rows)


def test_estimator_keeps_aspect_that_new_labels_lack(directory, examples, run_splits, tmp_path):
    texts = [example.text for example in examples[:90]]
    y = [
        {aspect: rating for aspect, rating in example.labels if aspect == "food"} for example in examples[:90]
    ]
    fitted = AspectClassifier(initial_model=str(directory / "model"), settings=SETTINGS).fit(texts, y)
    assert [len(splits.train) + len(splits.test) for splits in run_splits] == [90] * 4
    assert (fitted.metrics_["scored_text_count"], fitted.metrics_["unscored_aspects"]) == (90, ["service"])
    assert fitted.predict(["The waiter was awful."])[0].keys() == {"service"}
    fitted.save(tmp_path / "model")
    restored = AspectClassifier.load(tmp_path / "model")
    assert restored.initial_model == fitted.initial_model
    assert (
        create_config(restored.get_params(), "multi", 90, restored.model_).to_dict().items()
        <= fitted.config_.items()
    )


def test_estimator_repeats_commands(directory, examples, tmp_path):
    texts = [example.text for example in examples]
    estimator = AspectClassifier.load(directory / "model").fit(texts)
    estimator.annotate(texts, tmp_path / "sheet.xlsx", count=125)
    assert [row[0] for row in read_sheet(tmp_path / "sheet.xlsx")] == [
        row[0] for row in read_sheet(directory / "sheet.xlsx")
    ]
    estimator = AspectClassifier(initial_model=directory / "model", settings=SETTINGS)
    assert len(estimator.fit_sheets(directory / "sheet.xlsx").model_.train_text_hashes) == 120


def test_suggestions_are_options_of_train(reviews, transformer_directory, capsys):
    main(["suggest", str(reviews), f"--encoder={transformer_directory}"])
    arguments = shlex.split(capsys.readouterr().out)
    assert set(arguments[::2]) == {"--aspect"}
    words = {word for value in arguments[1::2] for word in value.replace("=", ",").split(",")}
    assert {"food", "soup", "service", "waiter"} & words
    assert words <= {"food", "soup", "bread", "pasta", "service", "waiter", "host", "staff"}


def test_architecture_of_initial_model_cannot_change(directory):
    with pytest.raises(InputError, match="`preset` cannot be changed"):
        AspectClassifier(initial_model=directory / "model", preset="fast").fit(["Good soup"], ["food"])


def test_training_from_names_omits_texts_that_the_encoder_cannot_read(transformer_directory, caplog):
    reviews = [Review("The soup was great."), Review("Официант был очень груб, и суп был холодный.")]
    assert (
        list(from_names._remove_unreadable(reviews, load_transformer(transformer_directory))) == reviews[:1]
    )
    assert "1 text(s) are in a language that the model cannot read" in caplog.text
