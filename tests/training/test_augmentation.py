import re
from collections import defaultdict

import pytest

from aspect_jax.data.examples import Example, Label
from aspect_jax.data.tasks import NEGATIVE, fit_task
from aspect_jax.training.augmentation import Augmenter
from aspect_jax.training.lexicon import read_adjectives
from aspect_jax.training.off_topic import select_off_topic_sentences
from aspect_jax.trees.clauses import build_clause_tree

NEGATIVE_ADJECTIVES = read_adjectives()[NEGATIVE]
LABELS = {
    "The soup was very tasty.": [("food", "5")],
    "The bread is stale!": [("food", "1")],
    "Rude waiter.": [("service", "2")],
    "The host was not slow.": [("service", "4")],
    "We went on Monday.": [("other", "3")],
    "Nice soup but a slow host.": [("food", "4"), ("service", "2")],
}


RATED_ADJECTIVES = {f"Visit {index}: {word}.": word for index in range(20) for word in ("lovely", "awful")}
STAR_LABELS = LABELS | {
    text: [("other", "5" if word == "lovely" else "1")] for text, word in RATED_ADJECTIVES.items()
}


def create_augmenter(
    task_name,
    joined_ratio,
    negated_ratio,
    off_topic_ratio=0,
    labels_by_text=LABELS,
    lexicon_count=0,
    **counts,
):
    examples = [Example(text, tuple(map(Label._make, labels))) for text, labels in labels_by_text.items()]
    trees = list(map(build_clause_tree, labels_by_text))
    return Augmenter(
        fit_task(task_name, examples),
        examples,
        trees,
        joined_ratio=joined_ratio,
        negated_ratio=negated_ratio,
        off_topic_ratio=off_topic_ratio,
        lexicon_count=lexicon_count,
        **counts,
    )


def test_negated_sentence_gets_mildest_opposite_rating():
    examples = create_augmenter("multi", 0, 20).generate(0, 1)
    assert len(examples) == 40
    assert {
        (*re.findall("soup|tasty|bread|stale", example.text), *example.labels) for example in examples
    } == {
        ("soup", "tasty", ("food", "2")),
        ("bread", "stale", ("food", "4")),
    }
    assert not any(re.fullmatch(r"The \w+ \w+ \w+\.", example.text) for example in examples)


def test_joined_sentence_has_labels_of_both_clauses():
    examples = create_augmenter("multi", 40, 0).generate(0, 1)
    for example in examples:
        sources = [labels[0] for text, labels in LABELS.items() if text[:-1].lower() in example.text.lower()]
        # Of two ratings for one aspect, the complaint counts.
        assert dict(example.labels) == dict(sorted(sources, reverse=True))
    assert {len(example.labels) for example in examples} == {1, 2}
    # The training set never pairs the catch-all aspect with another.
    assert sum("Monday" in example.text for example in examples) < 0.15 * len(examples)


def test_opposite_ratings_of_one_aspect_are_mixed_if_task_has_that_rating():
    ratings = {"Tasty soup.": "positive", "Stale bread.": "negative", "Good but cold rice.": "mixed"}
    labels = {text: [("food", rating)] for text, rating in ratings.items()} | {"Hi.": [("other", "positive")]}
    examples = create_augmenter("multi", 20, 0, labels_by_text=labels).generate(0, 1)
    assert {example.labels for example in examples if "soup" in example.text and "bread" in example.text} == {
        (("food", "mixed"),)
    }


def test_examples_depend_on_seed_and_epoch():
    augmenter = create_augmenter("multi", 2, 2)
    assert augmenter.generate(0, 1) == augmenter.generate(0, 1)
    assert augmenter.generate(0, 2) != augmenter.generate(0, 1) != augmenter.generate(1, 1)


@pytest.mark.parametrize(("task_name", "expected_count"), [("aspect", 0), ("rating", 2), ("pair", 2)])
def test_single_label_tasks_get_only_negated_sentences(task_name, expected_count):
    assert len(create_augmenter(task_name, 1, 1, 1).generate(0, 1)) == expected_count


def test_off_topic_sentences_have_no_labels():
    assert [example.labels for example in create_augmenter("multi", 0, 0, 0.5).generate(0, 1)] == [()] * 3


def test_off_topic_sentences_exclude_topic_of_training_set():
    selected = select_off_topic_sentences([build_clause_tree("The lawnmower is sturdy.")] * 2)
    assert set(select_off_topic_sentences([])) - set(selected) == {"My lawnmower is useless."}


def test_lexicon_sentence_has_polarity_of_its_adjective():
    examples = create_augmenter("multi", 0, 0, 0, STAR_LABELS, 3000).generate_rated(0, 1)
    ratings = defaultdict(set)
    for text, labels, *_ in examples:
        if match := re.fullmatch(r"The (?:soup|food|service) was( not)?(?: very)? (\w+)\.", text):
            ratings[bool(match[1]), match[2] in NEGATIVE_ADJECTIVES].add(labels[0].rating)
    assert "dreary" in NEGATIVE_ADJECTIVES
    assert ratings == {
        (False, False): {"4", "5"},
        (True, True): {"4", "5"},
        (False, True): {"1", "2"},
        (True, False): {"1", "2"},
    }
    assert all(example.labels[0].aspect == "food" for example in examples if "The soup" in example.text)
    assert {len(example.labels) for example in examples} == {1, 2}


@pytest.mark.parametrize(("task_name", "label_count"), [("aspect", 0), ("rating", 9), ("pair", 9)])
def test_lexicon_sentences_of_single_label_task_have_one_label(task_name, label_count):
    examples = create_augmenter(task_name, 0, 0, 0, STAR_LABELS, 9).generate_rated(0, 1)
    assert sum(len(example.labels) for example in examples) == label_count


def test_statements_get_ratings_of_their_polarity():
    labels = {text: [("food", text)] for text in ("negative", "conflict", "neutral", "positive")}
    examples = create_augmenter("multi", 0, 0, 0, labels, statement_count=10_000).generate_rated(0, 1)
    ratings = {example.text: example.labels[0].rating for example in examples}
    assert len(ratings) == len(examples)
    assert set(ratings.values()) == {"negative", "neutral", "positive"}
    texts = ("Never again.", "I bought this in March.", "Worth the wait.")
    assert list(map(ratings.get, texts)) == ["negative", "neutral", "positive"]


def test_low_price_is_praise_and_high_price_is_complaint():
    labels = STAR_LABELS | {
        "Cheap.": [("price", "5")],
        "Nice soup, low cost.": [("food", "4"), ("price", "4")],
    }
    examples = create_augmenter("multi", 200, 0, labels_by_text=labels, lexicon_count=1).generate(0, 1)
    assert {
        (match[1], dict(example.labels)["price"])
        for example in examples
        if len(example.labels) == 2 and (match := re.search("(?:was|are) (low|high)", example.text))
    } == {("low", "4"), ("high", "2")}


@pytest.mark.parametrize(
    ("get_rating", "expected_count"),
    [(lambda text: "lovely" in text, 9), (lambda text: "awful" in text, 0), (lambda text: "1" in text, 0)],
    ids=["praise", "complaint", "unrelated"],
)
def test_lexicon_is_used_only_if_higher_rating_means_praise(get_rating, expected_count):
    labels = {text: [(None, str(int(get_rating(text))))] for text in RATED_ADJECTIVES}
    assert len(create_augmenter("rating", 0, 0, 0, labels, 9).generate_rated(0, 1)) == expected_count
