"""Sanitizes, truncates and measures user text for display."""

import re
import unicodedata
from collections.abc import Sequence

from wcwidth import wcswidth

from aspect_jax.io.escaping import escape_control_characters
from aspect_jax.trees.tokens import detokenize

_XML_INVALID_CHARACTERS = re.compile("[\ufffe\uffff]")
_MAX_WORD_LENGTH = 40
_SPAN_END_WORD_COUNT = 4


def sanitize_text(text: str) -> str:
    r"""Makes text safe for terminal and XML output.

    >>> sanitize_text("a\nb\0")
    'a b\\x00'

    Args:
        text: Any string.

    Returns:
        One line, with whitespace collapsed, control characters escaped, and U+FFFE and U+FFFF replaced.
    """
    escaped = escape_control_characters(" ".join(text.split()))
    return _XML_INVALID_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", escaped)


def truncate_text(text: str, max_length: int = _MAX_WORD_LENGTH) -> str:
    """Limits the length of a string.

    Args:
        text: Any string.
        max_length: The maximum number of characters, including the ellipsis.

    Returns:
        `text`, or its prefix and an ellipsis if it is too long.
    """
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_span(words: Sequence[str], start: int, stop: int) -> str:
    """Formats `words[start:stop]`, eliding the middle so that output stays linear in a tree's size.

    >>> format_span("abcdefghijklm", 0, 13)
    'a b c d … j k l m'

    Args:
        words: The tokens of a tree.
        start: The index of the span's first token.
        stop: The index after the span's last token.

    Returns:
        Sanitized, detokenized text of bounded length.
    """
    slices = [slice(start, stop)]
    if stop - start > 2 * _SPAN_END_WORD_COUNT + 2:
        slices = [slice(start, start + _SPAN_END_WORD_COUNT), slice(stop - _SPAN_END_WORD_COUNT, stop)]
    return sanitize_text(" … ".join(detokenize(map(truncate_text, words[part])) for part in slices))


def estimate_text_width(text: str) -> float:
    """Estimates the width of text in a sans-serif font, erring high because the font is unknown.

    Args:
        text: Sanitized text.

    Returns:
        The width in em units.
    """
    wide_glyph_count = sum(character.isupper() + (character in "mwMW%@") for character in text)
    return 0.56 * wcswidth(text) + 0.2 * wide_glyph_count


def is_right_to_left(words: Sequence[str]) -> bool:
    """Detects the text direction from the first strong directional character, as browsers do.

    Args:
        words: The tokens of a text.

    Returns:
        True if that character is right-to-left; False if it is left-to-right or there is none.
    """
    bidi_classes = (unicodedata.bidirectional(character) for word in words for character in word)
    return next((bidi_class != "L" for bidi_class in bidi_classes if bidi_class in ("L", "R", "AL")), False)


def format_percent(fraction: float) -> str:
    """Formats a fraction as an integer percentage.

    >>> format_percent(0.5), format_percent(0.999), format_percent(0.001), format_percent(1)
    ('50%', '>99%', '<1%', '100%')

    Args:
        fraction: A value from 0 to 1.

    Returns:
        The rounded percentage, which is "0%" or "100%" only if `fraction` is exactly 0 or 1.
    """
    return "<1%" if 0 < fraction <= 0.005 else ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def format_share(fraction: float) -> str:
    """Like `format_percent`, with a decimal below 10%, where complaint shares usually are.

    >>> format_share(0.0234), format_share(0.0002), format_share(0.5), format_share(0)
    ('2.3%', '<0.1%', '50%', '0%')
    """
    fraction = round(fraction, 9)  # An interval's bound can miss 0 or 1 by a rounding error.
    if not 0 < fraction < 0.0995:
        return format_percent(fraction)
    return "<0.1%" if fraction < 0.0005 else f"{fraction:.1%}"
