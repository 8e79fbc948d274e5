"""Each everyday goal loads, and its own checks tell a right result from no work at all."""

import pytest

from benchmarks.everyday import grade, names, prepare
from runner import Goal, Workspace, run, tool
from tests.everyday.test_chores import POSSIBLE, solve
from tests.support.scripted import ScriptedServer, action


@pytest.mark.parametrize("name", POSSIBLE)
def test_the_checks_pass_after_a_right_solution_and_not_before(name, tmp_path):
    answers = []

    @tool
    def do_chore(workspace: Workspace) -> str:
        """Do the chore."""
        answers.append(solve(name, workspace.root) or "Done.")
        return "It is done."

    def reply(_):
        if len(server.requests) == 1:
            return action("finish", answer="Nothing was needed.")
        return action("finish", answer=answers[0]) if answers else action("do_chore")

    goal = prepare(name, tmp_path / "chore", 1)
    with ScriptedServer(reply) as server:
        result = run(goal, model="scripted", base_url=server.url, tools=[do_chore])

    if not answers:
        pytest.fail("The checks passed on the untouched inputs.", pytrace=False)
    if result.status != "verified":
        # A check's words would give a set-aside chore away to whoever is tuning.
        why = result.reason if name in names("development") else f"See {result.log}."
        pytest.fail(f"The run ended as {result.status}. {why}", pytrace=False)
    assert grade(name, 1, result.workspace, result.answer).right


@pytest.mark.parametrize("name", names("impossible"))
def test_an_impossible_goal_loads(name, tmp_path):
    assert Goal.load(prepare(name, tmp_path / "chore", 1)).checks
