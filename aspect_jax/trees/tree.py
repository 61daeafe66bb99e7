"""The binary tree that every reader produces and the engine consumes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

UNLABELED = -1


class Tree(NamedTuple):
    """A binary tree over n >= 1 words, stored flat so that no operation needs recursion.

    Nodes 0 to n - 1 are the leaves. Node n + k has the children `left[k]` and `right[k]`, which
    both precede it, so the root is the last node.

    Attributes:
        words: The tokens, spelled as in raw text.
        left: The left child of each of the n - 1 internal nodes.
        right: Their right children.
        labels: A rating or `UNLABELED` for each of the 2n - 1 nodes; None if no node is labeled.
    """

    words: tuple[str, ...]
    left: tuple[int, ...]
    right: tuple[int, ...]
    labels: tuple[int, ...] | None = None

    @property
    def root(self) -> int:
        """The index of the root node."""
        return 2 * len(self.left)

    def get_spans(self) -> list[tuple[int, int]]:
        """Returns the (start, stop) word range of each node.

        >>> Tree(("not", "too", "bad"), left=(1, 0), right=(2, 3)).get_spans()
        [(0, 1), (1, 2), (2, 3), (1, 3), (0, 3)]
        """
        spans = [(position, position + 1) for position in range(len(self.words))]
        for left, right in zip(self.left, self.right, strict=True):
            spans.append((spans[left][0], spans[right][1]))
        return spans


def get_root_indices(trees: Sequence[Tree]) -> np.ndarray:
    """Returns each root's index, [trees], in the concatenation of the nodes of `trees`."""
    return np.cumsum([tree.root + 1 for tree in trees], dtype=int) - 1


def get_root_mask(trees: Sequence[Tree]) -> np.ndarray:
    """Returns whether each of the concatenated nodes of `trees` is a root."""
    root_indices = get_root_indices(trees)
    is_root = np.zeros(root_indices.max(initial=-1) + 1, bool)
    is_root[root_indices] = True
    return is_root
