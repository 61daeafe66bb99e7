"""Reads `RootedTree`s from brackets, CoNLL-U, and the `.parents` files of Tai et al."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from aspect_jax.errors import InputError
from aspect_jax.trees.brackets import iterate_tree_texts
from aspect_jax.trees.conllu import iterate_conllu_sentences
from aspect_jax.trees.escapes import convert_backslash_escapes, unescape_token
from aspect_jax.trees.rooted import NO_PARENT, RootedTree

_BRACKET_TOKEN = re.compile(r"[()]|[^\s()]+", re.ASCII)
_OMITTED_HEAD = -1  # Marks a word that a collapsed dependency parse leaves out.


def parse_rooted_tree(text: str, labeled: bool = True) -> RootedTree:
    """Parses one bracketed tree, and keeps every node. Nodes are numbered in reading order.

    >>> tree = parse_rooted_tree("(MAX 2 9 (MIN 4 7))")
    >>> tree.tokens, tree.parents
    (('MAX', '2', '9', 'MIN', '4', '7'), (-1, 0, 0, 0, 3, 3))

    Args:
        text: The brackets.
        labeled: Whether a word that follows an opening bracket is that node's token, and not its first child.
    """
    texts = [tree_text for _, tree_text in iterate_tree_texts(text.splitlines(keepends=True), "The text")]
    if len(texts) != 1:
        raise InputError(f"The text has {len(texts)} trees; expected one.")
    return _parse_balanced_brackets(texts[0], labeled)


def read_brackets(path: str | Path, labeled: bool = True) -> list[RootedTree]:
    """Reads every tree of a UTF-8 file, as `parse_rooted_tree` does."""
    trees = iterate_tree_texts(read_lines(path), str(path))
    return [_parse_balanced_brackets(text, labeled) for _, text in trees]


def read_conllu(path: str | Path) -> list[RootedTree]:
    """Reads the basic dependency tree of each sentence, with its word forms and relations.

    A multiword token is represented by its words. Empty nodes belong only to the enhanced graph, which is
    not a tree, so they are left out.
    """
    trees = []
    for sentence in iterate_conllu_sentences(read_lines(path), str(path)):
        with report_location(f"{path}, line {sentence.line_number}"):
            trees.append(RootedTree.from_heads(sentence.heads, sentence.words, sentence.relations))
    return trees


def read_parents(path: str | Path, tokens_path: str | Path | None = None) -> list[RootedTree]:
    """Reads a file with one tree per line: one-based parents, with 0 at the root and -1 for an omitted word.

    Args:
        path: A `.parents` or `.cparents` file. The first nodes of a constituency tree are its words. It is
            renumbered in preorder, so that siblings are in order.
        tokens_path: The matching `.toks` file. A line with more parents than tokens is a constituency tree.
            Without it, only a file with the suffix `.cparents` has constituency trees.
    """
    parent_lines = read_lines(path)
    token_lines = read_lines(tokens_path) if tokens_path else [""] * len(parent_lines)
    if len(token_lines) != len(parent_lines):
        raise InputError(f"{path} has {len(parent_lines)} lines, but {tokens_path} has {len(token_lines)}.")
    trees = []
    for line_number, (parent_line, token_line) in enumerate(zip(parent_lines, token_lines, strict=True), 1):
        with report_location(f"{path}, line {line_number}"):
            tokens = list(map(unescape_token, re.findall(r"\S+", token_line, re.ASCII)))
            heads = list(map(int, parent_line.split()))
            tree = _create_tree(heads, tokens)
            is_constituency = len(tokens) < len(heads) if tokens_path else Path(path).suffix == ".cparents"
            if is_constituency and tokens_path:
                _check_leaves_are_words(tree)
            trees.append(_renumber_in_preorder(tree) if is_constituency else tree)
    return trees


def read_lines(path: str | Path) -> list[str]:
    """Returns the lines of a UTF-8 file, with their line endings and without trailing blank lines."""
    try:
        with report_location(str(path)), Path(path).expanduser().open(encoding="utf-8-sig") as file:
            lines = list(file)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


@contextmanager
def report_location(location: str) -> Iterator[None]:
    """Converts a `ValueError` to an `InputError` whose message starts with `location`."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{location}: {error}") from None


def _parse_balanced_brackets(text: str, labeled: bool) -> RootedTree:
    parents: list[int] = []
    tokens: list[str | None] = []
    open_nodes, is_label = [NO_PARENT], False
    for token in _BRACKET_TOKEN.findall(convert_backslash_escapes(text)):
        if token == ")":
            open_nodes.pop()
        elif token == "(":
            parents.append(open_nodes[-1])
            open_nodes.append(len(tokens))
            tokens.append(None)
        elif is_label:
            tokens[-1] = unescape_token(token)
        else:
            parents.append(open_nodes[-1])
            tokens.append(unescape_token(token))
        is_label = labeled and token == "("
    return RootedTree(tuple(parents), tuple(tokens))


def _create_tree(heads: Sequence[int], words: Sequence[str]) -> RootedTree:
    if len(words) > len(heads):
        raise InputError(f"the tree has {len(heads)} parents for {len(words)} tokens.")
    tokens = [*words, *[None] * (len(heads) - len(words))]
    kept_nodes = [node for node, head in enumerate(heads) if head != _OMITTED_HEAD]
    new_heads = {node + 1: head for head, node in enumerate(kept_nodes, 1)} | {0: 0}
    if missing_heads := {heads[node] for node in kept_nodes} - new_heads.keys():
        raise InputError(f"the parent {min(missing_heads)} is out of range, or is an omitted word.")
    return RootedTree.from_heads(
        [new_heads[heads[node]] for node in kept_nodes], [tokens[i] for i in kept_nodes]
    )


def _check_leaves_are_words(tree: RootedTree) -> None:
    if any(
        (token is None) != bool(nodes) for token, nodes in zip(tree.tokens, tree.get_children(), strict=True)
    ):
        raise InputError(
            f"the tree has {len(tree)} nodes for {len(tree) - tree.tokens.count(None)} tokens; "
            "expected a token for every node, or for exactly the leaves."
        )


def _renumber_in_preorder(tree: RootedTree) -> RootedTree:
    children: list[list[int]] = [[] for _ in tree.parents]
    is_linked = {tree.root}
    for node in range(len(tree)):  # Climbing from each word in turn orders siblings by their first word.
        while node not in is_linked:
            is_linked.add(node)
            children[tree.parents[node]].append(node)
            node = tree.parents[node]
    return RootedTree.from_root(tree.root, children.__getitem__, tree.tokens.__getitem__)
