"""Each event of a run, put into words as one row of the report's timeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, groupby

from runner.errors import SetupError
from runner.files.changes import FileChanges, summarize
from runner.files.snapshots import SnapshotStore
from runner.formats.effects import TablePreview
from runner.goal.record import mask_url
from runner.history.diffs import FileDiff, file_diffs
from runner.models.interface import Usage
from runner.steplog import events as ev
from runner.steplog.events import CheckResult
from runner.views.lines import as_text, asks_in_brief, program_argument
from runner.views.outcome import NAMED_IN_LOG
from runner.views.terminal import duration
from runner.wording import clip, counted

STATUSES = {
    "verified": ("good", "The model finished, and every check passed."),
    "finished": ("good", "The model finished. The goal has no checks to prove its work."),
    "failed": ("bad", "The checks kept failing."),
    "gave_up": ("bad", "The model said that it cannot be done."),
    "disputed": ("bad", "Independent solutions did not agree."),
    "stalled": ("bad", "The model made no progress."),
    "unparsable": ("bad", "The model's replies could not be used."),
    "model_error": ("bad", "The provider failed for good."),
    "limit": ("warn", "A budget ran out."),
    "waiting": ("warn", "The run needs an approval or an answer."),
    "interrupted": ("warn", "The run was stopped."),
    "running": ("info", "The run was still going when this report was written."),
    "dead": ("bad", "The run's process is gone, and it logged no end."),
}
"""The tone of each, and what to say when the log gives no reason."""

_NOTES = {
    "stall": "Warned the model that it is repeating itself",
    "hint": "Gave the model a hint",
    "outside": "Told the model that its files had changed",
    "undo": "Told the model about the undo",
}
_SNAPSHOT_CAUSES = {
    "call": ("Files", ""),
    "restart": ("Restart", "Files put back for a fresh attempt"),
    "outside": ("Files", "Files changed outside the run"),
    "undo": ("Undo", "Files put back by undo"),
}

_MOST_FILES = 50
_LONGEST_DIFF = 100_000
_LINE_KINDS = {"+": "added", "-": "removed", " ": "same"}


@dataclass(frozen=True)
class FileChange:
    path: str
    change: str = "changed"
    text: str = ""
    added: int = 0
    removed: int = 0


@dataclass(frozen=True)
class Changes:
    files: list[FileChange] = field(default_factory=list)
    moved: list[list[str]] = field(default_factory=list)
    others: list[FileChange] = field(default_factory=list)
    """The files past the most that get a diff."""
    problem: str = ""
    """Why there are no diffs."""


@dataclass(frozen=True)
class Block:
    text: str
    label: str = ""
    is_folded: bool = False
    language: str | None = None


@dataclass
class Row:
    stage: str
    title: str = ""
    tone: str = "plain"
    """`bad` is what the filter for errors keeps."""
    flag: str = ""
    """A word or two for the step's heading."""
    figures: str = ""
    prose: str = ""
    tags: Sequence[str] = ()
    blocks: list[Block] = field(default_factory=list)
    tool: str = ""
    arguments: dict[str, str] = field(default_factory=dict)
    is_irreversible: bool = False
    checks: Sequence[CheckResult] = ()
    changes: Changes | None = None
    program: Block | None = None
    tables: Sequence[TablePreview] = ()
    asks: list[tuple[str, str]] = field(default_factory=list)
    """Questions to the model, each with its answer."""

    def texts(self) -> Iterator[str]:
        yield self.prose
        yield from self.arguments.values()
        yield from (text for pair in self.asks for text in pair)
        yield self.program.text if self.program else ""
        yield from (block.text for block in self.blocks)
        yield from (file.text for file in (self.changes.files if self.changes else ()))


def cost_text(usage: Usage) -> str:
    return "" if usage.cost is None else f"{'~' * usage.cost_estimated}${usage.cost:,.4f}"


def settings_of(config: ev.Configured) -> dict[str, str]:
    price = " and ".join(f"${dollars:g}" for dollars in config.price or ())
    return {
        "Model": config.model,
        "Server": mask_url(config.base_url or ""),
        "Protocol": config.protocol,
        "Sampling": ", ".join(f"{name} {value}" for name, value in config.sampling.items()),
        "Window": counted(config.window, "token") if config.window else "",
        "Price": price and f"{price} for a million tokens in and out",
        "Sandbox": config.sandbox or "",
        "Tools": ", ".join(tool.name for tool in config.tools),
    }


def reply_row(reply: ev.Replied, outcome: ev.Decided | None) -> Row:
    """The raw reply is folded only when a clean parse shows all that it said."""
    if reply.by_recipe:
        return Row(
            "Recipe", "A stored step; no model was called", prose=outcome.thought if outcome else ""
        )
    usage, tilde = reply.usage, "~" * reply.usage.tokens_estimated
    cached = f" ({usage.cached_tokens:,} cached)" * bool(usage.cached_tokens)
    tokens = f"{tilde}{usage.prompt_tokens:,} in{cached}, {tilde}{usage.completion_tokens:,} out"
    figures = " · ".join(filter(None, [tokens, cost_text(usage), duration(reply.seconds)]))
    row = Row("Model", figures=figures, prose=outcome.thought if outcome else "")
    if reply.finish_reason not in (None, "stop", "tool_calls"):
        was_cut = reply.finish_reason == "length"
        row.tags = ["cut off at the token limit" if was_cut else f"stopped: {reply.finish_reason}"]
    for key in ("reasoning_content", "reasoning", "refusal"):
        if said := reply.message.get(key):
            label = key.partition("_")[0].title()
            row.blocks.append(Block(as_text(said), label, is_folded=key != "refusal"))
    is_plain = bool(outcome and outcome.thought and not outcome.repairs)
    row.blocks.append(Block(reply.raw, "Raw reply", is_folded=is_plain))
    return row


def call_row(
    call: ev.Call,
    spec: ev.ToolSpec | None,
    result: ev.CallFinished | None,
    *,
    is_irreversible: bool,
) -> Row:
    arguments = {name: as_text(value) for name, value in call.args.items()}
    row = Row("Tool", tool=call.tool, arguments=arguments, is_irreversible=is_irreversible)
    if spec and (name := program_argument(call, spec)):
        row.program = Block(arguments.pop(name), language=spec.language)
    if result and (took := result.seconds):
        row.figures = duration(took) if took >= 1 else f"{took * 1000:.0f} ms"
    if is_irreversible:
        row.tone, row.flag = "warn", "not reversible"
    return row


def asks_row(asks: Sequence[ev.Consulted]) -> Row:
    pairs = [(ask.question, ask.problem or as_text(ask.answer)) for ask in asks]
    tone = "bad" if any(ask.problem for ask in asks) else "plain"
    return Row("Asks", asks_in_brief(asks), tone, counted(len(asks), "ask"), asks=pairs)


def open_call_row(status: str, *, began: bool, is_asking: bool) -> Row:
    if is_asking:
        return Row("Result", "None yet: waiting for a person", "warn", "waiting")
    if status == "running":
        return Row("Result", "None yet", "info", "running")
    if began:
        return Row("Result", "Outcome unknown: the run stopped in this call", "bad", "unknown")
    return Row("Result", "None: the run stopped before this call", "warn", "not run")


def snapshot_row(event: ev.SnapshotTaken, changes: Changes) -> Row:
    if event.cause == "start":
        names = ", ".join(event.changed) + ", …" * (len(event.changed) >= NAMED_IN_LOG)
        row = Row("Start", prose=f"Files: {names}" if names else "No files")
    else:
        stage, title = _SNAPSHOT_CAUSES[event.cause]
        row = Row(stage, title, "warn" if title else "plain", changes=changes)
    if event.skipped:
        label = "Left out of the snapshot, so undo cannot restore these"
        row.blocks.append(Block("\n".join(event.skipped), label))
    return row


def reconfigured_row(old: ev.Configured, new: ev.Configured) -> Row:
    before = settings_of(old)
    changed = {name: value for name, value in settings_of(new).items() if value != before[name]}
    row = Row("Set-up", "Changed from here on", "info", arguments=changed)
    if new.system != old.system:
        row.blocks.append(Block(new.system, "New system prompt", is_folded=True))
    return row


def row_of(event: ev.Event) -> Row | None:
    """For an event that can be told with no knowledge of the others."""
    return _about_the_model(event) or _about_a_call(event) or _about_the_run(event)


def _about_the_model(event: ev.Event) -> Row | None:
    match event:
        case ev.ProviderFault():
            wait = f"waited {duration(event.wait_seconds)}" * bool(event.wait_seconds)
            return Row(
                "Provider", "The request failed", "bad", "provider fault", wait, event.message
            )
        case ev.ReplyRefused():
            title = "Refused the reply; nothing was run"
            return Row("Router", title, "bad", "reply refused", prose=event.problem)
        case ev.Decided():
            tools = ", ".join(call.tool for call in event.calls)
            if repairs := list(dict.fromkeys(event.repairs)):
                title = f"Repaired the reply, and routed it to {tools}"
                return Row("Router", title, "warn", "repaired", tags=repairs)
            return Row("Router", f"Routed to {tools}")
    return None


def _about_a_call(event: ev.Event) -> Row | None:
    match event:
        case ev.Asked():
            title = "Asked for approval" if event.about == "approval" else "Asked a question"
            return Row("Person", title, "info", blocks=[Block(event.text)])
        case ev.Answered(about="question"):
            return Row("Person", "Answered", "info", "answered", prose=event.text)
        case ev.Answered(approved=True):
            title = "Approved" + ", for every later call of this tool too" * event.always
            return Row("Person", title, "info", "approved", prose=event.text)
        case ev.Answered():
            return Row("Person", "Denied", "warn", "denied", prose=event.text)
        case ev.CallFinished():
            return _result_row(event)
        case ev.Observed(warnings=[_, *_]):
            warnings = "\n".join(event.warnings)
            return Row("Effects", "Warning", "warn", "warning", prose=warnings, tables=event.tables)
        case ev.Observed(tables=[_, *_]):
            return Row("Effects", tables=event.tables)
        case ev.Checked():
            return _checks_row(event)
    return None


def _result_row(event: ev.CallFinished) -> Row:
    row = Row("Result", blocks=[Block(event.output)])
    if event.unknown:
        row.title, row.tone, row.flag = "Outcome unknown", "bad", "unknown"
    elif not event.ok:
        row.title, row.tone, row.flag = "Error", "bad", "error"
    if event.structured is not None and as_text(event.structured) != event.output:
        row.blocks.append(Block(as_text(event.structured, indent=2), "As data", is_folded=True))
    return row


def _checks_row(event: ev.Checked) -> Row:
    if not event.results:
        return Row("Checks", "The goal has none, so the answer stands")
    passed = sum(result.passed for result in event.results)
    row = Row("Checks", f"{passed} of {len(event.results)} passed", checks=event.results)
    row.tone, row.flag = ("good", "checks passed") if event.passed else ("bad", "checks failed")
    if event.feedback:
        row.blocks.append(Block(event.feedback, "What the model was told", is_folded=True))
    return row


def _about_the_run(event: ev.Event) -> Row | None:
    match event:
        case ev.ServerConnected():
            offers = {"tools": event.tools, "resources": event.resources, "prompts": event.prompts}
            found = {kind: ", ".join(names) for kind, names in offers.items() if names}
            title = f"Connected to {event.server} over {event.transport}"
            return Row("MCP", title, "info", arguments=found)
        case ev.AlreadyMet():
            return Row("Checks", "They pass already, before the first step", "warn")
        case ev.CrossChecked():
            tone = {"agreed": "good", "disputed": "bad"}.get(event.verdict, "warn")
            return Row("Compare", f"Cross-check: {event.verdict}", tone, prose=event.detail)
        case ev.RecipeFailed():
            told = [Block(event.prompt, "The user prompt from here on", is_folded=True)]
            title = "The recipe failed, and its changes were undone"
            return Row("Recipe", title, "bad", "recipe failed", prose=event.reason, blocks=told)
        case ev.FollowedUp():
            return Row("Request", "A follow-up", "info", prose=event.text)
        case ev.Resumed():
            return Row("Run", "Resumed", "info", "resumed")
        case ev.Forked():
            copied = "All before this was copied from another run, and is not in the totals."
            return Row("Fork", "Forked here", "info", prose=copied)
        case ev.Noted():
            tone = "bad" if event.about == "stall" else "info"
            return Row("Note", _NOTES[event.about], tone, event.about, prose=event.text)
        case ev.Compacted():
            title = f"Full: steps before {event.first_kept} left the prompt"
            if event.text_chars:
                title += f", and long texts were cut to {event.text_chars:,} characters"
            summary = [Block(event.summary, "What stands in for them", is_folded=True)]
            size, blocks = counted(event.window, "token"), summary if event.summary else []
            return Row("Window", title, "info", "compacted", size, blocks=blocks)
        case ev.Restarted():
            told = [Block(event.text, "What the model was told", is_folded=True)]
            title, blocks = "The model starts afresh", told if event.text else []
            return Row("Restart", title, "bad", "restart", prose=event.reason, blocks=blocks)
        case ev.RunEnded():
            title = f"Ended: {event.status.replace('_', ' ')}"
            return Row("Run", title, STATUSES[event.status][0], prose=event.reason)
    return None


def changes_between(
    store: SnapshotStore, before: str, after: str, named: Sequence[str] = ()
) -> Changes:
    """Where the snapshots are gone or damaged, the paths that the log `named` stand in."""
    if before == after:
        return Changes()
    try:
        summary = summarize(store.changes(before, after))
        # To read thousands of files that have only moved would be slow, and show nothing.
        only_moves = summary.moved and summary == FileChanges(moved=summary.moved)
        diffs = [] if only_moves else file_diffs(store, before, after)
    except (SetupError, OSError):
        problem = "The snapshots are missing or damaged, so there is no diff."
        return Changes([FileChange(path) for path in named], problem=problem)
    moved = {path for pair in summary.moved for path in pair}
    diffs = [diff for diff in diffs if diff.path not in moved]
    others = [FileChange(diff.path, diff.change) for diff in diffs[_MOST_FILES:]]
    others.sort(key=lambda file: file.change == "added")
    return Changes([_change(diff) for diff in diffs[:_MOST_FILES]], summary.moved, others)


def diff_runs(text: str) -> Iterator[tuple[str, str]]:
    """Neighbouring lines of one kind, joined, so that a long diff needs few elements."""
    lines = text.removesuffix("\n").split("\n")
    for kind, run in groupby(lines, key=lambda line: _LINE_KINDS.get(line[:1], "remark")):
        yield kind, "\n".join(run) + "\n"


def _change(diff: FileDiff) -> FileChange:
    lines = diff.text.split("\n")
    # The heading has the path, which each remark and the two header lines would only repeat.
    remarks = [line.replace(f" {diff.path}:", "", 1) for line in lines if line.startswith("# ")]
    hunks = list(dropwhile(lambda line: not line.startswith("@@"), lines))
    marks = [line[:1] for line in hunks]
    text = clip("\n".join(remarks + hunks), _LONGEST_DIFF)
    return FileChange(diff.path, diff.change, text, marks.count("+"), marks.count("-"))
