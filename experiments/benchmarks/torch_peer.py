"""The four models in PyTorch, with one product for each level across the batch."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.engine.forest import concatenate_ranges, pack_trees
from aspect_jax.studies.workloads import Workload
from aspect_jax.trees.tree import Tree

SETTINGS = ({"threads": 1}, {"threads": 2})
PREDICTION_BATCH_SIZES = (200, 1000)


class Levels(NamedTuple):
    """Nodes by depth, deepest first, so that a level reads only the one below it.

    Attributes:
        words: The distinct vocabulary indices.
        leaves: Indices into `words`.
        leaf_counts: The number of leaves in each level.
        children: For each level, indices into the level below: its internal nodes, then its leaves.
        labels: In level order, so the roots' labels come last.
    """

    words: torch.Tensor
    leaves: torch.Tensor
    leaf_counts: list[int]
    children: tuple[torch.Tensor, ...]
    labels: torch.Tensor | None


class Implementation:
    def __init__(self, workload: Workload, vocabulary: Vocabulary, class_count: int, threads: int):
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.workload, self.vocabulary = workload, vocabulary
        self.is_lstm = "lstm" in workload.cell
        self.params = {
            name: (0.05 * torch.randn(shape, device=self.device)).requires_grad_()
            for name, shape in self.get_parameter_shapes(class_count).items()
        }
        self.optimizer = torch.optim.Adagrad(self.params.values(), lr=0.01, fused=self.device.type == "cpu")
        self.embedding_table = 0.1 * torch.randn(len(vocabulary), workload.embed_dim, device=self.device)
        self.embedding_accumulator = torch.full_like(self.embedding_table, 1e-8)

    def get_parameter_shapes(self, class_count: int) -> dict[str, tuple[int, ...]]:
        d, embed_dim = self.workload.hidden_dim, self.workload.embed_dim
        gate_dim = 5 * d if self.is_lstm else d
        shapes = {"U": (2 * d, gate_dim), "b": (gate_dim,), "S": (d, class_count), "s": (class_count,)}
        if self.is_lstm:
            shapes |= {"W": (embed_dim, 3 * d), "w": (3 * d,)}
        if self.workload.cell in ("rntn", "tensor_tree_lstm"):
            shapes["V"] = (2 * d, d * 2 * d)
        return shapes

    def prepare(self, trees: list[Tree], labeled: bool) -> Levels:
        """Builds the levels from the packed arrays that aspect_jax uses, with no Python loop over nodes."""
        packed, token_ids = pack_trees(trees), self.vocabulary.encode(trees)[0]
        node_offsets, depths = packed.get_node_offsets(np.arange(len(trees))), packed.compute_node_depths()
        leaf_nodes = concatenate_ranges(node_offsets, packed.word_counts)
        internal_nodes = concatenate_ranges(node_offsets + packed.word_counts, packed.internal_counts)
        levels = (depths.max() - depths).astype(np.int16)
        keys = 2 * levels
        keys[leaf_nodes] += 1
        order = keys.argsort(kind="stable")
        counts = np.bincount(keys, minlength=2 * (depths.max() + 1)).reshape(-1, 2)
        level_indices = np.empty_like(order)
        level_indices[order] = concatenate_ranges(np.zeros(len(counts), int), counts.sum(axis=1))
        children = level_indices[packed.children + node_offsets.repeat(packed.internal_counts)[:, None]]
        children = self._to_tensor(children[keys[internal_nodes].argsort(kind="stable")].ravel())
        words, leaves = np.unique(token_ids[keys[leaf_nodes].argsort(kind="stable")], return_inverse=True)
        labels = self._to_tensor(np.concatenate([tree.labels for tree in trees])[order]) if labeled else None
        by_level = children.split((2 * counts[1:, 0]).tolist()) if len(counts) > 1 else ()
        return Levels(
            self._to_tensor(words), self._to_tensor(leaves), counts[:, 1].tolist(), by_level, labels
        )

    def train(self, batch: Levels) -> None:
        embeddings = self.embedding_table.index_select(0, batch.words).requires_grad_()
        self.optimizer.zero_grad()
        self.compute_loss(embeddings, batch).backward()
        self.optimizer.step()
        # AdaGrad on the batch's rows alone; this is faster than PyTorch's own sparse update.
        accumulator = self.embedding_accumulator.index_select(0, batch.words).addcmul_(
            embeddings.grad, embeddings.grad
        )
        self.embedding_accumulator.index_copy_(0, batch.words, accumulator)
        self.embedding_table.index_add_(0, batch.words, embeddings.grad * accumulator.rsqrt(), alpha=-0.01)

    def compute_loss(self, embeddings: torch.Tensor, batch: Levels) -> torch.Tensor:
        levels = self._compute_hidden(embeddings, batch)
        hidden = torch.cat(levels) if self.workload.supervision == "all" else levels[-1]
        logits = torch.addmm(self.params["s"], hidden, self.params["S"])
        loss = functional.cross_entropy(logits, batch.labels[-len(hidden) :], reduction="sum")
        return loss / len(levels[-1])

    def compute_root_logits(self, embeddings: torch.Tensor, batch: Levels) -> torch.Tensor:
        return torch.addmm(self.params["s"], self._compute_hidden(embeddings, batch)[-1], self.params["S"])

    def synchronize(self) -> None:
        self.embedding_table[0, 0].item()

    @torch.inference_mode()
    def predict(self, batch: Levels) -> None:
        self.compute_root_logits(self.embedding_table.index_select(0, batch.words), batch).cpu()

    def _to_tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.int64, device=self.device)

    def _compute_hidden(self, embeddings: torch.Tensor, batch: Levels) -> list[torch.Tensor]:
        leaves = (
            array.index_select(0, batch.leaves).split(batch.leaf_counts)
            for array in self._compute_leaves(embeddings)
        )
        state, *upper_levels = zip(*leaves, strict=True)
        hidden = [state[0]]
        for children, level_leaves in zip(batch.children, upper_levels, strict=False):
            parents = self._compute_parents(*(array.index_select(0, children) for array in state))
            state = [torch.cat(pair) for pair in zip(parents, level_leaves, strict=True)]
            hidden.append(state[0])
        return hidden

    def _compute_leaves(self, embeddings: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if not self.is_lstm:
            return (embeddings,)
        i, o, u = torch.addmm(self.params["w"], embeddings, self.params["W"]).chunk(3, dim=1)
        c = i.sigmoid() * u.tanh()
        return o.sigmoid() * c.tanh(), c

    def _compute_parents(self, h: torch.Tensor, c: torch.Tensor | None = None) -> tuple[torch.Tensor, ...]:
        d = self.workload.hidden_dim
        x = h.view(-1, 2 * d)
        u = torch.addmm(self.params["b"], x, self.params["U"])
        if self.is_lstm:
            gates, u = u.split([4 * d, d], dim=1)
        if "V" in self.params:
            u = u + torch.bmm(x.unsqueeze(1), (x @ self.params["V"]).view(-1, 2 * d, d)).squeeze(1)
        if not self.is_lstm:
            return (u.relu() if self.workload.cell == "rnn" else u.tanh(),)
        i, f, o = gates.sigmoid().split([d, 2 * d, d], dim=1)
        c = torch.addcmul((f * c.view(-1, 2 * d)).view(-1, 2, d).sum(1), i, u.tanh())
        return o * c.tanh(), c
