"""Reads the text formats that have fixed columns."""

import ast
import re
from collections.abc import Callable, Iterator
from typing import Any

from aspect_jax.data.semeval import read_semeval
from aspect_jax.data.sources import BinarySource, TextSource
from aspect_jax.data.tables.rows import MalformedCells, NamedRows, Row
from aspect_jax.errors import InputError
from aspect_jax.io.files import read_bounded_lines
from aspect_jax.trees.binarize import binarize_dependency_parse
from aspect_jax.trees.brackets import format_tree, iterate_tree_texts
from aspect_jax.trees.conllu import iterate_conllu_sentences

_FASTTEXT_LABEL_PATTERN = re.compile(r"(?<!\S)__label__(\S+)")


def read_plain_text(source: TextSource) -> NamedRows:
    """Reads one text per line."""
    return NamedRows(["text"], _parse_lines(source, lambda line: [line]))


def read_fasttext(source: TextSource) -> NamedRows:
    """Reads lines such as `__label__food Cold soup`."""

    def parse_line(line: str) -> list[Any]:
        return [_FASTTEXT_LABEL_PATTERN.sub("", line).strip(), _FASTTEXT_LABEL_PATTERN.findall(line)]

    return NamedRows(["text", "label"], _parse_lines(source, parse_line))


def read_tuples(source: TextSource) -> NamedRows:
    """Reads lines such as `Cold soup####[['soup', 'food quality', 'negative']]`, as in TASD and ASQP."""

    def parse_line(line: str) -> list[Any]:
        text, _, tuples = line.rpartition("####")
        try:
            items = ast.literal_eval(tuples) if line.strip() else []
            return [text, [{"aspect": item[1].strip(), "rating": item[2].strip()} for item in items]]
        except (SyntaxError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return MalformedCells([line], "expected a text, '####' and a list of [term, category, polarity].")

    return NamedRows(["text", "label"], _parse_lines(source, parse_line))


def read_brackets(source: TextSource) -> NamedRows:
    """Reads one row per bracketed tree."""
    trees = iterate_tree_texts(read_bounded_lines(source.stream, source.name), source.name)
    return NamedRows(["tree"], ((line_number, [text]) for line_number, text in trees))


def read_conllu(source: TextSource) -> NamedRows:
    """Reads one row per sentence, with its binarized parse."""

    def iterate_rows() -> Iterator[Row]:
        for sentence in iterate_conllu_sentences(read_bounded_lines(source.stream, source.name), source.name):
            text = sentence.metadata.get("text") or " ".join(sentence.words)
            heads = [head - 1 if head else index for index, head in enumerate(sentence.heads)]
            try:
                cells = [text, format_tree(binarize_dependency_parse(sentence.words, heads))]
            except InputError:
                cells = MalformedCells([text], "the HEAD column has a cycle, or an ID that no word has.")
            yield sentence.line_number, cells

    return NamedRows(["text", "tree"], iterate_rows())


def read_xml(source: BinarySource | TextSource) -> NamedRows:
    """Reads the texts of a SemEval file."""
    return NamedRows(["text"], ((number, [example.text]) for number, example in read_semeval(source)))


def _parse_lines(source: TextSource, parse_line: Callable[[str], list[Any]]) -> Iterator[Row]:
    for line_number, line in enumerate(read_bounded_lines(source.stream, source.name), 1):
        yield line_number, parse_line(line.rstrip("\r\n"))
