from itertools import combinations
from xml.etree import ElementTree

import pytest

from aspect_jax.errors import InputError
from aspect_jax.report.explanation import explain
from aspect_jax.report.layout import compute_tree_layout
from aspect_jax.trees.tree import Tree

SVG_TEXT_TAG = "{http://www.w3.org/2000/svg}text"

pytestmark = pytest.mark.usefixtures("unoptimized_compilation")


def get_svg_texts(explanation):
    return [element.text for element in ElementTree.fromstring(explanation.svg()).iter(SVG_TEXT_TAG)]


@pytest.fixture
def two_aspect_explanation(create_keyword_model):
    return explain(create_keyword_model(["tea", "cake"], ["1", "2"]), "nice tea but bad cake")


def test_explanation_text_shows_node_predictions(two_aspect_explanation):
    assert str(two_aspect_explanation).splitlines()[:5] == [
        "nice tea but bad cake  tea: 1 (90%), cake: 1 (90%)",
        "├─ nice tea            tea: 2 (90%)",
        "│  ├─ nice             no aspect (>99%)",
        "│  └─ tea              tea: 2 (90%)",
        "└─ but bad cake        cake: 1 (90%)",
    ]


def test_explanation_text_colors_by_polarity(two_aspect_explanation):
    assert "\x1b[38;5;166mcake: 1 (90%)\x1b[0m" in two_aspect_explanation.text(color=True)


def test_explanation_svg_shows_root_labels_and_words(two_aspect_explanation):
    root_lines = ["tea", "1 (90%)", "cake", "1 (90%)"]
    assert get_svg_texts(two_aspect_explanation)[-9:] == [*root_lines, "nice", "tea", "but", "bad", "cake"]


def test_explanation_notebook_repr_is_svg(two_aspect_explanation):
    assert two_aspect_explanation._repr_svg_() == two_aspect_explanation.svg()


@pytest.mark.parametrize("word", ["ab", "好", "e\u0301e", "👩‍🔬"])
def test_explanation_text_aligns_by_display_width(create_keyword_model, word):
    lines = str(explain(create_keyword_model(["tea"]), Tree((word, "cd"), (0,), (1,)))).splitlines()
    assert lines[1:] == [f"├─ {word}  no aspect (>99%)", "└─ cd  no aspect (>99%)"]


@pytest.mark.parametrize(
    ("task", "label"),
    [("aspect", "food"), ("rating", "negative"), ("pair", "food: negative"), ("multi", "food: negative")],
)
def test_explain_root_matches_text_prediction(get_trained_model, task, label):
    model, text = get_trained_model(task), "The soup was awful."
    probability = min(model.predict_probabilities([text]).joint.max(), 0.99)
    root_line = str(explain(model, text)).splitlines()[0]
    assert root_line.replace(">", "").split() == f"{text} {label} ({probability:.0%})".split()


def test_explain_multiple_sentences_adds_summary(get_trained_model):
    explanation = explain(get_trained_model("multi"), "The soup was great. The host was poor.")
    first_outline, second_outline, summary = str(explanation).split("\n\n")
    assert first_outline.startswith("The soup was great.")
    assert second_outline.startswith("The host was poor.")
    assert summary.startswith("Whole text:")
    assert "food: positive" in summary and "service: negative" in summary
    assert get_svg_texts(explanation)[0] == "Whole text:"


@pytest.mark.parametrize("text", ["", " \n", "\u200b"])
def test_explain_rejects_text_without_words(create_keyword_model, text):
    with pytest.raises(InputError, match="no words"):
        explain(create_keyword_model(["tea"]), text)


@pytest.mark.parametrize("word", ["tea", "好", "👍", "<script>", "a&b"])
def test_explain_single_word_tree(create_keyword_model, word):
    explanation = explain(create_keyword_model([word]), Tree((word,), (), ()))
    assert str(explanation) == f"{word}  {word} (90%)"
    assert get_svg_texts(explanation) == [f"{word} (90%)", word]


def test_explanation_escapes_control_characters(create_keyword_model):
    name = "\x1b[2J\0\u202e\ud800\uffff\nx"
    expected = "\\x1b[2J\\x00\\u202e\\ud800\ufffd x"
    explanation = explain(create_keyword_model([name]), Tree((name,), (), ()))
    assert str(explanation) == f"{expected}  {expected} (90%)"
    assert get_svg_texts(explanation) == [f"{expected} (90%)", expected]


def test_explanation_limits_aspects_in_nodes_but_not_in_summary(create_keyword_model):
    names = [f"a{index}" for index in range(80)]
    lines = str(explain(create_keyword_model(names), " ".join(names))).splitlines()
    assert lines[0].endswith("a2 (90%), +77 more")
    assert lines[-1].count("90%") == 80


def test_explanation_size_is_linear_for_deep_tree(create_keyword_model):
    word_count = 5000
    left = (0, *range(word_count, 2 * word_count - 2))
    tree = Tree(("tea",) * word_count, left, tuple(range(1, word_count)))
    explanation = explain(create_keyword_model(["tea"]), tree)
    lines = str(explanation).splitlines()
    assert len(lines) == 2 * word_count - 1
    assert max(map(len, lines)) < 100
    assert len(explanation.svg()) < 1000 * word_count


@pytest.mark.parametrize(("text", "right_to_left"), [("האוכל היה טעים", True), ("很好吃", False)])
def test_compute_tree_layout_follows_text_direction(create_keyword_model, text, right_to_left):
    layout = compute_tree_layout(explain(create_keyword_model(["tea"]), text).sentences[0])
    xs = [x for x, _ in layout.words]
    assert xs == sorted(xs, reverse=right_to_left)
    assert len(set(xs)) == 3


def test_compute_tree_layout_boxes_are_in_bounds_and_disjoint(create_keyword_model):
    model = create_keyword_model(["a", "accommodation"], ["very negative", "very positive"])
    layout = compute_tree_layout(explain(model, "a bad a, a b accommodation but a c d").sentences[0])
    bounding_boxes = []
    for x, top, boxes, _ in layout.nodes:
        half_width = max(box.width for box in boxes) / 2
        bounding_boxes.append((x - half_width, x + half_width, top, top + sum(box.height for box in boxes)))
        assert half_width <= x <= layout.width - half_width and top >= 0
    for (left1, right1, top1, bottom1), (left2, right2, top2, bottom2) in combinations(bounding_boxes, 2):
        assert right1 <= left2 or right2 <= left1 or bottom1 <= top2 or bottom2 <= top1
