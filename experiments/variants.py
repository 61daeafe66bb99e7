"""The paper's future work and other variants, one row each: variants.md and variants.csv in the workdir.

python experiments/variants.py --config.data.path=PATH --config.task=pair
"""

import launcher

from aspect_jax.studies.variants import VARIANTS, compare_variants

CONFIG, SEEDS = launcher.define_config_flag("configs/tensor_tree_lstm.py"), launcher.define_seeds_flag(3)


def main(overrides: launcher.Overrides) -> None:
    config, workdir = launcher.load_config(CONFIG.value, overrides), launcher.resolve_workdir("variants")
    launcher.write_results(compare_variants(config, VARIANTS, workdir, SEEDS.value), workdir / "variants")


if __name__ == "__main__":
    launcher.launch(main)
