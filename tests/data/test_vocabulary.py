import pickle

import pytest

from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.trees.clauses import build_clause_tree

TREES = [build_clause_tree("flat BEER good stale flat")]
EXPECTED_ENCODING = ([2, 0, 1, 3, 2], ["flat", "stale"])


@pytest.fixture
def vocabulary():
    return Vocabulary.fit([build_clause_tree("Good beer")])


def test_fit_normalizes_and_sorts_words(vocabulary):
    assert vocabulary.words == ["beer", "good"]


def test_encode_appends_indices_for_unknown_tokens(vocabulary):
    indices, unknown_tokens = vocabulary.encode(TREES)
    assert (indices.tolist(), unknown_tokens) == EXPECTED_ENCODING


def test_vocabulary_can_be_pickled_after_use(vocabulary):
    vocabulary.encode(TREES)
    indices, unknown_tokens = pickle.loads(pickle.dumps(vocabulary)).encode(TREES)
    assert (indices.tolist(), unknown_tokens) == EXPECTED_ENCODING
