"""`runner compare`."""

import os
import sys
from collections.abc import Iterable
from contextlib import closing, redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from runner.cli.flags import AsJson, CommonFlags, Repeated, Settings, pairs
from runner.errors import SetupError

if TYPE_CHECKING:
    from runner.compare.design import Design
    from runner.compare.summary import Summary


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
    fresh: Annotated[
        bool, Parameter(help="Start anew; reuse no earlier run.", show_default=False)
    ] = False,
) -> int:
    from tempfile import TemporaryDirectory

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
    _show(summary, as_json=as_json, html=html)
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


def _show(summary: "Summary", *, as_json: bool, html: Path | None) -> None:
    from runner.views.comparison import show_comparison, write_comparison
    from runner.views.terminal import print_json, tell

    if as_json:
        print_json(asdict(summary))
        if summary.stopped:
            tell(summary.verdict)
    else:
        show_comparison(summary)
    if html:
        write_comparison(summary, html)
        tell(f"Wrote {html}")
