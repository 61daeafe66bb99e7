"""Trains one model.

    python experiments/run.py --config=configs/tree_lstm.py --config.data.path=sst --config.train.epochs=10

Set any config field with --config.<field>=<value>; docs/config.md lists the fields.
"""

import jax
import launcher
from absl import flags

from aspect_jax.studies.profiling import profile
from aspect_jax.training.loop import train
from aspect_jax.training.metrics import format_scores

CONFIG = launcher.define_config_flag("configs/tree_lstm.py")
PROFILE = flags.DEFINE_bool("profile", False, "Write a profiler trace of train steps instead of training.")
COORDINATOR = flags.DEFINE_string("coordinator", None, "For multi-host runs: the HOST:PORT of process 0.")
PROCESSES = flags.DEFINE_integer("processes", None, "For multi-host runs: the number of processes.")
PROCESS_ID = flags.DEFINE_integer("process_id", None, "For multi-host runs: this process's index, from 0.")


def initialize_distributed() -> None:
    """Connects to the other processes, if --coordinator is set."""
    if address := COORDINATOR.value:
        # Without a bind address, the coordinator would listen on every interface.
        jax.distributed.initialize(
            address, PROCESSES.value, PROCESS_ID.value, coordinator_bind_address=address
        )


def main(overrides: launcher.Overrides) -> None:
    config = launcher.load_config(CONFIG.value, overrides)
    workdir = launcher.resolve_workdir(config.model.cell)
    if PROFILE.value:
        print(profile(config, workdir / "profile").advice())
        return
    print(f"Workdir: {workdir}", flush=True)
    metrics = train(config, workdir).metrics
    print(f"Best epoch: {metrics['best_epoch']}")
    print(f"Dev:  {format_scores(metrics['dev'])}\nTest: {format_scores(metrics['test'])}")


if __name__ == "__main__":
    launcher.launch(main, initialize_distributed)
