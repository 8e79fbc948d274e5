import pytest

from runner import Goal, Workspace


@pytest.fixture
def goal_file(tmp_path, monkeypatch):
    """Writes goal.yaml, and any files beside it, in a project folder that is the current one."""
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)

    def write(text, beside=()):
        for name in beside:
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(f"content of {name}")
        (project / "goal.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return "goal.yaml"

    return write


@pytest.fixture
def load(goal_file):
    return lambda text, beside=(), **params: Goal.load(goal_file(text, beside), params)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "files").mkdir()
    return Workspace(tmp_path / "files")
