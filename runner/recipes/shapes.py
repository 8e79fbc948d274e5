"""The shape of a run's inputs, for its recipe, and checks drawn from the shape of its result."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from runner.engine.drift import columns_of, spaced_words
from runner.errors import ToolError
from runner.formats.tables import Tables, is_table
from runner.formats.tables.names import quoted
from runner.globs import is_glob
from runner.goal.writing import placeholder
from runner.recipes.binding import Parameter, templated
from runner.recipes.solution import Made, Solution
from runner.sandbox.workspace import Workspace

Check = dict[str, Any]
_FEW = 5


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
