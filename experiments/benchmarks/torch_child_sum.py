"""The Child-Sum Tree-LSTM on sentence pairs in PyTorch, with one product for each level across the batch."""

from typing import NamedTuple

import numpy as np
import torch
from benchmarks import torch_peer
from benchmarks.torch_peer import PREDICTION_BATCH_SIZES, SETTINGS
from torch.nn import functional

from aspect_jax.data.rooted.examples import RootedExample, get_token_lists
from aspect_jax.engine.forest import compute_depths, concatenate_ranges
from aspect_jax.engine.rooted_forest import pack_rooted_trees

__all__ = ["PREDICTION_BATCH_SIZES", "SETTINGS", "Implementation"]

_HEAD_DIM = 50


class Levels(NamedTuple):
    """Nodes by depth, deepest first. Within a level, internal nodes precede leaves.

    Attributes:
        words: The distinct vocabulary indices.
        leaves, internal: Indices into `words`, in level order.
        leaf_counts, internal_counts: Their number in each level.
        parents: For each level but the roots', indices into the internal nodes of the level above.
        roots: Each tree's index in the last level.
        labels: The class of each pair.
    """

    words: torch.Tensor
    leaves: torch.Tensor
    internal: torch.Tensor
    leaf_counts: list[int]
    internal_counts: list[int]
    parents: tuple[torch.Tensor, ...]
    roots: torch.Tensor
    labels: torch.Tensor


class Implementation(torch_peer.Implementation):
    def get_parameter_shapes(self, class_count: int) -> dict[str, tuple[int, ...]]:
        d, embed_dim = self.workload.hidden_dim, self.workload.embed_dim
        cell = {"W": (embed_dim, 4 * d), "w": (4 * d,), "U": (d, 3 * d), "F": (d, d)}
        return cell | {
            "H": (2 * d, _HEAD_DIM),
            "h": (_HEAD_DIM,),
            "S": (_HEAD_DIM, class_count),
            "s": (class_count,),
        }

    def prepare(self, examples: list[RootedExample], labeled: bool) -> Levels:
        pairs = [example.trees for example in examples]
        packed = pack_rooted_trees([tree for pair in pairs for tree in pair])
        depths = compute_depths(np.where(packed.parents < 0, np.arange(len(packed.parents)), packed.parents))
        keys = 2 * (depths.max() - depths) + ~packed.is_internal
        order, counts = (
            keys.argsort(kind="stable"),
            np.bincount(keys, minlength=2 * depths.max() + 2).reshape(-1, 2),
        )
        level_indices, level_sizes = np.empty_like(order), counts.sum(axis=1)
        level_indices[order] = concatenate_ranges(np.zeros(len(counts), int), level_sizes)
        words, inputs = np.unique(
            self.vocabulary.encode(get_token_lists(pairs))[0][order], return_inverse=True
        )
        is_internal = packed.is_internal[order]
        return Levels(
            *map(self._to_tensor, (words, inputs[~is_internal], inputs[is_internal])),
            counts[:, 1].tolist(),
            counts[:, 0].tolist(),
            self._to_tensor(level_indices[packed.parents[order]]).split(level_sizes.tolist())[:-1],
            self._to_tensor(level_indices[packed.root_ids]),
            self._to_tensor(np.array([int(example.target) - 1 for example in examples])),
        )

    def compute_loss(self, embeddings: torch.Tensor, batch: Levels) -> torch.Tensor:
        return functional.cross_entropy(self.compute_root_logits(embeddings, batch), batch.labels)

    def compute_root_logits(self, embeddings: torch.Tensor, batch: Levels) -> torch.Tensor:
        params, d = self.params, self.workload.hidden_dim
        x = torch.addmm(params["w"], embeddings, params["W"])
        word_states = _apply_gates(x[:, : 3 * d], 0)
        leaves = (array.index_select(0, batch.leaves).split(batch.leaf_counts) for array in word_states)
        (h, c), *upper_leaves = zip(*leaves, strict=True)
        inputs = x.index_select(0, batch.internal).split(batch.internal_counts)[1:]
        for level_inputs, parents, level_leaves in zip(inputs, batch.parents, upper_leaves, strict=True):
            x_iou, x_f = level_inputs.split([3 * d, d], dim=1)
            memories = torch.addmm(x_f.index_select(0, parents), h, params["F"]).sigmoid() * c
            zeros = h.new_zeros(len(x_f), d)
            z = torch.addmm(x_iou, zeros.index_add(0, parents, h), params["U"])
            state = _apply_gates(z, zeros.index_add(0, parents, memories))
            h, c = (torch.cat(pair) for pair in zip(state, level_leaves, strict=True))
        first, second = h.index_select(0, batch.roots).view(-1, 2 * d).chunk(2, dim=1)
        hidden = torch.addmm(params["h"], torch.cat([first * second, (first - second).abs()], 1), params["H"])
        return torch.addmm(params["s"], hidden.sigmoid(), params["S"])


def _apply_gates(z: torch.Tensor, memory: torch.Tensor | int) -> tuple[torch.Tensor, torch.Tensor]:
    i, o, u = z.chunk(3, dim=1)
    c = i.sigmoid() * u.tanh() + memory
    return o.sigmoid() * c.tanh(), c
