"""A grouped total over 10 million rows through `query_tables`, beside bare DuckDB.

    python -m benchmarks.big_table

A scripted model asks for the total. The runner's time is that of the step, from the model's call to
its next request, and DuckDB's is that of a process that runs the same query. Linux only. Exits with
1 if a target is missed.
"""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import cyclopts

from tests.support.scripted import ScriptedServer, tool_call

SQL = 'SELECT region, sum(amount) AS total FROM "sales.csv" GROUP BY region ORDER BY region'
MAKE = """COPY (
    SELECT range + 1 AS id, DATE '2025-01-01' + (hash(range) % 365)::INT AS day,
        ['North', 'South', 'East', 'West'][(1 + hash(range, 1) % 4)::INT] AS region,
        'P' || (100 + hash(range, 2) % 500) AS product,
        (hash(range, 3) % 100000 / 100)::DECIMAL(9, 2) AS amount
    FROM range({rows})
) TO 'sales.csv'"""
MOST_TIMES, MOST_MB = 2, 1024


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the largest process, children included."""


def measured(folder: Path, *command: object) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            output.seek(0)
            raise SystemExit(f"{command} failed:\n{output.read()[-2000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def bare(folder: Path, sql: str) -> Cost:
    return measured(
        folder, sys.executable, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", sql
    )


def through_runner(folder: Path) -> tuple[Cost, float, str]:
    """The step's cost, the whole run's seconds, and the first prompt."""
    asked: list[float] = []

    def reply(_: Any) -> Any:
        asked.append(time.perf_counter())
        if len(asked) > 1:
            return tool_call("finish", answer="The totals are saved.")
        return tool_call("query_tables", sql=SQL, save_as="totals.csv")

    (folder / "totals.csv").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as outside, ScriptedServer(reply) as model:
        goal = Path(outside) / "goal.yaml"
        goal.write_text("goal: Total the amounts in sales.csv by region, into totals.csv.\n")
        command = [sys.executable, "-m", "runner", "run", goal, "--protocol=native"]
        command += ["--model=scripted", "--base-url", model.url, "--workspace", folder]
        command += ["--no-cross-check"]  # One solution is timed against one.
        run = measured(Path.cwd(), *command, "--runs-dir", Path(outside) / "runs")
    prompt = json.dumps(model.requests[0]["messages"])
    return Cost(asked[1] - asked[0], run.megabytes), run.seconds, prompt


def totals(path: Path) -> dict[str, float]:
    with path.open(newline="") as file:
        return {row["region"]: round(float(row["total"]), 2) for row in csv.DictReader(file)}


def without_figures(prompt: str) -> int:
    return len(re.sub(r"\d[\d,.]*( ?[kKMG]?i?B\b)?", "0", prompt))


def main(rows: int = 10_000_000, repeats: int = 3) -> int:
    with tempfile.TemporaryDirectory() as temporary:
        small, big = Path(temporary) / "small", Path(temporary) / "big"
        for folder, count in ((small, 1000), (big, rows)):
            folder.mkdir()
            bare(folder, MAKE.format(rows=count))
        short = without_figures(through_runner(small)[2])
        theirs, ours = [], []
        for _ in range(repeats):  # They take turns, so that a busy moment falls on both.
            theirs.append(bare(big, f"COPY ({SQL}) TO '../bare.csv'"))
            ours.append(through_runner(big))
        if totals(big / "totals.csv") != totals(big.parent / "bare.csv"):
            raise SystemExit("The totals differ.")
    step, whole = median(run[0].seconds for run in ours), median(run[1] for run in ours)
    alone, peak = median(cost.seconds for cost in theirs), max(run[0].megabytes for run in ours)
    long = without_figures(ours[0][2])
    print(f"bare DuckDB   {alone:6.2f} s   {max(cost.megabytes for cost in theirs):5.0f} MB")
    print(f"query_tables  {step:6.2f} s   {peak:5.0f} MB   {step / alone:.2f} times as long")
    print(f"whole run     {whole:6.2f} s")
    print(f"first prompt  {long} characters for {rows:,} rows, {short} for 1,000, figures aside")
    return int(step > MOST_TIMES * alone or peak >= MOST_MB or long > short)


if __name__ == "__main__":
    cyclopts.run(main)
