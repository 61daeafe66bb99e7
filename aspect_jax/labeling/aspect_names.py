"""Parses and checks the aspects that a user names, such as "room=bed,bathroom"."""

from collections.abc import Iterable, Mapping, Sequence

from aspect_jax.data.options import split_comma_list
from aspect_jax.data.ratings import to_label_name
from aspect_jax.errors import InputError, format_option
from aspect_jax.limits import check_class_count
from aspect_jax.trees.tokens import has_words

type AspectNames = Mapping[str, Iterable[str] | str | None] | Iterable[str]
"""A mapping from names to example words, or strings such as "room=bed,bathroom" or "price"."""


def parse_aspects(aspects: AspectNames) -> dict[str, list[str]]:
    """Returns the example words of each aspect, with the names normalized and sorted.

    >>> parse_aspects(["Room=bed, front door", "price"])
    {'price': [], 'room': ['bed', 'front door']}
    """
    option = format_option("aspects")
    if isinstance(aspects, Mapping):
        items = list(aspects.items())
    else:
        items = [
            str(text).partition("=")[::2] for text in ([aspects] if isinstance(aspects, str) else aspects)
        ]
    parsed: dict[str, list[str]] = {}
    for text, examples in items:
        name = to_label_name(text)
        if not (name and any(map(str.isalnum, name))) or "," in name:
            raise InputError(
                f"{option}: {text!r} is not a name. Expected one, such as 'price' or 'room=bed,bathroom'."
            )
        words = split_comma_list(examples) if isinstance(examples, str | None) else list(map(str, examples))
        parsed[name] = list(dict.fromkeys([*parsed.get(name, ()), *filter(has_words, words)]))
    if not parsed:
        raise InputError(f"{option}: expected at least one aspect.")
    check_class_count(len(parsed), "aspect", option)
    return dict(sorted(parsed.items()))


def format_aspect(name: str, examples: Sequence[str]) -> str:
    """Inverts `parse_aspects` for one aspect."""
    return f"{name}={','.join(examples)}" if examples else name
