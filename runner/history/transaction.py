"""Edits to the user's folders that can be finished or reversed after a crash, and their record."""

import json
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from runner.atomic import replacing, sync_folder
from runner.errors import SetupError
from runner.sandbox import tree as trees
from runner.sandbox.archive import Sighting, fields_of, node_of
from runner.sandbox.folder import TEMPORARY, is_folder
from runner.sandbox.paths import Area, Found, Unreachable, ancestors
from runner.sandbox.snapshots import SnapshotStore
from runner.sandbox.tree import SKIPPED, Change, Node
from runner.steplog.folders import SNAPSHOTS

_APPLIED = "applied.json"
_PENDING = "applying.json"


class Version(NamedTuple):
    """What is at a path, if anything. A file also has its times and attributes."""

    node: Node | None = None
    seen: Sighting | None = None


class Edit(NamedTuple):
    base: str
    path: str
    old: Version
    new: Version

    @property
    def change(self) -> Change:
        return Change(str(Path(self.base, self.path)), self.old.node, self.new.node)

    def reversed(self) -> "Edit":
        return self._replace(old=self.new, new=self.old)


class Transaction(NamedTuple):
    snapshot: str
    """The snapshot that the user's folders match afterwards."""
    homes: dict[str, str]
    """For each top-level name of the workspace, the user's folder that holds it."""
    edits: list[Edit]
    takes_back: bool = False


class Ledger:
    """A run's record of its applies. The caller holds the run's lock.

    The record lies with the snapshots, so that a fork inherits it. What is pending does not.
    """

    def __init__(self, folder: Path) -> None:
        self._file, self._pending_file = folder / SNAPSHOTS / _APPLIED, folder / _PENDING
        record, pending = _load(self._file), _load(self._pending_file)
        self.applied = [_transaction(data) for data in record.get("applied", ())]
        self.inherited = _transaction(record["inherited"]) if record.get("inherited") else None
        self.was_used = bool(record.get("serial") or pending)
        self._serial = record.get("serial", 0)
        # A crash can come between recording a transaction as done and dropping its plan.
        is_open = pending and pending["serial"] > self._serial
        self.pending = _transaction(pending["transaction"]) if is_open else None
        if pending and not is_open:
            self._pending_file.unlink(missing_ok=True)

    @staticmethod
    def is_pending(folder: Path) -> bool:
        return (folder / _PENDING).exists()

    @staticmethod
    def pending_in(runs_dir: Path) -> list[Path]:
        return [file.parent for file in runs_dir.glob(f"*/{_PENDING}")]

    def begin(self, transaction: Transaction) -> None:
        _save(self._pending_file, serial=self._serial + 1, transaction=_data(transaction))
        self.pending = transaction

    def complete(self) -> None:
        if self.pending and self.pending.takes_back:
            self.applied.pop()
        elif self.pending:
            self.applied.append(self.pending)
        self._serial += 1
        applied = [_data(transaction) for transaction in self.applied]
        inherited = self.inherited and _data(self.inherited)
        _save(self._file, serial=self._serial, applied=applied, inherited=inherited)
        self.abandon()

    def abandon(self) -> None:
        self.pending = None
        self._pending_file.unlink(missing_ok=True)
        sync_folder(self._pending_file.parent)

    def hand_down(self) -> None:
        """Call this on a fork's copy: the parent's applies are not the fork's to take back."""
        if last := self.applied[-1] if self.applied else self.inherited:
            _save(self._file, inherited=_data(last._replace(edits=[])))
        else:
            self._file.unlink(missing_ok=True)


def look_at(
    area: Area, path: str, describe: Callable[[Found], tuple[Node, Sighting | None]]
) -> tuple[Version, list[str]]:
    """What is at a path, reached through no link, and for a folder the names in it."""
    with suppress(NotADirectoryError, Unreachable), area.locate(path, follow=False) as place:
        if place.path != path or not place.info:
            return Version(), []
        found = Found(path, place.folder, place.name, place.info)
        if stat.S_ISREG(place.info.st_mode):
            return Version(*describe(found)), []
        node = trees.describe_other(found)
        if not is_folder(place.info) or node == SKIPPED:
            return Version(node), []
        with place.folder.child(place.name) as folder:
            return Version(node), [n for n in folder.names() if not TEMPORARY.fullmatch(n)]
    return Version(), []


def carry_out(edits: Sequence[Edit], store: SnapshotStore) -> list[str]:
    """Make the edits that are still to make. It can be repeated, and it overwrites nothing else.

    Returns the paths that it left because someone has changed them.
    """
    left = []
    for base in sorted({edit.base for edit in edits}):
        area, due, kept = Area(Path(base)), dict[str, Edit](), set[str]()
        own = {edit.path: edit for edit in edits if edit.base == base}
        for above in {path.rpartition("/")[0] or "." for path in own}:
            with suppress(NotADirectoryError, Unreachable):
                list(area.walk(above, recursive=False))  # This clears a killed writer's drafts.
        for path in sorted(own, reverse=True):
            edit = own[path]
            now, inside = look_at(area, path, lambda found: (store.node_of(found), None))
            if now.node == edit.new.node:
                continue
            is_ours = _is_on_the_way(now.node, edit)
            stays = [n for n in inside if not (e := due.get(f"{path}/{n}")) or e.new.node]
            if is_ours and (not stays or (edit.new.node and edit.new.node.kind == "folder")):
                due[path] = edit._replace(old=now)
            elif edit.new.node or not is_ours:
                kept.add(path)
        left += [own[path].change.path for path in sorted(kept)]
        changes = [
            Change(path, edit.old.node, edit.new.node)
            for path, edit in sorted(due.items())
            if not edit.new.node or kept.isdisjoint(ancestors(path))
        ]
        trees.apply(area, changes, partial(_write, store, due), durable=True)
    return left


def _is_on_the_way(now: Node | None, edit: Edit) -> bool:
    """An entry that changes its kind is removed first, and a folder gets its mode last."""
    old, new = edit.old.node, edit.new.node
    if not now:
        return not (old and new) or old.kind != new.kind or old.kind == "link"
    return now == old or (
        now.kind == "folder" and any(n and n.kind == "folder" for n in (old, new))
    )


def _write(store: SnapshotStore, due: dict[str, Edit], path: str, new: Node, to: BinaryIO) -> None:
    store.write(due[path].new.seen or Sighting("", new.digest), to)


def _data(transaction: Transaction) -> dict[str, Any]:
    edits = [
        [base, path, *([fields_of(node), seen] for node, seen in (old, new))]
        for base, path, old, new in transaction.edits
    ]
    return transaction._asdict() | {"edits": edits}


def _transaction(data: dict[str, Any]) -> Transaction:
    edits = [
        Edit(base, path, *(Version(node_of(n), seen and Sighting(*seen)) for n, seen in versions))
        for base, path, *versions in data["edits"]
    ]
    return Transaction(data["snapshot"], data["homes"], edits, data["takes_back"])


def _load(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError):
        raise SetupError(f"{file} is damaged. Restore the run's folder from a backup.") from None


def _save(file: Path, **record: object) -> None:
    with replacing(file) as draft:
        draft.write(json.dumps(record).encode())
