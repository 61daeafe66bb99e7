import pytest

from aspect_jax.data.tasks import Task
from aspect_jax.report.rating_styles import NEGATIVE, NEUTRAL, POSITIVE, create_rating_styles

POLARITY_SYMBOLS = {NEGATIVE: "-", NEUTRAL: "0", POSITIVE: "+"}


@pytest.mark.parametrize(
    ("ratings", "expected_polarities"),
    [
        ("1 2", "-+"),
        ("1 2 3 4 5", "--0++"),
        ("1 2 3 4 5 6 7 8 9 10", "-----+++++"),
        ("neutral positive", "0+"),
        ("negative neutral good excellent", "-0++"),
    ],
)
def test_create_rating_styles_assigns_polarities_and_distinct_colors(ratings, expected_polarities):
    styles = create_rating_styles(Task("rating", (), tuple(ratings.split())))
    assert "".join(POLARITY_SYMBOLS[style.polarity] for style in styles) == expected_polarities
    assert len({style.fill_color for style in styles}) == len(styles)
