import numpy as np
import pytest

from aspect_jax.data.examples import Example
from aspect_jax.data.tasks import Task
from aspect_jax.inference.calibration import Calibration, compute_calibration_error
from aspect_jax.inference.predictions import Predictions


@pytest.mark.parametrize("task_name", ["pair", "multi"])
def test_calibration_corrects_overconfidence_and_keeps_labels(task_name):
    task, rng = Task(task_name, ("a", "b"), ("1", "2", "3")), np.random.default_rng(0)
    head_count, class_count = task.logit_shape
    probabilities = rng.dirichlet(np.full(class_count, 0.5), (4000, head_count))
    targets = (probabilities.cumsum(axis=2) < rng.random((4000, head_count, 1))).sum(axis=2)
    labels = list(task.label_indices)
    label_lists = [
        [labels[3 * aspect + target - 1] for aspect, target in enumerate(row) if target]
        if task.is_multi
        else [labels[row[0]]]
        for row in targets
    ]
    examples = [Example("", tuple(label_list)) for label_list in label_lists]
    overconfident = Calibration(3, 3).apply(Predictions.from_probabilities(task, probabilities))

    calibration = Calibration.fit(overconfident, examples)
    calibrated = calibration.apply(overconfident)

    assert calibration.rating == pytest.approx(1 / 3, rel=0.1)
    expected_labels = overconfident.decode_labels().to_label_lists(task)
    assert calibrated.decode_labels().to_label_lists(task) == expected_labels
    is_mentioned = np.array([any(label.aspect == "a" for label in example.labels) for example in examples])
    assert compute_calibration_error(calibrated.mention[:, 0], is_mentioned) < 0.03
    assert compute_calibration_error(overconfident.mention[:, 0], is_mentioned) > 0.03
