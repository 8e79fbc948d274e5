"""The real command on a real terminal."""

import os
import pty
import re
import select
import sys
import termios
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import Popen

import pytest

from tests.support.running import RUNNER, events, last_told, model_flags, write_goal
from tests.support.scripted import ScriptedServer, action

pytestmark = pytest.mark.slow

PROMPT = "[y]es, [n]o, [a]lways: "
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m[blink]x[/nope] :smile: \u202e"
# Opening the terminal in a new session makes it the one that Ctrl-C comes from.
ATTACH = "import os, sys; os.open(os.ttyname(0), os.O_RDWR); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, end, process):
        self.end, self.process, self.raw, self._seen = end, process, b"", 0

    def _read(self):
        assert select.select([self.end], [], [], 90)[0], self.raw
        with suppress(OSError):
            self.raw += (more := os.read(self.end, 65536))
            return more
        return b""

    def _text(self):
        text = self.raw.decode(errors="replace").replace("\r\n", "\n")
        return re.sub(r"\x1b\[[\d;?]*[mKAhl]", "", text)

    def reply(self, prompt, typed):
        """Types once the prompt is there, and returns what was shown since the last reply."""
        while prompt not in self._text()[self._seen :]:
            assert self._read(), self._text()
        shown, self._seen = self._text()[self._seen :], len(self._text())
        os.write(self.end, typed.encode())
        return shown

    def rest(self):
        while self._read():
            pass
        return self.process.wait(60), self._text()[self._seen :]


@contextmanager
def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 200))
    process = Popen(
        [sys.executable, "-S", "-c", ATTACH, *RUNNER, *map(str, arguments)],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        env=os.environ | {"TERM": "xterm-256color", "PYTHONUTF8": "1"},
        start_new_session=True,
    )
    os.close(theirs)
    try:
        yield Terminal(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def write(path, content="new\n"):
    return action("write_file", path=path, content=content)


def the_run():
    return next(Path("workspace").iterdir())


def test_a_person_approves_denies_and_answers():
    keys = {"tools": ["write_file", "ask_user"], "files": {"a.txt": "old\n"}}
    ask, finish = action("ask_user", question="Which month?"), action("finish", answer="Saved.")
    replies = [*(write(f"{name}.txt") for name in "abcde"), ask, finish]
    goal = write_goal(approve=["write_file"], **keys)
    with ScriptedServer(replies) as server, on_a_terminal("run", goal, *model_flags(server)) as tty:
        assert "-old\n+new" in tty.reply(PROMPT, "y\n")
        assert "+++ b.txt" in tty.reply(PROMPT, "a bad idea\n")
        tty.reply(PROMPT, "\n")
        tty.reply(PROMPT, "no, wrong name\n")
        assert "+++ c.txt" in tty.reply(PROMPT, "N\n")
        tty.reply("Reason", "not needed\n")
        assert "+++ d.txt" in tty.reply(PROMPT, "always\n")
        assert PROMPT not in tty.reply("Which month?\n> ", "Май\n")
        code, shown = tty.rest()
    assert (code, shown.splitlines()[-1]) == (0, "Saved.")
    written = {path.name: path.read_text() for path in (the_run() / "files").iterdir()}
    assert written == dict.fromkeys(["a.txt", "d.txt", "e.txt"], "new\n")
    assert "wrong name" in last_told(server, 2) and "not needed" in last_told(server, 3)
    assert "Май" in last_told(server)
    assert all(request["stream"] for request in server.requests)


def test_escape_codes_and_markup_stay_text_and_ctrl_d_leaves_the_run_waiting():
    ask, keys = action("ask_user", question=HOSTILE), {"tools": ["write_file", "ask_user"]}
    goal = write_goal(goal=HOSTILE, approve=["write_file"], **keys)
    replies = [HOSTILE, write("a.txt", HOSTILE), ask]
    with ScriptedServer(replies) as server, on_a_terminal("run", goal, *model_flags(server)) as tty:
        diff = tty.reply(PROMPT, "y\n")
        question = tty.reply("\n> ", "\x04")
        assert tty.rest()[0] == 5
    with on_a_terminal("log") as reading:
        _, log = reading.rest()
    for shown in (diff, question, log):
        assert "\\x1b]0;title\\x07\\x1b[2J\\x9b31m[blink]x[/nope] :smile: \\u202e" in shown
    for code in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e"):
        assert code not in (tty.raw + reading.raw).decode()


def test_ctrl_c_at_a_prompt_writes_nothing_and_gives_the_cursor_back():
    goal, replies = write_goal(approve=["write_file"]), [write("a.txt")]
    with ScriptedServer(replies) as server, on_a_terminal("run", goal, *model_flags(server)) as tty:
        tty.reply(PROMPT, "\x03")
        code, shown = tty.rest()
    assert (code, "Traceback" in shown) == (130, False)
    assert events(the_run() / "steps.jsonl")[-1]["status"] == "interrupted"
    assert not (the_run() / "files/a.txt").exists()
    assert tty.raw.rfind(b"\x1b[?25h") > tty.raw.rfind(b"\x1b[?25l") >= 0
