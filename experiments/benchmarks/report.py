"""The time of `report` beside that of `predict`, on reviews with dates, segments and stars."""

import datetime
import random
import statistics
from pathlib import Path

from benchmarks.measure import ensure_model, generate_distinct_examples, run_cli

from aspect_jax.data.tables.writers import open_table_writer
from aspect_jax.studies.results import Results

_CASES = (("fast", 100_000, 1), ("fast", 100_000, 4), ("accurate", 1_000, 4))  # Preset, reviews, sentences.
_ROUND_COUNT = 3


def create_tables(reviews: str, workdir: Path) -> dict[str, Results]:
    """Returns the median seconds of alternating rounds. The pages stay in `workdir`."""
    texts = [example.text for example in generate_distinct_examples(reviews, 100_000)]
    results, rng, path = Results("Seconds"), random.Random(0), workdir / "dated.csv"
    for preset, review_count, sentence_count in _CASES:
        model = ensure_model(reviews, workdir, preset)
        with open_table_writer(path, ["date", "branch", "stars", "text"]) as write_rows:
            for _ in range(review_count):
                date = datetime.date(2026, 1, 1) + datetime.timedelta(rng.randrange(365))
                text = " ".join(rng.sample(texts, sentence_count))
                write_rows([[date, f"Branch {rng.randrange(12)}", rng.randint(1, 5), text]])
        options = {
            "predict": ["--out", workdir / "dated_out.csv"],
            "report": ["--out", workdir / f"{preset}_{sentence_count}.html", "--segment-column=branch"],
        }
        rounds = [
            [run_cli(command, model, path, "--quiet", *options[command]) for command in options]
            for _ in range(_ROUND_COUNT)
        ]
        row = f"{preset}, {review_count:,} reviews of {sentence_count} sentence(s)"
        for command, usages in zip(options, zip(*rounds, strict=True), strict=True):
            results.add(row, command, [statistics.median(usage.seconds for usage in usages)])
        results.add(
            row, "ratio", [statistics.median(second.seconds / first.seconds for first, second in rounds)], 2
        )
        results.add(row, "report's peak memory, MB", [rounds[-1][1].peak_megabytes], 0)
    return {"report": results}
