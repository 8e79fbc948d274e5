"""Puts a goal's inline files and copies of its inputs in the workspace."""

import filecmp
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from runner.atomic import copy_into
from runner.errors import SetupError, ToolError, did_you_mean
from runner.files.credentials import is_credential, require_unneeded
from runner.files.globs import covers, is_glob
from runner.files.inputs import (
    find_input,
    is_private,
    is_withheld,
    journals_of,
    landing_name,
    named_inputs,
    walk_input,
)
from runner.goal.diagnostics import Keys
from runner.goal.model import Goal, locate

if TYPE_CHECKING:
    from runner.sandbox.workspace import Workspace

Content = bytes | Path
"""Inline text, or the file or folder to copy."""


def populate(
    goal: Goal,
    workspace: "Workspace",
    *,
    exclude: Iterable[Path] = (),
    keep_existing: bool = False,
) -> list[str]:
    """Returns what was withheld for holding credentials, by the user's names for it.

    Clashes are found before anything is written. `keep_existing` is for a user's own folder.
    """
    root = workspace.root.resolve()
    withheld = {path.resolve() for path in exclude} | ({goal.source} if goal.source else set())
    keys: Keys = ("inputs",)
    try:
        plan, credentials = planned_files(goal, root, withheld, in_place=keep_existing)
        if keep_existing:
            credentials = [root / path for path in workspace.area.credentials] + credentials
            files = (e.path for e in workspace.entries(recursive=True) if e.kind == "file")
            require_unneeded(credentials, (root / path for path in files), goal.goal)
        todo = []
        for name, (content, keys) in plan.items():
            if _needs_writing(root, name, content, keep_existing, locate(goal, *keys)):
                todo.append((name, content, keys))
        size = sum(_size(content) for _, content, _ in todo)
        if size > goal.sandbox.quota_mb * 2**20:
            raise SetupError(
                f"{locate(goal, *keys)}: the starting files take {size / 2**20:,.0f} MB, which is "
                'over the quota. Raise "quota_mb" under "sandbox".'
            )
        for name, content, keys in todo:  # noqa: B007 (an error names the keys)
            _write(root / name, content)
    except OSError as error:
        raise SetupError(
            f"{locate(goal, *keys)}: cannot copy {error.filename} "
            f"({error.strerror}). Check its name and permissions, and the free space."
        ) from None
    for index, pattern in enumerate(goal.read_only):
        require_starting_file(goal, workspace, pattern, ("read_only", index))
    return shown_names(credentials, root if keep_existing else goal.folder)


def require_starting_file(
    goal: Goal, workspace: "Workspace", pattern: str, keys: Keys, otherwise: str = ""
) -> None:
    """A mistyped name would guard or check nothing, so it stops the run before the first step."""
    with suppress(ToolError):
        if workspace.exists(pattern):
            return
    paths = (entry.path for entry in workspace.entries(recursive=True))
    if is_glob(pattern) and any(covers(pattern, path) for path in paths):
        return
    names = [entry.path for entry in islice(workspace.entries(recursive=True), 2000)]
    landed = PurePosixPath(pattern).name
    near = f' It was copied in as "{landed}".' if landed in names else did_you_mean(pattern, names)
    raise SetupError(
        f'{locate(goal, *keys)}: "{pattern}" is not among the starting files.{near} '
        f"Give its name in the workspace{otherwise}."
    )


def planned_files(
    goal: Goal, root: Path, withheld: set[Path], *, in_place: bool
) -> tuple[dict[str, tuple[Content, Keys]], list[Path]]:
    """The files by their workspace paths, and the credentials that were left out."""
    plan: dict[str, tuple[Content, Keys]] = {}
    named, credentials = named_inputs(goal.folder, goal.inputs), list[Path]()

    def is_secret(path: Path) -> bool:
        if found := path not in named and is_credential(path):
            credentials.append(path)
        return found

    closed = withheld if in_place else withheld | {root}
    for name, content, keys in _entries(goal, closed, is_secret):
        if in_place and isinstance(content, Path) and _is_own_copy(content, name, root):
            continue
        earlier = plan.setdefault(name, (content, keys))[0]
        if earlier != content and not (_is_folder(earlier) and _is_folder(content)):
            raise SetupError(
                f'{locate(goal, *keys)}: two starting files would both be "{name}". '
                "Rename one, or list the folders that hold them."
            )
    for name, (_, keys) in plan.items():
        for folder in map(str, PurePosixPath(name).parents):
            if folder in plan and not _is_folder(plan[folder][0]):
                raise SetupError(
                    f'{locate(goal, *keys)}: "{folder}" would be a file and a folder. Rename one.'
                )
    copied = (it for it, _ in plan.values() if isinstance(it, Path) and it.is_file())
    require_unneeded([p for p in credentials if root not in p.parents], copied, goal.goal)
    return plan, credentials


def shown_names(paths: Iterable[Path], folder: Path) -> list[str]:
    return sorted({str(p.relative_to(folder) if folder in p.parents else p) for p in paths})


def _is_own_copy(content: Path, name: str, root: Path) -> bool:
    """Whether the input is the user's folder itself, or already lies where it would land."""
    return content in (root / name, root.parent / name) and content.is_relative_to(root)


def _entries(
    goal: Goal, withheld: set[Path], is_secret: Callable[[Path], bool]
) -> Iterator[tuple[str, Content, Keys]]:
    for name, text in goal.files.items():
        yield name, text.encode(errors="replace"), ("files", name)
    withheld = withheld | _hidden_inputs(goal)
    # A glob must not reach into these, unless the goal itself lies there.
    closed = withheld - {goal.folder, *goal.folder.parents}
    for index, pattern in enumerate(goal.inputs):
        keys = ("inputs", index)
        usable = [
            path
            for path in find_input(goal.folder, pattern)
            if (path.is_file() or path.is_dir())
            and not is_withheld(path, withheld)
            and (not is_glob(pattern) or closed.isdisjoint(path.resolve().parents))
        ]
        if not usable:
            raise SetupError(
                f'{locate(goal, *keys)}: the input "{pattern}" has nothing to copy. Name files or '
                "folders other than the goal file, .git and the runs folder."
            )
        for path in usable:
            name = "" if path == goal.folder else landing_name(path)
            for target, content in walk_input(path, name, withheld, is_secret):
                yield target, content, keys
            for journal in journals_of(path):
                target = f"{name}-{journal.name.rpartition('-')[2]}"
                if not journal.is_symlink():
                    yield from ((*one, keys) for one in walk_input(journal, target, withheld))


def _hidden_inputs(goal: Goal) -> set[Path]:
    """A check's inputs stay hidden in a copied folder, unless the goal names them as inputs too."""

    def found(patterns: Iterable[str]) -> set[Path]:
        return {path.resolve() for name in patterns for path in find_input(goal.folder, name)}

    hidden = found(pattern for check in goal.checks for pattern in check.inputs)
    hidden |= {path.resolve() for path in goal.check_files}
    return hidden - found(pattern for pattern in goal.inputs if not is_glob(pattern))


def _is_folder(content: Content) -> bool:
    return isinstance(content, Path) and content.is_dir()


def _size(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def _needs_writing(root: Path, name: str, content: Content, in_place: bool, where: str) -> bool:
    target = root / name
    if os.path.lexists(target) and (in_place or _is_folder(content)):
        if _is_same(target, content):
            return False
        fault = f"is already in {root}, with other content. Move it, or remove it from the goal"
    elif Path(os.path.realpath(target)) != target:
        fault = "would be written through a link. Move the link away"
    elif in_place and any(map(is_private, name.split("/"))):
        fault = "is protected in your own folder. Remove it from the goal"
    else:
        return True
    raise SetupError(f'{where}: "{name}" {fault}.')


def _is_same(target: Path, content: Content) -> bool:
    if isinstance(content, bytes):
        return target.is_file() and _size(target) == len(content) and target.read_bytes() == content
    return target.is_dir() if content.is_dir() else filecmp.cmp(target, content, shallow=False)


def _write(target: Path, content: Content) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        target.write_bytes(content)
    elif content.is_dir():
        target.mkdir(exist_ok=True)
    else:
        with content.open("rb") as source, target.open("wb") as copy:
            copy_into(source, copy)
        target.chmod(content.stat().st_mode & 0o777)
