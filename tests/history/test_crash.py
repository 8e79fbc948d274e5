import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def test_random_kills_lose_no_step_and_repeat_none():
    command = [sys.executable, "-m", "benchmarks.crash", "--kills", "6", "--seed", "7"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    figures = json.loads(done.stdout)
    assert (sum(figures["kills_by_step"].values()), figures["faults"]) == (6, [])
