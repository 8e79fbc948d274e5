"""Turn what a server sends into text for the model, and into files for what is not text."""

import base64
import hashlib
import json
import mimetypes
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from mcp import types

from runner.errors import ToolError
from runner.sandbox.workspace import Workspace
from runner.toolbox.mcp.entry import Entry
from runner.toolbox.tool import Output

FOLDER = "mcp"
MOST_STRUCTURED_CHARS = 20_000


def output_of(result: types.CallToolResult, tool: str, entry: Entry, files: Workspace) -> Output:
    # Secrets go before anything is cut, so that no half of one is left.
    text = entry.public(text_of(result.content, tool, files))
    structured = entry.public(result.structured_content)
    if structured is not None:
        written = json.dumps(structured, ensure_ascii=False)
        if not any(isinstance(b, types.TextContent) and b.text.strip() for b in result.content):
            text = f"{written}\n{text}".strip()
        if len(written) > MOST_STRUCTURED_CHARS:
            note = _save(written.encode(errors="replace"), "application/json", tool, files)
            structured = {"too_large": note}
    fallback = "The tool failed, and gave no reason." if result.is_error else "Done."
    return Output(text or fallback, structured, ok=not result.is_error)


def text_of(blocks: Iterable[Any], label: str, files: Workspace) -> str:
    return "\n".join(_text(block, label, files) for block in blocks)


def _text(block: Any, label: str, files: Workspace) -> str:
    match block:
        case types.TextContent() | types.TextResourceContents():
            return block.text
        case types.EmbeddedResource():
            return f"[{block.resource.uri}]\n{_text(block.resource, label, files)}"
        case types.ResourceLink():
            return f"[resource {block.uri}: {block.description or block.name}]"
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type, label, files)
        case types.BlobResourceContents():
            return _binary(block.blob, block.mime_type, block.uri, files)
    return f"[{type(block).__name__}, which cannot be shown]"


def _binary(encoded: str, mime_type: str | None, label: str, files: Workspace) -> str:
    kind = (mime_type or "application/octet-stream").partition(";")[0].strip().lower()
    try:
        data = base64.b64decode(encoded.rpartition("base64,")[2] + "==", altchars=b"-_")
    except ValueError:
        return f"[{kind} that is not valid base64]"
    note = _save(data, kind, label, files)
    return f"{note}\n{data.decode(errors='replace')}" if kind.startswith("text/") else note


def _save(data: bytes, kind: str, label: str, files: Workspace) -> str:
    """Named by its content, so that it never replaces another file."""
    name = PurePosixPath(re.sub(r"[^\w./-]+", "_", label, flags=re.ASCII))
    suffix = mimetypes.guess_extension(kind) or name.suffix[:10] or ".bin"
    stem = name.stem.strip(".")[:40] or "data"
    path = f"{FOLDER}/{stem}-{hashlib.sha256(data).hexdigest()[:8]}{suffix}"
    try:
        files.write_bytes(path, data)
    except ToolError as error:
        return f"[{kind}, {len(data):,} bytes, not saved: {error}]"
    return f"[{kind}, {len(data):,} bytes, saved as {path}]"
