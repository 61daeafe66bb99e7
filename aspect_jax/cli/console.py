"""What every command line shares: logging to standard error, and errors without a traceback."""

import codecs
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aspect_jax.errors import InputError, option_formatter
from aspect_jax.io.escaping import escape_control_characters

_SIGNAL_EXIT_CODE_OFFSET = 128
_IRREGULAR_FLAGS = {"aspects": "--aspect", "initial_model": "--from"}
_ERROR_HANDLER_NAME = "aspect_jax.transliterate"
_ASCII_BY_SYMBOL = str.maketrans("├└│─↓→…—", "+`|-v>~-")  # Those of trees and score tables.


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "" if record.levelno < logging.WARNING else f"{record.levelname.title()}: "
        return prefix + escape_control_characters(record.getMessage())


def format_flag(option: str) -> str:
    """Returns the flag of `aspect-jax` for an option's Python name.

    >>> format_flag("text_column")
    '--text-column'
    """
    return _IRREGULAR_FLAGS.get(option) or "--" + option.replace("_", "-")


def _transliterate(error: UnicodeError) -> tuple[str, int]:
    """Replaces the characters that the console's encoding lacks."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_ASCII_BY_SYMBOL)
    return text.encode("ascii", "backslashreplace").decode(), error.end


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends the process without running the blocks that remove temporary files."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(
        signal.SIGTERM, lambda number, _: sys.exit(_SIGNAL_EXIT_CODE_OFFSET + number)
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


@contextmanager
def handle_cli_errors(
    format_option: Callable[[str], str] = format_flag, quiet: bool = False
) -> Iterator[None]:
    """Prints the package's log, and turns an `InputError` into one message and exit status 1.

    Args:
        format_option: Spells an option's Python name as this command line does.
        quiet: Prints only warnings and errors.
    """
    logger, handler = logging.getLogger("aspect_jax"), logging.StreamHandler()
    handler.setFormatter(_Formatter())
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.propagate = False
    logger.addHandler(handler)
    token = option_formatter.set(format_option)
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error(_ERROR_HANDLER_NAME, _transliterate)
        sys.stdout.reconfigure(errors=_ERROR_HANDLER_NAME)
    try:
        with _exit_on_sigterm():
            yield
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Python would report an error when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        logger.error("%s", error)
        sys.exit(1)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(_SIGNAL_EXIT_CODE_OFFSET + signal.SIGINT)
    finally:
        option_formatter.reset(token)
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
