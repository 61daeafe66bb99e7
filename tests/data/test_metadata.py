import datetime

import numpy as np
import pytest

from aspect_jax.data.dates import parse_dates
from aspect_jax.data.tables.metadata import MetadataReader
from aspect_jax.data.tables.reader import open_table
from aspect_jax.errors import InputError


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-14", "2026-03-14T23:30:00-08:00", "2026-03-14 09:05:01.123 UTC", "2026/3/14", "20260314"),
        *("14/03/2026", "3/14/26 9:05 PM", "14.03.2026, 09:05", "14. 3. 2026", " 14-03-26 "),
        *("March 14, 2026", "14 Mar 2026", "14-Mar-26", "Saturday, March 14th, 2026 at 9:05 AM"),
        *("Sat, 14 Mar 2026 09:05:00 +0100", "Sat Mar 14 09:05:00 +0000 2026"),
        *("14/03/2026 10.30", "2026年3月14日", "20260314103000"),
        "Reviewed in the United Kingdom on 14 March 2026",
        *(datetime.datetime(2026, 3, 14, 9), 46095, "46095,5", 1773479100, 1773479100000),
    ],
)
def test_parse_dates_reads_exported_forms(cell):
    assert parse_dates([cell], None, "a.csv").tolist() == [datetime.date(2026, 3, 14)]


@pytest.mark.parametrize(
    "cell",
    ["", None, "3 weeks ago", "March 14", "3 Mai 2026", "31/02/2026", "1970-01-01", 0, "9" * 40, "10:30"],
)
def test_parse_dates_does_not_guess(cell):
    assert parse_dates([cell], None, "a.csv").tolist() == [None]


@pytest.mark.parametrize(
    ("other", "order", "month"),
    [("25/04/26", None, 4), ("04/25/26", None, 3), ("", "dmy", 4), ("", "mdy", 3)],
)
def test_order_comes_from_the_whole_column_or_the_option(other, order, month):
    assert parse_dates(["03/04/26", other], order, "a.csv").tolist()[0].month == month


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/04/2026", "2026-03-25"], "the day or the month first"),
        (["25/03/26", "03/25/26"], "one order"),
        (["Fri 03/04/2026"], "the month first"),
        (["26-03-14", "26-03-15"], "the year first"),
    ],
)
def test_ambiguous_order_is_an_error(cells, message):
    with pytest.raises(InputError, match=f"{message}.*date_order"):
        parse_dates(cells, None, "a.csv")


@pytest.mark.parametrize(
    "cell", ["Fri 03/04/2026", "03/04/2026 9 AM", "03/04/2026 10h30", "10:30 03/04/2026", "03 04 2026"]
)
def test_order_applies_beside_a_weekday_or_a_time(cell):
    assert parse_dates([cell], "dmy", "a.csv").tolist() == [datetime.date(2026, 4, 3)]


@pytest.mark.parametrize("cell", ["March 2026", "Mar-26", "2026-03", "2026.03", 202603])
def test_month_is_read_as_its_first_day(cell):
    assert parse_dates([cell], None, "a.csv").tolist() == [datetime.date(2026, 3, 1)]


@pytest.fixture
def read_metadata(tmp_path):
    def read(columns, **names):
        rows = zip(["The soup was cold."] * 100, *columns.values(), strict=False)
        (path := tmp_path / "a.csv").write_text("\n".join(map(",".join, [["text", *columns], *rows])))
        with open_table(path) as table:
            reader = MetadataReader(table, dict.fromkeys(("date", "segment", "rating")) | names)
            reader.add_rows([cells for _, cells in table.rows])
            return reader.parse_columns()

    return read


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"when": ["2026-03-14"], "id": ["46095"], "appVersion": ["1.2.10"], "DOB": ["1990-01-02"]},
            {"date": "when"},
        ),
        ({"timestamp": ["1773479100"], "Stars": ["4 stars"]}, {"date": "timestamp", "rating": "Stars"}),
        ({name: ["1990-01-02"] for name in ("customerDOB", "D.O.B.", "member_since", "user_created_at")}, {}),
        ({"customer_bday": ["1990-01-02"], "candidate_id": ["45001"], "response_time": ["35000"]}, {}),
        ({"sentiment": ["positive"], "name": ["May"]}, {}),
    ],
)
def test_columns_are_found_by_name_and_values(read_metadata, caplog, columns, expected):
    assert read_metadata(columns).column_names == expected
    assert "multiple candidates" not in caplog.text


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"at": ["2026-03-14"], "repliedAt": ["2026-03-15"]}, "multiple candidates for the date column"),
        ({"Review date": ["2 weeks ago"]}, "no cell can be read"),
        ({"date": ["03/04/2026"]}, "the day or the month first"),
    ],
)
def test_unclear_column_that_was_not_named_is_skipped_with_a_warning(read_metadata, caplog, columns, message):
    assert read_metadata(columns).dates is None
    assert message in caplog.text


def test_named_column_must_be_readable(read_metadata):
    with pytest.raises(InputError, match="column 'when': no cell can be read, such as '3 weeks ago'"):
        read_metadata({"when": ["3 weeks ago"]}, date="when")


def test_segments_merge_spellings_and_are_bounded(read_metadata):
    cells = ["soho ", "Ｓoho.", "Soho", "Soho", "", "", *(f"shop {index}" for index in range(60))]
    metadata = read_metadata({"branch": cells}, segment="branch")
    sizes = dict(zip(metadata.segment_names, np.bincount(metadata.segments), strict=True))
    assert (sizes["Soho"], sizes["(empty)"], sizes["(all others)"], len(sizes)) == (4, 2, 12, 51)
