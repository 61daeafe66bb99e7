"""Every setting that depends on the backend: row width, optimization barriers and compiler options."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax

from aspect_jax.engine.schedule import BY_LEVEL

_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Eigen's matrix products are faster than the default library's on narrow rows.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # In older JAX versions, such as Colab's, this pass removes every `optimization_barrier` before fusion.
    "xla_disable_hlo_passes": "cse_barrier_expander",
}
# On a transformer's large matrices, the default library is the faster one.
_CPU_LARGE_PRODUCT_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
_GPU_OPTIONS: dict[str, Any] = {
    # Runs whole loops inside one CUDA graph. Otherwise kernel launches take most of a step.
    "xla_gpu_enable_command_buffer": (
        "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,CONDITIONAL,WHILE"
    ),
    "xla_gpu_graph_min_graph_size": 1,
    # Autotuning takes half of the compilation time, and does not speed up a tree's small products.
    "xla_gpu_autotune_level": 0,
}


def is_accelerator() -> bool:
    """Returns whether JAX's default backend is a GPU or TPU."""
    return jax.default_backend() != "cpu"


def get_default_row_width(word_count: float) -> int:
    """Returns the row width for a batch of `word_count` words.

    On CPU it is the widest that stays nearly full. On an accelerator it holds a typical level.
    """
    if is_accelerator():
        return 2 ** math.ceil(math.log2(max(word_count / 6, 8)))
    return 2 ** round(math.log2(min(max(word_count / 24, 4), 128)))


def get_rooted_row_width(internal_count: float, height: float) -> int:
    """Returns the row width for a batch of `RootedTree`s."""
    return limit_row_width(get_default_row_width(4 * max(internal_count, 1)), internal_count, height)


def limit_row_width(row_width: int, internal_count: float, height: float) -> int:
    """Limits `row_width` to twice the mean level of a batch, which needs at least `height` rows.

    Wider rows would be mostly padding, so that a chain's cost per word would grow with its length.
    """
    level_width = max(internal_count / max(height, 1), 1)
    return min(row_width, 2 ** round(math.log2(2 * level_width)))


def get_sampler_row_width(word_count: float) -> int:
    """Returns the row width for a caller that sees its trees first, and so can size a row to a level."""
    return BY_LEVEL if is_accelerator() else get_default_row_width(word_count)


def get_token_row_counts() -> tuple[int, int]:
    """Returns the token rows in a small and in a large call of a transformer, for prediction."""
    return (16, 256) if is_accelerator() else (1, 8)


def optimization_barrier[T](arrays: T) -> T:
    """Ends a fusion on CPU, where XLA does not vectorize one that has a gather or ends in a reshape."""
    return arrays if is_accelerator() else jax.lax.optimization_barrier(arrays)


def get_compiler_options() -> dict[str, Any]:
    """Returns the XLA options that speed up the scan on the default backend.

    Pass them to the outermost `jax.jit` as `compiler_options`. They affect only that program.
    """
    return _select_supported_options(
        {"cpu": _CPU_OPTIONS, "gpu": _GPU_OPTIONS}.get(jax.default_backend(), {})
    )


def get_profiling_options() -> dict[str, Any]:
    """Returns the options with which each operation is an event of its own, and not part of a CUDA graph."""
    return {name: "" for name in get_compiler_options() if name == "xla_gpu_enable_command_buffer"}


def jit(function: Callable[..., Any], has_large_products: bool = False, **jit_arguments: Any) -> Any:
    """Applies `jax.jit` with `get_compiler_options()`, tuned for a transformer if `has_large_products`.

    Matrix products are in full float32 on every backend, unless `jax_default_matmul_precision` is set.
    """
    options = get_compiler_options()
    if is_accelerator():
        function = _use_full_precision(function)
        if has_large_products:
            options.pop("xla_gpu_autotune_level", None)
    elif has_large_products:
        options |= _select_supported_options(_CPU_LARGE_PRODUCT_OPTIONS)
    return jax.jit(function, compiler_options=options, **jit_arguments)


def jit_unoptimized(function: Callable[..., Any]) -> Any:
    """Applies `jax.jit` without backend optimization, which costs more than it saves in a single call."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def _use_full_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """By default, a GPU rounds the inputs of a product to TF32, and a TPU to bfloat16."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        with jax.default_matmul_precision(jax.config.jax_default_matmul_precision or "highest"):
            return function(*arguments)

    return call


def _select_supported_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if _is_supported(name, value)}


@functools.cache
def _is_supported(name: str, value: Any) -> bool:
    """Option names and values change between JAX releases, and an unknown one is an error."""
    try:
        jax.jit(lambda: None).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True
