"""`runner chat`, and the further files of `runner continue`."""

import io
import json
import os
import pty
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from prompt_toolkit.document import Document

from runner import run
from runner.cli.line_editor import Completions
from runner.config import state_runs_dir
from tests.support.recipes import DONE, MAY, SALES, SQL, TASK, query, script, totals
from tests.support.running import RUNNER, last_told, model_flags
from tests.support.scripted import ScriptedServer, Stall, Status, action

NORTH = query("SELECT * FROM totals WHERE region = 'North'")
BOSSES = "region,boss\nNorth,Ana\nSouth,Ben\nEast,Ida\nWest,Omar\n"
JOIN = query("SELECT boss, total FROM totals JOIN bosses USING (region) ORDER BY 1", "by_boss.csv")


def write(path, content="x"):
    return action("write_file", path=path, content=content)


@pytest.fixture(autouse=True)
def sales():
    Path("sales.csv").write_text(SALES)


@pytest.fixture
def chat(runner, monkeypatch):
    def sit(lines, replies, *flags):
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
        with ScriptedServer(replies) as server:
            done = runner("chat", "sales.csv", *flags, *model_flags(server))
        done.server = server
        return done

    return sit


def here():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.slow
def test_requests_build_on_each_other_and_undo_goes_back_a_move_at_a_time(chat):
    lines = [TASK, "Only North.", "/apply", "/undo", "/undo", "/diff", "/apply"]
    done = chat(lines, [query(), DONE, NORTH, DONE])
    assert done.code == 0, done.err
    assert SQL in str(done.server.requests[2]) and "resumed" not in done.out + done.err
    assert "Dropped the request: Only North." in done.out and "+South,8" in done.out
    assert "South" in Path("totals.csv").read_text()


def test_a_dropped_request_is_not_applied_after_the_sitting(chat, runner):
    chat(["One.", "Two.", "/undo"], [write("a.txt"), DONE, write("b.txt"), DONE])
    assert (runner("apply").code, here()) == (0, ["a.txt", "sales.csv"])


def test_a_bad_line_or_a_failed_request_ends_only_its_turn(chat):
    bad = ["/aply", "/apply", "/add nothing.csv", "/add 'a", "/save"]
    replies = [write("half.txt"), Status(401), action("give_up", reason="Which?"), write("a"), DONE]
    done = chat([*bad, "First.", "Second.", "/apply", "Third.", "/apply"], replies)
    for words in ('mean "/apply"', "no result yet", "not a file", "not closed", "/save FILE"):
        assert words in done.err
    last = str(done.server.requests[-1])
    assert "Second." in last and "First." not in last
    assert (done.code, here()) == (2, ["a", "sales.csv"])


def test_new_forgets_the_conversation(chat):
    done = chat(["First.", "/new", "Second.", "/exit", "Third."], [DONE])
    assert len(done.server.requests) == 2 and "First." not in str(done.server.requests[1])


@pytest.mark.slow
def test_a_dispute_can_be_accepted_and_built_on(chat):
    def total(number):
        return script(f"write_table([{{'region': 'North', 'total': {number}}}], 'totals.csv')")

    replies = [query(), DONE, total(1), DONE, total(2), DONE, action("give_up", reason="No.")]
    done = chat([TASK, "/accept 2", "Next.", "/undo", "/apply"], replies, "--cross-check")
    assert "/accept N" in done.err
    assert Path("totals.csv").read_text() == "region,total\nNorth,1\n"


@pytest.mark.slow
def test_an_added_file_is_described_and_becomes_an_input_of_the_saved_goal(chat):
    Path("bosses.csv").write_text(BOSSES)
    lines = [TASK, "/add bosses.csv", "Now by boss.", "/save chore.yaml"]
    done = chat(lines, [query(), DONE, JOIN, DONE])
    assert done.code == 0, done.err
    told = last_told(done.server, 2)
    assert "bosses" in told and "Ana" in told and "Now by boss." in told
    Path("sales.csv").write_text(MAY)
    Path("bosses.csv").write_text(BOSSES.replace("Omar", "Zoe"))
    assert totals(run("chore.yaml", no_model=True), "by_boss.csv") == {"Ana": 7, "Zoe": 3.5}


def test_continue_takes_a_file_from_elsewhere_and_applies_its_edit_there(runner):
    Path("other").mkdir()
    for name in ("notes.txt", "sales.csv"):
        Path("other", name).write_text("a\n")
    edit = action("append_line", path="notes.txt", line="b")
    with ScriptedServer([write("made.txt"), DONE, edit, DONE]) as server:
        runner("do", "Make a file.", "sales.csv", *model_flags(server))
        clash = runner("continue", "Read it.", "other/sales.csv")
        done = runner("continue", "Add b.", "other/notes.txt", "sales.csv", "--apply")
    assert (clash.code, 'already has another "sales.csv"' in clash.err) == (2, True)
    assert (done.code, here()) == (0, ["made.txt", "other", "sales.csv"])
    assert Path("other/notes.txt").read_text() == "a\nb\n"
    titles = [one["title"] for one in json.loads(runner("runs", "--json").out)]
    assert titles == ["Make a file.", "Then: Add b."]
    assert "<h1>Then: Add b.</h1>" in runner("report", "-o", "-").out


@pytest.mark.parametrize(
    ("typed", "endings"),
    [("/di", ["ff"]), ("/add a.csv sa", ["les.csv"]), ("Total sal", ["es.csv"]), ("Total ", [])],
)
def test_tab_completes_commands_and_paths(typed, endings):
    found = Completions(["/diff", "/add"]).get_completions(Document(typed), None)
    assert [one.text for one in found] == endings


class Terminal:
    def __init__(self, process, keyboard):
        self.process, self.keyboard, self.shown = process, keyboard, ""

    def type(self, text, *, after):
        while after not in self.shown:
            self.shown += os.read(self.keyboard, 4096).decode(errors="replace")
        seen, _, self.shown = self.shown.partition(after)
        os.write(self.keyboard, text.encode())
        return seen


@contextmanager
def terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = os.environ | {"TERM": "dumb"} | variables
    with subprocess.Popen([*RUNNER, *arguments], env=env, **streams) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
            process.wait(30)
        finally:
            process.kill()
            os.close(ours)


@pytest.mark.slow
def test_on_a_terminal_a_named_file_is_offered_and_ctrl_c_stops_only_the_turn():
    with (
        ScriptedServer([Stall(), write("a.txt"), DONE]) as server,
        terminal("chat", *model_flags(server)) as screen,
    ):
        screen.type("Read sales.csv.\r", after="> ")
        screen.type("y\n", after="Give the run a copy? [y/N]")
        while not server.requests:
            time.sleep(0.02)
        screen.process.send_signal(signal.SIGINT)
        screen.type("", after="left out")
        screen.type("Write a file.\r", after="> ")
        screen.type("", after="/apply makes them")
        screen.type("/exit\r", after="> ")
        screen.type("y\n", after="[y/N]")
    assert (screen.process.returncode, here()) == (0, ["a.txt", "sales.csv"])
    assert "sales.csv" in last_told(server, 1)
    history = state_runs_dir().with_name("chat-history")
    assert "Write a file." in history.read_text() and history.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_the_first_run_on_a_terminal_shows_what_is_at_hand_before_any_download(tmp_path):
    routes = {"/v1/models": lambda _: {"data": [{"id": "big"}]}}
    with ScriptedServer([DONE], routes=routes) as server:
        places = dict.fromkeys(("RUNNER_CACHE_DIR", "HF_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
        with terminal(
            "do", "Hi.", LMSTUDIO_HOST=server.url, HF_HUB_OFFLINE="1", **places
        ) as screen:
            assert "lmstudio:big" in screen.type("nonsense\n", after="(6.2 GB):")
            assert not server.requests
            screen.type("lmstudio:big\n", after="(6.2 GB):")
            screen.type("y\n", after="[y/N]")
            screen.type("", after="Done.")
    assert screen.process.returncode == 0
    assert Path("goal-runner/config.yaml").read_text() == "model: lmstudio:big\n"
