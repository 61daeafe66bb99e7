"""Records a profiler trace of steady-state train steps, and sums their time by named scope."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import jax
from ml_collections import ConfigDict

from aspect_jax.engine.backend import get_profiling_options
from aspect_jax.studies.trace_scopes import BACKWARD, FORWARD, Category, annotate_trace
from aspect_jax.training.loop import create_problem
from aspect_jax.training.preparation import check_training_config


class Profile(NamedTuple):
    """The path of a Perfetto trace, and the times of one step.

    Attributes:
        trace: The trace.
        microseconds: The time of its operations, by category.
        host_microseconds: The time in which the host shuffles and schedules its batch.
    """

    trace: Path
    microseconds: dict[Category, float]
    host_microseconds: float

    def advice(self) -> str:
        """Returns the times as text, with instructions for opening the trace."""
        total = sum(self.microseconds.values())
        rows = [f"  {'':<20}{FORWARD:>16}{BACKWARD:>16}"]
        for scope, part in dict.fromkeys(category[:2] for category in self.microseconds):
            times = (self.microseconds.get(Category(scope, part, name)) for name in (FORWARD, BACKWARD))
            cells = "".join(f"{time:8.0f} µs {time / total:4.0%}" if time else " " * 16 for time in times)
            rows.append(f"  {': '.join(filter(None, (scope, part))):<20}{cells}".rstrip())
        return "\n".join(
            [
                "Time of a step's operations, by scope:",
                *rows,
                f"Meanwhile the host schedules the next batch, in {self.host_microseconds:.0f} µs.",
                f"To see the trace, open {self.trace} at https://ui.perfetto.dev,",
                f"or run: pip install xprof && xprof --logdir {self.trace.parents[3]}",
            ]
        )


@contextmanager
def _include_scopes_in_cache_keys() -> Iterator[None]:
    """Otherwise the compilation cache can return the same program with the scopes of an earlier version."""
    name = "jax_compilation_cache_include_metadata_in_key"
    previous_value = getattr(jax.config, name)
    jax.config.update(name, True)
    try:
        yield
    finally:
        jax.config.update(name, previous_value)


@_include_scopes_in_cache_keys()
def profile(config: ConfigDict, output_directory: str | Path) -> Profile:
    """Traces one compiled call of train steps, after a warm-up epoch.

    Args:
        config: The run to profile.
        output_directory: Receives the trace.

    Returns:
        The trace's path and its summary.
    """
    check_training_config(config)
    problem = create_problem(config)
    trainer = problem.trainer
    state, _ = trainer.train_epoch(trainer.transfer_state(problem.create_state(config)), 1)
    start_time = perf_counter()
    step_count = 0
    for chunk in trainer.sampler.iterate_chunks(2):
        trainer.prepare_call(chunk)
        step_count += chunk.step_count
    host_microseconds = 1e6 * (perf_counter() - start_time) / step_count
    chunk = next(trainer.sampler.iterate_chunks(2))
    run_chunk, arguments = trainer.prepare_call(chunk)
    program = run_chunk.lower(state, *arguments).compile(get_profiling_options())
    with jax.profiler.trace(output_directory, create_perfetto_trace=True):
        jax.block_until_ready(program(state, *arguments))
    trace_path = max(Path(output_directory).glob("plugins/profile/*/perfetto_trace.json.gz"))
    microseconds = annotate_trace(trace_path, program.as_text())
    step_times = {category: time / chunk.step_count for category, time in microseconds.most_common()}
    return Profile(trace_path, step_times, host_microseconds)
