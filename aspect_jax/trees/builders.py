"""Selects the method that converts raw text to trees."""

from collections.abc import Callable, Sequence

from aspect_jax.errors import InputError
from aspect_jax.limits import check_word_count
from aspect_jax.trees.binarize import binarize_dependency_parse
from aspect_jax.trees.brackets import parse_tree
from aspect_jax.trees.clauses import build_balanced_tree, build_clause_tree, tokenize_and_validate
from aspect_jax.trees.tree import Tree
from aspect_jax.trees.validation import check_field_types

type TreeBuilder = Callable[[Sequence[str]], list[Tree]]

_RULE_BASED_BUILDERS = {"clause": build_clause_tree, "balanced": build_balanced_tree}
_DEFAULT_SPACY_MODEL = "en_core_web_sm"


def create_tree_builder(spec: str | Callable[[str], Tree | str]) -> TreeBuilder:
    """Creates a function that converts texts to trees.

    Args:
        spec: "clause", "balanced", "spacy", "spacy:<model>", or a function from one text to a
            `Tree` or a bracket string.

    Returns:
        A function from a sequence of texts to a list with one tree per text.

    Raises:
        InputError: If `spec` is unknown, or if spaCy or its model cannot be loaded.
    """
    if callable(spec):
        return lambda texts: [_convert_to_tree(spec(text), text) for text in texts]
    if spec in _RULE_BASED_BUILDERS:
        return lambda texts: list(map(_RULE_BASED_BUILDERS[spec], texts))
    builder_name, _, model_name = spec.partition(":")
    if builder_name == "spacy":
        return _create_spacy_builder(model_name or _DEFAULT_SPACY_MODEL)
    raise InputError(
        f"Unknown tree builder {spec!r}; expected 'clause', 'balanced', 'spacy' or 'spacy:<model>'."
    )


def _convert_to_tree(result: object, text: str) -> Tree:
    """Converts the `result` that a custom tree function returned for `text`."""
    if isinstance(result, str):
        return parse_tree(result)
    if not isinstance(result, Tree):
        raise InputError(
            f"The tree function returned {type(result).__name__} for {text[:40]!r}; "
            "expected a Tree or a bracket string."
        )
    check_field_types([result])
    check_word_count(len(result.words), f"The tree for {text[:40]!r}")
    return result


def _create_spacy_builder(model_name: str) -> TreeBuilder:
    try:
        import spacy
        from spacy.tokens import Doc
    except ImportError as error:
        raise InputError(
            f"Cannot import spaCy ({error}). Install it with: pip install 'aspect_jax[spacy]'"
        ) from error
    try:
        pipeline = spacy.load(model_name, exclude=["ner", "lemmatizer"])
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the spaCy model {model_name!r}. "
            f"Install it with: python -m spacy download {model_name}"
        ) from error
    if not pipeline.has_pipe("parser"):
        raise InputError(f"The spaCy model {model_name!r} has no dependency parser.")

    def build_trees(texts: Sequence[str]) -> list[Tree]:
        # spaCy receives pre-tokenized text, so that the vocabulary does not depend on the tree builder.
        tokenized_texts = [tokenize_and_validate(text) for text in texts]
        documents = (Doc(pipeline.vocab, words=list(words)) for words in tokenized_texts)
        return [
            binarize_dependency_parse(words, [token.head.i for token in parse])
            for words, parse in zip(tokenized_texts, pipeline.pipe(documents, batch_size=64), strict=True)
        ]

    return build_trees
