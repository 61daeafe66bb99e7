"""The peak memory of `aspect-jax train`, on up to a million sentences."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import generate_distinct_examples, run_cli, write_labeled_table

from aspect_jax.studies.results import Results

_DEV_SENTENCE_COUNT = 1000
_SENTENCES_PER_NEW_WORD = 7  # A real corpus's vocabulary grows with its size; a generated one's would not.
# The adversarial pass would double the time, and allocates only one batch's arrays.
_TRAIN_FLAGS = ("--preset=fast", "--epochs=1", "--set=train.adversarial=0", "--no-baselines", "--quiet")


def create_tables(
    reviews: str, workdir: Path, sentence_counts: Sequence[int] = (100_000, 1_000_000)
) -> dict[str, Results]:
    """Trains one epoch on each size of corpus.

    Args:
        reviews: The corpus from which sentences are generated.
        workdir: Receives the generated corpus and the model.
        sentence_counts: The sizes of the training set.

    Returns:
        The table, by file name.
    """
    results, corpus_directory = Results("One epoch of `aspect-jax train --preset fast`"), workdir / "many"
    examples = [
        example._replace(text=f"w{index // _SENTENCES_PER_NEW_WORD} {example.text}")
        for index, example in enumerate(
            generate_distinct_examples(reviews, max(sentence_counts) + _DEV_SENTENCE_COUNT)
        )
    ]
    write_labeled_table(corpus_directory / "dev.csv", examples[-_DEV_SENTENCE_COUNT:])
    for count in sentence_counts:
        write_labeled_table(corpus_directory / "train.csv", examples[:count])
        usage = run_cli("train", corpus_directory, "--out", workdir / "large", *_TRAIN_FLAGS)
        results.add(f"{count:,} sentences", "seconds", [usage.seconds], decimals=0)
        results.add(f"{count:,} sentences", "peak memory, MB", [usage.peak_megabytes], decimals=0)
    return {"memory": results}
