"""Rate and peak memory of a batch of three-step rows, on a server that takes 200 ms a reply."""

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
from pathlib import Path

REPLY_SECONDS = 0.2
STEPS = 3
LEAST_SHARE = 0.7
LIMIT_MB = 400
GOAL = """\
goal: Copy the code in order.txt to code.txt. This is job ${{ code }}.
files: {order.txt: "The code is ${{ code }}."}
checks: [{file: code.txt, equals: "${{ code }}"}]
"""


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


def measure(folder: Path, port: int, rows: int, flags: list[str]) -> tuple[float, float, float]:
    """The whole command's seconds, CPU seconds and peak megabytes, start-up included."""
    (folder / "goal.yaml").write_text(GOAL)
    (folder / "rows.csv").write_text("code\n" + "".join(f"{row:06}\n" for row in range(rows)))
    command = [sys.executable, "-m", "runner", "batch", str(folder / "goal.yaml"), *flags]
    command += ["--rows", str(folder / "rows.csv"), "-o", str(folder / "results.csv")]
    command += ["--runs-dir", str(folder / "runs")]
    command += ["--model", "scripted", "--base-url", f"http://127.0.0.1:{port}/v1"]
    began = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    seconds = time.perf_counter() - began
    if status:
        sys.exit("The batch failed.")
    with (folder / "results.csv").open(newline="") as file:
        done = [(row["answer"], row["steps"]) for row in csv.DictReader(file)]
    if done != [(f"{row:06}", str(STEPS)) for row in range(rows)]:
        sys.exit("The results are wrong.")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--concurrency", type=int, default=32)
    arguments, more_flags = parser.parse_known_args()
    rows, concurrency = arguments.rows, arguments.concurrency
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as name:
        multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
        flags = ["--concurrency", str(concurrency), *more_flags]
        seconds, cpu, megabytes = measure(Path(name), listener.getsockname()[1], rows, flags)
    ideal = concurrency / (STEPS * REPLY_SECONDS)
    share = rows / seconds / ideal
    print(f"{rows:,} rows in {seconds:.1f} s: {rows / seconds:.1f} a second")
    print(f"{share:.0%} of the ideal {ideal:.1f} (target: {LEAST_SHARE:.0%} or more)")
    print(f"{megabytes:.0f} MB at the peak (target: under {LIMIT_MB})")
    print(f"{cpu:.1f} s of CPU, {cpu / rows * 1000:.1f} ms a row")
    return 0 if share >= LEAST_SHARE and megabytes < LIMIT_MB else 1


if __name__ == "__main__":
    sys.exit(main())
