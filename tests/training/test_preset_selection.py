import pytest

from aspect_jax.config import DEFAULT_VECTORS, FEW_LABELS_ENCODER
from aspect_jax.errors import InputError
from aspect_jax.training.preset_selection import create_preset_config, get_saved_preset


@pytest.mark.parametrize(
    ("preset", "changes", "expected"),
    [
        (None, {"model.members": 1}, (DEFAULT_VECTORS, "none")),
        (None, {"encoder.name": "a/b"}, ("a/b", "none")),
        (None, {"data.vectors": "none"}, ("", "none")),
        (None, {"train.learning_rate": 0.1}, ("", DEFAULT_VECTORS)),
        ("fast", {}, ("", DEFAULT_VECTORS)),
    ],
)
def test_changes_select_leaves(preset, changes, expected):
    config = create_preset_config(preset, changes)
    assert (config.encoder.name, config.data.vectors) == expected


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("accurate", {"data.vectors": "none"}, "`vectors` does not apply to the preset 'accurate'"),
        (None, {"data.vectors": "none", "encoder.name": "a/b"}, "`vectors` does not apply"),
        ("fast", {"encoder.name": "a/b"}, "`encoder` does not apply to the preset 'fast'"),
        (None, {"encoder.name": ""}, "`encoder` is empty"),
        ("best", {}, "`preset` must be one of accurate, few-labels, fast, not 'best'"),
    ],
)
def test_conflicting_arguments_are_rejected(preset, changes, message):
    with pytest.raises(InputError, match=message):
        create_preset_config(preset, changes)


@pytest.mark.parametrize(
    ("preset", "label_count", "expected"),
    [
        (None, 0, "few-labels"),
        (None, 1000, "few-labels"),
        (None, 1001, "accurate"),
        ("accurate", 50, "accurate"),
    ],
)
def test_label_count_selects_preset(preset, label_count, expected):
    config = create_preset_config(preset, {}, label_count=label_count)
    assert get_saved_preset(config.to_dict()) == expected
    assert (config.encoder.name == FEW_LABELS_ENCODER) == (expected == "few-labels")


def test_config_without_encoder_section_is_fast():
    configs = [{"data": {}}, {"encoder": {"name": "a/b"}}, None]
    assert list(map(get_saved_preset, configs)) == ["fast", "accurate", None]
