"""Each suite goal can be done, and cannot be passed without doing it."""

import asyncio
import inspect
import json
import runpy
from functools import cache
from pathlib import Path

import pytest

from runner import Context, Goal, Workspace
from runner.bundle import BUILTIN_TOOLS, DEFAULT_TOOLS, GOALS_DIR, TOOLS_DIR
from runner.checks.running import baseline, run_checks
from runner.goal.starting_files import populate

pytestmark = pytest.mark.slow

SOLUTIONS = Path(__file__).parent / "solutions"
NAMES = sorted(path.stem for path in (GOALS_DIR / "suite").glob("*.yaml"))


@cache
def tools_in(file):
    return runpy.run_path(str(TOOLS_DIR / file))


class Attempt:
    def __init__(self, name, folder):
        self.goal = Goal.load(name)
        self.workspace = Workspace(folder)
        populate(self.goal, self.workspace)
        self.baseline = baseline(self.goal, self.workspace)
        *self.calls, finish = json.loads((SOLUTIONS / f"{name}.json").read_bytes())
        assert finish["action"] == "finish"
        self.answer = finish["args"]["answer"]

    def solve(self):
        injected = {
            Workspace: self.workspace,
            Context: Context(hosts=(), page_chars=8000, settings={}),
        }
        for call in self.calls:
            assert call["action"] in (self.goal.tools or DEFAULT_TOOLS)
            function = tools_in(BUILTIN_TOOLS[call["action"]])[call["action"]]
            extra = {
                name: value
                for name, parameter in inspect.signature(function).parameters.items()
                for kind, value in injected.items()
                if parameter.annotation is kind
            }
            function(**call["args"], **extra)

    def problems(self, answer):
        results = asyncio.run(
            run_checks(self.goal, self.workspace, answer=answer, called=(), baseline=self.baseline)
        )
        return [result.problem for result in results if not result.passed]


@pytest.fixture(params=NAMES)
def attempt(request, tmp_path):
    return Attempt(request.param, tmp_path)


def test_suite_has_21_basic_and_9_hard_goals_each_with_a_solution():
    expected = [f"basic-{n:02}" for n in range(1, 22)] + [f"hard-{n:02}" for n in range(1, 10)]
    assert ["-".join(name.split("-")[:2]) for name in NAMES] == expected
    assert sorted(path.stem for path in SOLUTIONS.iterdir()) == NAMES


def test_checks_fail_at_the_start_and_pass_after_the_solution(attempt):
    assert attempt.problems("Done.")
    attempt.solve()
    assert attempt.problems(attempt.answer) == []


def test_echoing_the_inputs_or_the_goal_does_not_pass(attempt):
    goal = attempt.goal
    files = goal.files.values()
    echoes = [
        goal.goal,
        "\n".join(files),
        "\n".join(goal.files),
        "\n".join(f"{name}\n{text}" for name, text in goal.files.items()),
        "\n".join([goal.goal, *files]),
        " ".join(check.hint or "" for check in goal.checks),
        *files,
    ]
    for echo in echoes:
        for check in goal.checks:
            if check.file:
                attempt.workspace.write_text(check.file, echo)
        assert attempt.problems(echo), echo
