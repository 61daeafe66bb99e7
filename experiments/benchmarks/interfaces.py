"""Each preset's speed through the command line and the estimator."""

import statistics
from functools import partial
from pathlib import Path

from benchmarks.measure import (
    ResourceUsage,
    ensure_model,
    generate_distinct_examples,
    measure_seconds,
    run_cli,
    write_labeled_table,
    write_unlabeled_table,
)

from aspect_jax import AspectClassifier
from aspect_jax.data.corpus import read_examples
from aspect_jax.data.downloads import fetch_corpus
from aspect_jax.data.examples import Example
from aspect_jax.studies.results import Results

_ROW_DIVISORS = {"fast": 1, "accurate": 40, "few-labels": 80}
_LATENCY_SENTENCE_COUNT, _COMMAND_ROW_COUNT = 500, 2000


def create_tables(sst: str, reviews: str, workdir: Path, sentence_count: int = 200_000) -> dict[str, Results]:
    """Measures startup time, throughput, memory and latency.

    Args:
        sst: The directory of SST, or "sst".
        reviews: The corpus on which the model is trained, and from which sentences are generated.
        workdir: Receives the model and the generated files.
        sentence_count: The number of rows in the largest `predict` command, for the preset "fast".

    Returns:
        The table, by file name.
    """
    results, examples = Results("Benchmark"), generate_distinct_examples(reviews, sentence_count)
    row_counts = {preset: sentence_count // divisor for preset, divisor in _ROW_DIVISORS.items()}
    for preset, row_count in row_counts.items():
        _measure_preset(results, preset, ensure_model(reviews, workdir, preset), examples[:row_count])

    def add_row(label: str, value: float, decimals: int = 2) -> None:
        results.add(label, "other", [value], decimals)

    add_row(
        f"`suggest`, {_COMMAND_ROW_COUNT:,} rows, s",
        run_cli("suggest", workdir / "in.csv", "--quiet").seconds,
        1,
    )
    add_row("`--help`, s", measure_seconds(lambda: run_cli("--help")))
    train_path = (Path(sst) if Path(sst).is_dir() else fetch_corpus(sst)) / "train.txt"
    add_row(
        "Reading SST's training file, s", measure_seconds(lambda: read_examples(train_path), warm_up=False)
    )
    return {"interfaces": results}


def _measure_preset(results: Results, preset: str, model_directory: Path, examples: list[Example]) -> None:
    """Adds the column `preset` to `results`."""
    input_path, output_path = model_directory.with_name("in.csv"), model_directory.with_name("out.csv")

    def run_predict(row_count: int) -> ResourceUsage:
        write_unlabeled_table(input_path, examples[:row_count])
        return run_cli("predict", model_directory, input_path, "--out", output_path, "--quiet")

    def add_row(label: str, value: float, decimals: int = 0) -> None:
        results.add(label, preset, [value], decimals)

    add_row("`predict`, 10 rows, warm compilation cache, s", measure_seconds(lambda: run_predict(10)), 1)
    add_row(
        "`predict`, a tenth of the rows, peak memory, MB", run_predict(len(examples) // 10).peak_megabytes
    )
    usage = run_predict(len(examples))
    add_row("`predict`, rows", len(examples))
    add_row("`predict`, peak memory, MB", usage.peak_megabytes)
    add_row("`predict`, CSV to CSV, distinct sentences/s", len(examples) / usage.seconds)
    write_labeled_table(input_path, examples[:_COMMAND_ROW_COUNT])
    add_row(
        f"`evaluate`, {_COMMAND_ROW_COUNT:,} rows, s",
        run_cli("evaluate", model_directory, input_path, "--quiet").seconds,
        1,
    )
    write_unlabeled_table(input_path, examples[:_COMMAND_ROW_COUNT])
    (sheet_path := model_directory.with_name("sheet.xlsx")).unlink(missing_ok=True)
    usage = run_cli("annotate", model_directory, input_path, "--out", sheet_path, "--quiet")
    add_row(f"`annotate`, {_COMMAND_ROW_COUNT:,} rows, s", usage.seconds, 1)
    add_row(
        "`explain`, s", measure_seconds(lambda: run_cli("explain", model_directory, examples[0].text), 1), 1
    )
    classifier = AspectClassifier.load(model_directory)
    latencies = [
        measure_seconds(partial(classifier.predict, [example.text]), repeat_count=1, warm_up=False)
        for example in examples[:_LATENCY_SENTENCE_COUNT]
    ]
    add_row("Estimator, one sentence, median latency, ms", 1000 * statistics.median(latencies), 1)
