"""Events as lines of text: brief for live progress, fuller for `runner log`."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from runner.steplog import events as ev
from runner.steplog.events import call_text
from runner.views.terminal import duration, safe, usage_text
from runner.wording import clip, counted, one_line

Detail = Literal["brief", "normal", "full"]

_INDENT = " " * 11
_NOTABLE_SECONDS = 0.1


class Line(NamedTuple):
    label: str
    text: str
    style: str = ""

    def __str__(self) -> str:
        return self.head + self.body

    @property
    def head(self) -> str:
        return f"{self.label:>9}  " if self.label else ""

    @property
    def body(self) -> str:
        return safe(self.text).rstrip("\n").replace("\n", "\n" + _INDENT * bool(self.label))


class Narrator:
    """Tells a run, one event after another."""

    def __init__(self, detail: Detail) -> None:
        self._detail = detail
        self._reply: ev.Replied | None = None
        self._step = 0
        self._attempt = 1

    def lines(self, event: ev.Event) -> Iterator[Line]:
        if event.step > self._step and not isinstance(event, ev.Replied):
            self._step = event.step
            yield Line("", "")  # Retries and faults belong to the step that they led to.
        yield from self._about_the_run(event)
        yield from self._about_the_model(event)
        yield from self._about_a_call(event)

    def _about_the_run(self, event: ev.Event) -> Iterator[Line]:
        brief, full = self._detail == "brief", self._detail == "full"
        match event:
            case ev.RunStarted():
                yield Line("run", f"{event.name} ({event.run_id})", "bold")
                if event.forked_from:
                    yield Line("fork of", f"{event.forked_from}, at step {event.forked_at}")
                yield Line("goal", self._fit(event.prompt if full else _task(event)))
            case ev.Configured():
                sandbox = f", sandbox: {event.sandbox}" if event.sandbox else ""
                yield Line("model", f"{event.model}, {event.protocol} protocol{sandbox}")
                if not brief:
                    yield Line("tools", ", ".join(tool.name for tool in event.tools))
                if full:
                    yield Line("system", event.system, "dim")
            case ev.ServerConnected():
                offers = (
                    counted(len(event.resources), "resource"),
                    counted(len(event.prompts), "prompt"),
                )
                tools = f"{counted(len(event.tools), 'tool')} ({', '.join(event.tools)})"
                yield Line("mcp", self._fit(f"{event.server}: {tools}, {', '.join(offers)}"))
            case ev.Forked():
                yield Line("forked", "usage and budgets count from here", "bold")
            case ev.Resumed():
                yield Line("resumed", f"after step {event.step}", "bold")
            case ev.SnapshotTaken():
                if event.changed and event.cause == "restart":
                    names = self._fit(", ".join(event.changed))
                    yield Line("restored", f"back as at the start: {names}", "yellow")
                elif event.changed and event.cause != "start" and not brief:
                    cause = "" if event.cause == "call" else f" ({event.cause})"
                    yield Line("changed", self._fit(", ".join(event.changed)) + cause, "dim")
                if event.skipped:
                    yield Line("not kept", self._fit(", ".join(event.skipped)), "yellow")

    def _about_the_model(self, event: ev.Event) -> Iterator[Line]:
        match event:
            case ev.ProviderFault():
                wait = f" Trying again in {duration(event.wait_seconds)}."
                yield Line("provider", event.message + wait * bool(event.wait_seconds), "yellow")
            case ev.Replied():
                self._reply = event
            case ev.ReplyRefused():
                yield Line("retry", self._fit(event.problem), "yellow")
                if self._detail != "brief":
                    yield from self._raw_reply()
            case ev.Decided():
                yield Line(f"step {event.step}", self._fit(event.thought), "bold")
                if event.repairs:
                    yield Line("repaired", ", ".join(dict.fromkeys(event.repairs)), "yellow")
                if self._detail == "full":
                    yield from self._raw_reply()
                elif self._detail == "normal":
                    yield from self._cost()
                limit = {"brief": 80, "normal": 400, "full": None}[self._detail]
                yield from (Line("call", call_text(call, limit), "cyan") for call in event.calls)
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
                if event.text and self._detail != "brief":
                    yield Line("told", self._fit(event.text), "dim")

    def _about_a_call(self, event: ev.Event) -> Iterator[Line]:
        match event:
            case ev.Asked() if self._detail != "brief":
                yield Line("asked", self._fit(event.text), "yellow")
            case ev.Answered(about="question"):
                yield Line("answered", self._fit(event.text))
            case ev.Answered():
                yield Line("approved" if event.approved else "denied", self._fit(event.text))
            case ev.CallFinished():
                label = "unknown" if event.unknown else "result" if event.ok else "error"
                yield Line(label, self._fit(event.output), "dim" if event.ok else "red")
                if self._detail != "brief" and event.seconds >= _NOTABLE_SECONDS:
                    yield Line("took", duration(event.seconds), "dim")
            case ev.Checked():
                for check in event.results:
                    if check.passed:
                        yield Line(
                            "passed", " ".join(dict.fromkeys([check.kind, check.subject])), "green"
                        )
                    else:
                        yield Line("failed", self._fit(check.problem), "red")

    def _raw_reply(self) -> Iterator[Line]:
        if self._reply:
            yield Line("raw reply", self._fit(self._reply.raw) or "(empty)", "dim")
            yield from self._cost()

    def _cost(self) -> Iterator[Line]:
        if reply := self._reply:
            usage = reply.usage
            parts = f"{usage.prompt_tokens:,} in, {usage.completion_tokens:,} out"
            yield Line("took", f"{duration(reply.seconds)}, {usage_text(usage)} ({parts})", "dim")

    def _fit(self, text: str) -> str:
        if self._detail == "brief":
            return one_line(text, 160)
        return text if self._detail == "full" else clip(text, 600)


def _compaction(event: ev.Compacted) -> str:
    dropped = event.summary and f"steps before {event.first_kept} left the prompt"
    cut = event.text_chars and f"texts were cut to {event.text_chars:,} characters"
    return "; ".join(part for part in ("full", dropped, cut) if part)


def _task(started: ev.RunStarted) -> str:
    return str(started.goal.get("goal") or started.prompt)
