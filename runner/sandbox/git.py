"""A read-only view of a project's repository, for `git status`, `diff` and `log`.

The real `.git` stays protected. The view has its history, refs and index, but none of its
remotes, credentials, hooks or logs, and no content of a protected file.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from runner.sandbox.area import Area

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


def make_view(area: Area, view: Path, *, wanted: bool, unlisted: Sequence[str]) -> Path | None:
    """Fill `view`, and return the folder that must be shown as its `objects`, which may be that.

    Returns None if there is no view. One that takes long to make is made only if it is `wanted`.
    """
    if not (area.own_folder and shutil.which("git") and (area.root / ".git").exists()):
        return None
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        own, common = _folders(area.root / ".git")
        _copy_state(own, common, view, unlisted)
        tracked = _git(view, "ls-files", "-z").split(b"\0")
        if not (hidden := [path for path in tracked if area.hides(os.fsdecode(path))]):
            return common / "objects"
        if wanted:
            # Or they would be reported as deleted.
            _git(view, "update-index", "--skip-worktree", "-z", "--stdin", send=b"\0".join(hidden))
            _pack_without_protected(area, common / "objects", view)
            return view / "objects"
    return None


def _folders(dot_git: Path) -> tuple[Path, Path]:
    """A linked worktree keeps its HEAD and index apart from the rest."""
    own = dot_git.resolve()
    if own.is_file():
        own = (own.parent / own.read_text().removeprefix("gitdir:").strip()).resolve()
    common = own / "commondir"
    return own, (own / common.read_text().strip()).resolve() if common.exists() else own


def _copy_state(own: Path, common: Path, view: Path, unlisted: Sequence[str]) -> None:
    for name in ("objects/pack", "info"):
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


def _pack_without_protected(area: Area, objects: Path, view: Path) -> None:
    """Give the view a history of its own, in which each protected file reads as empty."""
    empty = _git(view, "hash-object", "-w", "--stdin").strip()
    (alternates := view / "objects/info/alternates").parent.mkdir()
    alternates.write_bytes(bytes(objects))
    listing = _git(view, "rev-list", "--objects", "--all", "--indexed-objects").splitlines()
    paths = dict(line.partition(b" ")[::2] for line in listing)
    hidden = [name for name, path in paths.items() if area.hides(os.fsdecode(path))]
    kinds = _git(view, "cat-file", "--batch-check", send=b"\n".join(hidden)).splitlines()
    secret = {line.split()[0] for line in kinds if b" blob " in line} - {empty}
    shown = b"".join(name + b"\n" for name in paths if name not in secret)
    _git(view, "pack-objects", "-q", "--window=0", str(view / "objects/pack/pack"), send=shown)
    updates = b"".join(b"update refs/replace/%s %s\n" % (name, empty) for name in secret)
    _git(view, "update-ref", "--stdin", send=updates)
    alternates.unlink()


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
