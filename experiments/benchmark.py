"""The speed and memory benchmarks. They require the `benchmark` extra and an otherwise idle machine.

python experiments/benchmark.py --sst=sst --reviews=mams --parts=peers,interfaces,wide,memory
"""

import launcher
from absl import flags
from benchmarks import accelerator, interfaces, memory, peers, report, scaling, transformer, wide

from aspect_jax.errors import InputError

SST = flags.DEFINE_string("sst", "sst", "The directory of SST.")
SICK = flags.DEFINE_string("sick", "sick", "The directory of SICK, for --parts=child_sum.")
REVIEWS = flags.DEFINE_string("reviews", "mams", "A corpus of review sentences, for the default model.")
DYNET_PYTHON = flags.DEFINE_string("dynet_python", None, "A Python up to 3.14 with dynet38, numpy and regex.")
ONNX_PYTHON = flags.DEFINE_string(
    "onnx_python", None, "A Python up to 3.14 with this package and onnxruntime."
)
PARTS = flags.DEFINE_list(
    "parts",
    ["peers", "interfaces", "wide", "memory"],
    "Also: accelerator, transformer, report, child_sum, scaling.",
)


def main(overrides: launcher.Overrides) -> None:
    launcher.reject_overrides(overrides)
    workdir = launcher.resolve_workdir("benchmark")
    table_factories = {
        "peers": lambda: peers.create_tables(SST.value, DYNET_PYTHON.value),
        "child_sum": lambda: peers.create_child_sum_tables(SICK.value, DYNET_PYTHON.value),
        "accelerator": lambda: accelerator.create_tables(SST.value),
        "transformer": lambda: transformer.create_tables(REVIEWS.value, ONNX_PYTHON.value),
        "report": lambda: report.create_tables(REVIEWS.value, workdir),
        "scaling": scaling.create_tables,
        "interfaces": lambda: interfaces.create_tables(SST.value, REVIEWS.value, workdir),
        "wide": lambda: wide.create_tables(REVIEWS.value, workdir),
        "memory": lambda: memory.create_tables(REVIEWS.value, workdir),
    }
    if unknown_parts := sorted(set(PARTS.value) - set(table_factories)):
        raise InputError(f"Unknown --parts {unknown_parts}; expected a subset of {list(table_factories)}.")
    for part in PARTS.value:
        for name, results in table_factories[part]().items():
            launcher.write_results(results, workdir / name)


if __name__ == "__main__":
    launcher.launch(main)
