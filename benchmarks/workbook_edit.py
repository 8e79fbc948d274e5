"""One cell of a 100,000-row workbook changed through `edit_table`, beside openpyxl's load and save.

    python -m benchmarks.workbook_edit

Each row has a formula, so the runner also recalculates. Its time is that of the step, from the
model's call to its next request. Linux only. Exits with 1 if the target is missed.
"""

import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import cyclopts
from openpyxl import Workbook
from python_calamine import CalamineWorkbook

from benchmarks.big_table import Cost, measured
from runner.formats.tables.workbooks.restoring import restore
from tests.support.scripted import ScriptedServer, tool_call

NAME = "orders.xlsx"
BARE = f"import openpyxl; b = openpyxl.load_workbook('{NAME}'); b.active['D8'] = 99; b.save('../b')"
MOST_TIMES = 2


def make(path: Path, rows: int) -> None:
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Orders")
    sheet.append(["id", "day", "item", "qty", "price", "amount"])
    for n in range(1, rows + 1):
        day = date(2025, 1, 1) + timedelta(n % 365)
        sheet.append([n, day, f"P{n % 500}", n % 9 + 1, n % 40 + 0.5, f"=D{n + 1}*E{n + 1}"])
    book.save(path)
    restore(path, NAME, None)  # It gets its results, as if Excel had saved it.


def through_runner(folder: Path) -> Cost:
    asked: list[float] = []

    def reply(_: Any) -> Any:
        asked.append(time.perf_counter())
        if len(asked) > 1:
            return tool_call("finish", answer="The order is changed.")
        return tool_call("edit_table", sql="UPDATE orders SET qty = 99 WHERE id = 7")

    with ScriptedServer(reply) as model:
        (goal := folder.with_name("goal.yaml")).write_text("goal: Set qty to 99 in order 7.\n")
        command = [sys.executable, "-m", "runner", "run", goal, "--protocol=native"]
        command += ["--model=scripted", "--base-url", model.url, "--workspace", folder]
        command += ["--no-cross-check"]  # One solution is timed against one.
        run = measured(Path.cwd(), *command, "--runs-dir", folder.with_name("runs"))
    return Cost(asked[1] - asked[0], run.megabytes)


def main(rows: int = 100_000) -> int:
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary, "files")).mkdir()
        make(folder / NAME, rows)
        theirs, ours = measured(folder, sys.executable, "-c", BARE), through_runner(folder)
        sheet = CalamineWorkbook.from_path(folder / NAME).get_sheet_by_index(
            0, load_merged_cells=False
        )
        if sheet.to_python(nrows=8)[7][3:] != [99, 7.5, 742.5]:
            raise SystemExit("The cell was not changed, or its formula not calculated.")
    times = ours.seconds / theirs.seconds
    print(f"openpyxl    {theirs.seconds:6.2f} s   {theirs.megabytes:5.0f} MB")
    print(
        f"edit_table  {ours.seconds:6.2f} s   {ours.megabytes:5.0f} MB   {times:.2f} times as long"
    )
    return int(times > MOST_TIMES)


if __name__ == "__main__":
    cyclopts.run(main)
