import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from runner.cli import main
from tests.support.running import write_goal


@pytest.fixture
def goals():
    """Writes goals/g1.yaml and so on, each of which wants the answer "right"."""

    def write(count=1, **keys):
        Path("goals").mkdir(exist_ok=True)
        usual = {"checks": [{"equals": "right"}], "limits": {"rejections": 0}}
        for number in range(1, count + 1):
            write_goal(f"goals/g{number}.yaml", **{"goal": f"Task {number}."} | usual | keys)

    return write


@pytest.fixture
def compare(capsys):
    """Runs the command in this process. `json` is what it printed, when asked for JSON."""

    def command(server, *arguments, on=("goals",), as_json=True):
        model = [] if {"--model", "--models"} & {*arguments} else ["--model", "scripted"]
        flags = [*model, "--base-url", server.url, *["--json"] * as_json, *arguments]
        with pytest.raises(SystemExit) as exited:
            main(["compare", *on, *flags])
        out, err = capsys.readouterr()
        found = json.loads(out) if as_json and out else None
        arms = {arm["arm"]: arm for arm in found["arms"]} if found else None
        return SimpleNamespace(code=exited.value.code, out=out, err=err, json=found, arms=arms)

    return command
