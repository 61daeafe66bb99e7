import html
import subprocess
import sys
from itertools import product

import pytest

from aspect_jax.limits import MAX_WORDS
from aspect_jax.trees.repair import repair_text
from aspect_jax.trees.tokens import check_text_length, has_words, split_sentences

CLEAN_TEXTS = [
    "See https://example.org/Menu.Lunch?a=1&copy=2&amp=3 or www.Example.Kitchen today.",
    r"Write to Jo.Smith@Example.Kitchen or open C:\Menus.Old\lunch",
    "Made in the U.S.A by a Ph.D and an M.Sc near Mt.Fuji, rated 3.5 on Amazon.com and Booking.Com.",
    "I <3 it: a < b, c > d, a <b and c> d, <unk>, <<wow>>, <jo@example.org>",
    "R&B; Q&A; this&nothing; fish & chips &notaword; AT&T",
    "...Then it was cold...the end. P!nk played. 1.Soup 2.Bread, menu.pdf, Node.js",
    "“Très bon”, l’été à São Paulo — NÃO… 20 °C, ½ price 😀",
    "Всё её мясо. 很好吃。Größe „groß“",
    "Two lines\nof text.\n\nAnd a third.",
]


@pytest.mark.parametrize("text", CLEAN_TEXTS)
def test_repair_text_preserves_clean_text(text):
    assert repair_text(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Good tea.Bad cake.", ["Good tea.", "Bad cake."]),
        ("Good tea!!Bad cake?I left.A pity", ["Good tea!!", "Bad cake?", "I left.", "A pity"]),
        ("Good tea (hot).Bad cake", ["Good tea (hot).", "Bad cake"]),
        ('He said "hot."It was not', ['He said "hot."', "It was not"]),
        ("good tea.the cake was bad", ["good tea.", "the cake was bad"]),
        ("GOOD TEA.THE CAKE WAS BAD", ["GOOD TEA.", "THE CAKE WAS BAD"]),
        ("It cost $3.50.Too much", ["It cost $3.50.", "Too much"]),
        ("From Amazon.com.It broke", ["From Amazon.com.", "It broke"]),
        ("Чай хороший.Торт плохой", ["Чай хороший.", "Торт плохой"]),
        ("Ask Dr.Lee", ["Ask Dr. Lee"]),
        ("Good tea.<br />Bad cake.", ["Good tea.", "Bad cake."]),
        ("good tea<BR><br/>bad cake", ["good tea", "bad cake"]),
        ('<p class="a">tea, etc.</p><p>cake</p>', ["tea, etc.", "cake"]),
        ("<ul><li>good tea<li>bad cake</ul>", ["good tea", "bad cake"]),
        ("good tea&lt;br /&gt;bad cake", ["good tea", "bad cake"]),
        ('<b>Good</b> <a href="/x.Menu">tea</a>.<i>Bad</i> cake', ["Good tea.", "Bad cake"]),
        ("<style>p {top: 0}</style>Good<img src=x>tea<!-- <p>ad -->", ["Good tea"]),
    ],
)
def test_repaired_text_splits_into_sentences(text, expected):
    assert split_sentences(repair_text(text)) == expected


@pytest.mark.parametrize("escape_count", [1, 2, 3])
def test_repair_text_decodes_nested_entities(escape_count):
    text = expected = 'It isn\'t "R&B" & 1 < 2'
    for _ in range(escape_count):
        text = html.escape(text)
    assert repair_text(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("caf&eacute; isn&#8217;t&nbsp open", "café isn’t\xa0 open"),
        ("isn&acirc;&euro;&trade;t", "isn’t"),
        ("isn\x92t", "isn’t"),
        ("The café isnâ€™t 😀", "The café isn’t 😀"),
        ("isnÃ¢â‚¬â„¢t", "isn’t"),
    ],
)
def test_repair_text_decodes_mixed_encodings(text, expected):
    assert repair_text(text) == expected


@pytest.mark.parametrize(
    ("codec", "expected"),
    [
        *product(["latin-1", "cp1250", "cp1252", "mac_roman"], ["It isn’t hot", "The café is the best"]),
        *product(["cp1251"], ["It isn’t hot", "Вкусно и тепло"]),
    ],
)
def test_repair_text_decodes_mojibake(codec, expected):
    assert repair_text(expected.encode().decode(codec)) == expected


@pytest.mark.parametrize("text", ["<br />", "<p>&nbsp;</p>", "&amp;nbsp;", "<!-- ad -->", "Â\xa0", "ï»¿"])
def test_has_words_is_false_for_markup(text):
    assert not has_words(text)
    assert has_words(f"{text}<3")


def test_check_text_length_ignores_markup():
    check_text_length("<b>tea</b> " * MAX_WORDS, "line 1")


def test_clean_text_does_not_import_ftfy():
    program = f"""
import sys
from aspect_jax.trees.repair import repair_text
repair_text({" ".join(CLEAN_TEXTS[:-2])!a})
assert "ftfy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
