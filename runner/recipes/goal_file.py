"""The goal file of a saved run: its inputs become parameters, and its paths lead from its place."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

from runner.engine.drift import spaced_words
from runner.errors import SetupError, ToolError
from runner.files.globs import is_glob, matches, matching
from runner.files.inputs import find_input, landing_name
from runner.formats.tables import Tables, is_table
from runner.formats.tables.names import quoted
from runner.goal.diagnostics import Origin
from runner.goal.loader import is_masked
from runner.goal.model import STDIN, Goal, GoalTemplate, read_template
from runner.goal.placeholders import literal, placeholder, split
from runner.goal.recipe import Recipe
from runner.recipes.finished_run import FinishedRun, Made, Unsavable, paths_of
from runner.recipes.parameters import Parameter, pieces, series_of, templated

_WORDS = ("goal", "constraints", "persona", "prompt")
_NAMING_FILES = (*_WORDS, "checks", "read_only", "outputs")
_PATTERNS = ("matches", "schema", "python", "inputs", "files")
_GLOB = re.compile(r"[\w-]+\*[\w*-]*\.\w+")

Check = dict[str, Any]
_FEW = 5


@dataclass
class GoalFile:
    data: dict[str, Any]
    folder: Path
    parameters: list[Parameter]
    """Those that the steps must follow."""
    values: dict[str, str]
    globs: list[str] = field(default_factory=list)
    """The inputs that are globs, as the workspace has them."""
    series: dict[str, list[str]] = field(default_factory=dict)
    """For a glob from the goal's folder, the files of it that the steps name one by one."""
    notes: list[str] = field(default_factory=list)

    def goal(self, values: dict[str, str] | None = None, **keys: Any) -> Goal:
        """The goal with some keys replaced, or left out by None. It touches no file."""
        data = {key: value for key, value in (self.data | keys).items() if value is not None}
        origin = Origin("the saved goal")
        filled = GoalTemplate(data, None, self.folder, origin).filled(
            self.values | (values or {}), ()
        )
        return GoalTemplate({}, None, self.folder, origin).assemble(filled)


def goal_file_of(run: FinishedRun, folder: Path) -> GoalFile:
    """`folder` is where the goal file is to be."""
    goal, tree = run.goal, run.store.tree(run.start)
    values, defaults = dict(goal.params), dict[str, str | None](goal.params)
    inputs, named = list[str](), list[Parameter]()
    is_typed = goal.name == "do" and goal.source is None
    piped = is_typed and STDIN in goal.files
    sources = [goal.folder / os.path.expanduser(entry) for entry in goal.inputs]  # noqa: PTH111
    sources, series = _with_globs(run, sources) if is_typed else (sources, {})
    globs = [source.name for source in sources if source.name not in tree and is_glob(source.name)]
    if piped:
        sources.append(folder / STDIN)
    for source in sources:
        if source == goal.folder or not landing_name(source):
            inputs.append(_loose(source, folder))
            continue
        own = source.name if source.name in tree else re.sub(r"\[(.)\]", r"\1", source.name)
        place = _relative(source.parent, folder)
        place = "" if place == "." else literal(f"{place.rstrip('/')}/")
        given = [Parameter(name, value, "value") for name, value in goal.params.items()]
        name = next((n for n, value in values.items() if PurePosixPath(value).name == own), None)
        if (
            own not in tree
            or is_glob(str(source.parent))
            or not (name or pieces(own, given) == [own])
        ):
            inputs.append(place + templated(source.name, given))
            continue
        is_folder = tree[own].kind == "folder"
        name = name or _new_name(own, is_folder, len(sources), values)
        named.append(Parameter(name, own, "folder" if is_folder else "file"))
        values[name], defaults[name] = own, None if piped and own == STDIN else own
        inputs.append(place + placeholder(name))
    others = [
        Parameter(n, v, "value") for n, v in values.items() if n not in {p.name for p in named}
    ]
    data = _written(goal, others)
    for key in data.keys() & set(_NAMING_FILES):
        data[key] = _rewritten(data[key], named, prose=key in _WORDS)
    data["tables"] = _table_settings(run, named, globs)
    if piped:
        del data["files"]
    first = {key: data[key] for key in _WORDS if key in data}
    data = first | {"params": defaults, "inputs": inputs} | data
    goal_file = GoalFile(
        {key: value for key, value in data.items() if value}, folder, named, values
    )
    goal_file.globs = globs
    goal_file.series = {_relative(glob, folder): names for glob, names in series.items()}
    if run.state.plays_recipe:
        old = Recipe.model_validate(run.state.started.recipe).series
        goal_file.series = {_relative(goal.folder / g, folder): names for g, names in old.items()}
    mentioned = split(str([first, inputs]))[1]
    goal_file.parameters += [one for one in others if one.name in mentioned]
    _move_paths(goal_file, goal.folder)
    if run.state.started.workspace:
        goal_file.notes.append("The run worked in a folder of yours, so give --workspace again.")
    return goal_file


def _table_settings(run: FinishedRun, named: list[Parameter], globs: list[str]) -> dict[str, Any]:
    """What the user said of a table holds for the file in its place, and for more of a like set."""
    said, files = dict(run.state.tables), list(run.store.tree(run.start))
    for name, settings in run.state.tables.items():
        where = PurePosixPath(name)
        beside = [str(where.with_name(f"*{where.suffix}"))] if where.parent.name else []
        for glob in (*globs, *beside):
            like = matching(glob, files)
            if name in like and all(said.get(path) == settings for path in like):
                said = {n: s for n, s in said.items() if n not in like} | {glob: settings}
    return {templated(n, named): _rewritten(s, [], is_filled=True) for n, s in said.items()}


def _loose(source: Path, folder: Path) -> str:
    """An input such as `.` lands without its name, which only `.` and `..` can say."""
    path = _relative(source, folder)
    if PurePosixPath(path).name not in ("", ".."):
        raise Unsavable(f"it worked on all of {source}. Save the goal in that folder, or below it.")
    return path


def _relative(path: Path, folder: Path) -> str:
    """A relative path lets the goal move with its files. One across the disk would not."""
    path = Path(os.path.normpath(path))
    with suppress(ValueError):
        if len(Path(os.path.commonpath([path, folder])).parts) > 1:
            return Path(os.path.relpath(path, folder)).as_posix()
    return path.as_posix()


def _new_name(own: str, is_folder: bool, count: int, taken: dict[str, str]) -> str:
    kind = "folder" if is_folder else "sheet" if is_table(own) else "file"
    stem = "_".join(re.findall(r"[a-z]+", PurePosixPath(own).stem.lower()))
    name = base = stem if count > 1 and stem not in ("", "workspace") else kind
    number = 1
    while name in taken:
        number += 1
        name = f"{base}_{number}"
    return name


def _written(goal: Goal, parameters: list[Parameter]) -> dict[str, Any]:
    """Each key as the goal's file has it, if that still gives what the run had."""
    recorded = goal.model_dump(mode="json", exclude_unset=True)
    data = {
        key: _rewritten(value, parameters if key in _NAMING_FILES else [], is_filled=True)
        for key, value in recorded.items()
        if key not in ("name", "params", "inputs", "recipe")
    }
    if goal.cross_check is not True:  # A default, or one run's flag, is no part of the goal.
        data.pop("cross_check", None)
    with suppress(SetupError, KeyError):
        if goal.source:
            draft = read_template(goal.source)
            if "cross_check" in draft.data:
                data["cross_check"] = goal.cross_check
            beside = GoalTemplate({}, None, goal.folder, draft.origin)
            values = dict.fromkeys(draft.parameters, "") | goal.params
            again = beside.assemble(draft.filled(values, ())).model_dump(mode="json")
            then = goal.model_dump(mode="json")
            for key in data.keys() & draft.data.keys():
                has_parameters = "${{" in str(draft.data[key])
                if key == "mcp" or (then[key] == again[key] and has_parameters):
                    data[key] = draft.data[key]
                elif then[key] == again[key]:
                    data[key] = _rewritten(recorded[key], [], is_filled=True)
            return data
    if is_masked(goal):
        raise Unsavable("the log does not keep its servers' settings, and its goal file is gone.")
    return data


def _rewritten(
    value: Any, parameters: list[Parameter], *, prose: bool = False, is_filled: bool = False
) -> Any:
    """The value with a placeholder for each parameter. One that is not filled may have some."""
    if isinstance(value, list):
        return [_rewritten(item, parameters, prose=prose, is_filled=is_filled) for item in value]
    if isinstance(value, dict):
        if value.keys() == {"min", "max"} and value["min"] == value["max"]:
            return value["min"]
        return {
            key: _rewritten(item, [] if key in _PATTERNS else parameters, is_filled=is_filled)
            for key, item in value.items()
        }
    if not isinstance(value, str):
        return value
    texts, names = ([value], []) if is_filled else split(value)
    parts = [templated(text, parameters, prose=prose) for text in texts]
    return parts[0] + "".join(
        placeholder(n) + part for n, part in zip(names, parts[1:], strict=True)
    )


def _move_paths(goal_file: GoalFile, old: Path) -> None:
    """What was found from the old goal's folder must be found from the new one."""
    data = goal_file.data
    if old == goal_file.folder:
        return

    def moved(names: Any) -> Any:
        if isinstance(names, list):
            return list(map(moved, names))
        return names if names.startswith(("/", "~")) else _relative(old / names, goal_file.folder)

    places = [(data, "tool_files"), *((data.get("sandbox", {}), key) for key in ("read", "path"))]
    places += [(check, "inputs") for check in data.get("checks", ())]
    places += [(c, "python") for c in data.get("checks", ()) if ".py:" in c.get("python", "")]
    for server in data.get("mcp", {}).values():
        if server.get("command"):
            server.setdefault("cwd", ".")
            places.append((server, "cwd"))
            if "/" in server["command"]:
                places.append((server, "command"))
    for owner, key in places:
        if key in owner:
            owner[key] = moved(owner[key])


def named_outputs(run: FinishedRun, calls: list[Made]) -> list[str]:
    """The new files that will come again. A name that nobody wrote came from the data."""
    written = _words_of(run, calls)
    return [p for p in run.changes.created if spaced_words(p) in written and not is_glob(p)]


def _words_of(run: FinishedRun, calls: list[Made]) -> str:
    texts = (str(value) for made in calls for value in made.args.values())
    return spaced_words(" ".join([run.task, *texts]))


def offered_checks(
    run: FinishedRun, calls: list[Made], parameters: list[Parameter], result_files: Path
) -> tuple[list[Check], list[Check]]:
    """Checks that hold for any input of this shape, and those that only the user can vouch for."""
    changes, sure, likely = run.changes, list[Check](), list[Check]()
    written, named = _words_of(run, calls), named_outputs(run, calls)
    checked = {check.subject for check in run.goal.checks}
    for path in named if len(named) <= _FEW else ():
        if path in checked:
            continue
        name, table = templated(path, parameters), _table_facts(result_files, path)
        if table is None:
            sure.append({"file": name})
            continue
        columns, count, full, distinct = table
        lasting = [templated(c, parameters) for c in columns if spaced_words(c) in written]
        check: Check = {"table": name} | ({"columns": lasting} if lasting else {})
        sure.append(check | {"rows": {"min": 0}})  # No overdue invoice is a result too.
        more = {"unique": distinct[:1], "not_null": full}
        if count and any(more.values()):
            likely.append({"table": name} | {key: value for key, value in more.items() if value})
    others = [PurePosixPath(path) for path in changes.created if path not in named]
    globs = {str(path.parent / f"*{path.suffix}") for path in others}
    if len(globs) == 1 and others[0].parent.name and spaced_words(str(others[0].parent)) in written:
        # No letter to write is a result too, where drift in what the steps read would be noticed.
        is_watched = all(m.spec.bulk or any(map(is_table, m.sources)) for m in calls)
        amount = {"count": {"min": 0}} if is_watched else {}
        sure.append({"each": templated(globs.pop(), parameters), **amount})
    if changes.moved and not (changes.deleted or changes.modified):
        folders = [one for one in parameters if one.kind == "folder" and one.value not in checked]
        sure += [{"kept": placeholder(one.name)} for one in folders]
    return sure, likely


def _table_facts(root: Path, path: str) -> tuple[list[str], int, list[str], list[str]] | None:
    """Its columns, its number of rows, the columns with no gap, and those with no repeat."""
    if not is_table(path) or path.lower().endswith(".json"):
        return None
    with suppress(ToolError), Tables(root, [path]) as tables:
        rows = tables.rows(path)
        counts = ", ".join(f"count({quoted(c)}), count(DISTINCT {quoted(c)})" for c in rows.columns)
        [found] = rows.fetch(f"SELECT {counts} FROM shown")
        full, distinct = (
            [c for c, count in zip(rows.columns, found[at::2], strict=True) if count == rows.count]
            for at in (0, 1)
        )
        return rows.columns, rows.count, full, [c for c in distinct if c == rows.columns[0]]
    return None


def _with_globs(run: FinishedRun, sources: list[Path]) -> tuple[list[Path], dict[Path, list[str]]]:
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
