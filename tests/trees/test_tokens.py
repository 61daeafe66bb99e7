import time

import pytest

from aspect_jax.trees.tokens import detokenize, has_words, normalize_token, split_sentences, tokenize


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We didn’t, and cannot.", "We did n’t , and can not ."),
        ("A 1/2-pint (6.5%) for $1,200!!", "A 1/2-pint ( 6.5 % ) for $ 1,200 !!"),
        ("Mr. Li's U.S. bar... meh :(", "Mr. Li 's U.S. bar ... meh :("),
        ("See https://example.org/a?b=1.", "See https://example.org/a?b=1 ."),
        ("Crème brûlée\u2028очень\xa0вкусно", "Crème brûlée очень вкусно"),
        ("很好吃。IPA不错", "很 好 吃 。 IPA 不 错"),
        ("😍👍🏽👩‍🔬🇫🇷", "😍 👍🏽 👩‍🔬 🇫🇷"),
        ("बहुत अच्छा", "बहुत अच्छा"),
    ],
)
def test_tokenize_follows_penn_conventions(text, expected):
    assert tokenize(text) == expected.split(" ")


@pytest.mark.parametrize("repeat_count", [1, 50])
def test_tokenize_handles_cached_and_uncached_chunk_lengths(repeat_count):
    assert tokenize("isn't," * repeat_count) == ["is", "n't", ","] * repeat_count


@pytest.mark.parametrize("text", ["", " \t\n", "\u200b\ufeff", "\0", "a", "?", " 😍", "\u200bx"])
def test_has_words_agrees_with_tokenize(text):
    assert has_words(text) == bool(tokenize(text))


@pytest.mark.parametrize(
    ("token", "expected"),
    [("Café", "café"), ("CAFE\u0301", "café"), ("``", '"'), ("''", '"'), ("“", '"'), ('"', '"')],
)
def test_normalize_token_maps_variants_to_one_key(token, expected):
    assert normalize_token(token) == expected


@pytest.mark.parametrize("text", ['It isn\'t "dry", but (at $5) who cares?', "很好吃。"])
def test_detokenize_inverts_tokenize(text):
    assert detokenize(tokenize(text)) == text


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Ng paid 4.50 for it. ", "never again!? ", "No"],
        ['He said "go." ', "We went."],
        ["Well... it was fine."],
        ["Good food\n\n  ", "Bad service"],
        ["A line that was\nwrapped."],
        ["好吃。", "太贵了！"],
        ["Loved it! 😍"],
        ["😍😍"],
        [],
    ],
)
def test_split_sentences_finds_boundaries(sentences):
    assert split_sentences("".join(sentences)) == [sentence.strip() for sentence in sentences]


@pytest.mark.parametrize("pattern", ["\n", "\n ", ".", "!", "a-"])
def test_split_sentences_and_tokenize_run_in_linear_time(pattern):
    text = f"x{pattern * 100_000}x"
    start_time = time.process_time()
    for sentence in split_sentences(text):
        tokenize(sentence)
    assert time.process_time() - start_time < 2
