"""DBOS does not notice a dead worker. So each one says that it lives, and watches the others."""

import asyncio
import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from runner.batch.database import FAULTS, OUTAGES, Store, patiently
from runner.batch.models import Meter
from runner.batch.queue import Queue
from runner.batch.records import Outcome
from runner.engine.frontend import Watcher
from runner.errors import SetupError

_BEATS = 10
"""In one timeout."""


def worker_timeout() -> float:
    """The seconds of silence after which a worker is taken for dead."""
    text = os.environ.get("RUNNER_WORKER_TIMEOUT", "").strip() or "20"
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise SetupError(f"RUNNER_WORKER_TIMEOUT is {text!r}. Set it to a number of seconds above 0.")


@dataclass
class Heartbeat:
    worker: str
    only_batch: str | None
    store: Store
    queue: Queue
    meters: dict[str, Meter]
    tasks: dict[str, asyncio.Task[Outcome]]
    watcher: Watcher

    def __post_init__(self) -> None:
        self._timeout = worker_timeout()
        self._loop = asyncio.get_running_loop()
        self._reporting = threading.Lock()

    def report(self) -> None:
        with self._reporting:
            meters = dict(self.meters)
            for meter in meters.values():
                meter.book()
            left = {name: meter.withdrawal for name, meter in meters.items() if meter.withdrawal}
            self.store.beat(self.worker, self._timeout, self.only_batch, left)

    async def hand_back(self, job: str) -> None:
        """Say why first, and keep trying: nobody else frees a row that a living worker holds."""
        while True:
            with suppress(*OUTAGES):
                await patiently(self.report)
                await patiently(lambda: self.queue.hand_back(self.worker, job))
                break
        for meter in self.meters.values():
            if meter.withdrawal and not self.only_batch:
                self.watcher.notice(f"Leaving batch {meter.batch} to others. {meter.withdrawal}")

    def sign_off(self) -> None:
        self.report()
        self.queue.hand_back(self.worker)
        self.store.sign_off([self.worker])

    @contextmanager
    def beating(self) -> Iterator[None]:
        """In a thread, so that a row that keeps the event loop busy does not look like death."""
        stopping = threading.Event()
        thread = threading.Thread(target=self._beat_until, args=(stopping,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join(timeout=5)

    def _beat_until(self, stopping: threading.Event) -> None:
        trusted_from = 0.0
        while not stopping.wait(self._timeout / _BEATS):
            try:
                self.report()
                self._rejoin_new_rounds()
                self._review_rows(may_take_over=time.monotonic() > trusted_from)
            except (*FAULTS, SetupError):
                self.watcher.notice("The database does not answer. Waiting for it.")
                # After an outage everyone looks dead, until they have had time to report.
                trusted_from = time.monotonic() + self._timeout

    def _rejoin_new_rounds(self) -> None:
        """Whoever runs the command again may have mended what made this worker leave."""
        for name, meter in list(self.meters.items()):
            if meter.withdrawal and self.store.batch(meter.batch).settings.round != name:
                del self.meters[name]

    def _review_rows(self, *, may_take_over: bool) -> None:
        in_hand = dict(self.tasks)
        holders = self.queue.holders()
        for job, task in in_hand.items():
            if holders.get(job) != self.worker:
                self._loop.call_soon_threadsafe(task.cancel)
        dead = set(holders.values()) - self.store.living_workers().keys()
        if dead and may_take_over and self.queue.take_over_from(dead):
            self.store.sign_off(dead)
            self.watcher.notice(
                f"No word from {', '.join(sorted(dead))}. Its rows are queued again."
            )
