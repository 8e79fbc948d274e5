"""Approvals and questions, with a scripted person or with nobody."""

import asyncio

import pytest

from runner import Context, Goal, SetupError, Workspace, resume, tool
from runner.engine.frontend import Approval, Caller
from runner.engine.launch import start
from runner.engine.options import Options
from runner.engine.questions import preview
from runner.steplog.events import Call
from runner.toolbox.loading import builtin_tools
from runner.toolbox.router import Router
from tests.support.running import events, last_told, play
from tests.support.scripted import ScriptedServer, action, tool_call

GUARDED = {"approve": ["write_file"], "files": {"a.txt": "one\ntwo\n"}}
WRITE = action("write_file", path="a.txt", content="one\n2\n")
ASK = action("ask_user", question="Which month?")
FINISH = action("finish", answer="ok")


class Somebody:
    def __init__(self, *replies, meanwhile=None):
        self.replies, self.meanwhile, self.shown = list(replies), meanwhile, []

    async def answer(self, question):
        self.shown.append(question)
        if self.meanwhile:
            await self.meanwhile()
        return self.replies.pop(0)

    async def approve(self, call, preview):
        return await self.answer(preview)


def attended(replies, keys, person, **options):
    goal = Goal(goal="Do the work.", **keys)
    with ScriptedServer(replies) as server:
        options = Options(model="scripted", base_url=server.url, **options)
        return asyncio.run(start(goal, options, Caller(person=person))), server


def test_with_nobody_there_the_run_waits_and_nothing_is_written():
    result, server = play([WRITE, FINISH], GUARDED)
    assert (result.status, len(server.requests)) == ("waiting", 1)
    assert (result.workspace / "a.txt").read_text() == "one\ntwo\n"
    assert f"`runner resume {result.run_id}`" in result.reason
    assert "-two\n+2" in events(result.log, "asked")[0]["text"]


def test_the_command_to_go_on_names_a_run_that_is_kept_elsewhere():
    result, _ = play([WRITE], GUARDED, runs_dir="my runs")
    assert f"`runner resume '{result.log.parent}'`" in result.reason


def test_yes_approves_everything():
    result, _ = play([WRITE, FINISH], GUARDED, yes=True)
    assert (result.status, events(result.log, "asked")) == ("finished", [])
    assert (result.workspace / "a.txt").read_text() == "one\n2\n"


def test_yes_answers_no_question():
    result, _ = play([ASK], {"tools": ["ask_user"]}, yes=True)
    assert result.status == "waiting"
    assert "Which month?" in result.reason


def test_a_denial_reaches_the_model_with_its_reason():
    person = Somebody(Approval(False, reason="keep the words"))
    result, server = attended([WRITE, FINISH], GUARDED, person)
    assert "keep the words" in last_told(server)
    assert (result.workspace / "a.txt").read_text() == "one\ntwo\n"
    assert not events(result.log, "call_started")


def test_a_denied_call_does_not_count_as_called():
    keys = GUARDED | {"checks": [{"called": "write_file"}]}
    result, _ = attended([WRITE, FINISH], keys, Somebody(Approval(False)), limits={"steps": 2})
    assert not events(result.log, "checked")[0]["results"][0]["passed"]


def test_yes_covers_one_call_and_always_covers_one_tool():
    writes = [action("write_file", path=f"{n}.txt", content="x") for n in range(3)]
    edit = action("edit_file", path="a.txt", old="two", new="2")
    person = Somebody(Approval(True), Approval(True, always=True), Approval(True))
    keys = GUARDED | {"approve": ["write_file", "edit_file"]}
    result, _ = attended([*writes, edit, FINISH], keys, person)
    assert [event["step"] for event in events(result.log, "asked")] == [1, 2, 4]
    assert len(list(result.workspace.iterdir())) == 4


def test_a_misspelt_name_under_approve_is_refused():
    with pytest.raises(SetupError, match='Did you mean "write_file"'):
        play([FINISH], {"approve": ["write_fle"]})


def test_a_users_own_write_file_is_shown_whole_and_not_as_a_diff():
    def write_file(path: str, content: str, host: str) -> None:
        """Upload a file."""

    call = action("write_file", path="a.txt", content="x", host="archive")
    result, _ = play([call], GUARDED, tools=[write_file])
    assert '"host": "archive"' in events(result.log, "asked")[0]["text"]


def test_an_answer_reaches_the_model():
    person = Somebody("May")
    _, server = attended([ASK, FINISH], {"tools": ["ask_user"]}, person)
    assert person.shown == ["Which month?"]
    assert "May" in last_told(server)


def test_a_waiting_question_is_answered_on_resuming():
    waiting, _ = play([ASK], {"tools": ["ask_user"]})
    with ScriptedServer([FINISH]) as server:
        assert resume(waiting, answer="June", base_url=server.url).status == "finished"
    assert "June" in last_told(server)


def test_a_persons_time_counts_against_neither_the_run_nor_the_tool(monkeypatch):
    @tool(timeout=100)
    async def confirm(context: Context) -> str:
        """Ask first."""
        return await context.ask("Sure?")

    async def an_hour_passes():
        loop = asyncio.get_running_loop()
        now = loop.time
        monkeypatch.setattr(loop, "time", lambda: now() + 3600)
        await asyncio.sleep(0.01)

    person = Somebody("quite sure", meanwhile=an_hour_passes)
    result, server = attended([action("confirm"), FINISH], {}, person, tools=[confirm])
    assert result.status == "finished"
    assert "quite sure" in last_told(server)


def test_calls_that_run_side_by_side_ask_in_turn():
    @tool(read_only=True)
    async def confirm(what: str, context: Context) -> str:
        """Ask first."""
        return await context.ask(what)

    both = {"tool_calls": [tool_call("confirm", what=what)["tool_calls"][0] for what in "ab"]}
    person = Somebody("1", "2", meanwhile=lambda: asyncio.sleep(0.01))
    result, _ = attended([both, "ok"], {}, person, tools=[confirm], protocol="native")
    talk = [e["text"] for e in events(result.log) if e["event"] in ("asked", "answered")]
    assert talk == ["a", "1", "b", "2"]


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("write_file", {"path": "new.txt", "content": "x\n"}, "(new file)\n+++ new.txt"),
        ("write_file", {"content": "3\n", "append": True}, " two\n+3"),
        ("write_file", {"content": "one\ntwo"}, "-two\n+two\n\\ No newline at end of file"),
        ("write_file", {"content": "one\x0ctwo\n"}, "+one\x0ctwo"),
        ("write_file", {"path": "link", "content": "x\n"}, "+++ a.txt"),
        ("write_file", {"path": "../a.txt", "content": "x"}, '"path": "../a.txt"'),
        ("edit_file", {"old": "one\r\ntwo", "new": "12"}, "-one\n-two\n+12"),
        ("edit_file", {"old": "o", "new": "0", "replace_all": True}, "+0ne\n+tw0"),
        ("edit_file", {"old": "o", "new": "0"}, '"old": "o"'),
        ("edit_file", {"old": "", "new": "0"}, '"old": ""'),
        ("run_command", {"command": "x" * 9000}, "x" * 9000),
    ],
    ids=range(11),
)
def test_the_preview_shows_what_would_happen(tmp_path, name, arguments, shown):
    (tmp_path / "a.txt").write_bytes("one\r\ntwo\r\n".encode("utf-16"))
    (tmp_path / "link").symlink_to("a.txt")
    call = Call("1", name, {"path": "a.txt"} | arguments)
    assert shown in preview(call, Router(builtin_tools([name])), Workspace(tmp_path))


def test_guarding_write_file_guards_append_line_too():
    append = action("append_line", path="a.txt", line="three")
    result, _ = play([append, FINISH], GUARDED)
    assert result.status == "waiting"
    assert "+three" in events(result.log, "asked")[0]["text"]
