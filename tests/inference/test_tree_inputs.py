"""Trees that callers construct themselves, through every Python interface."""

import numpy as np
import pytest

from aspect_jax import AspectClassifier, InputError, Tree, parse_tree
from aspect_jax.config import changed, default_config
from aspect_jax.data.examples import Example, Label, Splits
from aspect_jax.training.loop import train

WORDS = ("great", "soup", "host")
MALFORMED_TREES = {
    "no_words": Tree((), (), ()),
    "too_few_nodes": Tree(WORDS, (0,), (1,)),
    "too_many_nodes": Tree(WORDS[:2], (0, 2), (1, 1)),
    "unequal_lengths": Tree(WORDS, (0, 3), (1,)),
    "shared_child": Tree(WORDS, (0, 0), (1, 3)),
    "cycle": Tree(WORDS, (4, 3), (1, 2)),
    "child_out_of_range": Tree(WORDS, (0, 3), (1, 9)),
    "negative_child": Tree(WORDS, (0, 3), (1, -1)),
    "huge_child": Tree(WORDS, (0, 3), (1, 2**40)),
    "float_child": Tree(WORDS, (0, 3), (1, 2.5)),
    "nested_child": Tree(WORDS, (0, (0, 1)), (1, 2)),
    "scalar_children": Tree(WORDS[:2], 0, 1),
    "none_children": Tree(WORDS[:1], None, None),
    "none_words": Tree(None, (), ()),
    "integer_words": Tree((7, 8), (0,), (1,)),
    "too_few_labels": Tree(WORDS, (0, 3), (1, 2), (1,)),
    "scalar_labels": Tree(WORDS, (0, 3), (1, 2), 1),
}
EXAMPLES = [Example(word, (Label(None, word),)) for word in ("good", "bad")]
ERROR_PATTERN = "Invalid tree|no words"

pytestmark = pytest.mark.usefixtures("strict_numerics")


@pytest.fixture(params=MALFORMED_TREES)
def malformed_tree(request, monkeypatch):
    monkeypatch.setattr("aspect_jax.training.loop.Run", lambda *_: pytest.fail("Training started."))
    monkeypatch.setattr("aspect_jax.training.loop.check_training_config", lambda _: None)  # Saves a trace.
    return MALFORMED_TREES[request.param]


@pytest.fixture(scope="module")
def classifiers(model_directory):
    """A classifier, and one whose tree function returns the tree that a text names."""
    return AspectClassifier.load(model_directory), AspectClassifier.load(model_directory, MALFORMED_TREES.get)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "node_vectors", "explain"])
@pytest.mark.parametrize("name", MALFORMED_TREES)
def test_prediction_rejects_malformed_tree(classifiers, method, name):
    for classifier, text in zip(classifiers, (MALFORMED_TREES[name], name), strict=True):
        with pytest.raises(InputError, match=ERROR_PATTERN):
            getattr(classifier, method)(text if method == "explain" else [text])


def test_fit_rejects_malformed_tree(malformed_tree):
    with pytest.raises(InputError, match=ERROR_PATTERN):
        AspectClassifier("none").fit(["good", "bad", malformed_tree], ["good", "bad", "bad"])
    with pytest.raises(InputError, match=ERROR_PATTERN):
        AspectClassifier("none", trees=lambda text: malformed_tree).fit(["good", "bad"], ["good", "bad"])


def test_train_rejects_malformed_tree_before_first_epoch(malformed_tree):
    splits, config = Splits(EXAMPLES, [], []), changed(default_config(), {"data.raw_copies": True})
    examples = [*EXAMPLES, EXAMPLES[0]._replace(tree=malformed_tree)]
    for split in Splits._fields:
        with pytest.raises(InputError, match=ERROR_PATTERN):
            train(config, splits=splits._replace(**{split: examples}))


@pytest.mark.parametrize(
    ("tree", "brackets"),
    [
        (Tree(WORDS, (0, 3), (2, 1)), "( ( great host ) soup )"),
        (Tree(WORDS, (1, 2), (0, 3)), "( host ( soup great ) )"),
        (Tree(list(WORDS), np.array([0, 3]), np.array([1, 2])), "( ( great soup ) host )"),
    ],
    ids=["discontinuous", "reversed", "list_and_arrays"],
)
def test_phrases_follow_leaf_order_of_tree(classifiers, tree, brackets):
    classifier, expected = classifiers[0], parse_tree(brackets)
    (phrases, vectors), (expected_phrases, expected_vectors) = classifier.node_vectors([tree, expected])
    assert phrases == expected_phrases
    np.testing.assert_allclose(vectors, expected_vectors, atol=1e-6)
    np.testing.assert_allclose(*classifier.predict_proba([tree, expected]), atol=1e-6)
    assert classifier.explain(tree).text() == classifier.explain(expected).text()
    assert classifier.explain(tree).svg() == classifier.explain(expected).svg()
