"""Checks and normalizes the `Tree` objects that callers construct themselves."""

import reprlib
from collections.abc import Iterable, Sized
from numbers import Integral

from aspect_jax.errors import InputError
from aspect_jax.trees.tree import Tree


def validate_tree(tree: Tree) -> None:
    """Checks that `tree` is one binary tree over all of its words.

    Raises:
        InputError: A field has the wrong length, or a child index is out of range or repeated.
    """
    if not isinstance(tree, Tree):
        raise InputError(f"Expected a Tree, got {reprlib.repr(tree)}. parse_tree builds one from brackets.")
    if defect := _find_defect(tree):
        raise InputError(f"Invalid tree over the words {reprlib.repr(tree.words)}: {defect}.")


def _find_defect(tree: Tree) -> str | None:
    if not isinstance(tree.words, Sized) or not (word_count := len(tree.words)):
        return "a tree needs at least one word"
    expected_lengths = {"left": word_count - 1, "right": word_count - 1, "labels": 2 * word_count - 1}
    for field, expected in expected_lengths.items():
        values = getattr(tree, field)
        if (values is not None or field != "labels") and not isinstance(values, Sized):
            return f"{field} is {values!r}; expected a tuple of integers"
        if values is not None and len(values) != expected:
            return f"{field} has length {len(values)}; expected {expected} for {word_count} words"
    parents: dict[int, int] = {}
    for parent, children in enumerate(zip(tree.left, tree.right, strict=True), word_count):
        for child in children:
            if not isinstance(child, Integral) or not 0 <= child < parent:
                return f"node {parent} has the child {child!r}; expected an integer from 0 to {parent - 1}"
            if child in parents:
                return f"node {child} is a child twice, of nodes {parents[child]} and {parent}"
            parents[child] = parent
    return None


def check_field_types(trees: Iterable[Tree]) -> None:
    """Raises `InputError` unless each tree has string words and sized fields.

    `pack_trees` checks the lengths and the child indices, in one vectorized pass.
    """
    for tree in trees:
        try:
            "".join(tree.words)
            len(tree.words), len(tree.left), len(tree.right), tree.labels is None or len(tree.labels)
        except (AttributeError, TypeError):
            raise InputError(
                f"Invalid tree {reprlib.repr(tree)}: expected a Tree whose words are a tuple of strings, "
                "and whose left, right and labels are tuples of integers."
            ) from None


def sort_leaves(tree: Tree) -> Tree:
    """Validates `tree`, and renumbers its leaves from left to right, as `Tree.get_spans` requires.

    Every node keeps its children and its label, so the network computes the same states.

    >>> sort_leaves(Tree(("a", "b", "c"), left=(0, 3), right=(2, 1)))
    Tree(words=('a', 'c', 'b'), left=(0, 3), right=(1, 2), labels=None)
    """
    validate_tree(tree)
    word_count, leaves, stack = len(tree.words), [], [tree.root]
    while stack:
        if (node := stack.pop()) < word_count:
            leaves.append(node)
        else:
            stack += tree.right[node - word_count], tree.left[node - word_count]
    new_indices = {leaf: index for index, leaf in enumerate(leaves)}
    left, right = (
        tuple(new_indices.get(child, child) for child in children) for children in (tree.left, tree.right)
    )
    labels = tree.labels
    if labels is not None:
        labels = (*(labels[leaf] for leaf in leaves), *labels[word_count:])
    return Tree(tuple(tree.words[leaf] for leaf in leaves), left, right, labels)
