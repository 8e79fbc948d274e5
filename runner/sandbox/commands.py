"""What a command may use, what comes back from it, and which sandbox holds it."""

import os
import sys
from dataclasses import dataclass
from functools import cache
from typing import Literal

from runner.errors import SetupError

Sandbox = Literal["bubblewrap", "landlock", "none"]
_SANDBOXES: tuple[Sandbox, ...] = ("bubblewrap", "landlock")


@dataclass(frozen=True)
class CommandPolicy:
    sandbox: Sandbox
    network: bool = False
    seconds: float = 60
    memory_mb: int = 2048
    file_mb: int = 512
    processes: int = 256
    output_bytes: int = 16_000


@dataclass(frozen=True)
class CommandResult:
    """`output` is stdout, then stderr, then a line for any limit that was reached."""

    exit_code: int
    output: str
    timed_out: bool = False
    stdout: str = ""
    """Standard output alone, whole up to 8 MB."""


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
    remedy = "Unset RUNNER_SANDBOX" if forced else "Install bubblewrap on Linux"
    raise SetupError(
        f"This goal runs commands, and no sandbox works here.\n{reasons}"
        f"{remedy}, or pass --unsafe-no-sandbox to run them with all your own rights."
    )


@cache
def why_unusable(sandbox: Sandbox) -> str | None:
    """Found by running a command, since containers and security modules often forbid a sandbox."""
    if sys.platform != "linux":
        return "needs Linux"
    from runner.sandbox.process import probe

    return probe(sandbox)
