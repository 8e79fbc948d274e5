"""The database behind a queue: how to reach it, and the tables that we keep beside DBOS's."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import sqlalchemy as sa
from dbos import DBOS
from dbos import error as dbos_errors
from sqlalchemy.dialects import postgresql, sqlite
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from runner.batch.records import RoundSettings, dump, parse
from runner.errors import SetupError
from runner.models.choice import public_url
from runner.steplog.folders import new_run_id
from runner.threads import in_thread

T = TypeVar("T")

FAULTS = (sa.exc.SQLAlchemyError, dbos_errors.DBOSException)
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
PATIENCE_SECONDS = 60
_FORM = (
    "Write it like postgresql://USER:PASSWORD@HOST:5432/NAME, with the password percent-encoded."
)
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


def explain(url: sa.URL, error: Exception) -> str:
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
def connected(url: sa.URL) -> Iterator[sa.Engine]:
    """An engine on a database that has DBOS's tables. Any fault inside becomes a `SetupError`."""
    for name in ("dbos", "sqlalchemy.pool", "psycopg"):
        logger = logging.getLogger(name)
        logger.disabled, logger.handlers = True, [logging.NullHandler()]
    is_sqlite = url.get_backend_name() == "sqlite"
    engine = sa.create_engine(url, pool_size=5, max_overflow=5, pool_pre_ping=not is_sqlite)
    if is_sqlite:
        sa.event.listen(engine, "connect", _tune_sqlite)
    try:
        _migrate(engine)
        yield engine
    except FAULTS as error:
        raise SetupError(explain(url, error)) from None
    finally:
        engine.dispose()


async def patiently(work: Callable[[], T]) -> T:
    """Call the database from the event loop."""
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(OUTAGES),
        wait=wait_fixed(1),
        stop=stop_after_delay(PATIENCE_SECONDS),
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


@dataclass(frozen=True)
class Batch:
    id: str
    settings: RoundSettings
    tokens: int
    cost: float

    @property
    def overspent(self) -> str | None:
        """Why no more may be spent."""
        for name, limit in self.settings.budget.items():
            if (self.cost if name == "cost" else self.tokens) >= limit:
                amount = f"${limit:g}" if name == "cost" else f"{limit:,.0f} tokens"
                return f"The budget of {amount} is used up. Raise it with --budget {name}=N."
        return None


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
        values = {"work": work, "model": model, "terms": dump(settings), "submitted": self._now}
        self._upsert(_batches, batch, values)
        return batch

    def batch(self, batch: str) -> Batch:
        for row in self._run(sa.select(_batches).where(_batches.c.id == batch)):
            try:
                return Batch(batch, parse(RoundSettings, row.terms), row.tokens, row.cost)
            except ValueError:
                break
        raise SetupError(f"Batch {batch} is damaged in the database. Run it again with --fresh.")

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
