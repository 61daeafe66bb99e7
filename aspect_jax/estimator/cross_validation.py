"""Lets scikit-learn's cross-validation accept an integer `cv` with a data frame of labels."""

from contextlib import suppress
from typing import Any


def enable_data_frame_targets() -> None:
    """Patches the splitters to classify a multi-column data frame by its shape, without reading its values.

    For a classifier, `check_cv` calls `type_of_target(y)` before the estimator receives `y`, and that raises
    for missing values or mixed types. The splitters only test whether the result is binary or multiclass,
    which a multi-column `y` never is, so every call that succeeds without the patch gives the same folds.
    The only public alternative, dropping the classifier tag, would disable stratification for every `y`.
    """
    with suppress(ImportError, AttributeError):  # The estimator must still import if this private API moves.
        from sklearn.model_selection import _split

        type_of_target = _split.type_of_target

        def get_target_type(y: Any, *args: Any, **kwargs: Any) -> str:
            if len(getattr(y, "columns", ())) > 1:
                return "multiclass-multioutput"
            return type_of_target(y, *args, **kwargs)

        _split.type_of_target = get_target_type
