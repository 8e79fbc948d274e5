import json
import resource
import shutil
import signal
import subprocess
import threading
from itertools import count
from pathlib import Path

import pytest

from runner import Context, SetupError, resume, tool
from tests.support.history import DONE, command, killed, write
from tests.support.running import RUNNER, cli, events, last_told, model_flags, play, write_goal
from tests.support.scripted import ScriptedServer, Stall, Status, action, tool_call

SCRIPT = [write("a.txt", "1\n"), "no action here", write("a.txt", "2\n", append=True), DONE]
KEY = "sk-very-secret-4711"


def go_on(run, replies, **keywords):
    with ScriptedServer(replies) as server:
        return resume(run, base_url=server.url, **keywords), server


def drop_last_line(folder):
    log = folder / "steps.jsonl"
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:-1]))


@pytest.mark.slow
def test_a_kill_after_any_event_loses_nothing_and_repeats_nothing(capsys):
    whole, uninterrupted = play(SCRIPT)
    for number in range(4, len(events(whole.log)) + 1):
        folder = killed(SCRIPT, after=None, count=number)
        paid = len(events(folder / "steps.jsonl", "reply"))
        result, server = go_on(folder, SCRIPT[paid:])
        assert (result.status, result.steps, result.usage) == ("finished", 3, whole.usage)
        assert (folder / "files/a.txt").read_text() == "1\n2\n"
        assert server.requests == uninterrupted.requests[paid:]
        assert command(capsys, "replay", folder)[0] == 0


def test_a_write_that_happened_but_was_not_logged_is_reported_as_unknown(capsys):
    folder = killed([write("a.txt", "1\n", append=True)], after="call_finished")
    drop_last_line(folder)
    result, server = go_on(folder, [DONE])
    assert (result.workspace / "a.txt").read_text() == "1\n"
    assert "unknown" in last_told(server)
    assert command(capsys, "replay", folder)[0] == 0


@pytest.mark.parametrize("read_only", [True, False])
def test_a_users_tool_in_flight_is_repeated_only_if_it_is_read_only(read_only):
    calls = []

    @tool(read_only=read_only)
    def ping() -> str:
        """Ping."""
        calls.append(1)
        return "pong"

    folder = killed([action("ping")], after="call_started", tools=[ping])
    with pytest.raises(SetupError, match="missing now: ping"):
        go_on(folder, [DONE])
    _, server = go_on(folder, [DONE], tools=[ping])
    assert len(calls) == read_only
    assert ("pong" if read_only else "unknown") in last_told(server)


def test_a_repeated_call_needs_its_approval_again_if_a_flag_gave_it():
    keys = {"approve": ["write_file"]}
    folder = killed([write("a.txt", "1")], keys, after="call_started", yes=True)
    assert go_on(folder, [DONE])[0].status == "waiting"
    assert not (folder / "files/a.txt").exists()
    assert go_on(folder, [DONE], approve=True)[0].status == "finished"
    assert (folder / "files/a.txt").read_text() == "1"


def test_a_denial_reaches_the_model_with_its_reason(capsys):
    waiting, _ = play([write("a.txt", "1")], {"approve": ["write_file"]})
    with pytest.raises(SetupError, match="--approve or --deny"):
        go_on(waiting, [DONE], answer="yes")
    result, server = go_on(waiting, [DONE], deny=True, answer="Not that file.")
    assert "Not that file." in last_told(server)
    assert not (result.workspace / "a.txt").exists()
    assert command(capsys, "replay")[0] == 0


def test_a_tool_that_asks_starts_over_until_it_has_every_answer():
    sent = []

    @tool
    async def send(context: Context) -> str:
        """Send."""
        sent.append((await context.ask("To whom?"), await context.ask("When?")))
        return "sent"

    result, _ = play([action("send")], tools=[send])
    for answer, asked in [(None, "To whom?"), ("Ada", "When?")]:
        result, _ = go_on(result, [DONE], answer=answer, tools=[send])
        assert (result.status, asked in result.reason) == ("waiting", True)
    assert go_on(result, [DONE], answer="Now", tools=[send])[0].ok
    assert sent == [("Ada", "Now")]


@pytest.mark.parametrize("after", ["reply", "action", "call_started"])
def test_a_hidden_secret_is_never_written_in_place_of_the_real_one(after, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    folder = killed([write("a.txt", f"key={KEY}")], after=after, api_key_env="KEY")
    result, server = go_on(folder, [DONE], api_key_env="KEY")
    assert not (result.workspace / "a.txt").exists()
    assert "not made" in last_told(server)
    assert KEY not in result.log.read_text()


def test_text_that_only_looks_like_a_hidden_secret_is_written(monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    folder = killed([write("a.css", "[hidden] {}")], after="action", api_key_env="KEY")
    go_on(folder, [DONE], api_key_env="KEY")
    assert (folder / "files/a.css").read_text() == "[hidden] {}"


def test_budgets_carry_over_until_a_flag_raises_them():
    result, _ = play([write("a.txt", "1"), write("b.txt", "2")], limits={"tokens": 200})
    result, server = go_on(result, [DONE])
    assert (result.status, server.requests) == ("limit", [])
    result, _ = go_on(result, [DONE], limits={"tokens": 1000})
    assert (result.status, result.usage.total_tokens) == ("finished", 330)
    assert go_on(result, [DONE])[1].requests == []


def test_a_run_goes_on_after_an_outage_and_hears_of_edits_made_meanwhile(capsys):
    result, _ = play([write("a.txt", "1\n"), Status(401)])
    assert result.status == "model_error"
    (result.workspace / "a.txt").write_text("mine\n")
    result, server = go_on(result, [write("a.txt", "2\n", append=True), DONE])
    assert "changed while the run was stopped: a.txt" in last_told(server, 0)
    assert (result.workspace / "a.txt").read_text() == "mine\n2\n"
    assert command(capsys, "replay")[0] == 0


def test_a_paid_reply_is_read_in_its_own_protocol_before_another_takes_over(capsys):
    reply = tool_call("write_file", path="a.txt", content="1")
    folder = killed([reply], after="reply", protocol="native")
    result, server = go_on(folder, [DONE], protocol="text", model="other")
    assert (result.protocol, result.model, len(server.requests)) == ("text", "other", 1)
    assert (folder / "files/a.txt").read_text() == "1"
    assert command(capsys, "replay")[0] == 0


@pytest.mark.parametrize("tail", [b'{"event": "repl', b"\0" * 40, b'{"event": "\xd0\n'])
def test_a_torn_last_line_is_dropped(tail):
    folder = killed(SCRIPT, after="snapshot", count=2)
    with (folder / "steps.jsonl").open("ab") as log:
        log.write(tail)
    result, _ = go_on(folder, [DONE])
    assert events(result.log)[-1]["status"] == "finished"


@pytest.mark.parametrize(
    ("kind", "replacement"),
    [("reply", "{oops\n"), ("reply", '{"event": "reply"}\n'), ("reply", "")],
)
def test_damage_elsewhere_is_reported_with_its_line(kind, replacement):
    log = killed(SCRIPT, after="action", count=2) / "steps.jsonl"
    index = [event["event"] for event in events(log)].index(kind)
    lines = log.read_text().splitlines(keepends=True)
    log.write_text(damaged := "".join([*lines[:index], replacement, *lines[index + 1 :]]))
    with pytest.raises(SetupError, match=rf"steps\.jsonl:{index + 1}: "):
        go_on(log, [DONE])
    assert log.read_text() == damaged


def test_a_copy_goes_on_by_itself_even_without_its_files():
    folder = killed(SCRIPT, after="snapshot", count=2)
    shutil.copytree(folder, "elsewhere/copy", ignore=shutil.ignore_patterns("files"))
    result, _ = go_on("elsewhere/copy", SCRIPT[2:])
    assert result.run_id == "copy"
    assert Path("elsewhere/copy/files/a.txt").read_text() == "1\n2\n"
    assert (folder / "files/a.txt").read_text() == "1\n"


def test_a_kill_during_set_up_can_be_resumed_once_the_run_has_begun(capsys):
    log = killed(SCRIPT, {"files": {"n.txt": "n"}}, after="reply") / "steps.jsonl"
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(lines[0])
    with pytest.raises(SetupError, match="never began"):
        go_on(log, [DONE])
    log.write_bytes(b"".join(lines[:2]))
    assert go_on(log, [DONE])[0].ok
    assert "+n" in command(capsys, "diff", "--step", 0)[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_live_run_is_locked_and_a_signalled_one_can_be_resumed(name, capsys):
    stalled, turns = threading.Event(), count()

    def reply(_):
        if next(turns) == 0:
            return SCRIPT[0]
        stalled.set()
        return Stall()

    def status():
        return json.loads(command(capsys, "runs", "--json")[1])[0]["status"]

    with ScriptedServer(reply) as server:
        arguments = [*RUNNER, "run", write_goal(), *model_flags(server)]
        with subprocess.Popen(arguments, stdin=subprocess.DEVNULL) as process:
            try:
                assert stalled.wait(120)
                assert status() == "running"
                assert "locked" in command(capsys, "resume")[2]
                assert "locked" in command(capsys, "undo", "--to", 0)[2]
                assert "No run" in command(capsys, "runs", "--prune", "--keep", 0, "--yes")[1]
            finally:
                process.send_signal(getattr(signal, name))
    assert status() == ("dead" if name == "SIGKILL" else "interrupted")
    result, _ = go_on(next(Path("workspace").iterdir()), SCRIPT[2:])
    assert (result.workspace / "a.txt").read_text() == "1\n2\n"


@pytest.mark.slow
def test_a_run_that_could_not_write_its_log_goes_on_once_there_is_room(capsys):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    script = [write(f"{number}.txt", "x" * 5000 + str(number)) for number in range(8)] + [DONE]
    with ScriptedServer(script) as server:
        stopped = cli("run", write_goal(), *model_flags(server), preexec_fn=small_disk)
    assert (stopped.returncode, "runner resume" in stopped.stderr) == (2, True)
    assert json.loads(command(capsys, "runs", "--json")[1])[0]["status"] == "dead"
    (folder,) = Path("workspace").iterdir()
    whole_lines = (folder / "steps.jsonl").read_text().split("\n")[:-1]
    paid = sum(json.loads(line)["event"] == "reply" for line in whole_lines)
    result, _ = go_on(folder, script[paid:])
    assert (result.steps, len(list(result.workspace.iterdir()))) == (9, 8)
