"""Parses label cells: missing values, lists of names, and nested objects."""

import ast
import json
import re
from collections import Counter
from collections.abc import Set
from contextlib import suppress
from functools import lru_cache
from typing import Any

from aspect_jax.data.examples import Label
from aspect_jax.data.ratings import to_label_name
from aspect_jax.data.tables.columns import get_role
from aspect_jax.data.tables.rows import UnsavedFormula, is_blank
from aspect_jax.errors import InputError

# The placeholders that people, R, pandas, databases and spreadsheets write for a missing value.
MISSING_VALUES = frozenset(["na", "n/a", "#N/A", "nan", "null", "-", "'-", "--", "–", "—"])
_SPREADSHEET_ERRORS = ("#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
PRESENT_MARKS = frozenset(["1", "yes", "y", "true", "x", "✓", "✔"])
ABSENT_MARKS = frozenset(["0", "no", "n", "false"])
MARKS = PRESENT_MARKS | ABSENT_MARKS


def get_missing_values(has_plus: bool) -> frozenset[str]:
    """Returns `MISSING_VALUES`, without "-" if "+" is a rating: then so is "-"."""
    return MISSING_VALUES - {"-"} if has_plus else MISSING_VALUES


def get_items(cell: object) -> list[Any]:
    """Returns the items of a cell: those of a list, or of a list that was saved as text, or else itself.

    >>> get_items("['food', 'price']"), get_items("[food, price]"), get_items("food"), get_items(" ")
    (['food', 'price'], ['food', 'price'], ['food'], [])
    """
    if type(cell) is str and cell.lstrip()[:1] in ("[", "{"):
        cell = _parse_list_text(cell.strip())
        cell = cell.get("choices", cell) if isinstance(cell, dict) else cell  # Label Studio's CSV.
    return cell if isinstance(cell, list) else [] if is_blank(cell) else [cell]


def parse_name(item: object) -> str | None:
    """Returns the label name of one item, or None if it is blank."""
    if isinstance(item, UnsavedFormula):
        raise InputError(item.format_error())
    if isinstance(item, list | tuple | dict | set) or item in _SPREADSHEET_ERRORS:
        raise InputError(f"expected a string or number as a label; got {str(item)[:60]}.")
    return normalize_item(item)


def parse_rating(cell: object) -> str | None:
    """Like `parse_name`, for a cell that may be a list of one item."""
    items = get_items(cell)
    return parse_name(items[0] if len(items) == 1 else items or None)


def parse_nested_labels(item: object) -> list[Label]:
    """Parses `{"aspect": "food", "rating": 2}`, `{"food": 2, "price": 4}` or `["food", 2]`."""
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str):
        item = {item[0]: item[1]}
    elif isinstance(item, list) and list(map(type, item)) == [int, int, str]:  # A span from doccano.
        item = {"aspect": item[2]}
    if not isinstance(item, dict):
        raise InputError(f'the label {str(item)[:60]} is not an object with an "aspect" or "rating" key.')
    # Where both keys occur, "aspect" is a word of the text and "category" is its class.
    fields = {
        get_role(key): item[key] for key in sorted(item, key=lambda key: "category" in str(key).lower())
    }
    if "aspect" in fields or "rating" in fields:
        rating = next((item[key] for key in ("rating", "polarity") if key in item), fields.get("rating"))
        label = Label(parse_name(fields.get("aspect")), parse_rating(rating))
        return [label] if any(label) and MISSING_VALUES.isdisjoint(label) else []
    labels = (Label(parse_name(key), parse_rating(value)) for key, value in item.items())
    return [label for label in labels if label.rating and label.rating not in MISSING_VALUES]


def split_aspect_lists(names: Set[str]) -> dict[str, list[str]]:
    """Maps each of `names` that is a list, such as "food + price", to its items.

    A separator may also be part of a name, so the other names decide. An item of a list with `, ; | +` also
    occurs in another name; one with `#` occurs alone; and with `/`, `&` or "and", every item occurs alone.
    """

    def split(name: str, separator_regex: str) -> list[str]:
        return list(filter(None, map(to_label_name, re.split(separator_regex, name))))

    items_by_name = {name: split(name, "[,;|+]") for name in names}
    item_counts = Counter(item for items in items_by_name.values() for item in set(items))
    lists = {
        name: items if len(items) > 1 and any(item_counts[item] > 1 for item in items) else [name]
        for name, items in items_by_name.items()
    }
    for separator_regex, is_list in (("#", any), (r"[/&]|\band\b", all)):
        single_names = {item for items in lists.values() for item in items}
        parts_by_name = {
            name: parts
            for name in single_names
            if len(parts := split(name, separator_regex)) > 1
            and is_list(map(single_names.__contains__, parts))
        }
        lists = {
            name: [part for item in items for part in parts_by_name.get(item, [item])]
            for name, items in lists.items()
        }
    return {name: items for name, items in lists.items() if items != [name]}


@lru_cache(maxsize=4096, typed=True)
def normalize_item(item: object) -> str | None:
    """Like `to_label_name`, but line breaks become list separators, and "1.0" becomes "1"."""
    if isinstance(item, str):
        item = re.sub(r"^(\d+)\.0+$", r"\1", item.strip().replace("\n", ";"))
    return to_label_name(item)


@lru_cache(maxsize=4096)
def _parse_list_text(text: str) -> Any:
    if text[-1] not in "]}":
        return text
    if re.search(r"""^\[\s*[\[({]|['"]\s*:""", text):
        for parse in (json.loads, ast.literal_eval):
            with suppress(SyntaxError, ValueError, TypeError, RecursionError):
                return parse(text)
    # Not `literal_eval`, which would concatenate the items of NumPy's "['food' 'price']".
    matches = re.finditer(r"""'([^']*)'|"([^"]*)"|([^\s,;\[\]{}][^,;\[\]{}]*)""", text)
    return [match[match.lastindex or 0].strip() for match in matches]
