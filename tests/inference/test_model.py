import dataclasses

import jax
import numpy as np
import pytest
import reference

from aspect_jax.config import changed, default_config
from aspect_jax.data.examples import Example, Label
from aspect_jax.inference.storage import load_model, save_model
from aspect_jax.training.preparation import prepare_training
from aspect_jax.trees.brackets import parse_tree


@pytest.mark.usefixtures("strict_numerics")
def test_predict_probabilities_embeds_unseen_word_with_pretrained_table(model):
    words = model.preprocessor.vocabulary.words
    assert "splendid" not in words
    embedding = model.preprocessor.pretrained.embed_tokens(["splendid"])
    table = np.where(np.equal(words, "great")[:, None], embedding, model.weights["embedding_table"])
    patched_model = dataclasses.replace(model, weights=model.weights | {"embedding_table": table})
    np.testing.assert_allclose(
        model.predict_probabilities(["splendid soup"]).joint,
        patched_model.predict_probabilities(["great soup"]).joint,
        atol=1e-5,
    )


@pytest.mark.usefixtures("strict_numerics")
def test_predict_nodes_matches_reference_across_blocks():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 30, size=2500)
    trees = [reference.create_random_tree(rng, size, vocabulary_size=10) for size in sizes]
    examples = [Example(str(index), (Label(None, str(index % 3)),), trees[index]) for index in range(50)]
    changes = {"model.init": "paper", "model.embed_dim": 8, "model.hidden_dim": 8}
    setup = prepare_training(config := changed(default_config(), changes), examples)
    weights = setup.create_state(config).params
    weights["embedding_table"] *= 100
    model = setup.create_model(weights)
    node_predictions, hidden = model.predict_nodes(trees)
    is_selected = rng.random(len(hidden)) < 0.1
    selected = model.decoder.decode_nodes(model.dispatch_nodes(trees, is_selected)(), is_root=False)
    np.testing.assert_allclose(selected.joint, node_predictions.joint[is_selected], atol=1e-6)
    stops = np.cumsum([tree.root + 1 for tree in trees])
    root_ratings = model.predict_probabilities(trees).rating
    np.testing.assert_allclose(node_predictions.rating[stops - 1], root_ratings, atol=1e-6)
    for index in (0, 1, 1300, 2499):
        states = reference.compute_states(
            reference.EQUATIONS["tree_lstm"],
            model.params[0]["cell"],
            weights["embedding_table"],
            trees[index],
        )
        expected = [state[0] for state in states]
        np.testing.assert_allclose(hidden[stops[index] - len(states) : stops[index]], expected, atol=1e-5)


@pytest.mark.usefixtures("strict_numerics")
def test_predict_probabilities_does_not_recompile_within_bucket(model, caplog):
    model.predict_probabilities(["great"])
    with jax.log_compiles():
        for word_count in range(2, 33):
            model.predict_probabilities([" ".join(f"word{index}" for index in range(word_count))])
    assert not caplog.records


def test_saved_model_reads_scraped_text_as_clean_text(model):
    clean = "The soup wasn't great. The host was slow."
    scraped = [
        "The soup wasn&amp;#39;t great.The host was slow.",
        "<p>The soup wasnâ€™t great.<br />The host was slow.</p>",
    ]
    assert model.prepare_sentences([clean, *scraped], split=True).counts.tolist() == [2, 2, 2]
    expected, *actual = model.predict_probabilities([clean, *scraped]).joint
    np.testing.assert_allclose(actual, [expected] * 2, atol=1e-6)


def test_saved_languages_extend_those_of_the_vocabulary(model, tmp_path):
    text = "Leider hat uns die Suppe überhaupt nicht geschmeckt."
    assert model.create_language_filter().find_unreadable_language(text) == "de"
    assert (
        model.create_language_filter().find_unreadable_language("Sadly, nobody enjoyed their meal.") is None
    )
    save_model(dataclasses.replace(model, languages=("de",)), tmp_path, {})
    assert load_model(tmp_path).create_language_filter().find_unreadable_language(text) is None


def test_prepare_sentences_does_not_repair_trees(model):
    assert model.prepare_sentences([parse_tree("(2 &amp;)")]).trees[0].words == ("&amp;",)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator has one row for each level")
def test_iterate_batches_narrows_rows_for_deep_tree(model):
    rng = np.random.default_rng(0)
    (balanced,), (chain,) = (
        model.iterate_batches([reference.create_random_tree(rng, 5000, shape)])
        for shape in ("balanced", "left")
    )
    assert (balanced.trees.row_width, chain.trees.row_width) == (128, 2)
