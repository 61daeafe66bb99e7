"""The transformer's compiled forward pass over any number of windows."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from aspect_jax.engine import backend
from aspect_jax.engine.packing import RowPacker, TokenRows, Windows
from aspect_jax.engine.sharding import REPLICATED, SHARD_AXIS, create_mesh, map_over_shards
from aspect_jax.models.transformer import Transformer, TransformerConfig

_SHORT_ROW_LENGTH = 32  # For one short sentence, where latency matters.


def compute_word_vectors(
    config: TransformerConfig, params: Mapping[str, Any], windows: Windows
) -> np.ndarray:
    """Returns the vector, [words, features], of each word of `windows`. It compiles up to three shapes."""
    is_short = windows.lengths.sum() <= _SHORT_ROW_LENGTH
    row_length = min(_SHORT_ROW_LENGTH, config.window_length) if is_short else config.window_length
    order, packer = np.argsort(-windows.lengths, kind="stable"), RowPacker(row_length)
    slots = np.array(packer.add(windows.lengths[order].tolist()), int)
    small_count, large_count = backend.get_token_row_counts()
    large_count *= jax.local_device_count()
    large_stop = packer.row_count - packer.row_count % large_count
    calls = [(row, large_count) for row in range(0, large_stop, large_count)]
    calls += [(row, small_count) for row in range(large_stop, packer.row_count, small_count)]
    pending = []
    for first_row, row_count in calls:
        call_slots = slots - first_row * row_length
        is_included = (call_slots >= 0) & (call_slots < row_count * row_length)
        window_ids = order[is_included]
        rows, word_slots = windows.build_rows(window_ids, call_slots[is_included], (row_count, row_length))
        mesh = create_mesh(jax.local_devices()) if row_count == large_count else None
        pending.append((window_ids, word_slots, _compile_forward(config, mesh)(params, rows)))
    vectors = np.empty((len(windows.word_spans), windows.table.shape[1]), np.float32)
    for window_ids, word_slots, output in pending:
        vectors[windows.get_word_ids(window_ids)] = np.asarray(output)[word_slots]
    return vectors


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scales the last axis to unit length. A zero vector stays zero."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-6)


@functools.lru_cache(maxsize=16)
def _compile_forward(config: TransformerConfig, mesh: Mesh | None) -> Callable[..., jax.Array]:
    def forward(params: Mapping[str, Any], rows: TokenRows) -> Any:
        return Transformer(config).apply({"params": params}, rows)

    sharded = PartitionSpec(SHARD_AXIS)
    return backend.jit(
        map_over_shards(forward, mesh, (REPLICATED, sharded), sharded), has_large_products=True
    )
