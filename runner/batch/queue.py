"""All that is asked of DBOS. A batch is a queue, and a row is a workflow on it."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import count
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from runner.batch.dbos_patches import MAX_CONCURRENCY, limit_intake, refuse_pickle
from runner.batch.records import PENDING, Job, Outcome, dump, parse
from runner.threads import in_thread

MAX_TAKEOVERS = 10
_APPLICATION = "goal-runner"
_VERSION = "jobs-1"
"""Of the records. DBOS's default, a hash of the source, would strand rows at each upgrade."""
_WORKFLOW = "row"
_POLL_SECONDS = 0.1
_GIVEN_UP = "MAX_RECOVERY_ATTEMPTS_EXCEEDED"
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", _GIVEN_UP]
_OPEN = ["ENQUEUED", "PENDING"]
_PAGE = 500


class Queue:
    def __init__(self, engine: sa.Engine) -> None:
        refuse_pickle()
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
                self._client.enqueue_in_transaction(db, options, dump(job))

    def remove(self, ids: Sequence[str]) -> None:
        for at in range(0, len(ids), _PAGE):
            self._client.delete_workflows(list(ids[at : at + _PAGE]))

    def hand_back(self, worker: str, job: str | None = None) -> None:
        """Queue again what a worker still holds: one row, or all."""
        if held := self._list(executor_id=worker, status="PENDING", workflow_ids=job and [job]):
            self._client.resume_workflows([row.workflow_id for row in held])

    def unfinished(self, batch: str) -> Iterator[str]:
        for offset in count(0, _PAGE * 4):
            rows = self._list(queue_name=batch, status=_OPEN, limit=_PAGE * 4, offset=offset)
            if not rows:
                return
            yield from (row.workflow_id for row in rows)

    def holders(self, batch: str | None = None) -> dict[str, str]:
        """The worker of each row that has been taken."""
        rows = self._list(status="PENDING", queue_name=batch)
        return {row.workflow_id: row.executor_id for row in rows}

    def outcomes(self, ids: list[str], *, pending: bool = False) -> dict[str, Outcome]:
        """Of the jobs among these that have ended. With `pending`, also of those still queued."""
        statuses = _ENDED + _OPEN * pending
        rows = self._list(workflow_ids=ids, status=statuses, load_output=True) if ids else []
        return {row.workflow_id: _outcome(row) for row in rows}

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
            return dump(await work(parse(Job, job)))

        limit_intake(room)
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


def _outcome(row: Any) -> Outcome:
    if row.status in _OPEN:
        return PENDING
    if row.status == _GIVEN_UP:
        return Outcome("error", f"{MAX_TAKEOVERS + 1} workers in turn died while on this row.")
    try:
        return parse(Outcome, row.output)
    except ValueError:
        return Outcome("error", f"The queue has no usable result: {row.error or row.status}")
