"""Hash-based splits: an example's split is independent of the seed, the row order and the other rows."""

import hashlib
import unicodedata
from collections.abc import Iterable, Iterator

import regex

from aspect_jax.data.examples import Example, Splits
from aspect_jax.trees.repair import repair_text

DATA_VERSION = 2
"""A checkpoint resumes with the version that it started with. Version 1 neither repairs text nor ignores
punctuation in the split."""

_IGNORED_CHARACTERS = regex.compile(r"[\p{P}\s`´^~+=|<>]+")


def normalize_text(text: str) -> str:
    """Returns `text` in NFKC form, case-folded and with whitespace collapsed.

    >>> normalize_text("  Très\\tBON ")
    'très bon'
    """
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def hash_text(text: str) -> int:
    """Returns a platform-independent, unsigned 64-bit hash of the normalized `text`."""
    text_bytes = normalize_text(text).encode("utf-8", "surrogatepass")
    return int.from_bytes(hashlib.blake2b(text_bytes, digest_size=8).digest(), "big")


def get_duplicate_key(text: str) -> str:
    """Returns a key that texts share if they differ only in case, spacing, punctuation or markup.

    >>> get_duplicate_key("It wasn&#39;t  HOT!"), get_duplicate_key("it wasnt hot")
    ('itwasnthot', 'itwasnthot')
    """
    return _IGNORED_CHARACTERS.sub("", normalize_text(repair_text(text)))


def split_examples(examples: Iterable[Example], data_version: int = DATA_VERSION) -> Splits:
    """Splits a dataset by the hash of each example's group or text.

    Args:
        examples: The whole dataset.
        data_version: See `DATA_VERSION`.

    Returns:
        About 70% of `examples` as train, 10% as dev and 20% as test.
    """
    splits = Splits([], [], [])
    split_by_last_digit = [splits.train] * 7 + [splits.dev] + [splits.test] * 2
    for example, split_key in _assign_split_keys(examples, data_version):
        split_by_last_digit[split_key % 10].append(example)
    return splits


def split_train_dev(
    examples: Iterable[Example], data_version: int = DATA_VERSION
) -> tuple[list[Example], list[Example]]:
    """Holds out a dev set by the hash of each example's group or text.

    Args:
        examples: The training data.
        data_version: See `DATA_VERSION`.

    Returns:
        About 90% of `examples` as train, and 10% as dev.
    """
    train: list[Example] = []
    dev: list[Example] = []
    for example, split_key in _assign_split_keys(examples, data_version):
        # Use the tens digit: `split_examples` may already have filtered on the last digit.
        (train if split_key // 10 % 10 else dev).append(example)
    return train, dev


def split_into_folds(examples: Iterable[Example], fold_count: int) -> list[list[Example]]:
    """Partitions `examples` by the hash of each one's group or text. A fold can be empty."""
    folds: list[list[Example]] = [[] for _ in range(fold_count)]
    for example, split_key in _assign_split_keys(examples, DATA_VERSION):
        folds[split_key % fold_count].append(example)
    return folds


def _assign_split_keys(examples: Iterable[Example], data_version: int) -> Iterator[tuple[Example, int]]:
    """Pairs each example with the hash of its group or text. A duplicate text reuses its first key."""
    key_by_text_hash: dict[int, int] = {}
    for example in examples:
        text_hash = hash_text(example.text if data_version == 1 else get_duplicate_key(example.text))
        split_key = text_hash if example.group is None else hash_text(example.group)
        yield example, key_by_text_hash.setdefault(text_hash, split_key)
