"""The Tree-LSTM of Tai et al. on SST: 150 hidden units, every node labeled, pretrained embeddings.

python experiments/run.py --config=configs/sst_tree_lstm.py

Expect about 51 root accuracy, in under three minutes on one core.
"""

from ml_collections import ConfigDict

from aspect_jax.config import DEFAULT_VECTORS, changed, default_config


def get_config() -> ConfigDict:
    changes = {
        "supervision": "all",
        "data.path": "sst",
        "data.raw_copies": True,
        "data.vectors": DEFAULT_VECTORS,
        "model.embed_dim": 384,
        "model.hidden_dim": 150,
        "model.word_dropout": 0.0,
        "model.vector_dropout": 0.3,
        "train.batch_size": 25,
        "train.epochs": 10,
        "train.averaging": 0.7,
        "train.learning_rate": 0.05,
        "train.word_learning_rate": 0.015,
    }
    return changed(default_config("tree_lstm"), changes)
