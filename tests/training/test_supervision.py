from aspect_jax.data.examples import Example, Label
from aspect_jax.data.tasks import Task
from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.training.supervision import add_raw_copies, build_training_set
from aspect_jax.trees.brackets import parse_tree
from aspect_jax.trees.builders import create_tree_builder
from aspect_jax.trees.tree import Tree


def test_add_raw_copies_keeps_labels_of_shared_phrases():
    tree = parse_tree("(3 (2 it) (3 (2 is) (4 (1 not) (0 bad))))")
    examples = [Example("it is not bad", (Label(None, "3"),), tree), Example("raw", ())]
    *originals, copy = add_raw_copies(examples, create_tree_builder("balanced"))
    assert (originals, copy.labels) == (examples, examples[0].labels)
    assert copy.tree.labels[:4] == (2, 2, 1, 0)
    internal_labels = dict(zip(copy.tree.get_spans()[4:], copy.tree.labels[4:], strict=True))
    assert internal_labels == {(0, 2): -1, (2, 4): 4, (0, 4): 3}


def test_add_raw_copies_ignores_discontinuous_phrases():
    tree = Tree(("a", "b", "c"), left=(0, 3), right=(2, 1), labels=(0, 1, 2, 3, 4))  # ((a c) b)
    _, copy = add_raw_copies([Example("a b c", (), tree)], create_tree_builder("balanced"))
    assert copy.tree.labels == (0, 1, 2, -1, -1)


def test_build_training_set_replicate_labels_top_log2_layers():
    trees = [parse_tree("( a ( b ( c d ) ) )"), parse_tree("( a b )")]  # Four layers, and two.
    examples = [
        Example("", (Label(None, rating),), tree) for rating, tree in zip(("good", "bad"), trees, strict=True)
    ]
    task = Task("rating", (), ("bad", "good"))
    data = build_training_set(task, examples, trees, Vocabulary.fit(trees), "replicate")
    assert data.targets[:, 0].tolist() == [1, -1, -1, -1, -1, 1, 1, -1, -1, 0]
