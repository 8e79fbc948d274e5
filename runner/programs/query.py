"""Run one SQL statement over the workspace's tables."""

import gc
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from runner.errors import ToolError
from runner.formats.tables import Rows, Tables, as_text
from runner.formats.tables.database import share_of
from runner.formats.tables.notes import Doubted
from runner.formats.tables.results import NoColumn


def main(request: dict[str, Any], channel: Any) -> dict[str, Any]:
    """Exits with status 1 if the statement fails, so that half a file is never kept."""
    gc.set_threshold(100_000)  # The sample of a large file is many small lists, and no garbage.
    try:
        with Tables(
            Path.cwd(),
            request["files"],
            settings=request.get("tables", {}),
            memory_mb=share_of(channel.memory_mb),
            hidden=channel.ask if request.get("asks") else None,
        ) as tables:
            return _edit(tables, request) if request.get("edits") else _query(tables, request)
    except Doubted as error:
        channel.send("reply", {"doubts": list(map(asdict, error.notes))})
        sys.exit(1)
    except ToolError as error:
        if isinstance(error, NoColumn) and not error.has_near:
            channel.send("reply", {"missing_column": error.name})
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"The result cannot be saved: {error.strerror}. Use another name.")
    finally:
        gc.freeze()  # Else the exit would search all the libraries for garbage.


def _edit(tables: Tables, request: dict[str, Any]) -> dict[str, Any]:
    rows, changed = tables.edit(request["sql"], request["parameters"], request["aliases"])
    return _about(rows) | {"changed": changed}


def _query(tables: Tables, request: dict[str, Any]) -> dict[str, Any]:
    rows = tables.query(
        request["sql"],
        request["parameters"],
        request["aliases"],
        target=request["save_as"],
        loose=request.get("loose", False),
    )
    if target := rows.target:
        if not request["writes"]:
            raise ToolError("To save the rows, name the file with save_as.")
        if Path.cwd() not in Path(target).resolve().parents:
            raise ToolError(f"{target} is outside the workspace. Use a relative path.")
        tables.save(rows, target)
    shown = [[as_text(cell)[:500] for cell in row] for row in rows.head(request["shown"])]
    return _about(rows) | {"columns": rows.columns, "rows": shown}


def _about(rows: Rows) -> dict[str, Any]:
    notes = list(map(asdict, rows.notes))
    return {"count": rows.count, "notes": notes, "sources": rows.sources, "target": rows.target}
