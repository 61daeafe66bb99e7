import pytest

from aspect_jax.data.examples import Example, Label
from aspect_jax.data.tasks import fit_task
from aspect_jax.errors import InputError

ONE_ASPECT, TWO_ASPECTS = [("food", "1")], [("food", "-1"), ("price", "0")]


def create_examples(*labels_per_example):
    return [Example("text", tuple(Label(*label) for label in labels)) for labels in labels_per_example]


@pytest.mark.parametrize(
    ("labels", "expected_name"),
    [
        ([ONE_ASPECT] * 95 + [TWO_ASPECTS] * 5, "pair"),
        ([ONE_ASPECT] * 94 + [TWO_ASPECTS] * 6, "multi"),
        ([ONE_ASPECT] * 94 + [[]] * 6, "multi"),
        ([[("food", None)]], "aspect"),
        ([[(None, "4")]], "rating"),
    ],
)
def test_fit_task_auto_selects_task_from_labels(labels, expected_name):
    assert fit_task("auto", create_examples(*labels)).name == expected_name


def test_fit_task_rejects_missing_label_field():
    with pytest.raises(InputError, match="Task 'pair' requires aspects"):
        fit_task("pair", create_examples([(None, "4")]))


@pytest.mark.parametrize(
    ("task_name", "expected_indices", "expected_targets"),
    [
        ("aspect", [0, 1, 1], [[0], [0], [1]]),
        ("rating", [0, 1, 1], [[2], [0], [1]]),
        ("pair", [0, 1, 1], [[2], [0], [4]]),
        ("multi", [0, 1, 2], [[3, 0], [1, 2], [0, 0]]),
    ],
)
def test_encode_targets_returns_example_and_class_indices(task_name, expected_indices, expected_targets):
    examples = create_examples(ONE_ASPECT, TWO_ASPECTS, [])
    example_indices, targets = fit_task(task_name, examples).encode_targets(examples)
    assert (example_indices.tolist(), targets.tolist()) == (expected_indices, expected_targets)


def test_reprs_in_checkpoint_data_hash_are_stable():
    examples = create_examples(ONE_ASPECT)
    assert repr((fit_task("pair", examples), examples)) == (
        "(Task(name='pair', aspects=('food',), ratings=('1',)), "
        "[Example(text='text', labels=(Label(aspect='food', rating='1'),), tree=None, group=None)])"
    )
