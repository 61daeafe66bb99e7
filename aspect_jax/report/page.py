"""Writes the report: one HTML file, with its data, styles and scripts inline."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np

from aspect_jax.config import MULTILINGUAL_ENCODER
from aspect_jax.data.tables.metadata import Metadata
from aspect_jax.data.tasks import NEGATIVE, NEUTRAL, POSITIVE
from aspect_jax.report.clause_words import WordIndex
from aspect_jax.report.mentions import UNRATED, Mentions, find_mentions, get_polarities
from aspect_jax.report.model_card import ModelCard
from aspect_jax.report.rendering import render_template
from aspect_jax.report.summary import Summary
from aspect_jax.report.themes import Theme, find_themes
from aspect_jax.trees.tree import Tree

if TYPE_CHECKING:
    from aspect_jax.inference.model import Model

MAX_SAMPLED_TEXTS, MAX_SAMPLED_CHARACTERS = 20_000, 8_000_000

_MAX_PHRASE_CHARACTERS = 500
_ASSET_PATHS = {
    "stylesheet": "templates/page.css",
    "chart_library": "vendor/chart.umd.min.js",
    "script": "templates/page.js",
}


def render_report(
    model: "Model",
    texts: Sequence[str | Tree],
    title: str,
    metadata: Metadata = Metadata(),  # noqa: B008
    model_card: ModelCard = ModelCard(),  # noqa: B008
    empty_count: int = 0,
    unreadable_counts: Mapping[str, int] = {},
) -> bytes:
    """Labels `texts`, and returns the page in UTF-8.

    Args:
        model: A trained model.
        texts: Raw texts that have words, or trees.
        title: The title of the page.
        metadata: The date, segment and stars of each text. Only means of the stars are in the page.
        model_card: What to say about `model`.
        empty_count: The number of rows that were omitted because they have no text.
        unreadable_counts: Those omitted because of their language, by its code.
    """
    is_sampled, index = _select_sample(texts), WordIndex()
    mentions = find_mentions(model, texts, is_sampled, index)
    polarities = set(get_polarities(model.task).tolist())
    theme_polarities = (NEGATIVE, POSITIVE) if NEGATIVE in polarities else (NEUTRAL,)
    word_vectors = model.embed_words(list(index.words)) * np.array(index.is_content, bool)[:, None]
    themes, theme_indices = find_themes(mentions, word_vectors, theme_polarities)
    summary = Summary(model.task, mentions, themes, metadata)
    data = _create_page_data(model.task.ratings, summary, mentions, themes, theme_indices, metadata)
    assets = {
        name: (resources.files(__package__) / path).read_text(encoding="utf-8")
        for name, path in _ASSET_PATHS.items()
    }
    page = render_template(
        "page.html",
        title=title,
        task=model.task,
        summary=summary,
        metadata=metadata,
        card=model_card,
        has_model_made_labels=model.has_model_made_labels,
        sample_size=int(is_sampled.sum()),
        empty_count=empty_count,
        unreadable_counts=unreadable_counts,
        polarities=[polarity for polarity in (NEGATIVE, NEUTRAL, POSITIVE) if polarity in polarities],
        theme_polarities=theme_polarities,
        assets=assets,
        hashes={name: _compute_hash(text) for name, text in assets.items()},
        # Without "<", no text can end the element or start a comment in it.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c"),
        constants={"NEGATIVE": NEGATIVE, "UNRATED": UNRATED, "ENCODER": MULTILINGUAL_ENCODER},
    )
    return page.encode(errors="backslashreplace")  # In JSON, that is the escape of a lone surrogate.


def _select_sample(texts: Sequence[str | Tree]) -> np.ndarray:
    """Returns whether each text goes into the page."""
    order = np.random.default_rng(0).permutation(len(texts))[:MAX_SAMPLED_TEXTS].tolist()
    lengths = [
        len(text if isinstance(text := texts[index], str) else " ".join(text.words)) for index in order
    ]
    is_sampled = np.zeros(len(texts), bool)
    is_sampled[order] = np.cumsum(lengths) <= MAX_SAMPLED_CHARACTERS
    return is_sampled


def _create_page_data(
    rating_names: Sequence[str],
    summary: Summary,
    mentions: Mentions,
    themes: Sequence[Theme],
    theme_indices: np.ndarray,
    metadata: Metadata,
) -> dict[str, Any]:
    """Returns what page.js reads. Mentions are listed newest first, and a date is its number of days."""
    days, order = None, np.arange(len(mentions.texts))
    if metadata.dates is not None:
        numbers = np.where(np.isnat(metadata.dates), 0, metadata.dates.astype(int))
        days, order = numbers.tolist(), np.argsort(-numbers[mentions.texts], kind="stable")
    columns = {
        "review": mentions.texts,
        "aspect": mentions.aspects,
        "rating": mentions.ratings,
        "polarity": mentions.polarities,
        "theme": theme_indices,
        "sentence": mentions.sentence_numbers,
    }
    return {
        "aspects": summary.aspect_names,
        "ratings": rating_names,
        "segments": metadata.segment_names,
        "themes": [
            theme._replace(phrase=theme.phrase[:_MAX_PHRASE_CHARACTERS])._asdict() for theme in themes
        ],
        "reviews": {
            "sentences": [sentences or 0 for sentences in mentions.sentences],
            "day": days,
            "segment": None if metadata.segments is None else metadata.segments.tolist(),
        },
        "mentions": {name: values[order].tolist() for name, values in columns.items()},
        "phrases": [phrase[:_MAX_PHRASE_CHARACTERS] if phrase else 0 for phrase in mentions.phrases[order]],
        "periods": [period.label for period in summary.timeline.periods] if summary.timeline else [],
        "trends": {
            aspect: [
                (share.fraction, *share.interval) if share.total else None for share in summary.trends[aspect]
            ]
            for aspect in (summary.detailed_aspects if summary.timeline else ())
        },
    }


def _compute_hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
