"""A DuckDB connection that reaches the given files and nothing else."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.formats.tables.names import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEMORY_MB = 512


def share_of(limit_mb: int) -> int:
    """The memory for DuckDB in a program with this limit. It spills what does not fit."""
    return max(limit_mb // 4, limit_mb - 1536)


def connect(
    scratch: Path, files: Iterable[Path] = (), memory_mb: int = MEMORY_MB
) -> DuckDBPyConnection:
    """`scratch` is a private folder, for copies and for what does not fit in memory."""
    import duckdb

    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "allow_community_extensions": False,
        "allow_persistent_secrets": False,
        "memory_limit": f"{memory_mb}MiB",
        "temp_directory": str(scratch / f"spill-{os.urandom(4).hex()}"),
        "threads": max(1, min(os.cpu_count() or 1, memory_mb // 64)),  # Each has its own buffers.
    }
    database = duckdb.connect(config=config)
    database.execute(
        f"""
        SET python_enable_replacements = false;
        SET enable_progress_bar = false;
        SET errors_as_json = true;
        SET ieee_floating_point_ops = false;
        SET error_on_division_by_zero = false;
        SET allowed_directories = [{literal(str(scratch))}];
        SET allowed_paths = [{", ".join(literal(str(file)) for file in files)}];
        SET enable_external_access = false;
        SET lock_configuration = true;
        """
    )
    return database


def cause(error: Exception) -> str:
    """DuckDB's message, without the copy of the query that it would add."""
    import json

    text = str(error)
    try:
        return str(json.loads(text[text.index("{") :])["exception_message"])
    except (ValueError, KeyError):
        return text
