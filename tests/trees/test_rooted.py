import ast

import jax
import numpy as np
import pytest

from aspect_jax import InputError, RootedTree, parse_tree


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ([], "at least one node"),
        ([-1, 2, 1], "node 1 is part of a cycle"),
        ([-1, 1], "node 1 is part of a cycle"),
        ([1, 0], "cycle, and no node has the root's parent, -1"),
        ([-1, 0, -1], "nodes 0 and 2 are both roots"),
        ([-1, 2], "node 1 has the parent 2, which is out of range; expected an integer from 0 to 1"),
        ([-1, -2], "node 1 has the parent -2"),
        ([-1, 0.5], "node 1 has the parent 0.5"),
        ([3, 3, 0], "use RootedTree.from_heads"),
        ("-1 0", "expected a value for each node"),
        (np.array(3), "expected a value for each node"),
    ],
)
def test_invalid_parents_are_rejected(parents, message):
    with pytest.raises(InputError, match=message):
        RootedTree(parents)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[0, 3]], "node 2 has the parent 3.*from 1 to 2, or 0 for the root"),
        ([[0, 0]], "nodes 1 and 2 are both roots"),
        ([[0, 1], "ab"], "tokens is 'ab'"),
        ([[0, 1], ["a"]], "tokens has length 1; expected 2"),
        ([[0, 1], None, ["a", "b", "c"]], "edge_labels has length 3; expected 2"),
    ],
)
def test_from_heads_rejects_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        RootedTree.from_heads(*arguments)


@pytest.mark.parametrize("convert", [iter, np.array, np.uint8, lambda x: list(np.uint8(x)), jax.numpy.array])
def test_from_heads_accepts_arrays(convert):
    tree = RootedTree.from_heads(convert([2, 0, 2]), convert([7, 8, 9]))
    assert {tree} == {RootedTree([1, -1, 1], [7, 8, 9], [None] * 3)}


def test_tokens_may_be_feature_vectors():
    np.testing.assert_array_equal(np.stack(RootedTree([-1, 0], np.eye(2)).tokens), np.eye(2))


def test_from_binary_numbers_nodes_in_preorder():
    expected = RootedTree([-1, 0, 1, 1, 0], [None, None, "a", "b", "c"])
    assert RootedTree.from_binary(parse_tree("((a b) c)", labeled=False)) == expected


def test_from_root_repeats_shared_nodes():
    """CPython uses one `Load` object for both names."""
    tree = RootedTree.from_root(ast.parse("a + b", mode="eval").body, ast.iter_child_nodes, type)
    assert tree == RootedTree(
        [-1, 0, 1, 0, 0, 4], [ast.BinOp, ast.Name, ast.Load, ast.Add, ast.Name, ast.Load]
    )


def test_from_root_exceeds_recursion_limit():
    tree = RootedTree.from_root(0, lambda node: [node + 1] if node < 4999 else [], str)
    assert tree.parents == tuple(range(-1, 4999))


@pytest.mark.parametrize(("convert", "message"), [(list, "its own descendant"), (np.array, "has a cycle")])
def test_from_root_rejects_cycle(convert, message):
    with pytest.raises(InputError, match=message):
        RootedTree.from_root(0, [convert([1]), convert([0])].__getitem__, str)


def test_from_spacy_accepts_one_sentence_or_phrase():
    spacy = pytest.importorskip("spacy")
    words, relations = ["Go", "we", "ate", "hot", "soup"], ["ROOT", "nsubj", "ROOT", "amod", "dobj"]
    doc = spacy.tokens.Doc(spacy.vocab.Vocab(), words, heads=[0, 2, 2, 4, 2], deps=relations)
    assert list(map(RootedTree.from_spacy, doc.sents)) == [
        RootedTree([-1], words[:1], relations[:1]),
        RootedTree([1, -1, 3, 1], words[1:], relations[1:]),
    ]
    assert RootedTree.from_spacy(doc[3:]).parents == (1, -1)
    assert RootedTree.from_spacy(doc[3:4]).parents == (-1,)
    with pytest.raises(InputError, match=r"2 roots.*doc\.sents"):
        RootedTree.from_spacy(doc)
