"""The runner's own cost beside its peers', each a whole process against a server with no delay.

    python -m benchmarks.overhead

A step is one `read_files` call of 350 bytes, and the whole history is sent each time. The runner
has its default tools, and its log and snapshots on; no peer logs anything. Cross-checking is off,
so that all make the same requests. The first use builds
an environment for each peer. Linux only. Exits with 1 if a target is missed.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import cyclopts

from benchmarks.environments import environment
from benchmarks.peers.instant_model import ANSWER, InstantModel, write_notes
from runner.views.report import report_page

SCRIPTS = Path(__file__).resolve().parent / "peers"
RUNNER = Path(sys.executable).with_name("runner")
OURS = {"runner, native": "native", "runner, text": "text"}
BARE = "bare openai client"
REPORT = "runner report"
PEERS = {
    "OpenAI Agents SDK": "openai_agents",
    "LangGraph": "langgraph",
    "pydantic-ai": "pydantic_ai",
    "smolagents": "smolagents",
}
FLAT = 1.25
"""The most that a cost for each step may grow and still be called flat."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    log_bytes: float = 0


class Bench:
    def __init__(self, folder: Path, repeats: int, peers: Mapping[str, str]) -> None:
        self.folder, self.repeats = folder, repeats
        self.goal = folder / "goal.yaml"
        self.goal.write_text("goal: Read the notes.\n")
        self.logs: dict[int, Path] = {}
        self.peers: dict[str, list[Path]] = {}
        for name, stem in ({BARE: "bare", **peers}).items():
            requirements = (SCRIPTS / f"{stem}_requirements.txt").read_text().split()
            self.peers[name] = [environment(stem, requirements), SCRIPTS / f"{stem}_overhead.py"]

    def process(self, *command: object, cwd: Path | None = None, says: str = "") -> Cost:
        # No key, proxy or tracing setting of the user's reaches a contestant.
        variables = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "HF_HUB_OFFLINE": "1"}
        with tempfile.TemporaryFile("w+") as output:
            began = time.perf_counter()
            child = subprocess.Popen(
                list(map(str, command)),
                cwd=cwd or self.folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
            child.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            said = output.read()
        if child.returncode or says not in said:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{said[-2000:]}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def run(self, name: str, steps: int) -> Cost:
        notes, runs = self.folder / f"notes-{steps}", Path(tempfile.mkdtemp(dir=self.folder))
        if not notes.exists():
            write_notes(notes, steps)
        with InstantModel(steps) as model:
            if name in OURS:
                command = [RUNNER, "run", self.goal, "--protocol", OURS[name], "--model=scripted"]
                command += ["--base-url", model.url, "--workspace", notes, "--runs-dir", runs]
                command += ["--limit", f"steps={steps + 1}", "--no-cross-check"]
            else:
                command = [*self.peers[name], model.url, steps]
            cost = self.process(*command, cwd=notes, says=ANSWER)
        if (model.requests, model.notes_seen) != (steps + 1, steps):
            raise SystemExit(
                f"{name} did other work: {model.requests} requests for {steps} steps, "
                f"the last with {model.notes_seen} notes."
            )
        if name not in OURS:
            return cost
        (self.logs[steps],) = runs.glob("*/steps.jsonl")
        return replace(cost, log_bytes=self.logs[steps].stat().st_size)

    def medians(self, title: str, jobs: Mapping[str, Callable[[], Cost]]) -> dict[str, Cost]:
        """The jobs take turns, so that a busy moment falls on all of them."""
        print(f"Timing {title}", file=sys.stderr)
        rounds = [{name: astuple(job()) for name, job in jobs.items()} for _ in range(self.repeats)]
        return {
            name: Cost(*map(median, zip(*(costs[name] for costs in rounds), strict=True)))
            for name in jobs
        }

    def runs(self, names: Sequence[str], steps: int) -> dict[str, Cost]:
        jobs = {name: partial(self.run, name, steps) for name in names}
        return self.medians(f"runs of {steps}", jobs)

    def start_ups(self, steps: int) -> dict[str, Cost]:
        commands = {
            "import openai": [sys.executable, "-c", "import openai"],
            "runner --help": [RUNNER, "--help"],
            "runner check": [RUNNER, "check", self.goal],
            "runner log": [RUNNER, "log", self.logs[steps].parent],
        }
        jobs = {name: partial(self.process, *command) for name, command in commands.items()}
        for job in jobs.values():
            job()
        return self.medians("start-ups", jobs)

    def reports(self) -> list[float]:
        """Seconds for a run of each length. Timed in here, as start-up would drown a short one."""
        return [
            min(timeit.repeat(partial(report_page, log.parent), number=1, repeat=self.repeats + 1))
            for _, log in sorted(self.logs.items())
        ]


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print("", *(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows)), sep="\n")


def main(
    *, steps: int = 200, long: int = 2000, repeats: int = 3, cpu: bool = False, peers: bool = True
) -> None:
    """Measure, and print Markdown tables with the ratios against the targets.

    Args:
        steps: The length of the run that all take.
        long: The length of the run that shows whether a step's cost stays flat.
        repeats: Each figure is the median of so many runs.
        cpu: Report CPU time, not wall time. It is steadier on a busy machine.
        peers: Also run the other agent libraries, which takes far longer.
    """
    if not (1 < steps < long and repeats > 0):
        raise SystemExit("Choose 1 < --steps < --long, and at least one repeat.")
    with tempfile.TemporaryDirectory() as folder:
        others = PEERS if peers else {}
        bench, everyone = Bench(Path(folder), repeats, others), [*OURS, BARE, *others]
        for name in everyone:  # Unmeasured: it fills the bytecode and disk caches.
            bench.run(name, 1)
        one, many = bench.runs(everyone, 1), bench.runs(everyone, steps)
        starts, longest = bench.start_ups(steps), bench.runs([*OURS, BARE], long)
        reports = bench.reports()

    def took(cost: Cost) -> float:
        return cost.cpu_seconds if cpu else cost.seconds

    def beyond_one(single: float, ordinary: float, lengthy: float) -> list[float]:
        """A step's share in the ordinary run and in the long one, beyond what one step takes."""
        return [(ordinary - single) / (steps - 1), (lengthy - single) / (long - 1)]

    def per_step(name: str, figure: Callable[[Cost], float]) -> list[float]:
        return beyond_one(*(figure(costs[name]) for costs in (one, many, longest)))

    cores = len(os.sched_getaffinity(0))
    print(f"{'CPU' if cpu else 'Wall'} time, median of {repeats}; cores: {cores}.")
    table(
        ["", "1 step", f"{steps} steps", "Peak memory"],
        [
            [n, f"{took(one[n]):.2f} s", f"{took(many[n]):.2f} s", f"{many[n].megabytes:.0f} MB"]
            for n in everyone
        ],
    )
    times = {name: per_step(name, took) for name in longest}
    times[REPORT] = beyond_one(*reports)
    sizes = {name: per_step(name, lambda cost: cost.log_bytes) for name in OURS}
    table(
        ["For each step", f"In {steps}", f"In {long}"],
        [[name, *(f"{s * 1000:.2f} ms" for s in pair)] for name, pair in times.items()]
        + [[f"{name}: log", *(f"{size:.0f} B" for size in pair)] for name, pair in sizes.items()],
    )
    table(["Start-up", "Time"], [[name, f"{took(cost):.2f} s"] for name, cost in starts.items()])

    def against(
        others: Sequence[str], costs: Mapping[str, Cost], figure: Callable[[Cost], float] = took
    ) -> float:
        """Our worse protocol over the best of the others."""
        return max(figure(costs[n]) for n in OURS) / min(figure(costs[n]) for n in others)

    def growth(pairs: Mapping[str, list[float]], names: Iterable[str] = OURS) -> float:
        # In a very short run, noise can outweigh the steps. That must not pass as flat.
        costs = [pairs[name] for name in names]
        return max(late / early if min(early, late) > 0 else math.inf for early, late in costs)

    floor = took(starts.pop("import openai"))
    beside_peers = [
        (f"{steps} steps / fastest peer", many, took, 0.4),
        ("1 step / fastest peer", one, took, 1),
        ("Memory / smallest peer", many, lambda cost: cost.megabytes, 1),
    ]
    targets = [
        *((n, against(list(others), c, f), most) for n, c, f, most in beside_peers if others),
        (f"{steps} steps / bare client", against([BARE], many), 1.4),
        (f"Time a step, in {long} / in {steps}", growth(times), FLAT),
        (f"Log a step, in {long} / in {steps}", growth(sizes), FLAT),
        (f"Report's time a step, in {long} / in {steps}", growth(times, [REPORT]), FLAT),
        *((f"{name} / import openai", took(cost) / floor, 0.5) for name, cost in starts.items()),
    ]
    table(
        ["Ratio, in our worse protocol", "Measured", "At most", ""],
        [[n, f"{r:.2f}", f"{most:g}", "met" if r <= most else "MISSED"] for n, r, most in targets],
    )
    sys.exit(any(ratio > most for _, ratio, most in targets))


if __name__ == "__main__":
    cyclopts.run(main)
