"""Converts the rows of a labeled table to examples."""

import logging
from collections import defaultdict
from collections.abc import Callable, Set
from itertools import islice
from typing import Any

from aspect_jax.data.classes import convert_ratings_to_classes
from aspect_jax.data.examples import Example, Label, create_tree_example, replace_labels
from aspect_jax.data.options import ReadOptions
from aspect_jax.data.ratings import to_label_name
from aspect_jax.data.splits import normalize_text
from aspect_jax.data.tables import label_cells
from aspect_jax.data.tables.layouts import NO_COLUMN, TableLayout, detect_layout
from aspect_jax.data.tables.reader import Table
from aspect_jax.data.tables.rows import format_cell, is_blank
from aspect_jax.errors import InputError, format_option
from aspect_jax.trees.brackets import has_labels, parse_tree
from aspect_jax.trees.tokens import has_words

logger = logging.getLogger(__name__)

_TREE_SAMPLE_SIZE = 100
_NO_LABEL = "with no label"


def read_table_examples(table: Table, options: ReadOptions, is_wide: bool = False) -> list[Example]:
    """Reads a labeled table into memory.

    Args:
        table: An open table, whose rows are consumed.
        options: Overrides for the label columns, and the rating bins and order.
        is_wide: As in `detect_layout`.

    Returns:
        One example per distinct normalized text, with the labels of all its rows.
    """
    intern_value = _create_interner()
    row_numbers, rows, skipped_rows = [], [], defaultdict(list)
    for row_number, cells in table.rows:
        if has_words(table.get_text(cells)):
            row_numbers.append(row_number)
            rows.append([intern_value(cell) if type(cell) is str else cell for cell in cells])
        elif type(cells) is list and not all(map(is_blank, cells)):
            skipped_rows["that repeat the header" if cells == table.header else "with no text"].append(
                row_number
            )
    if not rows:
        raise InputError(f"{table.source}: the table has no data rows with a text.")
    layout = detect_layout(table, rows, options, is_wide)
    text_name, text_kind = table.header[table.text_column], "trees" if table.has_trees else "text"
    logger.info("%s: %s in %r; %s.", table.source, text_kind, text_name, layout.format_columns(table.header))

    has_tree_labels = table.has_trees and has_labels(
        "\n".join(map(table.get_text, islice(rows, _TREE_SAMPLE_SIZE)))
    )
    missing_values = label_cells.get_missing_values(any("+" in cells for cells in rows))
    examples_by_text: dict[str, Example] = {}
    rating_locations: dict[str, str] = {}
    for row_number, cells in zip(row_numbers, rows, strict=True):
        try:
            example = _parse_row(cells, table, layout, has_tree_labels, missing_values)
        except InputError as error:
            raise InputError(f"{table.format_location(row_number)}: {error}") from None
        if example is None:
            skipped_rows[_NO_LABEL].append(row_number)
            continue
        for label in example.labels:
            if label.rating is not None and label.rating not in rating_locations:
                rating_locations[label.rating] = table.format_location(row_number)
        normalized_text = normalize_text(example.text)
        text, labels, tree, group = examples_by_text.get(normalized_text, example)
        merged_labels = intern_value(tuple(dict.fromkeys(labels + example.labels)))
        examples_by_text[normalized_text] = Example(text, merged_labels, tree, group)

    _log_skipped_rows(table, layout, skipped_rows)
    if merged_count := len(rows) - len(examples_by_text) - len(skipped_rows[_NO_LABEL]):
        logger.info("%s: merged %d row(s) into earlier rows with the same text.", table.source, merged_count)
    examples = _split_aspect_lists(list(examples_by_text.values()), table.source)
    if layout.nested_column is not None and not options.rating_order and _are_indicators(examples):
        return replace_labels(
            examples, lambda label: [Label(label.aspect, None)] * (label.rating in label_cells.PRESENT_MARKS)
        )
    return convert_ratings_to_classes(examples, table.source, options, rating_locations)


def _create_interner() -> Callable[[Any], Any]:
    """Returns a function that maps equal values to one object, which halves a large table's memory use."""
    interned_values: dict[Any, Any] = {}
    return lambda value: interned_values.setdefault(value, value)


def _parse_row(
    cells: list[Any], table: Table, layout: TableLayout, has_tree_labels: bool, missing_values: Set[str]
) -> Example | None:
    """Returns the row's example, with ratings not yet mapped to classes, or None if it has no label."""
    example = Example(table.get_text(cells).strip(), ())
    if layout.sentence_column is not None:
        example = Example(format_cell(cells[layout.sentence_column]).strip() or example.text, ())
    elif table.has_trees:
        example = create_tree_example(parse_tree(example.text, has_tree_labels))
    labels = list(example.labels)
    if layout.wide:
        labels = layout.wide.parse_labels(cells)
    elif layout.nested_column is not None:
        if is_blank(cell := cells[layout.nested_column]):
            return None
        labels = [
            label for item in label_cells.get_items(cell) for label in label_cells.parse_nested_labels(item)
        ]
    elif layout.aspect_column is not None or layout.rating_column is not None:
        labels = _parse_long_labels(cells, layout, missing_values)
        if not labels:
            return None
    group = None if layout.group_column is None else to_label_name(cells[layout.group_column])
    return Example(example.text, tuple(labels), example.tree, group)


def _parse_long_labels(cells: list[Any], layout: TableLayout, missing_values: Set[str]) -> list[Label]:
    """Returns the row's label, or one per item of a list of aspects. Skips incomplete labels."""
    rating = None if layout.rating_column is None else label_cells.parse_rating(cells[layout.rating_column])
    if layout.rating_column is not None and (rating is None or rating in missing_values):
        return []
    if layout.aspect_column is None:
        return [Label(None, rating)]
    aspects = map(label_cells.parse_name, label_cells.get_items(cells[layout.aspect_column]))
    return [Label(aspect, rating) for aspect in aspects if aspect and aspect not in missing_values]


def _are_indicators(examples: list[Example]) -> bool:
    """Detects objects such as {"food": 0, "price": 1}, which mark every aspect of every text."""
    label_sets = {example.labels for example in examples}
    aspect_sets = {frozenset(label.aspect for label in labels) for labels in label_sets}
    is_dense = len(aspect_sets) == 1 and all(len(aspects) > 1 for aspects in aspect_sets)
    return is_dense and all(label.rating in label_cells.MARKS for labels in label_sets for label in labels)


def _split_aspect_lists(examples: list[Example], source_name: str) -> list[Example]:
    aspects = {label.aspect for example in examples for label in example.labels if label.aspect}
    if not (lists := label_cells.split_aspect_lists(aspects)):
        return examples
    logger.warning("%s: parsed cells such as %r as lists of aspects.", source_name, min(lists))
    return replace_labels(
        examples,
        lambda label: [Label(item, label.rating) for item in lists.get(label.aspect or "", ())] or [label],
    )


def _log_skipped_rows(table: Table, layout: TableLayout, skipped_rows: dict[str, list[int]]) -> None:
    for reason, row_numbers in skipped_rows.items():
        message = "%s: skipped %d row(s) %s, the first at %s %d."
        logger.warning(message, table.source, len(row_numbers), reason, table.row_unit, row_numbers[0])
    if _NO_LABEL in skipped_rows and None not in (layout.aspect_column, layout.rating_column):
        message = "Each row requires an aspect and a rating. To ignore one, set %s or %s to %r."
        logger.info(message, format_option("aspect_column"), format_option("rating_column"), NO_COLUMN)
