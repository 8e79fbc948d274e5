"""Each event of a run, put into words once. The terminal and the report both show these rows."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from runner.files.tree import FileChanges
from runner.formats.effects import TablePreview
from runner.formats.tables.notes import cause
from runner.goal.loader import mask_url
from runner.history.diffs import FileDiff
from runner.models.interface import Usage
from runner.steplog import events as ev
from runner.steplog.events import CheckResult
from runner.views.terminal import Tone, cost_text, duration, status_tone, tokens_text, usage_text
from runner.wording import counted, one_line

Detail = Literal["brief", "live", "normal", "full"]
"""`brief` gives one line for each thing, and nothing that is for the goal's owner alone."""

NAMED_IN_LOG = 50
"""The most paths that one event lists."""
_TALLIED_ANSWERS = 6
_NOTES = {
    "stall": "Warned the model that it is repeating itself",
    "hint": "Gave the model a hint",
    "outside": "Told the model that its files had changed",
    "undo": "Told the model about the undo",
}
_VOTES = {
    "agreed": "{votes} samples agree, so the run takes sample {chosen}",
    "checked": "Sample {chosen} passes the checks on its values",
    "disputed": "No result has a clear majority. The first choice is sample {chosen}",
    "doubt": "The samples cannot go on until it is known how to read a table",
    "undecided": "No one program does the chore",
}
_VERDICT_TONES: dict[str, Tone] = {"agreed": "good", "disputed": "bad"}


@dataclass(frozen=True)
class Block:
    """Text that keeps its layout."""

    text: str
    label: str = ""
    is_folded: bool = False
    language: str | None = None
    is_printout: bool = False


@dataclass(frozen=True)
class Diffs:
    files: Sequence[FileDiff] = ()
    moved: Sequence[list[str]] = ()
    others: Sequence[FileDiff] = ()
    """The files past the most whose diff is shown."""
    problem: str = ""
    """Why there are no diffs."""


@dataclass
class Row:
    stage: str
    """Its place on the report's rail; empty for what the report shows outside the timeline."""
    label: str
    """The word at the terminal's margin, and the report's badge; empty for neither."""
    title: str = ""
    """Empty where the label says it all."""
    tone: Tone = "plain"
    prose: str = ""
    is_whole: bool = False
    """The user may have to act on it, so the terminal does not shorten it."""
    shown_from: Detail = "brief"
    figures: str = ""
    tags: Sequence[str] = ()
    facts: dict[str, str] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    call_id: str | None = None
    call: ev.Call | None = None
    program: Block | None = None
    checks: Sequence[CheckResult] = ()
    snapshot: ev.SnapshotTaken | None = None
    diffs: Diffs | None = None
    """What the snapshot changed. Only the report reads the files for that."""
    changes: FileChanges | None = None
    tables: Sequence[TablePreview] = ()
    asks: Sequence[tuple[str, str]] = ()
    """Questions to the model, each with its answer."""


class RowWriter:
    """Takes the events in order. It may join a resumed run midway."""

    def __init__(self) -> None:
        self.asks: dict[str, list[ev.Consulted]] = defaultdict(list)
        """By call, the questions to the model that have yet to be summed up."""
        self._config: ev.Configured | None = None
        self._reply: ev.Replied | None = None
        self._sample: ev.Sampled | None = None
        self._calls: dict[str, ev.Call] = {}
        self._attempt = 1
        self._logs_effects = True
        self._last_spec: ev.ToolSpec | None = None

    def rows(self, event: ev.Event) -> Iterator[Row]:
        if isinstance(event, ev.CallFinished | ev.Checked) and event.call_id in self.asks:
            yield _asks_row(self.asks.pop(event.call_id))
        elif isinstance(event, ev.RunEnded):
            yield from self.open_asks()
        yield from self._about_the_set_up(event)
        yield from self._about_the_model(event)
        yield from self._about_the_vote(event)
        yield from self._about_a_call(event)
        yield from self._about_the_run(event)

    def open_asks(self) -> Iterator[Row]:
        """Sums up the questions of calls that were cut off."""
        yield from map(_asks_row, self.asks.values())
        self.asks.clear()

    def _spec(self, call: ev.Call | None) -> ev.ToolSpec | None:
        specs = self._config.tools if self._config else []
        return next((spec for spec in specs if call and spec.name == call.tool), None)

    def _about_the_set_up(self, event: ev.Event) -> Iterator[Row]:
        match event:
            case ev.RunStarted():
                self._logs_effects = event.format > 1
                named = event.run_id if event.is_typed else f"{event.name} ({event.run_id})"
                yield Row("", "run", named, "info")
                if event.forked_from:
                    yield Row("", "fork of", f"{event.forked_from}, at step {event.forked_at}")
                yield Row("", "goal", prose=task_of(event))
                yield Row("", "prompt", blocks=[Block(event.prompt)], shown_from="full")
            case ev.Configured():
                model = f"{event.model}, {event.protocol} protocol"
                if event.model == ev.NO_MODEL:
                    model = "none: running the recipe"
                sandbox = f", sandbox: {event.sandbox}" if event.sandbox else ""
                yield Row("", "model", model + sandbox)
                yield Row("", "tools", settings_of(event)["Tools"], shown_from="normal")
                yield Row("", "system", blocks=[Block(event.system)], shown_from="full")
                if self._config:
                    yield _reconfigured_row(self._config, event)
                self._config = event
            case ev.ServerConnected():
                offers = {"tool": event.tools, "resource": event.resources, "prompt": event.prompts}
                counts = ", ".join(counted(len(names), kind) for kind, names in offers.items())
                facts = {f"{kind}s": ", ".join(names) for kind, names in offers.items() if names}
                title = f"Connected to {event.server} over {event.transport}: {counts}"
                yield Row("MCP", "mcp", title, "info", facts=facts)

    def _about_the_model(self, event: ev.Event) -> Iterator[Row]:
        match event:
            case ev.ProviderFault():
                title = "The request failed"
                if event.wait_seconds:
                    title += f"; the next try is in {duration(event.wait_seconds)}"
                yield Row("Provider", "provider", title, "bad", event.message, is_whole=True)
            case ev.Replied():
                self._reply = event
            case ev.ReplyRefused():
                if self._reply:
                    yield reply_row(self._reply)
                yield Row("Router", "retry", "Refused the reply", "bad", event.problem)
            case ev.Decided():
                self._calls = {call.id: call for call in event.calls}
                if self._reply:
                    yield reply_row(self._reply, event)
                yield _routing_row(event)
                yield from map(self._call_row, event.calls)
            case ev.Noted():
                tone: Tone = "bad" if event.about == "stall" else "info"
                yield Row("Note", event.about, _NOTES[event.about], tone, event.text)
            case ev.Compacted():
                told = _folded(event.summary, "What stands in for them")
                yield Row("Window", "window", _compaction(event), "info", blocks=told)
            case ev.Restarted():
                self._attempt += 1
                title = f"Attempt {self._attempt}: the model starts afresh, with no history"
                told = [Block(event.text, "What the model was told")] if event.text else []
                yield Row("Restart", "restarted", title, "bad", event.reason, blocks=told)

    def _about_the_vote(self, event: ev.Event) -> Iterator[Row]:
        match event:
            case ev.Sorted():
                yield Row("Model", "kind", prose=event.word, shown_from="normal")
            case ev.Sampled():
                self._sample = event
            case ev.Tried():
                yield self._sample_row(event)
            case ev.Voted():
                title = _VOTES[event.verdict].format(chosen=event.chosen, votes=event.votes)
                yield Row("Vote", "vote", title, _VERDICT_TONES.get(event.verdict, "info"))

    def _sample_row(self, trial: ev.Tried) -> Row:
        gave = f"The same result as sample {trial.same_as}." if trial.same_as else trial.answer
        row = Row(
            "Vote", f"sample {trial.number}", prose=one_line(trial.problem or gave or "", 200)
        )
        row.tone = "plain" if trial.ok else "bad"
        if (sample := self._sample) and sample.number == trial.number:
            row.figures = f"{sample.route}, {duration(sample.seconds)}, {tokens_text(sample.usage)}"
            row.blocks = _folded(as_text(sample.message.get("content") or sample.message), "Reply")
        return row

    def _about_a_call(self, event: ev.Event) -> Iterator[Row]:
        match event:
            case ev.Asked():
                yield _question_row(event)
            case ev.Answered():
                yield _answer_row(event)
            case ev.Consulted():
                self.asks[event.call_id].append(event)
            case ev.Delegated():
                yield from _delegated_rows(event)
            case ev.CallFinished():
                call = self._calls.get(event.call_id)
                self._last_spec = self._spec(call)
                if call and call.tool == ev.GIVE_UP and event.ok:
                    # Its result is only for a model that takes the run up again.
                    yield Row("Result", "gave up", tone="bad", call_id=call.id, shown_from="full")
                else:
                    yield _result_row(event, self._last_spec)
            case ev.Observed():
                stage, changes = "Effects" if event.tables else "", event.changes
                yield Row(stage, "effects", changes=changes, tables=event.tables, shown_from="live")
                for text in event.warnings:
                    yield Row("Effects", "warning", tone="warn", prose=text)
            case ev.Checked():
                self._last_spec = None
                yield _checks_row(event)

    def _about_the_run(self, event: ev.Event) -> Iterator[Row]:
        match event:
            case ev.AlreadyMet():
                title = "The checks pass already, before the first step"
                yield Row("Checks", "caution", title, "warn")
            case ev.SnapshotTaken():
                yield self._snapshot_row(event)
                if event.skipped:
                    title = "Left out of the snapshot, so undo cannot restore these"
                    yield Row("Files", "not kept", title, "warn", ", ".join(event.skipped))
            case ev.CrossChecked():
                yield _cross_check_row(event)
            case ev.Accepted():
                title = f"Solution {event.solution} was accepted"
                yield Row("Compare", "accepted", title, "good", shown_from="normal")
            case ev.RecipeFailed():
                title = "The recipe failed, and its changes were undone"
                told = _folded(event.prompt, "The user prompt from here on")
                yield Row(
                    "Recipe", "recipe", title, "bad", event.reason, is_whole=True, blocks=told
                )
            case ev.FollowedUp():
                yield Row("Request", "follow-up", tone="info", prose=event.text)
            case ev.Resumed(is_follow_up=False):
                yield Row("Run", "resumed", tone="info", prose=f"At step {event.step}.")
            case ev.Forked():
                copied = "All before this was copied from another run, and is not in the totals."
                yield Row("Fork", "forked", "Forked here", "info", copied)
            case ev.RunEnded():
                title = f"Ended: {event.status.replace('_', ' ')}"
                yield Row("Run", "", title, status_tone(event.status), event.reason)

    def _call_row(self, call: ev.Call) -> Row:
        facts = {name: as_text(value) for name, value in call.args.items()}
        row, spec = Row("Tool", "call", facts=facts, call=call), self._spec(call)
        name = program_argument(call, spec)
        if self._config is None:  # A resumed run does not list its tools again.
            name = next((name for name, text in facts.items() if "\n" in text), None)
        if name is not None:
            row.program = Block(facts.pop(name), language=spec.language if spec else None)
        return row

    def _snapshot_row(self, event: ev.SnapshotTaken) -> Row:
        match event.cause:
            case "start":
                more = ["…"] if len(event.changed) >= NAMED_IN_LOG else []
                names = ", ".join([*event.changed, *more])
                return Row("Start", "", prose=f"Files: {names}" if names else "No files")
            case "restart":
                row = Row("Restart", "restored", "Files put back for a fresh attempt", "warn")
            case "undo":
                row = Row("Undo", "undone", "Files put back by undo", "warn", shown_from="normal")
            case "outside":
                title = "Files changed outside the run"
                row = Row("Files", "changed", title, "warn", shown_from="normal")
            case _:
                # What a program did to the files follows in an `effects` event.
                spec = self._last_spec
                has_effects = self._logs_effects and spec is not None and spec.scope != "files"
                row = Row("Files", "" if has_effects else "changed", shown_from="normal")
        row.snapshot = event
        return row


def reply_row(reply: ev.Replied, action: ev.Decided | None = None) -> Row:
    """`action` is what came of it. The raw reply is folded where a clean parse shows it all."""
    if action:
        row = Row("Model", f"step {reply.step}", prose=action.thought)
    else:
        row = Row("Model", "reply", shown_from="normal")
    if reply.by_recipe:
        row.stage, row.title = "Recipe", "A stored step; no model was called"
        return row
    if reply.by_vote:
        row.stage, row.title = "Vote", "From the vote; the model was not called again"
        return row
    usage = reply.usage
    cached = f", of which {usage.cached_tokens:,} cached" if usage.cached_tokens else ""
    split = f"{usage.prompt_tokens:,} in{cached}, {usage.completion_tokens:,} out"
    figures = [duration(reply.seconds), f"{tokens_text(usage)} ({split})", cost_text(usage)]
    row.figures = ", ".join(filter(None, figures))
    if reply.finish_reason == "length":
        row.tags = ["cut off at the token limit"]
    elif reply.finish_reason not in (None, "stop", "tool_calls"):
        row.tags = [f"stopped: {reply.finish_reason}"]
    for key in ("reasoning_content", "reasoning", "refusal"):
        if said := reply.message.get(key):
            label = key.partition("_")[0].title()
            row.blocks.append(Block(as_text(said), label, is_folded=key != "refusal"))
    row.blocks.append(Block(reply.raw, "Raw reply", is_folded=bool(action and not action.repairs)))
    return row


def _routing_row(action: ev.Decided) -> Row:
    tools = ", ".join(call.tool for call in action.calls)
    if repairs := list(dict.fromkeys(action.repairs)):
        title = f"Repaired the reply, and routed it to {tools}"
        return Row("Router", "repaired", title, "warn", tags=repairs)
    return Row("Router", "", f"Routed to {tools}")


def _question_row(event: ev.Asked) -> Row:
    row = Row("Person", "asked", tone="info", call_id=event.call_id, shown_from="live")
    if event.about == "approval":
        row.title = "Asked for approval"
    elif event.doubts:
        row.title = "Asked how to read a table"
    else:
        row.title = "The model has a question"
    row.blocks, row.is_whole = [Block(event.text)], True
    return row


def _answer_row(event: ev.Answered) -> Row:
    row = Row("Person", "answered", tone="info", prose=event.text, call_id=event.call_id)
    if event.about == "question":
        row.facts = {table: as_text(said) for table, said in event.tables.items()}
    elif not event.approved:
        row.label, row.tone = "denied", "warn"
    else:
        row.label = "approved"
        row.title = "Approved, for every later call of this tool too" if event.always else ""
    return row


def _asks_row(asks: Sequence[ev.Consulted]) -> Row:
    """How many questions were put, the answers where they can be counted, and the cost."""
    whom = "a judge" if all(ask.by == "judge" for ask in asks) else "the model"
    title = f"{counted(len(asks), 'question')} to {whom}"
    answers = Counter("no answer" if ask.problem else as_text(ask.answer) for ask in asks)
    if len(answers) <= _TALLIED_ANSWERS:
        tally = (f"{one_line(text, 30)}: {count:,}" for text, count in answers.most_common())
        title += f" ({', '.join(tally)})"
    title += f", {usage_text(sum((ask.usage for ask in asks), Usage()))}"
    pairs = [(ask.question, ask.problem or as_text(ask.answer)) for ask in asks]
    tone: Tone = "bad" if any(ask.problem for ask in asks) else "plain"
    return Row("Asks", "asks", title, tone, asks=pairs, call_id=asks[0].call_id)


def _delegated_rows(event: ev.Delegated) -> Iterator[Row]:
    if call := event.call:
        row = Row("Helper", "helper", ev.call_text(call, 80), call_id=event.call_id)
        row.tone = "plain" if event.ok else "warn"
        row.figures = usage_text(event.usage) if event.usage.total_tokens else ""
        arguments = "\n".join(f"{name}: {as_text(value)}" for name, value in call.args.items())
        row.blocks = [*_folded(arguments, "Arguments"), Block(event.text, is_printout=True)]
        yield row
    if event.status and event.status != "waiting":
        title = f"Ended: {event.status.replace('_', ' ')}. Its own log is in {event.folder}"
        yield Row("Helper", "helper", title, status_tone(event.status), call_id=event.call_id)


def _result_row(event: ev.CallFinished, spec: ev.ToolSpec | None) -> Row:
    row = Row("Result", "result", call_id=event.call_id)
    if took := event.seconds:
        row.figures = duration(took) if took >= 1 else f"{took * 1000:.0f} ms"
    if doubts := event.doubts:
        # The output adds what a program can do about them, which is of no use to the user.
        row.label, row.title, row.tone = "doubt", "Stopped at a doubt, and saved nothing", "bad"
        row.prose = "\n".join(dict.fromkeys(map(cause, doubts)))
        row.blocks = _folded(event.output, "What the model was told")
        return row
    row.blocks = [Block(event.output, is_printout=bool(spec and spec.language))]
    if event.unknown:
        row.label, row.title, row.tone = "unknown", "Outcome unknown", "bad"
    elif not event.ok:
        row.label, row.tone = "error", "bad"
    is_links = spec and spec.network and spec.origin == "builtin"
    if event.structured is not None and not is_links and as_text(event.structured) != event.output:
        row.blocks += _folded(as_text(event.structured, indent=2), "As data")
    return row


def _checks_row(event: ev.Checked) -> Row:
    if not event.results:
        return Row("Checks", "", "The goal has none, so the answer stands", call_id=event.call_id)
    return Row(
        "Checks",
        "checks passed" if event.passed else "checks failed",
        f"{sum(result.passed for result in event.results)} of {len(event.results)} passed",
        "good" if event.passed else "bad",
        blocks=_folded(event.feedback, "What the model was told"),
        call_id=event.call_id,
        checks=event.results,
    )


def _cross_check_row(event: ev.CrossChecked) -> Row:
    facts = {
        f"solution {number}": f"{other.model}, {other.route}: {other.status}, in {other.folder}"
        for number, other in enumerate(event.solutions, 2)
    }
    why = _folded("\n".join(event.differences) or event.detail, "Why")
    title, tone = f"Cross-check: {event.verdict}", _VERDICT_TONES.get(event.verdict, "warn")
    return Row("Compare", "compared", title, tone, facts=facts, blocks=why)


def _reconfigured_row(old: ev.Configured, new: ev.Configured) -> Row:
    before = settings_of(old)
    changed = {name: value for name, value in settings_of(new).items() if value != before[name]}
    prompt = _folded(new.system, "New system prompt") if new.system != old.system else []
    return Row("Set-up", "", "Changed from here on", "info", facts=changed, blocks=prompt)


def _compaction(event: ev.Compacted) -> str:
    parts = [f"The window of {counted(event.window, 'token')} is full"]
    if event.summary:
        parts.append(f"steps before {event.first_kept} left the prompt")
    if event.text_chars:
        parts.append(f"texts were cut to {event.text_chars:,} characters")
    return "; ".join(parts)


def _folded(text: str, label: str) -> list[Block]:
    return [Block(text, label, is_folded=True)] if text else []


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


def task_of(started: ev.RunStarted) -> str:
    return str(started.goal.get("goal") or started.prompt)


def check_name(check: CheckResult) -> str:
    return " ".join(dict.fromkeys([check.kind, check.subject])).strip()


def program_argument(call: ev.Call, spec: ev.ToolSpec | None) -> str | None:
    """The name of the argument that holds a program, if the call has one."""
    properties = spec.parameters.get("properties") if spec and spec.language else None
    name = next(iter(properties), None) if isinstance(properties, dict) else None
    return name if name and isinstance(call.args.get(name), str) else None


def as_text(value: object, *, indent: int | None = None) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)
