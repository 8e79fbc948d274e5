"""The two append-only files that hold snapshots. docs/sandbox.md describes the format."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from runner.errors import SetupError
from runner.sandbox.folder import Folder
from runner.sandbox.tree import Change, Node

FORMAT = 1
EMPTY_ID = "0" * 20
_CHUNK_BYTES = 1024**2


class Delta(NamedTuple):
    parent: str
    depth: int
    changes: list[Change]


class Archive:
    """Any number of readers, and one writer at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.index = folder / "snapshots.jsonl"
        self._pack = folder / "objects.bin"
        self.deltas = {EMPTY_ID: Delta(EMPTY_ID, 0, [])}
        self.stamps: dict[str, tuple[str, str]] = {}
        self._objects: dict[str, tuple[int, int]] = {}
        self._new_objects: dict[str, tuple[int, int]] = {}
        self._writer: BinaryIO | None = None
        self._bytes_read = self._lines_read = 0

    def refresh(self) -> None:
        """Read the lines that were added since the last time. A torn last line is ignored."""
        if not self.index.exists() or self.index.stat().st_size == self._bytes_read:
            return
        with self.index.open("rb") as file:
            file.seek(self._bytes_read)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                try:
                    self._absorb(json.loads(line))
                except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                    if not file.read(1):
                        return
                    raise SetupError(
                        f"{self.index}:{self._lines_read + 1}: this line is damaged. "
                        "Restore the run's folder from a backup."
                    ) from None
                self._bytes_read += len(line)
                self._lines_read += 1

    def _absorb(self, record: dict[str, Any]) -> None:
        if record["format"] != FORMAT:
            raise SetupError(f"{self.index} is in a newer format. Upgrade goal-runner to read it.")
        if "id" in record:
            changes = [Change(p, _node(old), _node(new)) for p, old, new in record["changes"]]
            depth = self.deltas[record["parent"]].depth + 1
            self.deltas.setdefault(record["id"], Delta(record["parent"], depth, changes))
        for digest, (offset, size) in record.get("objects", {}).items():
            self._objects[digest] = (offset, size)
        for path, (stamp, digest) in record.get("stamps", {}).items():
            self.stamps[path] = (stamp, digest)

    def holds(self, digest: str) -> bool:
        return digest in self._objects or digest in self._new_objects

    def add_object(self, file: BinaryIO, limit: int) -> tuple[str, int]:
        """Store up to `limit` bytes of a file. They count once `commit` has named them."""
        if self._writer is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._writer = self._pack.open("ab")
        offset, hasher = self._writer.tell(), hashlib.sha256()
        for chunk in chunks(file, limit):
            hasher.update(chunk)
            self._writer.write(chunk)
        digest, size = hasher.hexdigest(), self._writer.tell() - offset
        self._new_objects[digest] = (offset, size)
        return digest, size

    def commit(
        self,
        snapshot_id: str,
        parent: str,
        changes: list[Change],
        stamps: dict[str, tuple[str, str]],
    ) -> None:
        """Append one line, after the objects that it names are safely on disk."""
        record: dict[str, Any] = {}
        if snapshot_id not in self.deltas:
            rows = [(path, _fields(before), _fields(after)) for path, before, after in changes]
            record = {"id": snapshot_id, "parent": parent, "changes": rows}
        if self._writer:
            self._writer.flush()
            os.fsync(self._writer.fileno())
            record["objects"] = self._new_objects
        durable = bool(record)
        if stamps:
            record["stamps"] = stamps
        if record:
            self._append({"format": FORMAT, **record}, durable)

    def _append(self, record: dict[str, Any], durable: bool) -> None:
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.index.open("ab") as file:
            if file.tell() > self._bytes_read:
                file.truncate(self._bytes_read)
            file.write(line)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        if self._bytes_read == 0 or (self._new_objects and not self._objects):
            with Folder.open(self.folder) as folder:
                folder.sync()
        self._absorb(record)
        self._bytes_read += len(line)
        self._lines_read += 1

    def end_writing(self) -> None:
        """Forget objects that no line names, as a crash would."""
        writer, self._writer, self._new_objects = self._writer, None, {}
        if writer:
            writer.close()

    def content(self, digest: str) -> Iterator[bytes]:
        """An object's bytes, followed by an error if they are not the ones that were stored."""
        hasher = hashlib.sha256()
        if digest in self._objects and self._pack.exists():
            offset, size = self._objects[digest]
            with self._pack.open("rb") as file:
                file.seek(offset)
                for chunk in chunks(file, size):
                    hasher.update(chunk)
                    yield chunk
        if hasher.hexdigest() != digest:
            raise SetupError(
                f"{self._pack}: the stored content {digest[:12]} is missing or damaged. "
                "Restore the run's folder from a backup."
            )


def chunks(file: BinaryIO, limit: int) -> Iterator[bytes]:
    while limit > 0 and (chunk := file.read(min(limit, _CHUNK_BYTES))):
        limit -= len(chunk)
        yield chunk


def weight(entries: Iterable[tuple[str, Node | None]]) -> int:
    """A sum of hashes: it depends on content alone, and updating it costs only what changed."""
    texts = (json.dumps([path, *node], separators=(",", ":")) for path, node in entries if node)
    return sum(int.from_bytes(hashlib.sha256(text.encode()).digest()) for text in texts)


def id_of(total_weight: int) -> str:
    return f"{total_weight % 2**256:064x}"[: len(EMPTY_ID)]


def _fields(node: Node | None) -> dict[str, Any] | None:
    return {key: value for key, value in node._asdict().items() if value} if node else None


def _node(fields: dict[str, Any] | None) -> Node | None:
    return Node(**fields) if fields else None
