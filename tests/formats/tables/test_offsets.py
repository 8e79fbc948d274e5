"""Times are local, and a query stops only where their offsets would change its result."""

from datetime import timedelta

import pytest

from runner.formats.tables.notes import Doubted

YEAR = (
    "id,a,b\n1,2026-01-31T23:30+01:00,2026-02-01T01:30+01:00\n"
    "2,2026-07-01T00:30+02:00,2026-07-01T08:30+02:00\n"
)
FLIGHTS = (
    "id,a,b\n1,2026-03-01 09:00 EST,2026-03-01 21:00 +0100\n"
    "2,2026-03-01 12:00 +05:30,2026-03-01 11:00 UTC\n"
)


@pytest.mark.parametrize(
    ("text", "sql", "first"),
    [
        (YEAR, "select id from t order by a desc", 2),
        (YEAR, "select hour(max(b - a)) from t", 8),
        (YEAR, "select date_diff('day', min(a), max(a)) from t", 151),
        (FLIGHTS, "select count(*) from t where a > '2026-03-01 10:00' group by a::date", 1),
    ],
)
def test_a_result_that_offsets_cannot_change_is_given(tables, text, sql, first):
    assert tables({"t.csv": text}).query(sql).head(1)[0][0] == first


@pytest.mark.parametrize(
    ("text", "sql", "local", "utc"),
    [
        (FLIGHTS, "select id, a from t order by 2", 1, 2),
        (FLIGHTS, "select count(*) from t where a < b", 1, 2),
        (FLIGHTS, "select b - a from t where id = 1", timedelta(hours=12), timedelta(hours=6)),
        (
            YEAR,
            "select (epoch(y) - epoch(x)) / 3600 from (select min(a) x, max(a) y from t)",
            3601,
            3600,
        ),
    ],
)
def test_an_order_or_a_span_across_offsets_is_asked_about(tables, text, sql, local, utc):
    with pytest.raises(Doubted, match="different offsets") as stop:
        tables({"t.csv": text}).query(sql)
    for choice, first in zip(stop.value.notes[0].choices, (utc, local), strict=True):
        settled = tables({"t.csv": text}, settings={"t.csv": choice.settings})
        assert settled.query(sql).head(1)[0][0] == first


def test_a_time_that_is_changed_in_utc_says_so(tables, tmp_path):
    opened = tables({"t.csv": YEAR}, settings={"t.csv": {"times": "utc"}})
    opened.edit("update t set b = b + interval 1 hour where id = 2")
    changed = YEAR.replace("2026-07-01T08:30+02:00", "2026-07-01T07:30:00Z")
    assert (tmp_path / "t.csv").read_text() == changed
