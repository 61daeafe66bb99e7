import html
import json
import re
from collections import Counter

import numpy as np
import pytest

from aspect_jax.data.tables.metadata import Metadata
from aspect_jax.report import mentions, page
from aspect_jax.report.model_card import create_model_card
from aspect_jax.report.page import render_report
from aspect_jax.trees.clauses import build_clause_tree
from aspect_jax.trees.tree import Tree

REVIEWS = [
    "The soup was great.",
    "The soup was great. The host was poor. The bread was lovely.",
    "awful waiter",
    build_clause_tree("The bread was awful."),
    "很好吃 👍 \ud800",
]

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


def read_visible_text(content):
    body = re.sub(r"<script.*|<head>.*</head>", "", content.decode(), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</t[dh]>", " ", body))).split())


def read_data(content):
    return json.loads(re.search(rb'id="data">(.*?)</script>', content)[1])


@pytest.fixture
def model(create_keyword_model):
    return create_keyword_model(["tea", "cake", "soup"], ["negative", "positive"])


@pytest.mark.parametrize("task", ["aspect", "rating", "pair", "multi"])
def test_counts_equal_predictions_across_chunks_and_sampling(get_trained_model, task, monkeypatch):
    monkeypatch.setattr(mentions, "_MAX_CHUNK_WORDS", 20)
    monkeypatch.setattr(page, "MAX_SAMPLED_TEXTS", 3)
    model = get_trained_model(task)
    mentioned, ratings = model.predict_probabilities(REVIEWS).decode_labels()
    data = read_data(render_report(model, REVIEWS, "Café"))
    actual = zip(*(data["mentions"][name] for name in ("review", "aspect", "rating")), strict=True)
    assert [row for row in actual if row[2] >= 0] == list(
        zip(*mentioned.nonzero(), ratings[mentioned], strict=True)
    )
    assert sum(map(bool, data["reviews"]["sentences"])) == 3


def test_aspects_are_ranked_by_complaint_count_and_not_by_share(model):
    text = read_visible_text(
        render_report(model, ["bad tea"] * 40 + ["fine tea"] * 150 + ["bad cake"] * 10, "Menu")
    )
    assert "tea (40) draws the most complaints, in 20% of the reviews." in text
    assert "tea 40 20% (15% to 26%) 150 cake 10 5.0% (2.7% to 9.0%) 0 Never mentioned: soup." in text


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((40, 36), "tea (40) and cake (36) draw the most complaints. Their counts are too close to rank."),
        ((3, 1), "No aspect clearly draws the most complaints"),
        ((0, 0), "No review has a complaint about an aspect."),
    ],
)
def test_headline_does_not_rank_close_counts(model, counts, expected):
    texts = ["bad tea"] * counts[0] + ["bad cake"] * counts[1] + ["fine soup"]
    assert expected in read_visible_text(render_report(model, texts, "Menu"))


def test_headlines_state_a_real_change_segment_and_stars(model):
    months, is_north = np.arange(600) // 100, np.arange(600) % 2
    is_bad = np.arange(600) % 100 < np.where(months < 4, 10, 40)
    texts = [
        f"{'bad' if bad else 'fine'} tea. {'Bad, bad' if north else 'Fine'} cake."
        for bad, north in zip(is_bad, is_north, strict=True)
    ]
    dates = np.array(
        [f"2026-0{month + 1}-{index % 27 + 1:02}" for index, month in enumerate(months)], "M8[D]"
    )
    names = {"date": "Date", "segment": "Branch", "rating": "Stars"}
    metadata = Metadata(dates, is_north, ["South", "North"], np.where(is_bad, 2.0, 4.5), names)
    text = read_visible_text(render_report(model, texts, "Menu", metadata))
    assert "Complaints about tea have risen since May 2026: from 10% of the reviews to 40%." in text
    assert "North has more complaints about cake: 100% of its reviews, against 0% elsewhere." in text
    assert "600 reviews, from 1 Jan 2026 to 27 Jun 2026." in text
    assert "tea 2.0 4.5 −2.5" in text
    assert "about cake have" not in text
    assert "has more complaints about tea" not in text


def test_themes_group_clauses_and_include_unmatched_complaints(model):
    texts = [
        *["Lovely cake, but bad tea served cold and stale."] * 2,
        *["The bad tea took ages to arrive", "bad tea took ages", "Ages it took, that bad tea took ages"] * 3,
        *["bad tea tastes burnt"] * 4,
        *["Fine soup. The bad parking costs extra."] * 5,
    ]
    data = read_data(render_report(model, texts, "Menu"))
    themes = {
        (data["aspects"][theme["aspect"]], theme["phrase"]): theme["text_count"]
        for theme in data["themes"]
        if theme["polarity"] < 0
    }
    assert themes["tea", "bad tea tastes burnt"] == 4
    assert themes["No aspect", "The bad parking costs extra"] == 5
    assert [count for (_, phrase), count in themes.items() if "ages" in phrase] == [9]
    sizes = Counter(data["mentions"]["theme"])
    assert [sizes[index] for index in range(len(data["themes"]))] == [
        theme["text_count"] for theme in data["themes"]
    ]


@pytest.mark.parametrize(
    ("config", "metrics", "expected"),
    [
        ({}, {}, "It has no record of its training data. It has no held-out scores."),
        ({"data": {"path": "C:\\ann\\a.csv"}}, {"dev": {"accuracy": 61.0}}, "select the model"),
        (
            {"data": {"path": "/home/ann/a.csv"}},
            {"test": {"pair_f1": 70.2}, "intervals": {"pair_f1": [65, 75]}, "labeled_text_count": 1200},
            "trained on 1,200 labeled texts of a.csv.",
        ),
    ],
)
def test_page_describes_the_model(model, config, metrics, expected):
    text = read_visible_text(
        render_report(model, ["bad tea"], "Menu", model_card=create_model_card(config, metrics))
    )
    assert expected in text
    assert ("accuracy is unknown" in text) == (not metrics)
    assert "ann/" not in text.replace("\\", "/")


def test_many_aspects_get_bounded_details(create_keyword_model):
    names = [f"a{index}" for index in range(110)]
    text = read_visible_text(render_report(create_keyword_model(names), names, "Many"))
    assert "Details follow for the first 100 aspects." in text


def test_large_tree_has_a_bounded_phrase(create_keyword_model):
    tree = Tree(("tea",) * 2000, (0, *range(2000, 3998)), tuple(range(1, 2000)))
    data = read_data(render_report(create_keyword_model(["tea"]), [tree], "Long"))
    assert (len(data["phrases"][0]), len(data["reviews"]["sentences"][0][0])) == (500, 7999)


def test_page_without_texts_says_so(get_trained_model):
    text = read_visible_text(render_report(get_trained_model("multi"), [], "Empty", empty_count=1))
    assert "0 reviews. 1 row with no text." in text
