"""Find the glob that a shell expanded into the files of `runner do`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from runner.engine.drift import spaced_words
from runner.globs import is_glob, matches
from runner.recipes.answers import series_of
from runner.recipes.finished_run import FinishedRun, paths_of
from runner.sandbox.inputs import find_input

_GLOB = re.compile(r"[\w-]+\*[\w*-]*\.\w+")


def with_globs(run: FinishedRun, sources: list[Path]) -> tuple[list[Path], dict[Path, list[str]]]:
    """The inputs, with a glob for each set that the steps take whole; and the sets they name."""
    calls = [made for made in run.calls if made.writes or made is run.calls[-1]]
    # A bulk tool's further arguments may name a file as an example.
    texts = [m.code or str(next(iter(m.args.values()), "")) for m in calls]
    globs = _GLOB.findall(" ".join(texts))
    code, series = spaced_words(_GLOB.sub("", " ".join(texts))), {}
    for kind_of in (lambda path: series_of(path.name), lambda path: path.suffix.lower()):
        groups = defaultdict[tuple[Path, str], list[Path]](list)
        for source in filter(os.path.isfile, sources):
            groups[source.parent, kind_of(source)].append(source)
        for (folder, kind), files in groups.items():
            is_series = "*" in kind
            unnamed = [file for file in files if spaced_words(file.stem) not in code]
            files = files if is_series else unnamed
            names = sorted(file.name for file in files)
            fits = (g for g in (*_guesses(names), *globs) if _gave(run, folder, g, names))
            if not (glob := next(fits, None)):
                continue
            if files != unnamed:
                series[folder / glob] = names
            else:
                replaced = (folder / glob if source in files else source for source in sources)
                sources = list(dict.fromkeys(replaced))
    return sources, series


def _guesses(names: list[str]) -> Iterator[str]:
    """The widest first: `sales-*.csv` will outlast `sales-2026-*.csv`."""
    if len(names) > 1:
        start = re.sub(r"[^\W_]+$", "", os.path.commonprefix(names))  # noqa: RUF071
        rests = [name[len(start) :][::-1] for name in names]
        end = re.sub(r"^[^\W_]+", "", os.path.commonprefix(rests)[::-1])  # noqa: RUF071
        if not is_glob(start + end):
            yield re.sub(r"\d[\d\W_]*$", "", start) + "*" + re.sub(r"^[\d\W_]*\d(?=[\W_])", "", end)
            yield f"{start}*{end}"


def _gave(run: FinishedRun, folder: Path, glob: str, names: list[str]) -> bool:
    """Whether the glob stood for just these files when the run began."""
    began = datetime.fromisoformat(run.state.started.time).timestamp()
    others = (p for p in find_input(folder, glob) if p.name not in {*names, *paths_of(run.changes)})
    is_whole = all(path.stat().st_ctime > began for path in others)
    return bool(names) and is_whole and all(matches(glob, name) for name in names)
