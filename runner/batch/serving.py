"""Be a worker for every batch in a database."""

import asyncio
import os
import socket
from contextlib import AsyncExitStack
from dataclasses import replace

from runner.batch.database import connected, parse_url, shown
from runner.batch.models import Models
from runner.batch.places import Place
from runner.batch.queue import Queue
from runner.batch.store import Store
from runner.batch.worker import Worker, default_concurrency
from runner.config import runs_dir_for
from runner.engine.frontend import Watcher
from runner.engine.options import Options, plan_for
from runner.goal.model import Goal
from runner.models.endpoint import embedded_spec, resolve
from runner.models.providers import PRESETS
from runner.protocols import protocol_named
from runner.wording import counted


async def serve(db: str, options: Options, concurrency: int | None, watcher: Watcher) -> None:
    """Until cancelled."""
    url = parse_url(db)
    _check_flags(options)
    concurrency = concurrency or default_concurrency(options.model)
    async with AsyncExitStack() as stack:
        engine = stack.enter_context(connected(url))
        place = Place(runs_dir_for(options.runs_dir))
        worker = Worker(
            id=f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}",
            options=replace(options, runs_dir=place.runs_dir),
            concurrency=concurrency,
            place=place,
            store=Store(engine),
            queue=Queue(engine),
            models=Models(stack, concurrency),
            watcher=watcher,
        )
        async with worker.working():
            watcher.notice(
                f"Worker {worker.id} is ready for {counted(concurrency, 'row')} at a time "
                f"from {shown(url)}."
            )
            await asyncio.Event().wait()


def _check_flags(options: Options) -> None:
    """A mistake is better found now than when the first row comes."""
    plan = plan_for(Goal(goal="Any."), options)
    protocol_named(plan.protocol)
    provider = (options.model or "").partition(":")[0]
    is_complete = options.model and (options.base_url or provider in PRESETS)
    if is_complete and embedded_spec(plan.choice) is None:
        resolve(plan.choice)
