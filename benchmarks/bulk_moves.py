"""The time that `move_files` takes in a whole run, beside a script, and how soon SIGTERM ends it.

Exits 1 unless the time is linear and near the script's, and a stop moves all the files or none.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.scripted import ScriptedServer, action

MOVE = action("move_files", files=["in"], into="out/{extension}")
SCRIPT = action(
    "run_python",
    code="os.makedirs('out/txt')\nfor p in find_files('in'): os.rename(p, f'out/txt/{p.name}')",
)


def timed(reply: str, count: int, stop_after: float | None = None) -> tuple[float, int]:
    """Seconds from the reply to the run's end, or from the signal; and how many files moved."""
    with (
        tempfile.TemporaryDirectory() as name,
        ScriptedServer([reply, action("finish", answer="Done.")]) as server,
    ):
        folder = Path(name)
        (folder / "work/in").mkdir(parents=True)
        for number in range(count):
            (folder / f"work/in/Café {number}.txt").write_text(str(number))
        goal = {"goal": "Sort the files.", "tools": ["move_files", "run_python"]}
        (folder / "goal.yaml").write_text(json.dumps(goal))
        command = [sys.executable, "-m", "runner", "run", "goal.yaml", "--workspace", "work"]
        command += ["--model", "scripted", "--base-url", server.url, "--no-cross-check"]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet) as run:
            while not server.requests and run.poll() is None:
                time.sleep(0.01)
            if stop_after is not None:
                time.sleep(stop_after)
                run.terminate()
            start = time.perf_counter()
        return time.perf_counter() - start, len(list(folder.glob("work/out/txt/*")))


def main() -> int:
    seconds = {}
    for label, reply, count in [
        ("move", MOVE, 500),
        ("move", MOVE, 5000),
        ("script", SCRIPT, 5000),
    ]:
        seconds[label, count], moved = timed(reply, count)
        print(f"{label:6} {count:5} files {seconds[label, count]:5.1f} s")
        if moved != count:
            sys.exit(f"Only {moved} files were moved.")
    late, moved = timed(MOVE, 5000, stop_after=seconds["move", 5000] / 3)
    print(f"SIGTERM ends the run in {late:.1f} s, with {moved} files moved")
    is_linear = seconds["move", 5000] <= 15 * seconds["move", 500]
    is_near_the_script = seconds["move", 5000] <= 1.5 * seconds["script", 5000]
    return int(not (is_linear and is_near_the_script and moved in (0, 5000)))


if __name__ == "__main__":
    sys.exit(main())
