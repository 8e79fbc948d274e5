import json

import pytest

from runner import SetupError
from runner.goal.loader import from_record, is_masked, to_record, unmasked

SERVERS = """
goal: x
inputs: a.txt
params: {token: secret-default}
mcp:
  one: {command: s, env: {A: secret-a, B: "${{ env.B }}", C: "${{ token }}"}}
  two:
    url: http://me:secret-b@127.0.0.1:9/mcp?key=secret-c
    headers: {Authorization: "Bearer ${{ env.T }}", X: "secret-d${{ env.U }}"}
"""


def through_json(goal):
    return from_record(json.loads(json.dumps(to_record(goal))))


def test_a_record_needs_no_file_and_fills_nothing_again(load):
    text = "goal: ${{ v }}\ninputs: a.txt\nlimits: {steps: 4}\nchecks: {schema: {const: 1}}"
    goal = load(text, ["a.txt"], v="${{ other }}")
    goal.source.unlink()
    (goal.folder / "a.txt").unlink()
    recorded = through_json(goal)
    assert recorded == goal
    assert recorded.limits.model_fields_set == {"steps"}
    assert not is_masked(recorded)


def test_secrets_stay_out_of_the_record_and_come_back_from_the_file(load):
    goal = load(SERVERS, ["a.txt"])
    assert "secret-" not in json.dumps(to_record(goal))
    recorded = through_json(goal)
    assert is_masked(recorded)
    assert recorded.mcp["two"].headers["Authorization"] == "Bearer ${{ env.T }}"
    assert recorded.mcp["two"].variables == ["T", "U"]
    (goal.folder / "a.txt").unlink()
    restored = unmasked(recorded)
    assert restored.mcp == goal.mcp
    assert "secret-" not in json.dumps(to_record(restored))


def test_a_secret_that_was_set_must_be_set_again(load):
    goal = load(SERVERS, ["a.txt"], token="secret-given")
    assert "secret-" not in json.dumps(to_record(goal))
    with pytest.raises(SetupError, match="--set token=VALUE"):
        unmasked(through_json(goal))
    assert unmasked(through_json(goal), {"token": "secret-given"}).mcp == goal.mcp
