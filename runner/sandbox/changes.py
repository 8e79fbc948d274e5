"""Changes to a folder as a person would tell them, with a move as a move."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner.sandbox.tree import Change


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
    left: dict[str, list[str]] = defaultdict(list)
    arrived: dict[str, str] = {}
    for path, *nodes in changes:
        old, new = (n.digest or n.target if n and n.kind != "folder" else None for n in nodes)
        if old is not None and new is not None:
            summary.modified.append(path)
        elif old is not None:
            left[old].append(path)
        elif new is not None:
            arrived[path] = new
    # Among files of equal content, those that kept their name are paired first.
    for same_name in (True, False):
        for path, content in list(arrived.items()):
            name = path.rpartition("/")[2]
            fitting = (p for p in left[content] if not same_name or p.rpartition("/")[2] == name)
            if source := next(fitting, None):
                left[content].remove(source)
                summary.moved.append([source, path])
                del arrived[path]
    summary.moved.sort()
    summary.created.extend(arrived)
    summary.deleted.extend(sorted(path for paths in left.values() for path in paths))
    return summary
