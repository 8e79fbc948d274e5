"""The user's repository, as commands may read it.

The real `.git` stays protected. The view has its history, refs and index, but none of its
remotes, credentials, hooks or logs, and no version of a protected file or of one with a key in it.
"""

import io
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from weakref import WeakKeyDictionary

from runner.files.credentials import has_credential_name, holds_key
from runner.files.paths import Area
from runner.sandbox.commands import CommandJob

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
_STUB = ".git-stub"
# Stands in for git where there is no view, and leaves a mark when it is run.
_STUB_SCRIPT = """#!/bin/sh
: > "$0.asked"
echo "git: the repository is damaged, or too large to be shown here. Use the file tools." >&2
exit 128
"""


class _History(NamedTuple):
    """A repository's objects without the `secret` ones, as of one `state` of its refs and index."""

    state: object
    objects: TemporaryDirectory[str]
    secret: set[bytes]


_histories: WeakKeyDictionary[Area, _History] = WeakKeyDictionary()


def with_git(
    area: Area, job: CommandJob, unlisted: Collection[str], *, may_wait: bool
) -> CommandJob:
    """A job on a copy, with the view. Git is told to pass over the `unlisted` paths.

    If it `may_wait`, a view that takes long to make is left out: see `asked_for_git`.
    """
    if not (area.own_folder and shutil.which("git") and (area.root / ".git").exists()):
        return job
    view = job.scratch / "git"
    try:
        objects = _make_view(area, view, unlisted, may_wait)
    except (OSError, ValueError, subprocess.SubprocessError):
        objects = None
    (job.folder / ".git").write_bytes(b"gitdir: " + bytes(view))
    if objects is None:
        return _with_stub(job)
    if job.policy.sandbox != "bubblewrap":
        shutil.rmtree(view / "objects")
        (view / "objects").symlink_to(objects)
    return replace(job, lent=[*job.lent, (view, view), (objects, view / "objects")])


def asked_for_git(job: CommandJob) -> bool:
    """Whether a job that had no view ran `git`, by itself or through another program."""
    return os.path.lexists(job.temp / _STUB / "git.asked")


def _with_stub(job: CommandJob) -> CommandJob:
    (stub := job.temp / _STUB / "git").parent.mkdir()
    stub.write_text(_STUB_SCRIPT)
    stub.chmod(0o700)
    path = filter(None, [str(job.temp_as_seen / _STUB), job.environment.get("PATH")])
    return replace(job, environment={**job.environment, "PATH": os.pathsep.join(path)})


def _make_view(area: Area, view: Path, unlisted: Collection[str], may_wait: bool) -> Path | None:
    """Fill `view`, and return the folder that must be shown as its `objects`."""
    own, common = _folders(area.root / ".git")
    _copy_state(own, common, view, unlisted)
    (alternates := view / "objects/info/alternates").write_bytes(bytes(common / "objects"))
    staged = _git(view, "ls-files", "--stage", "-z").split(b"\0")[:-1]
    state = (_git(view, "rev-parse", "--all"), (view / "HEAD").read_bytes(), staged, area.protected)
    if area not in _histories or _histories[area].state != state:
        if may_wait and Area(common / "objects").size() > _QUICK_HISTORY_BYTES:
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


def _folders(dot_git: Path) -> tuple[Path, Path]:
    """A linked worktree keeps its HEAD and index apart from the rest."""
    own = dot_git.resolve()
    if own.is_file():
        own = (own.parent / own.read_text().removeprefix("gitdir:").strip()).resolve()
    common = own / "commondir"
    return own, (own / common.read_text().strip()).resolve() if common.exists() else own


def _copy_state(own: Path, common: Path, view: Path, unlisted: Collection[str]) -> None:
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
