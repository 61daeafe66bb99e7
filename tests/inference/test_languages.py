import json
from collections import Counter

import pytest

from aspect_jax.data.corpus import load_splits
from aspect_jax.inference.languages import LanguageFilter, create_encoder_filter, detect_languages
from aspect_jax.trees.clauses import build_clause_tree

ENGLISH_WORDS = "the and was not very good food service waiter slow lovely with our table so a no me had of"
TEXTS = {
    "id": "Aplikasinya sering error dan tidak bisa dibuka, tolong diperbaiki.",
    "es": "La comida no estaba buena y el camarero fue muy lento.",
    "de": "Das Zimmer war schmutzig und das Personal unfreundlich.",
    "nl": "Het eten was koud en de bediening had geen tijd of zin.",
    "ru": "Официант был очень груб, и суп был холодный.",
    "zh": "房间很脏，服务员的态度也不好。",
}


@pytest.fixture(scope="module")
def english_filter():
    return LanguageFilter([ENGLISH_WORDS.split()])


@pytest.mark.parametrize("language", TEXTS)
def test_other_language_is_unreadable_unless_it_was_trained_on(english_filter, language):
    text = TEXTS[language]
    assert english_filter.find_unreadable_language(text) == language
    assert english_filter.find_unreadable_language(build_clause_tree(text))
    languages = detect_languages([text] * 10 + ["The waiter was very slow."] * 90)
    assert LanguageFilter([ENGLISH_WORDS.split()], languages).find_unreadable_language(text) is None


@pytest.mark.parametrize(
    "text",
    [
        "sooo gooood",
        "Overpriced",
        "Yum!",
        "Lovely enchiladas",
        "Buggy, laggy, unusable",
        "👍👍",
        "5/5",
        "",
        "The gnocchi al pesto and tiramisu",
    ],
)
def test_short_or_unusual_english_is_readable(english_filter, text):
    assert english_filter.find_unreadable_language(text) is None


def test_vocabulary_gives_the_language_of_a_model_that_records_none():
    language_filter = LanguageFilter([TEXTS["de"].lower().split()])
    assert language_filter.find_unreadable_language("Leider hat uns die Suppe nicht geschmeckt.") is None
    assert language_filter.find_unreadable_language(TEXTS["es"]) == "es"


def test_multilingual_encoder_has_no_filter():
    assert create_encoder_filter(json.dumps({"model": {"vocab": [["▁a", 0.0]] * 250_000}})) is None


def test_english_corpus_is_almost_all_readable(corpora):
    splits = load_splits(corpora / "mams")
    language_filter = LanguageFilter(
        [sorted({word for item in splits.train for word in item.text.lower().split()})]
    )
    languages = Counter(language_filter.find_unreadable_language(item.text) for item in splits.test)
    assert languages[None] >= 0.995 * len(splits.test)
