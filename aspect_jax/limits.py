"""Input size limits, far above realistic sizes, that reject a malformed file before it exhausts memory."""

from aspect_jax.errors import InputError, format_option

MAX_WORDS = 20_000  # Per text. This also bounds the depth of its binary tree.
MAX_NESTING = 100_000  # Bracket depth, which exceeds the tree depth when there are unary chains.
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 10_000_000
MAX_CLASSES = 1_000


def check_word_count(word_count: int, location: str) -> None:
    """Raises an `InputError` that starts with `location` if `word_count` exceeds `MAX_WORDS`."""
    if word_count > MAX_WORDS:
        raise InputError(f"{location}: {word_count:,} words exceed the limit of {MAX_WORDS:,} per text.")


def check_class_count(class_count: int, role: str, location: str) -> None:
    """Raises an `InputError` if `class_count` exceeds `MAX_CLASSES`.

    Args:
        class_count: The number of distinct values.
        role: "aspect" or "rating".
        location: The prefix of the error message.
    """
    if class_count > MAX_CLASSES:
        raise InputError(
            f"{location}: {class_count:,} distinct {role}s exceed the limit of {MAX_CLASSES:,}. "
            f"If the labels are in another column, specify it with {format_option(f'{role}_column')}."
        )
