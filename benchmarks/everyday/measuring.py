"""Runs many goals side by side on one model, into a results file that a later run continues."""

import asyncio
import json
import math
import os
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from runner import Goal, SetupError, arun
from runner.models.choice import is_small

Record = dict[str, Any]
KEY_VARIABLE = "BENCHMARK_SERVER_KEY"
EXIT_CODES = {"limit": 3, "model_error": 4, "waiting": 5, "interrupted": 130}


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
    """Holds one embedded server for all runs, if the options ask for the embedded model."""
    options = replace(options, is_small=is_small(options.model))
    provider, _, spec = options.model.partition(":")
    if provider != "local":
        yield options
    elif options.base_url:
        yield replace(options, model=spec or "embedded")
    else:
        from runner.models.local.server import serve_local

        with serve_local(spec, context=options.context, parallel=options.parallel) as server:
            os.environ[KEY_VARIABLE] = server.api_key
            yield replace(
                options,
                model=server.name.removeprefix("local:"),
                base_url=server.base_url,
                api_key_env=KEY_VARIABLE,
                context=server.context,
            )


async def attempt(goal: Goal | Path, options: Options, runner: RunnerOptions) -> Record:
    """How one run ended, before it is graded."""
    limits = {"seconds": options.seconds, "steps": options.steps, "context": options.context}
    coaching = {"auto": options.is_small, "true": True, "false": False}
    keywords: dict[str, Any] = {
        "model": options.model,
        "base_url": options.base_url,
        "api_key_env": options.api_key_env,
        "runs_dir": options.runs,
        "limits": {name: value for name, value in limits.items() if value is not None},
        "protocol": runner.protocol,
        "cross_check": runner.cross_check,
        "coaching": coaching[runner.coaching or "auto"],
    }
    given = {name: value for name, value in keywords.items() if value is not None}
    result = await arun(goal, **given)
    ended = result.to_dict()
    return {
        "status": ended["status"],
        "exit_code": 0 if result.ok else EXIT_CODES.get(ended["status"], 1),
        "evidence": ended.get("evidence"),
        "steps": ended["steps"],
        "tokens": ended["usage"]["total_tokens"],
        "seconds": round(ended["seconds"], 1),
        "model": ended["model"],
        "run": str(Path(ended["log"]).parent),
        "workspace": ended["workspace"],
        "answer": ended["answer"],
    }


def measure(
    names: Sequence[str],
    work: Callable[[str, Options], Awaitable[Record]],
    options: Options,
    setup: Record,
    *,
    discreet: bool = False,
) -> list[Record]:
    """A record for each name, made by `work` unless the results file has it.

    Records count as made already only with the same `setup`. One that could not be run is left
    out, so that it is tried again next time. `discreet` keeps what a failure says off the screen.
    """
    if options.parallel < 1:
        raise SetupError("--parallel must be 1 or more.")
    records = _recorded(options.output, setup)
    slots = asyncio.Semaphore(options.parallel)

    async def one(name: str, ready: Options) -> None:
        async with slots:
            try:
                record = {"name": name} | setup | await work(name, ready)
            except Exception as error:  # One fault must not cost hours of the other runs.
                said = "" if discreet else f": {error}"
                print(f"{name}: not run ({type(error).__name__}{said})", file=sys.stderr)
                return
        records[name] = record
        with options.output.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
        print(_verdict(record), flush=True)

    async def all_of(todo: list[str], ready: Options) -> None:
        await asyncio.gather(*(one(name, ready) for name in todo))

    if todo := [name for name in names if name not in records]:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        with served(options) as ready:
            asyncio.run(all_of(todo, ready))
    return [records[name] for name in names if name in records]


def _recorded(output: Path, setup: Record) -> dict[str, Record]:
    records = {}
    lines = output.read_text("utf-8").splitlines() if output.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line)
            if all(record[key] == value for key, value in setup.items()):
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
    print(f"\nRight: {rate(right, len(records))}")
    print(f"Wrong with exit 0: {rate(misled, len(records))}")
    if doubted := sum(record["right"] for record in records) - right:
        print(f"Graded right without exit 0, and so not counted: {doubted}")
    if right:
        spent = sum(record["seconds"] for record in records)
        print(f"Seconds for each right result (all runs' time): {spent / right:.0f}")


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
