"""Running one of the runner's own modules in a child Python, inside the sandbox."""

import asyncio
import io
import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from runner.sandbox import execution
from runner.sandbox.commands import CommandJob, CommandPolicy, CommandResult, join_lines
from runner.sandbox.fonts import may_draw
from runner.sandbox.project import installed
from runner.sandbox.supervisor import program
from runner.sandbox.supervisor.program import MAX_MESSAGE_BYTES, Channel
from runner.sandbox.warm import warm_up
from runner.sandbox.workspace import Workspace

__all__ = ["Channel", "ProgramResult", "prepare_for", "run_program"]

_PACKAGE = Path(__file__).parents[1]
# Isolated: neither the workspace nor the environment adds to the module path.
_COMMAND = (sys.executable, "-I", "-B", "-u", "-X", "utf8", program.__file__)


@dataclass(frozen=True)
class ProgramResult:
    exit_code: int
    output: str
    """All that it printed, in order, then a line for each thing that the sandbox has to say."""
    timed_out: bool = False
    reply: Any = None
    """What its `main` returned. Like every message from a program, this is untrusted."""


async def run_program(
    workspace: Workspace,
    module: str,
    request: dict[str, Any],
    *,
    answer: Callable[[Any], Awaitable[Any]] | None = None,
    imports: Sequence[str] = (),
    writes: bool = True,
    unconfined_ok: bool = False,
) -> ProgramResult:
    """Run `main(request, channel)` of a module, with the workspace as its folder.

    Args:
        answer: Answers each `channel.ask`, off the clock. What it raises ends the program.
        imports: Further modules that it is known to need, which are kept loaded for the next.
        writes: If true, the program's changes count only when it exits with 0. If false, it
            runs in place and can change nothing.
        unconfined_ok: Where no sandbox works, run it with only its time and memory limited.
    """
    policy = workspace.commands or (CommandPolicy("none") if unconfined_ok else None)
    talk = _Conversation(can_ask=answer is not None)

    def work(job: CommandJob) -> CommandResult:
        packages = installed(job.policy.packages)
        talk.opening = {
            "module": module,
            "request": request,
            "workspace": str(workspace.root),
            "path": [str(folder) for folder in packages],
            "memory_mb": job.policy.memory_mb,
        }
        text = " ".join(map(str, request.values()))
        job = replace(
            job,
            draws=may_draw(text),
            modules=[module, *imports] if _can_fork(job.policy) else (),
            readable=[_PACKAGE, *packages],
            converse=talk.converse,
            seconds_waited=talk.seconds_waited,
            objection=lambda: talk.fault,
        )
        if writes:
            return execution.run_all_or_nothing(workspace, job, text, lambda: not talk.fault)
        return execution.run_reading(workspace, job)

    running = asyncio.ensure_future(execution.in_thread(workspace, policy, _COMMAND, work))
    running.add_done_callback(lambda _: talk.questions.put_nowait(None))
    try:
        while (question := await talk.questions.get()) and answer:
            talk.answers.put(_line(await answer(question["ask"])))
        result = await running
    finally:
        running.cancel()
        await asyncio.sleep(0)  # The job learns of it first, so nothing is brought back.
        talk.answers.put(b"")
        await asyncio.gather(running, return_exceptions=True)
    _compile_later(talk.uncompiled)
    if talk.fault and result.stopped_for != talk.fault:
        return ProgramResult(1, join_lines(result.output, f"[Stopped: {talk.fault}]"))
    return ProgramResult(result.exit_code, result.output, result.timed_out, talk.reply)


def prepare_for(workspace: Workspace, modules: Sequence[str]) -> None:
    """Have a program's modules imported while other work goes on."""
    if workspace.commands and _can_fork(workspace.commands):
        with suppress(OSError):  # The program itself will tell of it.
            warm_up(modules)


def _can_fork(policy: CommandPolicy) -> bool:
    """A goal's packages may replace a library, and must not be imported outside the sandbox."""
    return sys.platform == "linux" and not policy.packages


class _Conversation:
    """The runner's end of a program's channel."""

    def __init__(self, *, can_ask: bool) -> None:
        self.opening: dict[str, Any] = {}
        self.questions: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self.answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.reply: Any = None
        self.uncompiled: list[str] = []
        self.fault: str | None = None
        self._kinds = {"reply", "uncompiled", "ask"} if can_ask else {"reply", "uncompiled"}
        self._loop = asyncio.get_running_loop()
        self._waited: tuple[float, float | None] = (0, None)

    def seconds_waited(self) -> float:
        earlier, since = self._waited
        return earlier + (time.monotonic() - since if since else 0)

    def converse(self, its_output: IO[bytes], its_input: IO[bytes]) -> None:
        assert isinstance(its_output, io.RawIOBase)
        self.reply, self._waited = None, (0, None)  # It may be run a second time.
        with suppress(OSError), io.BufferedReader(its_output) as lines, its_input:
            its_input.write(_line(self.opening))
            its_input.flush()
            while (line := lines.readline(MAX_MESSAGE_BYTES)) and (message := self._parse(line)):
                if "reply" in message:
                    self.reply = message["reply"]
                    continue
                if "uncompiled" in message:
                    self.uncompiled = str(message["uncompiled"]).split("\0")
                    continue
                self._waited = (self.seconds_waited(), time.monotonic())
                self._loop.call_soon_threadsafe(self.questions.put_nowait, message)
                answer = self.answers.get()
                self._waited = (self.seconds_waited(), None)
                if not answer:
                    return
                its_input.write(answer)
                its_input.flush()

    def _parse(self, line: bytes) -> dict[str, Any] | None:
        with suppress(ValueError, RecursionError):
            message = json.loads(line)
            if isinstance(message, dict) and len(message) == 1 and message.keys() <= self._kinds:
                return message
        self.fault = "it sent the runner a message that was too long, malformed or not expected."
        return None


def _compile_later(files: list[str]) -> None:
    """Write the bytecode that a program lacked and could not write, as after an install by uv."""
    homes = [_PACKAGE.resolve(), Path(sys.prefix, "lib").resolve()]
    sources = [
        file
        for file in files[:5000]
        if file.endswith(".py")
        and file.isprintable()
        and any(map(Path(os.path.realpath(file)).is_relative_to, homes))
        and os.access(Path(file).parent, os.W_OK)
    ]
    if sources and not sys.dont_write_bytecode:
        line = [sys.executable, "-I", "-m", "compileall", "-qq", "-i", "-"]
        options = {"input": "\n".join(sources).encode(), "capture_output": True}
        threading.Thread(target=subprocess.run, args=[line], kwargs=options, daemon=True).start()


def _line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"
