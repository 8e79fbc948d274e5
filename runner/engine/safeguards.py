"""What stands between a call and the user's work: no write over unseen edits, and room to undo."""

import os
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from runner.config import name_to_type
from runner.errors import SetupError, ToolError
from runner.files import tree as trees
from runner.files.globs import look
from runner.files.paths import quoted, spelt_out
from runner.files.snapshots import Change, Node, SnapshotStore
from runner.files.tree import summarize
from runner.sandbox.workspace import Workspace
from runner.steplog.events import Call

_MEGABYTE = 1024**2
_MOST_COMPARED_BYTES = 32 * _MEGABYTE
_MARGIN_BYTES = 2 * _MEGABYTE


class UnseenEdits:
    """The files that the user has changed and the model has not read since."""

    def __init__(self, workspace: Workspace, store: SnapshotStore) -> None:
        self._workspace, self._store = workspace, store
        self._unseen: dict[str, Node | None] = {}
        """By path, the version that the model may still have in mind."""
        self._given: set[str] = set()
        """Those that were changed before a follow-up was asked for. A program may work on them."""
        self._read: dict[str, str] = {}
        """By path, the file's stamp when the model last read it."""

    def note_read(self, path: str, info: os.stat_result, calls: Iterable[Call]) -> None:
        """Only a call that names the file shows it to the model. A search opens every file."""
        values = [value for call in calls for value in call.args.values()]
        named = [v for value in values for v in (value if isinstance(value, list) else [value])]
        for text in (value for value in named if isinstance(value, str) and len(value) < 4096):
            if _name(text) == _name(path) or self._leads_to(text, path):
                self._read[path] = trees.stamp(info)
                return

    def note_shown(self, calls: Iterable[Call]) -> None:
        """A command or query that names a file, and changes nothing, has been used to read it."""
        text = " ".join(str(value) for call in calls for value in call.args.values())
        for path in self._unseen:
            if PurePosixPath(path).name in text:
                with suppress(OSError):
                    self._read[path] = trees.stamp((self._workspace.root / path).lstat())

    def _leads_to(self, link: str, path: str) -> bool:
        root = self._workspace.root
        with suppress(ValueError):
            return os.path.islink(root / link) and (  # noqa: PTH114 (it never raises)
                Path(os.path.realpath(root / link)) == root / path
            )
        return False

    def note_changes(self, changes: list[Change], *, by_user: bool, by_file_tool: bool) -> None:
        if not (by_user or self._unseen):
            return
        for old, new in summarize(changes).moved if not by_user else ():
            if old in self._unseen:
                self._unseen[new] = self._unseen[old]
        for path, before, after in changes:
            if not (after and after.digest) or (before and not (by_user or by_file_tool)):
                self._unseen.pop(path, None)
            elif by_user and after.digest != (before and before.digest):
                self._given.discard(path)
                self._unseen.setdefault(path, before)

    def note_given(self, changes: list[Change]) -> None:
        """A follow-up starts from these. Only what the model remembers otherwise is in danger."""
        for path, before, after in changes:
            if before and before.digest and after and after.digest not in ("", before.digest):
                self._unseen.setdefault(path, before)
                self._given.add(path)

    def check_program(self, path: str, replacement: Path | None) -> None:
        if path not in self._given:
            self.check(path, removes=True, data=replacement)

    def check(self, path: str, *, removes: bool, data: bytes | Path | None) -> None:
        """Raises `ToolError` if removing what is at a path would discard an unseen edit."""
        for inner in [p for p in self._unseen if p == path or p.startswith(f"{path}/")]:
            old, edited = self._unseen[inner], self._store.present.get(inner)
            if self._was_read(inner):
                del self._unseen[inner]
            elif removes and (data is None or not self._keeps_the_edit(old, edited, data)):
                how = "changed" if old else "added"
                raise ToolError(
                    f"{quoted(inner)} was {how} by someone else while you worked, and this would "
                    "lose their work. Nothing was changed. Read that file, then decide again."
                )

    def _was_read(self, path: str) -> bool:
        with suppress(OSError):
            return self._read.get(path) == trees.stamp((self._workspace.root / path).lstat())
        return True

    def unseen(self) -> dict[str, Node | None]:
        return {path: node for path, node in self._unseen.items() if not self._was_read(path)}

    def discarded(self, unseen: dict[str, Node | None], changes: list[Change]) -> list[str]:
        """The paths at which these changes have dropped an edit that was `unseen` before them."""
        moved = {old for old, _ in summarize(changes).moved} if unseen else set()
        return [
            path
            for path, before, after in changes
            if path in unseen
            and path not in self._given
            and path not in moved
            and not (after and self._keeps_the_edit(unseen[path], before, after))
        ]

    def _keeps_the_edit(self, *versions: Node | bytes | Path | None) -> bool:
        """Whether the third has each line that the second added to the first, and none it took."""
        if any(_size(each) > _MOST_COMPARED_BYTES for each in versions):
            return False
        old, edited, new = (Counter(self._content(each).splitlines()) for each in versions)
        keeps_added = all(new[line] >= edited[line] for line in edited - old)
        return keeps_added and all(new[line] <= edited[line] for line in old - edited)

    def _content(self, version: Node | bytes | Path | None) -> bytes:
        if isinstance(version, Node):
            return self._store.read(version.digest) if version.digest else b""
        if isinstance(version, Path):
            return b"" if version.is_symlink() else version.read_bytes()
        return version or b""


def _size(version: Node | bytes | Path | None) -> int:
    if isinstance(version, Path):
        return version.lstat().st_size
    return version.size if isinstance(version, Node) else 0


def _name(path: str) -> str:
    return look(spelt_out(PurePosixPath(path.replace("\\", "/")).name))


class DiskReserve:
    """Stops a run whose snapshots outgrow its quota, or would leave no room for an undo."""

    def __init__(self, folder: Path, workspace: Workspace, store: SnapshotStore) -> None:
        self._folder, self._workspace, self._store = folder, workspace, store
        self._first = self._last = store.archive.own_bytes()
        self._largest_step = self._largest_replaced = self._shrinkage = 0

    def note_changes(self, changes: list[Change]) -> None:
        for _, before, after in changes:
            old, new = (node.size if node else 0 for node in (before, after))
            self._shrinkage += old - new
            if after:  # Undo writes the old version beside the new before it swaps them.
                self._largest_replaced = max(self._largest_replaced, old)

    def require_room(self) -> None:
        stored = self._store.archive.own_bytes()
        self._largest_step, self._last = max(self._largest_step, stored - self._last), stored
        grown = stored - self._first
        if grown > max(self._workspace.quota_bytes, _MEGABYTE):
            raise SetupError(
                f"The run was stopped: its snapshots have grown by {grown / _MEGABYTE:,.0f} MB, "
                f'which is over "quota_mb". `runner resume {name_to_type(self._folder)}` allows '
                f"as much again, and `runner undo {name_to_type(self._folder)}` takes it back."
            )
        spare = self._spare()
        if spare < 2 * self._largest_step:
            raise SetupError(
                "The run was stopped, as the disk is nearly full. There is still room for "
                f"`runner undo {name_to_type(self._folder)}`. Or free some space, and go on with "
                f"`runner resume {name_to_type(self._folder)}`."
            )
        self._workspace.spare_disk_bytes = spare // 2  # What is written is stored as well.

    def require_room_for(self, path: str, size: int) -> None:
        old = self._store.present.get(path)
        if size and 2 * size + max((old.size if old else 0) - self._largest_replaced, 0) > (
            self._spare()
        ):
            raise ToolError(
                f"Cannot write {quoted(path)}: the disk is nearly full. Say so, and stop."
            )

    def _spare(self) -> int:
        free = min(shutil.disk_usage(at).free for at in (self._folder, self._workspace.root))
        return free - _MARGIN_BYTES - self._largest_replaced - max(self._shrinkage, 0)
