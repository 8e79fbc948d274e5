"""What is put to the user: approvals, the model's questions, and how to read a table.

With nobody to ask, the run ends as `waiting`.
"""

import json
from dataclasses import replace

from runner.config import name_to_type
from runner.engine.lineage import lineage
from runner.engine.run import Run, Stop
from runner.engine.web_access import may_disclose
from runner.formats.tables.notes import Note, worded
from runner.sandbox.workspace import Workspace
from runner.steplog.events import Answered, Asked, Call, CheckResult
from runner.steplog.state import RunState
from runner.toolbox.router import Router
from runner.wording import one_line

_MAY_DISCLOSE = (
    "The model wrote this after it saw your files, and it goes to a host that you did not name."
)


def needs_approval(run: Run, call: Call) -> bool:
    traits, guarded = run.router.traits(call.tool), run.goal.approve
    if not {*run.router.names_of(call.tool), *traits.get("approved_as", ())}.isdisjoint(guarded):
        return True
    if may_disclose(run, call):
        return True
    if not (guarded and run.goal.tools is None and traits.get("language")):
        return False
    # The goal never asked for this tool, so it must be no way round what the goal guards.
    writes = traits.get("writes_if", bool)(call.args)
    specs = [spec for spec in run.router.specs if spec.name in guarded]
    return any(spec.scope == "files" if spec.read_only else writes for spec in specs)


async def refusal_of(run: Run, call: Call) -> str | None:
    """None if the call may go ahead, else what the model is told."""
    state = run.state
    if call.id in state.delegated or not needs_approval(run, call):
        return None
    given = [a for a in state.current.answers if a.call_id == call.id and a.about == "approval"]
    is_always_approved = any(call.tool in one.state.always_approved for one in lineage(run))
    if not given and (run.options.yes or is_always_approved):
        return None
    if not given:
        shown = preview(call, run.router, run.workspace)
        shown += f"\n{_MAY_DISCLOSE}" * may_disclose(run, call)
        given = [await _approval(run, call, shown, call)]
    answer = given[-1]
    if answer.approved:
        return None
    reason = f" Their reason: {answer.text}" if answer.text else ""
    return f"The user denied this call, so it was not made.{reason}"


def preview(call: Call, router: Router, workspace: Workspace) -> str:
    """What the tool says that the call would do. Else the whole call, never shortened."""
    traits = router.traits(call.tool)
    if "preview" in traits and (shown := traits["preview"](call.args, workspace)):
        return shown
    args, program = dict(call.args), ""
    if "language" in traits:  # A program cannot be reviewed as one line of JSON.
        program = f"\n{args.pop(next(iter(router.schemas[call.tool]['properties'])), '')}"
    return f"{call.tool} {json.dumps(args, ensure_ascii=False, indent=2)}{program}"


async def _approval(run: Run, call: Call, shown: str, wanted: Call) -> Answered:
    """`wanted` is the call itself, or one that its child run is about to make."""
    step = run.state.step_count
    run.record(Asked(step=step, call_id=call.id, about="approval", text=shown))
    try:
        if run.person is None:
            raise EOFError
        with run.journal.clock.paused():
            verdict = await run.person.approve(wanted, shown)
    except EOFError:
        raise _waiting(run, f"{wanted.tool} needs approval.", "--approve or --deny") from None
    answer = Answered(
        step=step,
        call_id=call.id,
        about="approval",
        approved=verdict.approved,
        always=verdict.always and wanted is call,
        text=verdict.reason,
    )
    run.record(answer)
    return replace(answer, always=verdict.always)


async def relayed(run: Run, call: Call, inner: Call, asked: Asked) -> Answered:
    """The user's answer to what the child run of `call` has `asked` about its own `inner` call."""
    answers = run.state.current.answers
    if given := [one for one in answers if one.call_id == call.id and one.time > asked.time]:
        answer = given[-1]
    elif asked.about == "approval":
        answer = await _approval(run, call, asked.text, inner)
    elif asked.doubts:
        answer = await _choice(run, replace(asked, step=run.state.step_count, call_id=call.id))
    else:
        text = await answer_to(run, call, asked.text)
        answer = Answered(call_id=call.id, about="question", question=asked.text, text=text)
    return replace(answer, step=asked.step, call_id=asked.call_id)


async def answer_to(run: Run, call: Call, question: str) -> str:
    step = run.state.current
    for given in step.answers:
        if given.call_id == call.id and given.question in (question, run.journal.public(question)):
            return given.text
    asked = Asked(step=step.number, call_id=call.id, about="question", text=question)
    need = f"The model asks: {one_line(question, 500)}"
    text = await _put_to_person(run, asked, need, "--answer TEXT")
    run.record(
        Answered(step=step.number, call_id=call.id, about="question", question=question, text=text)
    )
    return text


async def _put_to_person(run: Run, asked: Asked, need: str, flags: str) -> str:
    """With nobody there the run ends, and says what it `need`s and which `flags` give that."""
    try:
        async with run.journal.clock.one_at_a_time:
            run.record(asked)
            if run.person is None:
                raise EOFError
            with run.journal.clock.paused():
                return await run.person.answer(asked.text)
    except EOFError:
        raise _waiting(run, need, flags) from None


def _waiting(run: Run, need: str, flags: str) -> Stop:
    command = f"runner resume {name_to_type(run.journal.folder)}"
    gap = "" if need.endswith("\n") else " "
    return Stop("waiting", f"{need}{gap}Go on with `{command}` and {flags}.")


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
    await _choice(run, asked)
    return True


async def _choice(run: Run, asked: Asked) -> Answered:
    answer = None
    while answer is None:
        typed = await _put_to_person(run, replace(asked), f"{asked.text}\n", "--answer N")
        answer = chosen(asked, typed)
    run.record(answer)
    return answer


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
