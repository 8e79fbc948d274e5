"""Go on with a run from its log."""

from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from runner.engine.conduct import conduct
from runner.engine.delivery import usable_out
from runner.engine.equipment import announce_reach, configuration, model_for, open_toolkit
from runner.engine.journal import Journal
from runner.engine.launch import Company, assemble
from runner.engine.options import Options, plan_to_continue
from runner.engine.places import open_workspace, sandbox_for
from runner.errors import SetupError
from runner.goal.record import from_record, unmasked
from runner.result import Result, result_of
from runner.steplog.events import Answered, Configured, Resumed, ToolSpec
from runner.steplog.folders import files_of, locked
from runner.steplog.reader import LogReader, read_log
from runner.steplog.state import RunState


@dataclass(frozen=True)
class Response:
    """A person's reply to what a waiting run asked."""

    approve: bool = False
    deny: bool = False
    answer: str | None = None
    """The answer to a question, or the reason for a denial."""


async def resume(
    folder: Path, options: Options, company: Company | None = None, response: Response | None = None
) -> Result:
    """A run that is already done is reported as it ended, and no model is called."""
    company = company or Company()
    with locked(folder):
        past = read_log(folder)
        state = past.state
        if state.ended and state.accepted and not (options.out or state.out):
            result = result_of(folder, state)
            if result.ok:
                company.watcher.notice(f"Run {folder.name} is already done.")
                company.watcher.ended(result)
                return result
        answers = _answers(state, response or Response())
        async with AsyncExitStack() as stack:
            return await _continue(past, options, company, answers, stack)


async def _continue(
    past: LogReader,
    options: Options,
    company: Company,
    answers: list[Answered],
    stack: AsyncExitStack,
) -> Result:
    state, folder = past.state, past.path.parent
    own = Path(state.started.workspace) if state.started.workspace else None
    if options.workspace and options.workspace.resolve() != files_of(folder, state):
        raise SetupError(
            f"--workspace: this run works in {files_of(folder, state)}. Leave the flag out."
        )
    if not options.mcp_config and state.started.mcp_config:
        options = replace(options, mcp_config=Path(state.started.mcp_config))
    goal = unmasked(from_record(state.started.goal))
    plan = plan_to_continue(state, folder.parent, options)
    out = usable_out(options.out) or state.out
    sandbox = sandbox_for(goal, unsafe=options.unsafe_no_sandbox, has_own_tools=bool(options.tools))
    announce_reach(goal, company.watcher)
    workspace = open_workspace(goal, folder, own, sandbox)
    toolkit = await stack.enter_async_context(open_toolkit(goal, workspace, options))
    _require_python_tools(state, toolkit.router.specs)
    model = await stack.enter_async_context(model_for(plan, company.model, company.watcher))

    journal = stack.enter_context(closing(Journal(folder, workspace, company.watcher, past)))
    run = assemble(goal, options, plan, company.person, toolkit, model, journal)
    step, was_cut_off = state.step_count, state.ended is None and bool(state.current.began)
    journal.record(Resumed(step=step, limits=plan.limits.model_dump(), out=out))
    configured = configuration(goal, plan, model, toolkit.router.specs, sandbox)
    if not _same(journal.public(configured), state.config):
        journal.record(replace(configured, step=step))
    journal.snapshot("start" if not state.snapshots else "call" if was_cut_off else "outside")
    for answer in answers:
        journal.record(answer)
    return await conduct(run)


def _same(new: Configured, old: Configured) -> bool:
    return replace(new, step=old.step, time=old.time, elapsed=old.elapsed) == old


def _require_python_tools(state: RunState, now: list[ToolSpec]) -> None:
    before = {spec.name for spec in state.config.tools if spec.origin == "python"}
    if missing := sorted(before - {spec.name for spec in now if spec.origin == "python"}):
        raise SetupError(
            f"This run had tools that are missing now: {', '.join(missing)}. Put them back in "
            "their tool file or, in Python, pass them to resume(run, tools=[...])."
        )


def _answers(state: RunState, response: Response) -> list[Answered]:
    if response == Response():
        return []
    if response.approve and response.deny:
        raise SetupError("--approve and --deny contradict each other. Give one.")
    asked = next(iter(state.current.asked.values()), None)
    if asked is None:
        raise SetupError(
            "This run is waiting for nothing. Leave out --approve, --deny and --answer."
        )
    answer = Answered(
        step=asked.step, call_id=asked.call_id, about=asked.about, text=response.answer or ""
    )
    if asked.about == "approval":
        if not (response.approve or response.deny):
            raise SetupError("This run is waiting for an approval. Give --approve or --deny.")
        return [replace(answer, approved=response.approve)]
    if response.answer is None:
        raise SetupError(f"This run is waiting for an answer. Give --answer TEXT to: {asked.text}")
    return [replace(answer, question=asked.text)]
