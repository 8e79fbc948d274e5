"""One run as one page: gathers what `templates/report.html` shows."""

import json
import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, get_args

from runner.files.snapshots import SnapshotStore
from runner.files.tree import FileChanges
from runner.formats.effects import TablePreview
from runner.models.interface import Message, Usage
from runner.protocols.text import describe
from runner.result import result_of
from runner.steplog import events as ev
from runner.steplog.events import CheckKind, CheckResult
from runner.steplog.folders import SNAPSHOTS, files_of, status_of
from runner.steplog.reader import read_log
from runner.steplog.state import RunState, Step
from runner.views import outcome
from runner.views.choices import OfferedSolution, choices, failures
from runner.views.html import Highlighter, render
from runner.views.lines import holds_figures
from runner.views.pictures import Picture, pictures_between
from runner.views.rows import (
    Block,
    Diffs,
    as_text,
    check_name,
    settings_of,
    task_of,
)
from runner.views.terminal import cost_text, status_tone
from runner.views.timeline import Timeline, diffs_between
from runner.wording import clip

LONGEST_TEXT = 200_000
TEXT_BUDGET = 8_000_000
"""Characters for all of the timeline's replies, arguments, results and diffs."""
_LINE_KINDS = {"+": "added", "-": "removed", " ": "same"}
_VERDICTS = {
    "verified": "{who} finished, and every check passed.",
    "finished": "{who} finished. The goal has no checks to prove its work.",
    "failed": "The checks kept failing.",
    "gave_up": "{who} said that it cannot be done.",
    "disputed": "Independent solutions did not agree.",
    "stalled": "{who} made no progress.",
    "unparsable": "{who}'s replies could not be used.",
    "model_error": "The provider failed for good.",
    "limit": "A budget ran out.",
    "waiting": "The run needs an approval or an answer.",
    "interrupted": "The run was stopped.",
    "running": "The run was still going when this report was written.",
    "dead": "The run's process is gone, and it logged no end. Go on with `runner resume {run}`.",
}
"""What to say when the log gives no reason."""
_DEEPEST_TYPE = 3
_NOT_WANTED = {"hint", "inputs", "timeout", *get_args(CheckKind)} - {"answer"}

MOST_BARS = 50
_FEWEST_SLOTS = 6
_MOST_LABELS = 10

Parts = Callable[[Step], tuple[float, float]]


@dataclass(frozen=True)
class CheckLine:
    subject: str
    wanted: str
    result: CheckResult | None


@dataclass(frozen=True)
class ParameterLine:
    name: str
    type: str
    need: str
    description: str


@dataclass
class ToolCard:
    anchor: str
    spec: ev.ToolSpec
    prompt_text: str
    """Its lines in the system prompt; empty where tools go as JSON Schema."""
    parameters: list[ParameterLine]
    schema: str
    reaches_outside: bool
    calls: int = 0
    errors: int = 0


@dataclass(frozen=True)
class Side:
    """One of the distinct results that a cross-check compared."""

    choice: OfferedSolution
    tables: list[TablePreview]
    pictures: list[Picture]
    changes: Diffs


def report_page(folder: Path) -> str:
    log = read_log(folder)
    state, store = log.state, SnapshotStore(folder / SNAPSHOTS)
    status = status_of(folder, state)
    configs = [event for event in log.events if isinstance(event, ev.Configured)]
    first_config = next((c for c in configs if c.model != ev.NO_MODEL), configs[0])
    timeline = Timeline(log.events, state, store, status)
    result, changes = result_of(folder, state), _net_changes(folder, state)
    checks, reservation = outcome.latest_checks(result, state), outcome.reservation(result)
    lengths = [len(text) for text in timeline.texts()]
    limit = _text_limit(lengths + [len(file.text) for file in changes.files])
    return render(
        "report.html",
        state=state,
        status=status,
        tone="warn" if reservation else status_tone(status),
        verdict=_verdict(state, status, reservation),
        caveats=list(outcome.caveats(result, state, checks)),
        tables=outcome.final_tables(state),
        pictures=_pictures(folder, state),
        sides=list(_sides(folder, state)),
        failures=list(failures(state)),
        advice=outcome.how_to_accept(result, state),
        model_seconds=sum(
            attempt.reply.seconds
            for step in state.steps[state.inherited + 1 :]
            for attempt in step.attempts
        )
        + sum(event.seconds for event in log.events if isinstance(event, ev.Sampled | ev.Sorted)),
        began=_moment(state.started.time),
        task=task_of(state.started),
        cost=cost_text(state.usage),
        checks=list(_check_lines(state, checks)),
        changes=changes,
        first_config=first_config,
        example=[_example_turn(message) for message in first_config.example],
        settings=_settings(folder, state),
        chart=chart_of(state.steps[1:], {e.number for e in timeline.entries if e.has_error}),
        timeline=timeline.entries,
        tools=_tool_cards(configs, state),
        fit=partial(clip, limit=limit),
        is_cut=max(lengths, default=0) > limit,
        diff_runs=_diff_runs,
        highlight=Highlighter(),
        holds_figures=holds_figures,
        check_name=check_name,
    )


def _text_limit(lengths: list[int]) -> int:
    """The longest that one text may be for all to fit the budget. Only the longest are cut."""
    left = TEXT_BUDGET
    for index, length in enumerate(sorted(lengths)):
        share = left // (len(lengths) - index)
        if length > share:
            return min(max(share, 200), LONGEST_TEXT)
        left -= length
    return LONGEST_TEXT


def _verdict(state: RunState, status: str, reservation: str) -> str:
    if reservation and status == "verified":
        return f"Every check passed, but {reservation}."
    who = "The recipe" if state.plays_recipe else "The model"
    return outcome.reason_of(state) or _VERDICTS[status].format(who=who, run=state.started.run_id)


def _diff_runs(text: str) -> Iterator[tuple[str, str]]:
    """Neighbouring lines of one kind, joined, so that a long diff needs few elements."""
    lines = text.removesuffix("\n").split("\n")
    for kind, run in groupby(lines, key=lambda line: _LINE_KINDS.get(line[:1], "remark")):
        yield kind, "\n".join(run) + "\n"


def _net_changes(folder: Path, state: RunState) -> Diffs:
    first = state.snapshots[0].id if state.snapshots else ""
    logged = (state.ended and state.ended.changes) or FileChanges()
    named = [*logged.modified, *logged.deleted, *chain(*logged.moved), *logged.created]
    return diffs_between(SnapshotStore(folder / SNAPSHOTS), first, state.snapshot_id, named)


def _sides(folder: Path, state: RunState) -> Iterator[Side]:
    for one in choices(folder, state) if state.solutions else ():
        files = _pictures(one.folder, one.state), _net_changes(one.folder, one.state)
        yield Side(one, outcome.final_tables(one.state), *files)


def _pictures(folder: Path, state: RunState) -> list[Picture]:
    first = state.snapshots[0].id if state.snapshots else ""
    return pictures_between(SnapshotStore(folder / SNAPSHOTS), first, state.snapshot_id)


def _moment(time: str) -> str:
    try:
        return f"{datetime.fromisoformat(time).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    except ValueError:
        return time


def _check_lines(state: RunState, latest: list[CheckResult]) -> Iterator[CheckLine]:
    """The goal's checks, each with its latest result if it has run."""
    results = iter(latest)
    for check in state.started.goal.get("checks") or ():
        named = (
            f"{kind} {check[kind]}"
            for kind in get_args(CheckKind)
            if kind != "answer" and check.get(kind)
        )
        wanted = (
            f"{key} {_wanted(value)}"
            for key, value in check.items()
            if key not in _NOT_WANTED and value is not False and value not in (None, [], {})
        )
        yield CheckLine(next(named, "answer"), "; ".join(wanted), next(results, None))


def _wanted(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_wanted, value))
    return f"“{value}”" if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _example_turn(message: Message) -> Block:
    parts = (message.get("content"), message.get("tool_calls"))
    return Block("\n".join(as_text(part) for part in parts if part), str(message.get("role")))


def _settings(folder: Path, state: RunState) -> dict[str, str]:
    limits = (f"{name} {value}" for name, value in state.limits.items() if value is not None)
    found = settings_of(state.config) | {
        "Limits": ", ".join(limits),
        "Goal file": str(state.started.goal.get("source") or ""),
        "Workspace": str(files_of(folder, state)),
        "Results copied to": state.out or "",
    }
    return {name: value for name, value in found.items() if value}


def _tool_cards(configs: list[ev.Configured], state: RunState) -> dict[str, ToolCard]:
    """By name, the most used first. A tool that a resume changed is shown as it was last."""
    offered = {spec.name: (spec, config) for config in configs for spec in config.tools}
    cards = {
        name: _card(f"tool-{index}", spec, config, state)
        for index, (name, (spec, config)) in enumerate(offered.items())
    }
    for step in state.steps:
        for call in step.calls:
            if card := cards.get(call.tool):
                card.calls += 1
                card.errors += call.id in step.results and not step.results[call.id].ok
    return dict(sorted(cards.items(), key=lambda item: (item[0] == ev.FINISH, -item[1].calls)))


def _card(anchor: str, spec: ev.ToolSpec, config: ev.Configured, state: RunState) -> ToolCard:
    described = describe(spec)
    listed = described if described in config.system else ""
    properties = spec.parameters.get("properties")
    return ToolCard(
        anchor,
        spec,
        listed,
        [
            _parameter(spec, name, schema, is_listed=bool(listed))
            for name, schema in (properties.items() if isinstance(properties, dict) else ())
        ],
        json.dumps(spec.parameters, ensure_ascii=False, indent=2),
        state.spec(spec.name) is not None and state.reaches_outside(spec.name),
    )


def _parameter(spec: ev.ToolSpec, name: str, schema: Any, *, is_listed: bool) -> ParameterLine:
    schema = schema if isinstance(schema, dict) else {}
    required = spec.parameters.get("required")
    need = "required" if isinstance(required, list) and name in required else "optional"
    if schema.get("default") is not None:
        need = f"default {json.dumps(schema['default'], ensure_ascii=False)}"
    if is_listed and name in spec.advanced:
        need += ", not in the prompt"
    return ParameterLine(name, _type(schema), need, str(schema.get("description") or ""))


def _type(schema: Any, depth: int = 0) -> str:
    """In brief: the card has the whole schema too."""
    if not isinstance(schema, dict) or depth > _DEEPEST_TYPE:
        return "any"
    match schema:
        case {"enum": [*values]}:
            return " | ".join(json.dumps(value, ensure_ascii=False) for value in values)
        case {"anyOf": [*options]} | {"oneOf": [*options]}:
            return " | ".join(_type(option, depth + 1) for option in options)
        case {"$ref": reference}:
            return str(reference).rpartition("/")[2]
        case {"type": "array"}:
            return f"[{_type(schema.get('items'), depth + 1)}]"
        case {"type": [*names]}:
            return " | ".join(map(str, names))
    return str(schema.get("type", "any"))


@dataclass(frozen=True)
class Bar:
    """Heights are shares of the panel's `top`."""

    step: Step
    lower: float
    upper: float


@dataclass(frozen=True)
class Panel:
    top: float
    peak: Step
    bars: list[Bar]


@dataclass(frozen=True)
class Group:
    """The steps behind one bar of each panel."""

    first: int
    last: int
    usage: Usage
    model_seconds: float
    tool_seconds: float
    errors: int


@dataclass(frozen=True)
class Chart:
    tokens: Panel
    time: Panel
    groups: list[Group]
    steps_per_bar: int
    slot: float
    """The width of a bar and its gap, in percent."""
    label_every: int


def chart_of(steps: Sequence[Step], failed: Container[int | None]) -> Chart | None:
    """In a long run a bar stands for several steps and shows the largest, so no spike is lost."""
    if not any(step.attempts for step in steps):
        return None
    size = _round_up(math.ceil(len(steps) / MOST_BARS), (1, 2, 5, 10))
    groups = [steps[start : start + int(size)] for start in range(0, len(steps), int(size))]
    labels = _MOST_LABELS if len(steps) < 100 else _MOST_LABELS // 2
    return Chart(
        tokens=_panel(groups, _tokens),
        time=_panel(groups, _seconds),
        groups=[_group(group, failed) for group in groups],
        steps_per_bar=int(size),
        slot=100 / max(len(groups), _FEWEST_SLOTS),
        label_every=int(_round_up(math.ceil(len(groups) / labels), (1, 2, 5, 10))),
    )


def _tokens(step: Step) -> tuple[float, float]:
    return step.usage.prompt_tokens, step.usage.completion_tokens


def _seconds(step: Step) -> tuple[float, float]:
    in_tools = sum(result.seconds for result in step.results.values())
    return step.seconds - in_tools, in_tools


def _panel(groups: list[Sequence[Step]], parts: Parts) -> Panel:
    def total(step: Step) -> float:
        return sum(parts(step))

    largest = [max(group, key=total) for group in groups]
    peak = max(largest, key=total)
    top = _round_up(max(total(peak), 0.01), (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10))
    return Panel(top, peak, [Bar(s, parts(s)[0] / top, parts(s)[1] / top) for s in largest])


def _group(steps: Sequence[Step], failed: Container[int | None]) -> Group:
    model, tools = (sum(part) for part in zip(*map(_seconds, steps), strict=True))
    usage = sum((step.usage for step in steps), Usage())
    errors = sum(step.number in failed for step in steps)
    return Group(steps[0].number, steps[-1].number, usage, model, tools, errors)


def _round_up(value: float, leading: Sequence[float]) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(digit * unit for digit in leading if digit * unit >= value * (1 - 1e-9))
