"""Options that override the automatic detection of a file's structure."""

import dataclasses
import logging
from collections.abc import Iterable
from typing import Any

from aspect_jax.errors import format_option

logger = logging.getLogger(__name__)


def _define_option(description: str, default: Any = None) -> Any:
    return dataclasses.field(default=default, metadata={"description": description})


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """Each field is a command-line flag and a config field. None means automatic detection."""

    text_column: str | None = _define_option("The column of raw text")
    tree_column: str | None = _define_option("The column of bracketed trees")
    aspect_column: str | None = _define_option("The column of aspect names, or `none` to ignore it")
    rating_column: str | None = _define_option("The column of ratings, or `none` to ignore it")
    aspect_columns: str | None = _define_option(
        "In a wide table, the columns that each rate one aspect: `food,service`"
    )
    group_column: str | None = _define_option("Rows with equal values in this column go to the same split")
    encoding: str | None = _define_option("A Python codec name: `cp1251`")
    delimiter: str | None = _define_option("The character between cells, or `tab`")
    quoting: str | None = _define_option("`csv` if quotes enclose cells, or `none` if they are text")
    sheet: str | None = _define_option("The name of the worksheet to read")
    rating_bins: str | None = _define_option("Bin edges, including both ends of the scale: `0,40,70,100`")
    rating_order: str | None = _define_option("The ratings from worst to best: `poor,fine,superb`")
    skip_bad_rows: bool = _define_option("Continue after rows that cannot be read, and list them", False)

    def warn_unused(self, names: Iterable[str], source_name: str, reason: str) -> None:
        """Logs a warning for each of the fields `names` that is set, though it has no effect for `reason`."""
        for name in names:
            if getattr(self, name):
                logger.warning("%s: %s has no effect, since %s.", source_name, format_option(name), reason)


OPTION_DESCRIPTIONS = {field.name: field.metadata["description"] for field in dataclasses.fields(ReadOptions)}
"""The source of `--help`, and of the table in docs/data.md."""

DEFAULT_OPTIONS = ReadOptions()


def split_comma_list(value: str | None) -> list[str]:
    """Returns the stripped, non-empty items of the comma-separated `value`.

    >>> split_comma_list("bad, fine,good")
    ['bad', 'fine', 'good']
    """
    return [item.strip() for item in (value or "").split(",") if item.strip()]
