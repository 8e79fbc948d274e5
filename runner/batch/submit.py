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

from sqlalchemy import URL, Engine

from runner.batch.database import FAULTS, Store, connected, parse_url, patiently, shown, sqlite_url
from runner.batch.folder import BatchFolder
from runner.batch.models import Models
from runner.batch.processes import WorkerSpec, children, default_concurrency, shares
from runner.batch.progress import BatchView, Totals
from runner.batch.queue import Queue
from runner.batch.records import PENDING, RoundSettings
from runner.batch.sheet import ResultsFile, check_target
from runner.batch.shipping import digest
from runner.batch.tracker import Halt, Manifest, Tracker
from runner.batch.worker import OwnBatch, Worker
from runner.config import runs_dir_for
from runner.engine.delivery import usable_out
from runner.engine.options import Options
from runner.engine.plan import Plan, is_local, plan_for
from runner.engine.workspaces import sandbox_for
from runner.errors import SetupError
from runner.files.credentials import withheld_notice
from runner.goal.loader import Template
from runner.goal.recipe import load_recipe
from runner.models.choice import hint_for_unused_keys, public_url
from runner.protocols import protocol_named
from runner.threads import in_thread
from runner.toolbox.loading import python_tools

_POLL_SECONDS = 0.25
_SAVE_SECONDS = 30
_LONELY_SECONDS = 3
_ROWS_WORTH_A_PROCESS = 200
"""Starting one costs as much CPU time as some eighty rows."""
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
    processes: int | None = None
    rows_a_second: float | None = None
    budget: dict[str, float] = field(default_factory=dict)
    retry_failed: bool = False
    fresh: bool = False
    work: bool = True


class Submission:
    """Making one checks all that can be checked without a database or a model."""

    def __init__(self, request: Request, view: BatchView) -> None:
        self.request, self.view = request, view
        self.tracker: Tracker | None = None
        self.halt: Halt | None = None
        self._saving = threading.Lock()
        check_target(request.output, filter(None, [request.rows, request.template.source]))
        if request.budget and request.options.cross_check_model:
            raise SetupError(
                "--budget cannot count what --cross-check-model spends. Limit each row with "
                "--limit, or use --cross-check, which asks the batch's own model."
            )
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
        if request.options.no_model and not self.manifest.sample.recipe:
            raise SetupError('--no-model: the goal has no "recipe". `runner save` writes one.')
        load_recipe(self.manifest.sample)
        self._plan = plan_for(self.manifest.sample, self._options)
        protocol_named(self._plan.protocol)
        for remark in self.manifest.binding.remarks():
            view.notice(remark)
        if withheld := self.manifest.shipper.withheld:
            view.notice(withheld_notice(sorted(withheld)))

    @property
    def totals(self) -> Totals:
        return Totals.of(row.outcome for row in self.manifest.sheet.rows)

    async def run(self) -> None:
        """However this ends, the results so far are written."""
        sheet, options = self.manifest.sheet, self._options
        async with AsyncExitStack() as stack:
            folder = BatchFolder(self._runs_dir)
            # A result that was not cross-checked cannot stand in for one that is to be.
            checking = filter(None, [options.cross_check_model or options.cross_check])
            model = digest([self._plan.choice.model, self._plan.protocol, options.seed, *checking])
            stack.enter_context(folder.sole_submitter(f"{self.manifest.work}-{model}"))
            url = self._url or sqlite_url(folder.home / f"{self.manifest.work}.sqlite")
            tracker = self._open_tracker(folder, stack.enter_context(connected(url)), model)
            tracker.take_stock(retry_failed=self.request.retry_failed)
            totals = self.totals
            self.view.begin(tracker.batch, totals, (row.outcome for row in sheet.rows))
            to_do = totals.count(PENDING.status)
            own_share, *others = self._shares(to_do)
            worker = await self._worker(tracker, own_share, stack) if to_do else None
            self.tracker = tracker
            self._results = ResultsFile(
                self.request.output, tracker.batch, folder.home, self.view.say
            )
            stack.callback(self._wind_up, tracker)
            if to_do:
                tracker.queue_more()
                tracker.queue.open(tracker.batch, self.request.rows_a_second)
                if worker:
                    await self._set_to_work(worker, url, others, stack)
                await self._follow(tracker)

    def _shares(self, to_do: int) -> list[int]:
        """How many rows at a time this process takes, and each of its children."""
        request, choice, goal = self.request, self._plan.choice, self.manifest.sample
        models = (choice.model or "local", self._options.cross_check_model)
        embedded = any(map(is_local, models)) and not self._options.no_model
        usual = max(default_concurrency(embedded=embedded), request.processes or 1)
        concurrency = request.concurrency or usual
        # A user's tools and servers may count on being in one process, or on having the terminal.
        has_own_code = goal.tool_files or goal.mcp or self._options.mcp_config
        gains = to_do >= _ROWS_WORTH_A_PROCESS and not has_own_code
        if embedded or not (request.processes or gains):
            return [concurrency]
        return shares(concurrency, request.processes)

    async def _set_to_work(
        self, worker: Worker, url: URL, others: list[int], stack: AsyncExitStack
    ) -> None:
        if others:
            copy = worker.folder.home / f"{worker.id}.rows"
            stack.callback(copy.unlink, missing_ok=True)
            self.manifest.sheet.share(copy)
            spec = WorkerSpec(url, worker.options, worker.concurrency, worker.own)
            await stack.enter_async_context(children(spec, others))
        await stack.enter_async_context(worker.working())

    def _open_tracker(self, folder: BatchFolder, engine: Engine, model: str) -> Tracker:
        store, queue, work = Store(engine), Queue(engine), self.manifest.work
        earlier = store.earlier_batches(work)
        batch = next((batch for batch, used in earlier if used == model), None)
        if batch and self.request.fresh:
            queue.close(batch)
            batch = None
        elif earlier and not batch and self.request.retry_failed:
            batch = earlier[0][0]  # The failures go to another model.
        settings = _settings(self.request, self._plan, self.manifest)
        return Tracker(
            batch=store.open_batch(batch, work, model, settings),
            settings=settings,
            manifest=self.manifest,
            store=store,
            queue=queue,
            folder=folder,
            out=self._out,
            watcher=self.view,
        )

    async def _worker(
        self, tracker: Tracker, concurrency: int, stack: AsyncExitStack
    ) -> Worker | None:
        """This process's own worker, with its model open, if it is to have one."""
        request, choice, goal = self.request, self._plan.choice, self.manifest.sample
        if not request.work:
            return None
        if request.db and not (choice.model or choice.base_url or self._options.no_model):
            self.view.notice("No --model is named, so the rows are left to the workers.")
            return None
        if not (choice.model or goal.recipe) and (hint := hint_for_unused_keys()):
            self.view.notice(hint)
        models = Models(stack, concurrency, self.view)
        try:
            sandbox_for(goal, unsafe=self._options.unsafe_no_sandbox)
            python_tools(goal)
            needs_price = "cost" in request.budget or self._plan.limits.cost is not None
            if not (tracker.settings.models_differ or goal.recipe):
                await models.get(choice, needs_price=needs_price)
        except SetupError as error:
            if not request.db:
                raise
            if not tracker.store.living_workers(tracker.batch):
                raise SetupError(f"{error} To leave the rows to workers, add --no-work.") from None
            self.view.notice(f"The rows are left to the workers: {error}")
            return None
        own = OwnBatch(
            tracker.batch,
            tracker.settings,
            self.manifest.binding,
            takes_ahead=not (request.db or request.rows_a_second),
        )
        return Worker(
            # The same name in every round, so DBOS frees at once what a killed one held.
            id=f"{socket.gethostname()}-{digest([tracker.folder.mark, tracker.batch])[:8]}",
            options=self._options,
            concurrency=concurrency,
            folder=tracker.folder,
            store=tracker.store,
            queue=tracker.queue,
            models=models,
            watcher=self.view,
            own=own,
        )

    async def _follow(self, tracker: Tracker) -> None:
        saved = staffed = time.monotonic()
        has_more = True
        while tracker.sheet.awaited() and not self.halt:
            has_more = has_more and await patiently(tracker.queue_more)
            await asyncio.sleep(0.02 if has_more and self._url else _POLL_SECONDS)
            for number, outcome in await patiently(tracker.collect):
                self.view.row_ended(number, outcome)
            workers = await patiently(lambda: tracker.store.living_workers(tracker.batch))
            self.halt = await patiently(partial(tracker.halt, workers))
            now = time.monotonic()
            if workers:
                staffed = now
            elif self._url and now - staffed > _LONELY_SECONDS:
                where = shown(self._url)
                self.view.notice(f"Waiting for a worker on {where}: `runner worker --db URL`.")
            if now - saved > _SAVE_SECONDS:
                with suppress(SetupError):  # It may be open in a spreadsheet. The last try counts.
                    await in_thread(self._save)
                saved = now

    def _wind_up(self, tracker: Tracker) -> None:
        with suppress(*FAULTS):
            tracker.queue.close(tracker.batch)
            tracker.collect(everything=True)
        self._save()

    def _save(self) -> None:
        with self._saving:
            self._results.write(self.manifest.sheet)


def _settings(request: Request, plan: Plan, manifest: Manifest) -> RoundSettings:
    options, choice, goals_model = request.options, plan.choice, manifest.sample.model
    # A model that the goal names travels with each row, for which it may differ.
    is_goals = choice.model == goals_model and not (options.model or os.environ.get("RUNNER_MODEL"))
    return RoundSettings(
        round=os.urandom(8).hex(),
        model=None if is_goals else choice.model,
        models_differ=is_goals and manifest.models_differ,
        base_url=choice.base_url and public_url(choice.base_url),
        # Anything else is a key, typed where its variable's name belongs.
        api_key_env=choice.api_key_env if _VARIABLE.fullmatch(choice.api_key_env or "") else None,
        protocol=plan.protocol,
        seed=options.seed,
        price=choice.price,
        limits={name: str(value) for name, value in options.limits.items()},
        yes=options.yes,
        coaching=options.coaching,
        cross_check=options.cross_check,
        cross_check_model=options.cross_check_model,
        no_model=options.no_model,
        budget=request.budget,
    )
