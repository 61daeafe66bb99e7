import pytest

from aspect_jax.data.ratings import sort_ratings, to_rating_class
from aspect_jax.errors import InputError


@pytest.mark.parametrize("value", [4, 4.5, "4,5", " 4.0 ", "4/5", "4 out of 5", "4 Stars", "'4", "⭐⭐⭐⭐"])
def test_to_rating_class_parses_numeric_formats(value):
    assert to_rating_class(value) == "4"


@pytest.mark.parametrize(("value", "expected"), [(0, "1"), (39.9, "1"), (40, "2"), ("100%", "2")])
def test_to_rating_class_bins_include_lower_edge_and_maximum(value, expected):
    assert to_rating_class(value, "0,40,100") == expected


@pytest.mark.parametrize(
    ("rating_bins", "message"), [("0,4,5", "outside"), ("0,9", "increasing"), ("0,9,8", "increasing")]
)
def test_to_rating_class_rejects_invalid_bins(rating_bins, message):
    with pytest.raises(InputError, match=message):
        to_rating_class(7, rating_bins)


@pytest.mark.parametrize(
    ("names", "rating_order", "expected"),
    [
        (["10", "2", "-1", "2"], None, ("-1", "2", "10")),
        (["good", "very_bad", "ok"], None, ("very_bad", "ok", "good")),
        (["average", "poor", "fair"], None, ("poor", "fair", "average")),
        (["gold", "tin"], "Tin, Silver, Gold", ("tin", "gold")),
    ],
)
def test_sort_ratings_orders_worst_to_best(names, rating_order, expected):
    assert sort_ratings(names, rating_order) == expected


@pytest.mark.parametrize(
    ("names", "rating_order"),
    [
        pytest.param(["gold", "tin"], None, id="unrecognized-names"),
        pytest.param(["gold", "tin"], "tin", id="incomplete-order"),
        pytest.param(["great", "very good", "bad"], None, id="equal-ranks"),
    ],
)
def test_sort_ratings_rejects_ambiguous_order(names, rating_order):
    with pytest.raises(InputError, match="`rating_order`"):
        sort_ratings(names, rating_order)
