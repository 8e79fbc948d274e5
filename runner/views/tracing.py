"""Send runs to OpenTelemetry when the `OTEL_*` variables ask for it; otherwise load none of it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from runner.engine.frontend import Watcher
from runner.result import Result
from runner.steplog.events import Event, RunStarted
from runner.steplog.reader import read_log

if TYPE_CHECKING:
    from runner.views.spans import Export, RunSpans

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def traced(watcher: Watcher | None = None) -> Watcher:
    """A watcher that also exports its runs, one at a time. With tracing off, `watcher` itself."""
    watcher = watcher or Watcher()
    export = _export(frozenset(item for item in os.environ.items() if item[0].startswith("OTEL_")))
    return _Traced(watcher, export) if export else watcher


@cache
def _export(variables: frozenset[tuple[str, str]]) -> "Export | None":
    given = {name: value.strip().lower() for name, value in variables}
    default = "otlp" if any(map(given.get, _ENDPOINTS)) else "none"
    named = (given.get("OTEL_TRACES_EXPORTER") or default).replace(",", " ").split()
    if given.get("OTEL_SDK_DISABLED") == "true" or not (exporters := set(named) - {"none"}):
        return None
    try:
        from runner.views.spans import Export

        return Export(exporters, _warn)
    except ImportError:
        _warn(
            "The OTEL_* variables ask for traces, but OpenTelemetry is not installed, so none are "
            "sent. Install it with: pip install 'goal-runner[otel]'"
        )
    except Exception as error:  # The SDK has no one error for a bad setting.
        _warn(f"No traces are sent. Check the OTEL_* variables: {error}")
    return None


@cache
def _warn(message: str) -> None:
    """Once in a process. It reaches stderr unless the program has set up its own logging."""
    logging.getLogger(__name__).warning(message)


class _Traced(Watcher):
    def __init__(self, inner: Watcher, export: "Export") -> None:
        self.streaming = inner.streaming
        self._inner, self._export = inner, export
        self._spans: RunSpans | None = export.new_run()
        self._is_new = False
        self._unsent = 0

    def event(self, event: Event) -> None:
        self._is_new = self._is_new or isinstance(event, RunStarted)
        if not self._is_new:
            # Only the log of a resumed run names its goal and model, and `ended` says where it is.
            self._unsent += 1
        elif self._spans:
            with self._harmless():
                self._spans.take(event)
        self._inner.event(event)

    def text(self, piece: str) -> None:
        self._inner.text(piece)

    def notice(self, message: str) -> None:
        self._inner.notice(message)

    def ended(self, result: Result) -> None:
        if self._spans:
            with self._harmless():
                if self._unsent:
                    events = read_log(result.log.parent).events
                    self._spans.catch_up(events[: -self._unsent], events[-self._unsent :])
                self._spans.end(result)
                self._export.flush()
        self._spans, self._is_new, self._unsent = self._export.new_run(), False, 0
        self._inner.ended(result)

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A run must not fail for the sake of its trace.
            self._spans = None
            _warn(f"A run's trace is incomplete: {type(error).__name__}.")
