"""With default settings, success needs a ground."""

import json
from pathlib import Path

import openpyxl
import pytest

from runner import Goal, Workspace, accept, follow_up, resume, run
from runner.checks.agreement import Work
from runner.checks.damage import damaged
from runner.files.tree import FileChanges
from tests.support.running import events, last_told, play
from tests.support.scripted import ScriptedServer, Status, action

pytestmark = pytest.mark.usefixtures("true_defaults")

FILES = {"files": {"s.csv": "region,amount\nNorth,101.25\nSouth,202.50\n"}}
DONE = action("finish", answer="Done.")
PROSE = "The file lists what was sold in North and elsewhere, " * 4 + "and nothing more."
TABLE = [action("write_file", path="t.csv", content="region\nNorth\n"), DONE]


def finish(answer):
    return action("finish", answer=answer)


@pytest.mark.parametrize(
    ("keys", "keywords", "evidence", "requests"),
    [
        ({}, {}, "agreement", 4),
        ({"checks": [{"file": "t.csv"}]}, {}, "agreement", 4),
        ({"checks": [{"file": "t.csv", "contains": "North"}]}, {}, "content", 2),
        ({"checks": [{"file": "t.csv", "contains": "North"}]}, {"cross_check": True}, "content", 4),
        ({"cross_check": False}, {}, "none", 2),
        ({"cross_check": False}, {"cross_check": "auto"}, "agreement", 4),
    ],
)
def test_data_is_cross_checked_unless_a_check_vouches_for_it(keys, keywords, evidence, requests):
    result, server = play(TABLE * 2, FILES | keys, **keywords)
    assert (result.evidence, len(server.requests)) == (evidence, requests)


def test_prose_ends_without_a_second_solution():
    letter = action(
        "write_file", path="a.txt", content="Dear Ada, thank you for the lovely flowers."
    )
    result, server = play([letter, DONE], FILES)
    assert (result.ok, len(server.requests), events(result.log, "cross_checked")) == (True, 2, [])


def test_a_run_from_before_the_default_goes_on_without_a_cross_check():
    stopped = play(TABLE, FILES, limits={"steps": 1})[0]
    stopped.log.write_text(stopped.log.read_text().replace('"cross_check": "auto", ', "", 1))
    assert "cross_check" not in events(stopped.log)[0]["goal"]
    with ScriptedServer([DONE]) as server:
        assert resume(stopped, base_url=server.url, limits={"steps": 5}).ok
    assert len(server.requests) == 1


def test_a_figure_that_the_model_worked_out_in_its_head_is_sent_back():
    result, server = play([finish("The total is 303.70.")], FILES)
    assert result.status == "failed"
    assert "303.70" in last_told(server) and "Compute them with a program" in last_told(server)
    assert play([finish("The total is 303.70.")], FILES, cross_check=False)[0].ok


def test_reading_back_a_typed_report_does_not_ground_its_figures():
    report = action("write_file", path="r.md", content="North sold 101.25, of 303.70 in all.")
    result = play([report, action("read_files", paths=["r.md"]), DONE], FILES)[0]
    assert result.status == "failed"
    assert "r.md has figures that no result has shown: 303.70." in result.reason


@pytest.mark.parametrize(
    ("answer", "reply", "ok"),
    [
        ("Fertig.", "files", False),
        (PROSE, "answer", True),
        (PROSE, "files", False),
        ("Fertig.", "Wie bitte?", False),
        (PROSE, Status(400, {"error": {"message": "No."}}), True),
    ],
)
def test_a_run_that_changed_nothing_stands_only_if_an_answer_was_wanted(answer, reply, ok):
    result, server = play([finish(answer), reply], FILES | {"goal": "Sortiere die Tabelle."})
    assert result.ok == ok
    assert "Sortiere die Tabelle." in json.dumps(server.requests[1])
    assert ok or accept(result, 1).ok


def test_a_named_output_that_is_missing_fails_even_without_a_cross_check():
    keys = FILES | {"goal": "Summen je Region, bitte als summen.csv", "cross_check": False}
    result, server = play([DONE], keys)
    assert result.status == "failed" and "summen.csv does not exist" in last_told(server, 1)


def test_earlier_work_does_not_count_for_a_further_request():
    first = play(TABLE, FILES, cross_check=False)[0]
    with ScriptedServer([DONE]) as server:
        later = follow_up(first, "Copy it to u.csv", base_url=server.url)
    assert later.status == "failed"


def test_two_solutions_that_overwrote_the_input_do_not_outvote_one_that_kept_it():
    wreck = [action("write_file", path="s.csv", content="region\nNorth\n"), DONE]
    read = action("read_files", paths=["s.csv"])
    result = play([*TABLE, read, *wreck, read, *wreck], FILES)[0]
    assert (result.status, result.changes.created) == ("disputed", ["t.csv"])
    assert "do away with a part of s.csv" in result.reason


ROWS, NOTES = [["k", "n"], ["a", 2], ["b", "=B2"]], [["note"], ["keep"]]


@pytest.mark.parametrize(
    ("sheets", "is_damaged"),
    [
        ({"Rows": [*ROWS, ["c", 4]], "Notes": NOTES}, False),
        ({"Rows": [*ROWS, ["c", 4]]}, True),
        ({"Rows": [*ROWS, ["c", 4]], "Notes": NOTES[:1]}, True),
        ({"Rows": [*ROWS[:2], ["b", 2], ["c", 4]], "Notes": NOTES}, True),
    ],
)
def test_a_workbook_that_lost_what_another_kept_is_damaged(sheets, is_damaged):
    def work(name, content):
        Path(name).mkdir()
        book = openpyxl.Workbook()
        for title, rows in content.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(f"{name}/b.xlsx")
        return Work(Workspace(Path(name)), FileChanges(modified=["b.xlsx"]), "")

    work("start", {"Rows": ROWS, "Notes": NOTES})
    first = work("first", {"Rows": [*ROWS, ["c", 3]], "Notes": NOTES})
    found = damaged(work("other", sheets), first, lambda path: Path("start", path).read_bytes())
    assert bool(found) == is_damaged


def test_a_finish_that_was_rejected_only_for_changing_nothing_can_be_accepted():
    goal = Goal(goal="Remove the repeated rows.", coaching=True, cross_check=False, **FILES)
    replies = [DONE, *[action("give_up", reason="No row is repeated.")] * 9]
    with ScriptedServer(replies, sorts="update") as server:
        result = run(goal, model="scripted", base_url=server.url)
    assert not result.ok and "and none was" in last_told(server, 1)
    taken = accept(result, 1)
    assert (taken.status, taken.evidence, taken.answer) == ("finished", "accepted", "Done.")


@pytest.mark.parametrize(
    ("names", "status", "evidence"),
    [
        (["m.py"], "finished", "none"),
        (["m.py", "m.toml"], "finished", "agreement"),
        (["m.ini"], "disputed", "none"),
    ],
)
def test_edited_source_is_not_compared_but_settings_are(names, status, evidence):
    def fix(new):
        news = {name: "n * 2" if name == "m.toml" else new for name in names}
        edits = (action("edit_file", path=name, old="n + 2", new=news[name]) for name in names)
        return [*edits, finish("It had 2 added.")]

    replies = [*fix("n * 2"), *fix("n + n"), *fix("n << 1")]
    result = play(replies, {"files": dict.fromkeys(names, "twice = n + 2\n")})[0]
    assert (result.status, result.evidence) == (status, evidence)
    [event] = events(result.log, "cross_checked")
    assert ("nothing checked m.py" in event["detail"]) == ("m.py" in names)
