"""A lost attempt is undone and tried afresh, but never at the price of work or of a side effect."""

import json
from functools import partial

import pytest

from tests.support import running
from tests.support.running import events, last_told, say
from tests.support.scripted import action

play = partial(running.play, coaching=True)

LIST = {
    "files": {"list.txt": "figs\n"},
    "checks": [{"file": "list.txt", "equals": "figs\ndates", "hint": "Keep the old items."}],
}
FINISH = action("finish", answer="Done.")
CLOBBER = action("write_file", path="list.txt", content="dates\n")
LOOK = action("list_files")


@pytest.mark.parametrize("protocol", ["text", "native", "constrained"])
def test_the_second_rejection_brings_back_the_files_and_drops_the_history(protocol):
    finish = say(protocol, "finish", answer="Done.")
    clobber = say(protocol, "write_file", path="list.txt", content="clobbered\n")
    append = say(protocol, "write_file", path="list.txt", content="dates\n", append=True)
    result, server = play([clobber, finish, finish, append, finish], LIST, protocol=protocol)
    assert (result.status, result.steps) == ("verified", 5)
    assert "clobbered" in json.dumps(server.requests[2]["messages"])
    assert "clobbered" not in json.dumps(server.requests[3]["messages"])
    assert "Keep the old items." in last_told(server, 3)
    assert "dates" not in last_told(server, 3)


def test_a_restart_leaves_the_budget_of_rejections_as_it_is():
    result, server = play([FINISH], LIST, limits={"restarts": 9})
    assert (result.status, len(server.requests)) == ("failed", 4)


def test_circling_after_a_restart_ends_the_run():
    result, _ = play([LOOK], LIST, limits={"restarts": 1})
    assert result.status == "stalled"
    assert len(events(result.log, "restarted")) == 1


@pytest.mark.parametrize("checks", [[], [{"file": "list.txt", "equals": "dates"}]])
def test_circling_never_undoes_work_that_may_be_right(checks):
    result, _ = play([CLOBBER, LOOK], LIST | {"checks": checks})
    assert result.status == "stalled"
    assert (result.workspace / "list.txt").read_text() == "dates\n"


def test_work_that_passes_one_of_the_checks_is_kept():
    checks = [*LIST["checks"], {"file": "done.txt"}]
    replies = [action("write_file", path="done.txt", content="x"), FINISH]
    result, _ = play(replies, LIST | {"checks": checks})
    assert (result.workspace / "done.txt").exists()
    assert not events(result.log, "restarted")


def test_a_long_attempt_is_kept():
    writes = [action("write_file", path=f"{n}.txt", content="x") for n in range(12)]
    result, _ = play([*writes, FINISH], LIST)
    assert (result.status, events(result.log, "restarted")) == ("failed", [])


def test_a_call_with_an_outside_effect_rules_a_restart_out():
    def send_mail() -> str:
        """Sends the mail."""
        return "sent"

    result, _ = play([action("send_mail"), FINISH], LIST, tools=[send_mail])
    assert (result.status, events(result.log, "restarted")) == ("failed", [])


def test_the_users_own_folder_is_never_rolled_back(tmp_path):
    (own := tmp_path / "mine").mkdir()
    result, _ = play([CLOBBER, FINISH], LIST, workspace=own)
    assert (result.status, (own / "list.txt").read_text()) == ("failed", "dates\n")


def test_a_restart_is_never_what_makes_the_checks_pass():
    result, _ = play([CLOBBER, FINISH], LIST | {"checks": [{"unchanged": "list.txt"}]})
    assert (result.status, events(result.log, "restarted")) == ("failed", [])


@pytest.mark.parametrize(("limits", "restarts"), [({}, 0), ({"restarts": 1}, 1)])
def test_without_coaching_a_restart_must_be_asked_for(limits, restarts):
    result, _ = play([LOOK], LIST, coaching=False, limits=limits)
    assert len(events(result.log, "restarted")) == restarts


def test_a_program_whose_result_fails_is_undone_at_once():
    wrong, right = (
        action("run_python", code=f"open('list.txt', '{mode}').write('dates')") for mode in "wa"
    )
    result, _ = play([wrong, FINISH, right, FINISH], LIST)
    assert (result.status, result.steps) == ("verified", 4)


def test_two_failed_programs_leave_the_conversation():
    failing = [action("run_python", code=f"mistake_{n}") for n in range(2)]
    _, server = play([*failing, FINISH], {})
    assert "mistake" not in json.dumps(server.requests[2])


@pytest.mark.parametrize(
    ("call", "status"),
    [
        (action("run_python", code="1 / 0"), "finished"),
        (action("query_tables", sql="SELECT wingspan FROM birds"), "gave_up"),
    ],
)
def test_giving_up_is_final_for_missing_data_but_not_for_a_slip(call, status):
    replies = [call, action("give_up", reason="It failed."), FINISH]
    assert play(replies, {"files": {"birds.csv": "id,name\n1,owl\n"}})[0].status == status
