import pytest

from aspect_jax.errors import InputError
from aspect_jax.trees.clauses import build_balanced_tree, build_clause_tree


def format_brackets(tree):
    nodes = list(tree.words)
    for left, right in zip(tree.left, tree.right, strict=True):
        nodes.append(f"[{nodes[left]} {nodes[right]}]")
    return nodes[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Superb", "Superb"),
        ("But why", "[But why]"),
        ("Dark, rich and smooth", "[[Dark ,] [rich [and smooth]]]"),
        ("Cold, thin but very cheap", "[[[Cold ,] thin] [but [very cheap]]]"),
        ("Ok. Nice but far too dear", "[[Ok .] [Nice [[but far] [too dear]]]]"),
        ("(Bad.) Go home", "[[[( Bad] [. )]] [Go home]]"),
        ("好，太贵了", "[[好 ，] [太 [贵 了]]]"),
    ],
)
def test_build_clause_tree_splits_by_boundary_level(text, expected):
    assert format_brackets(build_clause_tree(text)) == expected


def test_build_balanced_tree_ignores_clauses():
    assert format_brackets(build_balanced_tree("Nice but too dear")) == "[[Nice but] [too dear]]"


def test_build_clause_tree_has_logarithmic_height():
    tree = build_clause_tree("Good, but not great. " * 1000)
    heights = [0] * len(tree.words)
    for left, right in zip(tree.left, tree.right, strict=True):
        heights.append(1 + max(heights[left], heights[right]))
    assert (tree.get_spans()[-1], heights[-1]) == ((0, 6000), 13)


def test_build_clause_tree_rejects_text_without_words():
    with pytest.raises(InputError, match="no words"):
        build_clause_tree(" \u200b")
