"""Which sandbox holds commands here, and what to do when none can."""

import hashlib
import os
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from runner.errors import SetupError, ToolError
from runner.sandbox.packages import cache_folder
from runner.sandbox.process import (
    CommandPolicy,
    CommandResult,
    Job,
    Sandbox,
    execute,
    scratch_folder,
)

__all__ = [
    "CommandPolicy",
    "CommandResult",
    "NoSandbox",
    "Sandbox",
    "choose_sandbox",
    "why_unusable",
]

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
            result = execute(Job("true", CommandPolicy(sandbox), scratch, folder, folder))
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
