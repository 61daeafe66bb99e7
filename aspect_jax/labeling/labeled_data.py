"""Gathers the labels of one run, from files, annotation sheets or fixed splits."""

import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aspect_jax.data.corpus import LabeledFile, load_splits, read_labeled_file
from aspect_jax.data.examples import Example, Splits
from aspect_jax.data.options import ReadOptions
from aspect_jax.data.splits import DATA_VERSION, normalize_text, split_examples
from aspect_jax.data.tables.columns import format_names
from aspect_jax.errors import InputError, format_option
from aspect_jax.io.files import STANDARD_STREAM

logger = logging.getLogger(__name__)


class LabeledData(NamedTuple):
    """What a model learns from.

    Attributes:
        examples: Every labeled text.
        split: Splits some of `examples` into train, dev and test.
        has_fixed_splits: `split` takes only all of `examples`, and its test split must never be trained on.
        aspects: Aspects that are labeled, also if no example mentions them.
        uncertain_texts: The normalized texts that were selected for being hard, and so cannot be scored.
    """

    examples: Sequence[Example]
    split: Callable[[Sequence[Example]], Splits] = split_examples
    has_fixed_splits: bool = False
    aspects: Collection[str] = ()
    uncertain_texts: Collection[str] = ()


def load_labeled_data(
    paths: Sequence[str], options: ReadOptions, data_version: int = DATA_VERSION
) -> LabeledData:
    """Reads files, or else one directory of splits or named corpus. See `load_splits`."""
    first_path = Path(paths[0]).expanduser()
    if len(paths) > 1 or paths[0] == STANDARD_STREAM or (first_path.exists() and not first_path.is_dir()):
        data = merge_files([read_labeled_file(Path(path).expanduser(), options) for path in paths])
        return data._replace(split=partial(split_examples, data_version=data_version))
    train, dev, test = load_splits(paths[0], options, data_version)
    dev_start, test_start = len(train), len(train) + len(dev)

    def split(examples: Sequence[Example]) -> Splits:
        return Splits(
            *map(list, (examples[:dev_start], examples[dev_start:test_start], examples[test_start:]))
        )

    return LabeledData([*train, *dev, *test], split, has_fixed_splits=True)


def merge_files(files: Sequence[LabeledFile]) -> LabeledData:
    """Concatenates `files`. Where two have one text, the later file's labels replace the earlier one's."""
    examples: list[Example] = []
    for file in files:
        if examples:
            texts = {normalize_text(example.text) for example in file.examples}
            kept = [example for example in examples if normalize_text(example.text) not in texts]
            if replaced_count := len(examples) - len(kept):
                logger.info(
                    "%s: replaces the labels of %d text(s) of an earlier file.", file.name, replaced_count
                )
            examples = kept
        examples += file.examples
    _check_common_aspects(files)
    return LabeledData(
        examples,
        aspects=frozenset().union(*(file.aspects for file in files)),
        uncertain_texts=frozenset().union(*(file.uncertain_texts for file in files)),
    )


def _check_common_aspects(files: Sequence[LabeledFile]) -> None:
    """A file's rows would count as not mentioning an aspect that only another file was labeled for."""
    aspect_sets = [
        file.aspects
        or {label.aspect for example in file.examples for label in example.labels if label.aspect}
        for file in files
    ]
    all_aspects, sheet_aspects = set().union(*aspect_sets), set().union(*(file.aspects for file in files))
    for file, aspects in zip(files, aspect_sets, strict=True):
        if all_aspects and not aspects:
            raise InputError(
                f"{file.name}: has no aspects, but another file has. To learn from its texts alone, give it "
                f"as {format_option('unlabeled')}."
            )
        # Only a sheet lists its aspects. In two other files, a rare aspect may be missing by chance.
        if missing_aspects := sorted((all_aspects if file.aspects else sheet_aspects) - aspects):
            raise InputError(
                f"{file.name}: has no {'column' if file.aspects else 'label'} for "
                f"{format_names(missing_aspects)}, which another file has. Label it there too, or else this "
                "file's rows would count as not mentioning it."
            )
