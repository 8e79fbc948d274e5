"""Tell a run's events as lines of text, for live progress and for `runner log`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from runner.models.interface import Usage
from runner.steplog import events as ev
from runner.steplog.events import call_text
from runner.views.screen import Line, change_lines, check_name
from runner.views.terminal import duration, usage_text
from runner.wording import clip, counted, one_line

Detail = Literal["brief", "live", "normal", "full"]
"""`brief` gives one line for each thing, and nothing that is for the goal's owner alone."""

_NOTABLE_SECONDS = 0.1
_PROGRAM_LINES = {"live": 25, "normal": 80}
_OUTPUT_LINES = 6
_LISTED_PATHS = {"brief": 1, "live": 4, "normal": 10, "full": None}


class Narrator:
    """Tells a run, one event after another."""

    def __init__(self, detail: Detail) -> None:
        self._detail = detail
        self._reply: ev.Replied | None = None
        self._step = 0
        self._attempt = 1
        self._is_terse = detail in ("brief", "live")
        self._logs_effects = True
        self._specs: dict[str, ev.ToolSpec] = {}
        self._calls: dict[str, ev.Call] = {}
        self._last_spec: ev.ToolSpec | None = None
        self.asks: list[ev.Consulted] = []
        """The questions to the model that have yet to be summed up."""

    def lines(self, event: ev.Event) -> Iterator[Line]:
        if event.step > self._step and not isinstance(event, ev.Replied):
            self._step = event.step
            yield Line("", "")  # Retries and faults belong to the step that they led to.
        if self.asks and isinstance(event, ev.CallFinished | ev.Checked | ev.RunEnded):
            yield Line("asks", asks_in_brief(self.asks), "dim")
            self.asks = []
        yield from self._about_the_run(event)
        yield from self._about_the_model(event)
        yield from self._about_a_call(event)

    def _about_the_run(self, event: ev.Event) -> Iterator[Line]:
        brief, full = self._is_terse, self._detail == "full"
        match event:
            case ev.RunStarted():
                self._logs_effects = event.format > 1
                yield Line("run", f"{event.name} ({event.run_id})", "bold")
                if event.forked_from:
                    yield Line("fork of", f"{event.forked_from}, at step {event.forked_at}")
                yield Line(
                    "goal", self._fit(event.prompt if full else _task(event)), wraps=not full
                )
            case ev.Configured():
                self._specs = {spec.name: spec for spec in event.tools}
                sandbox = f", sandbox: {event.sandbox}" if event.sandbox else ""
                model = f"{event.model}, {event.protocol} protocol"
                is_idle = event.model == ev.NO_MODEL
                yield Line("model", ("none: running the recipe" if is_idle else model) + sandbox)
                if not brief:
                    yield Line("tools", ", ".join(tool.name for tool in event.tools), wraps=True)
                if full:
                    yield Line("system", event.system, "dim")
            case ev.ServerConnected():
                offers = (
                    counted(len(event.resources), "resource"),
                    counted(len(event.prompts), "prompt"),
                )
                tools = f"{counted(len(event.tools), 'tool')} ({', '.join(event.tools)})"
                yield Line("mcp", self._fit(f"{event.server}: {tools}, {', '.join(offers)}"))
            case ev.AlreadyMet():
                yield Line("caution", "The checks pass already, before the first step.", "yellow")
            case ev.CrossChecked():
                yield Line("compared", f"cross-check: {event.verdict}")
                if full and event.detail:
                    yield Line(" ", event.detail, wraps=True)
                for number, other in enumerate(() if brief else event.solutions, 2):
                    how = f"{other.model}, {other.route}: {other.status}, in {other.folder}"
                    yield Line(" ", f"solution {number}: {how}", "dim")
            case ev.RecipeFailed():
                yield Line("recipe", f"failed, and is undone. {event.reason}", "yellow", wraps=True)
            case ev.FollowedUp():
                yield Line("follow-up", self._fit(event.text), "bold", wraps=True)
            case ev.Forked():
                yield Line("forked", "usage and budgets count from here", "bold")
            case ev.Resumed():
                yield Line("resumed", f"after step {event.step}", "bold")
            case ev.SnapshotTaken():
                if event.changed and event.cause == "restart":
                    names = self._fit(", ".join(event.changed))
                    yield Line("restored", f"back as at the start: {names}", "yellow")
                elif event.changed and not brief and not self._is_told_elsewhere(event):
                    cause = "" if event.cause == "call" else f" ({event.cause})"
                    yield Line("changed", self._fit(", ".join(event.changed)) + cause, "dim")
                if event.skipped:
                    yield Line("not kept", self._fit(", ".join(event.skipped)), "yellow")

    def _is_told_elsewhere(self, snapshot: ev.SnapshotTaken) -> bool:
        """What a program did to the files follows in an `effects` event."""
        spec = self._last_spec
        has_effects = self._logs_effects and spec is not None and spec.scope != "files"
        return snapshot.cause == "start" or (snapshot.cause == "call" and has_effects)

    def _about_the_model(self, event: ev.Event) -> Iterator[Line]:
        match event:
            case ev.ProviderFault():
                wait = f" Trying again in {duration(event.wait_seconds)}."
                yield Line("provider", event.message + wait * bool(event.wait_seconds), "yellow")
            case ev.Replied():
                self._reply = event
            case ev.ReplyRefused():
                yield Line("retry", self._fit(event.problem), "yellow")
                if not self._is_terse:
                    yield from self._raw_reply()
            case ev.Decided():
                by_recipe = self._reply is not None and self._reply.by_recipe
                thought = self._fit(event.thought) or "From the recipe." * by_recipe
                yield Line(f"step {event.step}", thought, "bold", wraps=True)
                if event.repairs:
                    yield Line("repaired", ", ".join(dict.fromkeys(event.repairs)), "yellow")
                if self._detail == "full":
                    yield from self._raw_reply()
                elif self._detail == "normal":
                    yield from self._cost()
                self._calls = {call.id: call for call in event.calls}
                for call in event.calls:
                    yield from self._call(call)
            case ev.Noted():
                yield Line(event.about, self._fit(event.text), "yellow")
            case ev.Compacted():
                yield Line("window", _compaction(event), "dim")
                if event.summary and self._detail == "full":
                    yield Line("told", event.summary, "dim")
            case ev.Restarted():
                self._attempt += 1
                afresh = f"attempt {self._attempt}: the model starts afresh, with no history"
                yield Line("", "")
                yield Line("restarted", afresh, "bold yellow")
                yield Line("why", self._fit(event.reason), "yellow")
                if event.text and not self._is_terse:
                    yield Line("told", self._fit(event.text), "dim")

    def _about_a_call(self, event: ev.Event) -> Iterator[Line]:
        match event:
            case ev.Asked() if not self._is_terse:
                yield Line("asked", self._fit(event.text), "yellow")
            case ev.Answered(about="question"):
                yield Line("answered", self._fit(event.text))
            case ev.Answered():
                yield Line("approved" if event.approved else "denied", self._fit(event.text))
            case ev.Consulted():
                self.asks.append(event)
                if self._detail == "full":
                    yield Line("ask", event.question, "dim")
                    yield Line(" ", f"-> {event.problem or as_text(event.answer)}")
            case ev.CallFinished():
                yield from self._result(event)
            case ev.Observed():
                most = _LISTED_PATHS[self._detail]
                if self._detail != "brief":
                    yield from change_lines(event.changes, event.tables, most, most)
                for text in event.warnings:
                    yield Line("warning", self._fit(text), "yellow", wraps=True)
            case ev.Checked():
                self._last_spec = None
                for check in event.results:
                    if check.passed:
                        yield Line("passed", self._fit(check_name(check)), "green")
                    elif self._detail == "brief":
                        yield Line("failed", self._fit(check.problem), "red")
                    else:
                        yield Line("failed", check.detail or check.problem, "red", wraps=True)

    def _call(self, call: ev.Call) -> Iterator[Line]:
        limit = 80 if self._is_terse else 400 if self._detail == "normal" else None
        spec = self._specs.get(call.tool)
        name = program_argument(call, spec)
        if spec is None:  # A resumed run does not list its tools again.
            name = next((k for k, v in call.args.items() if isinstance(v, str) and "\n" in v), None)
        if name is None or self._detail == "brief":
            yield Line("call", call_text(call, limit), "cyan")
            return
        others = replace(call, args={key: v for key, v in call.args.items() if key != name})
        yield Line("call", call_text(others, limit).removesuffix("()"), "cyan")
        code, left = str(call.args[name]).strip("\n"), ""
        if most := _PROGRAM_LINES.get(self._detail):
            lines = code.split("\n")
            code = clip("\n".join(lines[:most]), most * 200)
            left = counted(len(lines) - most, "more line") if lines[most:] else ""
        yield Line(" ", code, language=spec.language if spec else None)
        if left:
            yield Line(" ", f"({left}, which `runner log --step {self._step}` shows)", "dim")

    def _result(self, event: ev.CallFinished) -> Iterator[Line]:
        call = self._calls.get(event.call_id)
        spec = self._last_spec = self._specs.get(call.tool) if call else None
        if call and call.tool == ev.GIVE_UP and event.ok:
            return  # Its result is only for a model that takes the run up again.
        label = "unknown" if event.unknown else "result" if event.ok else "error"
        text = self._fit(event.output)
        if self._detail == "live" and spec and spec.language:
            lines = [line[:160] for line in event.output.strip("\n").split("\n")]
            if lines[_OUTPUT_LINES + 1 :]:  # An error's cause comes last.
                cut = f"({counted(len(lines) - _OUTPUT_LINES, 'more line')})"
                head, tail = lines[:_OUTPUT_LINES], lines[-_OUTPUT_LINES:]
                lines = [*head, cut] if event.ok else [cut, *tail]
            text = "\n".join(lines)
        yield Line(label, text, "dim" if event.ok else "red")
        if not self._is_terse and event.seconds >= _NOTABLE_SECONDS:
            yield Line("took", duration(event.seconds), "dim")

    def _raw_reply(self) -> Iterator[Line]:
        if self._reply and not self._reply.by_recipe:
            yield Line("raw reply", self._fit(self._reply.raw) or "(empty)", "dim")
            yield from self._cost()

    def _cost(self) -> Iterator[Line]:
        if (reply := self._reply) and not reply.by_recipe:
            usage = reply.usage
            parts = f"{usage.prompt_tokens:,} in, {usage.completion_tokens:,} out"
            yield Line("took", f"{duration(reply.seconds)}, {usage_text(usage)} ({parts})", "dim")

    def _fit(self, text: str) -> str:
        if self._is_terse:
            return one_line(text, 160)
        return text if self._detail == "full" else clip(text, 600)


def program_argument(call: ev.Call, spec: ev.ToolSpec | None) -> str | None:
    """The name of the argument that holds a program, if the call has one."""
    properties = spec.parameters.get("properties") if spec and spec.language else None
    name = next(iter(properties), None) if isinstance(properties, dict) else None
    return name if name and isinstance(call.args.get(name), str) else None


def asks_in_brief(asks: Sequence[ev.Consulted]) -> str:
    """How many questions the model was asked, how it answered where that can be counted, and
    what it cost.
    """
    answers = Counter("no answer" if ask.problem else as_text(ask.answer) for ask in asks)
    tally = ", ".join(f"{one_line(text, 30)}: {count:,}" for text, count in answers.most_common(6))
    whom = "a judge" if all(ask.by == "judge" for ask in asks) else "the model"
    told = f" ({tally})" if len(answers) <= 6 else ""
    used = usage_text(sum((ask.usage for ask in asks), Usage()))
    return f"{counted(len(asks), 'question')} to {whom}{told}, {used}"


def as_text(value: object, *, indent: int | None = None) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


def _compaction(event: ev.Compacted) -> str:
    dropped = event.summary and f"steps before {event.first_kept} left the prompt"
    cut = event.text_chars and f"texts were cut to {event.text_chars:,} characters"
    return "; ".join(part for part in ("full", dropped, cut) if part)


def _task(started: ev.RunStarted) -> str:
    return str(started.goal.get("goal") or started.prompt)
