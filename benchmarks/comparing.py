"""Comparing two results of 200,000 rows, beside the time that one solution takes.

    python -m benchmarks.comparing

Exits with 1 if a comparison takes longer.
"""

import tempfile
import time
from pathlib import Path

import cyclopts

from runner import Goal, run
from runner.checks.agreement import Work, difference
from runner.engine.cross_check import work_of
from runner.sandbox.warm import cool_down
from tests.support.scripted import ScriptedServer, action

TASK = "Add the tax to each amount, into out.csv."
QUERY = "SELECT id, city, round(amount * 1.2, 2) AS gross FROM sales"
OTHERS = {
    "the same in another order": f"{QUERY} ORDER BY hash(id)",
    "one amount differs": QUERY.replace("1.2", "if(id = 77, 1.3, 1.2)"),
}


def solve(folder: Path, sql: str) -> tuple[Work, float]:
    cool_down()  # Each is timed as the first program of its run.
    goal = Goal(goal=TASK, inputs=[str(folder / "sales.csv")], cross_check=False)
    replies = [action("query_tables", sql=sql, save_as="out.csv"), action("finish", answer="Done.")]
    with ScriptedServer(replies) as model:
        result = run(goal, model="scripted", base_url=model.url, runs_dir=folder / "runs")
    if not result.ok:
        raise SystemExit(result.reason)
    return work_of(result), result.seconds


def main(rows: int = 200_000) -> int:
    with tempfile.TemporaryDirectory() as name:
        lines = (f"{n},City {n % 50},{n % 997}.25\n" for n in range(rows))
        Path(name, "sales.csv").write_text("id,city,amount\n" + "".join(lines))
        ratios = []
        for (title, sql), is_same in zip(OTHERS.items(), (True, False), strict=True):
            (first, _), (second, solving) = solve(Path(name), QUERY), solve(Path(name), sql)
            began = time.perf_counter()
            if (difference(first, second, TASK) is None) != is_same:
                raise SystemExit(f"The verdict is wrong where {title}.")
            ratios.append((comparing := time.perf_counter() - began) / solving)
            print(f"{title}: {comparing:.2f} s, {ratios[-1]:.2f} of a solution's {solving:.2f} s")
    return int(max(ratios) > 1)


if __name__ == "__main__":
    cyclopts.run(main)
