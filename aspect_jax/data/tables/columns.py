"""Finds a table's columns by name, and its text column by name and values."""

import re
import statistics
from collections.abc import Sequence
from typing import Any

import regex

from aspect_jax.data.options import ReadOptions, split_comma_list
from aspect_jax.data.ratings import to_label_name
from aspect_jax.data.tables.rows import is_blank
from aspect_jax.errors import InputError, format_option

SAMPLE_ROW_COUNT = 500
"""The number of rows from which the text column is selected."""

PREDICTION_PREFIX, PROBABILITY_SUFFIX = "predicted_", "_probability"
SENTENCE_COLUMNS = ("split_number", "split_sentence")
"""With the two names above, the columns that `predict` adds."""

ANNOTATION_TEXT_COLUMN = "text_to_label"
"""The text column that `annotate` writes. Beside it, a column such as "content" is an aspect."""

# Recognized column names, normalized. A "label" column may contain aspects or ratings.
_COLUMN_NAMES_BY_ROLE = {
    "text": "text, texts, sentence, sentences, review, reviews, comment, comments, feedback, body, content, "
    "message, tweet, phrase, response, reviewtext, reviewbody, reviewcontent, sentencetext, commenttext, "
    "feedbacktext, customerreview, customerfeedback, texttolabel",
    "tree": "tree, parse, parsetree, sentenceparse",
    "aspect": "aspect, aspects, category, aspectcategory, topic",
    "rating": "rating, ratings, stars, star, starrating, score, polarity, sentiment, "
    "reviewrating, reviewscore",
    "label": "label, labels, class, target",
    "group": "reviewid, reviewno, reviewnr, reviewnum, reviewnumber, reviewidx, reviewindex, "
    "documentid, docid",
    "id": "id, responseid, respondentid",
}
_ROLE_BY_COLUMN_NAME = {
    name: role for role, names in _COLUMN_NAMES_BY_ROLE.items() for name in split_comma_list(names)
}
_ID_COLUMN_PATTERN = re.compile(
    r"(?i:^(|#|no|nr|number|n|row|idx|index|unnamed: \d+)$|(\b|_)id$)|[a-z]I[dD]$"
)
_NON_TEXT_PATTERN = re.compile(r"\s*([-+]?[\d.,]+|\[\])\s*")
_PROSE_WORD_PATTERN = regex.compile(r"(?<!\S)\p{Ll}|\p{Lo}{3}")  # Some scripts have neither case nor spaces.


def is_id_column(name: str) -> bool:
    """Returns whether `name` denotes a column of IDs or row numbers, whose integers are not ratings."""
    return _ID_COLUMN_PATTERN.search(name.strip()) is not None


def normalize_column_name(name: object) -> str:
    """Returns `name` in lowercase, without whitespace, punctuation or a parenthesized suffix.

    >>> normalize_column_name("Review_Text"), normalize_column_name("Rating (1-5)")
    ('reviewtext', 'rating')
    """
    label_name = (to_label_name(name) or "").lower()
    return re.sub(r"\([^()]*\)$|[\W_]", "", label_name) or label_name


def get_role(name: object) -> str | None:
    """Returns the role of a recognized column name, such as "rating" for "Stars", or else None."""
    return _ROLE_BY_COLUMN_NAME.get(normalize_column_name(name))


def find_text_column(
    header: Sequence[str], rows: Sequence[Sequence[Any]], options: ReadOptions, source_name: str
) -> tuple[int, bool]:
    """Finds the column to classify. Trees take precedence over texts, unless an option names the texts.

    Args:
        header: The column names.
        rows: The cells of the first data rows.
        options: Provides `text_column` and `tree_column`.
        source_name: The name of the input, for messages.

    Returns:
        The column's index, and whether it contains bracketed trees.
    """
    if ANNOTATION_TEXT_COLUMN in header:  # An option then names the column of another file of the same run.
        return header.index(ANNOTATION_TEXT_COLUMN), False
    if options.tree_column:
        options.warn_unused(["text_column"], source_name, f"{format_option('tree_column')} is set")
    elif options.text_column:
        return get_column_index(header, options.text_column, "text_column", source_name), False
    if (tree_column := find_column(header, "tree", options.tree_column, source_name)) is not None:
        return tree_column, True

    candidates = find_text_candidates(header, rows) or [
        column for column, name in enumerate(header) if get_role(name) == "text"
    ]
    if len(candidates) != 1:
        cause = "multiple candidates for the text column:" if candidates else "found no text column among"
        names = format_names([header[column] for column in candidates] or header)
        raise InputError(f"{source_name}: {cause} {names}. Choose one with {format_option('text_column')}.")
    return candidates[0], False


def find_text_candidates(header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> list[int]:
    """Returns the columns of text that have a recognized name or, if there is none, the columns of prose."""
    named_columns, prose_columns = [], []
    for column, name in enumerate(header):
        cells = [cells[column] for cells in rows if column < len(cells) and not is_blank(cells[column])]
        texts = [cell for cell in cells if isinstance(cell, str) and not _NON_TEXT_PATTERN.fullmatch(cell)]
        has_texts = 2 * len(texts) > len(cells)
        if get_role(name) == "text" and has_texts:
            named_columns.append(column)
        elif not (get_role(name) or name in SENTENCE_COLUMNS) and has_texts and is_prose(texts):
            prose_columns.append(column)
    if [normalize_column_name(header[column]) for column in named_columns] == ["response"]:
        return sorted(named_columns + prose_columns)  # It may be the owner's response to a review.
    # In a long file, a named column that is empty so far may have texts later.
    is_partial = len(rows) >= SAMPLE_ROW_COUNT and "text" in map(get_role, header)
    return named_columns or ([] if is_partial else prose_columns)


def is_prose(texts: Sequence[str]) -> bool:
    """Returns whether `texts` average two words that are not capitalized, unlike names and addresses."""
    return statistics.fmean([len(_PROSE_WORD_PATTERN.findall(text[:200])) for text in texts] or [0]) >= 2


def find_column(header: Sequence[str], role: str, explicit_name: str | None, source_name: str) -> int | None:
    """Finds the column for a role. Multiple candidates raise an `InputError`.

    Args:
        header: The column names.
        role: "tree", "aspect", "rating", "label" or "group".
        explicit_name: The value of the role's option, or None to search for a recognized name.
        source_name: The name of the input, for messages.

    Returns:
        The column index, or None if no column has a recognized name for `role`.
    """
    if explicit_name:
        return get_column_index(header, explicit_name, f"{role}_column", source_name)
    indices = [index for index, name in enumerate(header) if get_role(name) == role]
    if len(indices) > 1 and role != "group":
        option_names = ["aspect_column", "rating_column"] if role == "label" else [f"{role}_column"]
        raise InputError(
            f"{source_name}: multiple candidates for the {role} column: "
            f"{format_names([header[index] for index in indices])}. "
            f"Choose one with {' or '.join(map(format_option, option_names))}."
        )
    return indices[0] if indices else None


def get_column_index(header: Sequence[str], name: str, option_name: str, source_name: str) -> int:
    """Looks up a column by its exact name, or else by its normalized name.

    Args:
        header: The column names.
        name: The name to look up.
        option_name: The `ReadOptions` field that specified `name`, for messages.
        source_name: The name of the input, for messages.

    Returns:
        The index of the only matching column.
    """
    normalized_name = normalize_column_name(name)
    indices = [index for index, column_name in enumerate(header) if column_name == name] or [
        index
        for index, column_name in enumerate(header)
        if normalize_column_name(column_name) == normalized_name
    ]
    if len(indices) != 1:
        raise InputError(
            f"{source_name}: {format_option(option_name)} specifies {name!r}, which matches "
            f"{'multiple columns' if indices else 'no column'} of {format_names(header)}."
        )
    return indices[0]


def format_names(names: Sequence[object]) -> str:
    """Returns `names` quoted, comma-separated and truncated, for a message."""
    return ", ".join(repr(str(name)[:40]) for name in names[:30]) + (", ..." if len(names) > 30 else "")
