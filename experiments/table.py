"""Table 1 and Figure 2 of Liu and Sun on any corpus: table.md, table.csv and curves.png in the workdir.

python experiments/table.py --data=PATH --workdir=DIR

To train a custom cell instead of the four, add --cell_module=FILE --config.model.cell=NAME.
"""

import launcher

from aspect_jax.report import plots
from aspect_jax.studies.paper_table import paper_table

DATA, SEEDS = launcher.define_data_flag("sample"), launcher.define_seeds_flag(3)


def main(overrides: launcher.Overrides) -> None:
    workdir = launcher.resolve_workdir("table")
    results, runs = paper_table(launcher.get_data_path(DATA, overrides), workdir, SEEDS.value, overrides)
    plots.save_figure(plots.learning_curves(runs), workdir / "curves.png")
    launcher.write_results(results, workdir / "table")


if __name__ == "__main__":
    launcher.launch(main)
