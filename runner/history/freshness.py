"""Is a result out of date? A run's own may be, and so may an earlier run's that is in its way."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath

from runner.config import runs_dirs
from runner.engine.delivery import recipe_of
from runner.engine.drift import spaced_words
from runner.errors import SetupError
from runner.files.globs import covers
from runner.files.inputs import is_private
from runner.files.snapshots import SnapshotStore, node_of_file
from runner.files.tree import Change, Node, Sighting, Tree, content, summarize
from runner.goal.loader import from_record
from runner.history.places import Held, present_inputs
from runner.steplog.folders import SNAPSHOTS, run_folders
from runner.steplog.reader import read_log
from runner.steplog.state import RunState
from runner.steplog.timeline import own_changes

_QUOTED = re.compile(r"""(?=(?:'([^'\n]+)'|"([^"\n]+)"))""")
_PATH_LIKE = re.compile(r"(?<![\w*?./-])[\w*?-]*+[./][\w*?./-]+")
_LONGEST_PATH = 300
# What a system or an office program leaves beside the data.
_INCIDENTAL = (".", "~$")


def earlier_results(folder: Path, state: RunState, new_files: Mapping[str, str]) -> Tree:
    """The files in a recipe's way that are just as an earlier run wrote them.

    `new_files` gives each place that the run would fill its workspace path.
    """
    if not (recipe := recipe_of(state)):
        return {}
    goal, found = from_record(state.started.goal), Tree()
    outputs = recipe.made(goal.params)
    in_the_way = {place: node for place in new_files if (node := node_of_file(place))}
    runs = {run for place in {folder.parent, *runs_dirs(None)} for run in run_folders(place)}
    for run in sorted(runs - {folder}, key=lambda run: run.name, reverse=True):
        if len(found) == len(in_the_way):
            break
        with suppress(SetupError, OSError):
            earlier = read_log(run).state
            source = earlier.started.goal["source"]
            is_own = run.name == recipe.saved_from or source == str(goal.source)
            changes = own_changes(earlier, SnapshotStore(run / SNAPSHOTS))
            moved = {path for _, path in summarize(changes).moved}
            written = {(p, node.digest) for p, _, node in changes if node and p not in moved}
            for place, node in in_the_way.items():
                path = new_files[place]
                if (path, node.digest) in written and (is_own or path in outputs):
                    found[place] = node
    return found


def has_changed(place: str, node: Node, seen: Sighting) -> bool:
    with suppress(OSError):
        info = Path(place).stat()
        if (info.st_mtime_ns, info.st_size) == (seen.modified_ns, node.size):
            return False
    return bool(node.digest) and content(node_of_file(place)) != content(node)


def outdating(
    folder: Path, state: RunState, held: Held, changes: list[Change], edited: Mapping[str, str]
) -> list[str]:
    """The places of the inputs, `edited` or added, that may have given the run another result."""
    summary = summarize(changes)
    calls = _Calls(state, [*held.tree, *(change.path for change in changes)])
    if not (summary.created or summary.modified):  # Only a list of names can outdate a tidying.
        return [place for place, path in edited.items() if calls.name(path)]
    inputs = (path for path, node in held.tree.items() if node.digest)
    # With no call that points to an input, the model has worked from the prompt or a listing.
    is_unknown = not any(map(calls.point_to, inputs))
    outdated = [
        place
        for place, path in edited.items()
        if calls.point_to(path) or (is_unknown and not _is_incidental(path))
    ]
    first = min(state.started.time, state.snapshots[0].time)  # A fork's files are its parent's.
    began = datetime.fromisoformat(first).timestamp()
    results = {change.path for change in changes}
    for path, file in present_inputs(folder, state, held.homes, lambda p: is_private(p.name)):
        is_unseen = path not in held.tree and file.as_posix() not in results and file.is_file()
        # An older one was withheld, or too large to store.
        if is_unseen and file.stat().st_ctime > began and calls.cover(path):
            outdated.append(str(file))
    return outdated


class _Calls:
    """Which files a run's calls point to. What a program really opened is not recorded."""

    def __init__(self, state: RunState, known_paths: Iterable[str]) -> None:
        texts, found = [], set[str]()
        for call in (call for step in state.steps for call in step.calls):
            spec = state.spec(call.tool)
            for text in _texts_in(list(call.args.values())):
                texts.append(text)
                if not (spec and spec.scope == "files"):
                    found.update(map("".join, _QUOTED.findall(text)), _PATH_LIKE.findall(text))
        self._words = spaced_words(" ".join(texts))
        paths = {posixpath.normpath(t) for t in (*texts, *found) if len(t) <= _LONGEST_PATH}
        self._patterns = paths - {"."}  # Nearly every run looks there, whatever it then uses.
        known = set(map(posixpath.basename, known_paths))
        self._parts = [text.casefold() for text in found if posixpath.basename(text) not in known]

    def point_to(self, path: str) -> bool:
        return self.name(path) or self.cover(path) or self._may_build(path)

    def name(self, path: str) -> bool:
        """By its stem, which is also its name as a table."""
        return spaced_words(PurePosixPath(path).stem) in self._words

    def cover(self, path: str) -> bool:
        """By a glob, or by a folder that holds it."""
        name = posixpath.basename(path)
        is_covered = any(covers(each, path) or covers(each, name) for each in self._patterns)
        return is_covered and not _is_incidental(path)

    def _may_build(self, path: str) -> bool:
        """As `month + ".csv"` does: it ends like the file's name, and is no file's name."""
        suffix = PurePosixPath(path).suffix.casefold()
        return bool(suffix) and any(part.endswith(suffix) for part in self._parts)


def _is_incidental(path: str) -> bool:
    return posixpath.basename(path).startswith(_INCIDENTAL)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts_in([*value, *value.values()])
    elif isinstance(value, list):
        for inner in value:
            yield from _texts_in(inner)
