"""Formats annotated trees as indented outlines for a terminal."""

from wcwidth import wcswidth

from aspect_jax.report.node_predictions import AnnotatedTree, NodePrediction
from aspect_jax.report.rating_styles import NEGATIVE, NEUTRAL, POSITIVE
from aspect_jax.report.text_formatting import format_span, is_right_to_left

# ANSI SGR parameters.
_POLARITY_CODES = {POSITIVE: "38;5;33", NEGATIVE: "38;5;166", NEUTRAL: "39"}
_FAINT_CODE = "2"

_MIN_COLORED_PROBABILITY = 1 / 3
_MAX_INDENT_DEPTH = 12
_MAX_COLUMN_WIDTH = 64


def format_outline(annotated_tree: AnnotatedTree, color: bool) -> str:
    """Formats a tree with each node's phrase and prediction in two columns.

    Args:
        annotated_tree: A tree with a prediction for every node.
        color: Whether to add ANSI color codes.

    Returns:
        One line per node, in pre-order.
    """
    tree, predictions = annotated_tree
    spans = tree.get_spans()
    rows = []
    stack = [(tree.root, 0, "", "")]  # Node, depth, line prefix, and the indent of the node's children.
    while stack:
        node, depth, prefix, indent = stack.pop()
        phrase = format_span(tree.words, *spans[node])
        if is_right_to_left([phrase]):
            # Stops the bidirectional algorithm from moving a label's leading digit into the phrase.
            phrase += "\N{LEFT-TO-RIGHT MARK}"
        rows.append((prefix + phrase, predictions[node]))
        if (internal_index := node - len(tree.words)) < 0:
            continue
        for child, connector, continuation in (
            (tree.right[internal_index], "└─ ", "   "),
            (tree.left[internal_index], "├─ ", "│  "),
        ):
            if depth < _MAX_INDENT_DEPTH:
                stack.append((child, depth + 1, indent + connector, indent + continuation))
            else:  # Print the depth instead of indenting, so that output stays linear in the tree's size.
                stack.append((child, depth + 1, f"{indent}[{depth + 1}] ", indent))
    column_width = min(max(wcswidth(text) for text, _ in rows), _MAX_COLUMN_WIDTH)
    return "\n".join(
        f"{text}{' ' * (column_width - wcswidth(text))}  {format_prediction(prediction, color)}"
        for text, prediction in rows
    )


def format_prediction(prediction: NodePrediction, color: bool) -> str:
    """Formats a prediction on one line.

    Args:
        prediction: The prediction for a node or a text.
        color: Whether to color each aspect by polarity. Low-confidence aspects are faint.

    Returns:
        The comma-separated labels with their probabilities.
    """
    if not color:
        return str(prediction)
    parts = []
    for aspect in prediction.aspects:
        is_faint = prediction.has_no_aspect or aspect.polarity_probability < _MIN_COLORED_PROBABILITY
        code = _FAINT_CODE if is_faint else _POLARITY_CODES[aspect.style.polarity]
        parts.append(f"\x1b[{code}m{aspect}\x1b[0m")
    return ", ".join(parts) + (f", +{prediction.omitted_count} more" if prediction.omitted_count else "")
