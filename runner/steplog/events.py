"""The events of a run. Each is one line of `steps.jsonl`; docs/log-format.md is the contract."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, get_args

from runner.files.tree import FileChanges
from runner.formats.effects import TablePreview
from runner.formats.sketches import Profile
from runner.formats.tables.notes import Note, notes_from
from runner.formats.tables.settings import TableSettings
from runner.models.interface import ErrorCause, Message, Usage
from runner.wording import one_line

CheckKind = Literal[
    "file", "answer", "command", "unchanged", "absent", "called",
    "table", "sql", "each", "kept", "changed", "python",
]  # fmt: skip
Evidence = Literal["content", "agreement", "accepted", "judged", "existence", "none"]
"""The grounds for a result, strongest first."""
FORMAT = 2
READABLE_FORMATS = (1, 2)
FINISH = "finish"
GIVE_UP = "give_up"
NO_MODEL = "none"
Status = Literal[
    "verified",
    "finished",
    "failed",
    "gave_up",
    "disputed",
    "stalled",
    "unparsable",
    "limit",
    "model_error",
    "waiting",
    "interrupted",
]
VoteVerdict = Literal["agreed", "checked", "disputed", "doubt", "undecided"]
"""`checked`: a check on its values passed. `undecided`: no program did it, so the loop goes on."""
Scope = Literal["files", "sandbox", "anywhere"]


@dataclass(frozen=True)
class CheckResult:
    kind: CheckKind
    subject: str
    """For people only: a command's text may give the expected value away."""
    passed: bool
    problem: str = ""
    """For the model: names the subject, never an expected value. Empty when passed."""
    hint: str | None = None
    detail: str = ""
    """For people only: the whole reason for a failure, with expected values and any output."""
    evidence: Evidence | None = None
    """What it proves when it passes. Format 1 lacks it."""
    proven: str = ""
    """What a pass shows and leaves open, as a sentence for people."""


CHANGED_A_FILE = "changed a file"
"""The subject of the objection to a `finish` that changed nothing, which a person may overrule."""


def evidence_of(results: Iterable[CheckResult]) -> Evidence:
    """The strongest ground among the checks that passed."""
    grounds = {
        # Format 1 does not say whether a `file` check had a predicate, so it counts for less.
        result.evidence or ("content" if result.kind in ("answer", "command") else "existence")
        for result in results
        if result.passed
    }
    return next((ground for ground in get_args(Evidence) if ground in grounds), "none")


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]
    read_only: bool = False
    origin: str = "python"
    """`builtin`, `python`, `mcp:SERVER`, or `runner` for `finish` and `give_up`."""
    advanced: list[str] = field(default_factory=list)
    """Optional parameters that the text prompt leaves out."""
    source: str | None = None
    scope: Scope = "anywhere"
    """What it works on. `files`: only the workspace, through `Workspace`, whole or not at all, and
    alike each time. `sandbox`: a program that the sandbox confines. `anywhere`: not known."""
    network: str | None = None
    """What it reaches over the network, in words."""
    varies: bool = False
    """The same call can bring news, even when its result is the same."""
    asks_person: bool = False
    language: str | None = None
    """Its first argument is a program in this language, which may come as a fenced block."""
    opens_with: list[str] = field(default_factory=list)
    """Among the tools of one language, it takes the programs that start with these words."""
    bulk: bool = False
    """Like a program, one call of it changes many files by a rule."""

    @property
    def leaves_files_alone(self) -> bool:
        """A tool of unknown scope is not taken at its word, so a snapshot follows its call."""
        return self.read_only and (self.origin in ("builtin", "runner") or self.scope == "files")


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    args: dict[str, Any]
    problem: str | None = None
    """Why it cannot run, when it came beside calls that can."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Provider fields, which go back unchanged."""


@dataclass(kw_only=True)
class Event:
    kind: ClassVar[str]
    step: int = 0
    time: str = ""
    elapsed: float = 0.0
    """Seconds that the run has worked so far; time spent waiting for a person is left out."""


@dataclass(kw_only=True)
class RunStarted(Event):
    kind = "run_started"
    format: int = FORMAT
    run_id: str
    goal: dict[str, Any]
    name: str
    prompt: str
    """The user prompt."""
    profile: Profile = field(default_factory=Profile)
    """What that prompt says of the inputs."""
    closing: str = ""
    """The line of coaching with which it ends."""
    chore: str = "any"
    """Which kind of worked example the model is shown."""
    wants: Literal["answer", "files", ""] = ""
    """What the model took the request to ask for, if it was asked before the first step."""
    reminder: str = ""
    """The task, which coaching restates after what the model reads in its first steps."""
    limits: dict[str, Any]
    workspace: str | None = None
    """The user's own folder; None for the run's `files/`."""
    baseline: dict[str, str] = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)
    """The files that were kept from the run, as they hold credentials."""
    out: str | None = None
    mcp_config: str | None = None
    forked_from: str | None = None
    forked_at: int | None = None
    recipe: dict[str, Any] | None = None
    """The goal's recipe, as it was when the run began."""

    @property
    def is_typed(self) -> bool:
        """It comes from `runner do`, and so has no name of its own."""
        return self.name == "do" and not self.goal.get("source")


@dataclass(kw_only=True)
class Configured(Event):
    """What the model is and what it is told. Repeated only when a resume changes it."""

    kind = "configured"
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    protocol: str
    sampling: dict[str, Any] = field(default_factory=dict)
    price: list[float] | None = None
    window: int | None = None
    sandbox: str | None = None
    system: str
    example: list[Message] = field(default_factory=list)
    tools: list[ToolSpec]
    coaching: bool = True
    standby: str | None = None
    """While a recipe plays, `model` is `none`, and this is the one that was chosen, if any."""


@dataclass(kw_only=True)
class ServerConnected(Event):
    kind = "server_connected"
    server: str
    transport: str
    tools: list[str]
    resources: list[str]
    prompts: list[str]


@dataclass(kw_only=True)
class AlreadyMet(Event):
    """The checks passed before the first step."""

    kind = "already_met"


@dataclass(kw_only=True)
class Resumed(Event):
    kind = "resumed"
    limits: dict[str, Any]
    out: str | None = None
    mcp_config: str | None = None
    is_follow_up: bool = False
    """It takes up a further request, and not work that had stopped."""


@dataclass(kw_only=True)
class Forked(Event):
    """The events so far were copied from another run. Usage and budgets start afresh here."""

    kind = "forked"


@dataclass(kw_only=True)
class ProviderFault(Event):
    kind = "provider_fault"
    message: str
    wait_seconds: float


@dataclass(kw_only=True)
class Replied(Event):
    kind = "reply"
    message: Message
    finish_reason: str | None
    usage: Usage
    seconds: float
    masked: bool = False
    """A secret in it was hidden, so this is not quite what the model wrote."""
    by_recipe: bool = False
    """It is a step of the recipe, and no model was called."""
    by_vote: bool = False
    """It is the sample that the vote chose, or the `finish` after it. No model was called."""

    @property
    def raw(self) -> str:
        """What the model wrote: its text, then any native calls."""
        calls = self.message.get("tool_calls")
        parts = (self.message.get("content"), calls and json.dumps(calls, ensure_ascii=False))
        return "\n".join(str(part) for part in parts if part)


@dataclass(kw_only=True)
class Sorted(Event):
    """What a small model said, when it was asked what kind of request this is."""

    kind = "sorted"
    word: str
    usage: Usage
    seconds: float


@dataclass(kw_only=True)
class Sampled(Event):
    """One of a vote's replies to the first prompt."""

    kind = "sample"
    number: int
    route: str
    message: Message
    finish_reason: str | None
    usage: Usage
    seconds: float


@dataclass(kw_only=True)
class Tried(Event):
    """What came of a sample, on a copy of the files."""

    kind = "sample_tried"
    number: int
    call: Call | None = None
    folder: str = ""
    """Its own run's folder, from this run's. Samples with the same program share one."""
    status: Status = "failed"
    answer: str | None = None
    problem: str = ""
    has_question: bool = False
    """It stopped at a doubt that only the user can settle."""
    is_empty: bool = False
    """The tables that it made have no rows."""
    evidence: Evidence = "none"
    same_as: int | None = None
    """The first sample that has the same result."""

    @property
    def ok(self) -> bool:
        return not self.problem


@dataclass(kw_only=True)
class Voted(Event):
    kind = "voted"
    verdict: VoteVerdict
    chosen: int = 0
    """The sample that the run goes on with, if any."""
    votes: int = 0


@dataclass(kw_only=True)
class ReplyRefused(Event):
    kind = "reply_refused"
    problem: str


@dataclass(kw_only=True)
class Decided(Event):
    """The canonical form of the step's usable reply."""

    kind = "action"
    thought: str
    calls: list[Call]
    repairs: list[str] = field(default_factory=list)
    masked: bool = False
    """A secret in it was hidden, so these are not quite the model's arguments."""


@dataclass(kw_only=True)
class Asked(Event):
    kind = "asked"
    call_id: str
    about: Literal["approval", "question"]
    text: str
    doubts: list[Note] = field(default_factory=list)
    """For a question of the table reader's: what is in doubt, in each table that raises it."""


@dataclass(kw_only=True)
class Answered(Event):
    kind = "answered"
    call_id: str
    about: Literal["approval", "question"]
    approved: bool = False
    always: bool = False
    question: str | None = None
    text: str = ""
    tables: dict[str, TableSettings] = field(default_factory=dict)
    """What the answer adds to the goal's `tables`."""


@dataclass(kw_only=True)
class CallStarted(Event):
    kind = "call_started"
    call_id: str
    tool: str


@dataclass(kw_only=True)
class CallFinished(Event):
    kind = "call_finished"
    call_id: str
    ok: bool
    output: str
    structured: Any = None
    unknown: bool = False
    """The call may or may not have had its effect."""
    seconds: float = 0.0

    @property
    def doubts(self) -> list[Note]:
        """What the table reader was unsure of, if that is why the call failed."""
        match self.structured:
            case {"doubts": doubts} if not self.ok:
                return notes_from(doubts)
        return []

    @property
    def lacks_column(self) -> bool:
        """It failed over a column that the tables do not have."""
        return isinstance(self.structured, dict) and "missing_column" in self.structured


@dataclass(kw_only=True)
class Consulted(Event):
    """One small question that a script or a check put to the model, in a fresh context."""

    kind = "ask"
    call_id: str
    by: Literal["script", "judge"] = "script"
    question: str
    form: str
    """What the answer had to be: a type's name, or the choices as JSON."""
    answer: Any = None
    problem: str | None = None
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0


@dataclass(kw_only=True)
class Delegated(Event):
    """What a call's child run has done and spent since the last such event."""

    kind = "delegated"
    call_id: str
    folder: str
    """The child's folder, from this run's."""
    events: int = 0
    """How many events of the child's log are accounted for by now."""
    call: Call | None = None
    """A call of the child's that has ended, with its `ok` and the start and end of its `text`."""
    ok: bool = True
    text: str = ""
    status: Status | None = None
    """Set when the child has stopped."""
    steps: int = 0
    asks: int = 0
    usage: Usage = field(default_factory=Usage)


@dataclass(kw_only=True)
class Observed(Event):
    """What a call did to the files. Each list holds at most 50 entries."""

    kind = "effects"
    call_id: str
    changes: FileChanges
    tables: list[TablePreview] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    text: str
    """All of that, as the model is told it after the call's result."""


@dataclass(kw_only=True)
class Checked(Event):
    """The result of a `finish`."""

    kind = "checked"
    call_id: str
    answer: str
    results: list[CheckResult]
    feedback: str = ""

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)


@dataclass(frozen=True)
class Solution:
    folder: str
    """Its own run's folder, from this run's."""
    route: str
    model: str
    status: Status
    answer: str | None = None
    same_as: int | None = None
    """The number of the first solution that has the same result."""
    problem: str = ""
    """Why it has no result."""
    builds_on: int = 0
    """For a further request, the step whose files it started from."""

    @property
    def ok(self) -> bool:
        return self.status in ("verified", "finished")


@dataclass(frozen=True)
class Disagreement:
    """Where the results of two solutions differ."""

    first: int
    second: int
    text: str
    rows: list[list[str]] = field(default_factory=list)
    """Pairs of the first's row and the second's. One that is missing is empty."""


@dataclass(kw_only=True)
class CrossChecked(Event):
    """What further solutions made of the accepted one, which is solution 1."""

    kind = "cross_checked"
    verdict: Literal["agreed", "outvoted", "disputed", "skipped"]
    """`outvoted`: the other two agreed, and the last one's files and `answer` took its place."""
    detail: str = ""
    """Where they differ, or why none was made."""
    differences: list[str] = field(default_factory=list)
    """The sentences of `detail`: one for each pair that differs, or solution that failed."""
    disagreements: list[Disagreement] = field(default_factory=list)
    solutions: list[Solution] = field(default_factory=list)
    answer: str | None = None
    usage: Usage = field(default_factory=Usage)


@dataclass(kw_only=True)
class Accepted(Event):
    """A person has chosen a solution, and its files are in place."""

    kind = "accepted"
    solution: int
    answer: str
    folder: str | None = None
    """Its own run's folder, from the runs folder; None for solution 1."""


@dataclass(kw_only=True)
class SnapshotTaken(Event):
    kind = "snapshot"
    id: str
    """Equal for any two snapshots that hold the same files."""
    cause: Literal["start", "call", "restart", "outside", "undo"]
    changed: list[str]
    """At most the first 50 paths."""
    skipped: list[str]


@dataclass(kw_only=True)
class Noted(Event):
    """Words to the model, after the step's results."""

    kind = "note"
    about: Literal["stall", "hint", "undo", "outside"]
    text: str


@dataclass(kw_only=True)
class Compacted(Event):
    kind = "compacted"
    first_kept: int
    summary: str
    window: int
    text_chars: int | None = None
    """Set when even the kept steps, up to this one, had to be clipped."""


@dataclass(kw_only=True)
class Restarted(Event):
    """The steps so far leave the conversation, and the model tries afresh."""

    kind = "restarted"
    reason: str
    text: str
    closing: str = ""
    """Takes the place of the prompt's closing line."""


@dataclass(kw_only=True)
class RecipeFailed(Event):
    """The files have been put back, and the model takes over."""

    kind = "recipe_failed"
    reason: str
    prompt: str
    """The user prompt from here on, with the recipe and the reason in it."""
    profile: Profile = field(default_factory=Profile)


@dataclass(kw_only=True)
class FollowedUp(Event):
    """A further request, in a fork. `goal` and `baseline` replace those of `run_started`."""

    kind = "followed_up"
    text: str
    goal: dict[str, Any]
    baseline: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class RunEnded(Event):
    kind = "run_ended"
    status: Status
    reason: str = ""
    answer: str | None = None
    cause: ErrorCause | None = None
    """What kind of `model_error` it was."""
    changes: FileChanges | None = None
    """What the run has done to its starting files. Format 1 lacks it."""


EVENT_TYPES: dict[str, type[Event]] = {
    event.kind: event
    for event in list(globals().values())
    if isinstance(event, type) and issubclass(event, Event) and event is not Event
}


def call_text(call: Call, limit: int | None = None) -> str:
    """`tool(name="value", ...)`, each value cut to `limit` characters if that is given."""
    values = {name: json.dumps(value, ensure_ascii=False) for name, value in call.args.items()}
    shown = (f"{name}={one_line(v, limit) if limit else v}" for name, v in values.items())
    return f"{call.tool}({', '.join(shown)})"
