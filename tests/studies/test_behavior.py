from types import SimpleNamespace

import numpy as np

from aspect_jax.data.tasks import Task
from aspect_jax.inference.predictions import Predictions
from aspect_jax.studies.behavior import create_behavior_table

SUITE = """split,category,text,labels,has_new_form
test,negation,Not good.,food:negative,
test,negation,No treat.,food:negative,yes
test,off_topic,It rains.,,
dev,negation,Not bad.,food:positive,
"""


def test_text_is_correct_only_with_exactly_its_labels(tmp_path):
    task = Task("multi", ("food", "miscellaneous"), ("negative", "positive"))
    mention, rating = np.array([[1, 0], [1, 1], [0, 1]]), np.tile([1, 0], (3, 2, 1))
    model = SimpleNamespace(task=task, predict_probabilities=lambda _: Predictions(task, mention, rating))
    (tmp_path / "suite.csv").write_text(SUITE)
    results = create_behavior_table([model], tmp_path / "suite.csv", "test")
    assert {name: row["correct, %"].values for name, row in results.rows.items()} == {
        "negation": [50],
        "negation, new forms": [0],
        "off_topic": [100],
    }
