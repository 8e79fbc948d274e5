"""Ask the user how to read a table, where neither the file nor a program can say."""

from dataclasses import replace

from runner.config import name_to_type
from runner.engine.approvals import put_to_person
from runner.engine.run import Run, Stop
from runner.formats.tables.notes import Note, worded
from runner.steplog.events import Answered, Asked, Call
from runner.steplog.state import RunState
from runner.steplog.verdict import CheckResult
from runner.wording import one_line


async def settled_by_user(run: Run, call: Call, doubts: list[Note]) -> bool:
    """Put the first question among the doubts. True if the call is now worth making again."""
    questions = [note for note in doubts if note.stance == "question"]
    if not questions or run.actor.recipe:
        return False
    first = questions[0]
    if not first.choices:
        _wait_for_mending(run, first)
    # A folder's like files raise one question between them.
    alike = [note for note in questions if _issue(note) == _issue(first)]
    asked = Asked(step=run.state.step_count, call_id=call.id, about="question", text=_text(alike))
    asked.doubts = alike
    if any(given.question == asked.text for given in run.state.current.answers):
        return False
    answer = None
    while answer is None:
        typed = await put_to_person(run, replace(asked), f"{asked.text}\n", "--answer N")
        answer = chosen(asked, typed)
    run.record(answer)
    return True


def chosen(asked: Asked, typed: str) -> Answered | None:
    """The answer that a choice's number stands for; None for anything else."""
    numbers = [str(number) for number in range(1, len(asked.doubts[0].choices) + 1)]
    if (number := typed.strip().rstrip(".)")) not in numbers:
        return None
    at = numbers.index(number)
    return Answered(
        step=asked.step,
        call_id=asked.call_id,
        about="question",
        question=asked.text,
        text=asked.doubts[0].choices[at].example,
        tables={note.table: note.choices[at].settings for note in asked.doubts},
    )


def unsettled(state: RunState) -> list[CheckResult]:
    """A `finish` cannot pass over a doubt: the last program to run must not have met one."""
    for step in reversed(state.since_restart):
        for call in reversed(step.calls):
            result, spec = step.results.get(call.id), state.spec(call.tool)
            if result and (doubts := result.doubts):
                problem = f"{call.tool} stopped at a doubt that is still open. {result.output}"
                return [CheckResult("table", doubts[0].table, False, problem, detail=problem)]
            if result and result.ok and spec and (spec.language or spec.bulk):
                return []
    return []


def _issue(note: Note) -> tuple[object, ...]:
    return note.kind, note.column, [choice.settings for choice in note.choices]


def _text(alike: list[Note]) -> str:
    first = alike[0]
    others = one_line(", ".join(note.table for note in alike[1:]), 200)
    return "\n".join(
        [
            worded(first) + (f" The same goes for {others}." if others else ""),
            "Which is right?",
            *(f"  {n}) {one_line(one.example, 200)}" for n, one in enumerate(first.choices, 1)),
        ]
    )


def _wait_for_mending(run: Run, note: Note) -> None:
    resume = f"`runner resume {name_to_type(run.journal.folder)}`"
    if run.state.started.workspace:
        raise Stop("waiting", f"{worded(note)} When that is done, go on with {resume}.")
    raise Stop("waiting", f"{worded(note)} This run has a copy of the file, so start a new one.")
