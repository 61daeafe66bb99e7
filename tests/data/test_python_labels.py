import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from aspect_jax.data.python_labels import PythonLabels
from aspect_jax.data.tasks import Task
from aspect_jax.errors import InputError


@pytest.mark.parametrize(
    ("y", "expected_task", "expected_labels"),
    [
        (np.array([1, np.nan], "f4"), "rating", [((None, "1"),), ()]),
        (pd.Series([1, None], dtype="Int64"), "rating", [((None, "1"),), ()]),
        (pd.DataFrame({"stars": [1, 2]}), "rating", [((None, "1"),), ((None, "2"),)]),
        (pd.DataFrame({"topic": ["food"], "stars": [2]}), "pair", [(("food", "2"),)]),
        (pd.DataFrame({"food": [5, None], "wait": [None, 3]}), "multi", [(("food", "5"),), (("wait", "3"),)]),
    ],
)
def test_python_labels_parses_arrays_and_data_frames(y, expected_task, expected_labels):
    labels = PythonLabels(y)
    assert (labels.task, labels.labels_per_text) == (expected_task, expected_labels)


INDICATORS = np.array([[1, 0], [1, 1], [0, 0]])


@pytest.mark.parametrize(
    ("y", "dtype"),
    [
        (INDICATORS, "int"),
        (INDICATORS.tolist(), "int"),
        (INDICATORS.astype(float), "int"),
        (INDICATORS.astype(bool), "bool"),
        (scipy.sparse.csr_array(INDICATORS), "int"),
        (pd.DataFrame(INDICATORS), "int"),
        (pd.DataFrame([[True, False], [True, True], [None, None]], dtype="boolean"), "bool"),
    ],
)
def test_zero_is_absent_in_indicators(y, dtype):
    labels = PythonLabels(y)
    assert (labels.task, labels.layout.indicator_dtype) == ("multi", dtype)
    assert labels.labels_per_text == [(("0", None),), (("0", None), ("1", None)), ()]


@pytest.mark.parametrize(
    ("rows", "arguments", "expected"),
    [
        ([[0, 1], [1, None]], {}, ("0", "1")),
        ([[0, 1]], {"rating_order": "0,1"}, ("0", "1")),
        ([[0, 1]], {"task": Task("multi", ("food", "wait"), ("0", "1", "2"))}, ("0", "1")),
        ([["meh", "wow"]], {"rating_order": "meh,wow"}, ("meh", "wow")),
        ([["meh", "wow"]], {"task": Task("multi", ("food", "wait"), ("meh", "wow"))}, ("meh", "wow")),
    ],
)
def test_context_identifies_cells_as_ratings(rows, arguments, expected):
    labels = PythonLabels(pd.DataFrame(rows, columns=["food", "wait"]), **arguments)
    assert labels.labels_per_text[0] == (("food", expected[0]), ("wait", expected[1]))


@pytest.mark.parametrize("y", [np.arange(1, 5.5, 0.5).tolist(), [0.25, 0.75] * 2])
def test_discrete_fractional_ratings_are_classes(y):
    labels = PythonLabels(y)
    assert (labels.task, set(labels.class_values.values())) == ("rating", set(y))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "the target y is None"),
        ("food", "y must be a list.*got str"),
        (5, "y must be a list.*got int"),
        ([None, None], "y has no labels"),
        ([1.0, np.inf], "contains infinity"),
        ([0.12, 0.57, 0.93], "y is continuous: it has 3 distinct values"),
        (np.linspace(1, 5, 41).repeat(10), "y is continuous: it has 41 distinct values"),
        (np.linspace(0, 1, 2000), "y is continuous"),
        ([{"food": 0.12}, {"wait": 0.57}], "y is continuous"),
        (np.array([[1, 2, 3]]), "a data frame with a column per aspect"),
        (pd.DataFrame([[1, 0]], columns=["Food", "food"]), "distinct aspect names"),
    ],
)
def test_python_labels_rejects_invalid_y(y, message):
    with pytest.raises(InputError, match=message):
        PythonLabels(y)
