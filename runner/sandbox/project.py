"""The user's own environment, for a command: their folders, packages, `.venv` and repository.

The real `.git` stays protected. The view has its history, refs and index, but none of its
remotes, credentials, hooks or logs, and no version of a protected file or of one with a key in it.
"""

import io
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from weakref import WeakKeyDictionary

from runner.files.copies import rebased
from runner.files.credentials import has_credential_name, holds_key
from runner.files.folder import Folder
from runner.files.paths import Area
from runner.sandbox.access import link_chain, python_parts
from runner.sandbox.packages import installed
from runner.sandbox.process import Job

_SETTINGS = {
    "core": "repositoryformatversion|filemode|autocrlf|eol|ignorecase|symlinks|sparsecheckout",
    "extensions": "objectformat|refstorage",
}
# A copy's files have other inodes, and a submodule's own `.git` is protected.
_OWN_SETTINGS = (
    "[core]\nbare = false\ntrustctime = false\ncheckStat = minimal\n"
    "[diff]\nignoreSubmodules = all\nautoRefreshIndex = true\n"
)
_SECONDS = 30
_QUICK_HISTORY_BYTES = 10 * 1024**2
_BATCH_BYTES = 32 * 1024**2


class _History(NamedTuple):
    """A repository's objects without the `secret` ones, as of one `state` of its refs and index."""

    state: object
    objects: TemporaryDirectory[str]
    secret: set[bytes]


_histories: WeakKeyDictionary[Area, _History] = WeakKeyDictionary()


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
    objects = make_view(area, view, wanted="git" in job.command, unlisted=unlisted)
    if objects is None:
        return job
    pointer = (job.scratch if in_place else job.folder) / ".git"
    pointer.write_bytes(b"gitdir: " + bytes(view))
    place = dot_git if in_place and dot_git.is_dir() else view
    lent = [(view, place), (objects, place / "objects")]
    if in_place and place == view:
        lent.append((pointer, dot_git))
    if not mounts:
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


def make_view(area: Area, view: Path, *, wanted: bool, unlisted: Sequence[str]) -> Path | None:
    """Fill `view`, and return the folder that must be shown as its `objects`.

    Returns None if there is no view. One that takes long to make is made only if it is `wanted`.
    """
    if not (area.own_folder and shutil.which("git") and (area.root / ".git").exists()):
        return None
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        own, common = _folders(area.root / ".git")
        _copy_state(own, common, view, unlisted)
        (alternates := view / "objects/info/alternates").write_bytes(bytes(common / "objects"))
        staged = _git(view, "ls-files", "--stage", "-z").split(b"\0")[:-1]
        state = (
            _git(view, "rev-parse", "--all"),
            (view / "HEAD").read_bytes(),
            staged,
            area.protected,
        )
        if area not in _histories or _histories[area].state != state:
            if not wanted and Area(common / "objects").size() > _QUICK_HISTORY_BYTES:
                return None
            _histories[area] = _history(area, view, staged, state)
        history = _histories[area]
        # Or they would be reported as deleted.
        tracked = (entry.partition(b"\t")[2] for entry in staged)
        if hidden := b"\0".join(path for path in tracked if area.hides(os.fsdecode(path))):
            _git(view, "update-index", "--skip-worktree", "-z", "--stdin", send=hidden)
        if history.secret:
            empty = _git(view, "hash-object", "-w", "--stdin").strip()
            updates = (b"update refs/replace/%s %s\n" % (name, empty) for name in history.secret)
            _git(view, "update-ref", "--stdin", send=b"".join(updates))
        alternates.unlink()
        return Path(history.objects.name)
    return None


def _folders(dot_git: Path) -> tuple[Path, Path]:
    """A linked worktree keeps its HEAD and index apart from the rest."""
    own = dot_git.resolve()
    if own.is_file():
        own = (own.parent / own.read_text().removeprefix("gitdir:").strip()).resolve()
    common = own / "commondir"
    return own, (own / common.read_text().strip()).resolve() if common.exists() else own


def _copy_state(own: Path, common: Path, view: Path, unlisted: Sequence[str]) -> None:
    for name in ("objects/info", "info"):
        (view / name).mkdir(parents=True)
    shutil.copy2(own / "HEAD", view)
    shutil.copytree(common / "refs", view / "refs")
    if (common / "reftable").is_dir():
        shutil.copytree(common / "reftable", view / "reftable")
    shared = ("packed-refs", "shallow", "info/exclude", "info/attributes")
    for folder, patterns in ((own, ("index", "sharedindex.*")), (common, shared)):
        for file in (file for pattern in patterns for file in folder.glob(pattern)):
            shutil.copy2(file, view / file.relative_to(folder))
    with (view / "info/exclude").open("ab") as exclude:
        exclude.writelines(
            b"\n/" + re.sub(rb"[][*?\\]", rb"\\\g<0>", os.fsencode(p)) for p in unlisted
        )
    config = (common / "config").read_text(errors="replace")
    lines = [
        f"[{section}]\n{line}\n"
        for section, keys in _SETTINGS.items()
        for line in re.findall(rf"^\s*((?:{keys}) *= *\w+)\s*$", config, re.I | re.M)
    ]
    (view / "config").write_text("".join(lines) + _OWN_SETTINGS)


def _history(area: Area, view: Path, staged: list[bytes], state: object) -> _History:
    """Only what the refs and the index reach is packed: a dropped commit may hold a key too."""
    every = ("--objects", "--no-object-names", "--missing=allow-any", "--all", "--indexed-objects")
    names = _git(view, "rev-list", *every).split()
    listing = _git(view, "cat-file", "--batch-check", send=b"\n".join(names))
    sizes = {name: int(size) for name, size in re.findall(rb"(\w+) blob (\d+)", listing)}
    # One content may have had several paths, of which `rev-list` would give only the first.
    changes = ("--all", "--raw", "-m", "-z", "--no-abbrev", "--no-renames", "--format=")
    versions = re.findall(rb" (\w+) [A-Z]\0([^\0]+)\0", _git(view, "log", *changes))
    versions += [(entry.split()[1], entry.partition(b"\t")[2]) for entry in staged]
    closed = {
        path for path in {path for _, path in versions} if _is_closed(area, os.fsdecode(path))
    }
    secret = {name for name, path in versions if path in closed and sizes.get(name)}
    secret |= {name for name, content in _contents(view, sizes) if holds_key(io.BytesIO(content))}

    empty = _git(view, "hash-object", "-w", "--stdin").strip()
    shown = b"".join(name + b"\n" for name in [*names, empty] if name not in secret)
    objects = TemporaryDirectory(prefix="runner-history-")
    (packs := Path(objects.name, "pack")).mkdir()
    _git(view, "pack-objects", "-q", "--window=0", str(packs / "pack"), send=shown)
    return _History(state, objects, secret)


def _is_closed(area: Area, path: str) -> bool:
    return area.hides(path) or (has_credential_name(path) and not area.is_named(path))


def _contents(view: Path, sizes: dict[bytes, int]) -> Iterator[tuple[bytes, bytes]]:
    """Each blob, read in batches that fit in memory."""
    batches: dict[int, list[bytes]] = {}
    for name, end in zip(sizes, accumulate(sizes.values()), strict=True):
        batches.setdefault(end // _BATCH_BYTES, []).append(name)
    for batch in batches.values():
        output = io.BytesIO(_git(view, "cat-file", "--batch", send=b"\n".join(batch)))
        for name in batch:
            output.readline()
            yield name, output.read(sizes[name] + 1)[:-1]


def _git(view: Path, *arguments: str, send: bytes = b"") -> bytes:
    """Outside the sandbox, but with only the view's own settings, which name no program."""
    return subprocess.run(
        [str(shutil.which("git")), f"--git-dir={view}", f"--work-tree={view.parent}", *arguments],
        cwd=view.parent,
        env={"GIT_CONFIG_NOSYSTEM": "1"},
        input=send,
        capture_output=True,
        check=True,
        timeout=_SECONDS,
    ).stdout
