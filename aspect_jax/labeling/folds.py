"""Chooses the labeled texts on which a way of training is scored."""

from collections.abc import Callable, Sequence
from itertools import chain

from aspect_jax.data.examples import Example, Splits, replace_labels
from aspect_jax.data.splits import split_into_folds

MAX_CROSS_VALIDATION_SIZE = 500
"""Above this many texts, one held-out split gives a narrow enough interval."""

FOLD_COUNT = 3
_MIN_SCORED_SIZE = 10


def create_folds(
    scorable: Sequence[Example], unscorable: Sequence[Example], split: Callable[[Sequence[Example]], Splits]
) -> list[Splits]:
    """Returns the splits of each scoring run. No text is held out twice, and too few texts give no run.

    Args:
        scorable: A fair sample of the data, which no initial model was trained on.
        unscorable: Examples that are only trained on, such as those selected for being hard.
        split: Splits a large `scorable`.
    """
    if len(scorable) < _MIN_SCORED_SIZE:
        return []
    if len(scorable) > MAX_CROSS_VALIDATION_SIZE or _is_one_fold(scorable, unscorable):
        folds = [hold_out(scorable, unscorable, split)]
    else:
        parts = split_into_folds(scorable, FOLD_COUNT)
        folds = [
            Splits([*chain(*parts[:index], *parts[index + 1 :]), *unscorable], [], part)
            for index, part in enumerate(parts)
        ]
    return [fold for fold in folds if fold.train and get_held_out(fold)]


def hold_out(
    scorable: Sequence[Example], unscorable: Sequence[Example], split: Callable[[Sequence[Example]], Splits]
) -> Splits:
    """Returns the splits of a single scoring run. See `create_folds`."""
    if _is_one_fold(scorable, unscorable):
        return Splits(list(unscorable), [], list(scorable))
    splits = split(scorable)
    return splits._replace(train=[*splits.train, *unscorable])


def pool_held_out(folds: Sequence[Splits], unscored_aspects: Sequence[str] = ()) -> list[Example]:
    """Returns the held-out examples of all `folds`, without their labels for `unscored_aspects`."""
    examples = list(chain.from_iterable(map(get_held_out, folds)))
    return replace_labels(examples, lambda label: [label] * (label.aspect not in unscored_aspects))


def get_held_out(splits: Splits) -> list[Example]:
    """Returns the examples that a run's scores come from."""
    return splits.test or splits.dev


def _is_one_fold(scorable: Sequence[Example], unscorable: Sequence[Example]) -> bool:
    """Returns whether all of `scorable` can be held out at once, as the random rows of a sheet can."""
    return _MIN_SCORED_SIZE <= len(scorable) <= len(unscorable) / (FOLD_COUNT - 1)
