import pytest

from runner.models import failures
from tests.compare.replies import finish, is_task
from tests.support.scripted import ScriptedServer, Status, action


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(failures, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(failures, "ATTEMPTS", 2)
    monkeypatch.setattr(failures, "PATIENT_ATTEMPTS", 2)


def test_outages_stay_out_of_the_rates_and_are_tried_again(goals, compare):
    goals(2)

    def flaky(body):
        return Status(503) if is_task(body, 1) and "tools" in body else finish(body)

    with ScriptedServer(flaky) as server:
        first = compare(server)
        server.replies, calls = finish, len(server.requests)
        second = compare(server)
    native = first.arms["native"]
    assert (first.code, native["outages"], native["verified"]["rate"]) == (0, 1, 1)
    assert first.json["differences"][0]["goals"] == 1
    assert len(server.requests) == calls + 1
    assert (second.arms["native"]["outages"], second.arms["native"]["verified"]["of"]) == (0, 2)


def test_time_spent_waiting_for_the_provider_is_not_the_models_failure(goals, compare):
    goals(1, limits={"seconds": 0.5})
    with ScriptedServer([Status(429, headers={"Retry-After": "30"})]) as server:
        [run] = compare(server, "--protocols", "text").json["runs"]
    assert (run["status"], run["standing"]) == ("limit", "outage")


def test_server_that_stays_down_ends_the_comparison(goals, compare):
    goals(9)
    with ScriptedServer([Status(503)]) as server:
        done = compare(server)
    assert (done.code, done.json["complete"], len(done.json["runs"])) == (4, False, 5)
    assert done.arms["text"]["verified"]["rate"] is None


def test_goals_that_always_upset_the_server_do_not_block_the_rest(goals, compare):
    goals(4)
    with ScriptedServer(lambda body: finish(body) if is_task(body, 4) else Status(500)) as server:
        stopped, done = compare(server), compare(server)
    assert (stopped.code, done.code, done.arms["text"]["verified"]["count"]) == (4, 0, 1)


@pytest.mark.parametrize("how", ["refuses", "drops"])
def test_arm_without_tool_support_is_no_result_and_costs_no_more(goals, compare, how):
    goals(3)
    refusal = Status(400, {"error": {"message": "This model does not support tools"}})
    props = {"chat_template_caps": {"supports_tool_calls": how != "drops"}}
    with ScriptedServer(lambda b: refusal if "tools" in b else finish(b), props=props) as server:
        done, table = compare(server), compare(server, as_json=False).out
    native = done.arms["native"]
    assert (done.code, native["verified"]["rate"], done.json["differences"]) == (0, None, [])
    assert "--protocol text" in native["unsupported"]
    assert "native is unsupported" in table
    assert sum("tools" in body for body in server.requests) == (how == "refuses")
    assert done.arms["text"]["verified"]["of"] == 3


def test_bad_key_stops_at_once_and_the_mended_one_goes_on(goals, compare):
    goals(3)
    with ScriptedServer([action("finish", answer="right"), Status(401)]) as server:
        stopped = compare(server)
        assert (stopped.code, len(server.requests)) == (4, 2)
        assert "API key" in stopped.err
        server.replies = finish
        assert (compare(server).code, len(server.requests)) == (0, 7)


def test_one_refused_schema_costs_that_run_and_not_the_arm(goals, compare):
    goals(3)
    refusal = Status(400, {"error": {"message": "JSON schema conversion failed"}})
    with ScriptedServer(lambda body: refusal if is_task(body, 2) else finish(body)) as server:
        first, again = [compare(server, "--protocols", "constrained") for _ in range(2)]
    for arm in (first.arms["constrained"], again.arms["constrained"]):
        assert (arm["unsupported"], arm["outages"], arm["verified"]["count"]) == (None, 1, 2)
    assert len(server.requests) == 4
