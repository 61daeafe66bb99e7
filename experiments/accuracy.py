"""A config's test scores, times and calibration over seeds, and a tf-idf SVM's: accuracy.md in the workdir.

python experiments/accuracy.py --config.data.path=mams --minilm

On a treebank it also scores phrases by length, in phrases.md.
"""

import importlib.util
from pathlib import Path

import launcher
from absl import flags

from aspect_jax.errors import InputError
from aspect_jax.studies.accuracy import add_score_row, create_accuracy_table, create_phrase_table
from aspect_jax.studies.behavior import create_behavior_table
from aspect_jax.studies.runner import load_nonempty_splits

CONFIG, SEEDS = launcher.define_config_flag("configs/recipe.py"), launcher.define_seeds_flag(3)
MINILM = flags.DEFINE_bool("minilm", False, "Also fine-tune MiniLM in PyTorch. Requires the benchmark extra.")
BEHAVIOR = flags.DEFINE_enum(
    "behavior",
    None,
    ["dev", "test"],
    "Also score this split of the behavioral suite. It has SemEval's labels.",
)
# The suite is model-written and model-labeled.
SUITE_PATH = Path(__file__).parent / "data" / "behavior.csv"


def main(overrides: launcher.Overrides) -> None:
    if MINILM.value and not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise InputError('--minilm requires torch and transformers: pip install ".[benchmark]".')
    config, workdir = launcher.load_config(CONFIG.value, overrides), launcher.resolve_workdir("accuracy")
    splits = load_nonempty_splits(config)
    results, models = create_accuracy_table(config, splits, SEEDS.value)
    task = models[0].task
    if MINILM.value:
        from benchmarks.minilm import compute_test_scores  # Imports optional dependencies.

        runs = [compute_test_scores(task, splits, config.seed + index) for index in range(SEEDS.value)]
        add_score_row(results, "MiniLM in PyTorch", runs)
    launcher.write_results(results, workdir / "accuracy")
    if BEHAVIOR.value:
        launcher.write_results(
            create_behavior_table(models, SUITE_PATH, BEHAVIOR.value), workdir / "behavior"
        )
    if task.name == "rating" and all(example.tree and example.tree.labels for example in splits.test):
        phrase_results = create_phrase_table(models, splits.test, SEEDS.value)
        if phrase_results.rows:
            launcher.write_results(phrase_results, workdir / "phrases")


if __name__ == "__main__":
    launcher.launch(main)
