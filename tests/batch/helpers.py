"""A three-step goal, a model that solves it, and the commands as a user types them."""

import csv
import re
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.support.running import RUNNER, write_goal
from tests.support.scripted import action

_TASK = re.compile(r"Copy the code <(.*?)>", re.DOTALL)


def write_batch(codes, **keys):
    keys.setdefault("checks", [{"file": "code.txt", "equals": "${{ code }}"}])
    limits = {"rejections": 0}
    write_goal(goal="Copy the code <${{ code }}> to a file.", limits=limits, **keys)
    with Path("rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "code"], *enumerate(codes, 1)])


def position(request):
    """The row's code, and how many replies it has had. A worked example may come before it."""
    messages = request["messages"]
    at = min(i for i, message in enumerate(messages) if _TASK.search(message["content"]))
    turn = sum(message["role"] == "assistant" for message in messages[at:])
    return _TASK.search(messages[at]["content"])[1], turn


def solve(request):
    code, turn = position(request)
    return [
        action("list_files"),
        action("write_file", path="code.txt", content=code),
        action("finish", answer=code),
    ][turn]


def asked(server):
    """How often each step of each row was asked for."""
    return Counter(map(position, list(server.requests)))


def each_step_once(codes):
    return Counter((code, turn) for code in codes for turn in range(3))


def results(path="results.csv"):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def column(name):
    return [row[name] for row in results()]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)


@dataclass
class Ended:
    code: int
    out: str
    err: str


class Process(subprocess.Popen):
    def __init__(self, folder, *arguments, env=None):
        self._log = Path(folder, f"stderr-{time.monotonic_ns()}.txt").resolve()
        Path(folder).mkdir(exist_ok=True)
        with self._log.open("w") as log:
            command = [*RUNNER, *map(str, arguments)]
            super().__init__(command, cwd=folder, stdin=subprocess.DEVNULL, stderr=log, env=env)

    @property
    def said(self):
        return self._log.read_text()
