"""The two places where we reach into DBOS, which has no setting for either.

The dependency is held to one minor version, and tests/batch/test_dbos_patches.py fails when these
names, or the way in which DBOS uses them, change.
"""

from collections.abc import Callable
from typing import NoReturn

from dbos._dbos import _get_dbos_instance
from dbos._serialization import DBOSDefaultSerializer

MAX_CONCURRENCY = 1000


def refuse_pickle() -> None:
    """Whatever serializer it is given, DBOS unpickles a row that is marked as pickled."""

    def refuse(_: str) -> NoReturn:
        raise ValueError("Only JSON is read from the queue.")

    vars(DBOSDefaultSerializer)["deserialize"] = refuse


def limit_intake(room: Callable[[str, int], int]) -> None:
    """DBOS has one `worker_concurrency` for all of a queue's workers, and takes the difference
    between that and its own count. So the count is where a worker can set its own limit."""
    active = _get_dbos_instance()._active_workflows_set

    def count(batch: str) -> int:
        return MAX_CONCURRENCY - max(0, room(batch, len(active.activeList())))

    vars(active)["count_for_queue"] = count
