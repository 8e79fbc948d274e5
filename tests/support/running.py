"""Run goals against a scripted server, through the command line or the Python API."""

import json
import subprocess
import sys
from pathlib import Path

import yaml

from runner import Goal, run
from tests.support.scripted import ScriptedServer, action, tool_call

ROOT = Path(__file__).parents[2]
RUNNER = [sys.executable, "-m", "runner"]


def cli(*arguments, **options):
    """Runs the real command in the test's own folder, with no terminal."""
    options.setdefault("stdin", subprocess.DEVNULL)
    command = [*RUNNER, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def model_flags(server):
    return ["--model", "scripted", "--base-url", server.url]


def write_goal(path="goal.yaml", **keys):
    Path(path).write_text(yaml.safe_dump({"goal": "Do the work."} | keys, allow_unicode=True))
    return Path(path)


def say(protocol, name, /, **arguments):
    """One call, as a model would write it in that protocol."""
    return (tool_call if protocol == "native" else action)(name, **arguments)


def play(replies, keys=None, **keywords):
    """Runs a goal made of `keys` to its end. Returns the result and the server."""
    goal = Goal(**{"goal": "Do the work."} | (keys or {}))
    with ScriptedServer(replies) as server:
        return run(goal, model="scripted", base_url=server.url, **keywords), server


def events(log, kind=None):
    found = [json.loads(line) for line in Path(log).read_text().splitlines()]
    return [event for event in found if kind in (None, event["event"])]


def last_told(server, request=-1):
    """The last message that the model was sent."""
    return server.requests[request]["messages"][-1]["content"]
