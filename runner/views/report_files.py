"""File changes, as the report shows them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, groupby

from runner.errors import SetupError
from runner.history.diffs import FileDiff, file_diffs
from runner.sandbox.snapshots import SnapshotStore
from runner.wording import clip

_MOST_FILES = 50
_LONGEST_DIFF = 100_000
_LINE_KINDS = {"+": "added", "-": "removed", " ": "same"}


@dataclass(frozen=True)
class FileChange:
    path: str
    change: str = "changed"
    text: str = ""
    added: int = 0
    removed: int = 0


@dataclass(frozen=True)
class Changes:
    files: list[FileChange] = field(default_factory=list)
    unlisted: int = 0
    problem: str = ""
    """Why there are no diffs."""


def changes_between(
    store: SnapshotStore, before: str, after: str, named: Sequence[str] = ()
) -> Changes:
    """Where the snapshots are gone or damaged, the paths that the log `named` stand in."""
    if before == after:
        return Changes()
    try:
        diffs = file_diffs(store, before, after)
    except (SetupError, OSError):
        problem = "The snapshots are missing or damaged, so there is no diff."
        return Changes([FileChange(path) for path in named], problem=problem)
    return Changes([_change(diff) for diff in diffs[:_MOST_FILES]], len(diffs[_MOST_FILES:]))


def diff_runs(text: str) -> Iterator[tuple[str, str]]:
    """Neighbouring lines of one kind, joined, so that a long diff needs few elements."""
    lines = text.removesuffix("\n").split("\n")
    for kind, run in groupby(lines, key=lambda line: _LINE_KINDS.get(line[:1], "remark")):
        yield kind, "\n".join(run) + "\n"


def _change(diff: FileDiff) -> FileChange:
    lines = diff.text.split("\n")
    remarks = [line for line in lines if line.startswith("# ")]
    # The two header lines would only repeat the path.
    hunks = list(dropwhile(lambda line: not line.startswith("@@"), lines))
    marks = [line[:1] for line in hunks]
    text = clip("\n".join(remarks + hunks), _LONGEST_DIFF)
    return FileChange(diff.path, diff.change, text, marks.count("+"), marks.count("-"))
