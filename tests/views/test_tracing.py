"""Runs reach a real OTLP receiver as spans, and a run never suffers for it."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from runner import resume
from runner.engine.frontend import Watcher
from runner.views.tracing import traced
from tests.support.mcp_servers import client_with_stored_token, runner_over_http, wait_until
from tests.support.running import ROOT, cli, model_flags, play, write_goal
from tests.support.scripted import ScriptedServer, Status, action
from tests.views import runs
from tests.views.runs import FINISH

pytestmark = pytest.mark.slow

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
WRITE = action("write_file", path="payroll.txt", content="Ada earns 90")
ERROR = 2


def values(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body)
        )
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.requests = []

    @property
    def raw(self):
        return b"".join(request.body for request in self.requests)

    def spans(self, name="", *, runs=1):
        """Those whose name starts so, in order, once that many runs have arrived."""
        deadline = time.monotonic() + 20
        while True:
            batches = ExportTraceServiceRequest.FromString(self.raw).resource_spans
            found = [span for one in batches for scope in one.scope_spans for span in scope.spans]
            if sum(span.name.startswith("invoke_agent") for span in found) >= runs:
                found.sort(key=lambda span: span.start_time_unix_nano)
                return [span for span in found if span.name.startswith(name)]
            assert time.monotonic() < deadline, [span.name for span in found]
            time.sleep(0.02)


@pytest.fixture
def collector(monkeypatch):
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def test_a_command_exports_the_run_its_calls_and_checks_with_no_content(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "chores")
    monkeypatch.setenv("TRACEPARENT", f"00-{'ab' * 16}-{'cd' * 8}-01")
    write_goal(goal="Write the payroll.", name="pay", checks=[{"file": "payroll.txt"}])
    lost = action("read_files", paths=["payroll.txt"])
    with ScriptedServer([Status(429, headers={"retry-after": "0"}), lost, WRITE, FINISH]) as server:
        assert cli("run", "goal.yaml", *model_flags(server)).returncode == 0
    root, *children = collector.spans()
    chat = "chat scripted"
    assert [(span.name, span.status.code == ERROR) for span in children] == [
        *((chat, True), (chat, False), ("execute_tool read_files", True)),
        *((chat, False), ("execute_tool write_file", False), (chat, False), ("checks", False)),
    ]
    assert (root.name, root.parent_span_id.hex()) == ("invoke_agent pay", "cd" * 8)
    for span in children:
        assert (span.trace_id.hex(), span.parent_span_id) == ("ab" * 16, root.span_id)
        assert span.start_time_unix_nano <= span.end_time_unix_nano <= root.end_time_unix_nano
    whole, call = values(root.attributes), values(children[1].attributes)
    assert (whole["gen_ai.usage.input_tokens"], whole["runner.evidence"]) == (300, "existence")
    assert (call["gen_ai.usage.output_tokens"], call["gen_ai.request.model"]) == (10, "scripted")
    assert values(children[-1].events[0].attributes)["gen_ai.evaluation.score.label"] == "pass"
    request = collector.requests[0]
    assert (request.path, request.headers["x-team"]) == ("/v1/traces", "blue")
    assert b"chores" in collector.raw
    assert not [word for word in (b"payroll", b"Ada", b"Done.") if word in collector.raw]


def test_content_goes_when_asked_for_and_a_key_never(collector, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    monkeypatch.setenv("MY_KEY", key := "sk-very-secret-0123")
    play([WRITE, action("finish", answer=f"It is {key}.")], api_key_env="MY_KEY")
    tool = values(collector.spans("execute_tool")[0].attributes)
    assert json.loads(tool["gen_ai.tool.call.arguments"])["content"] == "Ada earns 90"
    (said,) = json.loads(values(collector.spans()[0].attributes)["gen_ai.output.messages"])
    assert said["parts"][0]["content"].startswith("It is ") and key.encode() not in collector.raw


def test_asks_lie_under_their_script(collector):
    runs.asked()
    (script,) = collector.spans("execute_tool run_python")
    asks = [span for span in collector.spans("chat") if span.parent_span_id == script.span_id]
    assert [values(span.attributes)["runner.ask.by"] for span in asks] == ["script"] * 3


def test_further_solutions_lie_under_the_cross_check(collector):
    runs.cross_checked(1, 2, 3)
    first, *others = collector.spans("invoke_agent", runs=3)
    (cross_check,) = collector.spans("cross_check")
    assert [span.parent_span_id for span in others] == [cross_check.span_id] * 2
    attributes = values(first.attributes)
    assert (attributes["error.type"], attributes["gen_ai.usage.input_tokens"]) == ("disputed", 600)


def test_a_resume_exports_only_its_own_work(collector):
    with ScriptedServer([WRITE, FINISH]) as server:
        write_goal(approve=["write_file"])
        cli("run", "goal.yaml", *model_flags(server))
        assert resume(next(Path("workspace").iterdir()), approve=True).ok
    before, after = (values(span.attributes) for span in collector.spans("invoke_agent", runs=2))
    assert (before["runner.status"], after["runner.status"]) == ("waiting", "finished")
    assert before["gen_ai.conversation.id"] == after["gen_ai.conversation.id"]
    assert (len(collector.spans("chat")), len(collector.spans("execute_tool"))) == (2, 1)


def test_each_run_of_a_comparison_is_a_trace(collector):
    with ScriptedServer([FINISH]) as server:
        cli("compare", write_goal(), "--protocols", "text", "--repeats", 2, *model_flags(server))
    assert len({span.trace_id for span in collector.spans(runs=2)}) == 2


def test_each_row_of_a_batch_is_a_trace_whichever_process_ran_it(collector):
    Path("rows.csv").write_text("\n".join(["who", *"abcdefgh"]))

    def side_by_side(_):
        wait_until(lambda: len(server.requests) > 1)
        return FINISH

    command = ["batch", write_goal(goal="Greet ${{ who }}."), "--rows", "rows.csv", "-o", "out.csv"]
    with ScriptedServer(side_by_side) as server:
        ended = cli(*command, "--concurrency", 2, "--processes", 2, *model_flags(server))
    assert ended.returncode == 0, ended.stderr
    assert len({span.trace_id for span in collector.spans(runs=8)}) == 8


def test_a_served_goal_is_a_trace(collector):
    Path("goals").mkdir()
    write_goal("goals/greet.yaml", name="greet")

    async def call(url):
        async with client_with_stored_token(url) as client:
            assert not (await client.call_tool("greet", {})).is_error

    with (
        ScriptedServer([FINISH]) as model,
        runner_over_http("--workspace", ".", "--goals", "goals", *model_flags(model)) as server,
    ):
        asyncio.run(call(server.url))
        assert collector.spans()[0].name == "invoke_agent greet"


def test_a_collector_that_never_answers_costs_one_notice_and_no_long_wait(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as deaf, ScriptedServer([FINISH]) as server:
        monkeypatch.setenv(
            "OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}"
        )
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")
        done = cli("run", write_goal(), *model_flags(server), timeout=90)
    assert (done.returncode, done.stdout) == (0, "Done.\n")
    assert done.stderr.count("Traces could not be delivered") == 1


@pytest.mark.parametrize(
    ("variable", "value", "notice"),
    [
        ("OTEL_SDK_DISABLED", "true", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_TRACES_EXPORTER", "zipkin", "Use otlp, console or none"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "only http/protobuf"),
    ],
)
def test_settings_that_leave_tracing_off(collector, monkeypatch, caplog, variable, value, notice):
    monkeypatch.setenv(variable, value)
    watcher = Watcher()
    assert traced(watcher) is watcher
    assert notice in caplog.text and len(caplog.records) == bool(notice)


def test_nothing_is_loaded_unasked_and_a_missing_extra_is_named_once():
    code = (
        "import os, sys; from runner.views.tracing import traced; traced()\n"
        "assert 'opentelemetry' not in sys.modules\n"
        "sys.modules['opentelemetry.sdk'] = None\n"
        "os.environ['OTEL_TRACES_EXPORTER'] = 'console'; traced(); traced()"
    )
    env = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=True)
    assert done.stderr.count("pip install 'goal-runner[otel]'") == 1
