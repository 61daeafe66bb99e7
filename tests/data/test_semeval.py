import pytest

from aspect_jax.data.corpus import read_examples
from aspect_jax.data.examples import Example
from aspect_jax.errors import InputError

WINE_OPINION = '<Opinion category="DRINKS#QUALITY" polarity="positive"/>'
VIEW_OPINION = '<Opinion category="LOCATION#GENERAL" polarity="negative"/>'
WINE_LABEL, VIEW_LABEL = ("DRINKS#QUALITY", "positive"), ("LOCATION#GENERAL", "negative")


def format_sentence(text, opinions=""):
    return f"<sentence><text>{text}</text>{opinions}</sentence>"


def test_read_semeval_2016_deduplicates_opinions_and_groups_by_review(write_file):
    body = (
        format_sentence("Red &amp; white.", WINE_OPINION * 2)
        + format_sentence("Both.", WINE_OPINION + VIEW_OPINION)
        + format_sentence("Hi.")
    )
    path = write_file(f'<Reviews><Review rid="r9"><sentences>{body}</sentences></Review></Reviews>', "a.xml")
    assert read_examples(path) == [
        Example("Red & white.", (WINE_LABEL,), group="r9"),
        Example("Both.", (WINE_LABEL, VIEW_LABEL), group="r9"),
        Example("Hi.", (), group="r9"),
    ]


def test_read_semeval_joins_sentences_for_review_level_opinions(read_labels):
    sentences = format_sentence("One.") + format_sentence("Two.")
    content = f"<Reviews><Review>{sentences}{WINE_OPINION}</Review></Reviews>"
    assert read_labels(content, "a.xml") == {"One. Two.": [WINE_LABEL]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_read_semeval_2014_uses_declared_encoding(read_labels, encoding):
    body = format_sentence("Rosé!", '<aspectCategory category="food" polarity="conflict"/>')
    content = f'<?xml version="1.0" encoding="{encoding}"?><sentences>{body}</sentences>'
    assert read_labels(content.encode(encoding), "a.xml") == {"Rosé!": [("food", "conflict")]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '<!DOCTYPE s [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><s>&b;</s>',
            "line 1: XML entities .* not allowed",
        ),
        ('<!DOCTYPE s [<!ENTITY a SYSTEM "other.txt">]><s>&a;</s>', "line 1: XML entities .* not allowed"),
        ("<sentences>\n<sentence>\n</sentences>", "line 3: malformed XML"),
        (
            format_sentence("a", '<aspectTerm term="a" polarity="positive"/>'),
            "Aspect terms are not supported",
        ),
        (format_sentence("a", '\n<Opinion polarity="positive"/>'), "line 2: an opinion has no category"),
    ],
)
def test_read_semeval_rejects_invalid_xml(read_labels, content, message):
    with pytest.raises(InputError, match=rf"a\.xml.*{message}"):
        read_labels(content, "a.xml")
