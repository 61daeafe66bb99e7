import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aspect_jax.errors import InputError
from aspect_jax.trees.binarize import binarize_dependency_parse, build_balanced_children
from aspect_jax.trees.tree import Tree


@pytest.mark.parametrize("leaf_count", [1, 2, 3, 4, 5, 7, 8, 9, 22, 39])
def test_build_balanced_children_splits_at_midpoints(leaf_count):
    tree = Tree(("w",) * leaf_count, *build_balanced_children(leaf_count))
    spans = tree.get_spans()
    assert spans[-1] == (0, leaf_count)
    assert [spans[left][1] for left in tree.left] == [sum(span) // 2 for span in spans[leaf_count:]]


def test_binarize_dependency_parse_merges_right_dependents_first():
    tree = binarize_dependency_parse(["the", "soup", "was", "cold", "."], [1, 2, 2, 2, 2])
    assert set(tree.get_spans()[5:]) == {(0, 2), (2, 4), (2, 5), (0, 5)}


def test_binarize_dependency_parse_balances_sentences():
    assert set(binarize_dependency_parse("abcd", [0, 1, 2, 3]).get_spans()[4:]) == {(0, 2), (2, 4), (0, 4)}


def test_binarize_dependency_parse_accepts_numpy_heads():
    assert binarize_dependency_parse("abc", np.array([1, 1, 1])) == Tree(("a", "b", "c"), (1, 0), (2, 3))


@pytest.mark.parametrize(
    ("words", "heads", "reason"),
    [
        pytest.param("abc", [1, 1], "len(heads) is 2, but len(words) is 3", id="too-short"),
        pytest.param("ab", [1, 1, 1], "len(heads) is 3, but len(words) is 2", id="too-long"),
        pytest.param("abc", [1, -1, 1], "heads[1] is -1; expected an integer from 0 to 2", id="negative"),
        pytest.param(
            "abc", [3, 3, 0], "heads[0] is 3; expected an integer from 0 to 2", id="one-based-range"
        ),
        pytest.param("ab", [1.0, 1], "heads[0] is 1.0; expected an integer from 0 to 1", id="float"),
        pytest.param("ab", [1, "1"], "heads[1] is '1'; expected an integer from 0 to 1", id="string"),
        pytest.param("abcd", [0, 2, 3, 2], "heads[2] is 3, which is part of a cycle", id="cycle"),
        pytest.param(
            "abc", [1, 2, 0], "heads[0] is 1, which is part of a cycle, and heads has no root", id="no-root"
        ),
        pytest.param("abcd", [2, 3, 0, 3], "heads[0] is 2, which is part of a cycle", id="one-based-cycle"),
        pytest.param("", [], "heads is empty, so it has no root", id="empty"),
    ],
)
def test_binarize_dependency_parse_rejects_invalid_heads(words, heads, reason):
    with pytest.raises(InputError) as error:
        binarize_dependency_parse(words, heads)
    assert str(error.value).startswith(f"Invalid dependency parse: {reason}. heads[i] must be the zero-based")


@st.composite
def draw_heads(draw):
    """Draws the heads of a dependency forest, which may be non-projective."""
    order = draw(st.permutations(range(draw(st.integers(1, 12)))))
    heads = {index: order[draw(st.integers(0, rank))] for rank, index in enumerate(order)}
    return [heads[index] for index in sorted(heads)]


@settings(derandomize=True, database=None, deadline=None)
@given(draw_heads())
def test_binarize_dependency_parse_preserves_word_order(heads):
    tree = binarize_dependency_parse(["w"] * len(heads), heads)
    spans = tree.get_spans()
    assert sorted(tree.left + tree.right) == list(range(2 * len(heads) - 2))
    assert all(spans[left][1] == spans[right][0] for left, right in zip(tree.left, tree.right, strict=True))
