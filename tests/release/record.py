"""Write stored-COMMIT.tar.gz: what a release keeps on disk, made by that release.

mkdir /tmp/release && git archive COMMIT | tar -x -C /tmp/release
python -m tests.release.record /tmp/release COMMIT

The first release has only the first five scenes.
"""

import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.batch.helpers import asked, position, solve, wait_until, write_batch
from tests.support.recipes import SALES, SQL, TASK, query, script
from tests.support.running import model_flags, write_goal
from tests.support.scripted import ScriptedServer, Stall, action

RELEASES = ["2ad98b1", "5ed4bdd"]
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


def archive_of(release):
    return Path(__file__).resolve().with_name(f"stored-{release}.tar.gz")


def start(server, *arguments, **options):
    command = [sys.executable, "-c", _MAIN, *arguments, *(model_flags(server) if server else [])]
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


def disputed():
    """Three solutions with three results, from a sheet with a title and a total."""
    Path("sales.csv").write_text(f"Sales in April\n\n{SALES}Total,,30.85\n")
    write_goal(goal=TASK, inputs=["sales.csv"], cross_check=True)
    own = script("open('totals.csv', 'w').write('region,total\\nAll,1\\n')")
    replies = [query(), DONE, own, DONE, query(SQL.replace("sum", "max")), DONE]
    with ScriptedServer(replies) as server:
        assert start(server, "run", "goal.yaml").wait() == 1


def coached():
    """A small model fails twice and is restarted, and the run ends at its limit of steps."""
    Path("sales.csv").write_text(SALES)
    write_goal(goal=TASK, inputs=["sales.csv"], coaching=True)
    replies = [query("SELECT nothing FROM sales"), query("SELECT less FROM sales")]
    with ScriptedServer([*replies, query(save_as=None)]) as server:
        assert start(server, "run", "goal.yaml", "--limit", "steps=4").wait() != 0


def recipe():
    """A chore is done, applied and saved, and its recipe has run once."""
    Path("sales.csv").write_text(SALES)
    flags = ["--runs-dir", "workspace"]
    with ScriptedServer([query(), DONE]) as server:
        doing = start(server, "do", TASK, "sales.csv", "--no-cross-check", "--apply", *flags)
        assert doing.wait() == 0
    assert start(None, "save", "-o", "totals.yaml", *flags).wait() == 0
    assert start(None, "run", "totals.yaml", "--no-model").wait() == 0


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    os.environ |= {"PYTHONPATH": sys.argv[1], "XDG_CONFIG_HOME": str(RECORDED_IN)}
    RECORDED_IN.mkdir()
    try:
        with tarfile.open(archive_of(sys.argv[2]), "w:gz") as archive:
            for scene in (finished, waiting, batch, shared, comparison, disputed, coached, recipe):
                folder = RECORDED_IN / scene.__name__
                folder.mkdir()
                os.chdir(folder)
                scene()
                shutil.rmtree("__pycache__", ignore_errors=True)
                archive.add(folder, folder.name, filter=anonymous)
    finally:
        shutil.rmtree(RECORDED_IN)
