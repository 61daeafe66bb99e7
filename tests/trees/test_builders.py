import sys

import pytest

from aspect_jax.errors import InputError
from aspect_jax.trees.builders import create_tree_builder
from aspect_jax.trees.clauses import build_balanced_tree, build_clause_tree
from aspect_jax.trees.tree import Tree

TEXT = "Nice but far too dear"


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("clause", build_clause_tree(TEXT)),
        ("balanced", build_balanced_tree(TEXT)),
        (build_balanced_tree, build_balanced_tree(TEXT)),
        (lambda text: f"(S (JJ {text[:4]}) (. !))", Tree(("Nice", "!"), (0,), (1,))),
    ],
)
def test_create_tree_builder_returns_one_tree_per_text(spec, expected):
    assert create_tree_builder(spec)([TEXT, TEXT]) == [expected, expected]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("stanford", "Unknown tree builder 'stanford'; expected 'clause'"),
        (len, "returned int"),
        ("spacy", r"aspect_jax\[spacy\]"),
    ],
)
def test_create_tree_builder_invalid_spec_raises(spec, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(InputError, match=message):
        create_tree_builder(spec)([TEXT])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_spacy_builder_parses_pretokenized_text():
    pytest.importorskip("en_core_web_sm")
    (tree,) = create_tree_builder("spacy")(["The old waiter wasn't rude."])
    assert tree.words == ("The", "old", "waiter", "was", "n't", "rude", ".")
    assert {(0, 3), (3, 7)} <= set(tree.get_spans())
