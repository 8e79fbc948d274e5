"""A run's events as spans, under OpenTelemetry's GenAI conventions. Needs the extra `otel`."""

import atexit
import json
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import context, trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import (
    BatchSpanProcessor,
    ConsoleSpanExporter,
    SpanExporter,
    SpanExportResult,
)
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from runner.errors import SetupError
from runner.models.interface import Usage
from runner.result import Result, result_of
from runner.steplog import events as ev
from runner.steplog.reader import read_log
from runner.wording import clip

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_PATIENCE_SECONDS = 2
_QUEUED_SPANS = 32_768
_LONGEST_TEXT = 16_000
_MARKED = ev.ReplyRefused | ev.Restarted | ev.RecipeFailed | ev.Compacted | ev.Asked | ev.Answered
_SAMPLING = ("temperature", "top_p", "top_k", "seed", "max_tokens")
# By the end of the server's name. Any other server is named for the API that it speaks.
_PROVIDERS = {
    "anthropic.com": "anthropic",
    "deepseek.com": "deepseek",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "groq.com": "groq",
    "mistral.ai": "mistral_ai",
    "openai.azure.com": "azure.ai.openai",
    "openrouter.ai": "openrouter",
    "x.ai": "x_ai",
}
_NOT_DELIVERED = (
    "Traces could not be delivered. The run is not affected. "
    "Check the collector and OTEL_EXPORTER_OTLP_ENDPOINT."
)


class Export(SpanExporter):
    """Sends spans in the background, through its own provider. The global one is the host's."""

    def __init__(self, exporters: Iterable[str], warn: Callable[[str], None]) -> None:
        # The SDK would report each retry on stderr.
        logging.getLogger("opentelemetry").addHandler(logging.NullHandler())
        self._exporters = [_exporter(name) for name in sorted(exporters)]
        self._warn, self._delivered = warn, 0
        resource = Resource.create({"service.name": "goal-runner"})
        resource = resource.merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        size = None if os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE") else _QUEUED_SPANS
        self._provider.add_span_processor(BatchSpanProcessor(self, max_queue_size=size))
        self._flushes: SimpleQueue[threading.Event] = SimpleQueue()
        threading.Thread(target=self._flush_when_asked, daemon=True).start()
        atexit.register(self._send_the_rest)

    def new_run(self) -> "RunSpans":
        """Its parent is the caller's current span, or else the one that TRACEPARENT names."""
        parent = context.get_current()
        if not trace.get_current_span().get_span_context().is_valid:
            carrier = {
                key: os.environ.get(key.upper(), "") for key in ("traceparent", "tracestate")
            }
            parent = TraceContextTextMapPropagator().extract(carrier)
        captures = os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")
        return RunSpans(self._provider.get_tracer("goal-runner"), parent, captures=captures)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if SpanExportResult.FAILURE in [exporter.export(spans) for exporter in self._exporters]:
            self._warn(_NOT_DELIVERED)
            return SpanExportResult.FAILURE
        self._delivered += len(spans)
        return SpanExportResult.SUCCESS

    def flush(self) -> threading.Event:
        """Does not wait, as the SDK's own flush does, with no regard for its timeout."""
        self._flushes.put(done := threading.Event())
        return done

    def _flush_when_asked(self) -> None:
        while done := self._flushes.get():
            self._provider.force_flush()
            done.set()

    def _send_the_rest(self) -> None:
        """Hold up the exit only for as long as the collector keeps taking spans."""
        done, delivered = self.flush(), self._delivered
        while not done.wait(_PATIENCE_SECONDS):
            if delivered == self._delivered:
                self._warn(_NOT_DELIVERED)
                return
            delivered = self._delivered


def _exporter(name: str) -> SpanExporter:
    if name == "console":
        return ConsoleSpanExporter(out=sys.stderr)  # stdout is for the answer.
    if name != "otlp":
        raise ValueError(f'OTEL_TRACES_EXPORTER names "{name}". Use otlp, console or none.')
    names = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    protocol = next(filter(None, map(os.environ.get, names)), "http/protobuf").strip()
    if protocol != "http/protobuf":
        raise ValueError(f'the protocol is "{protocol}", and only http/protobuf is supported.')
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()


class RunSpans:
    """The spans of one run, or of one resume of it. Their times are those of the events."""

    def __init__(self, tracer: trace.Tracer, parent: context.Context, *, captures: bool) -> None:
        self._tracer, self._parent, self._captures = tracer, parent, captures
        self._root: Span | None = None
        self._started: ev.RunStarted
        self._config: ev.Configured
        self._calls: dict[str, ev.Call] = {}
        self._open: dict[str, Span] = {}
        self._last_finish = ""
        self._cross_checks: list[tuple[ev.CrossChecked, int]] = []
        self._request, self._usage = "", Usage()
        self._last = 0
        """The time of the latest event, where work that logs no start of its own began."""

    def catch_up(self, earlier: Sequence[ev.Event], events: Sequence[ev.Event]) -> None:
        for event in earlier:
            self._note(event)
        for event in events:
            self.take(event)

    def _note(self, event: ev.Event) -> None:
        match event:
            case ev.RunStarted():
                self._started, self._request = event, event.prompt
            case ev.FollowedUp():
                self._request = event.text
            case ev.Configured():
                self._config = event
            case ev.Decided():
                self._calls = {call.id: call for call in event.calls}

    def take(self, event: ev.Event) -> None:
        self._note(event)
        now = _nanoseconds(event)
        if self._root is None:
            name, self._last = f"invoke_agent {self._started.name}", now
            self._root = self._tracer.start_span(_text(name), self._parent, start_time=now)
        match event:
            case ev.ProviderFault():
                self._end(self._chat(event, self._last), now, "provider_fault", event.message)
                now += int(event.wait_seconds * 1e9)
            case ev.Replied(by_recipe=False, by_vote=False):
                span, reason = (
                    self._chat(event, now - int(event.seconds * 1e9)),
                    event.finish_reason,
                )
                _set(span, {"gen_ai.response.finish_reasons": [reason] if reason else None})
                self._capture(span, output=event.raw, reason=reason)
                self._end(span, now, usage=event.usage)
            case ev.Sampled() | ev.Sorted():
                self._end(self._chat(event, now - int(event.seconds * 1e9)), now, usage=event.usage)
            case ev.CallStarted():
                self._last = now
                self._call(event.call_id, event)
            case ev.Consulted():
                is_late = event.call_id == self._last_finish  # Its checks are over.
                caller = self._root if is_late else self._call(event.call_id, event)
                span = self._chat(event, now - int(event.seconds * 1e9), caller)
                _set(span, {"runner.ask.by": event.by})
                self._capture(span, event.question, None if event.problem else str(event.answer))
                error = event.problem and "unusable_answer"
                self._end(span, now, error, event.problem, event.usage)
            case ev.CallFinished():
                span = self._call(event.call_id, event)
                if self._captures:
                    _set(span, {"gen_ai.tool.call.result": event.output})
                error = "unknown_outcome" if event.unknown else None if event.ok else "tool_error"
                self._end(self._open.pop(event.call_id), now, error, event.output)
            case ev.Checked():
                self._last_finish = event.call_id
                self._verdicts(self._call(event.call_id, event), event, now)
                error = None if event.passed else "checks_failed"
                self._end(self._open.pop(event.call_id), now, error, event.feedback)
            case ev.Delegated():
                self._usage += event.usage
            case ev.CrossChecked():
                self._cross_checks.append((event, self._last))
                self._usage += event.usage
            case _ if isinstance(event, _MARKED):
                self._root.add_event(f"runner.{event.kind}", {"runner.step": event.step}, now)
        self._last = now

    def end(self, result: Result) -> None:
        if (root := self._root) is None:
            return
        for span in self._open.values():
            self._end(span, self._last, None if result.status == "waiting" else result.status)
        for event, began in self._cross_checks:
            span = self._start("cross_check", event, began, {"runner.verdict": event.verdict})
            for solution in event.solutions:
                with suppress(SetupError):
                    log = read_log(folder := result.log.parent / solution.folder)
                    parent = trace.set_span_in_context(span)
                    other = RunSpans(self._tracer, parent, captures=self._captures)
                    other.catch_up((), log.events)
                    other.end(result_of(folder, log.state))
            error = "disputed" if event.verdict == "disputed" else None
            self._end(span, _nanoseconds(event), error, event.detail)
        outcome = ("status", "evidence", "already_met", "steps", "recipe")
        _set(root, self._model() | {f"runner.{key}": getattr(result, key) for key in outcome})
        _set(
            root, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": self._started.name}
        )
        self._capture(root, self._request, result.answer)
        if self._captures:
            _set(root, {"gen_ai.system_instructions": _parts(self._config.system)})
        error = None if result.ok or result.status == "waiting" else result.status
        self._end(root, self._last, error, result.reason, self._usage)

    def _model(self) -> dict[str, Any]:
        host = port = None
        with suppress(ValueError):
            address = urlsplit(self._config.base_url or "")
            host, port = address.hostname, address.port or {"https": 443}.get(address.scheme, 80)
        known = (name for end, name in _PROVIDERS.items() if f".{host}".endswith(f".{end}"))
        return {
            "gen_ai.provider.name": next(known, "openai"),
            "gen_ai.request.model": self._config.model,
            "gen_ai.conversation.id": self._started.run_id,
            "server.address": host,
            "server.port": host and port,
        }

    def _chat(self, event: ev.Event, began: int, parent: Span | None = None) -> Span:
        # A question from a script or a judge is not sampled as the run's own steps are.
        sampling = {} if parent else self._config.sampling
        attributes = self._model() | {f"gen_ai.request.{k}": sampling.get(k) for k in _SAMPLING}
        attributes["gen_ai.operation.name"] = "chat"
        name = f"chat {self._config.model}"
        return self._start(name, event, began, attributes, parent, SpanKind.CLIENT)

    def _call(self, call_id: str, event: ev.Event) -> Span:
        """The call's span, which is opened on first use. That of `finish` is the checks."""
        if call_id in self._open:
            return self._open[call_id]
        call = self._calls[call_id]
        # The name of a tool that does not exist is the model's own text.
        is_known = any(spec.name == call.tool for spec in self._config.tools)
        tool = call.tool if is_known else "unknown"
        name, attributes = "checks", dict[str, Any]()
        if tool != ev.FINISH or isinstance(event, ev.CallFinished):
            name = f"execute_tool {tool}"
            arguments = {k: _text(v) if isinstance(v, str) else v for k, v in call.args.items()}
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": tool,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": call.id,
                "gen_ai.tool.call.arguments": arguments if self._captures else None,
            }
        self._open[call_id] = self._start(name, event, self._last, attributes)
        return self._open[call_id]

    def _verdicts(self, span: Span, event: ev.Checked, now: int) -> None:
        _set(
            span, {"runner.checks.passed": event.passed, "runner.checks.count": len(event.results)}
        )
        for check in event.results:
            attributes = {
                "gen_ai.evaluation.name": check.kind,
                "gen_ai.evaluation.score.label": "pass" if check.passed else "fail",
            }
            if self._captures:
                why = check.proven or check.detail or check.problem
                attributes["gen_ai.evaluation.explanation"] = _text(why)
            span.add_event("gen_ai.evaluation.result", attributes, now)

    def _capture(
        self,
        span: Span,
        prompt: str | None = None,
        output: str | None = None,
        reason: str | None = None,
    ) -> None:
        if self._captures and prompt is not None:
            _set(span, {"gen_ai.input.messages": [{"role": "user", "parts": _parts(prompt)}]})
        if self._captures and output is not None:
            message = {"role": "assistant", "parts": _parts(output)}
            _set(span, {"gen_ai.output.messages": [message | {"finish_reason": reason or "stop"}]})

    def _start(
        self,
        name: str,
        event: ev.Event,
        began: int,
        attributes: dict[str, Any],
        parent: Span | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        within = trace.set_span_in_context(parent or self._root or trace.INVALID_SPAN)
        span = self._tracer.start_span(_text(name), within, kind, start_time=began)
        _set(span, attributes | {"runner.step": event.step})
        return span

    def _end(
        self,
        span: Span,
        time: int,
        error: str | None = None,
        reason: str | None = None,
        usage: Usage | None = None,
    ) -> None:
        if usage:
            figures = {
                "gen_ai.usage.input_tokens": usage.prompt_tokens,
                "gen_ai.usage.output_tokens": usage.completion_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
                "runner.usage.cost": usage.cost,
                "runner.usage.estimated": usage.tokens_estimated or usage.cost_estimated,
            }
            _set(span, figures)
            self._usage += usage
        if error:
            span.set_attribute("error.type", error)
            span.set_status(StatusCode.ERROR, _text(reason) if reason and self._captures else None)
        span.end(time)


def _set(span: Span, attributes: dict[str, Any]) -> None:
    for key, value in attributes.items():
        if isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict)):
            span.set_attribute(key, _text(json.dumps(value, ensure_ascii=False), whole=True))
        elif value is not None:
            span.set_attribute(key, _text(value) if isinstance(value, str) else value)


def _parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "content": _text(text)}]


def _text(text: str, *, whole: bool = False) -> str:
    """Half of a character cannot be encoded, and would cost the whole batch."""
    return (text if whole else clip(text, _LONGEST_TEXT)).encode(errors="replace").decode()


def _nanoseconds(event: ev.Event) -> int:
    return round(datetime.fromisoformat(event.time).timestamp() * 1e6) * 1000
