"""The model file format. Every key is spelled out here, so that renaming code cannot change it."""

import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from aspect_jax.contextual.subwords import SubwordTokenizer
from aspect_jax.data.embeddings import PretrainedEmbeddings
from aspect_jax.data.rooted.examples import ROOTED_TASKS, RootedTask
from aspect_jax.data.tasks import Task
from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.errors import InputError
from aspect_jax.inference.calibration import Calibration
from aspect_jax.inference.classifier import Classifier, EnsembleNetwork, Weights
from aspect_jax.inference.decoding import LabelDecoder
from aspect_jax.inference.fingerprint import compute_fingerprint, matches_fingerprint
from aspect_jax.inference.model import Model
from aspect_jax.inference.preprocessing import CUSTOM_TREE_FUNCTION, TextPreprocessor, TreeFunction
from aspect_jax.inference.rooted_classifier import RootedClassifier
from aspect_jax.inference.rooted_model import RootedModel
from aspect_jax.io.archive import Archive, serialize_archive
from aspect_jax.models.transformer import TransformerConfig, get_param_shapes

_TOKENIZER_NAME = "penn-1"  # A tokenizer that splits differently needs another name.
_CLASSIFIER_KEYS = (
    "cell",
    "members",
    "embed_dim",
    "hidden_dim",
    "tensor_rank",
    "init",
    "dropout",
    "node_dropout",
    "tensor_dropout",
    "word_dropout",
    "vector_dropout",
)
_TRANSFORMER_KEYS = ("layer_count", "head_count", "feedforward_dim", "window_length", "epsilon", "dropout")
_FORMAT_1_DESCRIPTION_KEYS = {
    "spec": "classifier",
    "tokens": "tokenizer",
    "scale": "rating_options",
    "spellings": "class_values",
}
_FORMAT_1_ARRAY_NAMES = {
    "params/": "weights/members/",
    "words$": "weights/embedding_table",
    "pretrained$": "pretrained_table",
    "trained_on$": "train_text_hashes",
}


def serialize_model(model: Model | RootedModel) -> bytes:
    """Returns the contents of `model.safetensors`."""
    arrays = flatten_weights(model.weights, "weights")
    if isinstance(model, RootedModel):
        rooted_task, vocabulary, pretrained = model.classifier.task, model.vocabulary, model.pretrained
        task: dict[str, Any] = {"classes": rooted_task.classes, "tree_count": rooted_task.tree_count}
        description: dict[str, Any] = {"max_children": model.classifier.max_children}
    else:
        preprocessor, decoder = model.preprocessor, model.decoder
        vocabulary, pretrained = preprocessor.vocabulary, preprocessor.pretrained
        task = {"aspects": model.task.aspects, "ratings": model.task.ratings}
        arrays["train_text_hashes"] = model.train_text_hashes
        description = {
            "trees": preprocessor.trees if isinstance(preprocessor.trees, str) else CUSTOM_TREE_FUNCTION,
            "splits_reviews": preprocessor.splits_reviews,
            "always_mentions": decoder.always_mentions,
            "rating_options": decoder.rating_options,
            "class_values": decoder.class_values,
            "default_columns": model.default_columns,
            "languages": model.languages,
            "calibration": {"mention": decoder.calibration.mention, "rating": decoder.calibration.rating},
        }
        if subwords := preprocessor.subwords:
            arrays["subword_table"] = subwords.table
            description["subword_tokenizer"] = subwords.definition
            description["transformer"] = {
                key: getattr(model.classifier.transformer, key) for key in _TRANSFORMER_KEYS
            }
    description |= {
        "classifier": {
            "task": {"name": model.classifier.task.name, **task},
            **{key: getattr(model.classifier, key) for key in _CLASSIFIER_KEYS},
        },
        "cell_fingerprint": compute_fingerprint(model.classifier, model.weights["members"][0]),
        "vocabulary": vocabulary.words,
        "pretrained": pretrained and {"words": pretrained.words, "tokenizer": pretrained.tokenizer},
        "tokenizer": _TOKENIZER_NAME,
    }
    return serialize_archive(
        description, arrays | ({"pretrained_table": pretrained.table} if pretrained else {})
    )


def deserialize_model(archive: Archive, trees: TreeFunction | None = None) -> Model | RootedModel:
    """Rebuilds a model of any format version. `trees` replaces its tree builder.

    Raises:
        InputError: The arrays, the tokenizer or a custom cell's equations do not match this code.
    """
    has_fingerprint = archive.format_version > 1
    archive = _migrate_format_1(archive) if archive.format_version == 1 else archive
    description, arrays = archive.description, archive.arrays
    if description["tokenizer"] != _TOKENIZER_NAME:
        raise InputError(
            f"{archive.path}: was trained with the tokenizer {description['tokenizer']!r}, but this "
            f"aspect_jax has only {_TOKENIZER_NAME!r}. Upgrade aspect_jax."
        )
    task_fields, source = description["classifier"]["task"], description["pretrained"]
    fields = {key: description["classifier"][key] for key in _CLASSIFIER_KEYS}
    vocabulary = Vocabulary(description["vocabulary"])
    pretrained = source and PretrainedEmbeddings(
        arrays["pretrained_table"], source["words"], source["tokenizer"]
    )
    if task_fields["name"] in ROOTED_TASKS:
        rooted_task = RootedTask(
            task_fields["name"], tuple(task_fields["classes"]), task_fields["tree_count"]
        )
        network = RootedClassifier(rooted_task, **fields, max_children=description["max_children"])
        return RootedModel(
            vocabulary, pretrained, network, _restore_weights(archive, network, has_fingerprint)
        )

    task = Task(task_fields["name"], tuple(task_fields["aspects"]), tuple(task_fields["ratings"]))
    transformer = subwords = None
    if "transformer" in description:
        transformer = TransformerConfig(**{key: description["transformer"][key] for key in _TRANSFORMER_KEYS})
        subwords = SubwordTokenizer(
            description["subword_tokenizer"], arrays["subword_table"], transformer.window_length
        )
    classifier = Classifier(task, **fields, transformer=transformer)
    weights = _restore_weights(archive, classifier, has_fingerprint)
    preprocessor = TextPreprocessor(
        vocabulary, pretrained, trees or description["trees"], description["splits_reviews"], subwords
    )
    decoder = LabelDecoder(
        task,
        description["always_mentions"],
        description["rating_options"],
        description["class_values"],
        Calibration(description["calibration"]["mention"], description["calibration"]["rating"]),
    )
    default_columns, languages = description.get("default_columns", {}), description.get("languages", ())
    return Model(
        preprocessor,
        classifier,
        weights,
        decoder,
        arrays["train_text_hashes"],
        default_columns,
        tuple(languages),
    )


def _restore_weights(archive: Archive, classifier: EnsembleNetwork, has_fingerprint: bool) -> Weights:
    """Checks every array, and a custom cell's equations, against `classifier`."""
    description, arrays, source = archive.description, archive.arrays, archive.description["pretrained"]
    template: Any = {"members": jax.eval_shape(lambda: classifier.init_members(jax.random.key(0)))}
    expected: dict[str, Any] = {}
    if isinstance(classifier, Classifier) and classifier.transformer:
        template["transformer"] = get_param_shapes(classifier.transformer, classifier.embed_dim)
        table_shape = len(arrays["subword_table"]), classifier.embed_dim
        expected["subword_table"] = jax.ShapeDtypeStruct(table_shape, np.float16)
    else:
        table_shape = len(description["vocabulary"]), classifier.embed_dim
        template["embedding_table"] = jax.ShapeDtypeStruct(table_shape, np.float32)
    expected |= flatten_weights(template, "weights")
    if isinstance(classifier, Classifier):
        expected["train_text_hashes"] = arrays["train_text_hashes"]
    if source:
        row_count = len(source["words"]) or len(arrays["pretrained_table"])
        expected["pretrained_table"] = jax.ShapeDtypeStruct((row_count, classifier.embed_dim), np.float16)
    try:
        archive.check_arrays(expected)
    except InputError as error:
        if not classifier.has_custom_cell:
            raise
        raise InputError(f"{error} The parameters of {_format_cell_change(classifier)}") from None
    weights = unflatten_weights(arrays, "weights", template)
    params = weights["members"][0]
    if has_fingerprint and not matches_fingerprint(classifier, params, description["cell_fingerprint"]):
        raise InputError(f"{archive.path}: the equations of {_format_cell_change(classifier)}")
    return weights


def flatten_weights(weights: Weights | None, prefix: str) -> dict[str, Any]:
    """Names each array by its path, such as `<prefix>/members/0/cell/U`."""
    return {format_array_name(prefix, path): array for path, array in jax.tree.leaves_with_path(weights)}


def unflatten_weights(arrays: Mapping[str, np.ndarray], prefix: str, template: Weights | None) -> Weights:
    """Inverts `flatten_weights`, with the structure of `template`."""
    return jax.tree.map_with_path(lambda path, _: arrays[format_array_name(prefix, path)], template)


def format_array_name(prefix: str, path: Any) -> str:
    """Returns the stored name of the array at a pytree `path` within `Weights`."""
    return f"{prefix}/{jax.tree_util.keystr(path, simple=True, separator='/')}"


def rename_arrays(arrays: Mapping[str, np.ndarray], replacements: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Applies each regular expression in `replacements`, in order, to the start of each array's name."""
    for pattern, replacement in replacements.items():
        arrays = {re.sub(f"^{pattern}", replacement, name): array for name, array in arrays.items()}
    return dict(arrays)


def _format_cell_change(classifier: EnsembleNetwork) -> str:
    return f"cell {classifier.cell!r} changed since the model was saved. Restore its class, or train again."


def _migrate_format_1(archive: Archive) -> Archive:
    description = {
        _FORMAT_1_DESCRIPTION_KEYS.get(key, key): value for key, value in archive.description.items()
    }
    arrays = rename_arrays(archive.arrays, _FORMAT_1_ARRAY_NAMES)
    return Archive(archive.path, 2, description, arrays)
