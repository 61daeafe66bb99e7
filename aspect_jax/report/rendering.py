"""Renders HTML and SVG from Jinja templates, which escape all user text."""

__lazy_modules__ = ["jinja2"]

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import jinja2

from aspect_jax.report import layout
from aspect_jax.report.node_predictions import AnnotatedTree
from aspect_jax.report.text_formatting import (
    estimate_text_width,
    format_share,
    format_span,
    sanitize_text,
    truncate_text,
)

_MARGIN = 12
_CAPTION_LINE_HEIGHT = 22
_CAPTION_BASELINE_OFFSET = 14


def render_template(template_name: str, **context: Any) -> str:
    """Renders a file from the `templates` directory.

    Args:
        template_name: The file name without its ".jinja" suffix.
        **context: The template variables.

    Returns:
        The rendered text.
    """
    return _get_environment().get_template(f"{template_name}.jinja").render(context)


def render_trees_svg(annotated_trees: Sequence[AnnotatedTree], caption: Sequence[str] = ()) -> str:
    """Renders trees, stacked vertically, as one SVG document.

    Args:
        annotated_trees: At least one tree with its predictions.
        caption: Sanitized lines of text to show above the trees.

    Returns:
        SVG without CSS or element IDs, so that a page with a strict Content Security Policy can inline it.
    """
    tree_layouts = list(map(layout.compute_tree_layout, annotated_trees))
    *tops, height = accumulate(
        (tree_layout.height + _MARGIN for tree_layout in tree_layouts),
        initial=_MARGIN + _CAPTION_LINE_HEIGHT * len(caption),
    )
    tree_widths = [tree_layout.width for tree_layout in tree_layouts]
    caption_widths = [estimate_text_width(line) * layout.WORD_FONT_SIZE for line in caption]
    first_words = annotated_trees[0].tree.words
    return render_template(
        "trees.svg",
        title=f"The model's prediction for each phrase of: {format_span(first_words, 0, len(first_words))}",
        caption=[
            (_MARGIN + _CAPTION_BASELINE_OFFSET + _CAPTION_LINE_HEIGHT * index, line)
            for index, line in enumerate(caption)
        ],
        positioned_trees=zip(tops, tree_layouts, strict=True),
        width=round(max(tree_widths + caption_widths)) + 2 * _MARGIN,
        height=height,
        margin=_MARGIN,
        layout=layout,
    )


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("aspect_jax.report"),
        autoescape=True,
        # Autoescaping keeps control characters. The exact type check skips `Markup`, a subclass of `str`.
        finalize=lambda value: sanitize_text(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        format_share=format_share,
        format_integer="{:,}".format,
        truncate_text=truncate_text,
    )
    return environment
