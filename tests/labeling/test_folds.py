import pytest

from aspect_jax.data.examples import Example
from aspect_jax.data.splits import split_examples
from aspect_jax.labeling.folds import create_folds, pool_held_out


@pytest.mark.parametrize(
    ("scorable_count", "other_count", "fold_count"),
    [(9, 50, 0), (60, 0, 3), (25, 75, 1), (60, 60, 3), (600, 9, 1)],
)
def test_folds_hold_out_only_scorable_texts_and_train_on_the_rest(scorable_count, other_count, fold_count):
    scorable = [Example(f"text {index}", (), group=str(index // 2)) for index in range(scorable_count)]
    others = [Example(f"other {index}", ()) for index in range(other_count)]
    folds = create_folds(scorable, others, split_examples)
    assert len(folds) == fold_count
    for train, dev, test in folds:
        assert sorted([*train, *dev, *test]) == sorted(scorable + others)
        assert set(others) <= set(train)
        assert {example.group for example in test}.isdisjoint(example.group for example in train)
    if 10 <= scorable_count <= 500:
        assert sorted(pool_held_out(folds)) == sorted(scorable)
