"""A goal's `packages`, installed once into a cached folder that sandboxes may read."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from runner.errors import SetupError

_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_VERSION = r"(?:[<>]=?|[=!~]=) *\d[\w.*+!]*"
_REQUIREMENT = re.compile(
    rf"(?P<name>{_NAME})(?:\[{_NAME}(?:, *{_NAME})*\])? *(?:{_VERSION}(?: *, *{_VERSION})*)?", re.A
)
# pip takes a name with one of these endings for a file.
_ARCHIVE = re.compile(r".*\.(whl|zip|tar|t[gbxl]z|tar\.\w+)", re.I)
# What an installer needs to find its index; a provider's key is none of these.
_INHERITED = re.compile(
    r"(PIP|UV)_(\w*INDEX\w*|FIND_LINKS|CERT|CLIENT_CERT|CONFIG_FILE|TRUSTED_HOST|\w*CACHE\w*)"
    r"|\w+_PROXY|SSL_CERT_\w+|\w+_CA_BUNDLE|XDG_\w+|PATH|HOME|TMPDIR|TEMP|NETRC"
    r"|SYSTEMROOT|USERPROFILE|\w*APPDATA",
    re.I,
)
_INSTALL_SECONDS = 900


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    chosen = os.environ.get("RUNNER_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("goal-runner")


def check_requirements(packages: Sequence[str]) -> None:
    for package in packages:
        match = _REQUIREMENT.fullmatch(package)
        if not match or _ARCHIVE.fullmatch(match["name"]) or _ARCHIVE.fullmatch(package):
            raise SetupError(
                f"packages: {package!r} is not a package's name. Write a name with an optional "
                'version, such as "pillow>=10". Options, paths and URLs are not accepted.'
            )


def installed(packages: Sequence[str], python_version: str = "") -> list[Path]:
    """The folders to add to the module path of a Python, by default the running one."""
    if not packages:
        return []
    from filelock import FileLock

    check_requirements(packages)
    version = python_version or sysconfig.get_python_version()
    key = "\n".join([version, sysconfig.get_platform(), *sorted(set(packages))])
    folder = cache_folder() / "packages" / hashlib.sha256(key.encode()).hexdigest()[:20]
    try:
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not folder.is_dir():
                    _install(packages, version, folder)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"packages: they could not be installed in {folder}: {error}") from error
    return [folder.resolve()]


def _install(packages: Sequence[str], version: str, folder: Path) -> None:
    """Wheels only, since building from source would run a package's code with the user's rights."""
    if find_spec("pip"):
        line = [sys.executable, "-I", "-m", "pip", "install", "--no-input"]
        line += ["--disable-pip-version-check"]
    elif uv := shutil.which("uv"):
        line = [uv, "pip", "install", "--compile-bytecode", "--python", sys.executable]
    else:
        raise SetupError("packages: installing them needs pip or uv. Install one of the two.")
    if version != sysconfig.get_python_version():
        line += ["--python-version", version]
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="draft-") as draft:
        done = subprocess.run(
            [*line, "--quiet", "--only-binary", ":all:", "--target", "site", "--", *packages],
            cwd=draft,
            env={name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_INSTALL_SECONDS,
        )
        if done.returncode:
            said = re.sub(r"://[^/\s]*@", "://", "\n".join(done.stderr.strip().splitlines()[-3:]))
            raise SetupError(
                f"packages: {', '.join(packages)} could not be installed:\n{said}\nCheck the names "
                f"and the network. Each package needs a wheel for Python {version}."
            )
        Path(draft, "site").rename(folder)
