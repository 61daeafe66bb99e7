"""Reads and writes Penn-style bracketed trees, as used by SST, treebanks and parsers."""

import io
import re
from collections.abc import Iterable, Iterator

from aspect_jax.errors import InputError
from aspect_jax.limits import MAX_CELL_CHARACTERS, MAX_CLASSES, MAX_NESTING, MAX_WORDS
from aspect_jax.trees.binarize import append_balanced_subtree
from aspect_jax.trees.escapes import convert_backslash_escapes, escape_token, unescape_token
from aspect_jax.trees.tree import UNLABELED, Tree

_LABEL_DETECTION_CHARACTERS = 20_000  # The length of the prefix that `has_labels` inspects.

# With re.ASCII a no-break space is not a separator, so it stays inside its token.
_TOKEN = re.compile(r"[^\s)]+|\)", re.ASCII)
_FIRST_TOKEN_IN_BRACKET = re.compile(r"\(\s*([^\s()]+)", re.ASCII)
_WORD_AFTER_BRACKET = re.compile(r"\)\s*[^\s()]", re.ASCII)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?", re.ASCII)
_CLOSING_BRACKETS = re.compile(r"\)+")
_NON_WHITESPACE = re.compile(r"\S")
_ESCAPED_BRACKET = re.compile(r"\\[()]")
_LINE_BREAK = re.compile(r"\r\n?|\n")
_TRACE_LABEL = "-NONE-"
_CLOSING_BRACKET = ")"
_ESCAPE_MASK = "__"  # As long as an escaped bracket, so that offsets are preserved.
_UNEXPECTED_TOKEN_MESSAGE = "unexpected word or closing bracket outside any tree"
_UNCLOSED_TREE_MESSAGE = "the tree that starts here has unbalanced brackets: it is missing a closing bracket"
_LONG_TREE_MESSAGE = (
    f"the tree that starts here has unbalanced brackets, or exceeds the limit of {MAX_CELL_CHARACTERS:,} "
    "characters"
)
# The word count is unknown until a tree ends, so internal nodes are temporarily numbered from this offset.
_INTERNAL_OFFSET = MAX_WORDS

type _ParsedSegment = tuple[int, tuple[str | None, ...]]
"""The text between two consecutive "(": its rating, then its words, with None for each ")"."""


class _BracketSyntaxError(Exception):
    """A parse error in the segment at `segment_index` of the text split at "("."""

    def __init__(self, reason: str, segment_index: int):
        super().__init__(reason, segment_index)
        self.reason = reason
        self.segment_index = segment_index

    def create_input_error(self, source: str, segments: list[str], first_line_number: int) -> InputError:
        """Returns the error with its line number, given that `segments` start at `first_line_number`."""
        line_break_count = len(_LINE_BREAK.findall("(".join(segments[: self.segment_index])))
        return InputError(f"{source}, line {first_line_number + line_break_count}: {self.reason}.")


def read_trees(text: str, source: str) -> list[Tree]:
    """Parses and binarizes every bracketed tree in `text`.

    Integer labels are kept as ratings. Other labels and traces are dropped, and a unary chain collapses
    to one node with its topmost rating.

    Args:
        text: Zero or more bracketed trees.
        source: The file name to use in error messages.

    Returns:
        The trees, in order.

    Raises:
        InputError: If `text` is malformed. The message gives `source` and the line number.
    """
    labeled = has_labels(text)
    segment_cache: dict[str, _ParsedSegment] = {}
    # One pass over the whole text is faster, but it neither resolves escapes nor explains stray text.
    if not _ESCAPED_BRACKET.search(text):
        segments = text.split("(")
        try:
            return list(_parse_segments(segments, labeled, segment_cache))
        except _BracketSyntaxError as error:
            if error.reason != _UNEXPECTED_TOKEN_MESSAGE:
                raise error.create_input_error(source, segments, first_line_number=1) from None
    trees: list[Tree] = []
    for line_number, tree_text in iterate_tree_texts(io.StringIO(text, newline=""), source):
        segments = convert_backslash_escapes(tree_text).split("(")
        try:
            trees += _parse_segments(segments, labeled, segment_cache)
        except _BracketSyntaxError as error:
            raise error.create_input_error(source, segments, line_number) from None
    return trees


def iterate_tree_texts(lines: Iterable[str], source_name: str) -> Iterator[tuple[int, str]]:
    """Splits a stream into its top-level trees, without parsing them.

    >>> list(iterate_tree_texts(["(1 a) (2 b)\\n", "(3\\n", " c)\\n"], "trees.txt"))
    [(1, '(1 a)'), (1, '(2 b)'), (2, '(3\\n c)')]

    Args:
        lines: The lines of a file, with their line endings.
        source_name: The file name to use in error messages.

    Yields:
        The one-based number of each tree's first line, and its verbatim text, for `parse_tree`.

    Raises:
        InputError: If there is text outside the trees, the brackets are unbalanced, or a tree exceeds
            `MAX_CELL_CHARACTERS`.
    """
    parts: list[str] = []  # The current tree's text in earlier lines.
    depth = character_count = first_line_number = escape_line_number = 0
    ambiguous_count = 0  # The occurrences of "\\)" in `parts` that were counted as closing brackets.
    has_escapes = False  # Whether "\\)" is known to be an escape in the current tree.

    def create_error(line_number: int, reason: str) -> InputError:
        hint = (
            f" Line {escape_line_number} has a backslash before a bracket: "
            "write a bracket in a word as -LRB- or -RRB-."
        )
        return InputError(f"{source_name}, line {line_number}: {reason}.{hint if escape_line_number else ''}")

    for line_number, line in enumerate(lines, 1):
        masked = line.replace("\\(", _ESCAPE_MASK)
        if ambiguous_count or "\\)" in masked:  # The rule of `convert_backslash_escapes`.
            if masked.count(")") > depth + masked.count("("):
                depth, ambiguous_count, has_escapes = depth + ambiguous_count, 0, True
            masked = masked.replace("\\)", _ESCAPE_MASK) if has_escapes else masked
        if "\\" in line and _ESCAPED_BRACKET.search(line):
            escape_line_number = line_number
        start = 0
        while True:
            if not depth:
                if not (first_character := _NON_WHITESPACE.search(line, start)):
                    break
                start, first_line_number, character_count = first_character.start(), line_number, 0
                if line[start] != "(":
                    raise create_error(line_number, _describe_stray_text(line[start:]))
            stop, depth = _find_tree_end(masked, start, depth)
            parts.append(line[start:stop])
            character_count += stop - start
            if character_count > MAX_CELL_CHARACTERS:
                raise create_error(first_line_number, _LONG_TREE_MESSAGE)
            if depth:
                ambiguous_count += masked.count("\\)", start)
                break
            yield first_line_number, "".join(parts)
            parts, start, ambiguous_count, has_escapes = [], stop, 0, False
    if depth:
        raise create_error(first_line_number, _UNCLOSED_TREE_MESSAGE)


def parse_tree(text: str, labeled: bool | None = None) -> Tree:
    """Parses and binarizes one bracketed tree, by the rules of `read_trees`.

    >>> parse_tree("(1 (2 not) (3 good))")
    Tree(words=('not', 'good'), left=(0,), right=(1,), labels=(2, 3, 1))

    Args:
        text: Exactly one bracketed tree.
        labeled: Whether the first token in each bracket is a label. Inferred from `text` if None.

    Returns:
        The tree.

    Raises:
        InputError: If `text` is malformed or does not contain exactly one tree.
    """
    converted = convert_backslash_escapes(text)
    labeled = has_labels(converted) if labeled is None else labeled
    try:
        trees = list(_parse_segments(converted.split("("), labeled, {}))
        if len(trees) != 1:
            raise _BracketSyntaxError(f"expected one tree, found {len(trees)}", 0)
    except _BracketSyntaxError as error:
        raise InputError(f"{text[:60]!r} is not a bracketed tree: {error.reason}.") from None
    return trees[0]


def format_tree(tree: Tree) -> str:
    """Serializes a tree in the bracket format of SST.

    >>> format_tree(Tree(("fine", ":)"), (0,), (1,)))
    '(-1 (-1 fine) (-1 :-RRB-))'

    Args:
        tree: A binary tree.

    Returns:
        One line of text, in which unlabeled nodes have the label -1.
    """
    word_count = len(tree.words)
    parts = []
    stack: list[int | None] = [tree.root]  # None marks a closing bracket.
    while stack:
        node = stack.pop()
        if node is None:
            parts.append(_CLOSING_BRACKET)
            continue
        parts.append(f" ({tree.labels[node] if tree.labels else UNLABELED}")
        if node < word_count:
            parts.append(f" {escape_token(tree.words[node])})")
        else:
            stack += [None, tree.right[node - word_count], tree.left[node - word_count]]
    return "".join(parts)[1:]


def has_labels(text: str) -> bool:
    """Detects whether bracketed trees have node labels.

    Args:
        text: One or more bracketed trees. Only a prefix is inspected.

    Returns:
        True if the first token in a bracket is a label, as in `(NP a b)`, and False if it is a word, as
        in `( ( a b ) c )`.
    """
    sample = text[:_LABEL_DETECTION_CHARACTERS].replace("\\(", _ESCAPE_MASK)
    first_tokens = _FIRST_TOKEN_IN_BRACKET.findall(sample)
    tag_count = sum(token.isascii() and token == token.upper() for token in first_tokens)
    trailing_word_count = len(_WORD_AFTER_BRACKET.findall(sample))
    # Lowercase labels are detected from the structure: `(a (b c) (d e))` is binary only if it has labels.
    has_labeled_structure = (
        not trailing_word_count and re.search(r"\) *\(", sample) and not re.search(r"\(\s*\(", sample)
    )
    return tag_count > len(first_tokens) - tag_count + trailing_word_count or bool(has_labeled_structure)


def _find_tree_end(line: str, start: int, depth: int) -> tuple[int, int]:
    """Scans `line` from `start` until `depth` returns to 0 or the line ends. Returns the offset and depth."""
    for match in _CLOSING_BRACKETS.finditer(line, start):
        run_start, run_stop = match.span()
        depth += line.count("(", start, run_start) - (run_stop - run_start)
        if depth <= 0:
            return run_stop + depth, 0
        start = run_stop
    return len(line), depth + line.count("(", start)


def _describe_stray_text(text: str) -> str:
    if text[0] == _CLOSING_BRACKET:
        return "unbalanced brackets: a closing bracket is outside any tree"
    return (
        f"the text {text[:40].rstrip()!r} is outside any tree. A file of bracketed trees must contain "
        "only trees: remove the sentences, comments and separators between them"
    )


def _parse_segments(
    segments: list[str], labeled: bool, segment_cache: dict[str, _ParsedSegment]
) -> Iterator[Tree]:
    """Yields the trees of a text that was split at "(". Each distinct segment is tokenized only once."""
    if _TOKEN.search(segments[0]):
        raise _BracketSyntaxError(_UNEXPECTED_TOKEN_MESSAGE, 0)
    open_brackets: list[tuple[int, int]] = []  # Each bracket's rating, and its offset in `children`.
    children: list[int] = []
    words: list[str] = []
    left: list[int] = []
    right: list[int] = []
    ratings: dict[int, int] = {}
    tree_start = 1
    for index in range(1, len(segments)):
        parsed = segment_cache.get(segments[index])
        if parsed is None:
            parsed = segment_cache[segments[index]] = _parse_segment(segments[index], labeled, index)
        rating, tokens = parsed
        open_brackets.append((rating, len(children)))
        if len(open_brackets) > MAX_NESTING:
            raise _BracketSyntaxError(f"bracket nesting exceeds the limit of {MAX_NESTING:,}", tree_start)
        for token in tokens:
            if not open_brackets:
                raise _BracketSyntaxError(_UNEXPECTED_TOKEN_MESSAGE, index)
            if token is not None:
                children.append(len(words))
                words.append(token)
                continue
            rating, child_offset = open_brackets.pop()
            child_count = len(children) - child_offset
            if child_count == 2:
                right.append(children.pop())
                left.append(children[-1])
                children[-1] = _INTERNAL_OFFSET + len(left) - 1
            elif child_count > 2:
                _check_tree_size(words, tree_start)
                root = append_balanced_subtree(children[child_offset:], left, right, _INTERNAL_OFFSET)
                children[child_offset:] = [root]
            if child_count and rating != UNLABELED:
                ratings[children[-1]] = rating
        if not open_brackets:
            _check_tree_size(words, tree_start)
            yield _build_tree(words, left, right, ratings)
            children, words, left, right, ratings = [], [], [], [], {}
            tree_start = index + 1
    if open_brackets:
        raise _BracketSyntaxError(_UNCLOSED_TREE_MESSAGE, tree_start)


def _parse_segment(segment: str, labeled: bool, segment_index: int) -> _ParsedSegment:
    tokens = _TOKEN.findall(segment)
    label = tokens.pop(0) if labeled and tokens and tokens[0] != _CLOSING_BRACKET else ""
    if tokens and tokens[0] == _CLOSING_BRACKET:
        raise _BracketSyntaxError("a bracket contains no word", segment_index)
    if label == _TRACE_LABEL:
        del tokens[:1]
    rating = _parse_rating(label, segment_index)
    return rating, tuple([None if token == _CLOSING_BRACKET else unescape_token(token) for token in tokens])


def _parse_rating(label: str, segment_index: int) -> int:
    if not _NUMBER.fullmatch(label):
        return UNLABELED
    rating = float(label.replace(",", "."))
    if not (rating.is_integer() and UNLABELED <= rating < MAX_CLASSES):
        raise _BracketSyntaxError(
            f"invalid label {label[:20]}; expected an integer from 0 to {MAX_CLASSES - 1}, or -1 (unlabeled)",
            segment_index,
        )
    return int(rating)


def _check_tree_size(words: list[str], segment_index: int) -> None:
    if not words:
        raise _BracketSyntaxError("the tree has no words", segment_index)
    if len(words) > MAX_WORDS:
        raise _BracketSyntaxError(f"the tree exceeds the limit of {MAX_WORDS:,} words", segment_index)


def _build_tree(words: list[str], left: list[int], right: list[int], ratings: dict[int, int]) -> Tree:
    """Builds a `Tree`, renumbering the internal nodes to start at `len(words)`."""
    shift = _INTERNAL_OFFSET - len(words)
    nodes = [*range(len(words)), *range(_INTERNAL_OFFSET, _INTERNAL_OFFSET + len(left))]
    return Tree(
        tuple(words),
        tuple([node if node < _INTERNAL_OFFSET else node - shift for node in left]),
        tuple([node if node < _INTERNAL_OFFSET else node - shift for node in right]),
        tuple([ratings.get(node, UNLABELED) for node in nodes]) if ratings else None,
    )
