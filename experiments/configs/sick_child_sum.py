"""The Child-Sum Tree-LSTM of Tai et al. (2015) on the relatedness of SICK's sentence pairs.

python experiments/run.py --config=configs/sick_child_sum.py --config.data.path=SICK

Expect a test Pearson correlation of about 0.87, in under a minute. For the other parses, add
--config.data.trees=constituency; for entailment, --config.task=classification.
"""

from ml_collections import ConfigDict

from aspect_jax.config import DEFAULT_VECTORS, changed, default_config


def get_config() -> ConfigDict:
    changes = {
        "task": "regression",
        "data.path": "sick",
        "data.trees": "dependency",
        "data.vectors": DEFAULT_VECTORS,
        "model.cell": "child_sum_tree_lstm",
        "model.embed_dim": 300,
        "model.hidden_dim": 150,
        "model.dropout": 0.0,
        "model.word_dropout": 0.0,
        "train.batch_size": 25,
        "train.epochs": 8,
        "train.learning_rate": 0.05,
        "train.word_learning_rate": 0.0,
        "train.l2": 0.0025,  # The paper's 1e-4, times the batch size.
    }
    return changed(default_config(), changes)
