"""SQLite files, compressed sheets and xlsb workbooks."""

import gzip
import sqlite3
import struct
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from runner import ToolError, Workspace, follow_up
from runner.formats.profile import profile
from runner.formats.tables import Tables, as_text
from runner.formats.tables.notes import Doubted
from tests.support.recipes import DONE, query, script
from tests.support.running import last_told, play
from tests.support.scripted import ScriptedServer

CRM = """
    CREATE TABLE deals (id INTEGER PRIMARY KEY, owner TEXT, amount REAL, zip TEXT, won DATE);
    INSERT INTO deals VALUES (1, 'Ann', 1.234, '007', '2026-03-01'), (2, 'Bo', 20, '120', NULL);
    CREATE TABLE "a ""b"" #c.d" ("x y", "select");
    INSERT INTO "a ""b"" #c.d" VALUES (9007199254740993, x'00ff');
    CREATE VIEW large AS SELECT owner FROM deals WHERE amount > 10;
"""


def database(sql=CRM, name="crm.db"):
    with closing(sqlite3.connect(name)) as opened:
        opened.executescript(sql)


def rows(sql):
    with Tables(Path.cwd(), [path.name for path in Path().iterdir()]) as tables:
        return [list(map(as_text, row)) for row in tables.query(sql).head(9)]


@pytest.mark.parametrize("name", ['"crm.db#deals"', "crm.db#deals", "crm.deals", "deals"])
def test_a_table_is_joined_with_a_sheet(name):
    database()
    Path("staff.csv").write_text("name,team\nAnn,East\nBo,West\n")
    found = rows(f"SELECT team, amount, zip, year(won) FROM {name} JOIN staff ON name = owner")
    assert sorted(found)[0] == ["East", "1.234", "007", "2026"]


def test_views_odd_names_large_numbers_and_blobs_are_read():
    database(name="my crm?.sqlite")
    assert rows('FROM "my crm?.sqlite#large"') == [["Bo"]]
    assert rows('FROM "my crm?.sqlite#a ""b"" #c.d"') == [["9007199254740993", "x'00ff'"]]


def test_one_table_of_several_must_be_named():
    database()
    with pytest.raises(Doubted, match=r'Name a table like "crm\.db#deals"'):
        rows("SELECT count(*) FROM crm")
    with pytest.raises(ToolError, match=r"no table .*Its tables: deals"):
        rows('FROM "crm.db#dels"')


@pytest.mark.parametrize(
    ("odd", "before"), [("'ask Bo'", 3), ("x'01'", 21_000), ("CAST(x'e9' AS TEXT)", 3)]
)
def test_a_value_of_another_type_stops_a_sum_but_not_a_count(odd, before):
    database(f"""
        CREATE TABLE t (n INTEGER);
        WITH c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT {before}) INSERT INTO t
        SELECT n FROM c;
        INSERT INTO t VALUES ({odd});
    """)
    with pytest.raises(Doubted):
        rows("SELECT sum(n) FROM crm")
    assert rows("SELECT count(*) FROM crm") == [[str(before + 1)]]


def test_a_database_is_never_written():
    database()
    before = Path("crm.db").read_bytes()
    with Tables(Path.cwd(), ["crm.db"]) as tables:
        with pytest.raises(ToolError, match="only read"):
            tables.edit('DELETE FROM "crm.db#deals"')
        for target in ("crm.db", "crm.db#new"):
            with pytest.raises(ToolError, match="Cannot write"):
                tables.save(tables.query("FROM deals"), target)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_file_of_another_kind_is_explained():
    Path("crm.db").write_text("not a database " * 20)
    with pytest.raises(ToolError, match="cannot be read as SQLite"):
        rows("FROM crm")
    assert profile(Workspace(Path.cwd()), "Sum it.", 2000).text == "Files: crm.db"


def test_the_profile_has_each_table_and_view():
    database(f"{CRM} CREATE TABLE calls (about REFERENCES deals);")
    text = profile(Workspace(Path.cwd()), "Sum the deals.", 4000).text
    assert 'CREATE TABLE "crm.db#deals" ( -- 2 rows' in text
    assert 'CREATE TABLE "crm.db#large" ( -- 1 row' in text
    assert 'REFERENCES "crm.db#deals"(id)' in text


@pytest.mark.slow
def test_rows_that_are_still_in_the_journal_count_and_no_file_changes():
    with closing(sqlite3.connect("crm.db")) as live:
        live.executescript(f"PRAGMA journal_mode = wal; {CRM}")
        count = "import sqlite3\nprint(*sqlite3.connect('crm.db').execute('SELECT 7 * count(*) "
        replies = [query("SELECT sum(amount) FROM deals", None), script(f"{count}FROM deals'))")]
        result, server = play([*replies, DONE], {"inputs": ["crm.db"]})
    assert "21.234" in last_told(server, 1)
    assert "(14,)" in last_told(server, 2)
    assert not result.changes
    database("DELETE FROM deals WHERE id = 1")  # The journal is gone now, and must be for the run.
    with ScriptedServer([query("SELECT 1 + sum(amount) FROM deals", None), DONE]) as server:
        follow_up(result, "Again.", model="scripted", base_url=server.url)
    assert "\n21.0\n" in last_told(server)


def test_a_compressed_sheet_is_read_like_any_other():
    packed = gzip.compress("Sales\n\nwho;sum\nZoë;1.250,50\nBo;2,25\n".encode())
    Path("sales.csv.gz").write_bytes(packed)
    assert rows("SELECT max(who), sum(sum) FROM sales") == [["Zoë", "1252.75"]]
    assert rows("SELECT count(*) FROM sales.csv.gz") == [["2"]]
    Path("sales.csv.gz").write_bytes(packed[:-9])
    with pytest.raises(ToolError, match="cut off"):
        rows("FROM sales")


def test_a_binary_workbook_is_read():
    def record(kind, data=b""):
        return bytes([kind & 127 | 128, kind >> 7] if kind > 127 else [kind]) + bytes(
            [len(data), *data]
        )

    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    def row(number, cell):
        return record(0, struct.pack("<I", number) + bytes(21)) + cell

    cells = row(0, record(6, bytes(8) + text("amount")))
    for number, value in enumerate([1.5, 4], 1):
        cells += row(number, record(5, bytes(8) + struct.pack("<d", value)))
    size = record(0x94, struct.pack("<4I", 0, 2, 0, 0))
    tab = record(0x9C, bytes(8) + text("rId1") + text("Sales"))
    link = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    with zipfile.ZipFile("book.xlsb", "w") as book:
        book.writestr("_rels/.rels", link.format(f"{kinds}officeDocument", "xl/workbook.bin"))
        book.writestr("xl/workbook.bin", tab + record(0x90) + record(0x9D) + record(0x84))
        sheet = "worksheets/sheet1.bin"
        book.writestr("xl/_rels/workbook.bin.rels", link.format(f"{kinds}worksheet", sheet))
        book.writestr(f"xl/{sheet}", record(0x81) + size + record(0x91) + cells + record(0x92))
    assert rows('SELECT sum(amount) FROM "book.xlsb#Sales"') == [["5.5"]]
