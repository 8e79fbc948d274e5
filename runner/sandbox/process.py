"""Running one command under a warden, from its start to its result."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from runner.errors import ToolError
from runner.sandbox import bubblewrap, reach
from runner.sandbox.capture import Capture, combined, join_lines
from runner.sandbox.commands import CommandPolicy, CommandResult, Sandbox
from runner.sandbox.folder import Folder
from runner.sandbox.warden import Plan

_MEGABYTE = 1024**2
_MAX_COMMAND_BYTES = 120_000  # The kernel's limit for one argument is 128 KiB.
_KILLED = 137
# The newest version whose features are used; an older kernel gets stand-ins for what it lacks.
NEWEST_LANDLOCK = 6
_START_WARDEN = (
    "import sys; sys.path.append(sys.argv[1]); from runner.sandbox.warden.main import main; main()"
)


@dataclass
class Job:
    command: str
    policy: CommandPolicy
    scratch: Path
    """From `scratch_folder`."""
    folder: Path
    """Where the command works."""
    seen_as: Path
    """The name that the folder goes by, which differs when it is a copy."""
    protected: Sequence[Path] = ()
    masked: Sequence[Path] = ()
    file_bytes: int = sys.maxsize
    cancelled: threading.Event = field(default_factory=threading.Event)
    objection: Callable[[], str | None] = lambda: None
    """Asked now and then for a reason to stop the command."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder for one command, which sees only its subfolder `tmp`."""
    scratch = Path(tempfile.mkdtemp(prefix="runner-command-")).resolve()
    try:
        (scratch / "tmp").mkdir()
        yield scratch
    finally:
        with suppress(OSError), Folder.open(scratch.parent) as parent:
            parent.remove_tree(scratch.name)


def probe(sandbox: Sandbox) -> str | None:
    """Why a sandbox cannot run a command, or None if it can."""
    try:
        with scratch_folder() as scratch:
            (folder := scratch / "files").mkdir()
            result = execute(Job("true", CommandPolicy(sandbox), scratch, folder, folder))
    except (ToolError, OSError) as error:
        return str(error)
    return result.output.strip() or "it did not start" if result.exit_code else None


def execute(job: Job) -> CommandResult:
    _check_command(job.command)
    process = _start(job)
    assert process.stdout and process.stderr
    stdout, stderr = Capture(process.stdout), Capture(process.stderr)
    deadline = time.monotonic() + job.policy.seconds
    try:
        reason = _watch(job, process, deadline, lambda: stdout.total + stderr.total)
    finally:
        _end(process)
    stdout.finish()
    stderr.finish()
    if (verdict := job.scratch / "verdict").exists():
        reason = reason or verdict.read_text()
    output = combined(stdout, stderr, job.policy.output_bytes)
    output = join_lines(output, f"[Stopped: {reason}]" if reason else "")
    return CommandResult(
        exit_code=_KILLED if reason else process.returncode,
        output=output.replace(str(job.folder), str(job.seen_as)),
        timed_out=reason == _out_of_time(job),
        stdout=stdout.text().replace(str(job.folder), str(job.seen_as)),
    )


def _check_command(command: str) -> None:
    try:
        encoded = os.fsencode(command)
    except UnicodeError:
        encoded = b"\0"
    if b"\0" in encoded:
        raise ToolError("The command holds a character that cannot be passed on. Remove it.")
    if len(encoded) > _MAX_COMMAND_BYTES:
        raise ToolError("The command is too long. Write it to a script and run that.")


def _start(job: Job) -> subprocess.Popen[bytes]:
    plan, on_windows = _plan(job), os.name == "nt"
    (plan_file := job.scratch / "plan.json").write_text(json.dumps(plan))
    package_home = Path(__file__).parents[2]
    warden = [sys.executable, "-I", "-S", "-c", _START_WARDEN, str(package_home), str(plan_file)]
    return subprocess.Popen(
        job.command if on_windows else warden,
        shell=on_windows,
        cwd=job.folder,
        env=plan["environment"],
        # The warden ends the command when this pipe closes, as it does if the runner is killed.
        stdin=subprocess.DEVNULL if on_windows else subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )


def _plan(job: Job) -> Plan:
    policy, temp = job.policy, job.scratch / "tmp"
    readable = [] if policy.sandbox == "none" else reach.readable_paths()
    holes = reach.holes(readable, job.protected)
    wrapper = []
    if policy.sandbox == "bubblewrap":
        wrapper = bubblewrap.arguments(
            folder=job.folder,
            seen_as=job.seen_as,
            temp=temp,
            readable=readable,
            holes=holes,
            masked=job.masked,
            network=policy.network,
        )
    return Plan(
        sandbox=policy.sandbox,
        wrapper=wrapper,
        command=["/bin/bash" if Path("/bin/bash").exists() else "/bin/sh", "-c", "--", job.command],
        environment=reach.environment(temp, bubblewrap.TEMP if wrapper else temp),
        readable=[str(path) for path in readable],
        holes=[str(path) for path in holes],
        writable=[str(job.folder), str(temp)],
        network=policy.network,
        memory_mb=policy.memory_mb,
        file_bytes=min(job.file_bytes, policy.file_mb * _MEGABYTE),
        processes=policy.processes,
        runner_pid=os.getpid(),
        newest_landlock=NEWEST_LANDLOCK,
    )


def _watch(
    job: Job, process: subprocess.Popen[bytes], deadline: float, printed: Callable[[], int]
) -> str | None:
    """Wait for the command's end, or for a reason to stop it."""
    ended = threading.Thread(target=process.wait, daemon=True)
    ended.start()
    next_question = time.monotonic() + 0.25
    while True:
        ended.join(0.05)
        if not ended.is_alive():
            return None
        now = time.monotonic()
        if job.cancelled.is_set():
            return "it was cancelled."
        if now > deadline:
            return _out_of_time(job)
        if printed() > job.policy.file_mb * _MEGABYTE:
            return f"it printed over {job.policy.file_mb} MB."
        if now > next_question:
            if reason := job.objection():
                return reason
            # Measuring a large folder is slow, so it gets a tenth of the time at most.
            next_question = now + max(0.25, 10 * (time.monotonic() - now))


def _out_of_time(job: Job) -> str:
    return f"it ran for over {job.policy.seconds:g} seconds."


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.stdin:
        process.stdin.close()
    elif process.poll() is None:
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    process.wait()
