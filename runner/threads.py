"""Waiting beside the event loop: for blocking work, or for a person."""

import asyncio
import contextvars
import os
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_Inbox = queue.SimpleQueue[Callable[[], None]]
_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # A forked child has none of the threads.


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but work that never returns cannot keep the process from ending."""
    future: Future[T] = Future()
    context = contextvars.copy_context()

    def job() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(context.run(work))
        except (StopIteration, SystemExit, KeyboardInterrupt) as error:
            # Raised in a task, these would hang it or stop the whole loop.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put(job)
    return await asyncio.wrap_future(future)


async def stoppable(work: Callable[[threading.Event], T]) -> T:
    """Work in a thread. A cancellation sets the event that it is given, and waits for its end."""
    cancelled = threading.Event()
    result = asyncio.ensure_future(in_thread(lambda: work(cancelled)))
    try:
        return await asyncio.shield(result)
    except asyncio.CancelledError:
        cancelled.set()
        await asyncio.gather(result, return_exceptions=True)
        raise


@contextmanager
def suspended(deadline: asyncio.Timeout | None) -> Iterator[None]:
    """Move a deadline on by the time that the block takes."""
    if deadline is None or deadline.expired() or (due := deadline.when()) is None:
        yield
        return
    loop = asyncio.get_running_loop()
    left = due - loop.time()
    deadline.reschedule(None)
    try:
        yield
    finally:
        deadline.reschedule(loop.time() + left)


def _serve(inbox: _Inbox) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)
