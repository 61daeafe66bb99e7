"""Loads labeled examples from a file, a directory of splits, or a named corpus."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from aspect_jax.data.classes import convert_ratings_to_classes
from aspect_jax.data.downloads import CORPORA, fetch_corpus
from aspect_jax.data.examples import Example, Splits, create_tree_example
from aspect_jax.data.options import DEFAULT_OPTIONS, ReadOptions
from aspect_jax.data.semeval import read_semeval
from aspect_jax.data.sources import BinarySource, TextSource, open_source
from aspect_jax.data.splits import DATA_VERSION, get_duplicate_key, split_examples, split_train_dev
from aspect_jax.data.tables.annotation_sheet import select_checked_rows
from aspect_jax.data.tables.examples import read_table_examples
from aspect_jax.data.tables.reader import open_source_table
from aspect_jax.errors import InputError
from aspect_jax.io.files import STANDARD_STREAM, read_bounded_lines
from aspect_jax.limits import check_class_count
from aspect_jax.trees.brackets import read_trees
from aspect_jax.trees.tokens import has_words

logger = logging.getLogger(__name__)

SAMPLE_PATH = Path(__file__).with_name("sample.csv")

_SPLIT_ALIASES = {
    "train": {"train", "training"},
    "dev": {"dev", "val", "valid", "validation"},
    "test": {"test"},
}


class LabeledFile(NamedTuple):
    """A file's examples and, if it is an annotation sheet, the fields of its `CheckedRows`."""

    name: str
    examples: list[Example]
    aspects: frozenset[str] = frozenset()
    uncertain_texts: frozenset[str] = frozenset()


def read_examples(
    path: str | Path, options: ReadOptions = DEFAULT_OPTIONS, default_columns: Mapping[str, str] = {}
) -> list[Example]:
    """Reads one labeled file.

    Args:
        path: A file in any supported format, or "-" for standard input.
        options: Overrides for the detected encoding, delimiter and columns.
        default_columns: As in `open_table`.

    Returns:
        At least one example, in file order.
    """
    return read_labeled_file(path, options, default_columns).examples


def read_labeled_file(
    path: str | Path, options: ReadOptions = DEFAULT_OPTIONS, default_columns: Mapping[str, str] = {}
) -> LabeledFile:
    """Like `read_examples`, but also returns what an annotation sheet records about its rows."""
    aspects = uncertain_texts = frozenset[str]()
    with open_source(path, options) as source:
        if source.format == "xml":
            examples = _read_xml_examples(source)
        elif isinstance(source, TextSource) and source.format == "brackets":
            text = "".join(read_bounded_lines(source.stream, source.name))
            examples = list(map(create_tree_example, read_trees(text, source.name)))
        else:
            with open_source_table(source, options, default_columns) as table:
                if checked_rows := select_checked_rows(table, options):
                    table, options, aspects, uncertain_texts = checked_rows
                examples = read_table_examples(table, options, is_wide=bool(aspects))
    if not examples:
        raise InputError(f"{source.name}: contains no labeled text.")
    if source.format in ("xml", "brackets") and options.rating_bins:
        ratings = {label.rating for example in examples for label in example.labels if label.rating}
        examples = convert_ratings_to_classes(
            examples, source.name, options, dict.fromkeys(ratings, source.name)
        )
    if not any(label.rating for example in examples for label in example.labels):
        options.warn_unused(["rating_bins", "rating_order"], source.name, "no text has a rating")
    _check_labels(examples, source.name)
    return LabeledFile(source.name, examples, aspects, uncertain_texts)


def load_splits(
    path: str | Path,
    options: ReadOptions = DEFAULT_OPTIONS,
    data_version: int = DATA_VERSION,
    default_columns: Mapping[str, str] = {},
) -> Splits:
    """Loads a dataset.

    Args:
        path: A directory of train, dev and test files; one file, which is split by hash; or the corpus
            name `sample`, `sst` or `mams`.
        options: Overrides for the detected encoding, delimiter and columns.
        data_version: See `DATA_VERSION`.
        default_columns: As in `open_table`.

    Returns:
        The train, dev and test examples.
    """
    data_path = Path(path).expanduser()
    if not str(path):
        raise InputError("The data path is empty.")
    if not data_path.exists() and str(path) != STANDARD_STREAM:
        data_path = _resolve_corpus_name(str(path))
    read_file = partial(read_examples, options=options, default_columns=default_columns)
    if data_path.is_dir():
        splits = _read_directory(data_path, read_file, data_version)
    else:
        # The sample keeps its first splits, so that every saved model is evaluated on texts it has not seen.
        splits = split_examples(read_file(data_path), 1 if data_path == SAMPLE_PATH else data_version)
    logger.info("%s: %d train, %d dev and %d test texts.", path, *map(len, splits))
    return splits


def _resolve_corpus_name(name: str) -> Path:
    if name == "sample":
        logger.info(
            "The sample corpus is model-written and model-labeled: its scores do not measure model quality."
        )
        return SAMPLE_PATH
    if name in CORPORA:
        return fetch_corpus(name)
    raise InputError(
        f"{name}: no such file or directory, and not a corpus name (sample, {', '.join(CORPORA)})."
    )


def _read_directory(directory: Path, read_file: Callable[[Path], list[Example]], data_version: int) -> Splits:
    paths = {split_name: _find_split_file(directory, split_name) for split_name in _SPLIT_ALIASES}
    if paths["train"] is None:
        raise InputError(f"{directory}: contains no train file, such as train.csv or train.txt.")
    train, dev, test = (read_file(path) if path else [] for path in paths.values())
    if not dev:
        logger.info("%s: no dev file; holding out 10%% of train.", directory)
        train, dev = split_train_dev(train, data_version)
    splits = Splits(train, dev, test)
    texts_by_split = {
        split_name: {get_duplicate_key(example.text) for example in examples}
        for split_name, examples in splits._asdict().items()
    }
    for first, second in combinations(texts_by_split, 2):
        if overlap_count := len(texts_by_split[first] & texts_by_split[second]):
            logger.warning(
                "%s: %d text(s) are in both %s and %s, and are kept.", directory, overlap_count, first, second
            )
    return splits


def _find_split_file(directory: Path, split_name: str) -> Path | None:
    """Returns the file whose stem is an alias of the split, or else the one whose stem contains an alias."""
    try:
        # Skip hidden files (".") and the lock files of open spreadsheets ("~").
        paths = sorted(path for path in directory.iterdir() if path.is_file() and path.name[0] not in ".~")
    except OSError as error:
        raise InputError(f"{directory}: cannot be read: {error.strerror}.") from error
    matches = [path for path in paths if path.stem.lower() in _SPLIT_ALIASES[split_name]] or [
        path for path in paths if _parse_split_names(path) == [split_name]
    ]
    if len(matches) > 1:
        file_names = ", ".join(path.name for path in matches)
        raise InputError(f"{directory}: multiple {split_name} files ({file_names}); expected one.")
    return matches[0] if matches else None


def _parse_split_names(path: Path) -> list[str]:
    words = re.findall("[a-z]+", path.stem.lower())
    return [split_name for split_name, aliases in _SPLIT_ALIASES.items() if aliases.intersection(words)]


def _read_xml_examples(source: BinarySource | TextSource) -> list[Example]:
    all_examples = [example for _, example in read_semeval(source)]
    examples = [example for example in all_examples if has_words(example.text)]
    if skipped_count := len(all_examples) - len(examples):
        logger.warning("%s: skipped %d sentence(s) with no text.", source.name, skipped_count)
    if not any(example.labels for example in examples):
        raise InputError(
            f"{source.name}: no <sentence> has an <aspectCategory> or <Opinion>. "
            "Aspect terms are not supported."
        )
    return examples


def _check_labels(examples: list[Example], source_name: str) -> None:
    label_set_counts = Counter(example.labels for example in examples)
    aspects = {label.aspect for labels in label_set_counts for label in labels}
    check_class_count(len(aspects), "aspect", source_name)
    conflicting_labels = {
        labels for labels in label_set_counts if len({label.aspect for label in labels}) < len(labels)
    }
    if conflicting_labels:
        logger.warning(
            "%s: %d text(s) have conflicting ratings for one aspect, such as %r.",
            source_name,
            sum(label_set_counts[labels] for labels in conflicting_labels),
            next(example.text[:60] for example in examples if example.labels in conflicting_labels),
        )
