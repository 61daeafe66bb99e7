"""Penn-style tokenization, detokenization and sentence splitting."""

import re
import sys
import unicodedata
from collections.abc import Iterable
from itertools import chain, pairwise

import regex

from aspect_jax.limits import MAX_WORDS, check_word_count
from aspect_jax.trees.repair import repair_text

_ABBREVIATION = (
    r"(?:(?:[A-Za-z]\.){2,6}|[B-HJ-Z]\."
    r"|(?i:mrs?|ms|dr|prof|st|jr|sr|vs|etc|inc|ltd|bros|ave|blvd|approx|oz|lbs?)\.)"
)
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}_]--[{_UNSPACED_SCRIPTS}]]"
_LETTERS = rf"{_LETTER}[{_LETTER}\p{{M}}\u00ad\u200c\u200d]*+"
_TOKEN = regex.compile(
    rf"""
      https?://[!-~]*[A-Za-z0-9/]
    | {_ABBREVIATION}(?!{_LETTER}|\.\.)
    | ['’](?i:s|re|ve|ll|d|m|em|\d0s)(?!{_LETTER})
    | {_LETTERS}(?:(?:[-'’/&@]|(?<=\d)[.,:](?=\d)){_LETTERS})*+
    | [:;]-?[()](?!{_LETTER})
    | \.{{2,}} | -{{2,}} | [!?]+ | \*+ | `` | ''
    | (?![\p{{Cc}}\p{{Cf}}])\X
    """,
    regex.VERBOSE | regex.VERSION1,
)
_CLITIC = re.compile(r"(?<=.)(?:n['’]t|['’](?:s|re|ve|ll|d|m))$|(?<=^can)not$|(?<=^gon|^wan)na$", re.I)
_NORMALIZATION_TABLE = str.maketrans(
    {
        **dict.fromkeys("‘’‚`´", "'"),
        **dict.fromkeys("“”„«»", '"'),
        **dict.fromkeys("–—", "--"),
        "…": "...",
        "\N{SOFT HYPHEN}": None,
        "\N{VARIATION SELECTOR-16}": None,
    }
)

_NO_SPACE_BEFORE = re.compile(r"[.,;:!?%)\]}…”’]+|''?|n['’]t|['’](?:s|re|ve|ll|d|m)", re.I)
_NO_SPACE_AFTER = frozenset(["(", "[", "{", "$", "#", "“", "‘", "``", "`"])
_ASCII_QUOTES = {"``": '"', "''": '"', "`": "'"}

# The leading character class lets the regex engine skip non-matching characters quickly.
_SENTENCE_END = re.compile(
    r"""[.!?…।؟。！？\n\N{PARAGRAPH SEPARATOR}](?:
          (?<=\N{PARAGRAPH SEPARATOR})
        | (?<=[。！？])[。！？」』”）]*
        | (?<=\n)(?=[^\S\n]*+[^a-z\s])
        | (?<![\n。！？])(?<![.!?…]{2})[.!?…]*+["'”’)\]]*+(?=\s)
    )""",
    re.VERBOSE,
)
_TRAILING_ABBREVIATION = re.compile(rf"(?<![\w'’-]){_ABBREVIATION}$")
_LOWERCASE_CONTINUATION = re.compile(r"\s*[a-z]")
_ALPHANUMERIC = re.compile(r"\w")

_MAX_CACHED_CHUNKS = 1 << 17
_MAX_CACHED_CHUNK_LENGTH = 40  # In characters. Bounds the memory of the token cache.


def tokenize(text: str) -> list[str]:
    """Tokenizes text by the conventions of SST, preserving case.

    Emoji and scripts written without spaces are split into grapheme clusters.

    >>> tokenize("It's flat, and I can't finish it.")
    ['It', "'s", 'flat', ',', 'and', 'I', 'ca', "n't", 'finish', 'it', '.']

    Args:
        text: Raw text.

    Returns:
        The tokens, in order.
    """
    return list(chain.from_iterable(map(_token_cache.__getitem__, text.split())))


def _tokenize_chunk(chunk: str) -> tuple[str, ...]:
    """Tokenizes a string that contains no whitespace."""
    tokens = []
    for token in _TOKEN.findall(chunk):
        clitic = _CLITIC.search(token)
        tokens += [token[: clitic.start()], clitic[0]] if clitic else [token]
    return tuple(map(sys.intern, tokens))


class _TokenCache(dict[str, tuple[str, ...]]):
    """Caches `_tokenize_chunk`. Unlike with `lru_cache`, a hit needs no Python code to test the length."""

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        tokens = _tokenize_chunk(chunk)
        if len(self) >= _MAX_CACHED_CHUNKS:
            self.clear()
        if len(chunk) <= _MAX_CACHED_CHUNK_LENGTH:
            self[chunk] = tokens
        return tokens


_token_cache = _TokenCache()


def has_words(text: str) -> bool:
    """Checks whether `tokenize(repair_text(text))` is nonempty, without tokenizing all of `text`.

    Args:
        text: Raw text.

    Returns:
        False if `text` has only HTML markup, whitespace, control characters and format characters.
    """
    first_character = text[:1]  # A non-ASCII letter may be the mojibake of a space.
    return (first_character.isascii() and first_character.isalnum()) or _has_tokens(repair_text(text))


def _has_tokens(text: str) -> bool:
    return text[:1].isalnum() or _TOKEN.search("".join(text.split())) is not None


def check_text_length(text: str, location: str) -> None:
    """Checks the token count of a text. Texts of at most `MAX_WORDS` characters are not tokenized.

    Args:
        text: Raw text.
        location: The prefix of the error message, such as a file name and line number.

    Raises:
        InputError: If `text` has more than `MAX_WORDS` tokens.
    """
    if len(text) > MAX_WORDS:
        check_word_count(len(tokenize(repair_text(text))), location)


def normalize_token(token: str) -> str:
    """Lowercases a token, applies NFC, and maps typographic punctuation to ASCII.

    >>> normalize_token("N’T"), normalize_token("``") == normalize_token("”")
    ("n't", True)

    Args:
        token: One token.

    Returns:
        The token's vocabulary key.
    """
    normalized = unicodedata.normalize("NFC", token.lower()).translate(_NORMALIZATION_TABLE)
    return normalized.replace("''", '"') or token


def detokenize(tokens: Iterable[str]) -> str:
    """Joins tokens with conventional spacing around punctuation, quotes and clitics.

    >>> detokenize(["It", "is", "n't", "``", "dry", "''", "(", "yet", ")", "."])
    'It isn\\'t "dry" (yet).'

    Args:
        tokens: Penn-style tokens.

    Returns:
        The text.
    """
    return "".join(format_tokens(tokens))


def format_tokens(tokens: Iterable[str]) -> list[str]:
    """Returns each token as `detokenize` spells it, with the space before it."""
    parts: list[str] = []
    previous_token, previous_is_opening, in_quotes = "", True, False
    for token in tokens:
        is_opening, is_closing = token in _NO_SPACE_AFTER, bool(_NO_SPACE_BEFORE.fullmatch(token))
        if token == '"':
            in_quotes = not in_quotes
            is_opening, is_closing = in_quotes, not in_quotes
        is_attached = (
            previous_is_opening or is_closing or (_is_unspaced(previous_token) and _is_unspaced(token))
        )
        parts.append(("" if is_attached else " ") + _ASCII_QUOTES.get(token, token))
        previous_token, previous_is_opening = token, is_opening
    return parts


def _is_unspaced(token: str) -> bool:
    """Returns whether `token` starts with a character of a script that is written without spaces."""
    return not token.isascii() and regex.match(rf"[{_UNSPACED_SCRIPTS}。，、！？；：]", token) is not None


def split_sentences(text: str) -> list[str]:
    """Splits at terminators, paragraph separators, and line breaks not followed by a lowercase ASCII letter.

    >>> split_sentences("Dr. Lee loved it. we didn't! :(")
    ['Dr. Lee loved it.', "we didn't! :("]

    Args:
        text: Raw text.

    Returns:
        The sentences, stripped of surrounding whitespace. Empty if `text` has no tokens.
    """
    text = text.strip()
    ends = [match.end() for match in _SENTENCE_END.finditer(text) if _is_sentence_end(match)]
    if not ends:
        return [text] if _has_tokens(text) else []
    # A span with only punctuation or emoji is merged into the preceding sentence.
    spans = pairwise([0, *ends, len(text)])
    starts = [start for start, stop in spans if _ALPHANUMERIC.search(text, start, stop)]
    sentences = [text[start:stop].strip() for start, stop in pairwise([0, *starts[1:], len(text)])]
    return list(filter(_has_tokens, sentences))


def _is_sentence_end(match: re.Match[str]) -> bool:
    text, end = match.string, match.end()
    if match[0] == ".":
        return not _TRAILING_ABBREVIATION.search(text, max(0, end - 12), end)
    is_ambiguous = match[0].endswith(("..", "…", '"', "”", ")"))
    return not (is_ambiguous and _LOWERCASE_CONTINUATION.match(text, end))
