"""The user's own environment, for a command: their folders, packages, `.venv` and repository."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from runner.sandbox import git
from runner.sandbox.area import Area
from runner.sandbox.copies import rebased
from runner.sandbox.folder import Folder
from runner.sandbox.packages import installed
from runner.sandbox.process import Job
from runner.sandbox.reach import link_chain, python_parts


def equipped(area: Area, job: Job, unlisted: Sequence[str] = (), *, use_venv: bool = True) -> Job:
    """A job with all that it may use. Git is told to pass over the `unlisted` paths."""
    root, policy = area.root, job.policy
    here = root if policy.sandbox == "bubblewrap" else job.folder
    # What lies in the workspace is shown with it, and so without what is protected there.
    named = [p for p in (*policy.read, *policy.path) if not _is_inside(p, root)]
    readable, variables = [*job.readable, *named], dict(job.environment)
    path = [rebased(str(folder), root, here) for folder in policy.path]
    if isinstance(job.command, str):
        on_path = [*(folder.parent for folder in policy.path), *[root / ".venv"] * use_venv]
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
        job = _with_git(area, job, unlisted)
    return replace(job, readable=readable, environment=variables | {"PATH": os.pathsep.join(path)})


def _is_inside(path: Path, workspace: Path) -> bool:
    """Whether a path passes through the workspace, where the model could redirect it by a link."""
    steps = (path, *path.parents)
    return any(Path(os.path.realpath(step)).is_relative_to(workspace) for step in steps)


def _with_git(area: Area, job: Job, unlisted: Sequence[str]) -> Job:
    view, dot_git = job.scratch / "git", area.root / ".git"
    in_place, mounts = job.folder == area.root, job.policy.sandbox == "bubblewrap"
    if in_place and not mounts:
        return job
    objects = git.make_view(area, view, wanted="git" in job.command, unlisted=unlisted)
    if objects is None:
        return job
    pointer = (job.scratch if in_place else job.folder) / ".git"
    pointer.write_bytes(b"gitdir: " + bytes(view))
    place = dot_git if in_place and dot_git.is_dir() else view
    lent = [(view, place), (objects, place / "objects")]
    if in_place and place == view:
        lent.append((pointer, dot_git))
    if not mounts and objects.parent != view:
        shutil.rmtree(view / "objects")
        (view / "objects").symlink_to(objects)
    return replace(job, lent=[*job.lent, *lent])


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
