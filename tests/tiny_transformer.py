"""Writes a small model directory in Hugging Face's layout, with weights that depend only on the arguments."""

import json
import string

import numpy as np
from safetensors.numpy import load_file, save_file

FEATURES = 16
WORDS = [
    "the",
    "was",
    "our",
    "seemed",
    "really",
    "today",
    "but",
    "not",
    "and",
    "food",
    "soup",
    "bread",
    "pasta",
    "service",
    "waiter",
    "host",
    "staff",
    "great",
    "lovely",
    "superb",
    "good",
    "awful",
    "poor",
    "slow",
    "bad",
    "wasn",
    "cannot",
]
TOKENS = [
    *("[CLS]", "[PAD]", "[SEP]", "[UNK]", *WORDS, *string.punctuation, *string.ascii_lowercase),
    *(f"##{letter}" for letter in string.ascii_lowercase),
]
ADDED_TOKEN_FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {
    "special": True
}
TOKENIZER = {
    "version": "1.0",
    # As in published files. It must have no effect.
    "truncation": {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0},
    "added_tokens": [{"id": index, "content": TOKENS[index], **ADDED_TOKEN_FLAGS} for index in range(4)],
    "normalizer": {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": True,
        "strip_accents": None,
        "lowercase": True,
    },
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 0]},
    "model": {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
        "vocab": {token: index for index, token in enumerate(TOKENS)},
    },
}


DISTILBERT_NAMES = {
    "encoder.": "transformer.",
    "attention.self.query": "attention.q_lin",
    "attention.self.key": "attention.k_lin",
    "attention.self.value": "attention.v_lin",
    "attention.output.dense": "attention.out_lin",
    "attention.output.LayerNorm": "sa_layer_norm",
    "intermediate.dense": "ffn.lin1",
    "output.dense": "ffn.lin2",
    "output.LayerNorm": "output_layer_norm",
}
HEAD_NAMES = {
    "bert": ("bert.pooler.dense", "classifier"),
    "roberta": ("classifier.dense", "classifier.out_proj"),
    "distilbert": ("pre_classifier", "classifier"),
}


def write_sentiment_model(directory, model_type="distilbert", labels=("NEGATIVE", "POSITIVE")):
    """Like `write_transformer`, with a classification head. DistilBERT has vocab.txt, as published."""
    write_transformer(directory, model_type, prefix=f"{model_type}.")
    config = json.loads((directory / "config.json").read_text()) | {"id2label": dict(enumerate(labels))}
    tensors = {name: tensor.copy() for name, tensor in load_file(directory / "model.safetensors").items()}
    if model_type == "distilbert":
        for old, new in DISTILBERT_NAMES.items():
            tensors = {
                name.replace(old, new): value for name, value in tensors.items() if "token_type" not in name
            }
        names = ("model_type", "max_position_embeddings", "vocab_size", "id2label")
        config = {name: config[name] for name in names}
        config |= {"dim": FEATURES, "hidden_dim": 2 * FEATURES, "n_layers": 1, "n_heads": 2}
        (directory / "tokenizer.json").unlink()
        (directory / "vocab.txt").write_text("\n".join(TOKENS) + "\n")
        (directory / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    rng = np.random.RandomState(1)
    for name, size in zip(HEAD_NAMES[model_type], (FEATURES, len(labels)), strict=True):
        tensors[f"{name}.weight"] = 0.5 * rng.standard_normal((size, FEATURES)).astype(np.float32)
        tensors[f"{name}.bias"] = rng.standard_normal(size).astype(np.float32)
    save_file(tensors, directory / "model.safetensors", {"format": "pt"})
    (directory / "config.json").write_text(json.dumps(config))
    return str(directory)


def write_transformer(directory, model_type="bert", layer_count=1, window_length=24, prefix="", stddev=0.2):
    """Returns the path of `directory`, as a string. `prefix` starts each tensor's name."""
    directory.mkdir(exist_ok=True)
    position_count = window_length + (0 if model_type == "bert" else 2)
    config = {
        "model_type": model_type,
        "hidden_size": FEATURES,
        "intermediate_size": 2 * FEATURES,
        "num_hidden_layers": layer_count,
        "num_attention_heads": 2,
        "max_position_embeddings": position_count,
        "vocab_size": len(TOKENS),
        "pad_token_id": 1,
        "layer_norm_eps": 1e-3,
    }
    (directory / "config.json").write_text(json.dumps(config))

    shapes = {
        "embeddings.word_embeddings": (len(TOKENS), FEATURES),
        "embeddings.position_embeddings": (position_count, FEATURES),
        "embeddings.token_type_embeddings": (2, FEATURES),
        "embeddings.LayerNorm": (FEATURES,),
    }
    for index in range(layer_count):
        layer_shapes = {
            **dict.fromkeys(["attention.self.query", "attention.self.key"], (FEATURES, FEATURES)),
            **dict.fromkeys(["attention.self.value", "attention.output.dense"], (FEATURES, FEATURES)),
            **dict.fromkeys(["attention.output.LayerNorm", "output.LayerNorm"], (FEATURES,)),
            "intermediate.dense": (2 * FEATURES, FEATURES),
            "output.dense": (FEATURES, 2 * FEATURES),
        }
        shapes |= {f"encoder.layer.{index}.{name}": shape for name, shape in layer_shapes.items()}
    rng, tensors = np.random.RandomState(0), {}  # Its values are the same in every NumPy version.
    for name, shape in shapes.items():
        scale = 1 if "word" in name else stddev
        tensors[f"{prefix}{name}.weight"] = scale * rng.standard_normal(shape) + ("LayerNorm" in name)
        if not name.endswith("_embeddings"):
            tensors[f"{prefix}{name}.bias"] = stddev * rng.standard_normal(shape[0])
    # Rounded as the embedding table is when it is loaded.
    tensors = {name: tensor.astype(np.float16).astype(np.float32) for name, tensor in tensors.items()}
    save_file(tensors, directory / "model.safetensors", {"format": "pt"})

    (directory / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    return str(directory)
