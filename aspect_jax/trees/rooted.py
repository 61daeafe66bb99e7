"""A tree of any arity, whose every node can have a token and a label on the edge to its parent."""

import dataclasses
import reprlib
from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

from aspect_jax.errors import InputError
from aspect_jax.limits import MAX_NESTING
from aspect_jax.trees.tree import Tree

NO_PARENT = -1


@dataclasses.dataclass(frozen=True)
class RootedTree:
    """A tree given by parent indices. Nodes may be in any order, and siblings are ordered by index.

    >>> RootedTree([1, -1, 1], ["we", "loved", "it"]).get_children()
    [[], [0, 2], []]

    Attributes:
        parents: The zero-based index of each node's parent, or -1 for the root.
        tokens: Each node's word or label, or None. By default, None for every node.
        edge_labels: The label of the edge from each node to its parent, or None. The same default.

    Raises:
        InputError: A parent is out of range, there is a cycle, or there is not exactly one root.
    """

    parents: tuple[int, ...]
    tokens: tuple[Any, ...] = ()
    edge_labels: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        _check_parents(parents := _to_tuple("parents", self.parents))
        object.__setattr__(self, "parents", tuple(map(int, parents)))
        for name in ("tokens", "edge_labels"):
            values = _to_tuple(name, getattr(self, name)) or (None,) * len(parents)
            if len(values) != len(parents):
                raise InputError(f"Invalid tree: {name} has length {len(values)}; expected {len(parents)}.")
            object.__setattr__(self, name, values)

    def __len__(self) -> int:
        return len(self.parents)

    @property
    def root(self) -> int:
        """The index of the root node."""
        return self.parents.index(NO_PARENT)

    def get_children(self) -> list[list[int]]:
        """Returns the children of each node, in order."""
        children: list[list[int]] = [[] for _ in range(len(self) + 1)]
        for node, parent in enumerate(self.parents):
            children[parent].append(node)
        return children[:-1]

    @classmethod
    def from_heads(
        cls, heads: Iterable[int], tokens: Iterable[Any] = (), edge_labels: Iterable[Any] = ()
    ) -> Self:
        """Builds a tree from one-based `heads` with 0 for the root, as in CoNLL files."""
        heads = _to_tuple("heads", heads)
        _check_parents(heads, first_index=1)
        return cls(
            tuple(int(head) - 1 for head in heads),
            _to_tuple("tokens", tokens),
            _to_tuple("edge_labels", edge_labels),
        )

    @classmethod
    def from_spacy(cls, sentence: Any) -> Self:
        """Builds the dependency tree of a spaCy `Span` or `Doc` that is one sentence or one phrase."""
        tokens = list(sentence)
        indices = {token.i: index for index, token in enumerate(tokens)}
        parents = [
            NO_PARENT if token.head.i == token.i else indices.get(token.head.i, NO_PARENT) for token in tokens
        ]
        if (root_count := parents.count(NO_PARENT)) > 1:
            raise InputError(
                f"Invalid tree: the spaCy tokens have {root_count} roots; expected one. "
                "Use a pipeline with a parser, and pass each span of doc.sents separately."
            )
        return cls(
            tuple(parents), tuple(token.text for token in tokens), tuple(token.dep_ for token in tokens)
        )

    @classmethod
    def from_binary(cls, tree: Tree) -> Self:
        """Converts a `Tree`. Nodes are renumbered in preorder, and internal nodes have no token."""
        word_count = len(tree.words)
        children = [*[()] * word_count, *zip(tree.left, tree.right, strict=True)]
        return cls.from_root(
            tree.root, children.__getitem__, lambda node: tree.words[node] if node < word_count else None
        )

    @classmethod
    def from_root(cls, root: Any, get_children: Any, get_token: Any) -> Self:
        """Builds a tree from any linked structure, in preorder and without recursion.

        Args:
            root: The root node, of any type.
            get_children: Returns a node's children, in order, such as `ast.iter_child_nodes`.
            get_token: Returns a node's token.
        """
        parents: list[int] = []
        tokens, stack = [], [(root, NO_PARENT, 0)]
        path: dict[int, Any] = {}  # The ancestors of the current node, by id.
        while stack:
            node, parent, depth = stack.pop()
            while len(path) > depth:
                path.popitem()
            if id(node) in path:
                raise InputError(f"Invalid tree: {reprlib.repr(node)} is its own descendant.")
            if depth > MAX_NESTING:  # If `get_children` creates new objects, a cycle repeats no id.
                raise InputError(f"Invalid tree: it has a cycle, or its depth exceeds {MAX_NESTING:,}.")
            path[id(node)] = node
            stack += [(child, len(parents), depth + 1) for child in reversed(list(get_children(node)))]
            parents.append(parent)
            tokens.append(get_token(node))
        return cls(tuple(parents), tuple(tokens))


def _to_tuple(name: str, values: Any) -> tuple[Any, ...]:
    if getattr(values, "ndim", 2) < 2:  # The elements of a JAX or PyTorch vector are not Python scalars.
        values = values.tolist()
    if isinstance(values, str) or not isinstance(values, Iterable | None):
        raise InputError(f"Invalid tree: {name} is {reprlib.repr(values)}; expected a value for each node.")
    return () if values is None else tuple(values)


def _check_parents(parents: tuple[Any, ...], first_index: int = 0) -> None:
    """Messages number the nodes from `first_index`, as `parents` does. The root's parent is one less."""
    if defect := _find_defect(parents, first_index):
        raise InputError(f"Invalid tree with the parents {reprlib.repr(parents)}: {defect}.")


def _find_defect(parents: tuple[Any, ...], first_index: int) -> str | None:
    no_parent, last_index = first_index - 1, first_index + len(parents) - 1
    hint = "" if first_index else " For one-based heads with 0 at the root, use RootedTree.from_heads"
    if not parents:
        return "a tree needs at least one node"
    for node, parent in enumerate(parents, first_index):
        is_integer = type(parent) is int or isinstance(parent, Integral)
        if not (is_integer and no_parent <= parent <= last_index):
            return (
                f"node {node} has the parent {parent!r}, which is out of range; "
                f"expected an integer from {first_index} to {last_index}, or {no_parent} for the root"
                + (f".{hint}" if hint and no_parent not in parents else "")
            )
    roots = [node for node, parent in enumerate(parents, first_index) if parent == no_parent]
    if len(roots) > 1:
        return f"nodes {roots[0]} and {roots[1]} are both roots; expected one root"
    visited_from = {no_parent: no_parent}  # Each node is visited once, on the way up from some start.
    for start in range(first_index, last_index + 1):
        node = start
        while node not in visited_from:
            visited_from[node], node = start, parents[node - first_index]
        if visited_from[node] == start and node != no_parent:
            no_root = "" if roots else f", and no node has the root's parent, {no_parent}.{hint}".rstrip(".")
            return f"node {node} is part of a cycle{no_root}"
    return None
