"""Follow a run up with a further request: a fork that has a goal of its own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from runner.checks.running import baseline
from runner.engine.frontend import Caller
from runner.engine.options import Options
from runner.engine.setup import default_tools_and
from runner.errors import SetupError
from runner.goal.model import Goal, provenance_of
from runner.goal.record import from_record, to_record
from runner.history.forking import fork
from runner.result import Result
from runner.sandbox.snapshots import SnapshotStore
from runner.sandbox.workspace import Workspace
from runner.steplog import timeline
from runner.steplog.events import FollowedUp
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_log


async def follow_up(
    parent: Path,
    text: str,
    options: Options,
    caller: Caller | None = None,
    *,
    checks: Sequence[Any] = (),
    tools: Sequence[str] = (),
) -> Result:
    """A new run with the parent's files and conversation, judged by these `checks` alone."""
    if not text.strip():
        raise SetupError('Say what is wanted next, as in: runner continue "now only for March".')
    past = read_log(parent)
    state = past.state
    timeline.require_step(past, state.step_count, "continue")
    if state.current.open_calls:
        raise SetupError(
            f"Run {parent.name} is in the middle of a step. Let it end first, with `runner resume`."
        )
    # Made as a goal of its own, so that its paths are from here and its faults are found.
    asked = Goal(goal="Follow up.", checks=list(checks), tools=list(tools))
    record = _record(dict(state.started.goal), text.strip(), asked, options)
    digests = {}
    if asked.checks:
        with TemporaryDirectory(prefix="runner-continue-") as scratch:
            files = Workspace(Path(scratch))
            last = timeline.files_after(past.events, state.step_count)
            SnapshotStore(parent / SNAPSHOTS).restore(last, into=files)
            digests = baseline(asked, files)
    options = replace(
        options,
        runs_dir=options.runs_dir or parent.parent,
        checks=list(provenance_of(asked).functions.values()),
    )
    request = FollowedUp(text=f"A new request: {text.strip()}", goal=record, baseline=digests)
    return await fork(parent, options, caller, then=[request])


def _record(record: dict[str, Any], text: str, asked: Goal, options: Options) -> dict[str, Any]:
    """The goal's text has every request so far, since a cross-check or a repair starts anew."""
    earlier = from_record(record)
    checks = to_record(asked)["checks"]
    for check, written in zip(asked.checks, checks, strict=True):
        if check.python_file:
            function = written["python"].rpartition(":")[2]
            written["python"] = f"{asked.folder / check.python_file}:{function}"
        if check.inputs:
            written["inputs"] = [str(asked.folder / name) for name in check.inputs]
    record = {key: record[key] for key in record if key not in ("recipe", "prompt", "outputs")}
    record |= {"goal": f"{earlier.goal.strip()}\n\nThen: {text}".strip(), "checks": checks}
    if asked.tools:
        offered = default_tools_and([], options) if earlier.tools is None else earlier.tools
        record["tools"] = list(dict.fromkeys([*offered, *asked.tools]))
    if options.cross_check is not None or options.cross_check_model:
        record["cross_check"] = options.cross_check is not False
    return record
