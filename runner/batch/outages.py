"""Call the database from the event loop, and sit out a restart of it."""

from collections.abc import Callable
from typing import TypeVar

from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from runner.threads import in_thread

T = TypeVar("T")
OUTAGES = (OperationalError, InterfaceError, PoolTimeout)
PATIENCE_SECONDS = 60


async def patiently(work: Callable[[], T]) -> T:
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(OUTAGES),
        wait=wait_fixed(1),
        stop=stop_after_delay(PATIENCE_SECONDS),
        reraise=True,
    )
    result: T = await retrying(in_thread, work)
    return result
