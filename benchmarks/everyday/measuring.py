"""Runs many goals side by side on one model, into a results file that a later run continues."""

import asyncio
import json
import math
import os
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal
from unittest.mock import patch

from cyclopts import Parameter

from benchmarks.everyday.replies import Replies, proxy
from runner import Goal, SetupError, arun
from runner.models.choice import is_small
from runner.models.local import server as local
from runner.models.local.weights import DEFAULT_CONTEXT
from runner.result import EXIT_CODES
from runner.steplog.reader import read_state

Record = dict[str, Any]
KEY_VARIABLE = "BENCHMARK_SERVER_KEY"


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    output: Annotated[Path, Parameter(alias="-o")]
    "The results file. What it already holds with the same settings is not run again."
    model: str = "local"
    is_small: Annotated[bool, Parameter(parse=False)] = False
    "Set by `served`, since the embedded model's name behind a URL does not show its size."
    base_url: str | None = None
    api_key_env: str | None = None
    context: int | None = None
    "The model's window, in tokens."
    parallel: int = 1
    "How many run at once."
    seconds: float | None = None
    "The time that each may take."
    steps: int | None = None
    "The steps that each may take."
    runs_dir: Path | None = None
    "Where the runs are kept. By default, in a folder beside the results file."
    replies: Path | None = None
    "A file that stores the model's replies. A request that it holds is answered from it."
    stored_only: bool = False
    "Never call the model. A run that needs a new reply counts as not run."
    embedded: Annotated[str | None, Parameter(parse=False)] = None
    "Set by `served`: the name under which a run finds the server as its embedded model."
    store: Annotated[Replies | None, Parameter(parse=False)] = None
    "Set by `served`."

    @property
    def runs(self) -> Path:
        return (self.runs_dir or self.output.with_name(f"{self.output.stem}-runs")).resolve()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunnerOptions:
    protocol: str | None = None
    cross_check: bool | None = None
    coaching: Literal["auto", "true", "false"] | None = None


def contender(agent: str, options: Options, runner: RunnerOptions, *, checks: bool = True) -> str:
    """The agent with its settings, so that one contender's results never pass for another's."""
    settings = asdict(runner) | {"steps": options.steps, "seconds": options.seconds}
    settings |= {"model": None if options.model == "local" else options.model}
    given = [f"{name}={value}" for name, value in settings.items() if value is not None]
    return " ".join([agent, *given, *([] if checks else ["no-checks"])])


@contextmanager
def served(options: Options) -> Iterator[Options]:
    """Holds one server for all runs: the embedded one, or the proxy for stored replies."""
    options = replace(options, is_small=is_small(options.model))
    provider, _, spec = options.model.partition(":")
    is_local = provider == "local"
    if options.stored_only and not options.replies:
        raise SetupError("--stored-only needs --replies FILE.")
    if options.replies and (options.parallel > 1 or not (is_local or options.base_url)):
        raise SetupError("--replies needs --parallel 1, and the embedded model or --base-url.")
    if not (is_local or options.replies):
        yield options
        return
    serve_local, window = local.serve_local, options.context or DEFAULT_CONTEXT
    with ExitStack() as stack:

        @cache
        def upstream() -> local.LocalEndpoint:
            if not options.base_url:
                started = serve_local(spec, context=options.context, parallel=options.parallel)
                return stack.enter_context(started)
            key = os.environ.get(options.api_key_env, "") if options.api_key_env else "none"
            if not key:
                raise SetupError(f"{options.api_key_env} is not set. Put the server's key in it.")
            return local.LocalEndpoint(options.model, options.base_url, key, window)

        if options.replies:
            store = Replies(
                options.replies, options.model, None if options.stored_only else upstream
            )
            server = local.LocalEndpoint(options.model, *stack.enter_context(proxy(store)), window)
            options = replace(options, store=store)
        else:
            server = upstream()
        os.environ[KEY_VARIABLE] = server.api_key
        if is_local:
            # A run takes this for the server that it would start, so it samples, waits and
            # prepares just as for a user. Behind a URL it would not.
            stack.enter_context(
                patch.object(local, "serve_local", lambda *_, **__: nullcontext(server))
            )
            name = server.name.partition(":")[2] or "embedded"
            options = replace(options, embedded=options.model, model=name, context=server.context)
        yield replace(options, base_url=server.base_url, api_key_env=KEY_VARIABLE)


async def attempt(goal: Goal | Path, options: Options, runner: RunnerOptions) -> Record:
    """How one run ended, before it is graded."""
    limits = {"seconds": options.seconds, "steps": options.steps, "context": options.context}
    keywords: dict[str, Any] = {
        "model": options.embedded or options.model,
        "runs_dir": options.runs,
        "limits": {name: value for name, value in limits.items() if value is not None},
        "protocol": runner.protocol,
        "cross_check": runner.cross_check,
        "coaching": {"true": True, "false": False}.get(runner.coaching or "auto"),
    }
    if not options.embedded:
        keywords |= {"base_url": options.base_url, "api_key_env": options.api_key_env}
    if store := options.store:
        store.seconds, store.faults, store.parts = 0, [], Counter()
    result = await arun(goal, **keywords)
    if store and store.faults:
        raise SetupError(store.faults[0])
    answer = result.answer
    if answer is None and (offered := read_state(result.log.parent).checked):
        answer = offered.answer  # The first choice of a run that stopped.
    return {
        "status": result.status,
        "exit_code": EXIT_CODES[result.status],
        "evidence": result.evidence,
        "steps": result.steps,
        "tokens": result.usage.total_tokens,
        "seconds": round(result.seconds + (store.seconds if store else 0), 1),
        "parts": {name: round(part, 1) for name, part in store.parts.items()} if store else {},
        "model": result.model,
        "run": str(result.log.parent),
        "workspace": str(result.workspace),
        "answer": answer,
    }


def measure(
    setups: Mapping[str, Record],
    work: Callable[[str, Options], Awaitable[Record]],
    options: Options,
    *,
    discreet: bool = False,
) -> list[Record]:
    """A record for each name, made by `work` unless the results file has it.

    Records count as made already only with the same setup. One that could not be run is left out,
    so that it is tried again next time. `discreet` keeps answers and reasons off screen and file.
    """
    if options.parallel < 1:
        raise SetupError("--parallel must be 1 or more.")
    records = _recorded(options.output, setups)
    slots = asyncio.Semaphore(options.parallel)

    async def one(name: str, ready: Options) -> None:
        async with slots:
            try:
                record = {"name": name} | setups[name] | await work(name, ready)
            except Exception as error:  # One fault must not cost hours of the other runs.
                said = "" if discreet else f": {error}"
                print(f"{name}: not run ({type(error).__name__}{said})", file=sys.stderr)
                return
        if discreet:
            record |= {"answer": None, "reason": None}
        records[name] = record
        with options.output.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
        print(_verdict(record), flush=True)

    async def all_of(todo: list[str], ready: Options) -> None:
        await asyncio.gather(*(one(name, ready) for name in todo))

    if todo := [name for name in setups if name not in records]:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        with served(options) as ready:
            asyncio.run(all_of(todo, ready))
    return [records[name] for name in setups if name in records]


def _recorded(output: Path, setups: Mapping[str, Record]) -> dict[str, Record]:
    records = {}
    lines = output.read_text("utf-8").splitlines() if output.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line)
            setup = setups.get(record["name"])
            if setup and all(record.get(key) == value for key, value in setup.items()):
                records[record["name"]] = record
        except (ValueError, KeyError, TypeError):
            raise SetupError(
                f"{output}:{number}: this is not a result of this benchmark. "
                "Delete the line, or give another file with -o."
            ) from None
    return records


def _verdict(record: Record) -> str:
    steps = "" if record["steps"] is None else f"{record['steps']} steps, "
    line = (
        f"{record['name']}: {'right' if record['right'] else 'wrong'}, {record['status']} "
        f"(exit {record['exit_code']}), {steps}{record['seconds']:.0f} s"
    )
    reason = "".join(filter(str.isprintable, record.get("reason") or ""))
    return f"{line}. {reason}" if reason else line


def rate(count: int, total: int) -> str:
    """A share with its Wilson 95% interval."""
    z, share = 1.959964, count / total
    centre = (count + z * z / 2) / (total + z * z)
    margin = z * math.sqrt(count * (1 - share) + z * z / 4) / (total + z * z)
    low, high = max(0.0, centre - margin), min(1.0, centre + margin)
    return f"{count} of {total} ({share:.0%}; 95% interval {low:.0%} to {high:.0%})"


def succeeded(record: Record) -> bool:
    return bool(record["right"]) and record["exit_code"] == 0


def print_rates(records: Sequence[Record]) -> None:
    right = sum(map(succeeded, records))
    misled = sum(not record["right"] and record["exit_code"] == 0 for record in records)
    print(f"\nRight with exit 0: {rate(right, len(records))}")
    print(f"Wrong with exit 0: {rate(misled, len(records))}")
    stopped = sum(record["right"] for record in records) - right
    print(f"Stopped with a right first choice: {rate(stopped, len(records))}")
    spent = sum(record["seconds"] for record in records)
    each = f"{spent / right:.0f}" if right else f"none right in {spent:.0f}"
    print(f"Seconds for each right result (all runs' time): {each}")
    parts: Counter[str] = Counter()
    for record in records:
        parts.update(record.get("parts", {}))
    if parts:
        means = parts | Counter({"running and the rest": spent - parts.total()})
        listed = ", ".join(f"{name} {part / len(records):.1f}" for name, part in means.items())
        print(f"Seconds of a run, on average: {listed}")


def finish(records: Sequence[Record], names: Sequence[str]) -> None:
    """Says what makes the figures incomplete."""
    if outages := sum(record["status"] == "model_error" for record in records):
        print(f"{outages} ended as model_error. If the server was down, delete their lines.")
    if missing := len(names) - len(records):
        raise SetupError(f"{missing} could not be run, and are not counted. Run this again.")


def run_command(command: Callable[[], object]) -> None:
    """Bad input ends with its message and exit status 2."""
    try:
        command()
    except (SetupError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
