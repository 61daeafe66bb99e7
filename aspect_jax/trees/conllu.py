"""Reads dependency parses in the CoNLL-U format of Universal Dependencies."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from aspect_jax.errors import InputError
from aspect_jax.limits import check_word_count

_FIELD_COUNT = 10
_ID, _FORM, _HEAD, _RELATION = 0, 1, 6, 7
_NON_WORD_ID = re.compile(r"\d+[-.][1-9]\d*")  # A multiword token or an empty node.


class ConlluSentence(NamedTuple):
    """The syntactic words of one sentence. Multiword tokens and empty nodes are not in its basic tree.

    Attributes:
        line_number: The one-based number of its first line.
        words: Each word's form.
        heads: The one-based index of each word's head, or 0 for the root.
        relations: The label of the edge from each word to its head.
        metadata: The values of comments such as `# text = ...`, by key.
    """

    line_number: int
    words: list[str]
    heads: list[int]
    relations: list[str]
    metadata: dict[str, str]


def iterate_conllu_sentences(lines: Iterable[str], source_name: str) -> Iterator[ConlluSentence]:
    """Yields each sentence of `lines`. `source_name` is the name of the input, for messages."""
    for has_content, block in groupby(enumerate(lines, 1), lambda item: bool(item[1].strip())):
        if has_content and (sentence := _parse_sentence(list(block), source_name)).words:
            check_word_count(len(sentence.words), f"{source_name}, line {sentence.line_number}")
            yield sentence


def _parse_sentence(numbered_lines: list[tuple[int, str]], source_name: str) -> ConlluSentence:
    sentence = ConlluSentence(numbered_lines[0][0], [], [], [], {})
    for line_number, line in numbered_lines:
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            sentence.metadata[key.strip()] = value.strip()
            continue
        fields, expected_id = line.rstrip("\r\n").split("\t"), str(len(sentence.words) + 1)
        if len(fields) != _FIELD_COUNT:
            cause = f"has {len(fields)} tab-separated fields; expected {_FIELD_COUNT}"
        elif _NON_WORD_ID.fullmatch(fields[_ID]):
            continue
        elif fields[_ID] != expected_id:
            cause = f"has the ID {fields[_ID][:20]!r}; expected {expected_id}"
        elif not (fields[_HEAD].isdecimal() and len(fields[_HEAD]) < 10):
            cause = f"has the HEAD {fields[_HEAD][:20]!r}; expected a word's ID or 0"
        else:
            sentence.words.append(fields[_FORM])
            sentence.heads.append(int(fields[_HEAD]))
            sentence.relations.append(fields[_RELATION])
            continue
        raise InputError(f"{source_name}, line {line_number}: the CoNLL-U word {cause}.")
    return sentence
