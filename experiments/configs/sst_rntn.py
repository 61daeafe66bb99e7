"""The RNTN of Socher et al. on SST: d = 25, batch 27, every node labeled, random embeddings.

python experiments/run.py --config=configs/sst_rntn.py

Expect about 46 root accuracy, in about 30 seconds on one core.
"""

from ml_collections import ConfigDict

from aspect_jax.config import changed, default_config


def get_config() -> ConfigDict:
    changes = {
        "supervision": "all",
        "data.path": "sst",
        "model.embed_dim": 25,
        "model.hidden_dim": 25,
        "model.word_dropout": 0.0,
        "model.vector_dropout": 0.15,
        "model.dropout": 0.2,
        "train.batch_size": 27,
        "train.epochs": 15,
        "train.averaging": 0.7,
        "train.learning_rate": 0.03,
        "train.word_learning_rate": 0.2,
        "train.tensor_rate_factor": 0.03,
    }
    return changed(default_config("rntn"), changes)
