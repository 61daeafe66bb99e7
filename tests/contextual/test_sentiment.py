"""A sentiment classifier's log odds equal those of `transformers`."""

import numpy as np
import pytest
from tiny_transformer import write_sentiment_model

from aspect_jax.contextual.sentiment import DEFAULT_SENTIMENT_MODEL, load_sentiment_classifier
from aspect_jax.errors import InputError
from aspect_jax.trees.tokens import tokenize

TEXTS = ["The host wasn't good.", "Soup!"]
RECORDED_LOG_ODDS = {"bert": [5.4313, 5.803], "roberta": [3.6474, 4.5181], "distilbert": [4.664, 5.1522]}
"""From `compute_reference_log_odds` on the tiny models."""

pytestmark = pytest.mark.usefixtures("strict_numerics", "unoptimized_compilation")


def compute_log_odds(source):
    return load_sentiment_classifier(source).compute_log_odds(list(map(tokenize, TEXTS)))


def compute_reference_log_odds(source, is_wordpiece):
    transformers = pytest.importorskip("transformers")
    tokenizer_class = transformers.BertTokenizer if is_wordpiece else transformers.PreTrainedTokenizerFast
    tokenizer = tokenizer_class.from_pretrained(source)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source)
    return [model(tokenizer(text, return_tensors="pt")["input_ids"]).logits.diff().item() for text in TEXTS]


@pytest.mark.parametrize("model_type", RECORDED_LOG_ODDS)
def test_log_odds_match_recorded_outputs(tmp_path, model_type):
    actual = compute_log_odds(write_sentiment_model(tmp_path, model_type))
    np.testing.assert_allclose(actual, RECORDED_LOG_ODDS[model_type], atol=2e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model_type", RECORDED_LOG_ODDS)
def test_recorded_outputs_match_transformers(tmp_path, model_type):
    actual = compute_reference_log_odds(
        write_sentiment_model(tmp_path, model_type), model_type == "distilbert"
    )
    np.testing.assert_allclose(actual, RECORDED_LOG_ODDS[model_type], atol=2e-4)


@pytest.mark.filterwarnings("ignore")
def test_default_model_matches_transformers():
    expected = compute_reference_log_odds(DEFAULT_SENTIMENT_MODEL, is_wordpiece=True)
    np.testing.assert_allclose(compute_log_odds(DEFAULT_SENTIMENT_MODEL), expected, atol=5e-3)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1 star", "2 stars", "3 stars", "4 stars", "5 stars"], [[3, 4], [0, 1]]),
        (["Very Positive", "Positive", "Neutral", "neg"], [[0, 1], [3]]),
    ],
)
def test_polar_classes_come_from_label_names(tmp_path, labels, expected):
    assert load_sentiment_classifier(write_sentiment_model(tmp_path, labels=labels)).polar_classes == expected


def test_classifier_with_other_labels_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"not a sentiment classifier.*'LABEL_0', 'LABEL_1'"):
        load_sentiment_classifier(write_sentiment_model(tmp_path, labels=["LABEL_0", "LABEL_1"]))
