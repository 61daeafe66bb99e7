import pytest

from aspect_jax.data.corpus import load_splits
from aspect_jax.data.examples import Example
from aspect_jax.data.splits import get_duplicate_key, hash_text, split_examples, split_train_dev

EXAMPLES = [Example(f"review number {index}", ()) for index in range(3000)]


def get_split_indices(examples):
    return {example.text: index for index, split in enumerate(split_examples(examples)) for example in split}


def test_hash_text_matches_pinned_value():
    assert hash_text("Good  BEER") == 0xE5C8AD1C406225A5


def test_split_examples_proportions():
    fractions = [len(split) / len(EXAMPLES) for split in split_examples(EXAMPLES)]
    assert fractions == pytest.approx([0.7, 0.1, 0.2], abs=0.02)


def test_split_train_dev_proportions_after_split_examples():
    train = split_examples(EXAMPLES).train
    fractions = [len(split) / len(train) for split in split_train_dev(train)]
    assert fractions == pytest.approx([0.9, 0.1], abs=0.02)


def test_split_examples_is_independent_of_order_and_new_rows():
    assert get_split_indices(EXAMPLES[:500]).items() <= get_split_indices(EXAMPLES[::-1]).items()


def test_split_examples_ignores_case_and_whitespace():
    uppercase_examples = [Example(example.text.upper().replace(" ", "\xa0 "), ()) for example in EXAMPLES]
    assert list(get_split_indices(uppercase_examples).values()) == list(get_split_indices(EXAMPLES).values())


def test_split_examples_assigns_group_to_one_split():
    grouped_examples = [example._replace(group=str(index // 30)) for index, example in enumerate(EXAMPLES)]
    assert sum(len({example.group for example in split}) for split in split_examples(grouped_examples)) == 100


def test_split_examples_assigns_duplicate_text_to_one_split():
    splits = split_examples([Example("Great!", (), group=str(group)) for group in range(50)])
    assert sorted(map(len, splits)) == [0, 0, 50]


@pytest.mark.parametrize("template", ["{}.", "{}!!!", "“{}”", "<p>{}</p>", "{} :)"])
def test_split_examples_ignores_punctuation_and_markup(template):
    variants = [Example(template.format(example.text), ()) for example in EXAMPLES[:200]]
    assert list(get_split_indices(variants).values()) == list(get_split_indices(EXAMPLES[:200]).values())
    assert [len(split) for split in split_train_dev(variants)] == list(
        map(len, split_train_dev(EXAMPLES[:200]))
    )


def test_sample_has_no_near_duplicates_across_splits():
    keys = [{get_duplicate_key(example.text) for example in split} for split in load_splits("sample")]
    assert sum(map(len, keys)) == len(set.union(*keys))
