"""Binarization of node sequences and dependency parses."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from numbers import Integral

from aspect_jax.errors import InputError
from aspect_jax.trees.tree import Tree

type ChildIndices = tuple[tuple[int, ...], tuple[int, ...]]
"""The `left` and `right` fields of a `Tree`."""

_HEADS_CONVENTION = (
    "heads[i] must be the zero-based index of the head of words[i], with heads[i] == i for a root. "
    "To convert one-based heads with 0 for a root, as in CoNLL-U, use "
    "[head - 1 if head else i for i, head in enumerate(heads)]."
)


@lru_cache(maxsize=256)
def build_balanced_children(leaf_count: int) -> ChildIndices:
    """Builds a balanced binary tree by splitting each span at its midpoint.

    A span of odd length has the longer right half.

    >>> build_balanced_children(3)
    ((1, 0), (2, 3))

    Args:
        leaf_count: The number of leaves, at least 1.

    Returns:
        The left and right child indices of the `leaf_count - 1` internal nodes.
    """
    spans = [(0, leaf_count)]
    for start, stop in spans:
        if stop - start > 1:
            spans += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]
    internal_spans = [(start, stop) for start, stop in reversed(spans) if stop - start > 1]
    node_by_span = {(leaf, leaf + 1): leaf for leaf in range(leaf_count)}
    node_by_span.update((span, leaf_count + index) for index, span in enumerate(internal_spans))
    return (
        tuple(node_by_span[start, (start + stop) // 2] for start, stop in internal_spans),
        tuple(node_by_span[(start + stop) // 2, stop] for start, stop in internal_spans),
    )


def append_balanced_subtree(
    nodes: Sequence[int], left: list[int], right: list[int], internal_offset: int
) -> int:
    """Appends the internal nodes of a balanced subtree over `nodes` to a tree under construction.

    Args:
        nodes: The indices of adjacent existing nodes, in word order.
        left: The left child of each internal node. Extended in place.
        right: The right child of each internal node. Extended in place.
        internal_offset: The node index of the parent of `left[0]` and `right[0]`.

    Returns:
        The node index of the subtree's root.
    """
    if len(nodes) == 1:
        return nodes[0]
    first_new_node = internal_offset + len(left)
    node_indices = [*nodes, *range(first_new_node, first_new_node + len(nodes) - 1)]
    local_left, local_right = build_balanced_children(len(nodes))
    left += map(node_indices.__getitem__, local_left)
    right += map(node_indices.__getitem__, local_right)
    return node_indices[-1]


def binarize_dependency_parse(words: Sequence[str], heads: Sequence[int]) -> Tree:
    """Converts a dependency parse to a binary tree.

    A head merges with its right dependents, nearest first, and then with its left dependents. Only
    adjacent spans are merged, so a non-projective parse does not reorder the words.

    >>> binarize_dependency_parse(["we", "loved", "it"], heads=[1, 1, 1]).get_spans()[3:]
    [(1, 3), (0, 3)]

    Args:
        words: The tokens of one or more sentences.
        heads: The zero-based index of each word's head. The root of each sentence is its own head.
            Convert one-based heads first: some, such as `[2, 0, 2]`, are also a valid zero-based parse,
            so validation cannot always detect them.

    Returns:
        An unlabeled tree over `words`.

    Raises:
        InputError: If `heads` has the wrong length, an out-of-range value, no root or a cycle.
    """
    _validate_heads(heads, len(words))
    priorities = _compute_merge_priorities(heads, _compute_depths(heads))
    left: list[int] = []
    right: list[int] = []
    # Both lists are valid only at the first and last word of each span merged so far.
    opposite_endpoint = list(range(len(words)))
    node_at_endpoint = list(range(len(words)))
    for boundary in sorted(range(len(priorities)), key=priorities.__getitem__, reverse=True):
        first, last = opposite_endpoint[boundary], opposite_endpoint[boundary + 1]
        left.append(node_at_endpoint[boundary])
        right.append(node_at_endpoint[boundary + 1])
        opposite_endpoint[first], opposite_endpoint[last] = last, first
        node_at_endpoint[first] = node_at_endpoint[last] = len(words) + len(left) - 1
    return Tree(tuple(words), tuple(left), tuple(right))


def _validate_heads(heads: Sequence[int], word_count: int) -> None:
    """Raises `InputError` unless `heads` is a nonempty forest over `word_count` words."""
    if len(heads) != word_count:
        raise _create_heads_error(f"len(heads) is {len(heads)}, but len(words) is {word_count}")
    for index, head in enumerate(heads):
        if not (isinstance(head, Integral) and 0 <= head < word_count):
            raise _create_heads_error(
                f"heads[{index}] is {head!r}; expected an integer from 0 to {word_count - 1}"
            )
    if not word_count:
        raise _create_heads_error("heads is empty, so it has no root")
    # Follow the heads from each word until a root or a visited word. Each word is visited once.
    visited_from: dict[int, int] = {}
    for start in range(word_count):
        index = start
        while index not in visited_from and heads[index] != index:
            visited_from[index] = start
            index = heads[index]
        if visited_from.get(index) == start:
            has_root = any(head == dependent for dependent, head in enumerate(heads))
            raise _create_heads_error(
                f"heads[{index}] is {heads[index]}, which is part of a cycle"
                + ("" if has_root else ", and heads has no root")
            )


def _create_heads_error(reason: str) -> InputError:
    return InputError(f"Invalid dependency parse: {reason}. {_HEADS_CONVENTION}")


def _compute_merge_priorities(heads: Sequence[int], depths: Sequence[int]) -> list[tuple[int, ...]]:
    """Ranks each boundary between adjacent words by the depth of their lowest common ancestor."""
    priorities: list[tuple[int, ...]] = []
    sentence_boundary_count = 0
    for boundary, (left_ancestor, right_ancestor) in enumerate(pairwise(range(len(heads)))):
        while left_ancestor != right_ancestor and (depths[left_ancestor] or depths[right_ancestor]):
            if depths[left_ancestor] > depths[right_ancestor]:
                left_ancestor = heads[left_ancestor]
            else:
                right_ancestor = heads[right_ancestor]
        if left_ancestor == right_ancestor:
            is_right_of_head = boundary >= left_ancestor
            priorities.append((depths[left_ancestor], is_right_of_head, -abs(boundary - left_ancestor)))
        else:
            # Ranking sentence boundaries by their lowest set bit merges the sentences in a balanced tree.
            sentence_boundary_count += 1
            priorities.append((-1, -(sentence_boundary_count & -sentence_boundary_count)))
    return priorities


def _compute_depths(heads: Sequence[int]) -> list[int]:
    """Returns the number of arcs from each word to its root."""
    dependents: list[list[int]] = [[] for _ in heads]
    queue: list[int] = []
    for index, head in enumerate(heads):
        (queue if head == index else dependents[head]).append(index)
    depths = [0] * len(heads)
    for head in queue:
        for dependent in dependents[head]:
            depths[dependent] = depths[head] + 1
            queue.append(dependent)
    return depths
