"""The goal file of a saved run: its inputs become parameters, and its paths lead from its place."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from runner.engine.schema_drift import columns_of, spaced_words
from runner.errors import SetupError, ToolError
from runner.formats.tables import Tables, is_table
from runner.formats.tables.names import quoted
from runner.globs import is_glob
from runner.goal.diagnostics import Origin
from runner.goal.loader import read_template
from runner.goal.model import Goal, Provenance, assemble
from runner.goal.placeholders import split
from runner.goal.record import is_masked
from runner.goal.source import STDIN, Draft
from runner.goal.writing import literal, placeholder
from runner.recipes.parameters import Parameter, pieces, templated
from runner.recipes.solution import Made, Refusal, Solution
from runner.sandbox.inputs import landing_name
from runner.sandbox.workspace import Workspace

_WORDS = ("goal", "constraints", "persona", "prompt")
_NAMING_FILES = (*_WORDS, "checks", "read_only", "outputs")
_PATTERNS = ("matches", "schema", "python", "inputs", "files")

Check = dict[str, Any]
_FEW = 5


@dataclass
class Template:
    data: dict[str, Any]
    folder: Path
    parameters: list[Parameter]
    """Those that the steps must follow."""
    values: dict[str, str]
    notes: list[str] = field(default_factory=list)

    def goal(self, values: dict[str, str] | None = None, **keys: Any) -> Goal:
        """The goal with some keys replaced, or left out by None. It touches no file."""
        data = {key: value for key, value in (self.data | keys).items() if value is not None}
        origin = Origin("the saved goal")
        filled = Draft(data, None, self.folder, origin).filled(self.values | (values or {}), ())
        return assemble(filled, Provenance(None, self.folder, origin))


def template_of(solution: Solution, folder: Path) -> Template:
    """`folder` is where the goal file is to be."""
    goal, tree = solution.goal, solution.store.tree(solution.start)
    values, defaults = dict(goal.params), dict[str, str | None](goal.params)
    inputs, named = list[str](), list[Parameter]()
    piped = goal.name == "do" and goal.source is None and STDIN in goal.files
    sources = [goal.folder / os.path.expanduser(entry) for entry in goal.inputs]  # noqa: PTH111
    for source in [*sources, *[folder / STDIN] * piped]:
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
        name = name or _new_name(own, is_folder, len(sources) + piped, values)
        named.append(Parameter(name, own, "folder" if is_folder else "file"))
        values[name], defaults[name] = own, None if piped and own == STDIN else own
        inputs.append(place + placeholder(name))
    others = [
        Parameter(n, v, "value") for n, v in values.items() if n not in {p.name for p in named}
    ]
    data = _written(goal, others)
    for key in data.keys() & set(_NAMING_FILES):
        data[key] = _rewritten(data[key], named, prose=key in _WORDS)
    if piped:
        del data["files"]
    first = {key: data[key] for key in _WORDS if key in data}
    data = first | {"params": defaults, "inputs": inputs} | data
    template = Template({key: value for key, value in data.items() if value}, folder, named, values)
    mentioned = split(str([first, inputs]))[1]
    template.parameters += [one for one in others if one.name in mentioned]
    _move_paths(template, goal.folder)
    if solution.state.started.workspace:
        template.notes.append("The run worked in a folder of yours, so give --workspace again.")
    return template


def _loose(source: Path, folder: Path) -> str:
    """An input such as `.` lands without its name, which only `.` and `..` can say."""
    path = _relative(source, folder)
    if PurePosixPath(path).name not in ("", ".."):
        raise Refusal(f"it worked on all of {source}. Save the goal in that folder, or below it.")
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
    with suppress(SetupError, KeyError):
        if goal.source:
            draft = read_template(goal.source)
            origin = Provenance(None, goal.folder, draft.origin)
            values = dict.fromkeys(draft.parameters, "") | goal.params
            again = assemble(draft.filled(values, ()), origin).model_dump(mode="json")
            then = goal.model_dump(mode="json")
            for key in data.keys() & draft.data.keys():
                has_parameters = "${{" in str(draft.data[key])
                if key == "mcp" or (then[key] == again[key] and has_parameters):
                    data[key] = draft.data[key]
                elif then[key] == again[key]:
                    data[key] = _rewritten(recorded[key], [], is_filled=True)
            return data
    if is_masked(goal):
        raise Refusal("the log does not keep its servers' settings, and its goal file is gone.")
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


def _move_paths(template: Template, old: Path) -> None:
    """What was found from the old goal's folder must be found from the new one."""
    data = template.data
    if old == template.folder:
        return

    def moved(names: Any) -> Any:
        if isinstance(names, list):
            return list(map(moved, names))
        return names if names.startswith(("/", "~")) else _relative(old / names, template.folder)

    places = [(data, "tool_files"), *((data.get("sandbox", {}), key) for key in ("read", "path"))]
    places += [(check, "inputs") for check in data.get("checks", ())]
    places += [(c, "python") for c in data.get("checks", ()) if ".py:" in c.get("python", "")]
    for server in data.get("mcp", {}).values():
        if server.get("command"):
            server.setdefault("cwd", ".")
            places += [(server, "cwd"), *[(server, "command")] * ("/" in server["command"])]
    for owner, key in places:
        if key in owner:
            owner[key] = moved(owner[key])


def input_shapes(
    calls: list[Made], parameters: list[Parameter], starting_files: Path
) -> list[dict[str, Any]]:
    """Each input that is a parameter, and the columns of the tables that the calls read."""
    files = Workspace(starting_files)
    found: dict[str, dict[str, Any]] = {
        placeholder(p.name): {} for p in parameters if p.kind != "value"
    }
    read = {path for made in calls for path in made.details.get("sources", ())}
    code = spaced_words(" ".join(made.code for made in calls))
    groups = defaultdict[str, list[str]](list)
    for path in sorted(
        path for path in read if is_table(path) and (starting_files / path).is_file()
    ):
        where = PurePosixPath(path)
        spelling = spaced_words(where.name if "/" in path else where.stem)
        is_named = path in [one.value for one in parameters] or spelling in code
        groups[path if is_named else str(where.parent / f"*{where.suffix}")].append(path)
    for name, paths in groups.items():
        with suppress(ToolError):
            if paths == [name]:
                found[templated(name, parameters)] = {"columns": columns_of(files, name)}
            elif name.count("/") < 2:  # A deeper folder, such as a month's, may not come again.
                each = [
                    str(p.relative_to(starting_files)) for p in sorted(starting_files.glob(name))
                ]
                first, *others = (columns_of(files, p, typed=False) for p in each or paths)
                shared = {c: kind for c, kind in first.items() if c and all(c in o for o in others)}
                found |= {templated(name, parameters): {"columns": shared}} if shared else {}
    return [{"path": path} | shape for path, shape in found.items()]


def offered_checks(
    solution: Solution, calls: list[Made], parameters: list[Parameter], result_files: Path
) -> tuple[list[Check], list[Check]]:
    """Checks that hold for any input of this shape, and those that only the user can vouch for."""
    changes, sure, likely = solution.changes, list[Check](), list[Check]()
    written = spaced_words(" ".join([solution.task, *(str(made.args) for made in calls)]))
    checked = {check.subject for check in solution.goal.checks}
    # A name that nobody wrote came from the data, and may not come again.
    named = [p for p in changes.created if spaced_words(p) in written and not is_glob(p)]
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
        sure.append(check | ({} if count else {"rows": {"min": 0}}))
        more = {"unique": distinct[:1], "not_null": full}
        if count and any(more.values()):
            likely.append({"table": name} | {key: value for key, value in more.items() if value})
    others = [PurePosixPath(path) for path in changes.created if path not in named]
    globs = {str(path.parent / f"*{path.suffix}") for path in others}
    if len(globs) == 1 and others[0].parent.name and spaced_words(str(others[0].parent)) in written:
        sure.append({"each": templated(globs.pop(), parameters)})
    if changes.moved and not (changes.deleted or changes.modified):
        folders = [one for one in parameters if one.kind == "folder" and one.value not in checked]
        sure += [{"kept": placeholder(one.name)} for one in folders]
    return sure, likely


def _table_facts(root: Path, path: str) -> tuple[list[str], int, list[str], list[str]] | None:
    """Its columns, its number of rows, the columns with no gap, and those with no repeat."""
    if not is_table(path) or path.lower().endswith(".json"):
        return None
    with suppress(ToolError), Tables(root, [path]) as tables:
        rows = tables.query("FROM made", aliases={"made": path})
        counts = ", ".join(f"count({quoted(c)}), count(DISTINCT {quoted(c)})" for c in rows.columns)
        [found] = tables.query(f"SELECT {counts} FROM made", aliases={"made": path}).head(1)
        full, distinct = (
            [c for c, count in zip(rows.columns, found[at::2], strict=True) if count == rows.count]
            for at in (0, 1)
        )
        return rows.columns, rows.count, full, [c for c in distinct if c == rows.columns[0]]
    return None
