"""Snapshots of a workspace: stored by content, each as its difference from the one before."""

import hashlib
import shutil
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from runner import atomic
from runner.errors import SetupError, ToolError
from runner.files import tree as trees
from runner.files.archive import EMPTY_ID, Archive, blocks, id_of, weight
from runner.files.carry import NewTree, Target, carry
from runner.files.confined import ConfinedFiles
from runner.files.paths import Area, Found, ancestors
from runner.files.tree import SKIPPED, Change, Node, Sighting, Tree

__all__ = ["LARGE_FILE_BYTES", "Change", "Node", "Snapshot", "SnapshotStore", "node_of_file"]

LARGE_FILE_BYTES = 100 * 1024**2
_SECOND_NS = 10**9


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Equal trees have equal ids. `skipped` names what is newly left out, mostly for its size."""

    id: str
    changed: list[str]
    skipped: list[str]


@dataclass
class _Scan:
    by_user: bool
    room_for_large: int
    sightings: dict[str, Sighting] = field(default_factory=dict)


class SnapshotStore:
    """The user's files over `LARGE_FILE_BYTES` are stored until together they reach the quota."""

    def __init__(self, folder: Path, workspace: ConfinedFiles | None = None) -> None:
        self.archive = Archive(folder)
        self.present: Tree = {}
        """The latest snapshot, with the entries that have no stored copy."""
        self.unstored: set[str] = set()
        self._workspace = workspace
        self._weight = self._large_bytes = 0
        self._needs_full_scan = True

    def take(self, *, full_scan: bool, by_user: bool | None = None) -> Snapshot:
        """Record the workspace. Without `full_scan`, look only at what its own methods changed.

        `by_user` says whose the changes are. By default only the first snapshot is the user's.
        """
        touched = self._require_workspace().take_touched()
        full_scan = full_scan or self._needs_full_scan
        self._needs_full_scan = True  # Stays so if this attempt fails.
        by_user = not self._weight if by_user is None else by_user
        taken = self.take_part(["."] if full_scan else touched, by_user=by_user)
        self._needs_full_scan = False
        return taken

    def take_part(
        self, paths: Collection[str], *, by_user: bool, wanted: Callable[[str], bool] | None = None
    ) -> Snapshot:
        """Record what is at and below some paths, or only those changes there that are `wanted`."""
        workspace = self._require_workspace()
        self.archive.refresh()
        used = self._large_bytes if by_user else 0
        scan = _Scan(by_user, workspace.quota_bytes - used)
        try:
            roots = {"."} if "." in paths else self._outermost(paths)
            found: Tree = {}
            for path in roots:
                found |= trees.survey(workspace.area, partial(self._describe, scan), path)
            changes = trees.differences(self._within(roots), found)
            if wanted:
                changes = [change for change in changes if wanted(change.path)]
                scan.sightings = {path: s for path, s in scan.sightings.items() if wanted(path)}
            total = self._weight + weight((path, after) for path, _, after in changes)
            total -= weight((path, before) for path, before, _ in changes)
            ids = id_of(total), id_of(self._weight)
            # A batch may bring back a run's index without its packs, so that one must stand alone.
            may_pack = workspace.area.own_folder
            self.archive.commit(*ids, changes, scan.sightings, by_user=by_user, may_pack=may_pack)
        finally:
            self.archive.end_writing()
        for path, before, after in changes:
            self._large_bytes += _large_size(after) - _large_size(before)
            if after:
                self.present[path] = after
            else:
                del self.present[path]
            (self.unstored.add if after == SKIPPED else self.unstored.discard)(path)
        self._weight = total
        skipped = [path for path, _, after in changes if after and not after.is_kept]
        return Snapshot(id_of(total), [change.path for change in _visible(changes)], skipped)

    def share_with(self, folder: Path) -> None:
        """Link to what another run's store holds already, instead of storing it again."""
        donor, area = Archive(folder), self._require_workspace().area
        with suppress(SetupError, OSError):
            donor.refresh()
            there = {found.path for found in area.walk()}
            self.archive.borrow_from(donor, lambda path: path not in there)

    def continue_from(self, snapshot_id: str) -> None:
        """Make the next snapshot follow this one, as if this process had taken it."""
        self.present, self._weight = self._verified_tree(snapshot_id)
        self._large_bytes = sum(map(_large_size, self.present.values()))
        self._needs_full_scan = True
        self.unstored.clear()
        self.unstored.update(path for path, node in self.present.items() if node == SKIPPED)

    def tree(self, snapshot_id: str) -> Mapping[str, Node]:
        """The files, folders and links of a snapshot, sorted by path."""
        return {path: node for path, _, node in self.changes(EMPTY_ID, snapshot_id) if node}

    def changes(self, before_id: str, after_id: str) -> list[Change]:
        return _visible(self.all_changes(before_id, after_id))

    def extended(self, snapshot_id: str, added: Sequence[Change]) -> str:
        """The id of a snapshot that is that one with new paths, whose content is stored here."""
        total = self._verified_tree(snapshot_id)[1] + weight((p, node) for p, _, node in added)
        self.archive.commit(id_of(total), snapshot_id, added)
        return id_of(total)

    def read(self, digest: str) -> bytes:
        self.archive.refresh()
        return b"".join(self.archive.content(digest))

    def restore(self, snapshot_id: str, *, into: ConfinedFiles | None = None) -> list[str]:
        """Make a workspace match a snapshot, and return the paths that had to stay different.

        Those are files with no stored copy, then or now, and the folders that hold one.
        """
        workspace = into or self._require_workspace()
        wanted, _ = self._verified_tree(snapshot_id)
        unstored = self.unstored | workspace.unstored

        def describe(found: Found) -> Node:
            return SKIPPED if found.path in unstored else self.node_of(found)

        changes = trees.differences(trees.survey(workspace.area, describe), wanted)
        changes, blocked = trees.split_off_blocked(workspace.area, changes)
        workspace.touch(".")
        self.put_back(workspace.area, changes)
        return blocked

    def put_back(self, area: Area, changes: Sequence[Change]) -> None:
        """Make changes from stored content, with the times and attributes that it had there."""
        base = {path: before for path, before, _ in changes if before}
        tree = {path: after for path, _, after in changes if after}
        seen = {path: self.as_left(path, node) for path, node in tree.items() if node.digest}
        self.verify(tree.values())
        try:
            carry(base, self.source(tree, seen), Target(area, self.node_of), "refuse")
            for path, before, after in changes:
                if before == after and path in seen:
                    with area.read(path) as file:
                        seen[path].dress(file)
        except (OSError, ToolError) as error:
            raise SetupError(
                f"Cannot restore {area.root}: {error}\nMend that and try again."
            ) from error

    def as_left(self, path: str, node: Node) -> Sighting:
        """The time and attributes with which that content was last left at that path."""
        return self.archive.versions.get((path, node.digest), (Sighting("", node.digest),))[0]

    def last_seen(self, path: str, node: Node) -> Sighting:
        """The time and attributes that it has in the latest snapshot, if it is there."""
        latest = self.archive.latest.get(path)
        return latest if latest and latest.digest == node.digest else self.as_left(path, node)

    def source(self, tree: Mapping[str, Node], seen: Mapping[str, Sighting]) -> NewTree:
        def write(path: str, file: BinaryIO) -> None:
            file.writelines(self.archive.content(tree[path].digest))

        return NewTree(tree, write, seen)

    def verify(self, nodes: Iterable[Node | None]) -> None:
        """Raises `SetupError` unless the content of all these is stored and sound."""
        for digest in {node.digest for node in nodes if node and node.digest}:
            deque(self.archive.content(digest), maxlen=0)

    def node_of(self, found: Found) -> Node:
        """A file's node, without storing the file."""
        size, known = found.info.st_size, self.archive.latest.get(found.path)
        if known and known.stamp == trees.stamp(found.info):
            return Node("file", found.info.st_mode & 0o777, known.digest, "", size)
        with found.folder.read(found.name) as file:
            hasher = hashlib.sha256()
            for block in blocks(file, size):
                hasher.update(block)
            return Node("file", found.info.st_mode & 0o777, hasher.hexdigest(), "", file.tell())

    def keep(self, found: Found, *, share: bool = False) -> tuple[Node, Sighting]:
        """Store a file. It counts once the archive has been committed."""
        info = found.info
        stamp = trees.stamp(info) if _is_settled(info.st_ctime_ns) else ""
        with found.folder.read(found.name) as file:
            digest, size = self.archive.add_object(file, info.st_size, share=share)
            attributes = {
                name: data.hex() for name, data in atomic.attributes(file.fileno()).items()
            }
        node = Node("file", info.st_mode & 0o777, digest, "", size)
        return node, Sighting(stamp, digest, info.st_mtime_ns, attributes)

    def _describe(self, scan: _Scan, found: Found) -> Node:
        path, size, stamp = found.path, found.info.st_size, trees.stamp(found.info)
        if size > LARGE_FILE_BYTES and not ((was := self.present.get(path)) and was.digest):
            # Stored after a call, a file that was left out before would pass for the run's work.
            if size > scan.room_for_large or (was == SKIPPED and not scan.by_user):
                return SKIPPED
            if scan.by_user and 2 * size > shutil.disk_usage(self.archive.folder.parent).free:
                return SKIPPED
            scan.room_for_large -= size
        for archive in filter(None, (self.archive, self.archive.donor)):
            seen = archive.latest.get(path)
            if seen and seen.stamp == stamp and self.archive.holds(seen.digest):
                node = Node("file", found.info.st_mode & 0o777, seen.digest, "", size)
                break
        else:
            node, seen = self.keep(found, share=scan.by_user)
        if seen != self.archive.latest.get(path):
            scan.sightings[path] = seen
        return node

    def _outermost(self, paths: Iterable[str]) -> set[str]:
        """Each path, or the outermost folder that was made for it."""
        return {
            next((folder for folder in ancestors(path) if not self._was_folder(folder)), path)
            for path in paths
        }

    def _was_folder(self, path: str) -> bool:
        return self.present.get(path, SKIPPED).kind == "folder"

    def _within(self, paths: set[str]) -> Tree:
        if "." in paths:
            return self.present
        known = {path: self.present[path] for path in paths if path in self.present}
        if prefixes := tuple(path + "/" for path in known if self._was_folder(path)):
            known |= {p: node for p, node in self.present.items() if p.startswith(prefixes)}
        return known

    def _verified_tree(self, snapshot_id: str) -> tuple[Tree, int]:
        tree = {path: node for path, _, node in self.all_changes(EMPTY_ID, snapshot_id) if node}
        total = weight(tree.items())
        if id_of(total) != snapshot_id:
            raise SetupError(
                f"{self.archive.index}: snapshot {snapshot_id} is damaged. "
                "Restore the run's folder from a backup."
            )
        return tree, total

    def all_changes(self, before_id: str, after_id: str) -> list[Change]:
        """As `changes`, with the entries that have no stored copy."""
        # Climb from both snapshots to their common ancestor, and combine the deltas met.
        self.archive.refresh()
        deltas = self.archive.deltas
        for snapshot_id in (before_id, after_id):
            if snapshot_id not in deltas:
                raise SetupError(
                    f"{self.archive.index} has no snapshot {snapshot_id}. "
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

    def _require_workspace(self) -> ConfinedFiles:
        if self._workspace is None:
            raise ValueError("This snapshot store was opened without a workspace.")
        return self._workspace


def node_of_file(path: str | Path) -> Node | None:
    """The node of the readable file that a path leads to, if there is one."""
    with suppress(OSError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                return Node("file", Path(path).stat().st_mode & 0o777, digest, "", file.tell())
    return None


def _large_size(node: Node | None) -> int:
    return node.size if node and node.size > LARGE_FILE_BYTES else 0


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
