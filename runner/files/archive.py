"""The files that hold a run's snapshots. docs/history.md describes the format."""

import hashlib
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from runner.atomic import sync_folder
from runner.errors import SetupError
from runner.files.tree import Change, Node, Sighting

FORMAT = 2
EMPTY_ID = "0" * 20
INDEX = "snapshots.jsonl"
SHARED_PACKS = "pack-*.bin"
_OWN_PACK = "objects.bin"
_BLOCK_BYTES = 1024**2
_WHOLE_BYTES = 32 * 1024
_WORTH_SHARING_BYTES = 64 * 1024
_LONGEST_LINE = 256 * 1024
_PACK_BYTES = 64 * 1024**2

Extent = tuple[int, int, str]
"""An offset, a size, and the pack that they refer to."""


class Delta(NamedTuple):
    parent: str
    depth: int
    changes: list[Change]


class Archive:
    """Any number of readers, and one writer at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.index = folder / INDEX
        self.deltas = {EMPTY_ID: Delta(EMPTY_ID, 0, [])}
        self.latest: dict[str, Sighting] = {}
        self.versions: dict[tuple[str, str], tuple[Sighting, bool]] = {}
        """By path and digest: the times to restore, and whether the user left them so."""
        self.last_by_run = ""
        """The newest snapshot that the run, not the user, brought about."""
        self.donor: Archive | None = None
        """Another run's archive, whose packs are linked instead of storing their content again."""
        self._unshared = {_OWN_PACK}
        self._objects: dict[str, list[Extent]] = {}
        self._bytes_read = self._lines_read = 0
        self._packs: dict[str, int] = {}
        """The shared packs known to be here, with their sizes."""
        self._new_objects: dict[str, list[Extent]] = {}
        self._writers: dict[str, tuple[BinaryIO, int]] = {}
        """The packs being written, with the size that each had."""
        self._added, self._has_linked = 0, False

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
        if record["format"] not in (1, FORMAT):
            raise SetupError(f"{self.index} is in a newer format. Upgrade goal-runner to read it.")
        by_user = bool(record.get("user"))
        if "id" in record:
            changes = [Change(p, node_of(old), node_of(new)) for p, old, new in record["changes"]]
            depth = self.deltas[record["parent"]].depth + 1
            self.deltas.setdefault(record["id"], Delta(record["parent"], depth, changes))
            if record["format"] > 1 and not by_user:
                self.last_by_run = record["id"]
        for digest, place in record.get("objects", {}).items():
            self._objects[digest] = _extents(place)
        if "line" in record:
            self._absorb(json.loads(b"".join(self.content(record["line"]))))
        for path, fields in record.get("stamps", {}).items():
            seen, last = Sighting(*fields), self.latest.get(path)
            self.latest[path] = seen
            if record["format"] == 1:  # It has no times of its own, but a stamp holds one.
                seen = seen._replace(modified_ns=int(seen.stamp.split(":")[1]))
                self.latest[path] = seen._replace(stamp="")
                self.versions.setdefault((path, seen.digest), (seen, True))
            elif not last or last[1:] != seen[1:]:
                _, was_users = self.versions.get((path, seen.digest), (None, False))
                if by_user or not was_users:
                    self.versions[path, seen.digest] = (seen, by_user)

    def borrow_from(self, donor: "Archive", is_gone: Callable[[str], bool]) -> None:
        """A pack is linked whole, so none is that holds a file which has gone or is withheld."""
        self.donor = donor
        for path, digest in donor.versions:
            packs = {pack for _, _, pack in donor._objects.get(digest, ())}
            if not packs <= self._unshared and is_gone(path):
                self._unshared |= packs

    def holds(self, digest: str) -> bool:
        return digest in self._objects or digest in self._new_objects or self._borrow(digest)

    def _borrow(self, digest: str) -> bool:
        """A hard link costs no space, and outlives the pruning of the run that made the pack."""
        if not (self.donor and (extents := self.donor._objects.get(digest))):
            return False
        if any(pack in self._unshared for _, _, pack in extents):
            return False
        try:
            for offset, size, pack in extents:
                if pack not in self._packs:
                    self.folder.mkdir(parents=True, exist_ok=True)
                    with suppress(FileExistsError):
                        os.link(self.donor.folder / pack, self.folder / pack)
                    self._packs[pack] = (self.folder / pack).stat().st_size
                    self._has_linked = True
                if offset + size > self._packs[pack]:
                    raise OSError("The pack was cut short.")
        except OSError:
            self.donor = None
            return False
        self._new_objects[digest] = extents
        return True

    def add_object(self, file: BinaryIO, size: int, *, share: bool) -> tuple[str, int]:
        """Store what is new in a file, and return its digest and size. It counts after `commit`.

        With `share`, all but a little goes to packs that never change, which other runs can link.
        """
        share = share and self._added + size > _WORTH_SHARING_BYTES
        whole, extents, total = hashlib.sha256(), list[Extent](), 0
        for piece in _pieces(file, size):
            whole.update(piece)
            total += len(piece)
            digest = (whole if len(piece) == total else hashlib.sha256(piece)).hexdigest()
            if not self.holds(digest):
                self._new_objects[digest] = [self._write(piece, share)]
            for offset, length, pack in self._objects.get(digest) or self._new_objects[digest]:
                if extents and (sum(extents[-1][:2]), extents[-1][2]) == (offset, pack):
                    start, before, _ = extents.pop()
                    offset, length = start, before + length
                extents.append((offset, length, pack))
        if not self.holds(digest := whole.hexdigest()):
            self._new_objects[digest] = extents
        return digest, total

    def _write(self, piece: bytes | memoryview, share: bool) -> Extent:
        pack = _OWN_PACK
        if share:
            pack = next((name for name in reversed(self._writers) if name != _OWN_PACK), "")
            if not pack or self._writers[pack][0].tell() > _PACK_BYTES:
                pack = SHARED_PACKS.replace("*", os.urandom(6).hex())
        if pack not in self._writers:
            self.folder.mkdir(parents=True, exist_ok=True)
            opened = (self.folder / pack).open("ab")
            self._writers[pack] = (opened, opened.tell())
        writer = self._writers[pack][0]
        self._added += writer.write(piece)
        return writer.tell() - len(piece), len(piece), pack

    def commit(
        self,
        snapshot_id: str = EMPTY_ID,
        parent: str = EMPTY_ID,
        changes: Iterable[Change] = (),
        sightings: dict[str, Sighting] | None = None,
        *,
        by_user: bool = True,
        may_pack: bool = False,
    ) -> None:
        """Append one line, after the objects that it names are safely on disk.

        With `may_pack`, a long line is stored as an object itself, so that runs share that too.
        """
        record: dict[str, Any] = {}
        if snapshot_id not in self.deltas:
            rows = [(path, fields_of(before), fields_of(after)) for path, before, after in changes]
            record = {"id": snapshot_id, "parent": parent, "changes": rows}
        if self.donor and self._has_linked:
            # The chunks of a borrowed file are needed when that file changes a little.
            for digest, extents in self.donor._objects.items():
                if all(offset + size <= self._packs.get(p, -1) for offset, size, p in extents):
                    self._new_objects.setdefault(digest, extents)
        record |= self._take_new_objects()
        durable = bool(record)
        if sightings:
            record["stamps"] = {p: s if s.attributes else s[:3] for p, s in sightings.items()}
        if not record:
            return
        record = {"format": FORMAT, **record} | ({"user": 1} if by_user else {})
        line = _line(record)
        if may_pack and len(line) > _LONGEST_LINE:
            digest, _ = self.add_object(io.BytesIO(line), len(line), share=True)
            record = {"format": FORMAT, "line": digest} | self._take_new_objects()
            line = _line(record)
        for writer, _ in self._writers.values():
            writer.flush()
            os.fsync(writer.fileno())
        if self._has_linked or any(size == 0 for _, size in self._writers.values()):
            sync_folder(self.folder)
        self._append(record, line, durable)

    def _take_new_objects(self) -> dict[str, Any]:
        new, self._new_objects = self._new_objects, {}
        places = {d: _place(extents) for d, extents in new.items() if d not in self._objects}
        return {"objects": places} if places else {}

    def _append(self, record: dict[str, Any], line: bytes, durable: bool) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.index.open("ab", buffering=0) as file:
            if file.tell() > self._bytes_read:
                file.truncate(self._bytes_read)
            rest = memoryview(line)
            while rest:
                rest = rest[file.write(rest) :]
            # From here on a reader may find the line, so its content must stay.
            for writer, _ in self._writers.values():
                writer.close()
            self._writers = {}
            if durable:
                os.fsync(file.fileno())
        if self._bytes_read == 0:
            sync_folder(self.folder)
        self._absorb(record)
        self._bytes_read += len(line)
        self._lines_read += 1

    def end_writing(self) -> None:
        """Give back the space of content that no line names, as undo may need it."""
        writers, self._writers, self._new_objects = self._writers, {}, {}
        self._added, self._has_linked = 0, False
        for pack, (writer, size) in writers.items():
            with suppress(OSError):
                writer.close()
            with suppress(OSError):
                os.truncate(self.folder / pack, size)

    def own_bytes(self) -> int:
        """The size of the pack that holds what the run itself wrote."""
        pack = self.folder / _OWN_PACK
        return pack.stat().st_size if pack.exists() else 0

    def content(self, digest: str) -> Iterator[bytes]:
        """An object's bytes, followed by an error if they are not the ones that were stored."""
        hasher, pack = hashlib.sha256(), _OWN_PACK
        for pack, extents in groupby(self._objects.get(digest, ()), key=lambda extent: extent[2]):
            with suppress(FileNotFoundError), (self.folder / pack).open("rb") as file:
                for offset, size, _ in extents:
                    file.seek(offset)
                    for block in blocks(file, size):
                        hasher.update(block)
                        yield block
        if hasher.hexdigest() != digest:
            raise SetupError(
                f"{self.folder / pack}: the stored content {digest[:12]} is missing or damaged. "
                "Restore the run's folder from a backup."
            )


def blocks(file: BinaryIO, limit: int) -> Iterator[bytes]:
    while limit > 0 and (block := file.read(min(limit, _BLOCK_BYTES))):
        limit -= len(block)
        yield block


def _pieces(file: BinaryIO, size: int) -> Iterator[bytes | memoryview]:
    """A file cut where its content says, so that a small change leaves most pieces as they were."""
    if size <= _WHOLE_BYTES:
        yield file.read(size)
        return
    from pyfastcdc import FastCDC

    for chunk in FastCDC(8 * 1024 if size < 4 * 1024**2 else 64 * 1024).cut_stream(file):
        yield chunk.data
        if chunk.offset + chunk.length >= size:  # Another program may never stop adding to it.
            return


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def _extents(place: list[Any]) -> list[Extent]:
    rows = [place] if place and isinstance(place[0], int) else place
    extents = [(row[0], row[1], row[2] if row[2:] else _OWN_PACK) for row in rows]
    if any("/" in pack or "\\" in pack for _, _, pack in extents):
        raise ValueError("a pack lies in the archive's own folder")
    return extents


def _place(extents: list[Extent]) -> object:
    rows = [extent[:2] if extent[2] == _OWN_PACK else extent for extent in extents]
    return rows[0] if len(rows) == 1 else rows


def weight(entries: Iterable[tuple[str, Node | None]]) -> int:
    """A sum of hashes: it depends on content alone, and updating it costs only what changed."""
    texts = (json.dumps([path, *node], separators=(",", ":")) for path, node in entries if node)
    return sum(int.from_bytes(hashlib.sha256(text.encode()).digest()) for text in texts)


def id_of(total_weight: int) -> str:
    return f"{total_weight % 2**256:064x}"[: len(EMPTY_ID)]


def fields_of(node: Node | None) -> dict[str, Any] | None:
    return {key: value for key, value in node._asdict().items() if value} if node else None


def node_of(fields: dict[str, Any] | None) -> Node | None:
    return Node(**fields) if fields else None
