"""The shape of a recipe's inputs, and how today's differ from it in a way that matters."""

import re
from collections.abc import Mapping

from runner.errors import ToolError
from runner.formats.tables import Tables, plain
from runner.globs import covers
from runner.goal.placeholders import fill
from runner.goal.recipe import ColumnType, Recipe
from runner.sandbox.workspace import Workspace
from runner.wording import one_line

_ROWS_TYPED = 200_000
_TYPES: dict[str, ColumnType] = {
    "integer": "number",
    "decimal": "number",
    "date": "date",
    "timestamp": "date",
    "text": "text",
    "boolean": "boolean",
}
_BY_POSITION = re.compile(
    r"""iloc\[[^\]]*,|csv\.reader|columns\[|columns *= *\[|\.split\(['"][,;\\]"""
)


def columns_of(workspace: Workspace, path: str, *, typed: bool = True) -> dict[str, ColumnType]:
    """A column that is all blank has the type `any`. Raises `ToolError`."""
    with Tables(workspace.root, [path], settings=workspace.tables) as tables:
        if not typed:
            return dict.fromkeys(tables.text_rows(path).columns, "any")
        extremes = f"SELECT max(COLUMNS(*)) FROM (FROM shaped LIMIT {_ROWS_TYPED})"
        rows = tables.query(extremes, aliases={"shaped": path})
        return {
            name: "any" if value is None else _TYPES.get(kind, "any")
            for name, kind, value in zip(rows.columns, rows.types, rows.head(1)[0], strict=True)
        }


def drift(recipe: Recipe, params: Mapping[str, str], workspace: Workspace) -> str | None:
    """Why the recipe does not fit these parameters and files, if it does not."""
    values = recipe.values(params)
    for name, value in recipe.fixed.items():
        if values[name] != value:
            return f'Its steps work only where {name} is "{value}", and now it is "{values[name]}".'
    code = " ".join(str(value) for step in recipe.steps for value in step.args.values())
    code = " ".join([code, *values.values()])
    for needed in recipe.inputs:
        path = fill(needed.path, ("recipe input",), values)
        try:
            paths = [path] if "*" not in needed.path else _matches(workspace, path)
            if not (paths and workspace.exists(paths[0])):
                return f"There is no {path} among the starting files."
            is_typed = any(kind != "any" for kind in needed.columns.values())
            for each in paths if needed.columns else ():
                found = columns_of(workspace, each, typed=is_typed)
                if difference := _difference(needed.columns, found, code):
                    return f"{each} {difference}"
        except ToolError as error:
            return str(error)
    return None


def spaced_words(text: str) -> str:
    """In this form, one text is in another if its words are, whatever lies between them."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _matches(workspace: Workspace, pattern: str) -> list[str]:
    """Only the last part is a glob. The folder's name may be anything."""
    folder, _, names = pattern.rpartition("/")
    return [
        entry.path
        for entry in (workspace.entries(folder or ".") if workspace.exists(folder or ".") else ())
        if entry.kind == "file"
        and entry.size
        and covers(names, name := entry.path.rpartition("/")[2])
        and not name.startswith(("~$", "."))
    ]


def _difference(
    then: Mapping[str, ColumnType], now: Mapping[str, ColumnType], code: str
) -> str | None:
    """A column matters if the steps name it. If they go by position, every one does."""
    named = [name for name in then if spaced_words(name) in spaced_words(code)]
    found = {plain(name): kind for name, kind in now.items()}
    has = f"Its columns are: {one_line(', '.join(now), 300)}."
    by_position = not named or _BY_POSITION.search(code)
    for name in then if by_position else named:
        kind = found.get(plain(name))
        if kind is None:
            return f'has no column "{name}". {has}'
        if kind != then[name] and "any" not in (kind, then[name]):
            return f'had the type {then[name]} in the column "{name}", and now has {kind}.'
    if named and by_position and list(found)[: len(then)] != list(map(plain, then)):
        return f"has its columns in another order. {has}"
    return None
