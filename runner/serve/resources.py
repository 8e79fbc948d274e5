"""The workspace's files, the step logs and the runs' files, as MCP resources."""

import base64
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from urllib.parse import quote, unquote

from mcp import types

from runner.charset import BinaryData, decode
from runner.errors import ToolError
from runner.sandbox.workspace import Workspace
from runner.serve.offering import Offering
from runner.steplog.folders import run_folders
from runner.steplog.reader import LOG_NAME

LARGEST = 16 * 1024**2
_PAGE = 200
_LOG_TYPE = "application/jsonl"
_URI = re.compile(r"runner://(?:runs/(?P<run>\w[\w.-]{0,200})/)?(?:log|files/(?P<path>.+))")

TEMPLATES = {
    "runner://files/{+path}": "A file in the workspace",
    "runner://runs/{run_id}/log": "A run's step log",
    "runner://runs/{run_id}/files/{+path}": "A file of a run",
}


def log_uri(run_id: str) -> str:
    return f"runner://runs/{run_id}/log"


def file_uri(path: str, run_id: str | None = None) -> str:
    owner = f"runs/{run_id}/" if run_id else ""
    return f"runner://{owner}files/{quote(path, errors='surrogateescape')}"


def listing(offering: Offering, cursor: str | None) -> types.ListResourcesResult:
    if not re.fullmatch(r"[0-9]{0,9}", cursor or ""):
        raise ToolError("The cursor is not one of ours. List again from the start.")
    start = int(cursor or 0)
    found = list(islice(_everything(offering), start, start + _PAGE + 1))
    next_cursor = str(start + _PAGE) if len(found) > _PAGE else None
    return types.ListResourcesResult(resources=found[:_PAGE], next_cursor=next_cursor)


def _everything(offering: Offering) -> Iterator[types.Resource]:
    for entry in offering.workspace.entries(recursive=True):
        if entry.kind == "file":
            name = entry.path.encode(errors="replace").decode()
            yield types.Resource(
                uri=file_uri(entry.path), name=name, size=entry.size, mime_type=_type_of(name)
            )
    for folder in reversed(run_folders(offering.runs_dir)):
        name = f"{folder.name}/{LOG_NAME}"
        yield types.Resource(uri=log_uri(folder.name), name=name, mime_type=_LOG_TYPE)


def read(offering: Offering, uri: str) -> types.TextResourceContents | types.BlobResourceContents:
    """Raises `ToolError`."""
    workspace, path = _locate(offering, uri)
    with workspace.open(path) as file:
        data = file.read(LARGEST + 1)
    if len(data) > LARGEST:
        raise ToolError(f"{uri} is over {LARGEST // 1024**2} MB. Page through it with a tool.")
    kind = _LOG_TYPE if path == LOG_NAME else _type_of(path)
    if kind != "application/pdf":  # A PDF can pass for text.
        with suppress(BinaryData):
            text = decode(data).text
            return types.TextResourceContents(uri=uri, text=text, mime_type=kind or "text/plain")
    return types.BlobResourceContents(uri=uri, blob=base64.b64encode(data).decode(), mime_type=kind)


def _locate(offering: Offering, uri: str) -> tuple[Workspace, str]:
    named = _URI.fullmatch(uri)
    if not named or not (named["run"] or named["path"]):
        raise ToolError(f"There is no such resource. Use one of: {', '.join(TEMPLATES)}.")
    path = unquote(named["path"] or LOG_NAME, errors="surrogateescape")
    if not named["run"]:
        return offering.workspace, path
    folder: Path = offering.runs_dir / named["run"]
    root = folder / "files" if named["path"] else folder
    if not ((folder / LOG_NAME).is_file() and root.is_dir()):
        raise ToolError(f'There is no such resource for a run called "{folder.name}".')
    return Workspace(root), path


def _type_of(path: str) -> str | None:
    return mimetypes.guess_type(path)[0]
