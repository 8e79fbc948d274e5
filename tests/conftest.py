import os
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from runner.sandbox.commands import why_unusable
from tests.support.parts import require

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")

_KEPT = {"RUNNER_CACHE_DIR"}


@pytest.fixture(scope="session")
def one_solution(tmp_path_factory):
    """A config folder that turns cross-checks off, since most scripts hold a single solution."""
    home = tmp_path_factory.mktemp("config")
    (home / "goal-runner").mkdir()
    (home / "goal-runner" / "config.yaml").write_text("cross_check: false\n")
    return home


@pytest.fixture
def true_defaults(own_surroundings, tmp_path_factory, monkeypatch):
    """No config file at all, as for a new user."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "no-config"))


@pytest.fixture(scope="session")
def closed_port():
    """An address of our own at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def own_surroundings(tmp_path, tmp_path_factory, monkeypatch, one_solution, closed_port):
    """Each test has a folder to itself, and none of the user's keys or settings."""
    for name in set(os.environ) - _KEPT:
        if name.startswith(("RUNNER_", "OPENAI_", "OTEL_", "TRACEPARENT")) or name.endswith(
            "_API_KEY"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(one_solution))
    for name in ("OLLAMA_HOST", "LMSTUDIO_HOST"):  # The user's own servers are never asked.
        monkeypatch.setenv(name, closed_port)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["bubblewrap", "landlock"])
def sandbox(request):
    require(why_unusable(request.param) is None, f"{request.param}: {why_unusable(request.param)}")
    return request.param
