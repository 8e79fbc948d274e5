"""The files of a typed request: those that are given, and those that its text only names."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from runner.errors import SetupError, did_you_mean
from runner.files.globs import user_path
from runner.files.inputs import find_input, neighbours
from runner.goal.loader import from_record
from runner.steplog.folders import files_of
from runner.steplog.reader import read_state
from runner.views.terminal import confirmed, is_attended, tell


def checked_paths(paths: Sequence[str], command: str) -> list[str]:
    for path in paths:
        if not (path and find_input(Path.cwd(), path)):
            if path.startswith("-"):
                raise SetupError(f"Unknown option: {path}. See `runner {command} --help`.")
            remedy = did_you_mean(path, neighbours(Path(), path))
            if not remedy and command != "chat":
                remedy = " If it is part of the request, put all of that in quotes."
            raise SetupError(f'"{path}" is not a file or folder.{remedy}')
    return list(dict.fromkeys(paths))


def offered_files(
    text: str, given: Sequence[str], parent: Path | None = None, *, may_ask: bool = True
) -> list[str]:
    """Offer what the text names but the run would not see. `parent` is the run that it follows."""
    seen = [path for pattern in given for path in find_input(Path.cwd(), pattern)]
    if parent:
        state = read_state(parent)
        goal, files = from_record(state.started.goal), files_of(parent, state)
        if state.started.workspace:
            return []
        seen += [path for pattern in goal.inputs for path in find_input(goal.folder, pattern)]
        seen += [files, *files.glob("*")]
    missed = [name for name in _named(text) if not _is_among(user_path(name), seen)]
    if may_ask and is_attended():
        return [n for n in missed if confirmed(f"Your request names {n}. Give the run a copy?")]
    if missed:
        tell(f"This run cannot see {', '.join(missed)}. Add as inputs: {shlex.join(missed)}")
    return []


def _named(text: str) -> list[str]:
    words = [word.rstrip(".") for word in re.findall(r"[\w./~-]+", text) if word.strip("./~")]
    odd = (path.name for path in Path().iterdir() if re.search(r"[^\w.~-]", path.name))
    words += [name for name in odd if name in text]
    names = dict.fromkeys(word.rstrip("/") for word in words)
    return [name for name in names if name and os.path.exists(user_path(name))]  # noqa: PTH110


def _is_among(path: Path, seen: list[Path]) -> bool:
    """Or it is the folder that holds one of them, which the text names only to point there."""
    real = path.resolve()
    return any(
        path.name == one.name or real.is_relative_to(one.resolve()) or real in one.resolve().parents
        for one in seen
    )
