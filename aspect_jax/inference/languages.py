"""Finds the texts that are in a language that a model cannot read."""

__lazy_modules__ = ["py3langid.langid"]

import json
import random
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from typing import Any

import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from aspect_jax.config import MULTILINGUAL_ENCODER
from aspect_jax.errors import format_option
from aspect_jax.trees.repair import repair_text
from aspect_jax.trees.tokens import detokenize
from aspect_jax.trees.tree import Tree

_WORD = regex.compile(r"[\p{L}\p{M}]{2,}")
_NON_LATIN_LETTER = regex.compile(r"[^\P{L}\p{Latin}]")
_SHORT_WORD = re.compile(r"\W*[a-z]{1,4}\W*")  # Such as "Yum!", which has too few letters for detection.
_REPEATS = re.compile(r"(.)\1{2,}")
# Two of these mark a text as English. They are rare in other languages, unlike "a", "is" and "was".
_ENGLISH_FUNCTION_WORDS = "the and with were this that very they but not it you our are my"
_NO_LANGUAGE = "zxx"  # The identifier's class for numbers, codes and symbols.
_PREFIX_LENGTH, _DETECTION_LENGTH = 120, 500  # In characters.
_MIN_KNOWN_SHARE = 0.8
_MAX_SHORT_WORDS, _MIN_DISTINCTIVE_LENGTH = 4, 5
_MAX_READABLE_ODDS = 0.1  # Relative to the most probable language.
_MIN_CONFIDENCE = 0.05
_MIN_TRAINING_SHARE = 0.05
_SAMPLE_SIZE = 300
_MIN_MULTILINGUAL_VOCABULARY = 100_000  # Subword vocabularies for one language have about 30,000 to 50,000.


class LanguageFilter:
    """Decides for each text alone, so that no result depends on the other rows of a file.

    Args:
        vocabularies: The model's lists of lowercase words. It can read the main language of each.
        languages: The ISO 639 codes of the languages of its training texts.
    """

    def __init__(self, vocabularies: Sequence[Sequence[str]], languages: Collection[str] = ()):
        self._vocabularies, self._training_languages = vocabularies, languages
        self._known_words = frozenset().union(*vocabularies)
        self._function_words = self._known_words.intersection(_ENGLISH_FUNCTION_WORDS.split())

    def find_unreadable_language(self, text: str | Tree) -> str | None:
        """Returns the code of the language of `text`, or None if the model can read it or it is unclear."""
        text = text if isinstance(text, str) else detokenize(text.words[:_DETECTION_LENGTH])
        # Detection costs more than the preset "fast" itself, and is unreliable on a few familiar words.
        words = text[:_PREFIX_LENGTH].lower().rstrip(".!?").split()
        if len(self._function_words.intersection(words)) > 1 or self._has_known_words(words):
            return None
        text = repair_text(text[:_DETECTION_LENGTH]).lower()
        words = _WORD.findall(text)
        if _SHORT_WORD.fullmatch(text):
            return None
        if self._has_known_words(words) or self._has_known_words(list(map(self._shorten_word, words))):
            return None
        # Detection is unreliable on a name or a dish, as in "Horrible enchiladas".
        is_short = len(words) <= _MAX_SHORT_WORDS and not _NON_LATIN_LETTER.search(text)
        if is_short and any(map(self._is_distinctive, words)):
            return None
        probabilities = dict(ranking := _load_identifier().rank(text))
        language, confidence = ranking[0]
        readable = sum(probabilities.get(code, 0) for code in self._languages)
        return (
            language if confidence >= _MIN_CONFIDENCE and readable < _MAX_READABLE_ODDS * confidence else None
        )

    def _is_distinctive(self, word: str) -> bool:
        """Short words are shared by many languages."""
        return len(word) >= _MIN_DISTINCTIVE_LENGTH and word in self._known_words

    def _has_known_words(self, words: list[str]) -> bool:
        return sum(map(self._known_words.__contains__, words)) >= _MIN_KNOWN_SHARE * len(words)

    def _shorten_word(self, word: str) -> str:
        """Returns "good" for "gooood", and "so" for "sooo"."""
        doubled = _REPEATS.sub(r"\1\1", word)
        return doubled if doubled in self._known_words else _REPEATS.sub(r"\1", word)

    @cached_property
    def _languages(self) -> set[str]:
        texts = (" ".join(_select_sample(words)) for words in self._vocabularies if words)
        return {
            *self._training_languages,
            *(_load_identifier().classify(text)[0] for text in texts),
            _NO_LANGUAGE,
        }


def read_subword_vocabulary(definition: str) -> list[str]:
    """Returns the lowercase entries of a tokenizer.json, without the marks of a word's start."""
    vocabulary = json.loads(definition)["model"]["vocab"]
    entries = vocabulary if isinstance(vocabulary, dict) else (entry for entry, _ in vocabulary)
    return [entry.lstrip("Ġ▁").lower() for entry in entries]


def create_encoder_filter(definition: str, languages: Collection[str] = ()) -> LanguageFilter | None:
    """Returns the filter for a transformer's tokenizer.json, or None if it is multilingual."""
    words = read_subword_vocabulary(definition)
    return LanguageFilter([words], languages) if len(words) < _MIN_MULTILINGUAL_VOCABULARY else None


def detect_languages(texts: Sequence[str]) -> set[str]:
    """Returns the codes of the languages that are common in `texts`."""
    results = [
        _load_identifier().classify(text[:_DETECTION_LENGTH].lower()) for text in _select_sample(texts)
    ]
    counts = Counter(language for language, confidence in results if confidence >= _MIN_CONFIDENCE)
    return {language for language, count in counts.items() if count >= _MIN_TRAINING_SHARE * len(results)}


def describe_unreadable(counts: Counter[str]) -> str:
    """Returns the message for texts that got no label, given their `counts` by language code."""
    languages = ", ".join(f"{code} {count:,}" for code, count in counts.most_common(3))
    return (
        f"{counts.total():,} text(s) are in a language that the model cannot read (most often: {languages}), "
        f"so they get no label. To read them, train with {format_option('encoder')} {MULTILINGUAL_ENCODER}."
    )


def _select_sample(items: Sequence[str]) -> list[str]:
    return random.Random(0).sample(items, min(len(items), _SAMPLE_SIZE))


@cache
def _load_identifier() -> Any:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
