"""Batches of three-step rows, on a server that takes 200 ms a reply. Linux only.

    python -m benchmarks.batch            the rate of one command, against the ideal
    python -m benchmarks.batch memory     peak memory at 2,000 and at 20,000 rows
    python -m benchmarks.batch workers    the rate of one, two and four workers on PostgreSQL
    python -m benchmarks.batch recipe     rows run from a recipe, against a loop over its script

Other flags, such as --processes 1, go to `runner batch`.
"""

import argparse
import asyncio
import csv
import json
import multiprocessing
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

REPLY_SECONDS = 0.2
STEPS = 3
LEAST_SHARE = 0.8
LIMIT_MB = 400
MOST_GROWTH = 1.1
LEAST_RECIPE_SHARE = 0.8
RUNNER = [sys.executable, "-m", "runner"]
GOAL = """\
goal: Copy the code in order.txt to code.txt. This is job ${{ code }}.
files: {order.txt: "The code is ${{ code }}."}
checks: [{file: code.txt, equals: "${{ code }}"}]
"""
SCRIPT = """\
import re
code = re.search("[0-9]+", open("order.txt").read())[0]
open("code.txt", "w").write(code)
print(code)
"""
RECIPE = {"steps": [{"tool": "run_python", "args": {"code": SCRIPT}, "answer": True}]}


def next_action(messages: list[dict[str, str]]) -> dict[str, object]:
    """The goal may follow a worked example, so only the replies after it count."""
    for at, message in enumerate(messages):
        if job := re.search(r"This is job (\d+)", message["content"]):
            return [
                {"action": "read_files", "args": {"paths": ["order.txt"]}},
                {"action": "write_file", "args": {"path": "code.txt", "content": job[1]}},
                {"action": "finish", "args": {"answer": job[1]}},
            ][sum(later["role"] == "assistant" for later in messages[at:])]
    raise ValueError("The request holds no goal.")


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(head.lower().partition(b"content-length:")[2].split()[0])
            request = json.loads(await reader.readexactly(length))
            message = {"role": "assistant", "content": json.dumps(next_action(request["messages"]))}
            usage = {"prompt_tokens": 500, "completion_tokens": 30}
            choice = {"message": message, "finish_reason": "stop"}
            body = json.dumps({"choices": [choice], "usage": usage}).encode()
            await asyncio.sleep(REPLY_SECONDS)
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
            )
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


def serve(listener: socket.socket) -> None:
    async def forever() -> None:
        await (await asyncio.start_server(answer, sock=listener, backlog=512)).serve_forever()

    asyncio.run(forever())


@dataclass(frozen=True)
class Measured:
    """Of the whole command and its child processes, start-up included."""

    rate: float
    cpu_ms_a_row: float
    megabytes: float


def resident_mb(pid: int) -> float:
    """Of a process and its descendants. Pages that they share count once for each."""
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = (int(child) for file in lists for child in file.read_text().split())
        return pages * os.sysconf("SC_PAGE_SIZE") / 1024**2 + sum(map(resident_mb, children))
    return 0


def measure(rows: int, flags: list[str], *, by_recipe: bool = False) -> Measured:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "goal.yaml").write_text(GOAL + "recipe: recipe.yaml\n" * by_recipe)
        (folder / "recipe.yaml").write_text(json.dumps(RECIPE))
        (folder / "rows.csv").write_text("code\n" + "".join(f"{row:06}\n" for row in range(rows)))
        command = [*RUNNER, "batch", str(folder / "goal.yaml"), *flags]
        command += ["--rows", str(folder / "rows.csv"), "-o", str(folder / "results.csv")]
        command += ["--runs-dir", str(folder / "runs")]
        began, megabytes = time.perf_counter(), 0.0
        process = subprocess.Popen(command)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            megabytes = max(megabytes, resident_mb(process.pid))
            time.sleep(0.25)
        seconds, (_, status, usage) = time.perf_counter() - began, ended
        if status:
            sys.exit("The batch failed.")
        with (folder / "results.csv").open(newline="") as file:
            done = [(row["answer"], row["steps"]) for row in csv.DictReader(file)]
    if done != [(f"{row:06}", str(2 if by_recipe else STEPS)) for row in range(rows)]:
        sys.exit("The results are wrong.")
    return Measured(rows / seconds, (usage.ru_utime + usage.ru_stime) / rows * 1000, megabytes)


def ideal_rate(concurrency: int) -> float:
    return concurrency / (STEPS * REPLY_SECONDS)


def rate(rows: int, concurrency: int, flags: list[str]) -> bool:
    found, ideal = (
        measure(rows, ["--concurrency", str(concurrency), *flags]),
        ideal_rate(concurrency),
    )
    print(f"{rows:,} rows in {rows / found.rate:.1f} s: {found.rate:.1f} a second")
    print(f"{found.rate / ideal:.0%} of the ideal {ideal:.1f} (target: {LEAST_SHARE:.0%} or more)")
    print(f"{found.megabytes:.0f} MB at the peak, in all processes (target: under {LIMIT_MB})")
    print(f"{found.cpu_ms_a_row:.1f} ms of CPU a row")
    return found.rate / ideal >= LEAST_SHARE and found.megabytes < LIMIT_MB


def memory(rows: int, concurrency: int, flags: list[str]) -> bool:
    peaks = []
    for count in (rows, rows * 10):
        found = measure(count, ["--concurrency", str(concurrency), *flags])
        peaks.append(found.megabytes)
        print(f"{count:,} rows: {found.megabytes:.0f} MB at the peak, {found.rate:.1f} a second")
    growth = peaks[1] / peaks[0]
    print(f"{growth:.2f} times the memory for 10 times the rows (target: under {MOST_GROWTH})")
    return growth < MOST_GROWTH


def recipe(rows: int, concurrency: int, flags: list[str]) -> bool:
    """The loop starts the script once for each row, in turn, with no sandbox, log or check."""
    with tempfile.TemporaryDirectory() as name:
        began = time.perf_counter()
        for row in range(rows):
            (folder := Path(name, str(row))).mkdir()
            (folder / "order.txt").write_text(f"The code is {row:06}.")
            command = [sys.executable, "-c", SCRIPT]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        plain = rows / (time.perf_counter() - began)
    found = measure(rows, ["--no-model", "--concurrency", str(concurrency), *flags], by_recipe=True)
    print(f"The plain loop: {plain:.1f} rows a second")
    print(f"The recipe: {found.rate:.1f} a second, at {found.cpu_ms_a_row:.0f} ms of CPU a row")
    print(f"{found.rate / plain:.2f} times the loop's rate (target: {LEAST_RECIPE_SHARE} or more)")
    return found.rate / plain >= LEAST_RECIPE_SHARE


def workers(rows: int, concurrency: int, flags: list[str]) -> bool:
    """Each worker is one process with a runs folder of its own, and is ready before the start."""
    from tests.support.postgres import Postgres

    rates = []
    with Postgres() as postgres:
        for count in (1, 2, 4):
            db = ["--db", postgres.url(f"queue_{count}")]
            with ExitStack() as stack:
                for _ in range(count):
                    start_worker([*db, "--concurrency", str(concurrency)], stack)
                rates.append(measure(rows, [*db, "--no-work", *flags]).rate)
            share = rates[-1] / ideal_rate(concurrency * count)
            print(
                f"{count} of {concurrency} rows at a time: {rates[-1]:.1f} rows a second, "
                f"{rates[-1] / rates[0]:.2f} times one worker's, {share:.0%} of the ideal"
            )
    print(f"The workers shared {len(os.sched_getaffinity(0))} cores with the rest.")
    return True


def start_worker(flags: list[str], stack: ExitStack) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    command = [*RUNNER, "worker", *flags, "--processes", "1", "--runs-dir", str(folder / "runs")]
    with (folder / "said.txt").open("w") as said:
        worker = stack.enter_context(subprocess.Popen(command, stderr=said))
    stack.callback(worker.terminate)
    while "is ready" not in (text := (folder / "said.txt").read_text()):
        if worker.poll() is not None:
            sys.exit(text)
        time.sleep(0.1)


def main() -> int:
    parts = {part.__name__: part for part in (rate, memory, workers, recipe)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--concurrency", type=int, default=32, help="of each command or worker")
    given = sys.argv[1:]
    part = parts[given.pop(0)] if given and given[0] in parts else rate
    arguments, flags = parser.parse_known_args(given)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        flags += ["--model", "scripted", "--base-url", url]
        return 0 if part(arguments.rows, arguments.concurrency, flags) else 1


if __name__ == "__main__":
    sys.exit(main())
