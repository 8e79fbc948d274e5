"""A comparison's record on disk, and carrying it on from where its runs' logs say that it is."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Literal

from runner.atomic import replacing
from runner.compare.design import Arm, Design, Trial
from runner.engine.frontend import Caller, Watcher
from runner.engine.launch import start
from runner.engine.resuming import resume
from runner.engine.setup import require_price
from runner.errors import SetupError
from runner.models.choice import hint_for_unused_keys
from runner.models.client import open_model
from runner.models.interface import Model, Usage
from runner.protocols.native import LEAKED
from runner.result import result_of
from runner.steplog.events import Configured, Evidence, RunEnded
from runner.steplog.folders import locked, make_private_folder, new_run_id
from runner.steplog.reader import read_log
from runner.steplog.state import RunState, Step

FORMAT = 1
_START_ANEW = "Add --fresh to start the comparison anew."

Standing = Literal["counted", "outage", "no_access", "unsupported", "unfinished"]
"""Whether a run says anything about its arm, and if not, why."""

_STANDING_OF_CAUSE: dict[str | None, Standing] = {
    "access": "no_access",
    "unsupported": "unsupported",
}


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    """One run of a trial, as its step log tells it."""

    goal: str
    arm: str
    protocol: str
    repeat: int
    seed: int
    run_id: str
    model: str
    status: str
    standing: Standing
    reason: str
    verified: bool
    verified_at_first_finish: bool
    evidence: Evidence | None
    """None for a log of format 1, which does not say what its checks proved."""
    already_met: bool
    steps: int
    actions_asked: int
    first_try_valid: int
    repairs: int
    leaked_calls: int
    retries: int
    restarts: int
    provider_faults: int
    usage: Usage
    later_prompt_tokens: int
    """After the first step, when there is a prefix of this run to reuse."""
    later_cached_tokens: int
    seconds: float
    """Without the waits between a provider's faults."""


class Observer(Watcher):
    """Sees a comparison, and each of its runs, as they happen. This one ignores it all."""

    def remaining(self, left: int, total: int) -> None:
        """How many runs are yet to be made."""

    def trial_began(self, trial: Trial) -> Watcher:
        """Returns the watcher for the trial's run."""
        return self

    def trial_ended(self, trial: Trial, figures: TrialResult) -> None: ...


class Comparison:
    def __init__(self, design: Design, record: Path, runs_dir: Path) -> None:
        self.design, self.record, self._runs_dir = design, record, runs_dir
        self.id = _read_id(record)
        self.trials = design.trials()
        self.stopped: str | None = None
        """Why the provider made it pointless to go on."""
        self._tries: dict[str, list[TrialResult | None]] = {}
        """By trial, oldest first. All but the last were lost to the provider, or are unusable."""
        self._read(*self.trials)

    def runs(self) -> list[TrialResult]:
        return [run for tries in self._tries.values() for run in tries if run]

    def latest(self, trial: Trial) -> TrialResult | None:
        return next(reversed(self._tries[trial.code]), None)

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
        elif any(self._tries.values()):
            total = len(self.trials)
            observer.notice(f"Continuing {self.id}: {left} of {total} runs are left.")
        elif relative := _earlier_relative(self.design, self.record):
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
        arms = {arm.name for arm in self.design.arms if arm.model == name}
        earlier = {run.model for run in self.runs() if run.arm in arms}
        if others := earlier - {model.name}:
            raise SetupError(
                f'"{name}" was {others.pop()} when this comparison began, and is {model.name} '
                "now. Add --fresh to start anew."
            )
        return model

    async def _run(self, trial: Trial, model: Model, observer: Observer) -> TrialResult:
        subject = trial.subject
        subject.require_unchanged()
        watcher = observer.trial_began(trial)
        options, caller = self.design.options_for(trial), Caller(watcher, model=model)
        past, tries = self.latest(trial), len(self._tries[trial.code])
        try:
            if past and past.standing == "unfinished":
                await resume(self._folder(trial, tries), options, caller)
            else:
                run_id = self._folder(trial, tries + 1).name
                await start(subject.goal, options, caller, run_id=run_id, snapshot=subject.files)
        finally:
            self._read(trial)
        figures = self.latest(trial)
        if figures is None:
            raise SetupError(f"{self._runs_dir}: a run's log was changed. Repeat the command.")
        observer.trial_ended(trial, figures)
        return figures

    def _folder(self, trial: Trial, number: int) -> Path:
        ending = f"-try{number}" if number > 1 else ""
        return self._runs_dir / f"{self.id}-{trial.code}{ending}"

    def _read(self, *trials: Trial) -> None:
        for trial in trials:
            folders = takewhile(Path.exists, (self._folder(trial, number) for number in count(1)))
            self._tries[trial.code] = [_read_figures(trial, folder) for folder in folders]
        for trial in trials:
            for at, run in enumerate(self._tries[trial.code]):
                if run and run.standing == "unsupported" and self._takes_schemas(trial.arm):
                    self._tries[trial.code][at] = replace(run, standing="outage")

    def _takes_schemas(self, arm: Arm) -> bool:
        """If so, a refusal is of one goal's schema, and must not cost the arm its results.

        Earlier native runs prove no such thing, since tools can be dropped in silence.
        """
        own = (trial for trial in self.trials if trial.arm == arm)
        return arm.protocol == "constrained" and any(map(self._is_counted, own))

    def _reason_to_stop(self, trial: Trial, run: TrialResult, outages: Counter[str]) -> str | None:
        model = trial.arm.model
        # Second tries come in a row by design, and must not keep the other trials waiting for ever.
        is_first_try = len(self._tries[trial.code]) == 1
        outages[model] = outages[model] + is_first_try if run.standing == "outage" else 0
        # One or two goals that upset the server must not end the comparison.
        if outages[model] > 2 * sum(arm.model == model for arm in self.design.arms):
            return f"{outages[model]} runs in a row were lost to the provider. {run.reason}"
        return run.reason if run.standing == "no_access" else None


@contextmanager
def open_comparison(design: Design, runs_dir: Path, *, fresh: bool) -> Iterator[Comparison]:
    """The comparison of this very design, begun if need be, and closed to other processes."""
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
        yield Comparison(design, path, runs_dir.resolve())


def _earlier_relative(design: Design, record: Path) -> tuple[str, str] | None:
    """The id of the latest other comparison that shares a goal, and what sets it apart."""
    goals = [subject.name for subject in design.subjects]
    arms = [asdict(arm) for arm in design.arms]
    found = []
    for path in set(record.parents[1].glob(f"*/{record.name}")) - {record}:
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


def _read_figures(trial: Trial, folder: Path) -> TrialResult | None:
    """None for a run that cannot be used: damaged, never begun, or resumed with other settings."""
    try:
        events = read_log(folder).events
    except SetupError:
        return None
    state, settings = RunState(), set()
    for event in events:
        state.apply(event)
        if isinstance(event, Configured):
            settings.add(repr((event.model, event.protocol, sorted(event.sampling.items()))))
        # What a person does with a run after its end is no part of the comparison.
        if isinstance(event, RunEnded) and event.status != "interrupted":
            break
    return _figures(trial, folder, state) if len(settings) == 1 else None


def _figures(trial: Trial, folder: Path, state: RunState) -> TrialResult:
    status = state.ended.status if state.ended else "interrupted"
    asked = [step for step in state.steps if step.attempts]
    mended = [step.action.repairs for step in asked if step.action and step.action.repairs]
    leaked = sum(LEAKED in repairs for repairs in mended)
    faults = [fault for step in state.steps for fault in step.faults]
    never_rejected = all(checked.passed for step in state.steps for checked in step.checks)
    later = sum((attempt.reply.usage for step in asked[1:] for attempt in step.attempts), Usage())
    return TrialResult(
        goal=trial.subject.name,
        arm=trial.arm.name,
        protocol=trial.arm.protocol,
        repeat=trial.repeat,
        seed=trial.seed,
        run_id=folder.name,
        model=state.config.model,
        status=status,
        standing=_standing(state),
        reason=state.ended.reason if state.ended else "",
        verified=status == "verified",
        verified_at_first_finish=status == "verified" and never_rejected,
        evidence=result_of(folder, state).evidence if state.started.format > 1 else None,
        already_met=state.already_met,
        steps=state.step_count,
        actions_asked=len(asked),
        first_try_valid=sum(map(_valid_at_first_try, asked)),
        repairs=len(mended) - leaked,
        leaked_calls=leaked,
        retries=state.retries,
        restarts=state.restarts,
        provider_faults=len(faults),
        usage=state.usage,
        later_prompt_tokens=later.prompt_tokens,
        later_cached_tokens=later.cached_tokens,
        seconds=round(max(0.0, state.elapsed - sum(fault.wait_seconds for fault in faults)), 3),
    )


def _valid_at_first_try(step: Step) -> bool:
    is_first = len(step.attempts) == 1 and step.action is not None
    return is_first and not any(call.problem for call in step.calls)


def _standing(state: RunState) -> Standing:
    ended = state.ended
    if ended is None or ended.status == "interrupted":
        return "unfinished"
    if ended.status == "model_error":
        return _STANDING_OF_CAUSE.get(ended.cause, "outage")
    return "outage" if ended.status == "limit" and _timed_out_in_outage(state) else "counted"


def _timed_out_in_outage(state: RunState) -> bool:
    """Whether the time ran out while the provider was failing to give the next reply."""
    last = state.steps[-1]
    waits = [fault.elapsed for fault in last.faults if fault.wait_seconds]
    replied_at = last.attempts[-1].reply.elapsed if last.attempts else -1.0
    return bool(waits) and waits[-1] > replied_at
