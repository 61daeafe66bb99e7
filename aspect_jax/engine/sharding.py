"""Data parallelism: a batch's shards lie along one mesh axis, and everything else is replicated."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

SHARD_AXIS = "shards"
REPLICATED = PartitionSpec()


def create_mesh(devices: Sequence[Any]) -> Mesh | None:
    """Returns a mesh with the one axis `SHARD_AXIS`, or None for a single device."""
    return Mesh(np.array(devices), (SHARD_AXIS,)) if len(devices) > 1 else None


def map_over_shards(
    function: Callable[..., Any], mesh: Mesh | None, in_specs: Any, out_specs: Any
) -> Callable[..., Any]:
    """Applies `jax.shard_map` if there is a `mesh`. `function` must sum gradients across devices itself."""
    if mesh is None:
        return function
    # With `check_vma`, autodiff would sum each gradient separately, in place of the step's single `psum`.
    return jax.shard_map(function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)


def shard_to_devices(arrays: Any, mesh: Mesh | None, specs: Any = REPLICATED) -> Any:
    """Transfers `arrays`, of which every process has an equal copy. `specs` is a prefix of that pytree."""
    if mesh is None:
        return jax.device_put(arrays)

    def transfer(spec: PartitionSpec, subtree: Any) -> Any:
        sharding = NamedSharding(mesh, spec)
        return jax.tree.map(
            lambda array: jax.make_array_from_callback(array.shape, sharding, array.__getitem__), subtree
        )

    return jax.tree.map(transfer, specs, jax.tree.map(np.asarray, arrays))


def copy_to_host(arrays: Any) -> Any:
    """Returns NumPy copies of replicated `arrays`, which stay valid after their buffers are donated."""
    return jax.tree.map(np.array, arrays)
