"""Why RNTN fails with the paper's settings: gradients.png, saturation.png and ablation.md in the workdir.

python experiments/gradients.py --data=PATH --task=aspect

To study a custom cell instead, add --cell_module=FILE --config.model.cell=NAME.
"""

import math

import launcher
from absl import flags

from aspect_jax.config import PAPER_TASKS, changed, paper_config
from aspect_jax.report import plots
from aspect_jax.studies.gradients import create_ablation, probe_models, select_ablated_cell
from aspect_jax.studies.variants import compare_variants

DATA, SEEDS = launcher.define_data_flag("sample"), launcher.define_seeds_flag(3)
TASK = flags.DEFINE_enum("task", "rating", PAPER_TASKS, "The task, which also selects the paper's settings.")


def main(overrides: launcher.Overrides) -> None:
    workdir, data_path = launcher.resolve_workdir("gradients"), launcher.get_data_path(DATA, overrides)
    cell = select_ablated_cell(overrides)
    config = changed(paper_config(cell.preset, TASK.value), {**overrides, "data.path": data_path})
    results = compare_variants(config, create_ablation(config), workdir, SEEDS.value)
    results.row_header = f"Change to {cell.label}"
    results.notes += cell.notes
    probes = probe_models(data_path, TASK.value, overrides)
    plots.save_figure(plots.gradient_norms(probes), workdir / "gradients.png")
    if math.isnan(probes[cell.label][0].saturated):
        results.notes.append("Omitted saturation.png: saturation is measured only in the paper's four cells.")
    else:
        plots.save_figure(plots.saturation(probes), workdir / "saturation.png")
    launcher.write_results(results, workdir / "ablation")


if __name__ == "__main__":
    launcher.launch(main)
