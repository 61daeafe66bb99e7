"""Builds sentences that rate an aspect with a word or an idiom that the training set may lack.

A small sentence encoder places "dreary" near "cheerful", so it learns a polarity only for the words that it
is trained on. adjectives.txt has a paragraph of positive and one of negative words. statements.txt has whole
sentences that fit many kinds of review, and a third paragraph of neutral ones. Both are model-written.
"""

import functools
import random
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from itertools import product

import numpy as np

from aspect_jax.data.examples import Example, Label
from aspect_jax.data.tasks import NEGATIVE, NEUTRAL, POSITIVE, Task
from aspect_jax.training.phrasing import create_sentence, negate_clause
from aspect_jax.trees.tree import Tree

type Subject = tuple[str, str]
"""A lowercase noun phrase and its copula, such as ("the rooms", "were")."""

_MAX_CHECKED_EXAMPLES = 5000
_MIN_CORRELATION = 0.2
_JOINED_SHARE = 0.5
_OPPOSITE_SHARE = 0.75
_FORM_SHARES = {"plain": 0.35, "negated": 0.25, "template": 0.25, "idiom": 0.15}
_MODIFIERS = ("", "", "", "", "very ", "really ", "so ", "quite ", "pretty ", "absolutely ", "rather ")
_IDIOMS = {
    POSITIVE: (
        *("I loved {}", "we enjoyed {}", "I really liked {}", "we appreciated {}", "I adore {}"),
        *("I have no complaints about {}", "we had no problems with {}", "I had no issues with {}"),
        *("I can't fault {}", "I can't complain about {}", "there is nothing wrong with {}"),
        *("{} did not disappoint", "{} never let us down", "{} could not have been better"),
        *("I was not disappointed by {}", "we were impressed by {}", "{} exceeded my expectations"),
        *("I have never seen anything better than {}", "you won't find anything nicer than {}"),
    ),
    NEGATIVE: (
        *("I hated {}", "we disliked {}", "I did not like {}", "we didn't enjoy {}", "I regret {}"),
        *("I have complaints about {}", "we had problems with {}", "I had issues with {}"),
        *("I can't recommend {}", "I did not care for {}", "there is something wrong with {}"),
        *("{} disappointed us", "{} let us down", "{} could have been better"),
        *("I was disappointed by {}", "we were not impressed by {}", "{} did not meet my expectations"),
        *("{} could not have been worse", "I have never seen anything worse than {}"),
    ),
}
# `same` is an adjective with the clause's polarity, and `opposite` one with the other polarity.
_ADJECTIVE_TEMPLATES = (
    *("I found {subject} {same}", "{subject} seemed {same}", "{subject} felt {same}", "{same} {noun}"),
    *("{subject} could not have been more {same}", "I have never seen a more {same} {noun}"),
    *("{subject} {copula} nothing but {same}", "I can't believe how {same} {subject} {copula}"),
    *("there was nothing {opposite} about {subject}", "I did not find {subject} {opposite}"),
    *("none of {subject} {copula} {opposite}", "not once {copula} {subject} {opposite}"),
    *("{subject} {copula} not {opposite} at all", "{subject} {copula}n't {opposite} in the least"),
    *("{subject} never seemed {opposite}", "{subject} didn't feel {opposite}", "no {opposite} {noun} here"),
    *("I wouldn't call {subject} {opposite}", "{subject} {copula} by no means {opposite}"),
)

# "Low" and "high" have a polarity only with their subject, and nearly every kind of review has a cost.
_COST_ASPECT_NAME = re.compile(r"pric(es?|ing)|costs?", re.I)
_COST_SUBJECTS = (
    "the price was",
    "the prices are",
    "the cost was",
    "the bill was",
    "the total was",
    "the fees are",
)
_COST_PREDICATES = {
    POSITIVE: ("low", "very low", "modest", "fair", "reasonable", "a bargain"),
    NEGATIVE: ("high", "too high", "steep", "excessive", "outrageous", "a rip-off"),
}


class LexiconSampler:
    """Draws sentences whose labels give only a rating: "The room was noisy" may be about another aspect.

    Args:
        task: It has a positive and a negative rating.
        subjects: For each aspect, or for None, subjects from the training set. An aspect's name is one too.
    """

    def __init__(self, task: Task, subjects: Mapping[str | None, Sequence[Subject]]):
        self._task = task
        self._adjectives = read_adjectives()
        self._subjects = {
            aspect: [
                *subjects.get(aspect, ()),
                (f"the {' '.join(split_name(aspect or 'experience'))}", "was"),
            ]
            for aspect in task.aspects or [None]
        }

    def sample_example(self, rng: random.Random) -> Example:
        """Returns a sentence about one aspect or, in `multi`, about two."""
        is_joined = self._task.is_multi and len(self._subjects) > 1 and rng.random() < _JOINED_SHARE
        aspects = rng.sample(list(self._subjects), 1 + is_joined)
        polarity = rng.choice((POSITIVE, NEGATIVE))
        polarities = [polarity, -polarity if rng.random() < _OPPOSITE_SHARE else polarity][: len(aspects)]
        clauses, labels = [], []
        for aspect, polarity in zip(aspects, polarities, strict=True):
            clauses.append(self._sample_clause(rng.choice(self._subjects[aspect]), polarity, rng))
            labels.append(Label(aspect, rng.choice(self._task.get_ratings(polarity))))
        return Example(create_sentence(clauses, len(set(polarities)) > 1, rng), tuple(labels))

    def _sample_clause(self, subject: Subject, polarity: int, rng: random.Random) -> str:
        same, opposite = (rng.choice(self._adjectives[sign * polarity]) for sign in (1, -1))
        phrase, copula = subject
        (form,) = rng.choices(list(_FORM_SHARES), list(_FORM_SHARES.values()))
        if form == "idiom":
            return rng.choice(_IDIOMS[polarity]).format(phrase)
        if form == "template":
            fields = {"subject": phrase, "noun": phrase.split(" ", 1)[-1], "copula": copula}
            return rng.choice(_ADJECTIVE_TEMPLATES).format(**fields, same=same, opposite=opposite)
        if form == "negated":
            return negate_clause(phrase, copula, opposite, -polarity, rng)
        return f"{phrase} {copula} {rng.choice(_MODIFIERS)}{same}"


def has_sentiment_ratings(task: Task, examples: Sequence[Example], trees: Sequence[Tree]) -> bool:
    """Returns whether higher ratings mean praise. A 1 or a "yes" may as well mark a complaint, or a topic.

    Unless the ratings are named "negative" and "positive", they must correlate with the built-in adjectives.
    """
    if task.ratings[:1] + task.ratings[-1:] == ("negative", "positive"):
        return True
    word_polarities = {word: polarity for polarity, words in read_adjectives().items() for word in words}
    polarities, step = task.polarity_by_rating, 1 + len(examples) // _MAX_CHECKED_EXAMPLES
    pairs = [
        (np.sign(word_sum), np.sign(sum(polarities.get(label.rating, 0) for label in example.labels)))
        for example, tree in zip(examples[::step], trees[::step], strict=True)
        if (word_sum := sum(word_polarities.get(word.lower(), 0) for word in tree.words))
    ]
    if not pairs or not np.ptp(pairs, axis=0).all():
        return False
    # The second bound is two standard errors, for few pairs.
    return np.corrcoef(np.transpose(pairs))[0, 1] > max(_MIN_CORRELATION, 2 / len(pairs) ** 0.5)


def create_cost_clauses(task: Task) -> list[tuple[str, Label]]:
    """Returns clauses such as "the bill was steep", for an aspect named like "price"."""
    return [
        (f"{subject} {predicate}", Label(aspect, rating))
        for aspect in filter(_COST_ASPECT_NAME.fullmatch, task.aspects)
        for polarity, predicates in _COST_PREDICATES.items()
        for subject, predicate, rating in product(_COST_SUBJECTS, predicates, task.get_ratings(polarity)[:1])
    ]


def sample_statements(task: Task, count: int, rng: random.Random) -> list[Example]:
    """Returns up to `count` distinct built-in statements, each as the rating of a random aspect."""
    statements = [
        Example(text, (Label(rng.choice(task.aspects or [None]), rng.choice(ratings)),))
        for text, polarity in read_statements()
        if (ratings := task.get_ratings(polarity))
    ]
    return rng.sample(statements, min(count, len(statements)))


def read_statements() -> list[tuple[str, int]]:
    """Returns each built-in statement with its polarity."""
    paragraphs = _read_paragraphs("statements.txt")
    return [(text, polarity) for polarity, paragraph in paragraphs.items() for text in paragraph.splitlines()]


def read_adjectives() -> dict[int, list[str]]:
    """Returns the built-in adjectives of each polarity."""
    return {polarity: paragraph.split() for polarity, paragraph in _read_paragraphs("adjectives.txt").items()}


@functools.cache
def _read_paragraphs(file_name: str) -> dict[int, str]:
    text = resources.files("aspect_jax.training").joinpath(file_name).read_text("utf-8")
    return dict(zip((POSITIVE, NEGATIVE, NEUTRAL), text.split("\n\n"), strict=False))


def split_name(aspect: str) -> list[str]:
    """Returns the words of an aspect's name.

    >>> split_name("ROOM#DESIGN_FEATURES")
    ['room', 'design', 'features']
    """
    return re.findall(r"[^\W_]+", aspect.lower()) or [aspect]
