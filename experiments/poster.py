"""Avati and Chen's timing tables, and the low-rank tensor's speed: poster.md and low_rank.md in the workdir.

python experiments/poster.py --data=sst
"""

import launcher

from aspect_jax.data.corpus import load_splits
from aspect_jax.studies.timing import create_low_rank_table, poster_table

DATA = launcher.define_data_flag("sst")

_LOW_RANK_TREE_COUNT = 1000


def main(overrides: launcher.Overrides) -> None:
    launcher.reject_overrides(overrides)
    workdir, examples = launcher.resolve_workdir("poster"), load_splits(DATA.value).train
    launcher.write_results(poster_table(examples), workdir / "poster")
    launcher.write_results(create_low_rank_table(examples[:_LOW_RANK_TREE_COUNT]), workdir / "low_rank")


if __name__ == "__main__":
    launcher.launch(main)
