"""Runs smolagents on goals, and scores it with the goals' own checks.

    python -m benchmarks.peer_suite --agent code --base-url URL --api-key-env NAME -o FILE GOAL...

Each goal adds a line to FILE, and goals already there are skipped, so the same command continues.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import cyclopts

from benchmarks.environments import environment
from runner import Goal, SetupError, Workspace
from runner.checks.running import baseline, run_checks
from runner.goal.starting_files import populate

PEERS = Path(__file__).resolve().parent / "peers"
FILE_TOOLS = ("list_files", "read_files", "write_file", "edit_file", "append_line", "search_files")
PEER_TOOLS = {*FILE_TOOLS, "move_file", "delete_file"}
BUDGET = {"steps": 6, "reply_tokens": 256, "output_tokens": 1000}


def task_text(goal: Goal) -> str:
    return "\n".join(filter(None, [goal.persona, goal.goal.strip(), *goal.constraints]))


def attempt(python: Path, goal: Goal, job: dict[str, Any]) -> dict[str, Any]:
    """The peer's outcome. Its files and answer are checked however its run ended."""
    job = job | {"task": task_text(goal), "tools": goal.tools or FILE_TOOLS}
    job["answer_counts"] = any(check.kind == "answer" for check in goal.checks)
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        populate(goal, workspace)
        digests = baseline(goal, workspace)
        peer = subprocess.run(
            [python, PEERS / "smolagents_agent.py"],
            input=json.dumps(job).encode(),
            stdout=subprocess.PIPE,
            cwd=folder,
            env={name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ},
        )
        if peer.returncode:
            raise SetupError(f"{goal.name}: the peer could not run. Fix the above, and run again.")
        outcome: dict[str, Any] = json.loads(peer.stdout)
        answer, called = outcome["answer"], outcome["called"]
        checks = asyncio.run(
            run_checks(goal, workspace, answer=answer, called=called, baseline=digests)
        )
    problems = [check.problem for check in checks if not check.passed]
    return {"goal": goal.name, "agent": job["agent"], "verified": not problems} | (
        outcome | {"problems": problems}
    )


def recorded(output: Path, agent: str) -> dict[str, dict[str, Any]]:
    lines = output.read_text("utf-8").splitlines() if output.exists() else []
    return {row["goal"]: row for row in map(json.loads, lines) if row["agent"] == agent}


def main(
    *goals: Path,
    agent: Literal["tool-calling", "code"],
    base_url: str,
    output: Annotated[Path, cyclopts.Parameter(alias="-o")],
    api_key_env: str | None = None,
    model: str = "local",
) -> None:
    """Run one of smolagents' agents on each goal that the output file lacks."""
    if api_key_env and not os.environ.get(api_key_env):
        raise SetupError(f"The variable {api_key_env} is not set. Put the server's key in it.")
    loaded = [Goal.load(path) for path in goals]
    for goal in loaded:
        if missing := set(goal.tools or ()) - PEER_TOOLS:
            raise SetupError(f"{goal.source}: the peer has no {min(missing)}. Leave this goal out.")
    python = environment("smolagents", (PEERS / "smolagents_requirements.txt").read_text().split())
    key = os.environ[api_key_env] if api_key_env else "none"
    job = {"agent": agent, "model": model, "base_url": base_url, "api_key": key} | BUDGET
    output.parent.mkdir(parents=True, exist_ok=True)
    rows = recorded(output, agent)
    for goal in loaded:
        if goal.name not in rows:
            rows[goal.name] = attempt(python, goal, job)
            with output.open("a", encoding="utf-8") as file:
                file.write(json.dumps(rows[goal.name]) + "\n")
        row = rows[goal.name]
        verdict = "verified" if row["verified"] else "failed"
        print(f"{goal.name}: {verdict}, {row['steps']} steps, {row['seconds']} s", flush=True)
    print(f"{agent}: {sum(rows[goal.name]['verified'] for goal in loaded)} of {len(loaded)}")


if __name__ == "__main__":
    try:
        cyclopts.run(main)
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
