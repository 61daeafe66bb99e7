"""A model's prediction for every node of one text's trees."""

import dataclasses
from typing import TYPE_CHECKING

from aspect_jax.errors import InputError
from aspect_jax.report.node_predictions import (
    AnnotatedTree,
    NodePrediction,
    annotate_trees,
    decode_node_predictions,
)
from aspect_jax.report.rendering import render_trees_svg
from aspect_jax.report.terminal import format_outline, format_prediction
from aspect_jax.trees.tokens import has_words
from aspect_jax.trees.tree import Tree

if TYPE_CHECKING:
    from aspect_jax.inference.model import Model

_SUMMARY_HEADING = "Whole text:"


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """The result of `explain`. It prints as an outline, and displays as SVG in a notebook.

    Attributes:
        sentences: Each sentence's tree, with a prediction for every node.
        prediction: The prediction for the whole text.
    """

    sentences: list[AnnotatedTree]
    prediction: NodePrediction

    def text(self, color: bool = False) -> str:
        """Formats the trees as indented outlines.

        Args:
            color: Whether to add ANSI color codes.

        Returns:
            One line per node, with a blank line between sentences.
        """
        parts = [format_outline(sentence, color) for sentence in self.sentences]
        if self._needs_summary:
            parts.append(f"{_SUMMARY_HEADING} {format_prediction(self.prediction, color)}")
        return "\n\n".join(parts)

    def svg(self) -> str:
        """Returns the trees as a standalone SVG document."""
        caption = [_SUMMARY_HEADING, *map(str, self.prediction.aspects)] if self._needs_summary else []
        return render_trees_svg(self.sentences, caption)

    @property
    def _needs_summary(self) -> bool:
        """Whether the first tree's root does not already show the prediction for the whole text."""
        return len(self.sentences) > 1 or self.sentences[0].predictions[-1].omitted_count > 0

    def __repr__(self) -> str:
        return self.text()

    def _repr_svg_(self) -> str:
        return self.svg()


def explain(model: "Model", text: str | Tree) -> Explanation:
    """Predicts the labels of a text and of every node in its trees.

    Args:
        model: A trained model.
        text: Raw text or a tree.

    Returns:
        The annotated trees and the prediction for the whole text.

    Raises:
        InputError: If `text` has no words.
    """
    if not (has_words(text) if isinstance(text, str) else text.words):
        raise InputError("Cannot explain a text that has no words.")
    sentences = annotate_trees(model, model.prepare_sentences([text]).trees)
    return Explanation(sentences, decode_node_predictions(model.predict_probabilities([text]))[0])
