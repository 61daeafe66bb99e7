import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aspect_jax.errors import InputError
from aspect_jax.limits import MAX_CELL_CHARACTERS
from aspect_jax.trees.brackets import format_tree, iterate_tree_texts, parse_tree, read_trees
from aspect_jax.trees.tree import UNLABELED, Tree

deterministic_settings = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def get_ratings_by_span(tree):
    return dict(zip(tree.get_spans(), tree.labels or [UNLABELED] * (tree.root + 1), strict=True))


def assert_binary_tree(tree):
    """Asserts that every non-root node has exactly one parent and is adjacent to its sibling."""
    spans = tree.get_spans()
    assert sorted(tree.left + tree.right) == list(range(2 * len(tree.words) - 2))
    assert all(spans[left][1] == spans[right][0] for left, right in zip(tree.left, tree.right, strict=True))


@pytest.mark.parametrize(
    ("token", "expected"), [("-LRB-", "("), ("-RRB-", ")"), ("1\\/4", "1/4"), ("3\xa01\\/4", "3\xa01/4")]
)
def test_parse_tree_unescapes_tokens(token, expected):
    assert parse_tree(f"(2 {token})").words == (expected,)


def test_parse_tree_accepts_single_word():
    assert parse_tree("(0 vile)") == Tree(("vile",), (), (), (0,))


def test_parse_tree_unary_chain_keeps_topmost_label():
    assert parse_tree("(0 (4 (3 (2 so))) (1 stale))") == Tree(("so", "stale"), (0,), (1,), (4, 1, 0))


def test_parse_tree_leaves_minus_one_and_inserted_nodes_unlabeled():
    tree = parse_tree("(3 (-1 a) (2 b) (4 c))")
    assert get_ratings_by_span(tree) == {(0, 1): -1, (1, 2): 2, (2, 3): 4, (1, 3): -1, (0, 3): 3}


def test_read_trees_parses_multiline_trees_and_drops_traces():
    text = (
        "( (S (NP (DT A) (JJ thin) (NN foam))\n  (VP (VBD left) (NP (-NONE- *T*-2))) ))\n\n(TOP\n (JJ Sour))"
    )
    first, second = read_trees(text, "trees.txt")
    assert first.words == ("A", "thin", "foam", "left")
    assert first.get_spans()[4:] == [(1, 3), (0, 3), (0, 4)]
    assert first.labels is None
    assert second == Tree(("Sour",), (), ())


def test_parse_tree_detects_unlabeled_brackets():
    assert parse_tree("( ( a b ) c )") == Tree(("a", "b", "c"), (0, 3), (1, 2))


@pytest.mark.parametrize(
    ("text", "labeled", "expected_words"),
    [("(2 pints)", False, ("2", "pints")), ("(adj sour)", True, ("sour",))],
)
def test_parse_tree_labeled_overrides_detection(text, labeled, expected_words):
    assert parse_tree(text, labeled=labeled).words == expected_words


def test_read_trees_detects_labels_once_per_file():
    trees = read_trees("( ( the dog ) ran )\n( ( we sat ) down )\n( 2 pints )", "trees.txt")
    assert trees[2].words == ("2", "pints")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(1 a)\n(1 (2 b) (3 c)\n(1 d)", "line 2: .*missing a closing bracket"),
        ("(1 a)\r\n\r\n(1 b))", "line 3: .*outside any tree"),
        ("(1 a)\n\nextra (1 b)", "line 3: .*outside any tree"),
        ("extra (1 a)", "line 1: .*outside any tree"),
        ("(1 a)\n(1 (2) (2 b))", "line 2: a bracket contains no word"),
        ("(S a)\n(S (-NONE- *))", "line 2: the tree has no words"),
        ("(1 a)\n(2.5 b)", "line 2: invalid label 2.5"),
        pytest.param(f"({'9' * 400} a)", "line 1: invalid label 999", id="float-overflow"),
    ],
)
def test_read_trees_error_names_source_and_line(text, message):
    with pytest.raises(InputError, match=f"^trees.txt, {message}"):
        read_trees(text, "trees.txt")


@pytest.mark.parametrize(("text", "tree_count"), [("", 0), ("(1 a) (2 b)", 2)])
def test_parse_tree_requires_exactly_one_tree(text, tree_count):
    with pytest.raises(InputError, match=f"expected one tree, found {tree_count}"):
        parse_tree(text)


def test_parse_and_format_tree_exceed_recursion_limit():
    text = "(1 (2 on) " * 4999 + "(3 end)" + ")" * 4999
    tree = parse_tree(text)
    assert tree.get_spans()[5000:] == [(start, 5000) for start in range(4998, -1, -1)]
    assert format_tree(tree) == text


@st.composite
def draw_tree(draw):
    words = draw(st.lists(st.text("aB2(-)\\/*é\xa0好", min_size=1, max_size=4), min_size=1, max_size=12))
    nodes, left, right = list(range(len(words))), [], []
    while len(nodes) > 1:
        index = draw(st.integers(0, len(nodes) - 2))
        left.append(nodes[index])
        right.append(nodes[index + 1])
        nodes[index : index + 2] = [len(words) + len(left) - 1]
    labels = draw(st.none() | st.tuples(*[st.integers(-1, 4)] * (2 * len(words) - 1)))
    return Tree(tuple(words), tuple(left), tuple(right), labels)


@deterministic_settings
@given(draw_tree())
def test_format_tree_round_trip(tree):
    parsed = parse_tree(format_tree(tree))
    assert parsed.words == tree.words
    assert get_ratings_by_span(parsed) == get_ratings_by_span(tree)


@deterministic_settings
@given(st.recursive(st.just("w"), lambda children: st.lists(children, min_size=1, max_size=5)))
def test_parse_tree_binarization_preserves_constituents(nested_lists):
    constituents = set()

    def format_node(node, start):
        stop, parts = (start + 1, ["w"]) if node == "w" else (start, [])
        for child in [] if node == "w" else node:
            part, stop = format_node(child, stop)
            parts.append(part)
        constituents.add((start, stop))
        return f"(1 {' '.join(parts)})", stop

    tree = parse_tree(format_node(nested_lists, 0)[0])
    assert_binary_tree(tree)
    assert {span for span, rating in get_ratings_by_span(tree).items() if rating == 1} == constituents


@deterministic_settings
@given(st.lists(st.sampled_from(["(", "(1 ", ")", " ", "\n", "a", "(-NONE- ", "(2 b)", "1.5"])).map("".join))
def test_read_trees_returns_valid_trees_or_raises_input_error(text):
    try:
        trees = read_trees(text, "trees.txt")
    except InputError as error:
        assert str(error).startswith("trees.txt, line ")
    else:
        assert text.count("(") == text.count(")")
        for tree in trees:
            assert_binary_tree(tree)


def split_trees(text):
    return list(iterate_tree_texts(text.splitlines(keepends=True), "trees.txt"))


@pytest.mark.parametrize(
    ("tree_text", "expected_words"),
    [
        (r"(4 (4 Crisp) (3 :-\)))", ("Crisp", ":-)")),
        (r"(0 (1 :\() (2 again))", (":(", "again")),
        (r"(2 (2 \() (2 (2 sic) (2 \))))", ("(", "sic", ")")),
        ("(ROOT\n  (S (SYM ;\\))\n    (NP (NN tea)\n      (NN time))))", (";)", "tea", "time")),
        (r"(1 (2 meh) (1 :\))", ("meh", ":\\")),
        (r"(1 (2 \) (1 meh))", ("\\", "meh")),
    ],
)
def test_backslash_escapes_bracket_unless_it_ends_word(tree_text, expected_words):
    text = f"(1 first)\n{tree_text}\n(2 \\)\n"
    assert [tree.words for tree in read_trees(text, "trees.txt")] == [("first",), expected_words, ("\\",)]
    assert split_trees(text)[1] == (2, tree_text)
    assert parse_tree(tree_text).words == expected_words


def test_iterate_tree_texts_yields_first_line_number_and_text():
    assert split_trees("\n (1 a)(2 b)  (3\r\n (1 c) (2 d)\r\n) (4 e)\n\n(0 f)") == [
        (2, "(1 a)"),
        (2, "(2 b)"),
        (2, "(3\r\n (1 c) (2 d)\r\n)"),
        (4, "(4 e)"),
        (6, "(0 f)"),
    ]


@pytest.mark.parametrize("read", [split_trees, lambda text: read_trees(text, "trees.txt")])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Tea is (too) hot.\n(S (NN Tea))", r"line 1: the text 'Tea is \(too\) hot.' is outside any tree"),
        ("(S\n (NN Tea))\n\n-----\n(S (NN Ale))", "line 4: the text '-----' is outside any tree"),
        ("(S\n (NN Tea)) # note", "line 2: the text '# note' is outside any tree"),
        ("(1 a)\n(1\n b))", "line 3: unbalanced brackets: a closing bracket"),
        ("(1 a)\n(1 (2 b)\n(1 c)", "line 2: the tree that starts here has unbalanced brackets"),
        ("(1 a)\n(2 (2 \\) (2 :\\)))", "line 2: .* Line 2 has a backslash before a bracket"),
        ("(S (SYM ;\\))\n (NN tea))", "line 2: .* Line 1 has a backslash before a bracket"),
    ],
)
def test_error_names_cause_of_malformed_file(read, text, message):
    with pytest.raises(InputError, match=f"^trees.txt, {message}"):
        read(text)


def test_iterate_tree_texts_limits_characters_of_each_tree():
    word = "a" * (MAX_CELL_CHARACTERS // 2)
    assert len(split_trees(f"(1 {word}) " * 3)) == 3
    lines = iter(["(1 b)\n", "(1\n", *[f"(2 {word})\n"] * 5])
    with pytest.raises(InputError, match=r"line 2: .* exceeds the limit of 1,000,000 characters"):
        list(iterate_tree_texts(lines, "trees.txt"))
    assert len(list(lines)) == 3
