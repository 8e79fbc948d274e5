"""File changes, as the report shows them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, groupby

from runner.errors import SetupError
from runner.history.diffs import FileDiff, file_diffs
from runner.sandbox.changes import FileChanges, summarize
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
    moved: list[list[str]] = field(default_factory=list)
    others: list[FileChange] = field(default_factory=list)
    """The files past the most that get a diff."""
    problem: str = ""
    """Why there are no diffs."""


def changes_between(
    store: SnapshotStore, before: str, after: str, named: Sequence[str] = ()
) -> Changes:
    """Where the snapshots are gone or damaged, the paths that the log `named` stand in."""
    if before == after:
        return Changes()
    try:
        summary = summarize(store.changes(before, after))
        # To read thousands of files that have only moved would be slow, and show nothing.
        only_moves = summary.moved and summary == FileChanges(moved=summary.moved)
        diffs = [] if only_moves else file_diffs(store, before, after)
    except (SetupError, OSError):
        problem = "The snapshots are missing or damaged, so there is no diff."
        return Changes([FileChange(path) for path in named], problem=problem)
    moved = {path for pair in summary.moved for path in pair}
    diffs = [diff for diff in diffs if diff.path not in moved]
    others = [FileChange(diff.path, diff.change) for diff in diffs[_MOST_FILES:]]
    others.sort(key=lambda file: file.change == "added")
    return Changes([_change(diff) for diff in diffs[:_MOST_FILES]], summary.moved, others)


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
