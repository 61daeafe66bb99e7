import pytest

from aspect_jax.data.examples import Example, Label
from aspect_jax.training.preparation import prepare_training

SCRAPED_EXAMPLES = [
    Example("isn&#39;t good<br>cold", (Label(None, "negative"),)),
    Example("good.Very good", (Label(None, "positive"),)),
]


@pytest.mark.parametrize(
    ("repairs_text", "expected_tokens", "expected_splits_reviews"),
    [
        (True, "is n't good cold good . very good", False),
        (False, "isn & # 39 ; t good < br > cold good . very good", True),
    ],
)
def test_prepare_training_repairs_text_unless_disabled(
    config, repairs_text, expected_tokens, expected_splits_reviews
):
    setup = prepare_training(config, SCRAPED_EXAMPLES, repairs_text=repairs_text)
    words = setup.preprocessor.vocabulary.words
    assert [words[index] for index in setup.trainer.data.token_ids] == expected_tokens.split()
    assert setup.preprocessor.splits_reviews == expected_splits_reviews
    assert setup.create_model({}).count_training_texts(SCRAPED_EXAMPLES) == 2


def test_model_knows_repaired_sentences_of_its_training_texts(config):
    texts = ["Bed &amp; bath were fine. Rude staff.", *(f"Room {index} was fine." for index in range(9))]
    setup = prepare_training(config, [Example(text, (Label("room", None),)) for text in texts])
    candidates = [Example(text, ()) for text in (texts[0], "Bed & bath were fine.", "Rude staff.", "New.")]
    model = setup.create_model({})
    assert [model.count_training_texts([example]) for example in candidates] == [1, 1, 1, 0]
