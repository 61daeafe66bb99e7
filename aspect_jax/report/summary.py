"""Computes the counts and comparisons that a report shows, from every text."""

from collections import defaultdict

import numpy as np

from aspect_jax.data.tables.metadata import Metadata
from aspect_jax.data.tasks import NEGATIVE, NEUTRAL, Task
from aspect_jax.report import comparisons
from aspect_jax.report.comparisons import Difference, Share
from aspect_jax.report.mentions import UNRATED, Mentions
from aspect_jax.report.periods import create_timeline
from aspect_jax.report.themes import Theme

MAX_DETAILED_ASPECTS = 100


class Summary:
    """The statistics of a report. They are about complaints or, if no rating is negative, mentions.

    Attributes:
        text_count: The number of labeled texts.
        aspect_names: The task's, and then a name for the texts with no aspect.
        main_polarity: `NEGATIVE`, or else `NEUTRAL`.
        counts: The texts of each aspect index and polarity.
        ranking: The aspects that some text mentions, by descending count of `main_polarity`.
        detailed_aspects: The first of them, which get trends, segments and themes.
        leading_aspects: From `find_leading_aspects`.
        themes: Each aspect index and polarity's themes, with their indices.
        timeline: None without dates.
        trends: Each aspect's share in each period.
        changes: From `find_changes`.
        segment_shares: Each aspect's share in each segment.
        segment_differences: By aspect and segment, clearest first.
        star_effects: From `compute_star_effects`.
    """

    def __init__(self, task: Task, mentions: Mentions, themes: list[Theme], metadata: Metadata):
        self.text_count, aspect_count = len(mentions.sentences), task.grid_shape[0]
        self.aspect_names = [*(task.aspects or ["All reviews"]), "No aspect"]
        self.main_polarity = NEGATIVE if NEGATIVE in task.polarities else NEUTRAL
        counts = np.zeros((aspect_count + 1, UNRATED - NEGATIVE + 1), int)
        np.add.at(counts, (mentions.aspects, mentions.polarities - NEGATIVE), 1)
        self.counts = [dict(enumerate(row, NEGATIVE)) for row in counts.tolist()]
        order = np.argsort(-counts[:-1, self.main_polarity - NEGATIVE], kind="stable")
        self.ranking = order[counts[order].any(axis=1)].tolist()
        self.detailed_aspects = self.ranking[:MAX_DETAILED_ASPECTS]
        self.themes: dict[tuple[int, int], list[tuple[int, Theme]]] = defaultdict(list)
        for index, theme in enumerate(themes):
            self.themes[theme.aspect, theme.polarity].append((index, theme))

        has_label = np.zeros((self.text_count, aspect_count), bool, order="F")
        is_main = (mentions.polarities == self.main_polarity) & (mentions.aspects < aspect_count)
        has_label[mentions.texts[is_main], mentions.aspects[is_main]] = True
        self.leading_aspects = comparisons.find_leading_aspects(has_label) if is_main.any() else []
        self.timeline, self.trends, self.changes = None, [], []
        if metadata.dates is not None and self.text_count:
            self.timeline = create_timeline(metadata.dates)
            by_period = comparisons.count_by_group(
                has_label, self.timeline.indices, len(self.timeline.periods)
            )
            self.trends, self.changes = _to_shares(*by_period), comparisons.find_changes(*by_period)
        self.segment_shares: list[list[Share]] = []
        self.segment_differences: dict[tuple[int, int], Difference] = {}
        if metadata.segments is not None and self.text_count:
            by_segment = comparisons.count_by_group(has_label, metadata.segments, len(metadata.segment_names))
            self.segment_shares = _to_shares(*by_segment)
            for difference in comparisons.find_segment_differences(*by_segment):
                self.segment_differences[difference.aspect, difference.group] = difference
        stars = metadata.stars
        self.star_effects = [] if stars is None else comparisons.compute_star_effects(has_label, stars)

    def get_share(self, aspect: int) -> Share:
        """Returns the texts that have `aspect` with `main_polarity`, out of all texts."""
        return Share(self.counts[aspect][self.main_polarity], self.text_count)


def _to_shares(counts: np.ndarray, totals: np.ndarray) -> list[list[Share]]:
    return [list(map(Share, row, totals.tolist())) for row in counts.tolist()]
