import pytest

from aspect_jax import RootedTree, parse_rooted_tree
from aspect_jax.data.rooted import listops
from aspect_jax.data.rooted.corpus import load_rooted_splits
from aspect_jax.data.rooted.sick import read_split
from aspect_jax.errors import InputError


def to_preorder(tree):
    return RootedTree.from_root(tree.root, tree.get_children().__getitem__, tree.tokens.__getitem__)


@pytest.mark.parametrize(
    ("text", "expected"), [("[MED 1 2 8 9 ]", 5), ("[MED 3 4 ]", 3), ("[SM 9 [MIN 8 7 ] [MAX 0 1 ] ]", 7)]
)
def test_evaluate_expression(text, expected):
    assert listops.evaluate_expression(tuple(text.split())) == expected


@pytest.mark.parametrize(
    ("tree_kind", "expected"),
    [("dependency", "([MAX 2 ([MIN 4 7))"), ("constituency", "((([MAX 2) ((([MIN 4) 7) ])) ])")],
)
def test_listops_tree(tree_kind, expected):
    (tree,), _ = listops.create_example(("[MAX", "2", "[MIN", "4", "7", "]", "]"), "4", tree_kind)
    assert to_preorder(tree) == parse_rooted_tree(expected, labeled=tree_kind == "dependency")


def test_generated_expressions_exclude_test_and_dev(tmp_path):
    """There are only 400 expressions of four tokens, so random ones would overlap."""
    (tmp_path / "test_d20s.tsv").write_text(
        "".join(f"9\t( ( ( [MAX 9 ) {digit} ) ] )\n" for digit in range(10))
    )
    splits = load_rooted_splits(tmp_path, "classification", "dependency", 350, 4)
    assert list(map(len, splits)) == [350, 35, 10]
    assert len({example.trees for split in splits for example in split}) == 395


def test_malformed_expression_is_rejected_by_line(tmp_path):
    (path := tmp_path / "a.tsv").write_text("1\t[MAX 1 0 ]\n1\t[MAX 1\n")
    with pytest.raises(InputError, match="line 2"):
        listops.read_expressions(path)


def test_listops_grammar_matches_the_corpus(corpora):
    path = corpora / "listops/test_d20s.tsv"
    items = listops.read_expressions(path)
    assert all(str(listops.evaluate_expression(expression)) == label for expression, label in items)
    for item, line in zip(items[:50], path.read_text().splitlines(), strict=False):
        (tree,), _ = listops.create_example(*item, "constituency")
        assert to_preorder(tree) == parse_rooted_tree(line.partition("\t")[2], labeled=False)


def test_sick_entailment_labels_align_with_pairs(corpora):
    trees, label = read_split(corpora / "sick/dev", "classification", "dependency")[0]
    assert ("no" in trees[1].tokens, label) == (True, "contradiction")
