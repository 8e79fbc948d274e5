"""Running one command under a supervisor, in the first sandbox that works here."""

import hashlib
import io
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
from functools import cache
from pathlib import Path
from typing import IO, Literal

from runner.errors import SetupError, ToolError
from runner.files.folder import Folder
from runner.files.paths import cache_folder
from runner.sandbox import access
from runner.sandbox.supervisor import KILLED, CommandPlan
from runner.sandbox.warm import Supervised

Sandbox = Literal["bubblewrap", "landlock", "none"]
_MEGABYTE = 1024**2
_KEPT_BYTES = 8 * _MEGABYTE
_MAX_COMMAND_BYTES = 120_000  # The kernel's limit for one argument is 128 KiB.
# The newest version whose features are used; an older kernel gets stand-ins for what it lacks.
NEWEST_LANDLOCK = 6
_SANDBOXES: tuple[Sandbox, ...] = ("bubblewrap", "landlock")
_KERNEL_SETTINGS = Path("/proc/sys")
# A setting, the value of it that stops bubblewrap, and what to say.
_BLOCKERS = (
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts the user namespaces that it needs. Give bwrap an AppArmor profile "
        "that allows `userns`, such as bwrap-userns-restrict from the apparmor-profiles package",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "user namespaces are switched off. Run `sudo sysctl kernel.unprivileged_userns_clone=1`",
    ),
    (
        "user/max_user_namespaces",
        "0",
        "user namespaces are switched off. Run `sudo sysctl user.max_user_namespaces=15000`",
    ),
)


class NoSandbox(SetupError):
    """No sandbox works on this machine."""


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
    stopped_for: str | None = None


@dataclass
class CommandJob:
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
    draws: bool = False
    """It is a program that may make a chart."""
    modules: Sequence[str] = ()
    """If it is a program that can run in a fork of the warm Python, what it imports."""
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

    @property
    def temp(self) -> Path:
        return self.scratch / "tmp"

    @property
    def temp_as_seen(self) -> Path:
        return access.TEMP if self.policy.sandbox == "bubblewrap" else self.temp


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


def execute(job: CommandJob) -> CommandResult:
    if isinstance(job.command, str):
        _check_command(job.command)
    process = _Unsupervised(job) if os.name == "nt" else Supervised(_plan(job), job.modules)
    talk = None
    if job.converse:
        streams = [process.stdout, process.stdin]
        talk = threading.Thread(target=job.converse, args=streams, daemon=True)
        talk.start()
    else:
        process.stdin.close()
    stdout, stderr = _Capture(io.BytesIO() if talk else process.stdout), _Capture(process.stderr)
    ended = threading.Thread(target=process.wait, daemon=True)
    ended.start()
    try:
        reason = _watch(job, ended, lambda: stdout.total + stderr.total)
    finally:
        process.stop()
        ended.join()
    for reader in filter(None, (stdout.reader, stderr.reader, talk)):
        # Without a sandbox, a process that got away can hold the pipe open for ever.
        reader.join(timeout=5)
    reason = reason or process.verdict
    output = _combined(stdout, stderr, job.policy.output_bytes)
    output = join_lines(output, f"[Stopped: {reason}]" if reason else "")
    return CommandResult(
        exit_code=KILLED if reason else process.returncode,
        output=output.replace(str(job.folder), str(job.seen_as)),
        timed_out=reason == _out_of_time(job),
        stdout=stdout.text().replace(str(job.folder), str(job.seen_as)),
        stopped_for=reason,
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


class _Unsupervised:
    """A command on Windows, which has no fork."""

    verdict = None

    def __init__(self, job: CommandJob) -> None:
        self._process = process = subprocess.Popen(
            job.command,
            shell=isinstance(job.command, str),
            cwd=job.folder,
            env=_plan(job)["environment"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )
        assert process.stdin and process.stdout and process.stderr
        self.stdin, self.stdout, self.stderr = process.stdin, process.stdout, process.stderr

    def wait(self) -> None:
        self.returncode = self._process.wait()

    def stop(self) -> None:
        if self._process.poll() is None:
            line = ["taskkill", "/F", "/T", "/PID", str(self._process.pid)]
            subprocess.run(line, capture_output=True)


def _plan(job: CommandJob) -> CommandPlan:
    policy, temp = job.policy, job.temp
    readable = [] if policy.sandbox == "none" else access.readable_paths(job.readable, job.seen_as)
    holes = access.holes(readable, job.protected)
    wrapper, lent = [], []
    if policy.sandbox == "bubblewrap":
        wrapper = access.bubblewrap_line(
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
    return CommandPlan(
        sandbox=policy.sandbox,
        wrapper=wrapper,
        command=[*shell, job.command] if isinstance(job.command, str) else [*job.command],
        is_forked=bool(job.modules),
        scratch=str(job.scratch),
        folder=str(job.folder),
        seen_as=str(job.seen_as),
        environment=access.environment(temp, job.temp_as_seen, job.environment),
        readable=[str(path) for path in readable],
        lent=[str(path) for path in lent],
        holes=[str(path) for path in holes],
        writable=[str(temp), *([str(job.folder)] if job.writes else [])],
        network=policy.network,
        memory_mb=policy.memory_mb,
        file_bytes=min(job.file_bytes, policy.file_mb * _MEGABYTE),
        processes=policy.processes,
        newest_landlock=NEWEST_LANDLOCK,
    )


def _watch(job: CommandJob, ended: threading.Thread, printed: Callable[[], int]) -> str | None:
    """Wait for the command's end, or for a reason to stop it."""
    deadline = time.monotonic() + job.policy.seconds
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


def _out_of_time(job: CommandJob) -> str:
    return f"it ran for over {job.policy.seconds:g} seconds."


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


def choose_sandbox(*, unsafe: bool) -> Sandbox:
    """The first sandbox that works here. `unsafe` allows doing without when none does."""
    forced = os.environ.get("RUNNER_SANDBOX", "").strip().lower()
    if forced and forced not in _SANDBOXES:
        raise SetupError(f"RUNNER_SANDBOX is {forced!r}. Set it to bubblewrap or landlock.")
    candidates = [name for name in _SANDBOXES if forced in ("", name)]
    for name in candidates:
        if why_unusable(name) is None:
            return name
    if unsafe:
        return "none"
    reasons = "".join(f"  {name}: {why_unusable(name)}\n" for name in candidates)
    remedy = "Unset RUNNER_SANDBOX" if forced else _remedy()
    raise NoSandbox(
        f"This goal runs commands, and no sandbox works here.\n{reasons}"
        f"{remedy}, or pass --unsafe-no-sandbox to run them with all your own rights."
    )


@cache
def why_unusable(sandbox: Sandbox) -> str | None:
    """Found by running a command, since containers and security modules often forbid a sandbox."""
    if sys.platform != "linux":
        return "needs Linux"
    passed = cache_folder() / f"{sandbox}-passed"
    with suppress(OSError, ValueError):
        if passed.read_text() == _circumstances():
            return None
    if (reason := _trial(sandbox)) is None:
        with suppress(OSError):
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.write_text(_circumstances())
    return reason


def _circumstances() -> str:
    """What a trial's outcome depends on. If one is missed, commands fail to start."""
    facts = [sys.executable, __file__, str(os.geteuid()), str(shutil.which("bwrap"))]
    facts += [str(Path("/proc/self/ns", kind).readlink()) for kind in ("user", "mnt")]
    status = Path("/proc/self/status").read_text(errors="replace").splitlines()
    facts += [line for line in status if line.startswith(("Seccomp", "CapEff", "NoNewPrivs"))]
    for setting in ("kernel/random/boot_id", "../self/attr/current", *(b[0] for b in _BLOCKERS)):
        with suppress(OSError):
            facts.append((_KERNEL_SETTINGS / setting).read_text())
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _trial(sandbox: Sandbox) -> str | None:
    try:
        with scratch_folder() as scratch:
            (folder := scratch / "files").mkdir()
            result = execute(CommandJob("true", CommandPolicy(sandbox), scratch, folder, folder))
    except (ToolError, OSError) as error:
        return str(error)
    return result.output.strip() or "it did not start" if result.exit_code else None


def _remedy() -> str:
    if sys.platform != "linux":
        return "Run it on Linux, in a container or virtual machine if need be"
    if not shutil.which("bwrap"):
        return "Install bubblewrap"
    for setting, value, advice in _BLOCKERS:
        with suppress(OSError):
            if (_KERNEL_SETTINGS / setting).read_text().strip() == value:
                return f"Bubblewrap is installed, but {advice}"
    return (
        "Bubblewrap is installed, but was blocked as shown above. In a container, the usual cause "
        "is a seccomp or AppArmor profile that forbids new namespaces. Allow them"
    )
