"""A strong model hands part of its goal to a child run."""

import json
from pathlib import Path

import pytest

from runner import Goal, resume, run
from runner.cli import main
from runner.engine.frontend import Approval
from tests.engine.test_approvals import Somebody, attended
from tests.support.running import events, last_told, model_flags, play
from tests.support.scripted import ScriptedServer, Stall, Status, action

FILES = {"files": {"a.txt": "one\n", "b.txt": "private\n"}}
HAND_ON = action("delegate", goal="Add a line to a.txt.", inputs=["a.txt"])
APPEND = action("append_line", path="a.txt", line="two")
HELPED = action("finish", answer="Added it.")
DONE = action("finish", answer="Done.")


def command(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    return ending.value.code


def started(server, keys=FILES, **keywords):
    return run(Goal(goal="Do the work.", **keys), model="scripted", base_url=server.url, **keywords)


def text_of(result, path="a.txt"):
    return (result.workspace / path).read_text()


def test_the_child_starts_afresh_and_hands_back_its_answer_and_files():
    result, server = play([HAND_ON, APPEND, HELPED, DONE], FILES)
    opening = json.dumps(server.requests[1]["messages"])
    assert "Add a line" in opening and "Do the work" not in opening and "b.txt" not in opening
    assert "a.txt" in last_told(server) and "Added it." in last_told(server)
    assert result.ok and text_of(result) == "one\ntwo\n"
    logs = result.log.parent.rglob("steps.jsonl")
    replies = [reply["usage"] for log in logs for reply in events(log, "reply")]
    assert result.usage.prompt_tokens == sum(usage["prompt_tokens"] for usage in replies)


def test_a_coached_model_is_not_offered_it():
    _, server = play([DONE], FILES, coaching=True)
    assert "delegate" not in json.dumps(server.requests)


def test_it_is_shown_under_its_step_and_can_be_undone_but_not_saved(capfd):
    Path("mine").mkdir()
    Path("mine/a.txt").write_text("one\n")
    with ScriptedServer([HAND_ON, APPEND, HELPED, DONE]) as server:
        assert command("do", "Work.", "--workspace", "mine", *model_flags(server)) == 0
    assert "helper  append_line(" in capfd.readouterr().err
    assert Path("mine/a.txt").read_text() == "one\ntwo\n"
    assert command("log", "--step", 1) == 0
    assert "helper  append_line(" in capfd.readouterr().out
    assert command("report", "-o", "report.html") == 0
    step = Path("report.html").read_text().split('id="step-1"')[1].split('id="step-2"')[0]
    assert "append_line(" in step
    assert command("replay") == 0
    assert command("save", "-o", "chore.yaml") == 2
    assert "a.txt was made by a helper" in capfd.readouterr().err
    assert command("undo", "--to", 0) == 0
    assert Path("mine/a.txt").read_text() == "one\n"


@pytest.mark.parametrize(
    ("replies", "keys", "told"),
    [
        ([HAND_ON, APPEND, action("give_up", reason="No luck.")], {}, "No luck."),
        (
            [HAND_ON, APPEND, action("write_file", path="b.txt", content="x"), HELPED],
            {},
            "would replace",
        ),
        ([HAND_ON, APPEND, HELPED], {"read_only": ["a.txt"]}, "changed no file"),
        ([action("delegate", goal="Read it.", inputs=["../steps.jsonl"])], {}, "Error"),
    ],
    ids=["gave up", "not given", "read-only", "outside"],
)
def test_a_child_that_fails_or_oversteps_changes_nothing(replies, keys, told):
    result, server = play([*replies, DONE], FILES | keys)
    assert result.ok and not result.changes and told in last_told(server)


def test_withheld_credentials_stay_withheld():
    Path("mine").mkdir()
    Path("mine/.env").write_text("TOKEN=hunter2hunter2\n")
    replies = [action("delegate", goal="Look.", inputs=["."]), action("read_files", paths=[".env"])]
    result, server = play([*replies, HELPED, DONE], workspace="mine")
    assert result.ok and "hunter2" not in json.dumps(server.requests)


def test_its_steps_count_and_a_raised_limit_goes_on_with_its_work():
    with ScriptedServer([HAND_ON, APPEND, HELPED, DONE]) as server:
        result = started(server, limits={"steps": 2})
        assert (result.status, text_of(result), len(server.requests)) == ("limit", "one\n", 2)
        result = resume(result.run_id, limits={"steps": 4})
    assert (result.ok, text_of(result), len(server.requests)) == (True, "one\ntwo\n", 4)


@pytest.mark.parametrize(("response", "text"), [("approve", "one\ntwo\n"), ("deny", "one\n")])
def test_the_childs_call_waits_for_approval_in_the_parent(response, text):
    with ScriptedServer([HAND_ON, APPEND, HELPED, DONE]) as server:
        result = started(server, FILES | {"approve": ["write_file"]})
        assert result.status == "waiting" and "append_line needs approval" in result.reason
        assert resume(result.run_id).status == "waiting"
        result = resume(result.run_id, **{response: True})
    assert (result.ok, text_of(result), len(server.requests)) == (True, text, 4)


def test_a_person_is_asked_for_each_of_the_childs_calls():
    person = Somebody(Approval(True), Approval(False), Approval(True))
    keys = FILES | {"approve": ["delegate", "write_file"]}
    result, _ = attended([HAND_ON, APPEND, APPEND, HELPED, DONE], keys, person)
    assert (text_of(result), len(person.shown)) == ("one\ntwo\n", 3)


@pytest.mark.parametrize("last", ["call_started", "delegated"])
def test_a_crash_does_not_pay_twice(last):
    with ScriptedServer([HAND_ON, APPEND, HELPED, DONE]) as server:
        whole = started(server)
        kinds = [event["event"] for event in events(whole.log)]
        lines = whole.log.read_text().splitlines(keepends=True)
        whole.log.write_text("".join(lines[: kinds.index(last) + 1]))
        (whole.workspace / "a.txt").write_text("one\n")
        result = resume(whole.run_id)
    assert (result.ok, text_of(result), len(server.requests)) == (True, "one\ntwo\n", 5)
    assert result.usage.completion_tokens == whole.usage.completion_tokens


def test_a_run_that_is_cut_off_inside_the_child_goes_on_from_there():
    def reply(request):
        is_parent = "Do the work" in request["messages"][1]["content"]
        first, last = (HAND_ON, DONE) if is_parent else (APPEND, ending)
        return first if len(request["messages"]) == 2 else last

    ending = Stall()
    with ScriptedServer(reply) as server:
        result = started(server, limits={"seconds": 1})
        ending = HELPED
        assert (result.status, text_of(result)) == ("limit", "one\n")
        assert text_of(resume(result.run_id, limits={"seconds": 60})) == "one\ntwo\n"


@pytest.mark.slow
def test_a_table_that_a_child_made_is_cross_checked(true_defaults):
    hand_on = action("delegate", goal="Total n into sum.csv.", inputs=["n.csv"])
    total = action("query_tables", sql="SELECT sum(n) AS n FROM n", save_as="sum.csv")
    result, _ = play([hand_on, total, HELPED, DONE, total, DONE], {"files": {"n.csv": "n\n1\n2\n"}})
    assert (result.evidence, text_of(result, "sum.csv")) == ("agreement", "n\n3\n")


def test_a_provider_fault_in_the_child_can_be_resumed():
    with ScriptedServer([HAND_ON, APPEND, Status(401), HELPED, DONE]) as server:
        result = started(server)
        assert result.status == "model_error"
        assert text_of(resume(result.run_id)) == "one\ntwo\n"


def test_delegation_goes_two_deep():
    result, server = play([HAND_ON, HAND_ON, APPEND, HELPED, HELPED, DONE], FILES)
    offered = ["delegate(" in request["messages"][0]["content"] for request in server.requests[:3]]
    assert (offered, text_of(result)) == ([True, True, False], "one\ntwo\n")
    assert sum(event["steps"] for event in events(result.log, "delegated")) == 4
