"""What the scripts in this directory share: flags, config overrides, output and error reporting."""

import logging
import re
import runpy
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from absl import app, flags
from ml_collections import ConfigDict

from aspect_jax.cli.console import handle_cli_errors
from aspect_jax.config import changed, default_config, parse_value
from aspect_jax.errors import InputError
from aspect_jax.io.compilation_cache import enable_compilation_cache
from aspect_jax.io.escaping import escape_control_characters
from aspect_jax.io.modules import import_user_module, report_user_code_errors
from aspect_jax.studies.results import Results

_WORKDIR = flags.DEFINE_string(
    "workdir", None, "The output directory, from which runs resume. By default, a new one in runs/."
)
_CELL_MODULE = flags.DEFINE_string("cell_module", None, "A .py file or module name that registers a cell.")
_OVERRIDE_PREFIX = "--config."
_SCRIPT_DIRECTORY = Path(__file__).parent

type Overrides = dict[str, object]
"""The values of the --config.<field> flags, by dotted field name."""


def define_config_flag(default: str) -> flags.FlagHolder[str]:
    """Defines --config, the argument of `load_config`."""
    return flags.DEFINE_string("config", default, "A config file, as FILE or FILE:ARGUMENT.")


def define_data_flag(default: str) -> flags.FlagHolder[str]:
    """Defines --data, for scripts that have no config file."""
    return flags.DEFINE_string("data", default, "A file, a directory of splits, or sample, sst or mams.")


def define_seeds_flag(default: int) -> flags.FlagHolder[int]:
    """Defines --seeds."""
    return flags.DEFINE_integer("seeds", default, "The number of seeds to train.", lower_bound=1)


def launch(main: Callable[[Overrides], None], initialize: Callable[[], None] = lambda: None) -> None:
    """Parses the command line, imports --cell_module, calls `main` and exits.

    Args:
        main: The script. An `InputError` from it is printed as one line, with exit status 1.
        initialize: Called before any user code, which might start a JAX backend.
    """
    # Not `config_flags.DEFINE_config_file`: it rejects overrides that precede --config, needs a config file
    # to define them, searches only the working directory, and prints a traceback for a mistyped field.
    override_texts, other_arguments = _split_arguments(sys.argv)

    def run_main(positional_arguments: list[str]) -> None:
        with handle_cli_errors(_format_flag):
            if positional_arguments[1:]:
                raise InputError(f"Unexpected argument {positional_arguments[1]!r}; see --help.")
            logging.getLogger().setLevel(logging.WARNING)  # absl enables INFO for every library.
            enable_compilation_cache()
            initialize()
            if _CELL_MODULE.value:
                import_user_module(_CELL_MODULE.value)
            main({name: parse_value(default_config(), name, text) for name, text in override_texts.items()})

    for flag in flags.FLAGS.get_flags_for_module(__name__):  # --help lists only the script's key flags.
        flags.FLAGS.register_key_flag_for_module(sys.argv[0], flag)
    app.run(run_main, argv=other_arguments)


def load_config(reference: str, overrides: Overrides) -> ConfigDict:
    """Calls a config file's `get_config`.

    Args:
        reference: FILE or FILE:ARGUMENT. FILE is relative to the working directory or to the scripts.
        overrides: Values that replace the file's.

    Returns:
        The config.
    """
    file_name, argument = re.fullmatch(r"(.*?)(?:(?<=\.py):(.*))?", reference).groups()
    path = next((path for path in (Path(file_name), _SCRIPT_DIRECTORY / file_name) if path.is_file()), None)
    if path is None:
        raise InputError(f"{file_name}: no such config file in the working directory or {_SCRIPT_DIRECTORY}.")
    with report_user_code_errors(path):
        get_config = runpy.run_path(str(path)).get("get_config")
        if get_config is None:
            raise InputError("a config file must define get_config().")
        config = get_config(argument) if argument else get_config()
        if not isinstance(config, ConfigDict):
            raise InputError(f"get_config() returned {type(config).__name__}; expected a ConfigDict.")
    return changed(config, overrides)


def get_data_path(data_flag: flags.FlagHolder[str], overrides: Overrides) -> str:
    """Returns --data if it was given, otherwise --config.data.path or the default of --data."""
    return data_flag.value if data_flag.present else overrides.get("data.path", data_flag.value)


def resolve_workdir(prefix: str) -> Path:
    """Returns --workdir or, without it, a unique path in runs/ whose name starts with `prefix`."""
    if _WORKDIR.value:
        return Path(_WORKDIR.value).expanduser()
    return Path("runs", f"{prefix}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")


def reject_overrides(overrides: Overrides) -> None:
    """Raises `InputError` if there are any `overrides`, for scripts whose configs are fixed."""
    if overrides:
        raise InputError(
            f"{_OVERRIDE_PREFIX}{min(overrides)} is not supported: this script's configs are fixed."
        )


def write_results(results: Results, stem: Path) -> None:
    """Writes `results` to `stem`.md and `stem`.csv, and prints them."""
    results.write(stem)
    print(f"\n{escape_control_characters(str(results))}\n\nWritten to {stem}.md and .csv.", flush=True)


def _split_arguments(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Returns the text of each --config.<field> flag by field name, and the other arguments."""
    override_texts, other_arguments, remaining = {}, [], iter(arguments)
    for argument in remaining:
        if argument.startswith(_OVERRIDE_PREFIX):
            name, separator, text = argument.removeprefix(_OVERRIDE_PREFIX).partition("=")
            override_texts[name] = text if separator else next(remaining, "")
        else:
            other_arguments.append(argument)
    return override_texts, other_arguments


def _format_flag(option: str) -> str:
    return f"{_OVERRIDE_PREFIX}data.{option}" if option in default_config().data else f"--{option}"
