"""SQL over the workspace's sheets."""

import re
from contextlib import suppress
from typing import Any

from runner import Context, ToolError, Workspace, tool
from runner.files.confined import Entry
from runner.files.globs import covers, is_glob
from runner.files.ignoring import visible_entries
from runner.formats.effects import left_out
from runner.formats.tables.notes import Doubted, notes_from, remarks
from runner.programs import QUERY_IMPORTS
from runner.toolbox.tool import Output
from runner.wording import counted, csv_lines

SHOWN_ROWS = 20


def _may_write(args: dict[str, Any]) -> bool:
    if args.get("save_as"):
        return True
    from runner.formats.tables.sql import Query

    with suppress(ToolError):
        return bool(Query(args["sql"]).target)
    return False


@tool(timeout=None, scope="sandbox", language="sql", writes_if=_may_write)
async def query_tables(
    sql: str, workspace: Workspace, context: Context, save_as: str | None = None
) -> Any:
    """One SELECT (DuckDB) on the tables. Give save_as to write its rows to a file."""
    from runner.formats.tables.saving import file_and_sheet

    request: dict[str, Any] = {"sql": sql, "save_as": save_as, "shown": SHOWN_ROWS}
    request["loose"] = not context.exact
    output = await _run(workspace, context, request | {"writes": _may_write(request)})
    if not output.ok:
        return output
    found = output.structured
    if found["target"] and not workspace.exists(file_and_sheet(found["target"])[0]):
        raise ToolError(f"{found['target']} cannot be written. Use another name.")
    saved = f"Saved {found['target']}."
    lines = [saved] if found["target"] else _rows(found, context.page_chars // 4)
    return Output("\n".join([*lines, output.text]).strip(), structured=found)


@tool(
    timeout=None,
    scope="sandbox",
    language="sql",
    opens_with=("update", "insert", "delete", "alter"),
    approved_as=("write_file", "edit_file"),
)
async def edit_table(sql: str, workspace: Workspace, context: Context) -> Any:
    """One UPDATE, INSERT, DELETE or ALTER TABLE on a CSV file or sheet, in place."""
    output = await _run(workspace, context, {"sql": sql, "edits": True, "writes": True})
    if not output.ok:
        return output
    found = output.structured
    said = f"Changed {counted(found['changed'], 'row')} of {found['target']}."
    if not found["count"]:
        said += " No row matched."
    return Output(f"{said}\n{output.text}".strip(), structured=found)


async def _run(workspace: Workspace, context: Context, request: dict[str, Any]) -> Output:
    """The program's reply, with what the model is told beside it."""
    from runner.sandbox.programs import run_program

    async def hidden(name: Any) -> list[str]:
        return files_under(workspace, str(name))

    request |= {
        "files": [entry.path for entry in visible_entries(workspace) if entry.kind == "file"],
        "asks": True,
        "tables": workspace.tables,
        "parameters": dict(context.parameters),
        "aliases": dict(context.aliases),
    }
    module, *imports = QUERY_IMPORTS
    result = await run_program(
        workspace,
        module,
        request,
        answer=hidden,
        imports=imports,
        writes=request["writes"],
        unconfined_ok=True,
    )
    found, printed = result.reply or {}, result.output.strip()
    if result.exit_code and (doubts := notes_from(found.get("doubts"))):
        raise Doubted(doubts)
    if result.exit_code and "missing_column" in found:
        return Output(f"{printed} If the data is not there, call give_up.", found, ok=False)
    if result.exit_code:
        raise ToolError(printed)
    lines = [*remarks(notes_from(found["notes"])), *left_out(workspace, found["sources"]), printed]
    return Output("\n".join(filter(None, lines)), structured=found)


def files_under(workspace: Workspace, name: str) -> list[str]:
    """The files under a path or glob, with those that .gitignore hides and those behind links."""
    name = name.removeprefix("./")
    name = name if workspace.exists(name) else name.partition("#")[0]
    folder = re.split(r"[*?[]", name)[0].rpartition("/")[0] if is_glob(name) else name
    entries: list[Entry] = []
    with suppress(ToolError):
        if name in (".", "files") and not workspace.exists("files"):  # But not all of node_modules.
            name = "."
            entries += list(visible_entries(workspace, on_ignored=entries.append))
        else:
            entries += workspace.entries(folder or ".", recursive="/" in name or name == folder)
    files = [entry.path for entry in entries if entry.kind == "file" and covers(name, entry.path)]
    for link in (e.path for e in entries if e.kind == "link" and "/." not in f"/{e.path}"):
        real = workspace.stat(link)
        if real and real.kind == "file":
            if covers(name, link) and real.path not in files:  # One file must not count twice.
                files.append(link)
        elif covers(name, link) or "**" in name:
            raise ToolError(
                f"{link} is a link to a folder, or to nothing in the workspace, so its rows would "
                "be left out. Name the files themselves."
            )
    is_one_file = (
        len(entries) == 1 and entries[0].kind == "file" and workspace.stat(name) == entries[0]
    )
    return [name] if is_one_file else files


def _rows(found: dict[str, Any], room: int) -> list[str]:
    header, *rows = csv_lines([found["columns"], *found["rows"]])
    if found["count"] > SHOWN_ROWS:  # They are a sample anyway.
        del rows[5:]
    while len(rows) > 1 and sum(map(len, rows)) > room:
        rows.pop()
    more = f", the first {len(rows)} shown" if len(rows) < found["count"] else ""
    return [header, *rows, f"({counted(found['count'], 'row')}{more}; not saved)"]
