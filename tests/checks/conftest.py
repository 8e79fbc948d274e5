import asyncio

import pytest

from runner import Goal, Workspace
from runner.checks.running import baseline, run_checks
from runner.files.snapshots import SnapshotStore
from tests.goal.conftest import goal_file, workspace  # noqa: F401


@pytest.fixture
def begin(workspace, tmp_path):  # noqa: F811
    """Starts a run on some files. Gives a function that writes more, and runs the checks."""

    def start(checks, files=None, **keys):
        goal = Goal(goal="x", checks=checks, **keys)
        write(workspace, files)
        store = SnapshotStore(tmp_path / "snapshots", workspace)
        first = {
            "baseline": baseline(goal, workspace),
            "start": (store, store.take(full_scan=True).id),
        }

        def check(files=None, answer="", ask=None):
            write(workspace, files)
            results = asyncio.run(
                run_checks(goal, workspace, answer=answer, called=(), ask=ask, **first)
            )
            for result in results:
                assert (
                    result.passed
                    == bool(result.proven)
                    == (not result.problem)
                    == (not result.detail)
                )
            return results if len(results) > 1 else results[0]

        return check

    return start


def write(workspace: Workspace, files):  # noqa: F811
    for path, content in (files or {}).items():
        if content is None:
            workspace.delete(path)
        else:
            workspace.write_bytes(path, content.encode() if isinstance(content, str) else content)
