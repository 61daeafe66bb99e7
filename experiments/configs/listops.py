"""An N-ary Tree-LSTM of size 128 on the binary parses of ListOps (Nangia and Bowman, 2018).

python experiments/run.py --config=configs/listops.py --config.data.path=LISTOPS

LISTOPS is a directory with test_d20s.tsv. Expect a test accuracy of about 99, in 13 minutes on one core.
"""

from ml_collections import ConfigDict

from aspect_jax.config import changed, default_config


def get_config() -> ConfigDict:
    changes = {
        "task": "classification",
        "data.path": "listops",
        "data.trees": "constituency",
        "data.generated_count": 240_000,
        "data.generated_length": 18,  # Short expressions teach every operator, and are cheap.
        "model.cell": "nary_tree_lstm",
        "model.embed_dim": 32,
        "model.hidden_dim": 128,
        "model.dropout": 0.0,
        "model.word_dropout": 0.0,
        "train.batch_size": 64,
        "train.epochs": 5,
        "train.l2": 0.0,
    }
    return changed(default_config(), changes)
