"""`query_tables`, from a model's raw reply to what it is told and what is saved."""

import asyncio
import json

import pytest

from runner import Context, ToolError, Workspace
from tests.support.running import events, last_told, play, say
from tests.support.scripted import action
from tools.tables import files_under, query_tables

pytestmark = pytest.mark.slow

SALES = "region;amount\n" + "North;1.000,10\nSouth;0,20\n" * 200
KEYS = {"files": {"sales.csv": SALES}}
TOTALS = "SELECT region, sum(amount) AS total FROM sales GROUP BY 1 ORDER BY 1"
FINISH = action("finish", answer="Done.")


@pytest.mark.parametrize(
    "reply",
    [
        f"Group them.\n```sql save_as=totals.csv\n{TOTALS}\n```",
        f"```sql\nCOPY ({TOTALS}) TO 'totals.csv'\n```",
        action("query_tables", sql=TOTALS, save_as="totals.csv"),
    ],
)
def test_a_query_saves_exact_totals_and_the_model_sees_them(reply):
    result, server = play([reply, FINISH], KEYS)
    saved = (result.workspace / "totals.csv").read_text().split()
    assert saved == ["region,total", "North,200020.00", "South,40.00"]
    assert "Created totals.csv, 2 rows:\nregion,total\nNorth,200020.00" in last_told(server)
    assert result.to_dict()["changes"]["created"] == ["totals.csv"]


def test_the_model_is_shown_its_program_as_a_block_and_not_as_json():
    _, server = play([action("query_tables", sql=TOTALS, save_as="all totals.csv"), FINISH], KEYS)
    shown = server.requests[1]["messages"][-2]["content"]
    assert shown.endswith(f'```sql save_as="all totals.csv"\n{TOTALS}\n```')


@pytest.mark.parametrize("protocol", ["text", "native", "constrained"])
def test_a_long_result_gives_its_count_and_first_rows(protocol):
    query = say(protocol, "query_tables", sql='SELECT * FROM "sales.csv"')
    _, server = play([query, say(protocol, "finish", answer="")], KEYS, protocol=protocol)
    assert "400 rows, the first 5 shown; not saved" in last_told(server)


@pytest.mark.parametrize("target", ["../out.csv", "sales.csv"])
def test_a_query_writes_neither_outside_nor_over_a_read_only_file(target):
    query = action("query_tables", sql=TOTALS, save_as=target)
    result, _ = play([query, FINISH], KEYS | {"read_only": ["sales.csv"]})
    assert not events(result.log, "call_finished")[0]["ok"]
    assert (result.workspace / "sales.csv").read_text() == SALES
    assert not (result.workspace.parent / "out.csv").exists()


def test_a_query_reads_no_file_outside(tmp_path):
    (secret := tmp_path / "secret.csv").write_text("word\nxyzzy\n")
    result, server = play([action("query_tables", sql=f"FROM read_csv('{secret}')"), FINISH], KEYS)
    assert not events(result.log, "call_finished")[0]["ok"]
    assert "xyzzy" not in json.dumps(server.requests)


def test_an_empty_result_is_pointed_out():
    query = action("query_tables", sql="FROM sales WHERE amount < -9999", save_as="north.csv")
    _, server = play([query, FINISH], KEYS)
    assert "Warning: north.csv has no rows." in last_told(server)


@pytest.mark.parametrize(
    ("guarded", "call", "status"),
    [
        ("write_file", action("query_tables", sql=TOTALS), "finished"),
        ("write_file", action("query_tables", sql=TOTALS, save_as="t.csv"), "waiting"),
        ("write_file", action("query_tables", sql=f"COPY ({TOTALS}) TO 't.csv'"), "waiting"),
        ("write_file", action("run_python", code="print(1)"), "waiting"),
        ("read_files", action("query_tables", sql=TOTALS), "waiting"),
    ],
)
def test_a_default_program_is_no_way_round_an_approval(guarded, call, status):
    result, server = play([call, FINISH], KEYS | {"approve": [guarded]})
    assert result.status == status
    assert ("North" in last_told(server, 0)) == (guarded != "read_files")


def test_a_glob_reads_the_files_that_gitignore_hides():
    files = {"p/.gitignore": "*.csv\n!a.csv\n", "p/a.csv": "n\n1\n", "p/b.csv": "n\n20\n"}
    query = action("query_tables", sql='SELECT sum(n) FROM "p/*.csv"')
    _, server = play([query, FINISH], {"files": files})
    assert "\n21\n" in last_told(server)
    assert "hides them: p/b.csv" in last_told(server, 0)


BILLS = {"files": {"bills.csv": "Nr;Betrag;Status\r\n1;1.250,50;offen\r\n2;40,00;offen\r\n"}}
PAY = "UPDATE bills SET Status = 'bezahlt' WHERE Nr = 2"


@pytest.mark.parametrize("reply", [f"```sql\n{PAY}\n```", action("edit_table", sql=PAY)])
def test_an_edit_changes_one_cell_and_says_so(reply):
    result, server = play([reply, FINISH], BILLS)
    saved = (result.workspace / "bills.csv").read_bytes()
    assert saved == b"Nr;Betrag;Status\r\n1;1.250,50;offen\r\n2;40,00;bezahlt\r\n"
    assert "Changed 1 row of bills.csv." in last_told(server)


@pytest.mark.parametrize("guarded", ["write_file", "edit_table"])
def test_an_edit_waits_for_approval(guarded):
    result, _ = play([action("edit_table", sql=PAY), FINISH], BILLS | {"approve": [guarded]})
    assert result.status == "waiting"
    assert "bezahlt" not in (result.workspace / "bills.csv").read_text()


def test_a_missing_column_is_reported_as_data():
    result, server = play([action("query_tables", sql="SELECT tax FROM sales"), FINISH], KEYS)
    assert events(result.log, "call_finished")[0]["structured"] == {"missing_column": "tax"}
    assert "call give_up" in last_told(server)


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("p", ["p/a.csv", "p/b.csv", "p/linked.csv", "p/old/c.csv"]),
        ("p/*.csv", ["p/a.csv", "p/b.csv", "p/linked.csv"]),
        ("./p/b.csv#x", ["p/b.csv"]),
        ("p/latest.csv", ["p/latest.csv"]),
        ("files", ["d.csv", "p/a.csv", "p/b.csv"]),
        ("no such table", []),
    ],
)
def test_a_table_takes_in_ignored_and_linked_files_once(tmp_path, name, paths):
    (tmp_path / "p/old").mkdir(parents=True)
    for path in ("p/a.csv", "p/b.csv", "p/old/c.csv", "d.csv"):
        (tmp_path / path).write_text("n\n1\n")
    (tmp_path / "p/.gitignore").write_text("b.csv\nold/\n")
    (tmp_path / "p/linked.csv").symlink_to("../d.csv")
    (tmp_path / "p/latest.csv").symlink_to("a.csv")
    found = set(files_under(Workspace(tmp_path), name))
    assert found - {"p/.gitignore"} == set(paths)


def test_a_link_that_cannot_be_followed_stops_a_table(tmp_path):
    (tmp_path / "p").mkdir()
    (tmp_path / "p/gone.csv").symlink_to("nowhere.csv")
    with pytest.raises(ToolError, match=r"p/gone\.csv is a link"):
        files_under(Workspace(tmp_path), "p/*.csv")


def test_a_folder_by_its_short_name_reads_ignored_and_linked_files(tmp_path):
    (tmp_path / "p").mkdir()
    for path, text in {".gitignore": "b.csv", "p/a.csv": "n\n1", "p/b.csv": "n\n20"}.items():
        (tmp_path / path).write_text(text)
    (tmp_path / "c.csv").write_text("n\n300")
    (tmp_path / "p/c.csv").symlink_to("../c.csv")
    output = asyncio.run(query_tables("SELECT sum(n) FROM p", Workspace(tmp_path), Context()))
    assert output.structured["rows"] == [["321"]]


def test_a_query_knows_the_users_time_zone(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")
    sql = "SELECT TIMESTAMPTZ '2026-03-31 12:00:00+00'::DATE"
    output = asyncio.run(query_tables(sql, Workspace(tmp_path), Context()))
    assert output.structured["rows"] == [["2026-04-01"]]


def test_a_query_may_use_the_memory_that_the_goal_allows():
    query = action("query_tables", sql="SELECT current_setting('memory_limit')")
    _, server = play([query, FINISH], KEYS | {"sandbox": {"memory_mb": 8000}})
    assert "6.3 GiB" in last_told(server)


def test_a_query_with_no_fence_runs():
    _, server = play(["Add up.\nSELECT sum(amount) FROM sales", FINISH], KEYS)
    assert "total_amount\n200060.00" in last_told(server)
