"""The queue in its database: how to reach it, DBOS, and the tables that we keep beside DBOS's."""

import logging
import math
import re
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NoReturn, TypeVar
from urllib.parse import unquote

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from dbos import error as dbos_errors
from dbos._dbos import _get_dbos_instance
from dbos._serialization import DBOSDefaultSerializer
from sqlalchemy.dialects import postgresql, sqlite
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from runner.batch.records import Outcome, RoundSettings, RowJob, dump, parse
from runner.errors import SetupError
from runner.models.choice import public_url
from runner.steplog.folders import new_run_id
from runner.threads import in_thread

T = TypeVar("T")

FAULTS = (sa.exc.SQLAlchemyError, dbos_errors.DBOSException)
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
_PATIENCE_SECONDS = 60
_FORM = (
    "Write it like postgresql://USER:PASSWORD@HOST:5432/NAME, with the password percent-encoded."
)
_MAX_TAKEOVERS = 10
_MAX_CONCURRENCY = 1000
_APPLICATION = "goal-runner"
_VERSION = "jobs-1"
"""Of the records. DBOS's default, a hash of the source, would strand rows at each upgrade."""
_WORKFLOW = "row"
_POLL_SECONDS = 0.1
_GIVEN_UP = "MAX_RECOVERY_ATTEMPTS_EXCEEDED"
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", _GIVEN_UP]
_OPEN = ["ENQUEUED", "PENDING"]
_PAGE = 500

_SCHEMA_LOCK = 0x72756E6E6572
_tables = sa.MetaData()
_batches = sa.Table(
    "runner_batches",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("work", sa.Text, nullable=False, index=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("terms", sa.JSON, nullable=False),
    sa.Column("tokens", sa.BigInteger, nullable=False, default=0),
    sa.Column("cost", sa.Double, nullable=False, default=0),
    sa.Column("submitted", sa.Double, nullable=False),
)
_archives = sa.Table(
    "runner_parcels",
    _tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
_workers = sa.Table(
    "runner_workers",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("alive_until", sa.Double, nullable=False),
    sa.Column("only_batch", sa.Text),
    sa.Column("withdrawals", sa.JSON, nullable=False),
)


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise SetupError(f"--db: this is not a database URL. {_FORM}") from None
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return sqlite_url(Path(str(url.database)))
    # An "@" past the password means that part of the password would be taken for something else.
    misread = "@" in f"{url.host}{url.database}"
    if backend not in ("postgresql", "postgres") or not url.database or misread:
        raise SetupError(f"--db: this is not the URL of a PostgreSQL database. {_FORM}")
    return url.set(drivername="postgresql+psycopg", query={"connect_timeout": "5", **url.query})


def sqlite_url(file: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(file.resolve()))


def shown(url: sa.URL) -> str:
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    return public_url(url.set(drivername="postgresql").render_as_string())


def _explain(url: sa.URL, error: Exception) -> str:
    """One line that holds no password."""
    said = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
    for secret in filter(None, (url.password, url.query.get("password"))):
        for form in (str(secret), unquote(str(secret))):
            said = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", "***", said)
    remedy = "Check --db, and that the server is running."
    if url.get_backend_name() == "sqlite":
        remedy = "Check its folder and the free space. If it is damaged, delete it to start over."
    return f"Cannot use the database {shown(url)}: {said.rstrip('.')}. {remedy}"


@contextmanager
def open_queue(url: sa.URL) -> Iterator["Queue"]:
    """The tables are made if need be. Any fault inside becomes a `SetupError`."""
    for name in ("dbos", "sqlalchemy.pool", "psycopg"):
        logger = logging.getLogger(name)
        logger.disabled, logger.handlers = True, [logging.NullHandler()]
    is_sqlite = url.get_backend_name() == "sqlite"
    engine = sa.create_engine(url, pool_size=5, max_overflow=5, pool_pre_ping=not is_sqlite)
    if is_sqlite:
        sa.event.listen(engine, "connect", _tune_sqlite)
    try:
        _migrate(engine)
        yield Queue(engine)
    except FAULTS as error:
        raise SetupError(_explain(url, error)) from None
    finally:
        engine.dispose()


async def patiently(work: Callable[[], T]) -> T:
    """Call the database from the event loop."""
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(OUTAGES),
        wait=wait_fixed(1),
        stop=stop_after_delay(_PATIENCE_SECONDS),
        reraise=True,
    )
    result: T = await retrying(in_thread, work)
    return result


def _migrate(engine: sa.Engine) -> None:
    try:
        engine.connect().close()
    except sa.exc.OperationalError as error:
        if not re.search('database ".*" does not exist', str(error)):  # DBOS creates it.
            raise
    DBOS.migrate(engine.url.render_as_string(hide_password=False))


def _tune_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    # A power cut may lose the last commits. Those rows are then read again from their logs.
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=1", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


class Store:
    """What DBOS does not keep: batches' settings and spending, files, and which workers live."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        is_sqlite = engine.dialect.name == "sqlite"
        self._insert: Any = sqlite.insert if is_sqlite else postgresql.insert
        # The database's clock, since those of the machines may differ.
        seconds = "(julianday('now') * 86400)" if is_sqlite else "date_part('epoch', now())"
        self._now = sa.literal_column(seconds, sa.Double)
        with engine.begin() as db:
            lock = f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})"
            db.execute(sa.text("BEGIN IMMEDIATE" if is_sqlite else lock))
            _tables.create_all(db)

    def earlier_batches(self, work: str) -> list[tuple[str, str]]:
        """The id and model of each batch of this work, the latest first."""
        query = sa.select(_batches.c.id, _batches.c.model).where(_batches.c.work == work)
        return [(r.id, r.model) for r in self._run(query.order_by(_batches.c.submitted.desc()))]

    def open_batch(self, batch: str | None, work: str, model: str, settings: RoundSettings) -> str:
        """Give a batch new settings. Without an id, start one."""
        batch = batch or new_run_id()
        values = {"work": work, "model": model, "terms": settings.stored()}
        self._upsert(_batches, batch, values | {"submitted": self._now})
        return batch

    def settings(self, batch: str) -> RoundSettings:
        for row in self._run(sa.select(_batches.c.terms).where(_batches.c.id == batch)):
            with suppress(ValueError):
                return RoundSettings.from_stored(row.terms)
        raise SetupError(f"Batch {batch} is damaged in the database. Run it again with --fresh.")

    def overspent(self, batch: str, budget: Mapping[str, float]) -> str | None:
        """Why no more may be spent."""
        for spent in self._run(sa.select(_batches).where(_batches.c.id == batch)):
            for name, limit in budget.items():
                if (spent.cost if name == "cost" else spent.tokens) >= limit:
                    amount = f"${limit:g}" if name == "cost" else f"{limit:,.0f} tokens"
                    return f"The budget of {amount} is used up. Raise it with --budget {name}=N."
        return None

    def spend(self, batch: str, tokens: int, cost: float) -> None:
        more = {"tokens": _batches.c.tokens + tokens, "cost": _batches.c.cost + cost}
        self._run(sa.update(_batches).where(_batches.c.id == batch).values(more))

    def has_archive(self, name: str) -> bool:
        return bool(self._run(sa.select(_archives.c.name).where(_archives.c.name == name)))

    def put_archive(self, name: str, data: bytes) -> None:
        self._run(self._insert(_archives).values(name=name, data=data).on_conflict_do_nothing())

    def archive(self, name: str) -> bytes:
        for row in self._run(sa.select(_archives.c.data).where(_archives.c.name == name)):
            return bytes(row.data)
        raise SetupError(f"The files {name} are gone from the database.")

    def beat(
        self, worker: str, seconds: float, only_batch: str | None, withdrawals: dict[str, str]
    ) -> None:
        """Say that a worker lives for so much longer, and which rounds it has left, and why."""
        values = {"only_batch": only_batch, "withdrawals": withdrawals}
        self._upsert(_workers, worker, values | {"alive_until": self._now + seconds})

    def sign_off(self, workers: Iterable[str]) -> None:
        self._run(sa.delete(_workers).where(_workers.c.id.in_(workers)))

    def living_workers(self, batch: str | None = None) -> dict[str, dict[str, str]]:
        """Each worker's withdrawals. With `batch`, only of those that may work on it."""
        living = self._run(sa.select(_workers).where(_workers.c.alive_until > self._now))
        return {w.id: w.withdrawals for w in living if not batch or w.only_batch in (None, batch)}

    def _upsert(self, table: sa.Table, key: str, values: dict[str, Any]) -> None:
        insert = self._insert(table).values(id=key, **values)
        self._run(insert.on_conflict_do_update(index_elements=["id"], set_=values))

    def _run(self, statement: Any) -> list[Any]:
        with self._engine.begin() as db:
            result = db.execute(statement)
            return list(result) if result.returns_rows else []


class Queue:
    """All that is asked of DBOS. A batch is a queue, and a row is a workflow on it."""

    def __init__(self, engine: sa.Engine) -> None:
        _refuse_pickle()
        self.store = Store(engine)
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
            worker_concurrency=_MAX_CONCURRENCY,
            limiter=limiter,
            polling_interval_sec=_POLL_SECONDS,
            on_conflict="always_update",
        )

    def close(self, batch: str) -> None:
        """Workers take no more of its rows, which stay queued."""
        self._client.delete_queue(batch)

    def add(self, jobs: Iterable[RowJob]) -> None:
        """DBOS leaves a job that it already has as it is."""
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

    def outcomes(self, ids: list[str]) -> dict[str, Outcome]:
        """Of the jobs among these that have ended."""
        rows = self._list(workflow_ids=ids, status=_ENDED, load_output=True)
        return {row.workflow_id: _outcome(row) for row in rows}

    def _list(self, *, load_output: bool = False, **filters: Any) -> list[Any]:
        return self._client.list_workflows(load_input=False, load_output=load_output, **filters)

    @asynccontextmanager
    async def serving(
        self,
        worker: str,
        only_batch: str | None,
        work: Callable[[RowJob], Awaitable[Outcome]],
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

        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=_MAX_TAKEOVERS)
        async def row(job: Any) -> Any:
            return dump(await work(parse(RowJob, job)))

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


def _outcome(row: Any) -> Outcome:
    if row.status == _GIVEN_UP:
        return Outcome("error", f"{_MAX_TAKEOVERS + 1} workers in turn died while on this row.")
    try:
        return parse(Outcome, row.output)
    except ValueError:
        return Outcome("error", f"The queue has no usable result: {row.error or row.status}")


# DBOS has no setting for these two. The dependency is held to one minor version, and
# tests/batch/test_dbos_patches.py fails when DBOS no longer works as they need it to.


def _refuse_pickle() -> None:
    """Whatever serializer it is given, DBOS unpickles a row that is marked as pickled."""

    def refuse(_: str) -> NoReturn:
        raise ValueError("Only JSON is read from the queue.")

    vars(DBOSDefaultSerializer)["deserialize"] = refuse


def _limit_intake(room: Callable[[str, int], int]) -> None:
    """DBOS has one `worker_concurrency` for all of a queue's workers, and takes the difference
    between that and its own count. So the count is where a worker can set its own limit."""
    active = _get_dbos_instance()._active_workflows_set

    def count(batch: str) -> int:
        return _MAX_CONCURRENCY - max(0, room(batch, len(active.activeList())))

    vars(active)["count_for_queue"] = count
