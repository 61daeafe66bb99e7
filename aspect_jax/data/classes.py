"""Replaces the ratings of a file's examples, and of their trees' nodes, with classes."""

import logging
from collections.abc import Mapping
from itertools import islice

from aspect_jax.data.examples import Example, Label, replace_labels
from aspect_jax.data.options import ReadOptions
from aspect_jax.data.ratings import map_ratings_to_classes, parse_numeric_rating, to_rating_class
from aspect_jax.limits import check_class_count
from aspect_jax.trees.tree import UNLABELED

logger = logging.getLogger(__name__)

_MAX_LOGGED_RATINGS_PER_CLASS = 6


def convert_ratings_to_classes(
    examples: list[Example], source_name: str, options: ReadOptions, locations: Mapping[str, str]
) -> list[Example]:
    """Checks that the ratings are on one scale, and rounds or bins them.

    Args:
        examples: The examples of one file.
        source_name: The name of that file, for messages.
        options: Provides `rating_bins` and `rating_order`.
        locations: Maps each distinct rating of the examples' labels to its first location.

    Returns:
        The examples, in order.
    """
    rating_classes = map_ratings_to_classes(locations, options)
    check_class_count(len(set(rating_classes.values())), "rating", source_name)
    if rating_classes:
        logger.info("%s: ratings to classes: %s.", source_name, _format_rating_classes(rating_classes))
    examples = replace_labels(
        examples, lambda label: [Label(label.aspect, label.rating and rating_classes[label.rating])]
    )
    return _bin_node_ratings(examples, options.rating_bins) if options.rating_bins else examples


def _bin_node_ratings(examples: list[Example], rating_bins: str) -> list[Example]:
    ratings = set().union(*(example.tree.labels or () for example in examples if example.tree)) - {UNLABELED}
    bins = {rating: int(to_rating_class(rating, rating_bins) or 0) for rating in ratings}
    return [
        example._replace(tree=tree._replace(labels=tuple(bins.get(label, label) for label in tree.labels)))
        if (tree := example.tree) and tree.labels
        else example
        for example in examples
    ]


def _format_rating_classes(rating_classes: dict[str, str]) -> str:
    ratings_by_class: dict[str, list[str]] = {}
    for rating in sorted(rating_classes, key=lambda rating: (parse_numeric_rating(rating) or 0, rating)):
        ratings_by_class.setdefault(rating_classes[rating], []).append(rating)
    return "; ".join(
        f"{', '.join(ratings)} -> {class_name}"
        if len(ratings) <= _MAX_LOGGED_RATINGS_PER_CLASS
        else f"{ratings[0]} to {ratings[-1]} -> {class_name}"
        for class_name, ratings in islice(ratings_by_class.items(), 30)
    )
