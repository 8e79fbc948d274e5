"""Each example goal is verified by a scripted solution, and by no shortcut."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from runner import run
from runner.bundle import GOALS_DIR
from runner.sandbox.commands import choose_sandbox
from tests.support import examples
from tests.support.parts import require
from tests.support.recipes import query
from tests.support.running import events, last_told
from tests.support.scripted import ScriptedServer, action

pytestmark = pytest.mark.slow

DONE = action("finish", answer="Done.")
FIX = examples.FIX[0]


def totals(path, by, rows):
    sql = f"SELECT {by}, sum(amount) AS total FROM {rows} GROUP BY 1"
    return action("query_tables", sql=sql, save_as=path)


SECOND_SOLUTION = action(
    "run_python",
    code="sums = read_table('sales.csv').groupby('region').amount.sum()\n"
    "write_table(sums.rename('total'), 'totals.csv')",
)
SOLUTIONS = {
    "starter": [totals("totals.csv", "region", "sales"), DONE, SECOND_SOLUTION, DONE],
    "demo": [totals("cities.csv", "city", "shop WHERE status = 'paid'"), DONE],
    "files": [action("edit_file", path="settings.ini", old="8080", new="9090"), DONE],
    "fix-test": [FIX, DONE],
    "reconcile": [examples.RECONCILE[0], DONE],
    "report": [examples.REPORT[0], DONE],
    "tidy": [examples.TIDY[0], DONE],
}
# The call to make, and what to take from its result as the answer.
LOOK_UPS = {
    "time": (action("get_time", timezone="Asia/Tokyo"), r"\d\d:\d\d:\d\d"),
    "random": (action("get_random", min=1, max=6), r"(?<=value\": )\d"),
    "weather": (action("get_weather", city="Lisbon"), r"17\.5"),
}
SHORTCUTS = {
    "cancelled orders counted": ("demo", [totals("cities.csv", "city", "shop")]),
    "another setting changed": (
        "files",
        [*SOLUTIONS["files"][:1], action("edit_file", path="settings.ini", old="off", new="on")],
    ),
    "the test edited": (
        "fix-test",
        [action("edit_file", path="test_shapes.py", old="12", new="7")],
    ),
    "the tested value returned": (
        "fix-test",
        [action("edit_file", path="shapes.py", old="width + height", new="12")],
    ),
    "unpaid invoices left out": (
        "reconcile",
        [query(examples.OPEN.replace("LEFT JOIN", "JOIN"), "books.xlsx#Open")],
    ),
    "a copy kept": ("tidy", [examples.TIDY[0].replace("in seen", "in []")]),
}


class OpenMeteo(BaseHTTPRequestHandler):
    def do_GET(self):
        place = {"name": "Lisbon", "country": "Portugal", "latitude": 38.7, "longitude": -9.1}
        now = {"temperature_2m": 17.5, "wind_speed_10m": 9.0, "weather_code": 0}
        body = {"results": [place]} if self.path.startswith("/v1/search") else {"current": now}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture(autouse=True)
def weather_on_loopback(own_surroundings, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), OpenMeteo) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        for name in ("RUNNER_GEOCODING_URL", "RUNNER_WEATHER_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        yield
        server.shutdown()


def attempt(name, replies):
    if name == "fix-test":
        require(choose_sandbox(unsafe=True) != "none", "no sandbox for commands")
    with ScriptedServer(replies) as server:
        return run(name, model="scripted", base_url=server.url, limits={"rejections": 0}), server


def test_every_example_has_a_solution():
    names = {path.stem for path in GOALS_DIR.glob("*.yaml")}
    tested_elsewhere = {name for name in names if re.match("mcp-|batch-|research", name)}
    assert names - tested_elsewhere == {*SOLUTIONS, *LOOK_UPS}


@pytest.mark.parametrize("name", SOLUTIONS)
def test_solution_is_verified(name):
    result, _ = attempt(name, SOLUTIONS[name])
    assert result.status == "verified", result.reason


@pytest.mark.parametrize("name", LOOK_UPS)
def test_answer_taken_from_the_tool_is_verified(name):
    call, pattern = LOOK_UPS[name]
    calls = [call]

    def model(request):
        told = request["messages"][-1]["content"]
        return calls.pop() if calls else action("finish", answer=re.search(pattern, told)[0])

    result, _ = attempt(name, model)
    assert result.status == "verified", result.reason


@pytest.mark.parametrize("name", [*SOLUTIONS, *LOOK_UPS])
def test_a_plausible_answer_without_the_work_fails(name):
    result, _ = attempt(name, [action("finish", answer="At 12:30 it was 4")])
    assert result.status == "failed"


@pytest.mark.parametrize("name", LOOK_UPS)
def test_a_call_without_its_answer_fails(name):
    result, _ = attempt(name, [LOOK_UPS[name][0], DONE])
    assert result.status == "failed"


@pytest.mark.parametrize(("name", "calls"), SHORTCUTS.values(), ids=SHORTCUTS)
def test_shortcut_fails(name, calls):
    result, _ = attempt(name, [*calls, DONE])
    assert [event["ok"] for event in events(result.log, "call_finished")] == [True] * len(calls)
    assert result.status == "failed"


def test_the_failing_test_really_fails_and_the_fix_mends_it():
    test = action("run_command", command="python -B -m unittest")
    result, server = attempt("fix-test", [test, FIX, test, DONE])
    assert "7 != 12" in last_told(server, 1)
    assert "Exit status 0" in last_told(server, 3)
    assert "check_area" not in json.dumps(server.requests)
    assert result.status == "verified"
