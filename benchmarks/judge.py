"""Measures how often a `judge` check agrees with the everyday graders.

Give it a results file of `python -m benchmarks.everyday run`, whose runs must still be there. The
judge sees each result (the answer and the changed files, but not the inputs), with the chore's goal
as the claim. Its verdicts are model-labelled, and are written to the file named by -o.
"""

import asyncio
import json
from contextlib import suppress
from pathlib import Path

import cyclopts
import yaml

from benchmarks.everyday import chores, measuring
from benchmarks.everyday.measuring import Options, Record, rate
from runner import SetupError, TextFile, ToolError, Workspace
from runner.checks.running import JUDGED_CHARACTERS, judge_question
from runner.coaching import coach_for
from runner.engine.side_questions import Asker
from runner.models.choice import ModelChoice
from runner.models.client import open_model
from runner.steplog.events import Consulted
from runner.wording import clip

app = cyclopts.App(name="python -m benchmarks.judge", help=__doc__, version_flags=[])


@app.default
def main(results: Path, *, options: Options) -> None:
    lines = results.read_text("utf-8").splitlines()
    try:
        records = [json.loads(line) for line in lines if line.strip()]
        cases = [(goal_of(record), result_of(record), record) for record in records]
    except (ValueError, KeyError, TypeError):
        raise SetupError(f"{results}: this is not a results file of the everyday suite.") from None
    if not cases:
        raise SetupError(f"{results} holds no result.")
    if options.output.resolve() == results.resolve():
        raise SetupError("-o would replace the results. Name another file.")

    async def judge_all(ready: Options) -> list[Record]:
        choice = ModelChoice(ready.model, ready.base_url, ready.api_key_env, context=ready.context)
        verdicts = []
        async with open_model(choice) as model:
            with options.output.open("w", encoding="utf-8") as file:
                for goal, text, record in cases:
                    claim = f"It is a right and complete result of this task: {goal}"
                    asked = Consulted(
                        step=0,
                        call_id="",
                        by="judge",
                        question=judge_question(claim, text),
                        form="",
                    )
                    await Asker(model, coach_for(ready.is_small), ["yes", "no"]).answer(asked)
                    accepted = asked.answer == "yes"
                    verdict = {
                        "name": record["name"],
                        "right": record["right"],
                        "accepted": accepted,
                    }
                    print(json.dumps(verdict), file=file, flush=True)
                    verdicts.append(verdict)
        return verdicts

    with measuring.served(options) as ready:
        verdicts = asyncio.run(judge_all(ready))
    agreed = sum(verdict["accepted"] == verdict["right"] for verdict in verdicts)
    print(f"Agrees with the grader: {rate(agreed, len(verdicts))}")
    for label, right in (("Right", True), ("Wrong", False)):
        if accepted := [verdict["accepted"] for verdict in verdicts if verdict["right"] == right]:
            print(f"{label} results accepted: {rate(sum(accepted), len(accepted))}")


def goal_of(record: Record) -> str:
    return str(yaml.safe_load(chores.goal_file(record["name"]).read_bytes())["goal"])


def result_of(record: Record) -> str:
    """What the run left that was not there at its start, cut as a judge check cuts it."""
    before = chores.case(record["name"], record["seed"]).files
    workspace = Workspace(Path(record["workspace"]))
    now = [entry.path for entry in workspace.entries(recursive=True) if entry.kind == "file"]
    parts = [f"Answer: {record['answer']}"] if record["answer"] else []
    old_contents = set(before.values())
    for path in now:
        if (content := workspace.read_bytes(path)) != before.get(path):
            text = ""
            with suppress(ToolError):  # A binary file is shown by its name, as a moved one is.
                text = (
                    "" if content in old_contents else "".join(TextFile(workspace, path).blocks())
                )
            parts.append(f"File {path}\n{text}".strip())
    parts += [f"No longer there: {path}" for path in sorted(before.keys() - set(now))]
    return clip("\n".join(parts) or "Nothing was made.", JUDGED_CHARACTERS)


if __name__ == "__main__":
    measuring.run_command(app)
