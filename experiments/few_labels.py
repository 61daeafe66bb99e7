"""Test scores against the number of labels: few_labels.md and few_labels.png in the workdir.

python experiments/few_labels.py --config.data.path=DATA --aspect=room=bed,bathroom --aspect=price

Each score is saved in the workdir, and is not computed again. The outputs show all that it holds.
"""

import importlib.util

import launcher
from absl import flags

from aspect_jax.errors import InputError
from aspect_jax.labeling.aspect_names import parse_aspects
from aspect_jax.report.plots import label_count_curves, save_figure
from aspect_jax.studies.label_counts import METHOD_TITLES, LabelCountStudy, create_label_count_table
from aspect_jax.studies.runner import load_nonempty_splits

CONFIG, SEEDS = launcher.define_config_flag("configs/few_labels.py"), launcher.define_seeds_flag(3)
ASPECTS = flags.DEFINE_multi_string("aspect", [], "As for `aspect-jax train`, with the corpus's names.")
METHODS = flags.DEFINE_list("methods", "labels,names,annotate,random", f"Some of {list(METHOD_TITLES)}.")
COUNTS = flags.DEFINE_multi_integer("count", [50, 200], "A number of labeled texts.", lower_bound=2)


def main(overrides: launcher.Overrides) -> None:
    if unknown_methods := set(METHODS.value) - METHOD_TITLES.keys():
        raise InputError(f"--methods has {min(unknown_methods)!r}; expected some of {list(METHOD_TITLES)}.")
    if "setfit" in METHODS.value and not importlib.util.find_spec("setfit"):
        raise InputError('--methods=setfit requires setfit: pip install ".[benchmark]".')
    aspects = parse_aspects(ASPECTS.value) if set(METHODS.value) - {"labels", "setfit"} else {}
    config, workdir = launcher.load_config(CONFIG.value, overrides), launcher.resolve_workdir("few_labels")
    study = LabelCountStudy(config, load_nonempty_splits(config), aspects, COUNTS.value, workdir)
    for seed in range(config.seed, config.seed + SEEDS.value):
        for method in METHODS.value:
            if method == "setfit":
                from benchmarks.setfit_peer import compute_setfit_scores  # Imports optional dependencies.

                study.run_peer(method, seed, compute_setfit_scores)
            else:
                study.run_method(method, seed)
    curves = study.read_curves()
    launcher.write_results(create_label_count_table(curves), workdir / "few_labels")
    save_figure(label_count_curves(curves), workdir / "few_labels.png")


if __name__ == "__main__":
    launcher.launch(main)
