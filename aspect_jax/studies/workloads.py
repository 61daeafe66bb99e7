"""The benchmark workloads. This module must not import JAX, because peer libraries' processes use it."""

from typing import NamedTuple


class Workload(NamedTuple):
    """A table label, and the config fields that determine a model's speed."""

    name: str
    cell: str
    embed_dim: int
    hidden_dim: int
    batch_size: int
    supervision: str

    def count_flops(self, internal_node_count: float, distinct_word_count: float) -> float:
        """Counts the floating-point operations in the matrix products of a forward pass.

        Args:
            internal_node_count: The number of compositions.
            distinct_word_count: The number of leaf states to compute.

        Returns:
            The count, with one triangle of each slice of V.
        """
        d, is_lstm = self.hidden_dim, "lstm" in self.cell
        products_per_node = 2 * d * (5 * d if is_lstm else d)
        if self.cell in ("rntn", "tensor_tree_lstm"):
            products_per_node += d * d * (2 * d + 1)
        products_per_word = self.embed_dim * 3 * d if is_lstm else 0
        return 2 * (products_per_node * internal_node_count + products_per_word * distinct_word_count)


WORKLOADS = (
    Workload("RNN", "rnn", 100, 100, 20, "root"),
    Workload("RNTN", "rntn", 30, 30, 20, "root"),
    Workload("Tree-LSTM", "tree_lstm", 50, 50, 20, "root"),
    Workload("Tensor Tree-LSTM", "tensor_tree_lstm", 30, 30, 20, "root"),
    Workload("RNTN (Avati and Chen)", "rntn", 50, 50, 50, "all"),
    Workload("Tree-LSTM (Tai et al.)", "tree_lstm", 300, 150, 25, "all"),
)
CHILD_SUM_WORKLOAD = Workload("Child-Sum Tree-LSTM", "child_sum_tree_lstm", 300, 150, 25, "root")
"""On the sentence pairs of SICK. `count_flops` does not apply to it."""
