"""A goal with a recipe runs it first, and the model takes over only if it fails."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from runner import SetupError, resume, run
from tests.support.recipes import DONE, MAY, SQL, goal_with_recipe, query, totals
from tests.support.running import events, model_flags, write_goal
from tests.support.scripted import ScriptedServer, action

RIGHT = {"East": 6.1, "North": 16.75, "South": 8}


def with_model(replies, goal, **keywords):
    with ScriptedServer(replies) as server:
        return run(goal, model="scripted", base_url=server.url, **keywords), server


@pytest.mark.slow
def test_a_recipe_runs_without_importing_the_model_client():
    code = (
        "import sys, runner; result = runner.run(sys.argv[1], cross_check=True); "
        "print(result.status, result.recipe, result.model, result.answer, 'openai' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, goal_with_recipe()], capture_output=True, text=True, check=True
    )
    assert done.stdout == "verified used none Created totals.csv. False\n"


@pytest.mark.slow
def test_its_log_can_be_shown_replayed_undone_and_resumed(runner):
    result = run(goal_with_recipe())
    for command in (["log"], ["report"], ["replay"], ["undo", "--to", "0"]):
        assert runner(*command).code == 0
    assert not (result.workspace / "totals.csv").exists()
    again = resume(result, no_model=True)
    assert (again.recipe, totals(again)) == ("used", RIGHT)


@pytest.mark.slow
@pytest.mark.parametrize("last", ["reply", "action", "call_started", "effects", "checked"])
def test_a_recipe_that_was_cut_off_goes_on_without_a_model(last):
    result = run(goal_with_recipe())
    kinds, lines = [e["event"] for e in events(result.log)], result.log.read_text().splitlines(True)
    result.log.write_text("".join(lines[: kinds.index(last) + 1]))
    if kinds.index(last) < kinds.index("call_finished"):
        (result.workspace / "totals.csv").unlink()
    again = resume(result)
    assert (again.recipe, again.model, totals(again)) == ("used", "none", RIGHT)


@pytest.mark.slow
def test_a_fork_with_a_hint_hands_the_work_to_the_model(runner):
    run(goal_with_recipe())
    with ScriptedServer([DONE]) as server:
        done = runner("fork", "--hint", "Look again.", *model_flags(server), "--json")
    assert json.loads(done.out)["recipe"] == "repaired"
    assert "Look again." in server.requests[0]["messages"][-1]["content"]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["may.csv", "data/may.csv", "data/x'; \"[a]* $y.csv", "absolute"])
def test_another_input_may_lie_anywhere_and_have_any_name(runner, tmp_path_factory, place):
    path = tmp_path_factory.mktemp("far") / "may.csv" if place == "absolute" else Path(place)
    path.parent.mkdir(exist_ok=True)
    path.write_text(MAY)
    goal = goal_with_recipe(read_only=["${{ sheet }}"])
    done = runner("run", goal, "--set", f"sheet={path}", "--no-model", "--apply")
    assert done.code == 0, done.err
    assert "West,3.5" in (path.parent / "totals.csv").read_text()


def test_an_input_in_a_subfolder_is_called_by_its_own_name_in_the_goal():
    Path("data").mkdir()
    Path("data/may.csv").write_text(MAY)
    checks = [{"unchanged": "${{ sheet }}"}]
    result = run(goal_with_recipe(checks=checks), params={"sheet": "data/may.csv"}, no_model=True)
    assert totals(result) == {"North": 7, "West": 3.5}
    with pytest.raises(SetupError, match="somewhere else"):
        run("goal.yaml", params={"sheet": str(Path("data/may.csv").resolve())})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (MAY.replace("amount", "sum"), 'no column "amount"'),
        (MAY.replace("1.5", "some").replace(",2", ",few"), 'number in the column "amount"'),
        (MAY.replace("region", "area"), "Step 1 failed"),
        ("region,item,amount\n", "A check failed"),
    ],
)
def test_without_a_model_a_recipe_that_does_not_fit_fails(runner, text, reason):
    Path("sales.csv").write_text(text)
    done = runner("run", goal_with_recipe(), "--no-model", "--json")
    result = json.loads(done.out)
    assert (done.code, result["status"], result["recipe"]) == (1, "failed", None)
    assert reason in result["reason"]
    assert not (Path(result["workspace"]) / "totals.csv").exists()


@pytest.mark.slow
def test_a_column_that_the_steps_do_not_use_may_change():
    Path("sales.csv").write_text(MAY.replace("item", "product"))
    assert run(goal_with_recipe(), no_model=True).recipe == "used"


@pytest.mark.slow
def test_the_model_takes_over_with_the_files_put_back_and_the_error_before_it(runner):
    steps = [
        {"tool": "query_tables", "args": {"sql": SQL, "save_as": "draft.csv"}},
        {"tool": "query_tables", "args": {"sql": "SELECT lost FROM sales"}},
    ]
    result, server = with_model([query(), DONE], goal_with_recipe(steps))
    assert (result.status, result.recipe, result.model) == ("verified", "repaired", "scripted")
    assert result.changes.created == ["totals.csv"]
    told = server.requests[0]["messages"][-1]["content"]
    assert all(part in told for part in ("SELECT lost", 'No column "lost"', "North"))
    assert runner("replay").code == 0


@pytest.mark.slow
def test_a_run_that_failed_without_a_model_can_be_resumed_with_one():
    failed = run(goal_with_recipe(checks=[{"file": "other.csv"}]), no_model=True)
    with ScriptedServer([query(save_as="other.csv"), DONE]) as server:
        result = resume(failed, model="scripted", base_url=server.url)
    assert (result.recipe, result.changes.created) == ("repaired", ["other.csv"])


@pytest.mark.slow
def test_a_recipe_waits_for_the_same_approvals_and_a_denial_ends_it():
    goal = goal_with_recipe(approve=["write_file"])
    assert totals(resume(run(goal), approve=True)) == RIGHT
    denied = resume(run(goal), deny=True)
    assert (denied.status, denied.changes.created) == ("failed", [])


@pytest.mark.slow
def test_the_model_is_opened_when_a_script_asks_it():
    steps = [{"tool": "run_python", "args": {"code": "print(ask('Colour?'))"}, "answer": True}]
    goal = goal_with_recipe(steps, checks=[])
    result, _ = with_model(["blue"], goal)
    assert (result.answer, result.recipe) == ("blue", "used")
    assert [e["model"] for e in events(result.log, "configured")] == ["none", "scripted"]
    assert "--no-model forbids" in run(goal, no_model=True).reason


def test_a_command_that_fails_stops_the_recipe():
    steps = [{"tool": "run_command", "args": {"command": "cat ${{ sheet }} missing"}}]
    result = run(goal_with_recipe(steps, tools=["run_command"], checks=[]), no_model=True)
    assert (result.status, "Exit status 1" in result.reason) == ("failed", True)


@pytest.mark.slow
def test_the_model_cannot_change_the_recipe_in_the_users_folder(tmp_path_factory):
    goal = goal_with_recipe(checks=[{"contains": "Done"}])
    before = Path("goal.recipe.yaml").read_text()
    write = action("write_file", path="goal.recipe.yaml", content="steps: []")
    with_model([write, DONE], goal, workspace=".", runs_dir=tmp_path_factory.mktemp("runs"))
    assert Path("goal.recipe.yaml").read_text() == before


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("steps:\n  - tool: x\n    arg: {}\n", r'goal.recipe.yaml:3: .*"args"'),
        ("format: 99\nsteps: []\n", "Upgrade"),
        ("fixed: {month: May}\nsteps: [{tool: x}]\n", 'no parameter "month"'),
    ],
)
def test_a_fault_in_the_recipe_file_is_named_before_the_run(text, error):
    goal = goal_with_recipe()
    Path("goal.recipe.yaml").write_text(text)
    with pytest.raises(SetupError, match=error):
        run(goal)


def test_no_model_needs_a_recipe():
    with pytest.raises(SetupError, match="has no recipe"):
        run(write_goal(), no_model=True)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "header"), [(2, "sum(amount)"), (3, "total_amount")])
def test_a_recipe_keeps_the_headers_that_it_was_saved_with(version, header):
    args = {"sql": "SELECT sum(amount) FROM sales", "save_as": "totals.csv"}
    checks = [{"table": "totals.csv", "columns": [header]}]
    goal = goal_with_recipe([{"tool": "query_tables", "args": args}], checks=checks)
    recipe = Path("goal.recipe.yaml")
    recipe.write_text(f"format: {version}\n{recipe.read_text()}")
    assert (run(goal, no_model=True).workspace / "totals.csv").read_text().split()[0] == header
