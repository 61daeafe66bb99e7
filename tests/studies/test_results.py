import csv

import pytest

from aspect_jax.studies.results import Measurement, Results


@pytest.mark.parametrize(
    ("values", "decimals", "expected"),
    [([1.0, 2.0, 3.0], 1, "2.0 ± 1.0"), ([1234.56], 0, "1,235"), ([], 1, "NaN")],
)
def test_measurement_formats_mean_and_sample_std(values, decimals, expected):
    assert str(Measurement(values, decimals)) == expected


def test_results_write_markdown_and_csv(tmp_path):
    results = Results("Model", notes=["A note."])
    results.add("a", "F1", [1.0, 2.0, 3.0])
    results.add("b", "seconds", [5.0], decimals=0)
    results.write(tmp_path / "table")
    markdown = " ".join((tmp_path / "table.md").read_text(encoding="utf-8").split())
    assert markdown.endswith("| a | 2.0 ± 1.0 | | | b | | 5 | A note.")
    assert list(csv.reader((tmp_path / "table.csv").read_text(encoding="utf-8-sig").splitlines())) == [
        ["Model", "column", "mean", "std", "runs"],
        ["a", "F1", "2.0", "1.0", "3"],
        ["b", "seconds", "5.0", "", "1"],
    ]
