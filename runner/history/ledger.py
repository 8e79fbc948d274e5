"""A run's applies and their undos, each a transaction on the user's folders.

The whole plan is recorded before the first file changes. An error rolls it back at once, and after
a crash the next command finishes it.
"""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from runner.atomic import sync_folder, write_json
from runner.errors import SetupError, ToolError
from runner.files.archive import fields_of, node_of
from runner.files.carry import Carried, NewTree, OnConflict, Target, carry
from runner.files.paths import Found, listed
from runner.files.renames import PartlyChanged
from runner.files.snapshots import SnapshotStore
from runner.files.tree import Node, Sighting, Tree
from runner.steplog.folders import SNAPSHOTS, working_in

_APPLIED = "applied.json"
_PENDING = "applying.json"


class Version(NamedTuple):
    """What is at a path, if anything. A file also has its times and attributes."""

    node: Node | None = None
    seen: Sighting | None = None


class PathEdit(NamedTuple):
    base: str
    path: str
    old: Version
    new: Version

    def reversed(self) -> "PathEdit":
        return self._replace(old=self.new, new=self.old)


class Transaction(NamedTuple):
    snapshot: str
    """The snapshot that the user's folders match afterwards."""
    homes: dict[str, list[str]]
    """Where that snapshot's entries belong: see `Homes`."""
    edits: list[PathEdit]
    takes_back: bool = False


class Ledger:
    """A run's record of its applies. The caller holds the run's lock.

    The record lies with the snapshots, so that a fork inherits it. What is pending does not.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.store = folder, SnapshotStore(folder / SNAPSHOTS)
        self._file, self._pending_file = folder / SNAPSHOTS / _APPLIED, folder / _PENDING
        record, pending = _load(self._file), _load(self._pending_file)
        self.applied = [_transaction(data) for data in record.get("applied", ())]
        self.inherited = _transaction(record["inherited"]) if record.get("inherited") else None
        self.was_used = bool(record.get("serial") or pending)
        self._serial = record.get("serial", 0)
        # A crash can come between recording a transaction as done and dropping its plan.
        is_open = pending and pending["serial"] > self._serial
        self._pending = _transaction(pending["transaction"]) if is_open else None
        if pending and not is_open:
            self._pending_file.unlink(missing_ok=True)

    def carry(
        self,
        base: Tree,
        new: NewTree,
        roots: Collection[str],
        transaction: Transaction,
        first: Callable[[Carried], None],
    ) -> Carried:
        """Carry, having stored what will be replaced and recorded the plan. `first` may refuse."""
        store, seen = self.store, dict[str, Sighting]()

        def keep(found: Found) -> Node:
            node, seen[found.path] = store.keep(found, share=True)
            return node

        def record(carried: Carried) -> None:
            first(carried)
            store.archive.commit()
            store.verify(change.after for change in carried.changes)
            for path, before, after in carried.changes:
                root = target.root_of(path) + "/"
                versions = Version(before, seen.get(path)), Version(after, new.seen.get(path))
                transaction.edits.append(
                    PathEdit(str(Path(root)), path.removeprefix(root), *versions)
                )
            if transaction.edits or transaction.takes_back:
                self._begin(transaction)

        target = Target.below(roots, keep)
        on_conflict: OnConflict = "replace" if transaction.takes_back else "refuse"
        try:
            carried = carry(base, new, target, on_conflict, first=record)
        except (OSError, ToolError, SetupError, KeyboardInterrupt) as error:
            if not isinstance(error, PartlyChanged):
                self._abandon()
            raise
        finally:
            store.archive.end_writing()
        if self._pending:
            self._complete(self._pending)
        return carried

    def sides(self, edits: list[PathEdit]) -> tuple[Tree, NewTree, set[str]]:
        """Recorded edits as a base, a new version and the folders that they lie in."""
        places = {Path(edit.base, edit.path).as_posix(): edit for edit in edits}
        base = {path: edit.old.node for path, edit in places.items() if edit.old.node}
        tree = {path: edit.new.node for path, edit in places.items() if edit.new.node}
        seen = {path: edit.new.seen for path, edit in places.items() if edit.new.seen}
        return base, self.store.source(tree, seen), {edit.base for edit in edits}

    def finish(self) -> list[str]:
        """Finish what a crash cut off, or else take it back. Returns what to tell the user."""

        def resume(edits: list[PathEdit]) -> list[str]:
            base, new, roots = self.sides(edits)
            return carry(base, new, Target.below(roots, self.store.node_of), "resume").left

        self.store.archive.refresh()
        if not (pending := self._pending):
            return []
        with holding({edit.base for edit in pending.edits}), as_setup_error():
            try:
                left = resume(pending.edits)
            except (OSError, ToolError, SetupError):
                resume([edit.reversed() for edit in pending.edits])
                self._abandon()
                raise
        self._complete(pending)
        what = "the undo of run" if pending.takes_back else "applying run"
        notes = [f"Finished {what} {self.folder.name}, which had been cut off."]
        if left:
            notes.append(f"Left as you have changed them since: {listed(left)}")
        return notes

    def _begin(self, transaction: Transaction) -> None:
        record = {"serial": self._serial + 1, "transaction": _data(transaction)}
        write_json(self._pending_file, record)
        self._pending = transaction

    def _complete(self, done: Transaction) -> None:
        if done.takes_back:
            self.applied.pop()
        else:
            self.applied.append(done)
        self._serial += 1
        applied = [_data(transaction) for transaction in self.applied]
        inherited = self.inherited and _data(self.inherited)
        write_json(self._file, {"serial": self._serial, "applied": applied, "inherited": inherited})
        self._abandon()

    def _abandon(self) -> None:
        self._pending = None
        self._pending_file.unlink(missing_ok=True)
        sync_folder(self.folder)

    def hand_down(self) -> None:
        """Call this on a fork's copy: the parent's applies are not the fork's to take back."""
        if last := self.applied[-1] if self.applied else self.inherited:
            write_json(self._file, {"inherited": _data(last._replace(edits=[]))})
        else:
            self._file.unlink(missing_ok=True)


def is_half_applied(folder: Path) -> bool:
    return (folder / _PENDING).exists()


def half_applied_in(runs_dir: Path) -> list[Path]:
    return [file.parent for file in runs_dir.glob(f"*/{_PENDING}")]


@contextmanager
def as_setup_error() -> Iterator[None]:
    try:
        yield
    except PartlyChanged as error:
        raise SetupError(f"{error} Mend that, and repeat the command.") from error
    except (OSError, ToolError) as error:
        reason = str(error).rstrip(".")
        raise SetupError(f"Nothing was changed: {reason}. Mend that, and try again.") from error


@contextmanager
def holding(folders: set[str]) -> Iterator[None]:
    """Keep runs out of these folders."""
    with ExitStack() as stack:
        for folder in map(Path, sorted(folders)):
            if not folder.is_dir():
                raise SetupError(f"{folder} is gone, so nothing was changed. Put it back.")
            if folders.isdisjoint(map(str, folder.parents)):
                stack.enter_context(working_in(folder))
        yield


def _data(transaction: Transaction) -> dict[str, Any]:
    edits = [
        [base, path, *([fields_of(node), seen] for node, seen in (old, new))]
        for base, path, old, new in transaction.edits
    ]
    return transaction._asdict() | {"edits": edits}


def _transaction(data: dict[str, Any]) -> Transaction:
    edits = [
        PathEdit(
            base, path, *(Version(node_of(n), seen and Sighting(*seen)) for n, seen in versions)
        )
        for base, path, *versions in data["edits"]
    ]
    homes = {path: [at] if isinstance(at, str) else at for path, at in data["homes"].items()}
    return Transaction(data["snapshot"], homes, edits, data["takes_back"])


def _load(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError):
        raise SetupError(f"{file} is damaged. Restore the run's folder from a backup.") from None
