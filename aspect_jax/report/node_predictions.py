"""Converts a model's probabilities to the per-node labels that outlines, SVG and the report display."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from aspect_jax.inference.predictions import Predictions
from aspect_jax.report.rating_styles import NEUTRAL, RatingStyle, create_rating_styles
from aspect_jax.report.text_formatting import format_percent, sanitize_text, truncate_text
from aspect_jax.trees.tree import Tree

if TYPE_CHECKING:
    from aspect_jax.inference.model import Model

NO_ASPECT_STYLE = RatingStyle("no aspect", NEUTRAL, "#ffffff", "#555")
_MAX_ASPECTS_PER_NODE = 3


class AspectPrediction(NamedTuple):
    """One predicted aspect and its rating.

    Attributes:
        name: The aspect's name. Empty if the task has no aspects.
        style: The predicted rating. Its name is empty if the task has no ratings.
        probability: The joint probability of the aspect and the rating.
        polarity_probability: The joint probability of the aspect and any rating of the same polarity.
    """

    name: str
    style: RatingStyle
    probability: float
    polarity_probability: float

    @property
    def probability_text(self) -> str:
        # A probability of 1 is a rounding artifact, so it is shown as ">99%".
        return f"({format_percent(min(self.probability, 0.999))})"

    @property
    def label(self) -> str:
        return ": ".join(sanitize_text(truncate_text(name)) for name in (self.name, self.style.name) if name)

    def __str__(self) -> str:
        return f"{self.label} {self.probability_text}"


class NodePrediction(NamedTuple):
    """The predicted labels of one tree node or one whole text.

    Attributes:
        aspects: The predicted aspects, in descending order of probability. If there are none, one
            placeholder with `NO_ASPECT_STYLE`.
        omitted_count: The number of further predicted aspects that are not in `aspects`.
    """

    aspects: list[AspectPrediction]
    omitted_count: int = 0

    @property
    def has_no_aspect(self) -> bool:
        return self.aspects[0].style is NO_ASPECT_STYLE

    def __str__(self) -> str:
        suffix = f", +{self.omitted_count} more" if self.omitted_count else ""
        return ", ".join(map(str, self.aspects)) + suffix


class AnnotatedTree(NamedTuple):
    """A tree with one prediction per node, in the tree's node order."""

    tree: Tree
    predictions: list[NodePrediction]


def decode_node_predictions(predictions: Predictions, max_aspects: int | None = None) -> list[NodePrediction]:
    """Pairs the labels from `Predictions.decode_labels` with their probabilities and styles.

    Args:
        predictions: Probabilities with one row per node or text: `mention` is [rows, aspects], and
            `rating` is [rows, aspects, ratings].
        max_aspects: The maximum number of aspects to keep per row, or None to keep all.

    Returns:
        One prediction per row.
    """
    aspect_names = predictions.task.aspects or ("",)
    styles = create_rating_styles(predictions.task)
    mentioned, ratings = predictions.decode_labels()

    def compute_joint_probabilities(conditional_probabilities: np.ndarray) -> np.ndarray:
        """Selects the predicted rating from [rows, aspects, ratings], and multiplies by P(aspect)."""
        selected = np.take_along_axis(conditional_probabilities, ratings[..., None], axis=2)[..., 0]
        return predictions.mention * selected

    polarities = np.array([style.polarity for style in styles])
    same_polarity = (polarities[:, None] == polarities).astype(predictions.rating.dtype)
    probabilities = compute_joint_probabilities(predictions.rating)
    polarity_probabilities = compute_joint_probabilities(predictions.rating @ same_polarity)
    no_aspect_probabilities = (1 - predictions.mention).prod(axis=1).tolist()

    node_predictions = []
    for row, no_aspect_probability in enumerate(no_aspect_probabilities):
        indices = mentioned[row].nonzero()[0]
        top_indices = indices[np.argsort(-probabilities[row, indices], kind="stable")][:max_aspects]
        aspects = [
            AspectPrediction(
                name=aspect_names[index],
                style=styles[ratings[row, index]],
                probability=float(probabilities[row, index]),
                polarity_probability=float(polarity_probabilities[row, index]),
            )
            for index in top_indices
        ] or [AspectPrediction("", NO_ASPECT_STYLE, no_aspect_probability, no_aspect_probability)]
        node_predictions.append(NodePrediction(aspects, len(indices) - len(top_indices)))
    return node_predictions


def annotate_trees(model: "Model", trees: Sequence[Tree]) -> list[AnnotatedTree]:
    """Predicts the labels of every node, keeping at most `_MAX_ASPECTS_PER_NODE` aspects for each.

    Args:
        model: A trained model.
        trees: The trees to annotate.

    Returns:
        One annotated tree per input tree.
    """
    predictions = iter(decode_node_predictions(model.predict_nodes(trees)[0], _MAX_ASPECTS_PER_NODE))
    return [AnnotatedTree(tree, list(islice(predictions, tree.root + 1))) for tree in trees]
