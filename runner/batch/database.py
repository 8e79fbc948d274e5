"""Reach the database, sit out a restart of it, and give one clear message when that fails."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import sqlalchemy as sa
from dbos import DBOS
from dbos import error as dbos_errors
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from runner.errors import SetupError
from runner.models.choice import public_url
from runner.threads import in_thread

T = TypeVar("T")

FAULTS = (sa.exc.SQLAlchemyError, dbos_errors.DBOSException)
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
PATIENCE_SECONDS = 60
_FORM = (
    "Write it like postgresql://USER:PASSWORD@HOST:5432/NAME, with the password percent-encoded."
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
