"""Write stored-0.1.0.tar.gz: what the first release keeps on disk, made by that release.

mkdir /tmp/release && git archive 2ad98b1 | tar -x -C /tmp/release
python -m tests.release.record /tmp/release
"""

import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.batch.helpers import asked, position, solve, wait_until, write_batch
from tests.support.running import model_flags, write_goal
from tests.support.scripted import ScriptedServer, Stall, action

ARCHIVE = Path(__file__).resolve().with_name("stored-0.1.0.tar.gz")
RECORDED_IN = Path("/tmp/chores")
BATCH = ["batch", "goal.yaml", "--rows", "rows.csv", "-o", "results.csv"]
COMPARE = ["compare", "goal.yaml", "--protocols", "text", "--repeats", "2", "--json"]
DONE = action("finish", answer="Done.")
# A worker's name holds the name of its machine.
_MAIN = "import socket; socket.gethostname = lambda: 'host'; from runner.cli import main; main()"
_TOOL = '''from marks import MARK
from runner import tool


@tool
def mark() -> str:
    """Give the mark."""
    return MARK
'''


def start(server, *arguments, **options):
    command = [sys.executable, "-c", _MAIN, *arguments, *model_flags(server)]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)


def finished():
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("first\n")
    Path("mine/old.txt").write_text("old\n")
    write_goal(
        tools=["write_file", "append_line", "delete_file"],
        checks=[{"file": "total.txt", "equals": "42"}],
    )
    replies = [
        action("append_line", path="notes.txt", line="second"),
        action("delete_file", path="old.txt"),
        action("write_file", path="total.txt", content="42"),
        DONE,
    ]
    with ScriptedServer(replies) as server:
        assert start(server, "run", "goal.yaml", "--workspace", "mine").wait() == 0


def waiting():
    write_goal(
        files={"given.txt": "given"},
        approve=["write_file"],
        checks=[{"file": "total.txt", "equals": "42"}],
    )
    replies = [action("list_files"), action("write_file", path="total.txt", content="42")]
    with ScriptedServer(replies) as server:
        assert start(server, "run", "goal.yaml").wait() == 5


def batch():
    """The first row is done, the second is cut off before its last step, and one is queued."""
    write_batch("abc")
    with ScriptedServer(lambda r: Stall() if position(r) == ("b", 2) else solve(r)) as server:
        command = start(server, *BATCH, "--concurrency", "1")
        wait_until(lambda: asked(server)["b", 2])
        command.send_signal(signal.SIGINT)
        assert command.wait() == 130


def shared():
    """Two rows wait for a worker, with their input and their tool file."""
    Path("marks.py").write_text("MARK = 'shipped'\n")
    Path("marking.py").write_text(_TOOL)
    Path("given.txt").write_text("given")
    write_batch("ab", inputs=["given.txt"], tool_files=["marking.py"])
    with ScriptedServer(solve) as server:
        flags = ["--db", "sqlite:///queue.db", "--no-work"]
        command = start(server, *BATCH, *flags, stderr=subprocess.PIPE, text=True)
        next(line for line in command.stderr if "Waiting for a worker" in line)
        command.kill()
        command.wait()


def comparison():
    write_goal()
    with ScriptedServer([DONE]) as server, Path("printed.json").open("w") as printed:
        assert start(server, *COMPARE, stdout=printed).wait() == 0


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    os.environ |= {"PYTHONPATH": sys.argv[1], "XDG_CONFIG_HOME": str(RECORDED_IN)}
    RECORDED_IN.mkdir()
    try:
        with tarfile.open(ARCHIVE, "w:gz") as archive:
            for scene in (finished, waiting, batch, shared, comparison):
                folder = RECORDED_IN / scene.__name__
                folder.mkdir()
                os.chdir(folder)
                scene()
                shutil.rmtree("__pycache__", ignore_errors=True)
                archive.add(folder, folder.name, filter=anonymous)
    finally:
        shutil.rmtree(RECORDED_IN)
