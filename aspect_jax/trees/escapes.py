"""Penn Treebank escape sequences for the characters that the bracket format reserves."""

import re
import sys

_CHARACTER_BY_ESCAPE = {
    **{"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"},
    **{"\\/": "/", "\\*": "*"},
}
_ESCAPE_SEQUENCE = re.compile("|".join(map(re.escape, _CHARACTER_BY_ESCAPE)))
_WHITESPACE = re.compile(r"\s", re.ASCII)


def unescape_token(token: str) -> str:
    """Replaces treebank escape sequences, such as "-LRB-", with their characters.

    Args:
        token: A token from a bracketed tree.

    Returns:
        The token as it appears in raw text, interned.
    """
    if "-" in token or "\\" in token:
        token = _ESCAPE_SEQUENCE.sub(lambda match: _CHARACTER_BY_ESCAPE[match[0]], token)
    return sys.intern(token)


def convert_backslash_escapes(tree_text: str) -> str:
    r"""Rewrites the backslash-escaped brackets of one tree as "-LRB-" and "-RRB-".

    A word may end in a backslash, so `\)` is an escape only if the tree has too many closing brackets.

    >>> convert_backslash_escapes(r"(3 :\))"), convert_backslash_escapes(r"(1 :\)")
    ('(3 :-RRB-)', '(1 :\\)')
    """
    if "\\" not in tree_text:
        return tree_text
    tree_text = tree_text.replace("\\(", "-LRB-")
    return tree_text.replace("\\)", "-RRB-") if tree_text.count(")") > tree_text.count("(") else tree_text


def escape_token(token: str) -> str:
    """Escapes a token for the bracket format.

    Args:
        token: A token as it appears in raw text.

    Returns:
        The token with its parentheses escaped and its ASCII whitespace replaced by no-break spaces.
    """
    token = token.replace("\\/", "\\\\/").replace("\\*", "\\\\*")
    return _WHITESPACE.sub("\N{NO-BREAK SPACE}", token).replace("(", "-LRB-").replace(")", "-RRB-")
