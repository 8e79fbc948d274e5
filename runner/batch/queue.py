"""All that is asked of DBOS. A batch is a queue, and a row is a workflow on it."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any, NoReturn

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from dbos._dbos import _get_dbos_instance
from dbos._serialization import DBOSDefaultSerializer

from runner.batch.messages import Job, Outcome, parse
from runner.threads import in_thread

MAX_CONCURRENCY = 1000
MAX_TAKEOVERS = 10
_APPLICATION = "goal-runner"
_VERSION = "jobs-1"
"""Of the messages. DBOS's default, a hash of the source, would strand rows at each upgrade."""
_WORKFLOW = "row"
_POLL_SECONDS = 0.1
_GIVEN_UP = "MAX_RECOVERY_ATTEMPTS_EXCEEDED"
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", _GIVEN_UP]
_PAGE = 500


class Queue:
    def __init__(self, engine: sa.Engine) -> None:
        # Whatever serializer it is given, DBOS unpickles a row that is marked as pickled.
        vars(DBOSDefaultSerializer)["deserialize"] = _refuse_pickle
        self._engine = engine
        self._client = DBOSClient(
            system_database_engine=engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
            retry_connection_errors=False,
        )

    def open(self, batch: str, rows_a_second: float | None) -> None:
        """Let workers take the batch's rows."""
        limiter: Any = None
        if rows_a_second:  # Over a short period, so that a minute's rows do not start at once.
            limit = max(1, math.floor(rows_a_second))
            limiter = {"limit": limit, "period": limit / rows_a_second}
        self._client.register_queue(
            batch,
            worker_concurrency=MAX_CONCURRENCY,
            limiter=limiter,
            polling_interval_sec=_POLL_SECONDS,
            on_conflict="always_update",
        )

    def close(self, batch: str) -> None:
        """Workers take no more of its rows, which stay queued."""
        self._client.delete_queue(batch)

    def add(self, jobs: Iterable[Job]) -> None:
        with self._engine.begin() as db:
            for job in jobs:
                options = EnqueueOptions(
                    workflow_name=_WORKFLOW,
                    queue_name=job.batch,
                    workflow_id=job.id,
                    app_version=_VERSION,
                )
                self._client.enqueue_in_transaction(db, options, asdict(job))

    def remove(self, ids: Sequence[str]) -> None:
        for page in pages(ids):
            self._client.delete_workflows(page)

    def hand_back(self, worker: str, job: str | None = None) -> None:
        """Queue again what a worker still holds: one row, or all."""
        if held := self._list(executor_id=worker, status="PENDING", workflow_ids=job and [job]):
            self._client.resume_workflows([row.workflow_id for row in held])

    def unfinished(self, batch: str) -> set[str]:
        rows = self._list(queue_name=batch, status=["ENQUEUED", "PENDING"])
        return {row.workflow_id for row in rows}

    def holders(self, batch: str | None = None) -> dict[str, str]:
        """The worker of each row that has been taken."""
        rows = self._list(status="PENDING", queue_name=batch)
        return {row.workflow_id: row.executor_id for row in rows}

    def outcomes(self, ids: Sequence[str]) -> Iterator[tuple[str, Outcome]]:
        """Of the jobs among these that have ended."""
        for page in pages(ids):
            for row in self._list(workflow_ids=page, status=_ENDED, load_output=True):
                yield row.workflow_id, _outcome(row)

    def _list(self, *, load_output: bool = False, **filters: Any) -> list[Any]:
        return self._client.list_workflows(load_input=False, load_output=load_output, **filters)

    @asynccontextmanager
    async def serving(
        self,
        worker: str,
        only_batch: str | None,
        work: Callable[[Job], Awaitable[Outcome]],
        room: Callable[[str, int], int],
    ) -> AsyncIterator[None]:
        """Call `work` on this event loop for each row that this process takes.

        `room(batch, held)` says how many more it should take. A row whose `work` is cancelled
        gets no outcome, and DBOS drops the outcome of a row that has passed to another worker.
        """
        DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": self._engine.url.render_as_string(),
                "system_database_engine": self._engine,
                "application_version": _VERSION,
                "executor_id": worker,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "use_listen_notify": False,
                "enable_otlp": False,
            }
        )

        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=MAX_TAKEOVERS)
        async def row(job: Any) -> Any:
            outcome = asdict(await work(parse(Job, job)))
            # A model can send half a character, which no database stores.
            return {name: _whole(value) for name, value in outcome.items()}

        _limit_intake(room)
        if only_batch:
            DBOS.listen_queues([only_batch])
        try:
            DBOS.launch()
            yield
        finally:
            await in_thread(lambda: DBOS.destroy(destroy_registry=True))

    def take_over_from(self, dead_workers: Iterable[str]) -> int:
        """Only while serving."""
        return len(DBOS.recover_workflows(list(dead_workers)))

    def look_now(self, batch: str) -> None:
        """Only while serving: do not wait for the next poll."""
        DBOS.wake_queue(batch)


def pages(items: Sequence[str]) -> Iterator[list[str]]:
    return (list(items[at : at + _PAGE]) for at in range(0, len(items), _PAGE))


def _limit_intake(room: Callable[[str, int], int]) -> None:
    """DBOS has one `worker_concurrency` for all of a queue's workers, and takes the difference
    between that and its own count. So the count is where a worker can set its own limit."""
    active = _get_dbos_instance()._active_workflows_set

    def count(batch: str) -> int:
        return MAX_CONCURRENCY - max(0, room(batch, len(active.activeList())))

    vars(active)["count_for_queue"] = count


def _outcome(row: Any) -> Outcome:
    if row.status == _GIVEN_UP:
        return Outcome("error", f"{MAX_TAKEOVERS + 1} workers in turn died while on this row.")
    try:
        return parse(Outcome, row.output)
    except ValueError:
        return Outcome("error", f"The queue has no usable result: {row.error or row.status}")


def _whole(value: object) -> object:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _refuse_pickle(_: str) -> NoReturn:
    raise ValueError("Only JSON is read from the queue.")
