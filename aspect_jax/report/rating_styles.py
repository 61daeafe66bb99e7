"""Assigns display colors to each rating."""

from typing import NamedTuple

import numpy as np

from aspect_jax.data.tasks import NEGATIVE, NEUTRAL, POSITIVE, Task

# The RGB colors of each polarity's weakest and strongest rating. Blue and orange are colorblind-safe.
_COLOR_RANGES = {
    POSITIVE: ((178, 213, 240), (23, 98, 171)),
    NEGATIVE: ((253, 208, 162), (191, 74, 4)),
    NEUTRAL: ((104, 110, 120), (213, 217, 222)),
}
_UNRATED_COLOR = (204, 230, 226)


class RatingStyle(NamedTuple):
    """A rating's name, polarity and hexadecimal CSS colors."""

    name: str
    polarity: int
    fill_color: str
    text_color: str


def create_rating_styles(task: Task) -> list[RatingStyle]:
    """Creates the style of each rating of a task.

    Args:
        task: A task whose `ratings` are ordered from worst to best.

    Returns:
        One style per rating, in that order. A task without ratings has one neutral style with an empty name.
    """
    if not task.ratings:
        return [_create_style("", NEUTRAL, np.array(_UNRATED_COLOR))]
    polarities = task.polarities
    styles = []
    for index, polarity in enumerate(polarities):
        stronger_count = (polarities[:index] if polarity == NEGATIVE else polarities[index + 1 :]).count(
            polarity
        )
        step_count = max(polarities.count(polarity) - 1, 1)
        weakest_rgb, strongest_rgb = np.array(_COLOR_RANGES[polarity])
        rgb = strongest_rgb + (weakest_rgb - strongest_rgb) * stronger_count / step_count
        styles.append(_create_style(task.ratings[index], polarity, rgb))
    return styles


def _create_style(name: str, polarity: int, rgb: np.ndarray) -> RatingStyle:
    luminance = (rgb / 255) ** 2.2 @ (0.2126, 0.7152, 0.0722)
    fill_color = "#" + rgb.round().astype(np.uint8).tobytes().hex()
    return RatingStyle(name, polarity, fill_color, "#000" if luminance > 0.18 else "#fff")
