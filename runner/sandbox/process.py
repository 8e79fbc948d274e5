"""Running one command under a supervisor, from its start to its result."""

import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Literal

from runner.errors import ToolError
from runner.files.folder import Folder
from runner.sandbox import access
from runner.sandbox.supervisor import Plan

Sandbox = Literal["bubblewrap", "landlock", "none"]
_MEGABYTE = 1024**2
_KEPT_BYTES = 8 * _MEGABYTE
_MAX_COMMAND_BYTES = 120_000  # The kernel's limit for one argument is 128 KiB.
_KILLED = 137
# The newest version whose features are used; an older kernel gets stand-ins for what it lacks.
NEWEST_LANDLOCK = 6
_START_SUPERVISOR = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from runner.sandbox.supervisor.main import main; main()"
)

TEMP = Path("/tmp")


@dataclass(frozen=True)
class CommandPolicy:
    sandbox: Sandbox
    network: bool = False
    seconds: float = 60
    memory_mb: int = 2048
    file_mb: int = 512
    processes: int = 256
    output_bytes: int = 16_000
    read: tuple[Path, ...] = ()
    """More paths that may be read."""
    path: tuple[Path, ...] = ()
    """Folders to put first on PATH."""
    packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class CommandResult:
    """`output` is stdout, then stderr, then a line for any limit that was reached."""

    exit_code: int
    output: str
    timed_out: bool = False
    stdout: str = ""
    """Standard output alone, whole up to 8 MB."""


@dataclass
class Job:
    command: str | Sequence[str]
    """A line for the shell, or a program and its arguments."""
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
    writes: bool = True
    readable: Sequence[Path] = ()
    """Besides the system's programs and Python."""
    lent: Sequence[tuple[Path, Path]] = ()
    """More to read, and where. Only bubblewrap can show a thing at another path."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables to add. A PATH goes before the usual one."""
    converse: Callable[[IO[bytes], IO[bytes]], None] | None = None
    """Given the command's standard output and input, in a thread of its own."""
    seconds_waited: Callable[[], float] = lambda: 0
    """The time that does not count against its limit."""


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


def execute(job: Job) -> CommandResult:
    if isinstance(job.command, str):
        _check_command(job.command)
    process, its_input = _start(job)
    assert process.stdout and process.stderr
    talk = None
    if job.converse:
        talk = threading.Thread(target=job.converse, args=[process.stdout, its_input], daemon=True)
        talk.start()
    stdout, stderr = _Capture(io.BytesIO() if talk else process.stdout), _Capture(process.stderr)
    deadline = time.monotonic() + job.policy.seconds
    try:
        reason = _watch(job, process, deadline, lambda: stdout.total + stderr.total)
    finally:
        _end(process)
    for reader in filter(None, (stdout.reader, stderr.reader, talk)):
        # Without a sandbox, a process that got away can hold the pipe open for ever.
        reader.join(timeout=5)
    if (verdict := job.scratch / "verdict").exists():
        reason = reason or verdict.read_text()
    output = _combined(stdout, stderr, job.policy.output_bytes)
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


def _start(job: Job) -> tuple[subprocess.Popen[bytes], IO[bytes] | None]:
    """The process, and the command's input if the job converses with it."""
    plan = _plan(job)
    start: Callable[..., subprocess.Popen[bytes]] = partial(  # type: ignore[assignment]
        subprocess.Popen,
        cwd=job.folder,
        env=plan["environment"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )
    if os.name == "nt":
        stdin = subprocess.PIPE if job.converse else subprocess.DEVNULL
        process = start(job.command, shell=isinstance(job.command, str), stdin=stdin)
        return process, process.stdin
    plan["input"], writer = os.pipe()
    its_input = os.fdopen(writer, "wb")
    try:
        (plan_file := job.scratch / "plan.json").write_text(json.dumps(plan))
        home = str(Path(__file__).parents[2])
        supervisor = [sys.executable, "-I", "-S", "-c", _START_SUPERVISOR, home, str(plan_file)]
        # The supervisor ends the command when its own input closes, as when the runner is killed.
        return start(supervisor, stdin=subprocess.PIPE, pass_fds=[plan["input"]]), its_input
    finally:
        os.close(plan["input"])
        if not job.converse:
            its_input.close()


def _plan(job: Job) -> Plan:
    policy, temp = job.policy, job.scratch / "tmp"
    readable = [] if policy.sandbox == "none" else access.readable_paths(job.readable, job.seen_as)
    holes = access.holes(readable, job.protected)
    wrapper, lent = [], []
    if policy.sandbox == "bubblewrap":
        wrapper = arguments(
            folder=job.folder,
            seen_as=job.seen_as,
            temp=temp,
            readable=readable,
            holes=holes,
            masked=job.masked,
            lent=job.lent,
            network=policy.network,
            writes=job.writes,
        )
    else:
        # A readable folder may hold the workspace, of which only some parts are to be seen.
        holes += access.holes(readable, [job.seen_as])
        holes += [path for path in job.masked if path not in readable]
        lent = [source for source, _ in job.lent] + ([] if job.writes else [job.folder])
    shell = ["/bin/bash" if Path("/bin/bash").exists() else "/bin/sh", "-c", "--"]
    return Plan(
        sandbox=policy.sandbox,
        wrapper=wrapper,
        command=[*shell, job.command] if isinstance(job.command, str) else [*job.command],
        input=0,
        environment=access.environment(temp, TEMP if wrapper else temp, job.environment),
        readable=[str(path) for path in readable],
        lent=[str(path) for path in lent],
        holes=[str(path) for path in holes],
        writable=[str(temp), *([str(job.folder)] if job.writes else [])],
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
        if now > deadline + job.seconds_waited():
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
    if process.stdin and os.name != "nt":
        process.stdin.close()
    elif process.poll() is None:
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    process.wait()


class _Capture:
    """Output in bounded memory: its head and tail, and how much lay between."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.total = 0
        self._head = bytearray()
        self._tail = bytearray()
        self.reader = threading.Thread(target=self._drain, args=[stream], daemon=True)
        self.reader.start()

    def _drain(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(65536):
                room = _KEPT_BYTES // 2 - len(self._head)
                self._head += chunk[:room]
                self._tail += chunk[room:]
                del self._tail[: -_KEPT_BYTES // 2]
                self.total += len(chunk)

    def text(self, limit: int = _KEPT_BYTES) -> str:
        kept, half = self._head + self._tail, min(limit, _KEPT_BYTES) // 2
        if self.total > min(limit, _KEPT_BYTES):
            notice = f"\n[... {self.total - 2 * half:,} bytes cut ...]\n".encode()
            kept = kept[:half] + notice + kept[len(kept) - half :]
        return kept.decode(errors="replace")


def _combined(stdout: _Capture, stderr: _Capture, limit: int) -> str:
    """Both within one limit, of which either may use what the other leaves."""
    first = stdout.text(limit - min(stderr.total, limit // 2))
    second = stderr.text(limit - min(stdout.total, limit // 2))
    return join_lines(first, second)


def join_lines(first: str, second: str) -> str:
    return first + ("\n" if first and second and not first.endswith("\n") else "") + second


def arguments(
    *,
    folder: Path,
    seen_as: Path,
    temp: Path,
    readable: Sequence[Path],
    holes: Sequence[Path],
    masked: Sequence[Path],
    lent: Sequence[tuple[Path, Path]],
    network: bool,
    writes: bool,
) -> list[str]:
    """`holes` are hidden within `readable`, and `masked` within the folder and what is lent."""
    program = shutil.which("bwrap")
    if program is None:
        raise ToolError("bwrap is not installed")
    line: list[str | Path] = [program, "--unshare-all", *(["--share-net"] if network else [])]
    line += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    line += ["--proc", "/proc", "--dev", "/dev", "--bind", temp, "/dev/shm", "--bind", temp, TEMP]
    inner = [path for path in readable if seen_as in path.parents]
    inner_holes = [hole for hole in holes if any(map(hole.is_relative_to, inner))]
    outer_holes = [hole for hole in holes if seen_as not in hole.parents]
    line += _show([path for path in readable if path not in inner], outer_holes)
    bind = "--bind" if writes else "--ro-bind"
    line += [bind, folder, seen_as]
    if folder == seen_as:
        # A mount point cannot be renamed, so pinning the folders above one keeps it in place.
        fixed = [*masked, *(place for _, place in lent)]
        for path in sorted({up for spot in fixed for up in spot.parents if seen_as in up.parents}):
            line += [] if any(map(path.is_relative_to, masked)) else [bind, path, path]
    frozen = [hole for hole in (*outer_holes, *inner_holes) if hole.is_dir()]
    for source, place in [(folder, seen_as), *lent]:
        if (source, place) in lent:
            line += ["--ro-bind", source, place]
        for mask in masked:
            if source in mask.parents:
                line += _cover(mask, covered := place / mask.relative_to(source))
                frozen += [covered] if mask.is_dir() else []
    # Python itself may lie in the folder, under a mask.
    line += _show(inner, inner_holes)
    for path in (*frozen, Path("/proc"), Path("/dev"), Path("/")):
        line += ["--remount-ro", path]
    return [*map(str, line), "--chdir", str(seen_as)]


def _show(readable: Sequence[Path], holes: Sequence[Path]) -> list[str | Path]:
    line: list[str | Path] = []
    for path in readable:
        line += ["--ro-bind", path, path]
    return line + [word for path in holes for word in _cover(path, path)]


def _cover(path: Path, place: Path) -> list[str | Path]:
    return ["--tmpfs", place] if path.is_dir() else ["--ro-bind", "/dev/null", place]
