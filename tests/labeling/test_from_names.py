"""The model-made labels. The tiny transformer is random, so only the example words themselves can match."""

from types import SimpleNamespace

import numpy as np
import pytest

from aspect_jax.contextual.pretrained import load_transformer
from aspect_jax.errors import InputError
from aspect_jax.labeling import aspect_matching, clause_rating, self_training
from aspect_jax.labeling.aspect_names import parse_aspects
from aspect_jax.labeling.from_names import create_weak_examples
from aspect_jax.labeling.unlabeled import Review, sample_sentences

LOG_ODDS = {"great": 8, "awful": -8, "slow": -2.5}
CLASSIFIER = SimpleNamespace(
    compute_log_odds=lambda clauses: np.array(
        [sum(LOG_ODDS.get(word, 0) for word in words) for words in clauses]
    )
)

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


@pytest.fixture
def create_labels(transformer_directory, monkeypatch):
    monkeypatch.setattr(self_training, "_KEPT_SHARE", 1.0)

    def create(reviews, aspects, min_neutral_probability=1):
        monkeypatch.setattr(clause_rating, "_MIN_NEUTRAL_PROBABILITY", min_neutral_probability)
        examples = create_weak_examples(
            reviews, parse_aspects(aspects), load_transformer(transformer_directory), CLASSIFIER
        )
        return [dict(example.labels) for example in examples]

    return create


def test_each_aspect_gets_polarity_of_its_clause(create_labels):
    texts = [
        "Soup was great but the host was awful",
        "Although host was great, soup was awful",
        "It was great",
    ]
    assert create_labels(list(map(Review, texts)), ["food=soup", "service=host", "other"]) == [
        {"food": "positive", "service": "negative"},
        {"food": "negative", "service": "positive"},
        {"other": "positive"},
    ]


def test_example_word_matches_however_dissimilar_the_other_examples_are(create_labels):
    reviews = list(map(Review, ["great soups", "awful front desk"]))
    labels = create_labels(
        reviews, [f"food=soup,{','.join('abcdefghijklmnopqrstuvwxyz')}", "staff=front desk"]
    )
    assert (labels[0]["food"], labels[1]["staff"]) == ("positive", "negative")


def test_factual_clause_is_neutral_unless_sentiment_model_is_certain(create_labels):
    reviews = list(map(Review, ["We had soup", "awful soup", "the host"]))
    labels = create_labels(reviews, ["soup"], min_neutral_probability=0)
    assert labels[:2] == [{"soup": "neutral"}, {"soup": "negative"}]


@pytest.mark.parametrize(("good", "bad"), [("5", "1"), ("1", "5"), ("recommended", "not recommended")])
def test_stars_on_any_scale_decide_unclear_clause(create_labels, good, bad):
    reviews = [Review("slow soup", good), Review("slow soup", bad), Review("slow soup")]
    reviews += [Review("great soup", good), Review("awful soup", bad), Review("the host")] * 10
    assert [labels["soup"] for labels in create_labels(reviews, ["soup"])[:3]] == [
        "positive",
        "negative",
        "negative",
    ]


@pytest.mark.parametrize("aspects", [[], ["=bed"], ["room,staff"], {"": []}])
def test_invalid_aspect_is_rejected(aspects):
    with pytest.raises(InputError, match="`aspects`"):
        parse_aspects(aspects)


def test_sample_of_large_file_does_not_favor_short_reviews():
    reviews = [Review(f"Short {index}.") for index in range(2000)]
    reviews += [Review(" ".join(f"Long {index} part {part}." for part in range(9))) for index in range(2000)]
    short_count = sum(text.startswith("Short") for text, _ in sample_sentences(reviews, 200, seed=0))
    assert 10 <= short_count <= 30  # A tenth of all sentences.


@pytest.mark.parametrize(("name", "is_catch_all"), [("misc.", True), ("others", True), ("misconduct", False)])
def test_only_catch_all_name_gets_unmatched_sentences(name, is_catch_all):
    assert bool(aspect_matching._CATCH_ALL_NAME.search(name)) == is_catch_all


def test_sample_is_distinct_sentences_in_any_row_order():
    reviews = [Review(f"Nice stay. Room {index} was cold.", str(index)) for index in range(50)]
    sample = sample_sentences(reviews, 20, seed=0)
    assert sample == sample_sentences(reversed(reviews), 20, seed=0) != sample_sentences(reviews, 20, seed=1)
    assert len({text for text, _ in sample}) == 20
    assert all(text in ("Nice stay.", f"Room {stars} was cold.") for text, stars in sample)
