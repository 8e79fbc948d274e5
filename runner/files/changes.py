"""Changes to a folder as a person would tell them, with a move as a move."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner.files.tree import Change

_TimeOf = Callable[[str], int | None]
_LIKENESSES = (("time", "name"), ("time",), ("name",), ("folder",), ())


@dataclass(frozen=True)
class FileChanges:
    """Files and links. A folder shows only through what it holds."""

    created: list[str] = field(default_factory=list)
    modified: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    moved: list[list[str]] = field(default_factory=list)
    """Pairs of the old path and the new."""

    def __bool__(self) -> bool:
        return bool(self.created or self.modified or self.deleted or self.moved)

    def first(self, count: int) -> "FileChanges":
        return FileChanges(**{name: paths[:count] for name, paths in vars(self).items()})


def summarize(changes: "Iterable[Change]") -> FileChanges:
    """Content that left one path and arrived at another has moved."""
    summary = FileChanges()
    left: dict[str, str] = {}
    arrived: dict[str, str] = {}
    for path, *nodes in changes:
        old, new = (n.digest or n.target if n and n.kind != "folder" else None for n in nodes)
        if old is not None and new is not None:
            summary.modified.append(path)
        elif old is not None:
            left[path] = old
        elif new is not None:
            arrived[path] = new
    moves = paired(left, arrived)
    summary.moved.extend(sorted([old, new] for new, old in moves.items()))
    summary.created.extend(path for path in arrived if path not in moves)
    summary.deleted.extend(sorted(left.keys() - moves.values()))
    return summary


def paired(
    left: Mapping[str, Hashable],
    arrived: Mapping[str, Hashable],
    old_time: _TimeOf = lambda _: None,
    new_time: _TimeOf = lambda _: None,
) -> dict[str, str]:
    """For each path at which content arrived, a path that it left. The most alike pair first."""

    def key(path: str, content: Hashable, time_of: _TimeOf, likeness: Iterable[str]) -> Hashable:
        folder, _, name = path.rpartition("/")
        traits = {"time": time_of(path), "name": name, "folder": folder}
        return content, *(traits[trait] for trait in likeness)

    moves: dict[str, str] = {}
    for likeness in _LIKENESSES:
        waiting, taken = defaultdict[Hashable, deque[str]](deque), set(moves.values())
        for path, content in left.items():
            if path not in taken:
                waiting[key(path, content, old_time, likeness)].append(path)
        for path, content in arrived.items() if waiting else ():
            if path not in moves and (olds := waiting.get(key(path, content, new_time, likeness))):
                moves[path] = olds.popleft()
    return moves
