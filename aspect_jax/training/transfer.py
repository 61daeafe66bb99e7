"""Starts a run from a saved model, whose aspects and ratings may differ from the run's."""

import dataclasses
from collections.abc import Collection, Sequence
from itertools import product
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from aspect_jax.data.ratings import parse_numeric_rating, sort_ratings
from aspect_jax.data.tasks import Task
from aspect_jax.errors import InputError
from aspect_jax.inference.classifier import MemberParams
from aspect_jax.inference.model import Model


def has_common_scale(ratings: Collection[str], other_ratings: Collection[str]) -> bool:
    """Returns whether one set of ratings contains the other, or they are overlapping words of one scale."""
    first, second = set(ratings), set(other_ratings)
    if first.isdisjoint(second):
        return not (first or second)
    if first <= second or second <= first:
        return True
    try:
        sort_ratings(first | second)
    except InputError:  # As for "bad" and "negative", which have one rank.
        return False
    return all(parse_numeric_rating(rating) is None for rating in first)


def extend_task(task: Task, initial_task: Task, rating_order: str | None) -> Task:
    """Adds to `task` the classes of `initial_task` that the new labels lack, if both have one scale."""
    if not has_common_scale(task.ratings, initial_task.ratings):
        return task
    ratings = initial_task.ratings
    if rating_order or not set(task.ratings) <= set(ratings):
        ratings = sort_ratings([*task.ratings, *ratings], rating_order)
    aspects = tuple(sorted({*task.aspects, *initial_task.aspects})) if task.aspects else ()
    return dataclasses.replace(task, aspects=aspects, ratings=ratings)


def transfer_members(initial_model: Model, task: Task, members: list[MemberParams]) -> list[MemberParams]:
    """Returns the parameters of `initial_model`, with those of `members` for the classes that it lacks."""
    source_keys, target_keys = _get_output_keys(initial_model.task), _get_output_keys(task)

    def transfer_array(module: str, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        # A custom cell can have a module of the same name.
        if target.shape[-1:] != (len(target_keys.get(module, ())),):
            return source
        indices = {key: index for index, key in enumerate(source_keys[module])}
        source_indices = np.array([indices.get(key, -1) for key in target_keys[module]])
        return np.where(source_indices >= 0, source[..., source_indices], target)

    transferred = []
    for source, target in zip(initial_model.params, members, strict=True):
        source_arrays = flatten_dict(source, sep="/")
        arrays = {
            name: transfer_array(name.rpartition("/")[0], source_arrays[name], array)
            for name, array in flatten_dict(target, sep="/").items()
        }
        transferred.append(unflatten_dict(arrays, sep="/"))
    return transferred


def _get_output_keys(task: Task) -> dict[str, Sequence[Any]]:
    """Returns, for each module whose size depends on `task`, what each of its outputs stands for."""
    aspects, ratings = task.aspects or [None], task.ratings or [None]
    pairs = [("pair", rating, aspect) for rating, aspect in product(ratings, aspects)]
    return {
        "cell/word_evidence": aspects,
        "cell/word_rating": ratings,
        "cell/correction": list(product(("left", "right"), ratings)),
        "head/from_hidden": [*product(["mention"], aspects), *product(["rating"], ratings), *pairs],
        "head/linear": list(product(aspects, [()] * task.is_multi + list(ratings))),
    }
