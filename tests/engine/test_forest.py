import contextlib
from itertools import product

import numpy as np
import pytest

from aspect_jax import InputError, Tree, parse_tree
from aspect_jax.engine.forest import pack_trees
from aspect_jax.trees.validation import validate_tree

VALID_TREE = parse_tree("( ( a b ) c )")
WORDS = ("a", "b", "c")


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (Tree((), (), ()), "at least one word"),
        (Tree(WORDS, (0,), (1,)), "left has length 1; expected 2 for 3 words"),
        (Tree(WORDS, (0, 3), (1, 2, 2)), "right has length 3"),
        (Tree(WORDS, (0, 3), (1, 2), labels=(1, 1)), "labels has length 2; expected 5"),
        (Tree(WORDS, (0, 3), (1, 1)), "node 1 is a child twice, of nodes 3 and 4"),
        (Tree(WORDS, (4, 3), (1, 2)), "node 3 has the child 4; expected an integer from 0 to 2"),
        (Tree(WORDS, (0, 3), (1, 2**40)), "node 4 has the child 1099511627776"),
        (Tree(WORDS, (0, 3), (1, -1)), "node 4 has the child -1"),
        (Tree(WORDS, (0.5, 3), (1, 2)), "node 3 has the child 0.5"),
        (Tree(WORDS, None, (1, 2)), "left is None; expected a tuple of integers"),
        ("( a b )", "Expected a Tree, got '.* parse_tree"),
    ],
)
def test_pack_trees_names_defect(tree, message):
    with pytest.raises(InputError, match=message):
        pack_trees([VALID_TREE, tree, VALID_TREE])


def test_pack_trees_accepts_same_trees_as_validate_tree():
    accepted = {pack_trees: [], validate_tree: []}
    for children in product(range(-1, 6), repeat=4):
        tree = Tree(WORDS, children[:2], children[2:])
        for function, argument in ((pack_trees, [VALID_TREE, tree, VALID_TREE]), (validate_tree, tree)):
            with contextlib.suppress(InputError):
                function(argument)
                accepted[function].append(tree)
    assert accepted[pack_trees] == accepted[validate_tree]
    assert len(accepted[pack_trees]) == 12  # Two shapes, times the orders of three leaves.


def test_pack_trees_computes_depths_and_heights():
    packed = pack_trees([parse_tree("(2 a)"), VALID_TREE, Tree(WORDS, np.array([1, 0]), np.array([2, 3]))])
    assert packed.heights.tolist() == [0, 2, 2]
    assert packed.compute_node_depths().tolist() == [0, 2, 2, 1, 1, 0, 1, 2, 2, 1, 0]
