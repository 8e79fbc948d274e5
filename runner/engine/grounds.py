"""What a result must rest on where no check looks at it: computed figures, and work that was done.

Nothing here reads the request's language.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from runner.checks.agreement import Work, ungrounded
from runner.engine.run import Run, Stop
from runner.engine.side_questions import consult
from runner.errors import ToolError
from runner.files.tree import summarize
from runner.formats.textfile import TextFile
from runner.steplog.events import CHANGED_A_FILE, Call, CallFinished, CheckResult, ToolSpec
from runner.steplog.state import RunState
from runner.threads import in_thread
from runner.wording import clip

_REPORTS = (".md", ".txt", ".rst", ".csv", ".tsv", ".html", ".docx", ".pptx", ".pdf")
_MARKUP = re.compile(r"(?is)<(style|script)\b.*?</\1>|<[a-z/!][^>]*>|&#?\w+;")
_FILE_NAME = re.compile(
    r"(?ai)(?<![\w./:@*{}-])[\w/-]{1,200}\.(?:[ct]sv|xlsx|jsonl?|txt|md|html|docx|pptx|pdf|png|svg)\b"
)
_WORD = re.compile(r"\d+|[\u3040-\u9fff]{2}|[^\W\d_]{4,}")
_QUESTION = (
    "Someone made this request:\n\n{request}\n\n"
    "Does it ask for files to be made or changed (files), or only for an answer (answer)?"
)
NOTHING_DONE = "The request asks for a file to be made or changed, and none was."


def objections(run: Run, answer: str) -> list[CheckResult]:
    """Why a `finish` that has passed the goal's checks goes back to the model all the same."""
    state, idle, problems = run.state, [], []
    if _is_idle(run) and state.started.wants == "files":
        problem = f"{NOTHING_DONE} Do the work, or call give_up and say why."
        idle.append(CheckResult("answer", CHANGED_A_FILE, False, problem))
    elif _is_idle(run) and not state.started.wants and (name := _missing_file(run)):
        # The request may only ask about that file, so this is brought up once.
        problem = f"{name} does not exist, and no file has changed. If it is wanted, make it."
        said = (r.problem for step in state.steps for one in step.checks for r in one.results)
        problems += [problem] * (problem not in said)
    if run.goal.cross_check is not False:
        work = Work(run.workspace, summarize(run.journal.own_changes()), answer)
        problems += [
            f"{place} has figures that no result has shown: {', '.join(figures[:5])}. Compute "
            "them with a program and use what it gives, or leave them out."
            for place, figures in typed_figures(state, work)
        ]
    return idle + [CheckResult("answer", "has a ground", False, problem) for problem in problems]


def typed_figures(state: RunState, work: Work) -> list[tuple[str, list[str]]]:
    """The figures of the model's own making, in its answer and in the reports that it typed."""
    if not (_has_inputs(state) and any(spec.language for spec in state.config.tools)):
        return []
    known, written = sources(state), _typed(state)
    lines = [len(text.strip().splitlines()) for text in written.values()]
    changed = list(map(len, vars(work.changes).values()))
    # An answer may say how many files were changed, and how many rows were typed.
    counts = map(str, [*changed, sum(changed), len(written), *lines, *(n - 1 for n in lines)])
    found = [("The answer", ungrounded(work.answer, [*known, *counts]))]
    for path, typed in written.items():
        if PurePosixPath(path).suffix.lower() in _REPORTS and ungrounded(typed, known):
            with suppress(ToolError):
                still_there = ungrounded(
                    _MARKUP.sub(" ", "".join(TextFile(work.files, path).blocks())), known
                )
                found.append((path, [one for one in still_there if one in typed]))
    return [(place, figures) for place, figures in found if figures]


def sources(state: RunState) -> list[str]:
    """All that the model was told or shown, but for echoes of what it typed itself."""
    told = [state.started.prompt, state.config.system]
    for step in state.steps:
        told += [note.text for note in step.notes if note.about == "hint"]
        told += [answer.text for answer in step.answers]
    return [*told, *_results(state)]


def _results(state: RunState) -> Iterator[str]:
    typed: set[str] = set()
    for call, spec, result in _calls(state):
        if _types(spec):
            typed.add(_path_of(call))
        elif not (spec.scope == "files" and any(path in str(call.args) for path in typed if path)):
            yield result.output
            match result.structured:
                case {"rows": [*rows]} if spec.language:  # The model is shown only the first.
                    yield from ("\n".join(map(str, row)) for row in rows)
            if effects := state.steps[result.step].effects.get(call.id):
                yield effects.text


def _calls(state: RunState, first: int = 0) -> Iterator[tuple[Call, ToolSpec, CallFinished]]:
    """Those that worked."""
    for step in state.steps[first:]:
        for call in step.calls:
            spec, result = state.spec(call.tool), step.results.get(call.id)
            if spec and result and result.ok and spec.origin != "runner":
                yield call, spec, result


def _types(spec: ToolSpec) -> bool:
    """The tool puts its arguments into a file."""
    return spec.scope == "files" and not (spec.read_only or spec.bulk)


def _path_of(call: Call) -> str:
    return str(call.args.get("path") or "")


def _typed(state: RunState) -> dict[str, str]:
    texts: dict[str, str] = {}
    for call, spec, _ in _calls(state, state.asked_at + 1):
        if _types(spec) and (path := _path_of(call)):
            given = (str(value) for name, value in call.args.items() if name != "path")
            texts[path] = "\n".join([texts.get(path, ""), *given])
    return texts


def _has_inputs(state: RunState) -> bool:
    return bool(state.snapshots[0].changed)


def _is_idle(run: Run) -> bool:
    """Nothing was done for the latest request. To write a file again as it was is something."""
    state = run.state
    first = max(state.asked_at, state.restart.step if state.restart else 0) + 1
    for call, spec, result in _calls(state, first):
        saved = isinstance(result.structured, dict) and result.structured.get("target")
        acts_outside = not spec.language and state.reaches_outside(call.tool)
        if acts_outside or _types(spec) or (saved and not spec.opens_with):
            return False
    changed = any(shot.cause == "call" and shot.step >= first for shot in state.snapshots)
    return not (changed and run.journal.own_changes())


def _missing_file(run: Run) -> str | None:
    """A file that the request names, and that is in no folder and in nothing that was read."""
    names = [n for n in _FILE_NAME.findall(run.state.request) if not run.workspace.exists(n)]
    if not names:
        return None
    paths = islice(run.journal.store.present, 100_000)
    seen = "\n".join([*paths, run.state.started.profile.text, *_results(run.state)]).casefold()
    return next((name for name in names if name.casefold() not in seen), None)


async def is_left_undone(run: Run) -> bool:
    """Whether files were wanted and none has changed. Where that is unknown, ask the model."""
    state = run.state
    assert state.checked
    if state.started.wants or not _is_idle(run):
        return False
    answer, missing = state.checked.answer, _missing_file(run)
    is_in_doubt = run.goal.cross_check is not False and _has_inputs(state)
    if not missing and (not is_in_doubt or _is_a_bare_result(state, answer)):
        return False
    finish = next(call for call in state.current.calls if call.id == state.checked.call_id)
    question = _QUESTION.format(request=clip(state.request, 4000))
    with suppress(Stop, ToolError):
        return bool(
            await consult(run, finish, [question], ["files", "answer"], by="judge") == ["files"]
        )
    return bool(missing) or not await in_thread(lambda: _draws_on_the_inputs(run, answer))


def _is_a_bare_result(state: RunState, answer: str) -> bool:
    bare = rf"(?<!\w){re.escape(answer.strip().removesuffix('.'))}(?!\w)"
    return any(map(str.isalnum, answer)) and any(
        spec.language and re.search(bare, result.output) and not re.search(bare, str(call.args))
        for call, spec, result in _calls(state, state.asked_at + 1)
    )


def _draws_on_the_inputs(run: Run, answer: str) -> bool:
    """It has a word or figure from the data which the request did not supply."""

    def words(*texts: str) -> set[str]:
        return set(_WORD.findall("\n".join(texts).casefold()))

    state = run.state
    data: list[str] = []
    for path in state.snapshots[0].changed:
        with suppress(ToolError):
            data += islice(TextFile(run.workspace, path).blocks(), 1)
    return bool(words(answer) & words(*data, *_results(state)) - words(state.request))
