"""The commands that make many runs: `runner batch`, `worker`, `compare` and `serve`."""

import math
import os
import re
import sys
from collections.abc import Iterable
from contextlib import closing, redirect_stdout, suppress
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from runner.cli.flags import AsJson, CommonFlags, GoalName, ModelFlags, Repeated, Settings, pairs
from runner.errors import SetupError
from runner.views.terminal import print_json, tell
from runner.wording import counted

if TYPE_CHECKING:
    from runner.batch.submit import Submission
    from runner.compare.design import Design
    from runner.compare.summary import Summary

_DB_HELP = "postgresql://USER:PASSWORD@HOST/NAME, the queue that workers share."
_PERIODS = {
    "s": 1,
    "sec": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hour": 3600,
}
_MOST_AT_ONCE = 500
_WAIT_SECONDS = 45
"""Desktop clients give up on a call after as little as 60 s, whatever progress it reports."""

Concurrency = Annotated[int | None, Parameter(help="Rows at a time: 4, or 1 with the local model.")]
Processes = Annotated[
    int | None,
    Parameter(
        help="Processes that share those rows; else one for each 8, up to one for each core."
    ),
]


def _switch(text: str) -> Parameter:
    return Parameter(help=text, show_default=False)


def batch(
    goal: GoalName,
    /,
    *,
    rows: Annotated[Path, Parameter(help="CSV, xlsx, JSON or another table of parameters.")],
    output: Annotated[Path, Parameter(alias="-o", help="The results: .csv, .tsv or .jsonl.")],
    params: Settings = (),
    out: Annotated[Path | None, Parameter(help="Copy each row's outputs to OUT/RUN_ID.")] = None,
    concurrency: Concurrency = None,
    processes: Processes = None,
    rate: Annotated[
        str | None, Parameter(help="The most rows to start, on all workers: 5/s, 100/min, 900/h.")
    ] = None,
    budget: Annotated[
        tuple[str, ...], Repeated, Parameter(help="cost=DOLLARS or tokens=N, for the whole batch.")
    ] = (),
    retry_failed: Annotated[bool, _switch("Run the rows that failed again.")] = False,
    fresh: Annotated[bool, _switch("Run every row again.")] = False,
    no_model: Annotated[bool, _switch("Run only the goal's recipe.")] = False,
    db: Annotated[str | None, Parameter(help=_DB_HELP)] = None,
    no_work: Annotated[bool, _switch("With --db, leave every row to the workers.")] = False,
    flags: ModelFlags | None = None,
    as_json: AsJson = False,
) -> int:
    _check_set_up(concurrency, processes)
    if no_work and not db:
        raise SetupError("--no-work leaves the rows to workers, which need --db. Give it too.")
    rows_a_second, caps = _rate(rate), _budget(budget)

    from runner.batch.results import BatchView
    from runner.batch.submit import BatchRequest, Submission
    from runner.cli.driving import until_interrupted
    from runner.goal.loader import load_template

    request = BatchRequest(
        template=load_template(goal),
        rows=rows,
        output=output,
        options=replace((flags or ModelFlags()).options(), no_model=no_model),
        constants=pairs("--set", params),
        out=out,
        db=db,
        concurrency=concurrency,
        processes=processes,
        rows_a_second=rows_a_second,
        budget=caps,
        retry_failed=retry_failed,
        fresh=fresh,
        work=not no_work,
    )
    # What a user's tool prints must not mix with the JSON.
    with closing(BatchView()) as view, redirect_stdout(sys.stderr):
        submission = Submission(request, view)
        with suppress(KeyboardInterrupt):
            until_interrupted(submission.run)
    with closing(submission.manifest.sheet):
        return _conclude(submission, as_json=as_json)


def worker(
    *,
    db: Annotated[str, Parameter(help=_DB_HELP)],
    concurrency: Concurrency = None,
    processes: Processes = None,
    flags: ModelFlags | None = None,
) -> int:
    _check_set_up(concurrency, processes)

    from runner.batch import processes as workers
    from runner.batch.results import WorkerView
    from runner.cli.driving import until_interrupted

    options = (flags or ModelFlags()).options()
    until_interrupted(lambda: workers.serve(db, options, concurrency, processes, WorkerView()))
    return 0


def _conclude(submission: "Submission", *, as_json: bool) -> int:
    from runner.batch.results import BatchTotals
    from runner.result import EXIT_CODES

    tracker, halt = submission.tracker, submission.halt
    if tracker is None:
        return EXIT_CODES["interrupted"]
    totals, output = BatchTotals.of(tracker.sheet), submission.request.output
    tell(f"{totals} The results are in {output}.")
    if is_stopped := totals.count("pending"):
        code = EXIT_CODES[halt.status if halt else "interrupted"]
        again = "Leave out --fresh" if submission.request.fresh else "Run the command again"
        tell(f"Stopped. {halt.reason + ' ' if halt else ''}{again} to go on.")
    else:
        code = 0 if totals.succeeded == totals.rows else 1
        if tracker.uncopied:
            code = 2
        if totals.succeeded + totals.count("invalid") < totals.rows:
            tell("To run the failed rows again, add --retry-failed.")
    if tracker.uncopied:
        tell(
            f"--out: the outputs of {counted(tracker.uncopied, 'row')} could not be copied to "
            f'{tracker.out}. The column "reason" says why.'
        )
    if as_json:
        reason = halt.reason if halt and is_stopped else None
        ending = {"stopped": reason, "not_copied": tracker.uncopied, "results": output}
        print_json({"batch": tracker.batch, **asdict(totals), **ending})
    return code


def _check_set_up(concurrency: int | None, processes: int | None) -> None:
    if find_spec("dbos") is None:
        raise SetupError('Batches need the extra "batch": pip install "goal-runner[batch]"')
    for flag, count in (("--concurrency", concurrency), ("--processes", processes)):
        if count is not None and not 1 <= count <= _MOST_AT_ONCE:
            raise SetupError(f"{flag}: give a number from 1 to {_MOST_AT_ONCE}.")


def _rate(text: str | None) -> float | None:
    """Rows a second."""
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) */ *([a-z]+)", text.strip().lower())
    if not found or found[2] not in _PERIODS or not float(found[1]):
        raise SetupError(f'--rate: "{text}" is not a rate. Write it like 5/s, 100/min or 900/h.')
    return float(found[1]) / _PERIODS[found[2]]


def _budget(given: tuple[str, ...]) -> dict[str, float]:
    caps = {}
    for text in given:
        name, _, value = text.partition("=")
        try:
            caps[name] = float(value)
        except ValueError:
            caps[name] = math.nan
        if name not in ("cost", "tokens") or not 0 < caps[name] < math.inf:
            raise SetupError(
                f'--budget: "{text}" is not a budget. Write it like cost=2.50 or tokens=1000000.'
            )
    return caps


def compare(
    *goals: Annotated[str, Parameter(help="Goal files, folders of them, examples, or suite.")],
    protocols: Annotated[
        str, Parameter(help="Any of text, native and constrained, with commas.")
    ] = "text,native",
    model: Annotated[
        tuple[str, ...], Repeated, Parameter(help="As for run. Repeat it to compare models.")
    ] = (),
    models: Annotated[str | None, Parameter(help="Several models, with commas.")] = None,
    repeats: Annotated[int, Parameter(help="Runs of each goal under each arm.")] = 1,
    seed: Annotated[int, Parameter(help="The first repeat's seed; the others count up.")] = 1,
    temperature: Annotated[
        float | None, Parameter(help="For every run. The embedded model needs one to vary.")
    ] = None,
    params: Settings = (),
    flags: CommonFlags | None = None,
    as_json: AsJson = False,
    html: Annotated[Path | None, Parameter(help="Also write a page with charts here.")] = None,
    fresh: Annotated[bool, _switch("Start anew; reuse no earlier run.")] = False,
) -> int:
    from runner.cli.driving import until_interrupted
    from runner.compare.design import lay_out, load_goals
    from runner.config import runs_dir_for
    from runner.result import EXIT_CODES

    if not goals:
        raise SetupError("Name the goals to compare on: files, a folder of them, or suite.")
    if html:
        _require_writable(html)
    options = replace((flags or CommonFlags()).options(), temperature=temperature)
    loaded = load_goals(goals, pairs("--set", params))
    # What a user's tool prints must not mix with the results.
    with TemporaryDirectory(prefix="runner-compare-") as frozen, redirect_stdout(sys.stderr):
        design = until_interrupted(
            lambda: lay_out(
                loaded,
                options,
                Path(frozen),
                models=_distinct([*model, *(models or "").split(",")]),
                protocols=_distinct(protocols.split(",")),
                repeats=repeats,
                seed=seed,
            )
        )
        summary, interrupted = _carry_out(design, runs_dir_for(options.runs_dir), fresh=fresh)
    _show_findings(summary, as_json=as_json, html=html)
    if interrupted:
        return EXIT_CODES["interrupted"]
    return 0 if summary.complete else EXIT_CODES["model_error"]


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, names))))


def _require_writable(page: Path) -> None:
    """Found out now, and not after hours of runs."""
    nearest = next(path for path in (page, *page.absolute().parents) if path.exists())
    fits = not page.is_dir() if nearest == page else nearest.is_dir()
    if not (fits and os.access(nearest, os.W_OK)):
        raise SetupError(f"--html: cannot write a file at {page}. Name another place.")


def _carry_out(design: "Design", runs_dir: Path, *, fresh: bool) -> tuple["Summary", bool]:
    """The findings so far, and whether a signal cut them short."""
    from runner.cli.driving import until_interrupted
    from runner.compare.comparison import open_comparison
    from runner.compare.summary import summarise
    from runner.views.comparison import ComparisonProgress

    with (
        open_comparison(design, runs_dir, fresh=fresh) as comparison,
        closing(ComparisonProgress()) as progress,
    ):
        for warning in design.warnings():
            progress.notice(warning)
        try:
            until_interrupted(lambda: comparison.carry_on(progress))
        except KeyboardInterrupt:
            again = "the same command, without --fresh," if fresh else "the same command"
            progress.notice(f"Interrupted. Run {again} to go on.")
            return summarise(comparison), True
        return summarise(comparison), False


def _show_findings(summary: "Summary", *, as_json: bool, html: Path | None) -> None:
    from runner.views.comparison import show_comparison, write_comparison

    if as_json:
        print_json(asdict(summary))
        if summary.stopped:
            tell(summary.verdict)
    else:
        show_comparison(summary)
    if html:
        write_comparison(summary, html)
        tell(f"Wrote {html}")


def serve(
    *,
    workspace: Annotated[
        Path | None, Parameter(help="The tools' folder; else `served` in the runs folder.")
    ] = None,
    goals: Annotated[Path | None, Parameter(help="Offer each goal file in this folder.")] = None,
    wait: Annotated[
        float, Parameter(help="Seconds until a goal's call returns a handle to poll; inf: never.")
    ] = _WAIT_SECONDS,
    http: Annotated[bool, Parameter(help="Use Streamable HTTP, not stdio.")] = False,
    host: Annotated[str | None, Parameter(help="With --http: the address; else 127.0.0.1.")] = None,
    port: Annotated[int | None, Parameter(help="With --http: 0 picks one; else 8000.")] = None,
    token_env: Annotated[
        str | None,
        Parameter(help="With --http: the variable with the bearer token; else RUNNER_SERVE_TOKEN."),
    ] = None,
    flags: ModelFlags | None = None,
) -> None:
    from runner.cli.driving import until_interrupted
    from runner.serve.offering import offering_for
    from runner.serve.server import address_for, serve_on

    if not http and (host, port, token_env) != (None, None, None):
        raise SetupError("--host, --port and --token-env are for HTTP. Add --http.")
    if not wait >= 0:
        raise SetupError("--wait: give a number of seconds from 0 up, or inf.")
    address = address_for(host, port, token_env) if http else None
    offering = offering_for(workspace, goals, (flags or ModelFlags()).options())
    until_interrupted(lambda: serve_on(offering, address, wait))
