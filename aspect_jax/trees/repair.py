"""Repairs scraped text: HTML entities and tags, mojibake, and missing spaces between sentences."""

import html
import re
from html.entities import html5

import regex

PARAGRAPH_SEPARATOR = "\N{PARAGRAPH SEPARATOR}"
"""Replaces a block-level tag. It is whitespace to `tokenize`, and always ends a sentence."""

# Matching only complete entities keeps `html.unescape` from decoding the "&not" of "this&nothing".
_ENTITY = re.compile(
    r"&(?:amp;|#0*38;)*([A-Za-z][A-Za-z0-9]{1,31};|#[0-9]{1,7};|#[xX][0-9A-Fa-f]{1,6};|(?:amp|quot|nbsp)\b(?!=))"
)

# The bytes 0x80 to 0xBF, which continue a UTF-8 sequence, as Latin-1 and Windows-1250 to -1252 decode them.
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_CONTINUATION = "[{}]".format(
    "".join(
        _CONTINUATION_BYTES.decode(codec, "replace") for codec in ("latin-1", "cp1250", "cp1251", "cp1252")
    )
)
# A prefilter: ftfy decides, but is slow to import and to run. The leading class makes the search fast.
_POSSIBLE_MOJIBAKE = re.compile(
    rf"""[\x80-\x9fÂ-ôĂĹВГРСв√‚](?:
          (?<=[\x80-\x9f√])
        | (?<=[Â-ßĂĹВГРС]){_CONTINUATION}
        | (?<=[à-ôв]){_CONTINUATION}{{2}}
        | (?<=[ÂÃ])[ ] | (?<=â)€ | (?<=‚)Ä
    )""",
    re.VERBOSE,
)

# The `_PATTERN` strings are compiled on first use, which keeps the import fast.
_BLOCK_TAGS = (
    "article|aside|blockquote|body|br|center|dd|div|dl|dt|figcaption|figure|footer|h[1-6]|head|header|hr|html"
    "|li|ol|p|pre|section|table|tbody|td|tfoot|th|thead|title|tr|ul"
)
_INLINE_TAGS = (
    "a|abbr|b|big|cite|code|del|em|font|i|ins|mark|o:p|q|s|small|span|strike|strong|sub|sup|tt|u|wbr"
)
# Only known names are tags, and the first attribute needs a value, so "a <b and c> d" and "<unk>" are text.
_TAG_PATTERN = rf"""(?isx)<(?:
          (?P<element>script|style)\b[^<>]*+>(?:(?!<(?P=element)).)*?</(?P=element)>
        | !--(?:(?!<!--).)*?--> | !doctype[^<>]*+>
        | /?(?:(?P<block>{_BLOCK_TAGS})|(?P<void>img|link|meta)|{_INLINE_TAGS})
          (?:\s++[\w:-]++\s*+=[^<>]*+)?\s*+/?>
    )"""

_DOMAIN_AND_FILE_SUFFIXES = "com|net|org|edu|gov|info|biz|co|io|uk|js|pdf|docx?|xlsx?|txt|html?|jpe?g|png|exe"
# Words that start a sentence even in lowercase or uppercase. None is a common domain or file suffix.
_SENTENCE_STARTERS = "the|this|these|there|they|we|our|she|he|i|but|very|however|also|overall"
_POSSIBLE_GLUED_SENTENCES = re.compile(r"""[.!?…]["”)]?[^\W\d_]""")
_GLUED_SENTENCE_PATTERN = rf"""(?x)
      (?: (?i:https?://|www\.)\S++
        | (?<!\S)[^\s@\\]*+[@\\]\S++                                  # An e-mail address or a Windows path.
        | (?<![\w.-])[\w.-]{{0,253}}\.(?i:{_DOMAIN_AND_FILE_SUFFIXES})\b
        | (?<![\w'’])(?:\p{{L}}|Ph|Mt|Ft)\.(?=\w)                     # An initial or an abbreviation.
        | (?<!\S)\d\d?\.(?=\w)                                        # The number of a list item.
        | ^\W++ | (?:\.\.|…)(?=\p{{Ll}})                              # An ellipsis that ends no sentence.
      )(*SKIP)(*FAIL)
    | [.!?…]["”)]?(?=\p{{Lu}}\p{{Ll}}|A\s|(?i:{_SENTENCE_STARTERS})(?:[\s,'’]))
"""


def repair_text(text: str) -> str:
    """Converts scraped text to the text that its author wrote. Clean text is returned unchanged.

    >>> repair_text("It wasn&#39;t <b>hot</b>.We wonâ€™t order from Amazon.com <3")
    "It wasn't hot. We won’t order from Amazon.com <3"

    Args:
        text: Raw text.

    Returns:
        The text with its entities and mojibake decoded, inline tags removed, block-level tags replaced by
        `PARAGRAPH_SEPARATOR`, and a space after each sentence terminator that lacked one.
    """
    # The order matters: entities may encode mojibake or tags, and an inline tag may separate two sentences.
    if "&" in text:
        text = _ENTITY.sub(_decode_entity, text)
    if not text.isascii() and _POSSIBLE_MOJIBAKE.search(text):
        import ftfy

        text = ftfy.fix_encoding(text)
    if "<" in text:
        text = re.sub(_TAG_PATTERN, _get_tag_replacement, text)
    prefix = text[:-1]  # Substring tests are several times faster than the regular expression.
    has_terminator = "." in prefix or "!" in prefix or "?" in prefix or "…" in prefix
    if has_terminator and _POSSIBLE_GLUED_SENTENCES.search(text):
        text = regex.sub(_GLUED_SENTENCE_PATTERN, r"\g<0> ", text)
    return text


def _decode_entity(match: re.Match[str]) -> str:
    """Decodes an entity, however many times its ampersand was escaped."""
    name = match[1]
    return html.unescape(f"&{name}") if name[0] == "#" or name in html5 else f"&{name}"


def _get_tag_replacement(match: re.Match[str]) -> str:
    return PARAGRAPH_SEPARATOR if match["block"] else " " if match["void"] else ""
