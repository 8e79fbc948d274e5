"""A run's record of what it has applied, and of an apply or undo that is under way."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from runner.atomic import replacing, sync_folder
from runner.errors import SetupError
from runner.files.archive import fields_of, node_of
from runner.files.tree import Change, Node, Sighting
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
        return Change(Path(self.base, self.path).as_posix(), self.old.node, self.new.node)

    def reversed(self) -> "Edit":
        return self._replace(old=self.new, new=self.old)


class Transaction(NamedTuple):
    snapshot: str
    """The snapshot that the user's folders match afterwards."""
    homes: dict[str, list[str]]
    """Where that snapshot's entries belong: see `Homes`."""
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
    homes = {path: [at] if isinstance(at, str) else at for path, at in data["homes"].items()}
    return Transaction(data["snapshot"], homes, edits, data["takes_back"])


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
