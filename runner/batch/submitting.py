"""Run a batch from the sheet of rows to the sheet of results."""

import asyncio
import os
import re
import socket
import threading
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sqlalchemy import Engine

from runner.batch.database import FAULTS, connected, parse_url, shown, sqlite_url
from runner.batch.ledger import Halt, Ledger
from runner.batch.manifest import Manifest
from runner.batch.messages import Terms
from runner.batch.models import Models
from runner.batch.outages import patiently
from runner.batch.places import Place
from runner.batch.progress import BatchView
from runner.batch.queue import Queue
from runner.batch.results import check_target, write_results
from runner.batch.shipping import digest
from runner.batch.store import Store
from runner.batch.worker import OwnBatch, Worker, default_concurrency
from runner.config import runs_dir_for
from runner.engine.delivery import usable_out
from runner.engine.options import Options, Plan, plan_for
from runner.engine.workspaces import sandbox_for
from runner.errors import SetupError
from runner.goal.loader import Template
from runner.models.choice import hint_for_unused_keys, public_url
from runner.protocols import protocol_named
from runner.threads import in_thread
from runner.toolbox.loading import python_tools

_POLL_SECONDS = 0.25
_SAVE_SECONDS = 30
_LONELY_SECONDS = 3
_VARIABLE = re.compile("[A-Z_][A-Z0-9_]*")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The flags of `runner batch`."""

    template: Template
    rows: Path
    output: Path
    options: Options
    constants: dict[str, str] = field(default_factory=dict)
    out: Path | None = None
    db: str | None = None
    concurrency: int | None = None
    rows_a_second: float | None = None
    budget: dict[str, float] = field(default_factory=dict)
    retry_failed: bool = False
    fresh: bool = False
    work: bool = True


class Submission:
    """Making one checks all that can be checked without a database or a model."""

    def __init__(self, request: Request, view: BatchView) -> None:
        self.request, self.view = request, view
        self.ledger: Ledger | None = None
        self.halt: Halt | None = None
        self._saving = threading.Lock()
        check_target(request.output, filter(None, [request.rows, request.template.source]))
        self._out = Path(full) if (full := usable_out(request.out)) else None
        self._url = parse_url(request.db) if request.db else None
        self._runs_dir = runs_dir_for(request.options.runs_dir)
        self._options = replace(request.options, runs_dir=self._runs_dir)
        self.manifest = Manifest(
            request.template,
            request.rows,
            request.constants,
            exclude=filter(None, [self._runs_dir, request.output, self._out]),
            travels=bool(request.db),
        )
        self._plan = plan_for(self.manifest.sample, self._options)
        protocol_named(self._plan.protocol)
        for remark in self.manifest.binding.remarks():
            view.notice(remark)

    async def run(self) -> None:
        """However this ends, the results so far are written."""
        async with AsyncExitStack() as stack:
            place = Place(self._runs_dir)
            model = digest([self._plan.choice.model, self._plan.protocol, self._options.seed])
            stack.enter_context(place.sole_submitter(f"{self.manifest.work}-{model}"))
            url = self._url or sqlite_url(place.home / f"{self.manifest.work}.sqlite")
            ledger = self._open_ledger(place, stack.enter_context(connected(url)), model)
            ledger.take_stock(retry_failed=self.request.retry_failed)
            self.view.begin(ledger.batch, ledger.outcomes)
            worker = await self._worker(ledger, stack) if ledger.awaited else None
            self.ledger = ledger
            stack.callback(self._wind_up, ledger)
            if ledger.awaited:
                ledger.queue_more()
                ledger.queue.open(ledger.batch, self.request.rows_a_second)
                if worker:
                    await stack.enter_async_context(worker.working())
                await self._follow(ledger)

    def _open_ledger(self, place: Place, engine: Engine, model: str) -> Ledger:
        store, queue, work = Store(engine), Queue(engine), self.manifest.work
        earlier = store.earlier_batches(work)
        batch = next((batch for batch, used in earlier if used == model), None)
        if batch and self.request.fresh:
            queue.close(batch)
            batch = None
        elif earlier and not batch and self.request.retry_failed:
            batch = earlier[0][0]  # The failures go to another model.
        terms = _terms(self.request, self._plan, self.manifest)
        return Ledger(
            batch=store.open_batch(batch, work, model, terms),
            terms=terms,
            manifest=self.manifest,
            store=store,
            queue=queue,
            place=place,
            out=self._out,
        )

    async def _worker(self, ledger: Ledger, stack: AsyncExitStack) -> Worker | None:
        """This process's own worker, with its model open, if it is to have one."""
        request, choice = self.request, self._plan.choice
        if not request.work:
            return None
        if request.db and not (choice.model or choice.base_url):
            self.view.notice("No --model is named, so the rows are left to the workers.")
            return None
        if not choice.model and (hint := hint_for_unused_keys()):
            self.view.notice(hint)
        concurrency = request.concurrency or default_concurrency(choice.model or "local")
        models = Models(stack, concurrency)
        try:
            sandbox_for(self.manifest.sample, unsafe=self._options.unsafe_no_sandbox)
            python_tools(self.manifest.sample)
            needs_price = "cost" in request.budget or self._plan.limits.cost is not None
            if not ledger.terms.models_differ:
                await models.get(choice, needs_price=needs_price)
        except SetupError as error:
            if not request.db:
                raise
            if not ledger.store.living_workers(ledger.batch):
                raise SetupError(f"{error} To leave the rows to workers, add --no-work.") from None
            self.view.notice(f"The rows are left to the workers: {error}")
            return None
        own = OwnBatch(
            ledger.batch,
            ledger.terms,
            lambda job: self.manifest.goal_for(job.key),
            takes_ahead=not (request.db or request.rows_a_second),
        )
        return Worker(
            # The same name in every round, so DBOS frees at once what a killed one held.
            id=f"{socket.gethostname()}-{digest([ledger.place.mark, ledger.batch])[:8]}",
            options=self._options,
            concurrency=concurrency,
            place=ledger.place,
            store=ledger.store,
            queue=ledger.queue,
            models=models,
            watcher=self.view,
            own=own,
        )

    async def _follow(self, ledger: Ledger) -> None:
        saved = staffed = time.monotonic()
        while ledger.awaited and not self.halt:
            if ledger.unqueued:
                await patiently(ledger.queue_more)
            await asyncio.sleep(0.02 if ledger.unqueued and self._url else _POLL_SECONDS)
            for index, outcome in await patiently(ledger.collect):
                self.view.row_ended(index, outcome)
            workers = await patiently(lambda: ledger.store.living_workers(ledger.batch))
            self.halt = await patiently(partial(ledger.halt, workers))
            now = time.monotonic()
            if workers:
                staffed = now
            elif self._url and now - staffed > _LONELY_SECONDS:
                where = shown(self._url)
                self.view.notice(f"Waiting for a worker on {where}: `runner worker --db URL`.")
            if now - saved > _SAVE_SECONDS:
                with suppress(SetupError):  # It may be open in a spreadsheet. The last try counts.
                    await in_thread(partial(self._save, ledger))
                saved = now

    def _wind_up(self, ledger: Ledger) -> None:
        with suppress(*FAULTS):
            ledger.queue.close(ledger.batch)
            ledger.collect(everything=True)
        self._save(ledger)

    def _save(self, ledger: Ledger) -> None:
        with self._saving:
            write_results(self.request.output, self.manifest.sheet, ledger.outcomes)


def _terms(request: Request, plan: Plan, manifest: Manifest) -> Terms:
    options, choice, goals_model = request.options, plan.choice, manifest.sample.model
    # A model that the goal names travels with each row, for which it may differ.
    is_goals = choice.model == goals_model and not (options.model or os.environ.get("RUNNER_MODEL"))
    return Terms(
        round=os.urandom(8).hex(),
        model=None if is_goals else choice.model,
        models_differ=is_goals and len(manifest.models) > 1,
        base_url=choice.base_url and public_url(choice.base_url),
        # Anything else is a key, typed where its variable's name belongs.
        api_key_env=choice.api_key_env if _VARIABLE.fullmatch(choice.api_key_env or "") else None,
        protocol=plan.protocol,
        seed=options.seed,
        price=choice.price,
        limits={name: str(value) for name, value in options.limits.items()},
        yes=options.yes,
        budget=request.budget,
    )
