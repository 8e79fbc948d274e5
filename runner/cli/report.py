"""`runner report`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from runner.cli.flags import RunName, RunsDir
from runner.engine.run_lookup import named_run
from runner.errors import SetupError
from runner.steplog.reader import LOG_NAME
from runner.views.terminal import safe

Output = Annotated[
    Path | None,
    Parameter(
        name=["--output", "-o"],
        help="The file to write, or - for stdout; else RUN_ID.html.",
        allow_leading_hyphen=True,
    ),
]


def report(run: RunName = None, /, *, output: Output = None, runs_dir: RunsDir = None) -> None:
    from runner.views.html import write_page
    from runner.views.report import report_page

    folder = named_run(runs_dir, run)
    if output == Path("-"):
        sys.stdout.buffer.write(report_page(folder).encode())
        return
    path = output or Path(f"{folder.name}.html")
    if Path(os.path.realpath(path)).name == LOG_NAME:
        raise SetupError(f"-o: {path} is a run's log. Name another file, such as report.html.")
    write_page(path, report_page(folder))
    print(safe(f"Wrote {path}"), file=sys.stderr)
