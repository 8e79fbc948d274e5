"""The user's own environment, for a command: their folders, their `.venv` and their packages."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from runner.errors import SetupError
from runner.files.copies import rebased
from runner.files.folder import Folder
from runner.files.paths import Area, cache_folder
from runner.sandbox.access import link_chain, python_parts
from runner.sandbox.commands import CommandJob
from runner.sandbox.fonts import lend_fonts, may_draw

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


def equipped(area: Area, job: CommandJob, *, use_venv: bool = True) -> CommandJob:
    """A job with all that it may use."""
    root, policy = area.root, job.policy
    here = root if policy.sandbox == "bubblewrap" else job.folder
    # What lies in the workspace is shown with it, and so without what is protected there.
    named = [p for p in (*policy.read, *policy.path) if not _is_inside(p, root)]
    readable, variables = [*job.readable, *named], dict(job.environment)
    path = [rebased(str(folder), root, here) for folder in policy.path]
    if isinstance(job.command, str):
        on_path = [folder.parent for folder in policy.path]
        if use_venv:
            on_path.append(root / ".venv")
        venvs = [v for v in map(_VirtualEnvironment, [*on_path, *policy.read]) if v.works]
        for venv in venvs:
            readable += venv.base_interpreter(root)
            readable += [] if _is_inside(venv.folder, root) else python_parts(venv.folder)
        active = next((venv for venv in venvs if venv.folder in on_path), None)
        packages = installed(policy.packages, active.version if active else "")
        modules = [str(folder) for folder in packages]
        if active:
            variables["VIRTUAL_ENV"] = str(active.folder)
            path.append(str(active.folder / "bin"))
            editable = active.editable_folders(root) if here != root else []
            modules += [rebased(str(folder), root, here) for folder in editable]
        if modules:
            variables["PYTHONPATH"] = os.pathsep.join(modules)
        path += [str(folder / "bin") for folder in packages]
        readable += packages
    if job.draws or (isinstance(job.command, str) and may_draw(job.command)):
        lend_fonts(job.temp)
    return replace(job, readable=readable, environment=variables | {"PATH": os.pathsep.join(path)})


def _is_inside(path: Path, workspace: Path) -> bool:
    """Whether a path passes through the workspace, where the model could redirect it by a link."""
    steps = (path, *path.parents)
    return any(Path(os.path.realpath(step)).is_relative_to(workspace) for step in steps)


class _VirtualEnvironment:
    """A user's environment. The model may have written its files, so none is taken at its word."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        settings = self._read("pyvenv.cfg")
        self.works = bool(settings) and os.access(folder / "bin/python", os.X_OK)
        version = re.search(r"^version\w* *= *(3\.\d+)", settings, re.M)
        self.version = version[1] if version else ""

    def base_interpreter(self, workspace: Path) -> set[Path]:
        """The parts of the Python that it was made from, if that truly is a Python installation."""
        chain = list(islice(link_chain(self.folder / "bin/python"), 40))
        homes = [link.parent for link in chain]
        homes += map(Path, re.findall(r"^home *= *(/[^\0\n]*)", self._read("pyvenv.cfg"), re.M))
        prefixes = {Path(os.path.normpath(home)).parent for home in homes}
        # One in the workspace is no proof, since its `bin` could be a link to anywhere.
        parts = {
            part
            for prefix in prefixes
            if not _is_inside(prefix, workspace)
            and not prefix.is_relative_to("/proc")
            and any(prefix.glob("lib*/python3*/os.py"))
            for part in python_parts(prefix)
        }
        # The way there may lead through links elsewhere, as in ~/.local/bin.
        links = (link for link in chain if not _is_inside(link, workspace))
        return parts | {link for link in links if Path(os.path.realpath(link)).parent in parts}

    def editable_folders(self, project: Path) -> list[Path]:
        """The folders of a project that an editable install puts on the module path."""
        found: list[Path] = []
        for file in self.folder.glob("lib/python*/site-packages/*"):
            if file.suffix == ".pth":
                found += map(Path, self._read(file).splitlines())
            elif file.name.startswith("__editable__"):
                mapping = re.search(r"^MAPPING.*", self._read(file), re.M)
                targets = re.findall(r": '(/[^']*)'", mapping[0]) if mapping else []
                found += [Path(target).parent for target in targets]
        return [folder for folder in found if folder.is_relative_to(project)]

    def _read(self, path: str | Path) -> str:
        with (
            suppress(OSError),
            Folder.open((self.folder / path).parent) as folder,
            folder.read(Path(path).name) as file,
        ):
            return os.fsdecode(file.read(100_000))
        return ""


def _check_requirements(packages: Sequence[str]) -> None:
    for package in packages:
        match = _REQUIREMENT.fullmatch(package)
        if not match or _ARCHIVE.fullmatch(match["name"]) or _ARCHIVE.fullmatch(package):
            raise SetupError(
                f"packages: {package!r} is not a package's name. Write a name with an optional "
                'version, such as "pillow>=10". Options, paths and URLs are not accepted.'
            )


def installed(packages: Sequence[str], python_version: str = "") -> list[Path]:
    """The folders to add to the module path of a Python, by default the running one.

    They are installed once, into a cached folder that sandboxes may read.
    """
    if not packages:
        return []
    from filelock import FileLock

    _check_requirements(packages)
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
