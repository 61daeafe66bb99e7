import numpy as np
import pytest
from tiny_transformer import TOKENS

from aspect_jax.contextual.pretrained import load_transformer
from aspect_jax.contextual.word_vectors import compute_word_vectors
from aspect_jax.trees.tokens import tokenize


@pytest.fixture(scope="module")
def pretrained(transformer_directory):
    return load_transformer(transformer_directory)


def decode_words(windows):
    """Returns the tokens of each word, joined by spaces."""
    offsets = (windows.token_counts.cumsum() - windows.token_counts).repeat(windows.word_counts)
    spans = windows.word_spans + offsets[:, None]
    return [" ".join(TOKENS[index] for index in windows.token_ids[start:stop]) for start, stop in spans]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["Soup", "was", "n't", "hot"], ["soup", "wasn", "wasn ' t", "h ##o ##t"]),
        (["[SEP]", "soup"], ["[ s ##e ##p ]", "soup"]),
        (["bad", "\u0301", "\ud800", "soup"], ["bad", "", "", "soup"]),
        (["\u0301"], [""]),
        (["好", "😀"], ["[UNK]", "[UNK]"]),
    ],
)
def test_encode_aligns_words_with_tokens(pretrained, words, expected):
    windows = pretrained.tokenizer.encode([words])
    assert decode_words(windows) == expected
    assert windows.token_ids[[0, -1]].tolist() == [TOKENS.index("[CLS]"), TOKENS.index("[SEP]")]


def test_long_text_is_split_at_sentences_and_keeps_every_word(pretrained):
    words = tokenize("the soup was good. " * 9 + "awful " * 30)
    windows = pretrained.tokenizer.encode([["bad"], words])
    assert decode_words(windows) == ["bad", *words]
    assert windows.word_counts.tolist() == [1, 20, 20, 5, 22, 8]
    assert windows.window_counts.tolist() == [1, 5]


def test_word_longer_than_window_is_reported(pretrained, caplog):
    windows = pretrained.tokenizer.encode([["good", "x" * 30, "soup"]])
    assert windows.token_counts.tolist() == [3, 24, 3]
    assert "has 30 subword tokens, so only the first 22 are read" in caplog.text


@pytest.mark.usefixtures("strict_numerics")
def test_word_vectors_do_not_depend_on_other_sentences(pretrained):
    config, params, tokenizer = pretrained
    rng = np.random.default_rng(0)
    sentences = [list(rng.choice(TOKENS[4:20], size)) for size in [*rng.integers(1, 20, 25), 50]]
    expected = [compute_word_vectors(config, params, tokenizer.encode([words])) for words in sentences]
    actual = compute_word_vectors(config, params, tokenizer.encode(sentences))
    np.testing.assert_allclose(actual, np.concatenate(expected), atol=1e-5)
