"""SQL over the workspace's sheets."""

import re
from typing import Any

from runner import Context, ToolError, Workspace, tool
from runner.formats.effects import left_out
from runner.formats.tables.notes import Doubted, notes_from, remarks
from runner.globs import covers, is_glob
from runner.sandbox.ignoring import visible_entries
from runner.wording import counted, csv_lines

SHOWN_ROWS = 20


def _may_write(args: dict[str, Any]) -> bool:
    return bool(
        args.get("save_as") or re.search(r"(?i)\b(into|copy|create|to|save|save_as)\b", args["sql"])
    )


@tool(timeout=None, scope="sandbox", language="sql", writes_if=_may_write)
async def query_tables(
    sql: str, workspace: Workspace, context: Context, save_as: str | None = None
) -> Any:
    """One SELECT (DuckDB) on the tables. Give save_as to write its rows to a file."""
    from runner.sandbox.programs import run_program
    from runner.toolbox.tool import Output

    files = [entry.path for entry in visible_entries(workspace) if entry.kind == "file"]
    # What .gitignore hides can still be named, as data files often are.
    files += [
        path
        for name in re.findall(r"[\"']([^\"'\n]{1,300})[\"']", sql)
        for path in _named(workspace, name)
    ]
    request: dict[str, Any] = {
        "sql": sql,
        "save_as": save_as,
        "files": list(dict.fromkeys(files)),
        "shown": SHOWN_ROWS,
        "tables": workspace.tables,
        "parameters": dict(context.parameters),
        "aliases": dict(context.aliases),
    }
    writes = request["writes"] = _may_write(request)
    result = await run_program(
        workspace, "runner.programs.query", request, writes=writes, unconfined_ok=True
    )
    if result.exit_code and (doubts := notes_from((result.reply or {}).get("doubts"))):
        raise Doubted(doubts)
    if result.exit_code:
        problem = result.output.strip()
        is_missing = problem.startswith("No column") and not problem.endswith("?")
        raise ToolError(problem + " If the data is not there, call give_up." * is_missing)
    found = result.reply
    if found["target"] and not workspace.exists(found["target"]):
        raise ToolError(f"{found['target']} cannot be written. Use another name.")
    notes = remarks(notes_from(found["notes"]))
    lines = [*notes, *left_out(workspace, found["sources"]), result.output.strip()]
    saved = f"Saved {found['target']}."
    lines[:0] = [saved] if found["target"] else _rows(found, context.page_chars // 4)
    return Output("\n".join(filter(None, lines)), structured=found)


def _named(workspace: Workspace, name: str) -> list[str]:
    """The files that a quoted path or glob stands for."""
    folder = re.split(r"[*?[]", name)[0].rpartition("/")[0] if is_glob(name) else name
    if "." not in name:  # It is a column or a value, as most are.
        return []
    try:
        entries = workspace.entries(folder or ".", recursive=is_glob(name) and "/" in name)
        return [e.path for e in entries if e.kind == "file" and covers(name, e.path)]
    except ToolError:
        return []


def _rows(found: dict[str, Any], room: int) -> list[str]:
    header, *rows = csv_lines([found["columns"], *found["rows"]])
    if found["count"] > SHOWN_ROWS:  # They are a sample anyway.
        del rows[5:]
    while len(rows) > 1 and sum(map(len, rows)) > room:
        rows.pop()
    more = f", the first {len(rows)} shown" if len(rows) < found["count"] else ""
    return [header, *rows, f"({counted(found['count'], 'row')}{more}; not saved)"]
