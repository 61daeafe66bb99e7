"""Computes the geometry of a tree diagram, in pixels from its top-left corner."""

from itertools import accumulate
from typing import NamedTuple

from aspect_jax.report.node_predictions import NO_ASPECT_STYLE, AnnotatedTree, NodePrediction
from aspect_jax.report.rating_styles import RatingStyle
from aspect_jax.report.text_formatting import (
    estimate_text_width,
    format_span,
    is_right_to_left,
    sanitize_text,
    truncate_text,
)
from aspect_jax.trees.tree import Tree

WORD_FONT_SIZE = 15
LABEL_FONT_SIZE = 11
LABEL_LINE_HEIGHT = 13
_HORIZONTAL_GAP = 6
_VERTICAL_GAP = 10
_BOX_PADDING = 5
_DOT_SIZE = 10
_WORD_ROW_HEIGHT = 26
# A prediction with a lower polarity probability is drawn as a dot, so that confident nodes stand out.
_MIN_LEAF_PROBABILITY = 1 / 2
_MIN_INTERNAL_PROBABILITY = 1 / 3


class LabelBox(NamedTuple):
    """The box of one aspect prediction. A box without `lines` is a dot: low confidence, or no aspect."""

    lines: list[str]
    style: RatingStyle
    width: int
    height: int


class NodeLayout(NamedTuple):
    """A vertical stack of boxes that is centered on `x` and starts at `top`."""

    x: int
    top: int
    boxes: list[LabelBox]
    tooltip: str


class TreeLayout(NamedTuple):
    """The geometry of one tree.

    Attributes:
        nodes: One entry per node, in the tree's node order.
        words: The center x coordinate and the text of each word in the bottom row.
        edge_path: The SVG path data of all edges.
    """

    width: int
    height: int
    nodes: list[NodeLayout]
    words: list[tuple[int, str]]
    edge_path: str


def compute_tree_layout(annotated_tree: AnnotatedTree) -> TreeLayout:
    """Positions the words in one row and each node above its span, so that no boxes overlap.

    Args:
        annotated_tree: A tree with a prediction for every node.

    Returns:
        The layout, mirrored if the text is right-to-left.
    """
    tree, predictions = annotated_tree
    word_count = len(tree.words)
    words = [sanitize_text(truncate_text(word)) for word in tree.words]
    min_probabilities = [_MIN_LEAF_PROBABILITY] * word_count + [_MIN_INTERNAL_PROBABILITY] * (word_count - 1)
    min_probabilities[tree.root] = 0
    node_boxes = list(map(_create_node_boxes, predictions, min_probabilities))

    node_widths = [max(box.width for box in boxes) + _HORIZONTAL_GAP for boxes in node_boxes]
    for leaf, word in enumerate(words):
        word_width = round(estimate_text_width(word) * WORD_FONT_SIZE) + _HORIZONTAL_GAP
        node_widths[leaf] = max(node_widths[leaf], word_width)
    xs, total_width = _compute_x_centers(tree, node_widths)
    if is_right_to_left(tree.words):
        xs = [total_width - x for x in xs]
    node_heights = [sum(box.height for box in boxes) for boxes in node_boxes]
    ys, bottom = _compute_y_centers(tree, node_heights)

    edges = [f"M{xs[leaf]} {ys[leaf]}V{bottom + 5}" for leaf in range(word_count)]
    for node, (left, right) in enumerate(zip(tree.left, tree.right, strict=True), word_count):
        edges.append(f"M{xs[left]} {ys[left]}V{ys[node]}H{xs[right]}V{ys[right]}")
    tooltips = (
        f"{format_span(tree.words, *span)} — {prediction}"
        for span, prediction in zip(tree.get_spans(), predictions, strict=True)
    )
    tops = (y - height // 2 for y, height in zip(ys, node_heights, strict=True))
    return TreeLayout(
        width=total_width,
        height=bottom + _WORD_ROW_HEIGHT,
        nodes=list(map(NodeLayout, xs, tops, node_boxes, tooltips)),
        words=list(zip(xs[:word_count], words, strict=True)),
        edge_path="".join(edges),
    )


def _create_node_boxes(prediction: NodePrediction, min_probability: float) -> list[LabelBox]:
    aspects = [aspect for aspect in prediction.aspects if aspect.polarity_probability >= min_probability]
    if not aspects or (prediction.has_no_aspect and min_probability):
        return [LabelBox([], prediction.aspects[0].style, _DOT_SIZE, _DOT_SIZE)]
    boxes = []
    for aspect in aspects:
        lines = [sanitize_text(truncate_text(name)) for name in (aspect.name, aspect.style.name) if name]
        lines[-1] += f" {aspect.probability_text}"
        boxes.append(_create_box(lines, aspect.style))
    if prediction.omitted_count and aspects == prediction.aspects:
        boxes.append(_create_box([f"+{prediction.omitted_count} more"], NO_ASPECT_STYLE))
    return boxes


def _create_box(lines: list[str], style: RatingStyle) -> LabelBox:
    text_width = round(max(map(estimate_text_width, lines)) * LABEL_FONT_SIZE / 2) * 2
    text_height = LABEL_LINE_HEIGHT * len(lines)
    return LabelBox(lines, style, text_width + _BOX_PADDING + 1, text_height + _BOX_PADDING + 1)


def _compute_x_centers(tree: Tree, node_widths: list[int]) -> tuple[list[int], int]:
    """Returns each node's center x coordinate, and the total width."""
    word_count = len(tree.words)
    internal_nodes = list(enumerate(zip(tree.left, tree.right, strict=True), word_count))
    subtree_widths = node_widths.copy()
    for node, (left, right) in internal_nodes:
        subtree_widths[node] = max(node_widths[node], subtree_widths[left] + subtree_widths[right])
    # Top-down: the children share any extra width of their parent equally.
    offsets = [0] * len(subtree_widths)
    for node, (left, right) in reversed(internal_nodes):
        subtree_widths[left] += (subtree_widths[node] - subtree_widths[left] - subtree_widths[right]) // 2
        subtree_widths[right] = subtree_widths[node] - subtree_widths[left]
        offsets[left], offsets[right] = offsets[node], offsets[node] + subtree_widths[left]
    xs = [offsets[leaf] + subtree_widths[leaf] // 2 for leaf in range(word_count)]
    for node, (left, right) in internal_nodes:
        min_x = offsets[node] + node_widths[node] // 2
        max_x = offsets[node] + subtree_widths[node] - node_widths[node] // 2
        xs.append(min(max((xs[left] + xs[right]) // 2, min_x), max_x))
    return xs, subtree_widths[-1]


def _compute_y_centers(tree: Tree, node_heights: list[int]) -> tuple[list[int], int]:
    """Returns each node's center y coordinate, and the y coordinate of the bottom of the leaf level."""
    levels = [0] * len(tree.words)
    for left, right in zip(tree.left, tree.right, strict=True):
        levels.append(max(levels[left], levels[right]) + 1)
    level_heights = [0] * (levels[-1] + 1)
    for level, height in zip(levels, node_heights, strict=True):
        level_heights[level] = max(level_heights[level], height + _VERTICAL_GAP)
    level_tops = list(accumulate(reversed(level_heights), initial=0))
    level_centers = [level_tops[-2 - level] + height // 2 for level, height in enumerate(level_heights)]
    return [level_centers[level] for level in levels], level_tops[-1]
