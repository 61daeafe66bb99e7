import re

import pytest

from aspect_jax import InputError, RootedTree, parse_rooted_tree, read_brackets, read_conllu, read_parents


@pytest.fixture
def write_file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def format_conllu(*rows):
    """Each row is "ID FORM HEAD DEPREL"."""
    return "".join("{}\t{}\t_\t_\t_\t_\t{}\t{}\t_\t_\r\n".format(*row.split()) for row in rows)


@pytest.mark.parametrize(
    ("text", "labeled", "parents", "tokens"),
    [
        ("(S (NP a) b\n c)", True, [-1, 0, 1, 0, 0], ["S", "NP", "a", "b", "c"]),
        ("( (X) )", True, [-1, 0], [None, "X"]),
        ("(a (b) c)", False, [-1, 0, 0, 2, 0], [None, "a", None, "b", "c"]),
        (
            "(X -LRB- :\\) 1\N{NO-BREAK SPACE}2)",
            True,
            [-1, 0, 0, 0],
            ["X", "(", ":)", "1\N{NO-BREAK SPACE}2"],
        ),
    ],
)
def test_brackets_keep_every_node(text, labeled, parents, tokens, write_file):
    assert parse_rooted_tree(text, labeled) == RootedTree(parents, tokens)
    assert (
        read_brackets(write_file("trees", f"{text} {text}\n"), labeled) == [RootedTree(parents, tokens)] * 2
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "0 trees"), ("(a) (b)", "2 trees"), ("(a (b)", "missing a closing"), ("(a))", "outside any tree")],
)
def test_invalid_brackets_are_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_rooted_tree(text)


def test_conllu_omits_multiword_tokens_and_empty_nodes(write_file):
    first = format_conllu(
        "0.1 x _ _", "1-2 don't _ _", "1 do 3 aux", "2 n't 3 neg", "2.1 y _ _", "3 go 0 root"
    )
    text = f"\N{BYTE ORDER MARK}# text = don't go\n{first}\n\n{format_conllu('1 # 0 root')}"
    assert read_conllu(write_file("a.conllu", text)) == [
        RootedTree([2, 2, -1], ["do", "n't", "go"], ["aux", "neg", "root"]),
        RootedTree([-1], ["#"], ["root"]),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_conllu("1 a 2 x", "2 b 1 x"), "line 3: .*node 1 is part of a cycle"),
        (format_conllu("1 a 0 x", "2 b 0 x"), "line 3: .*both roots"),
        (format_conllu("1 a 0 x", "2 b 3 x"), "line 3: .*out of range"),
        (format_conllu("1 a 0 x", "3 b 1 x"), "line 4: .*ID '3'; expected 2"),
        (format_conllu("1.0 a 0 x"), "line 3: .*ID '1.0'; expected 1"),
        (format_conllu("1 a _ x"), "line 3: .*HEAD '_'"),
        ("1 a 0 x", "line 3: .*1 tab-separated fields"),
    ],
)
def test_invalid_conllu_is_rejected_with_line_number(text, message, write_file):
    with pytest.raises(InputError, match=f"a.conllu, {message}"):
        read_conllu(write_file("a.conllu", format_conllu("1 ok 0 root") + "\n" + text))


def test_dependency_parents_drop_omitted_words(write_file):
    paths = write_file("a.parents", "2 0 -1 2\n0\n\n"), write_file("a.toks", "we sat on it\n-LRB-\n")
    assert read_parents(*paths) == [RootedTree([1, -1, 1], ["we", "sat", "it"]), RootedTree([-1], ["("])]
    assert read_parents(paths[0]) == [RootedTree([1, -1, 1]), RootedTree([-1])]


def test_constituents_are_in_word_order_with_or_without_tokens(write_file):
    expected, path = parse_rooted_tree("((a b) c)", labeled=False), write_file("a.cparents", "5 5 4 0 4\n")
    assert read_parents(path, write_file("a.toks", "a b c\n")) == [expected]
    assert read_parents(path) == [RootedTree(expected.parents)]


@pytest.mark.parametrize(
    ("parents", "tokens", "message"),
    [
        ("0\n0", "a", "has 2 lines, but .* has 1"),
        ("0", "a b", "line 1: the tree has 1 parents for 2 tokens"),
        ("2 0 2", "a b", "line 1: the tree has 3 nodes for 2 tokens"),
        ("0\n0", "\nb", "line 1: the tree has 1 nodes for 0 tokens"),
        ("0 3", "a b", "line 1: the parent 3 is out of range"),
        ("0 3 2", "a b c", "line 1: .*cycle"),
        ("0 x", "a b", "line 1: .*'x'"),
    ],
)
def test_invalid_parents_file_is_rejected(parents, tokens, message, write_file):
    with pytest.raises(InputError, match=message):
        read_parents(write_file("a.parents", parents), write_file("a.toks", tokens))


@pytest.mark.parametrize("read", [read_brackets, read_conllu, read_parents])
def test_unreadable_file_is_rejected(read, tmp_path):
    with pytest.raises(InputError, match="trees: cannot be read"):
        read(tmp_path / "trees")
    (tmp_path / "trees").write_bytes(b"\xff")
    with pytest.raises(InputError, match="trees: 'utf-8' codec"):
        read(tmp_path / "trees")


@pytest.mark.parametrize("suffix", ["parents", "cparents"])
def test_sick_keeps_word_order(corpora, suffix):
    tokens_path = corpora / "sick/dev/a.toks"
    trees = read_parents(corpora / f"sick/dev/a.{suffix}", tokens_path)
    assert [" ".join(filter(None, tree.tokens)) for tree in trees] == tokens_path.read_text().splitlines()


def test_ewt_has_every_sentence_and_word(corpora):
    path = corpora / "ud-ewt/en_ewt-ud-dev.conllu"
    trees, text = read_conllu(path), path.read_text("utf-8")
    assert [tree.edge_labels[tree.root] for tree in trees] == ["root"] * text.count("# sent_id")
    assert [token for tree in trees for token in tree.tokens] == re.findall(r"(?m)^\d+\t([^\t]+)", text)


def test_natural_stories_has_every_node(corpora):
    path = corpora / "parses/naturalstories.penn"
    trees, text = read_brackets(path), path.read_text("utf-8")
    assert sum(token is not None for tree in trees for token in tree.tokens) == len(
        re.findall(r"[^\s()]+", text)
    )
    assert sum(tree.tokens[tree.root] == "ROOT" for tree in trees) == text.count("(ROOT")
