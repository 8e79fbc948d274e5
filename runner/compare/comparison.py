"""A comparison's record on disk, and carrying it on from where its runs' logs say that it is."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path

from runner.atomic import replacing
from runner.compare.design import Arm, Design, Trial
from runner.compare.figures import Figures, read_figures
from runner.engine.frontend import Caller, Watcher
from runner.engine.launch import start
from runner.engine.resuming import resume
from runner.engine.setup import require_price
from runner.errors import SetupError
from runner.models.choice import hint_for_unused_keys
from runner.models.connect import open_model
from runner.models.interface import Model
from runner.steplog.folders import locked, make_private_folder, new_run_id

FORMAT = 1
_START_ANEW = "Add --fresh to start the comparison anew."


@dataclass(frozen=True)
class Record:
    id: str
    path: Path
    runs_dir: Path

    def folder(self, trial: Trial, attempt: int) -> Path:
        return self.runs_dir / f"{self.id}-{trial.code}{f'-try{attempt}' if attempt > 1 else ''}"

    def folders(self, trial: Trial) -> list[Path]:
        """The trial's runs so far, oldest first."""
        found = []
        for attempt in count(1):
            if not (folder := self.folder(trial, attempt)).exists():
                break
            found.append(folder)
        return found


@contextmanager
def open_record(design: Design, runs_dir: Path, *, fresh: bool) -> Iterator[Record]:
    """The record of this very design, made if need be, and closed to other processes."""
    folder = runs_dir.resolve() / "comparisons" / design.fingerprint()[:16]
    path = folder / "comparison.json"
    with ExitStack() as stack:
        try:
            make_private_folder(folder.parent)
            folder.mkdir(exist_ok=True)
            _lock(folder, stack)
            if fresh or not path.exists():
                _write(path, design)
        except OSError as error:
            raise SetupError(
                f"{folder}: cannot keep the comparison here: {error.strerror}. "
                "Name another place with --runs-dir."
            ) from error
        yield Record(_read_id(path), path, runs_dir.resolve())


def earlier_relative(design: Design, record: Record) -> tuple[str, str] | None:
    """The id of the latest other comparison that shares a goal, and what sets it apart."""
    goals = [subject.name for subject in design.subjects]
    arms = [asdict(arm) for arm in design.arms]
    found = []
    for path in set(record.path.parents[1].glob(f"*/{record.path.name}")) - {record.path}:
        # Another comparison's damage must not stop this one.
        with suppress(OSError, ValueError, LookupError, TypeError):
            data = json.loads(path.read_bytes())
            theirs = [goal["name"] for goal in data["goals"]]
            lists = {"goal list": theirs != goals, "protocol or model list": data["arms"] != arms}
            changed = " and ".join(name for name, differs in lists.items() if differs)
            if set(theirs) & set(goals):
                what = changed or "prompt, goal content, server or setting"
                found.append((path.stat().st_mtime_ns, str(data["id"]), what))
    return max(found)[1:] if found else None


def _lock(folder: Path, stack: ExitStack) -> None:
    try:
        stack.enter_context(locked(folder))
    except SetupError as error:
        if error.__cause__:
            raise
        raise SetupError(
            f"{folder}: another process is running this comparison. Wait for it, or stop it."
        ) from None


def _write(path: Path, design: Design) -> None:
    data = {
        "format": FORMAT,
        "id": new_run_id(),
        "seed": design.seed,
        "arms": [asdict(arm) for arm in design.arms],
        "goals": [{"name": each.name, "source": str(each.goal.source)} for each in design.subjects],
    }
    with replacing(path) as file:
        file.write(f"{json.dumps(data, indent=2)}\n".encode())


def _read_id(path: Path) -> str:
    try:
        data = json.loads(path.read_bytes())
    except ValueError:
        data = None
    match data:
        case {"format": found} if found != FORMAT:
            raise SetupError(
                f"{path}: this record has format {found}, and this release reads format {FORMAT}. "
                f"Upgrade goal-runner. Or: {_START_ANEW}"
            )
        case {"id": str(name)} if name.replace("-", "").isalnum():
            return name
    raise SetupError(f"{path}: this record is damaged. {_START_ANEW}")


class Observer(Watcher):
    """Sees a comparison, and each of its runs, as they happen. This one ignores it all."""

    def remaining(self, left: int, total: int) -> None:
        """How many runs are yet to be made."""

    def trial_began(self, trial: Trial) -> Watcher:
        """Returns the watcher for the trial's run."""
        return self

    def trial_ended(self, trial: Trial, figures: Figures) -> None: ...


class Comparison:
    def __init__(self, design: Design, record: Record) -> None:
        self.design = design
        self.record = record
        self.trials = design.trials()
        self.stopped: str | None = None
        """Why the provider made it pointless to go on."""
        self._runs: dict[str, dict[Path, Figures | None]] = {}
        self._read(*self.trials)

    def runs(self, trial: Trial) -> list[Figures]:
        """The trial's runs, oldest first. All but the last were lost to the provider."""
        return [figures for figures in self._runs[trial.code].values() if figures]

    def latest(self, trial: Trial) -> Figures | None:
        return next(reversed(self._runs[trial.code].values()), None)

    def unsupported(self) -> dict[Arm, str]:
        """The arms that their server cannot serve, each with the reason and the remedy."""
        return {
            trial.arm: run.reason
            for trial in self.trials
            if (run := self.latest(trial)) and run.standing == "unsupported"
        }

    async def carry_on(self, observer: Observer) -> None:
        unsupported = self.unsupported()
        todo = [t for t in self.trials if t.arm not in unsupported and not self._is_counted(t)]
        self._announce(len(todo), observer)
        outages: Counter[str] = Counter()
        async with AsyncExitStack() as stack:
            needed = dict.fromkeys(trial.arm.model for trial in todo)
            models = {name: await self._open(name, stack, observer) for name in needed}
            while todo and not self.stopped:
                observer.remaining(len(todo), len(self.trials))
                trial = todo.pop(0)
                figures = await self._run(trial, models[trial.arm.model], observer)
                if figures.standing == "unsupported":
                    todo = [other for other in todo if other.arm != trial.arm]
                self.stopped = self._reason_to_stop(trial, figures, outages)

    def _is_counted(self, trial: Trial) -> bool:
        return bool((run := self.latest(trial)) and run.standing == "counted")

    def _announce(self, left: int, observer: Observer) -> None:
        if not left:
            observer.notice("This comparison is already complete. Add --fresh to run it anew.")
        elif any(self._runs.values()):
            total = len(self.trials)
            observer.notice(f"Continuing {self.record.id}: {left} of {total} runs are left.")
        elif relative := earlier_relative(self.design, self.record):
            earlier, what = relative
            observer.notice(
                f"Starting a separate comparison, with 0 of {left} runs done: {earlier} had "
                f"another {what}. Its runs are kept, but not reused."
            )

    async def _open(self, name: str, stack: AsyncExitStack, observer: Observer) -> Model:
        choice = self.design.choice(name)
        if not choice.model and (hint := hint_for_unused_keys()):
            observer.notice(hint)
        model = await stack.enter_async_context(open_model(choice))
        for notice in model.notices:
            observer.notice(notice)
        for plan in self.design.plans(name):
            require_price(plan, model)
        earlier = {run.model for t in self.trials if t.arm.model == name for run in self.runs(t)}
        if others := earlier - {model.name}:
            raise SetupError(
                f'"{name}" was {others.pop()} when this comparison began, and is {model.name} '
                "now. Add --fresh to start anew."
            )
        return model

    async def _run(self, trial: Trial, model: Model, observer: Observer) -> Figures:
        trial.subject.require_unchanged()
        watcher = observer.trial_began(trial)
        options, caller = self.design.options_for(trial), Caller(watcher, model=model)
        past, attempts = self.latest(trial), len(self._runs[trial.code])
        try:
            if past and past.standing == "unfinished":
                await resume(self.record.folder(trial, attempts), options, caller)
            else:
                run_id = self.record.folder(trial, attempts + 1).name
                await start(
                    trial.subject.goal, options, caller, run_id=run_id, snapshot=trial.subject.files
                )
        finally:
            self._read(trial)
        figures = self.latest(trial)
        if figures is None:
            raise SetupError(
                f"{self.record.runs_dir}: a run's log was changed. Repeat the command."
            )
        observer.trial_ended(trial, figures)
        return figures

    def _read(self, *trials: Trial) -> None:
        for trial in trials:
            folders = self.record.folders(trial)
            self._runs[trial.code] = {path: read_figures(path) for path in folders}
        for trial in trials:
            for path, run in self._runs[trial.code].items():
                if run and run.standing == "unsupported" and self._takes_schemas(trial.arm):
                    self._runs[trial.code][path] = replace(run, standing="outage")

    def _takes_schemas(self, arm: Arm) -> bool:
        """If so, a refusal is of one goal's schema, and must not cost the arm its results.

        Earlier native runs prove no such thing, since tools can be dropped in silence.
        """
        own = (trial for trial in self.trials if trial.arm == arm)
        return arm.protocol == "constrained" and any(map(self._is_counted, own))

    def _reason_to_stop(self, trial: Trial, run: Figures, outages: Counter[str]) -> str | None:
        model = trial.arm.model
        # Second tries come in a row by design, and must not keep the other trials waiting for ever.
        is_first_try = len(self._runs[trial.code]) == 1
        outages[model] = outages[model] + is_first_try if run.standing == "outage" else 0
        # One or two goals that upset the server must not end the comparison.
        if outages[model] > 2 * sum(arm.model == model for arm in self.design.arms):
            return f"{outages[model]} runs in a row were lost to the provider. {run.reason}"
        return run.reason if run.standing == "no_access" else None
