"""The state of a run, as the sum of its events."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from runner.formats.tables.settings import TableSettings, merged
from runner.models.interface import Usage
from runner.steplog import events as ev
from runner.wording import one_line


@dataclass
class Attempt:
    reply: ev.Replied
    problem: str | None = None


@dataclass
class Step:
    number: int
    attempts: list[Attempt] = field(default_factory=list)
    faults: list[ev.ProviderFault] = field(default_factory=list)
    action: ev.Decided | None = None
    asked: dict[str, ev.Asked] = field(default_factory=dict)
    """What a person has yet to answer, by call."""
    answers: list[ev.Answered] = field(default_factory=list)
    began: dict[str, str] = field(default_factory=dict)
    """For each call that started, the snapshot of the files at that moment."""
    results: dict[str, ev.CallFinished] = field(default_factory=dict)
    asks: list[ev.Consulted] = field(default_factory=list)
    delegated: list[ev.Delegated] = field(default_factory=list)
    effects: dict[str, ev.Observed] = field(default_factory=dict)
    checks: list[ev.Checked] = field(default_factory=list)
    snapshots: list[ev.SnapshotTaken] = field(default_factory=list)
    notes: list[ev.Noted] = field(default_factory=list)
    compactions: list[ev.Compacted] = field(default_factory=list)
    restart: ev.Restarted | None = None
    snapshot_id: str = ""
    """The files after this step."""

    @property
    def calls(self) -> list[ev.Call]:
        return self.action.calls if self.action else []

    @property
    def open_calls(self) -> list[ev.Call]:
        return [call for call in self.calls if call.id not in self.results]

    @property
    def was_steered(self) -> bool:
        """A person approved or answered something other than how to read a table."""
        return any(not answer.tables for answer in self.answers)

    @property
    def usage(self) -> Usage:
        replies = sum((attempt.reply.usage for attempt in self.attempts), Usage())
        asked = sum((asked.usage for asked in self.asks), replies)
        return sum((part.usage for part in self.delegated), asked)

    @property
    def seconds(self) -> float:
        thinking = sum(attempt.reply.seconds for attempt in self.attempts)
        return thinking + sum(result.seconds for result in self.results.values())


class RunState:
    started: ev.RunStarted
    """As amended by any failed recipe or follow-up."""
    config: ev.Configured

    def __init__(self) -> None:
        self.steps = [Step(0)]
        """By number. Step 0 is the starting state, and the last may have no action yet."""
        self.title = ""
        """The goal's name or, for a run of `do` or `continue`, its request."""
        self.servers: list[ev.ServerConnected] = []
        self.snapshots: list[ev.SnapshotTaken] = []
        self.limits: dict[str, Any] = {}
        self.out: str | None = None
        self.mcp_configs: list[str] = []
        """Every file that `--mcp-config` has named. All stay protected; the last is in use."""
        self.usage = Usage()
        self.elapsed = 0.0
        self.step_count = 0
        self.unusable = 0
        self.rejections = 0
        self.restarts = 0
        self.asks = 0
        self.delegated: dict[str, ev.Delegated] = {}
        """By call, the latest news of its child run."""
        self.child_steps: Counter[int] = Counter()
        """By step, how many steps its child runs took."""
        self.called: set[str] = set()
        """Tools that have returned without an error."""
        self.call_ids: set[str] = set()
        self.tables: dict[str, TableSettings] = {}
        """The goal's `tables`, with the user's answers."""
        self.always_approved: set[str] = set()
        self.checked: ev.Checked | None = None
        self.accepted = False
        self.already_met = False
        self.cross_check: ev.CrossChecked | None = None
        self.samples: dict[int, ev.Sampled] = {}
        self.trials: dict[int, ev.Tried] = {}
        self.vote: ev.Voted | None = None
        self.choice: ev.Accepted | None = None
        self.asked_at = 0
        """The step after which the latest request was made."""
        self._follow_up = ""
        self.earlier_requests = ""
        self.compaction: ev.Compacted | None = None
        self.restart: ev.Restarted | None = None
        self.plays_recipe = False
        """Every step so far is the recipe's, and so is the next."""
        self.recipe_from = 0
        """The step after which the recipe last began."""
        self.is_repair = False
        """The model has taken over from the recipe."""
        self.resumed_at = 0
        self.inherited = 0
        """How many of the steps a fork took over from its parent."""
        self.ended: ev.RunEnded | None = None

    @property
    def current(self) -> Step:
        """The last step that has an action, or step 0."""
        return self.steps[self.step_count]

    @property
    def attempts(self) -> list[Attempt]:
        """The replies so far for the step that has no action yet."""
        return self.steps[-1].attempts if len(self.steps) > self.step_count + 1 else []

    @property
    def since_restart(self) -> list[Step]:
        return self.steps[self.restart.step + 1 if self.restart else 1 : self.step_count + 1]

    @property
    def retries(self) -> int:
        """How often the model was asked again after an unusable reply."""
        return sum(max(len(step.attempts) - 1, 0) for step in self.steps[self.inherited + 1 :])

    @property
    def first_kept(self) -> int:
        """The first step that the model is still shown."""
        if self.compaction:
            return self.compaction.first_kept
        return self.restart.step + 1 if self.restart else 1

    @property
    def snapshot_id(self) -> str:
        return self.snapshots[-1].id if self.snapshots else ""

    @property
    def request(self) -> str:
        """The latest one, without those before it."""
        return self._follow_up or str(self.started.goal.get("goal") or self.started.reminder)

    @property
    def asked_on(self) -> int:
        """The place in `snapshots` of the files as the latest request found them."""
        found = (at for at, shot in enumerate(self.snapshots) if shot.step <= self.asked_at)
        return max(found) if self.asked_at else 0

    @property
    def solutions(self) -> list[ev.Solution]:
        """Those beside the run's own, which are numbered from 2."""
        return self.cross_check.solutions if self.cross_check else []

    @property
    def found_nothing_to_change(self) -> bool:
        """It ended with the files as they were, and nothing else spoke against its `finish`."""
        results = self.checked.results if self.checked else []
        faults = [result.subject for result in results if not result.passed]
        return bool(self.ended and not self.ended.changes) and faults == [ev.CHANGED_A_FILE]

    @property
    def kept_solution(self) -> ev.Solution | None:
        """The one whose files have taken the place of the run's own."""
        if self.choice:
            return dict(enumerate(self.solutions, 2)).get(self.choice.solution)
        is_outvoted = self.cross_check and self.cross_check.verdict == "outvoted"
        return self.solutions[-1] if is_outvoted and self.solutions else None

    def spent(self, seconds: float) -> dict[str, float]:
        """By the name of its limit. What delegated runs have spent is in it."""
        return {
            "steps": self.step_count - self.inherited + self.unusable + self.child_steps.total(),
            "tokens": self.usage.total_tokens,
            "cost": self.usage.cost or 0,
            "seconds": seconds,
        }

    def spec(self, tool: str) -> ev.ToolSpec | None:
        return next((spec for spec in self.config.tools if spec.name == tool), None)

    def reaches_outside(self, tool: str) -> bool:
        """Whether a call can have effects that no snapshot holds."""
        spec = self.spec(tool)
        if spec is None or spec.read_only or spec.scope == "files":
            return spec is None
        has_network = bool((self.started.goal.get("sandbox") or {}).get("network"))
        return spec.scope == "anywhere" or has_network or self.config.sandbox == "none"

    def apply(self, event: ev.Event) -> None:
        if event.step == len(self.steps):
            self.steps.append(Step(event.step, snapshot_id=self.snapshot_id))
        step = self.steps[event.step]
        self.elapsed = max(self.elapsed, event.elapsed)
        self._apply_to_vote(event)
        self._apply_to_run(event)
        self._apply_to_step(event, step)
        if isinstance(event, ev.Delegated):
            self._apply_delegated(event, step)
        self._apply_to_request(event, step)

    def _apply_to_run(self, event: ev.Event) -> None:
        match event:
            case ev.RunStarted():
                self.started, self.limits, self.out = event, event.limits, event.out
                self.mcp_configs += filter(None, [event.mcp_config])
                self.tables = dict(event.goal.get("tables", {}))
            case ev.Configured():
                self.config, self.compaction = event, None
            case ev.ServerConnected():
                self.servers.append(event)
            case ev.AlreadyMet():
                self.already_met = True
            case ev.Resumed():
                self.limits, self.out = event.limits, event.out
                self.mcp_configs += filter(None, [event.mcp_config])
                self.ended, self.resumed_at = None, event.step
                # A call that stopped to ask starts over.
                for call_id in self.current.asked:
                    self.current.began.pop(call_id, None)
            case ev.Forked():
                self.inherited, self.usage, self.elapsed = event.step, Usage(), 0.0
                self.unusable = self.rejections = self.asks = 0
                self.always_approved.clear()
                self.delegated.clear()
                self.child_steps.clear()
            case ev.RunEnded():
                self.ended = event

    def _apply_to_step(self, event: ev.Event, step: Step) -> None:
        match event:
            case ev.ProviderFault():
                step.faults.append(event)
            case ev.Replied():
                step.attempts.append(Attempt(event))
                self.usage += event.usage
            case ev.ReplyRefused():
                step.attempts[-1].problem = event.problem
                self.unusable += 1
            case ev.Decided():
                step.action, self.step_count = event, event.step
                step.snapshot_id = self.snapshot_id
                self.call_ids.update(call.id for call in event.calls)
            case ev.Asked():
                step.asked[event.call_id] = event
            case ev.Answered():
                step.answers.append(event)
                step.asked.pop(event.call_id, None)
                for name, said in event.tables.items():
                    self.tables[name] = merged(self.tables.get(name, {}), said)
                    step.began.pop(event.call_id, None)  # It did nothing, and starts over.
                if event.always:
                    self.always_approved.add(_tool_of(step, event.call_id))
            case ev.CallStarted():
                step.began[event.call_id] = self.snapshot_id
                step.asked.pop(event.call_id, None)
            case ev.CallFinished():
                step.results[event.call_id] = event
                step.asked.pop(event.call_id, None)
                if event.ok:
                    self.called.add(_tool_of(step, event.call_id))
            case ev.Consulted():
                step.asks.append(event)
                self.usage += event.usage
                self.asks += event.by == "script"
            case ev.Observed():
                step.effects[event.call_id] = event
            case ev.Checked():
                step.checks.append(event)
                step.results[event.call_id] = ev.CallFinished(
                    step=event.step, call_id=event.call_id, ok=event.passed, output=event.feedback
                )
                self.checked, self.accepted = event, event.passed
                self.rejections += not event.passed
                self.cross_check = self.choice = None
            case ev.Accepted():
                self.choice, self.accepted = event, True
                if self.checked:  # The person has overruled any objection.
                    passed = [result for result in self.checked.results if result.passed]
                    self.checked = replace(self.checked, results=passed)
                if event.folder:
                    text = "The user put another solution's files and answer in the place of yours."
                    text += f" Its answer: {event.answer}"
                    step.notes.append(ev.Noted(step=event.step, about="outside", text=text))
            case ev.CrossChecked():
                self.cross_check = event
                self.usage += event.usage
            case ev.SnapshotTaken():
                step.snapshots.append(event)
                step.snapshot_id = event.id
                self.snapshots.append(event)
            case ev.Noted():
                step.notes.append(event)
                # A hint or an undo reopens a goal that was done.
                self.accepted = False
            case ev.Compacted():
                step.compactions.append(event)
                self.compaction = event
            case ev.Restarted():
                step.restart, self.restart, self.compaction = event, event, None
                self.restarts += 1

    def _apply_to_vote(self, event: ev.Event) -> None:
        match event:
            case ev.Sorted():
                self.usage += event.usage
            case ev.Sampled():
                self.samples[event.number] = event
                self.usage += event.usage
            case ev.Tried():
                self.trials[event.number] = event
            case ev.Voted():
                self.vote = event
            case ev.Restarted() if self.vote and self.vote.verdict == "doubt":
                self.trials, self.vote = {}, None
            case ev.Noted(about="stall"):
                pass
            case ev.Configured() if self.samples and _asked(event) == _asked(self.config):
                pass
            case ev.Noted() | ev.Restarted() | ev.Forked() | ev.FollowedUp() | ev.Configured():
                # The samples answered another prompt, or came from another model.
                self.samples, self.trials, self.vote = {}, {}, None

    def _apply_delegated(self, event: ev.Delegated, step: Step) -> None:
        step.delegated.append(event)
        self.delegated[event.call_id] = event
        self.child_steps[event.step] += event.steps
        self.usage += event.usage
        self.asks += event.asks
        if event.call and event.ok:
            self.called.add(event.call.tool)

    def _apply_to_request(self, event: ev.Event, step: Step) -> None:
        """Who is at work, the recipe or the model, and on which request."""
        match event:
            case ev.RunStarted():
                self.plays_recipe = event.recipe is not None
                request = one_line(event.goal.get("goal") or "", 70)
                self.title = request if event.is_typed else event.name
            case ev.Noted(about="undo") | ev.Restarted() if self.plays_recipe:
                self.recipe_from, self.checked, self.rejections = event.step, None, 0
            case ev.Noted(about="hint") if self.plays_recipe:
                self.plays_recipe, self.is_repair = False, True
            case ev.RecipeFailed():
                self.started = replace(self.started, prompt=event.prompt, profile=event.profile)
                self.restart = ev.Restarted(step=event.step, reason=event.reason, text="")
                step.restart = self.restart
            case ev.FollowedUp():
                earlier = self.started.goal.get("goal", "").strip()
                self.title = one_line(event.goal.get("goal", "").removeprefix(earlier), 70)
                self.started = replace(
                    self.started, goal=event.goal, baseline=event.baseline, reminder="", wants=""
                )
                step.notes.append(ev.Noted(step=event.step, about="hint", text=event.text))
                self.already_met, self.cross_check, self.choice = False, None, None
                self.asked_at, self._follow_up = event.step, event.text
                self.earlier_requests = earlier
        if isinstance(event, ev.RecipeFailed | ev.FollowedUp):
            self.plays_recipe, self.is_repair = False, isinstance(event, ev.RecipeFailed)
            self.checked, self.accepted, self.rejections = None, False, 0
            self.called.clear()


def _asked(config: ev.Configured) -> tuple[str, ...]:
    return config.model, config.protocol, config.system


def _tool_of(step: Step, call_id: str) -> str:
    return {call.id: call.tool for call in step.calls}[call_id]
