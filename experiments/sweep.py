"""A grid search over config fields, ranked on dev: sweep.md and sweep.csv in the workdir.

python experiments/sweep.py --config=configs/rntn.py --grid=train.l2=1e-4,1e-3 --grid=model.dropout=0,0.5
python experiments/sweep.py --config=configs/paper.py:tree_lstm_aspect --paper_grid=sizes,rho,alpha,dropout
"""

import launcher
from absl import flags

from aspect_jax.config import parse_value
from aspect_jax.errors import InputError
from aspect_jax.studies.sweeps import create_axis, get_paper_axes, run_sweep

CONFIG, SEEDS = launcher.define_config_flag("configs/tree_lstm.py"), launcher.define_seeds_flag(1)
GRID = flags.DEFINE_multi_string("grid", [], "One axis of the grid: FIELD=VALUE,VALUE,...")
PAPER_GRID = flags.DEFINE_list("paper_grid", [], "Axes of the paper's grid: sizes, rho, alpha, dropout.")


def main(overrides: launcher.Overrides) -> None:
    config = launcher.load_config(CONFIG.value, overrides)
    paper_axes = get_paper_axes(config.model.cell)
    if not (GRID.value or PAPER_GRID.value):
        raise InputError("A sweep requires --grid or --paper_grid.")
    if unknown_axes := sorted(set(PAPER_GRID.value) - set(paper_axes)):
        raise InputError(f"Unknown --paper_grid {unknown_axes}; expected a subset of {list(paper_axes)}.")
    axes = [paper_axes[name] for name in PAPER_GRID.value]
    for field, _, texts in (axis_text.partition("=") for axis_text in GRID.value):
        axes.append(create_axis(field, [parse_value(config, field, text) for text in texts.split(",")]))
    workdir = launcher.resolve_workdir("sweep")
    launcher.write_results(run_sweep(config, axes, workdir, SEEDS.value), workdir / "sweep")


if __name__ == "__main__":
    launcher.launch(main)
