"""The table of runs."""

from pathlib import Path
from typing import Any

from runner.errors import SetupError
from runner.models.interface import Usage
from runner.result import result_of
from runner.steplog.folders import status_of
from runner.steplog.reader import read_state
from runner.views.terminal import console, duration, safe, status_style, usage_text


def summary_of(folder: Path) -> dict[str, Any]:
    """A damaged run is listed as such, and does not hide the others."""
    try:
        state = read_state(folder)
    except SetupError as error:
        return {"run_id": folder.name, "status": "damaged", "reason": str(error)}
    return result_of(folder, state).to_dict() | {
        "status": status_of(folder, state),
        "name": state.started.name,
        "started": state.started.time,
    }


def show_runs(summaries: list[dict[str, Any]], runs_dir: Path) -> None:
    if not summaries:
        print(safe(f"There are no runs in {runs_dir}. Start one with `runner run GOAL`."))
        return
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for title in ("Run", "Goal", "Status", "Evidence", "Steps", "Used", "Time", "Model"):
        is_figure = title in ("Steps", "Used", "Time")
        whole = title not in ("Goal", "Model")
        table.add_column(title, justify="right" if is_figure else "left", no_wrap=whole)
    for run in summaries:
        status = Text(run["status"], style=status_style(run["status"]))
        if "usage" not in run:
            table.add_row(safe(run["run_id"]), "", status)
            continue
        usage = Usage(
            **{key: value for key, value in run["usage"].items() if key != "total_tokens"}
        )
        figures = (str(run["steps"]), usage_text(usage), duration(run["seconds"]))
        outcome = (status, run["evidence"])
        table.add_row(
            safe(run["run_id"]), safe(run["name"]), *outcome, *figures, safe(run["model"])
        )
    console().print(table)
