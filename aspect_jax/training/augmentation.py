"""Builds training sentences with contrast and negation from the short sentences of the training set.

Few real sentences rate two aspects differently or negate their rating. Without more of them, a model learns
one polarity for a whole sentence, and ignores "not".
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

from aspect_jax.data.examples import Example, Label
from aspect_jax.data.tasks import MIXED_RATING_NAMES, NEGATIVE, POSITIVE, Task
from aspect_jax.training.lexicon import (
    LexiconSampler,
    create_cost_clauses,
    has_sentiment_ratings,
    sample_statements,
)
from aspect_jax.training.off_topic import select_off_topic_sentences
from aspect_jax.training.phrasing import create_sentence, negate_clause
from aspect_jax.trees.tokens import detokenize
from aspect_jax.trees.tree import Tree

type Clause = tuple[str, Label]

_MAX_SOURCE_WORDS = 12
_OPPOSITE_SHARE = 0.6
_SAME_ASPECT_SHARE = 0.3
_NEGATED_SHARES = {POSITIVE: 0.65, NEGATIVE: 0.35}
_UNSEEN_PAIR_WEIGHT = 0.05
_COMPLEX_SENTENCE = re.compile(r"\b(but|although|though|however|yet|while|if|unless|except)\b|[?]", re.I)
_NEGATION = re.compile(r"\b(not|no|never|nothing|none|nor|without|hardly)\b|n['’]t\b|,", re.I)
_COPULA_SENTENCE = re.compile(
    r"(?P<subject>.+) (?P<copula>is|was|are|were) "
    r"(?:(?:very|really|so|always|quite|pretty|extremely|just|also|absolutely|too|rather|a bit|a little) )*+"
    r"(?P<predicate>(?!(?:the|in|on|at|for|to)\b)[\w-]+(?: and [\w-]+| [\w-]+)?)",
    re.I,
)
_NOUN_PHRASE = re.compile(r"(the|our|my|their)( [\w'-]+){1,3}", re.I)


class Augmenter:
    """Draws new examples for each epoch. Its linking words are English.

    Args:
        task: A task with ratings gets negated sentences. `multi` also gets joined and off-topic sentences.
        examples: The training examples.
        trees: Their trees.
        joined_ratio: Joined sentences for each short sentence with one label.
        negated_ratio: Negated sentences for each of those with a form like "The soup was very good".
        off_topic_ratio: In `multi`, sentences with no label for each of `examples`.
        lexicon_count: Sentences from `LexiconSampler`, if `has_sentiment_ratings`.
        statement_count: Sentences from `sample_statements`, on the same condition.
    """

    def __init__(
        self,
        task: Task,
        examples: Sequence[Example],
        trees: Sequence[Tree],
        *,
        joined_ratio: float = 0.0,
        negated_ratio: float = 0.0,
        off_topic_ratio: float = 0.0,
        lexicon_count: int = 0,
        statement_count: int = 0,
    ):
        self._task, self._polarities = task, task.polarity_by_rating
        self._clauses: list[Clause] = []
        for example, tree in zip(examples, trees, strict=True):
            if len(tree.words) <= _MAX_SOURCE_WORDS and len(labels := task.get_labels(example)) == 1:
                clause = detokenize(tree.words).rstrip(".! ")
                if clause and not _COMPLEX_SENTENCE.search(clause):
                    self._clauses.append((clause, labels[0]))
        self._negatable = [
            (match, label)
            for clause, label in self._clauses
            if self._polarities.get(label.rating)
            and not _NEGATION.search(clause)
            and (match := _COPULA_SENTENCE.fullmatch(clause))
        ]
        self._mixed_rating = next((name for name in task.ratings if name in MIXED_RATING_NAMES), None)
        self._pair_weights = _count_aspect_pairs(examples, {label.aspect for _, label in self._clauses})
        is_joinable = task.is_multi and self._pair_weights
        self._joined_count = round(joined_ratio * len(self._clauses)) if is_joinable else 0
        is_negatable = {POSITIVE, NEGATIVE} <= set(task.polarities)
        self._negated_count = round(negated_ratio * len(self._negatable)) if is_negatable else 0
        self._off_topic = select_off_topic_sentences(trees) if task.is_multi and off_topic_ratio else []
        self._off_topic_count = min(round(off_topic_ratio * len(examples)), len(self._off_topic))
        subjects = defaultdict(list)
        for match, label in self._negatable:
            if _NOUN_PHRASE.fullmatch(match["subject"]):
                subjects[label.aspect].append((match["subject"].lower(), match["copula"]))
        self._lexicon = LexiconSampler(task, {key: sorted(set(values)) for key, values in subjects.items()})
        uses_lexicon = (
            (lexicon_count or statement_count)
            and is_negatable
            and has_sentiment_ratings(task, examples, trees)
        )
        self._cost_clauses = create_cost_clauses(task) if uses_lexicon else []
        self._lexicon_count = lexicon_count if uses_lexicon else 0
        self._statement_count = statement_count if uses_lexicon else 0

    def __len__(self) -> int:
        generated_count = self._joined_count + self._negated_count + self._lexicon_count
        return generated_count + self._off_topic_count + self._statement_count

    def generate_rated(self, seed: int, epoch: int) -> list[Example]:
        """Returns the examples whose labels give a rating, but not which aspects are mentioned."""
        rng = random.Random(f"{seed} {epoch} lexicon")
        statements = (
            sample_statements(self._task, self._statement_count, rng) if self._statement_count else []
        )
        return statements + [self._lexicon.sample_example(rng) for _ in range(self._lexicon_count)]

    def generate(self, seed: int, epoch: int) -> list[Example]:
        """Returns the fully labeled examples, determined by `seed` and `epoch`."""
        rng = random.Random(f"{seed} {epoch}")
        # Weighted, since otherwise a negation would nearly always mean criticism.
        polarities = [self._polarities[label.rating] for _, label in self._negatable]
        counts = Counter(polarities)
        source_weights = [_NEGATED_SHARES[polarity] / counts[polarity] for polarity in polarities]
        sources = rng.choices(self._negatable, source_weights, k=self._negated_count) if counts else []
        negated = [self._negate(*source, rng) for source in sources]
        examples = [Example(f"{clause}.", (label,)) for clause, label in negated]
        pools = defaultdict(list)
        for clause, label in self._clauses + negated + self._cost_clauses:
            for key in (label.aspect, (label.aspect, self._polarities.get(label.rating))):
                pools[key].append((clause, label))
        pairs, weights = list(self._pair_weights), list(self._pair_weights.values())
        joined_pairs = rng.choices(pairs, weights, k=self._joined_count) if self._joined_count else []
        examples += [self._join(aspects, pools, rng) for aspects in joined_pairs]
        return examples + [Example(text, ()) for text in rng.sample(self._off_topic, self._off_topic_count)]

    def _join(
        self, aspects: tuple[str, ...], pools: Mapping[Any, list[Clause]], rng: random.Random
    ) -> Example:
        """`pools` holds the clauses of each aspect, and of each (aspect, polarity)."""
        if rng.random() < _SAME_ASPECT_SHARE:  # Otherwise "but" would always announce a second aspect.
            aspects = aspects[:1] * 2
        keys: list[Any] = list(zip(aspects, rng.sample([POSITIVE, NEGATIVE], 2), strict=True))
        is_opposite = rng.random() < _OPPOSITE_SHARE and all(key in pools for key in keys)
        if not is_opposite and aspects[0] == aspects[1]:
            keys = [(aspects[0], self._polarities.get(rng.choice(pools[aspects[0]])[1].rating))] * 2
        elif not is_opposite:
            keys = list(aspects)
        clauses, labels = zip(*(rng.choice(pools[key]) for key in keys), strict=True)
        is_contrast = len({self._polarities.get(label.rating) for label in labels}) > 1
        text = create_sentence(clauses, is_contrast, rng)
        if aspects[0] == aspects[1]:
            label = min(labels, key=lambda label: self._polarities.get(label.rating, 0))
            labels = (
                label._replace(rating=self._mixed_rating) if is_contrast and self._mixed_rating else label,
            )
        return Example(text, labels)

    def _negate(self, match: re.Match[str], label: Label, rng: random.Random) -> Clause:
        polarity = self._polarities[label.rating]
        clause = negate_clause(match["subject"], match["copula"], match["predicate"], polarity, rng)
        # The mildest rating: "not great" is two stars, and not one.
        return clause, label._replace(rating=self._task.get_ratings(-polarity)[0])


def _count_aspect_pairs(
    examples: Sequence[Example], aspects: set[str | None]
) -> dict[tuple[str, ...], float]:
    """Weights ordered pairs of `aspects` as `examples` pair them, so that a catch-all is rarely joined."""
    aspect_sets = [sorted({label.aspect for label in example.labels if label.aspect}) for example in examples]
    counts = Counter(aspect for aspect_set in aspect_sets for aspect in aspect_set if aspect in aspects)
    pair_counts = Counter(pair for aspect_set in aspect_sets for pair in permutations(aspect_set, 2))
    return {
        (first, second): pair_counts[first, second]
        + _UNSEEN_PAIR_WEIGHT * counts[first] * counts[second] / len(examples)
        for first, second in permutations(sorted(counts), 2)
    }
