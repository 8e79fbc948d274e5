"""Snapshots of a workspace: stored by content, each as its difference from the one before."""

import hashlib
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from runner.errors import SetupError, ToolError
from runner.sandbox import tree as trees
from runner.sandbox.archive import EMPTY_ID, Archive, chunks, id_of, weight
from runner.sandbox.area import Found, ancestors
from runner.sandbox.tree import SKIPPED, Change, Node, Tree
from runner.sandbox.workspace import Workspace

__all__ = ["DEFAULT_MAX_FILE_BYTES", "Change", "Node", "Snapshot", "SnapshotStore"]

DEFAULT_MAX_FILE_BYTES = 100 * 1024**2
_SECOND_NS = 10**9


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Equal trees have equal ids. `skipped` names what is newly left out, mostly for its size."""

    id: str
    changed: list[str]
    skipped: list[str]


class SnapshotStore:
    def __init__(
        self,
        folder: Path,
        workspace: Workspace | None = None,
        *,
        max_file_bytes: int = DEFAULT_MAX_FILE_BYTES,
    ) -> None:
        self.max_file_bytes = max_file_bytes
        self._archive = Archive(folder)
        self._workspace = workspace
        self._tree: Tree = {}
        self._weight = 0
        self._needs_full_scan = True

    def take(self, *, full_scan: bool) -> Snapshot:
        """Record the workspace. Without `full_scan`, look only at what its own methods changed."""
        workspace = self._require_workspace(self._workspace)
        touched = workspace.take_touched()
        full_scan = full_scan or self._needs_full_scan or "." in touched
        self._needs_full_scan = True  # Stays so if this attempt fails.
        self._archive.refresh()
        stamps: dict[str, tuple[str, str]] = {}
        try:
            paths = ["."] if full_scan else self._outermost_changes(touched)
            found: Tree = {}
            for path in paths:
                found |= trees.survey(workspace.area, partial(self._describe, stamps), path)
            changes = trees.differences(self._tree if full_scan else self._within(paths), found)
            total = self._weight + weight((path, after) for path, _, after in changes)
            total -= weight((path, before) for path, before, _ in changes)
            self._archive.commit(id_of(total), id_of(self._weight), changes, stamps)
        finally:
            self._archive.end_writing()
        for path, _, after in changes:
            if after:
                self._tree[path] = after
            else:
                del self._tree[path]
        self._weight, self._needs_full_scan = total, False
        skipped = [path for path, _, after in changes if after and not after.is_kept]
        return Snapshot(id_of(total), [change.path for change in _visible(changes)], skipped)

    def continue_from(self, snapshot_id: str) -> None:
        """Make the next snapshot follow this one, as if this process had taken it."""
        self._tree, self._weight = self._verified_tree(snapshot_id)
        self._needs_full_scan = True

    def tree(self, snapshot_id: str) -> Mapping[str, Node]:
        """The files, folders and links of a snapshot, sorted by path."""
        return {path: node for path, _, node in self.changes(EMPTY_ID, snapshot_id) if node}

    def changes(self, before_id: str, after_id: str) -> list[Change]:
        return _visible(self._between(before_id, after_id))

    def reachable_changes(self, before_id: str, after_id: str) -> list[Change]:
        """The changes, less those to paths that have become protected since they were stored."""
        area = self._require_workspace(self._workspace).area
        return [c for c in self.changes(before_id, after_id) if not area.hides(c.path)]

    def read(self, digest: str) -> bytes:
        self._archive.refresh()
        return b"".join(self._archive.content(digest))

    def restore(self, snapshot_id: str, *, into: Workspace | None = None) -> list[str]:
        """Make a workspace match a snapshot, and return the paths that had to stay different.

        Those are files with no stored copy, then or now, and the folders that hold one.
        """
        workspace = self._require_workspace(into or self._workspace)
        wanted, _ = self._verified_tree(snapshot_id)
        area = workspace.area
        try:
            present = trees.survey(area, partial(self._describe, None))
            changes, blocked = trees.split_off_blocked(area, trees.differences(present, wanted))
            for digest in {after.digest for _, _, after in changes if after and after.digest}:
                deque(self._archive.content(digest), maxlen=0)
            workspace.touch(".")
            trees.apply(area, changes, self._write_content, durable=True)
        except (OSError, ToolError) as error:
            raise SetupError(
                f"{workspace.root} is only partly restored: {error}\nMend that and try again."
            ) from error
        return blocked

    def _write_content(self, _: str, node: Node, file: BinaryIO) -> None:
        file.writelines(self._archive.content(node.digest))

    def _describe(self, new_stamps: dict[str, tuple[str, str]] | None, found: Found) -> Node:
        """A file's node. Given somewhere to note its stamp, this also stores its content."""
        size, mode, stamp = found.info.st_size, found.info.st_mode & 0o777, trees.stamp(found.info)
        if size > self.max_file_bytes:
            return SKIPPED
        known_stamp, digest = self._archive.stamps.get(found.path, ("", ""))
        if stamp == known_stamp:
            return Node("file", mode, digest, "", size)
        settled = _is_settled(found.info.st_ctime_ns)
        with found.folder.read(found.name) as file:
            hasher = hashlib.sha256()
            for chunk in chunks(file, size):
                hasher.update(chunk)
            digest, size = hasher.hexdigest(), file.tell()
            if new_stamps is not None and not self._archive.holds(digest):
                file.seek(0)
                digest, size = self._archive.add_object(file, size)
        if new_stamps is not None and settled:
            new_stamps[found.path] = (stamp, digest)
        return Node("file", mode, digest, "", size)

    def _outermost_changes(self, touched: set[str]) -> set[str]:
        """Each touched path, or the outermost folder that was made for it."""
        return {
            next((folder for folder in ancestors(path) if not self._was_folder(folder)), path)
            for path in touched
        }

    def _was_folder(self, path: str) -> bool:
        return self._tree.get(path, SKIPPED).kind == "folder"

    def _within(self, paths: Iterable[str]) -> Tree:
        known = {path: self._tree[path] for path in paths if path in self._tree}
        if prefixes := tuple(path + "/" for path in known if self._was_folder(path)):
            known |= {path: node for path, node in self._tree.items() if path.startswith(prefixes)}
        return known

    def _verified_tree(self, snapshot_id: str) -> tuple[Tree, int]:
        tree = {path: node for path, _, node in self._between(EMPTY_ID, snapshot_id) if node}
        total = weight(tree.items())
        if id_of(total) != snapshot_id:
            raise SetupError(
                f"{self._archive.index}: snapshot {snapshot_id} is damaged. "
                "Restore the run's folder from a backup."
            )
        return tree, total

    def _between(self, before_id: str, after_id: str) -> list[Change]:
        """Climb from both snapshots to their common ancestor, and combine the deltas met."""
        self._archive.refresh()
        deltas = self._archive.deltas
        for snapshot_id in (before_id, after_id):
            if snapshot_id not in deltas:
                raise SetupError(
                    f"{self._archive.index} has no snapshot {snapshot_id}. "
                    "Check that the run's folder was copied whole."
                )
        undone: list[Change] = []
        redone: list[Change] = []
        while before_id != after_id:
            if deltas[before_id].depth >= deltas[after_id].depth:
                before_id, _, changes = deltas[before_id]
                undone += [Change(path, after, before) for path, before, after in changes]
            else:
                after_id, _, changes = deltas[after_id]
                redone += changes
        steps = undone + redone[::-1]
        first = {path: before for path, before, _ in reversed(steps)}
        last = {path: after for path, _, after in steps}
        return [Change(p, first[p], last[p]) for p in sorted(last) if first[p] != last[p]]

    def _require_workspace(self, workspace: Workspace | None) -> Workspace:
        if workspace is None:
            raise ValueError("This snapshot store was opened without a workspace.")
        return workspace


def _is_settled(changed_ns: int) -> bool:
    """Whether the clock has ticked since a change, so that another would alter the stamp."""
    tick_ns = 20_000_000 if changed_ns % _SECOND_NS else 2 * _SECOND_NS
    return time.time_ns() - changed_ns > tick_ns


def _visible(changes: list[Change]) -> list[Change]:
    """The changes to stored entries. A file that outgrew the limit is not shown as deleted."""
    visible = []
    for path, before, after in changes:
        old = before if before and before.is_kept else None
        new = after if after and after.is_kept else None
        if old != new and after != SKIPPED:
            visible.append(Change(path, old, new))
    return visible
