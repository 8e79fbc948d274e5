"""The files that a follow-up brings to a run: which are new, and what the model is told of them."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.config import runs_dirs
from runner.engine.frontend import Watcher
from runner.engine.origins import input_origins, origins_of
from runner.errors import SetupError
from runner.files.credentials import withheld_notice
from runner.files.inputs import find_input
from runner.files.paths import spelt_out
from runner.formats.profile import profile
from runner.goal.loader import from_record
from runner.goal.starting_files import populate
from runner.history.places import held_by_user
from runner.sandbox.workspace import Workspace
from runner.steplog.folders import files_of
from runner.steplog.state import RunState

_PROFILE_CHARS = 2500


def new_inputs(parent: Path, state: RunState, paths: Sequence[str]) -> list[str]:
    """Those that the run lacks, as entries for its goal. Raises `SetupError` if a name is taken."""
    goal, origins = from_record(state.started.goal), origins_of(parent, state)
    known, new = dict(held_by_user(parent, state).homes.known), []
    for path in paths:
        if origins.in_place:
            if all(p.resolve().is_relative_to(origins.home) for p in find_input(Path.cwd(), path)):
                continue
            raise SetupError(f"Run {parent.name} works in {origins.home}. Copy {path} there.")
        entry = path if goal.folder == Path.cwd() else str(Path(path).expanduser().absolute())
        for name, home in input_origins(goal.folder, [entry]).folders.items():
            if home in known.get(name, ()):
                continue
            if name in known or os.path.lexists(files_of(parent, state) / name):
                raise SetupError(
                    f'{path}: the run already has another "{name}". Rename yours, or start again.'
                )
            known[name] = [home]
            new.append(entry)
    return list(dict.fromkeys(new))


def introduction(state: RunState, entries: list[str], request: str, watcher: Watcher) -> str:
    """They are first laid out alone, by the rules for starting files, which may refuse them."""
    alone = from_record(state.started.goal | {"inputs": entries, "files": {}, "read_only": []})
    may_read = not alone.approve and any(spec.language for spec in state.config.tools)
    with TemporaryDirectory(prefix="runner-inputs-") as scratch:
        files = Workspace(Path(scratch))
        if withheld := populate(alone, files, exclude=runs_dirs(None)):
            watcher.notice(withheld_notice(withheld))
        described = profile(files, request, _PROFILE_CHARS, contents=may_read)
    return f"The user has added to your files.\n{spelt_out(described.text)}"
