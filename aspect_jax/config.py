"""The defaults, the papers' settings, and the presets of `aspect-jax train`. See docs/config.md."""

import copy
import dataclasses
import difflib
import math
from collections.abc import Iterable, Mapping
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from aspect_jax.data.options import ReadOptions
from aspect_jax.data.rooted.examples import ROOTED_TASKS
from aspect_jax.errors import InputError

MODELS = {"rnn": "RNN", "rntn": "RNTN", "tree_lstm": "Tree-LSTM", "tensor_tree_lstm": "Tensor Tree-LSTM"}
PAPER_TASKS = ("aspect", "rating", "pair")
DEFAULT_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
FEW_LABELS_ENCODER = "intfloat/e5-small-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_PAPER_HIDDEN_DIMS = {"rnn": 100, "rntn": 30, "tree_lstm": 50, "tensor_tree_lstm": 30}
# The rates of the weights and the embeddings, and V's factor. At the weights' rate, V saturates tanh.
_LEARNING_RATES = {
    "rnn": (0.01, 0.1, 1.0),
    "rntn": (0.05, 0.15, 0.015),
    "tree_lstm": (0.05, 0.15, 1.0),
    "tensor_tree_lstm": (0.1, 0.15, 0.03),
}
_PAPER_L2_AND_LEARNING_RATES = {  # Section 3.2, for each of PAPER_TASKS.
    "rnn": ((1e-4, 0.05), (1e-5, 0.02), (1e-5, 0.05)),
    "rntn": ((1e-4, 0.05), (1e-4, 0.05), (1e-4, 0.05)),
    "tree_lstm": ((1e-4, 0.05), (1e-5, 0.05), (1e-4, 0.05)),
    "tensor_tree_lstm": ((1e-4, 0.05), (1e-4, 0.02), (1e-5, 0.05)),
}
_CHOICES = {
    "task": ("auto", *PAPER_TASKS, "multi", *ROOTED_TASKS),
    "supervision": ("root", "all", "replicate"),
    "model.init": ("default", "paper"),
    "train.loss": ("cross_entropy", "max_margin"),
}
STATIC_FIELDS = (
    *("data.vectors", "model.embed_dim", "train.learning_rate", "train.word_learning_rate"),
    *("train.tensor_rate_factor", "train.initial_accumulator", "train.l2", "train.prior"),
    *("train.row_width", "train.shuffle_seed"),
)
"""The fields that apply only to static word vectors, which are trained with AdaGrad."""

_REVIEW_FIELDS = (
    "encoder.name",
    *("supervision", "data.raw_copies", "train.loss", "train.adversarial"),
    *("model.tensor_rank", "model.tensor_dropout", "model.init"),
)
_RANGES = {  # Half-open intervals.
    "seed": (0, 2**32),
    "train.shuffle_seed": (0, 2**32),
    "train.averaging": (0, 1),
    "data.generated_count": (1, math.inf),
    "data.generated_length": (1, math.inf),
    **dict.fromkeys(
        ["model.members", "model.embed_dim", "model.hidden_dim", "train.batch_size", "train.epochs"],
        (1, math.inf),
    ),
    **dict.fromkeys(
        [
            "model.tensor_rank",
            "train.patience",
            "train.least_steps",
            "train.prior",
            "train.adversarial",
            "train.row_width",
            "train.l2",
        ],
        (0, math.inf),
    ),
    **{
        f"train.{name}": (0, math.inf)
        for name in ("learning_rate", "word_learning_rate", "tensor_rate_factor", "initial_accumulator")
    },
    **{
        f"encoder.{name}": (0, math.inf)
        for name in (
            "learning_rate",
            "tree_learning_rate",
            "joined_ratio",
            "negated_ratio",
            "off_topic_ratio",
            "lexicon_count",
            "statement_count",
            "min_epoch_steps",
        )
    },
    "encoder.dropout": (0, 1),
    **{f"model.{kind}dropout": (0, 1) for kind in ("", "node_", "tensor_", "word_", "vector_")},
}


def default_config(model: str = "tree_lstm") -> ConfigDict:
    """Returns the tuned config of `model`, a key of `MODELS`, at the paper's size with random embeddings."""
    if model not in MODELS:
        raise InputError(f"Unknown model {model!r}; expected one of {list(MODELS)}.")
    learning_rate, word_learning_rate, tensor_rate_factor = _LEARNING_RATES[model]
    read_options = {
        field.name: placeholder(str) if field.default is None else field.default
        for field in dataclasses.fields(ReadOptions)
    }
    fields = {
        "seed": 0,
        "task": "auto",
        "supervision": "root",
        "data": {
            "path": "sample",
            "trees": "clause",
            "raw_copies": False,
            "vectors": "none",
            "generated_count": 90_000,
            "generated_length": placeholder(int),
            **read_options,
        },
        "model": {
            "cell": model,
            "members": 1,
            "embed_dim": _PAPER_HIDDEN_DIMS[model],
            "hidden_dim": _PAPER_HIDDEN_DIMS[model],
            "tensor_rank": 0,
            "init": "default",
            "dropout": 0.5,
            "node_dropout": 0.0,
            "tensor_dropout": 0.0,
            "word_dropout": 0.15,
            "vector_dropout": 0.0,
        },
        "encoder": {
            "name": "",
            "learning_rate": 2e-4,
            "tree_learning_rate": 2e-3,
            "dropout": 0.1,
            "joined_ratio": 0.7,
            "negated_ratio": 3.0,
            "off_topic_ratio": 0.04,
            "lexicon_count": 1000,
            "statement_count": 0,
            "min_epoch_steps": 80,
        },
        "train": {
            "batch_size": 20,
            "epochs": 25,
            "patience": 0,
            "least_steps": 0,
            "averaging": 0.5,
            "learning_rate": learning_rate,
            "word_learning_rate": word_learning_rate,
            "tensor_rate_factor": tensor_rate_factor,
            "initial_accumulator": 1e-8,
            "l2": 1e-4,
            "prior": 0.0,
            "adversarial": 0.0,
            "loss": "cross_entropy",
            "row_width": placeholder(int),
            "shuffle_seed": placeholder(int),
        },
    }
    return ConfigDict(fields).lock()


def paper_config(model: str, task: str) -> ConfigDict:
    """Returns the config of Liu and Sun for `model` and `task`, one of `PAPER_TASKS`.

    As in the authors' code, from which their values of ρ come, L2 is divided by the batch size.
    """
    if task not in PAPER_TASKS:
        raise InputError(f"Unknown paper task {task!r}; expected one of {list(PAPER_TASKS)}.")
    config = default_config(model)
    l2, learning_rate = _PAPER_L2_AND_LEARNING_RATES[model][PAPER_TASKS.index(task)]
    changes = {
        "task": task,
        "model.init": "paper",
        "model.word_dropout": 0.0,
        "train.epochs": 15,
        "train.averaging": 0.0,
        "train.learning_rate": learning_rate,
        "train.word_learning_rate": learning_rate,
        "train.tensor_rate_factor": 1.0,
        "train.initial_accumulator": 1e-8,
        "train.l2": l2,
    }
    return changed(config, changes)


def recipe_config() -> ConfigDict:
    """Returns an ensemble of three routed trees on static word vectors."""
    changes = {
        "data.vectors": DEFAULT_VECTORS,
        "model.cell": "routed_tree_lstm",
        "model.members": 3,
        "model.embed_dim": 384,
        "model.hidden_dim": 64,
        "model.dropout": 0.5,
        "model.vector_dropout": 0.3,
        "model.word_dropout": 0.05,
        "train.epochs": 40,
        "train.patience": 3,
        "train.least_steps": 2000,
        "train.averaging": 0.7,
        "train.learning_rate": 0.05,
        "train.word_learning_rate": 0.01,
        "train.l2": 0.0,
        "train.prior": 2.5,
        "train.adversarial": 0.12,
    }
    return changed(default_config(), changes)


def fast_config() -> ConfigDict:
    """Returns the preset "fast": one member of `recipe_config`."""
    return changed(recipe_config(), {"model.members": 1})


def accurate_config() -> ConfigDict:
    """Returns the preset "accurate": a pretrained transformer, fine-tuned under the routed tree."""
    changes = {
        "encoder.name": DEFAULT_VECTORS,
        "model.cell": "routed_tree_lstm",
        "model.hidden_dim": 64,
        "model.dropout": 0.2,
        "model.word_dropout": 0.0,
        "train.batch_size": 16,
        "train.least_steps": 2000,
        "train.epochs": 4,
        "train.averaging": 0.0,
    }
    return changed(default_config(), changes)


def few_labels_config() -> ConfigDict:
    """Returns the preset "few-labels": a deeper transformer, which also learns from built-in statements."""
    changes = {
        "encoder.name": FEW_LABELS_ENCODER,
        "encoder.learning_rate": 3e-4,
        "encoder.lexicon_count": 200,
        "encoder.statement_count": 300,
        "encoder.min_epoch_steps": 50,
    }
    return changed(accurate_config(), changes)


def changed(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """Returns a copy of `config` with `changes`, which maps dotted field names to values.

    >>> changed(default_config(), {"train.epochs": 3}).train.epochs
    3
    """
    config = copy.deepcopy(config)
    fields = flatten_config(config)
    for name, value in changes.items():
        if name not in fields:
            hint = "".join(
                f" Did you mean {match}?" for match in difflib.get_close_matches(name, fields, n=1)
            )
            raise InputError(f"The config has no field {name}.{hint}")
        try:
            config.update_from_flattened_dict({name: value})
        except TypeError:
            raise InputError(
                f"{name} must be of type {_get_type(config, name).__name__}, not {value!r}."
            ) from None
    return config


def parse_value(config: ConfigDict, name: str, text: str) -> Any:
    """Converts `text` to the type of field `name`. Invalid text is left for `changed` to reject."""
    try:
        field_type = _get_type(config, name) if name in flatten_config(config) else str
        return {"true": True, "false": False}[text.lower()] if field_type is bool else field_type(text)
    except (KeyError, ValueError):
        return text


def flatten_config(config: ConfigDict | dict[str, Any]) -> dict[str, Any]:
    """Returns every value of `config` by its dotted name."""
    return flatten_dict(config.to_dict() if isinstance(config, ConfigDict) else config, sep=".")


def check_config(config: ConfigDict) -> None:
    """Raises `InputError` if a field's value is outside its choices or range."""
    for name, choices in _CHOICES.items():
        if config[name] not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {config[name]!r}.")
    for name, (minimum, limit) in _RANGES.items():
        if config[name] is not None and not minimum <= config[name] < limit:
            upper_bound = f" and below {limit}" if limit < math.inf else ""
            raise InputError(f"{name} must be at least {minimum}{upper_bound}, not {config[name]}.")
    defaults = default_config(config.model.cell if config.model.cell in MODELS else "tree_lstm")
    unused_fields = STATIC_FIELDS if config.encoder.name else [f"encoder.{name}" for name in config.encoder]
    context = f"{'with' if config.encoder.name else 'without'} encoder.name"
    _check_unused_fields(config, defaults, unused_fields, context)


def check_rooted_config(config: ConfigDict) -> None:
    """Raises `InputError` if `config` sets a field that only the review tasks implement."""
    read_options = [f"data.{field.name}" for field in dataclasses.fields(ReadOptions)]
    _check_unused_fields(config, default_config(), [*_REVIEW_FIELDS, *read_options], f"to {config.task}")


def get_read_options(config: ConfigDict) -> ReadOptions:
    """Returns the fields of `config.data` that control how files are read."""
    return ReadOptions(**{field.name: config.data[field.name] for field in dataclasses.fields(ReadOptions)})


def _check_unused_fields(
    config: ConfigDict, defaults: ConfigDict, names: Iterable[str], context: str
) -> None:
    for name in names:
        if config[name] != defaults[name]:
            raise InputError(f"{name} does not apply {context}; leave it at {defaults[name]!r}.")


def _get_type(config: ConfigDict, name: str) -> type:
    section, _, field = name.rpartition(".")
    return (config[section] if section else config).get_type(field)
