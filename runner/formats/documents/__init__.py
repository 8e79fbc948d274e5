"""The text of PDF, Word, Excel and PowerPoint files."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import PurePosixPath
from typing import BinaryIO

from runner.errors import ToolError

# The module that reads each kind. It is imported only when such a file is read.
READERS = {
    ".pdf": "documents.pdf",
    **dict.fromkeys((".docx", ".docm"), "documents.word"),
    **dict.fromkeys((".xlsx", ".xlsm"), "tables.workbooks.text"),
    **dict.fromkeys((".pptx", ".pptm"), "documents.slides"),
}
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # also the wrapper of an encrypted new file


def document_text(file: BinaryIO, path: str) -> Iterator[str] | None:
    """The document's text, read lazily in whole lines; None when the file is no document."""
    head = file.read(1024)
    file.seek(0)
    suffix = PurePosixPath(path).suffix.lower()
    if head.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in head):
        return _explained(READERS[".pdf"], file, path)
    reader = READERS.get(suffix) if suffix != ".pdf" else None
    if head.startswith(_OLD_OFFICE) and (reader or suffix in (".xls", ".doc", ".ppt")):
        raise ToolError(
            f"{path} is password-protected or in the old Office format. "
            "It can be read once it is saved as xlsx, docx or pptx without a password."
        )
    return _explained(reader, file, path) if reader and head.startswith(b"PK") else None


def _explained(reader: str, file: BinaryIO, path: str) -> Iterator[str]:
    try:
        yield from import_module(f"runner.formats.{reader}").read(file, path)
    except ToolError:
        raise
    except ImportError:
        raise ToolError(
            f"Reading {path} needs the documents extra: pip install 'goal-runner[documents]'"
        ) from None
    except Exception as error:  # the parsers raise nearly anything on a damaged file
        raise ToolError(f"{path} is damaged and cannot be read. Go on without it.") from error
