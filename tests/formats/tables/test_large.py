"""Files that are typed from a sample. The limits are lowered, so that the files can be small."""

from decimal import Decimal

import pytest

from runner.formats.tables import body, engine, sources
from runner.formats.tables.notes import Doubted

pytestmark = pytest.mark.slow

ROWS = 6000


@pytest.fixture(autouse=True, params=["scanned in place", "copied"])
def small_sample(request, monkeypatch):
    for module in (body, engine, sources):
        monkeypatch.setattr(module, "SAMPLE_ROWS", 200)
    monkeypatch.setattr(sources, "_PROBE_BYTES", 100)
    monkeypatch.setattr(sources, "LARGE", 0 if request.param == "scanned in place" else 1 << 30)


def sheet(odd="", end="", row="x,2,01/02/2026,\n", start="Title\n\n"):
    half = ROWS // 2 + 99
    head = f"{start}name,n,day,note\n{row * half}".encode()
    return (
        head
        + (odd if isinstance(odd, bytes) else odd.encode())
        + (row * (ROWS - half) + end).encode()
    )


@pytest.mark.parametrize(
    ("odd", "end", "count", "total"),
    [
        ("", "", 0, 0),
        ("x,0.4,,\n", "", 1, Decimal("0.4")),
        ('x,"$1,000.25",,\n', "", 1, Decimal("1000.25")),
        ("x,n/a,,\n", "", 1, 0),
        ("x,5\n", "", 1, 5),
        (",,,\n\n", "", 0, 0),
        ("name,n,day,note\n", "", 0, 0),
        ("Subtotal,6198,,\n", "", 0, 0),
        ("", "Total,12000,,\n", 0, 0),
        ("", "Yhteensä,12000,,\n", 0, 0),
        ("", ",12000,,\n", 0, 0),
        ("", "\n" + "Small print.,,,\n" * 20, 0, 0),
        ("", "\nfund,code,units,\n" + "a,b,7,\n" * 99, 0, 0),
        ("", "\nExported 2026\n", 0, 0),
        ("x,1,,\r\n", "", 1, 1),
    ],
)
def test_a_late_surprise_changes_no_total(tables, odd, end, count, total):
    rows = tables({"t.csv": sheet(odd, end)}).query("select count(*), sum(n) from t")
    assert list(rows) == [(ROWS + count, 2 * ROWS + total)]


@pytest.mark.parametrize(
    ("odd", "sql", "value"),
    [
        ("x,007,,\n", "select min(n) from t", "007"),
        ("x,2,,5\n", "select sum(note) from t", 5),
        ("x,2,13/02/2026,\n", "select min(month(day)) from t", 2),
        ("Größe,2,,\n".encode("cp1252"), "select min(name) from t", "Größe"),
        ("'=x,2,,\n", "select min(name) from t", "=x"),
    ],
)
def test_a_late_value_changes_how_its_column_is_read(tables, odd, sql, value):
    assert list(tables({"t.csv": sheet(odd)}).query(sql)) == [(value,)]


@pytest.mark.parametrize("start", ["", "\ufeff", "sep=,\n", '"A title\nof two lines"\n\n\n'])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_no_row_is_lost_with_the_lines_above_the_header(tables, start, line_end):
    text = sheet(start=start, row="x,2,2026-01-02,\n").replace(b"\n", line_end)
    assert list(tables({"t.csv": text}).query("select count(*) from t")) == [(ROWS,)]


def test_a_huge_file_is_described_from_a_sample_and_still_queried_whole(tables, monkeypatch):
    monkeypatch.setattr(engine, "HUGE", 0)
    found = tables({"t.csv": sheet("x,0.4,,\n")})
    info = found.describe("t")
    assert (info.rows, info.sampled) == (ROWS + 1, True)
    assert list(found.query("select sum(n) from t")) == [(2 * ROWS + Decimal("0.4"),)]


@pytest.mark.parametrize(
    ("odd", "end"), [("Subtotal,7747.50\n", ""), ("", "Kaikki,15000.00\n"), ("", "Total,15000\n")]
)
def test_a_total_with_no_gap_in_it_is_found(tables, odd, end):
    text = sheet(odd, end, row="x,2.50\n").replace(b",day,note", b"")
    assert list(tables({"t.csv": text}).query("select sum(n) from t")) == [(15000,)]


def test_a_small_total_of_debits_and_credits_is_found(tables):
    text = "name,n\n" + "in,90.01\nout,-90.00\n" * 3001 + "Kaikki,30.01\n"
    assert list(tables({"t.csv": text}).query("select sum(n) from t")) == [(Decimal("30.01"),)]


@pytest.mark.parametrize(
    ("odd", "kind"),
    [
        ("x,#N/A,14.02.26,\n", "error_value"),
        ("x,1,200,14.02.26,\n", "ragged"),
        ("x,1,14.02.58,\n", "century"),
    ],
)
def test_a_late_doubt_stops_the_query(tables, odd, kind):
    found = tables({"t.csv": sheet(odd, row="x,2,14.02.26,\n")})
    with pytest.raises(Doubted) as stop:
        found.query("select sum(n), min(day) from t")
    assert kind in [note.kind for note in stop.value.notes]


def test_a_regular_file_with_rising_ids_is_not_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LARGE", 0)
    path = tmp_path / "t.csv"
    path.write_text("id,k,n\n" + "".join(f"{n},x,2.50\n" for n in range(1, ROWS)))
    assert sources.Source(path, "t.csv", "", tmp_path, 256).in_place
