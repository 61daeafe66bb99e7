"""The error for invalid user input, and the spelling of options in messages."""

from collections.abc import Callable
from contextvars import ContextVar

option_formatter: ContextVar[Callable[[str], str]] = ContextVar("option_formatter", default="`{}`".format)
"""Maps an option's Python name to its spelling in the current interface. Command lines set it."""


class InputError(ValueError):
    """A file, option or path is invalid. The message names the location and the cause.

    Command lines print it without a traceback.
    """


def format_option(name: str) -> str:
    """Spells an option for a message: `--text-column` in `aspect-jax`, and as below in Python.

    >>> format_option("text_column")
    '`text_column`'
    """
    return option_formatter.get()(name)
