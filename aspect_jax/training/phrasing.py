"""The English forms with which generated sentences negate a clause, or link two."""

import random
import re
from collections.abc import Sequence

from aspect_jax.data.tasks import NEGATIVE, POSITIVE

_CONTRAST_TEMPLATES = (
    *("{}, but {}.", "{} but {}.", "{}, but {}.", "Although {}, {}.", "{}, although {}.", "{}, though {}."),
    *("While {}, {}.", "{}; however, {}.", "{}, yet {}.", "{}, {}.", "{} - {}.", "{} and {}."),
)
_AGREEMENT_TEMPLATES = ("{}, and {}.", "{} and {}.", "{}, {}.", "{}; {}.", "{} - {}.")
_NEGATORS = {
    POSITIVE: (
        *(" not", "n't", " not", "n't", " not very", "n't very", " not at all", " not that", "n't really"),
        *(" not exactly", "n't particularly", " never", " hardly", " far from", " anything but"),
        *(" less than", " no longer", " nowhere near", " barely"),
    ),
    NEGATIVE: (
        *(" not", "n't", " never", " not at all", "n't at all", " far from", "n't too", " not overly"),
        *(" anything but", " hardly"),
    ),
}
_NEGATING_PREFIXES = ("I don't think", "I didn't think", "I can't say", "I wouldn't say", "We did not feel")
_PREFIX_SHARE = 0.3


def negate_clause(subject: str, copula: str, predicate: str, polarity: int, rng: random.Random) -> str:
    """Returns a negation of a clause such as ("the room", "was", "clean"), whose rating has `polarity`."""
    predicate = predicate.replace(" and ", " or ")
    if polarity == POSITIVE and rng.random() < _PREFIX_SHARE:
        return f"{rng.choice(_NEGATING_PREFIXES)} {lowercase_initial(subject)} {copula} {predicate}"
    return f"{subject} {copula}{rng.choice(_NEGATORS[polarity])} {predicate}"


def create_sentence(clauses: Sequence[str], is_contrast: bool, rng: random.Random) -> str:
    """Returns a sentence of one or two `clauses`. With `is_contrast`, their polarities differ."""
    template = (
        "{}."
        if len(clauses) == 1
        else rng.choice(_CONTRAST_TEMPLATES if is_contrast else _AGREEMENT_TEMPLATES)
    )
    text = template.format(*map(lowercase_initial, clauses))
    return text[0].upper() + text[1:]


def lowercase_initial(clause: str) -> str:
    """Returns `clause` as it is written inside a sentence.

    >>> lowercase_initial("The TV"), lowercase_initial("TV"), lowercase_initial("I left")
    ('the TV', 'TV', 'I left')
    """
    return clause if re.match(r"I\b|\w[A-Z]", clause) else clause[0].lower() + clause[1:]
