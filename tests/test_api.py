"""`run`, `arun` and `resume`."""

import asyncio
import json
import signal
import threading
from pathlib import Path

import pytest

import runner
from runner import Goal, SetupError, Workspace, arun, resume, run, tool
from tests.support.running import events, last_told, play, write_goal
from tests.support.scripted import ScriptedServer, Stall, action

FINISH = action("finish", answer="ok")


def at(server):
    return {"model": "scripted", "base_url": server.url}


def last_event():
    return events(next(Path("workspace").glob("*/steps.jsonl")))[-1]


def test_every_export_loads():
    assert [getattr(runner, name).__name__ for name in runner.__all__] == runner.__all__


def test_a_run_is_silent_and_its_result_mirrors_the_json(capfd):
    goal = write_goal(goal="Greet ${{ who }}.", params={"who": "Ada"})
    with ScriptedServer([FINISH]) as server:
        result = run(goal, params={"who": "Grace"}, **at(server))
    assert "Greet Grace." in last_told(server)
    data = json.loads(json.dumps(result.to_dict()))
    assert all(hasattr(result, name) for name in data)
    assert (data["log"], data["usage"]["total_tokens"], result.ok) == (str(result.log), 110, True)
    assert tuple(capfd.readouterr()) == ("", "")


def test_a_tools_workspace_is_confined():
    def save(path: str, workspace: Workspace) -> None:
        """Save a note."""
        workspace.write_text(path, "note")

    replies = [action("save", path="a.txt"), action("save", path="../steps.jsonl"), FINISH]
    result, _ = play(replies, tools=[save])
    assert [event["ok"] for event in events(result.log, "call_finished")] == [True, False]
    assert (result.workspace / "a.txt").read_text() == "note"


def test_runs_go_side_by_side_on_the_callers_loop():
    async def both(server):
        barrier = asyncio.Barrier(2)

        @tool(timeout=60)
        async def meet() -> None:
            """Wait for the other run."""
            await barrier.wait()

        goal = Goal(goal="Meet.", checks=[{"called": "meet"}], limits={"steps": 2})
        return await asyncio.gather(*(arun(goal, tools=[meet], **at(server)) for _ in "ab"))

    def reply(request):
        return action("meet") if "Meet." in request["messages"][-1]["content"] else FINISH

    with ScriptedServer(reply) as server:
        first, second = asyncio.run(both(server))
    assert first.ok and second.ok and first.workspace != second.workspace


def test_run_works_where_a_loop_is_already_running():
    async def notebook():
        return play([FINISH])[0]

    assert asyncio.run(notebook()).status == "finished"


def test_ctrl_c_in_a_notebook_stops_the_run():
    def interrupt(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return Stall()

    async def notebook():
        with pytest.raises(KeyboardInterrupt):
            play(interrupt)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        asyncio.run(notebook())
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert last_event()["status"] == "interrupted"


def test_cancelling_arun_logs_the_run_as_interrupted():
    async def cancelled(server):
        async def give_up() -> None:
            """Cancel the run."""
            task.cancel()
            await asyncio.sleep(60)

        task = asyncio.create_task(arun(Goal(goal="Work."), tools=[give_up], **at(server)))
        await task

    with ScriptedServer([action("give_up")]) as server, pytest.raises(asyncio.CancelledError):
        asyncio.run(cancelled(server))
    assert last_event()["status"] == "interrupted"


def test_a_waiting_run_is_approved_from_python():
    waiting, _ = play([action("write_file", path="a.txt", content="x")], {"approve": "write_file"})
    with ScriptedServer([FINISH]) as server:
        done = resume(waiting.run_id, approve=True, base_url=server.url)
    assert (waiting.status, done.status, done.run_id) == ("waiting", "finished", waiting.run_id)
    assert (done.workspace / "a.txt").exists()


@pytest.mark.parametrize(("typed", "meant"), [("limit", "limits"), ("set", "params")])
def test_a_misspelt_keyword_gets_the_right_one(typed, meant):
    with pytest.raises(TypeError, match=f'Did you mean "{meant}"'):
        run(Goal(goal="Work."), **{typed: {}})


def test_a_goal_that_cannot_start_raises():
    with pytest.raises(SetupError, match=r"absent\.yaml"):
        run("absent.yaml")
