"""What `make demo` does, with the real model."""

import json
from pathlib import Path

import pytest

from runner import SetupError
from runner.models.local.weights import find_weights
from tests.support.parts import require
from tests.support.running import cli, events


@pytest.mark.real_model
@pytest.mark.timeout(1200)  # The first run downloads and converts the model.
def test_demo_is_verified_on_the_embedded_model():
    try:
        find_weights("")
    except SetupError as error:
        require(False, str(error))

    done = cli("run", "demo", "--json")

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["status"] == "verified"
    assert result["evidence"] == "content"
    tools = [event["tool"] for event in events(result["log"], "call_started")]
    assert {"query_tables", "run_python"} & set(tools)
    shots = [shot for shot in events(result["log"], "snapshot") if shot["cause"] == "call"]
    assert all((Path(result["workspace"]) / path).is_file() for path in shots[-1]["changed"])
    assert "runner log" in done.stderr
