"""Run one SQL query over the workspace's tables."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from runner.errors import ToolError
from runner.formats.tables import Tables, as_text
from runner.formats.tables.notes import Doubted


def main(request: dict[str, Any], channel: Any) -> dict[str, Any]:
    """Exits with status 1 if the query fails, so that half a file is never kept."""
    try:
        return _query(request)
    except Doubted as error:
        channel.send("reply", {"doubts": list(map(asdict, error.notes))})
        sys.exit(1)
    except ToolError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"The result cannot be saved: {error.strerror}. Use another name.")


def _query(request: dict[str, Any]) -> dict[str, Any]:
    root = Path.cwd()
    with Tables(root, request["files"], settings=request["tables"]) as tables:
        rows = tables.query(
            request["sql"], parameters=request["parameters"], aliases=request["aliases"]
        )
        if target := request["save_as"] or rows.target:
            if not request["writes"]:
                raise ToolError("To save the rows, name the file with save_as.")
            path = (root / target).resolve()
            if root not in path.parents:
                raise ToolError(f"{target} is outside the workspace. Use a relative path.")
            path.parent.mkdir(parents=True, exist_ok=True)
            rows.write(path, target)
        return {
            "columns": list(rows.columns),
            "count": rows.count,
            "rows": [[as_text(cell)[:500] for cell in row] for row in rows.head(request["shown"])],
            "notes": list(map(asdict, rows.notes)),
            "sources": list(rows.sources),
            "target": target,
        }
