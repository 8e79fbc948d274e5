"""The text of PDF, Word, Excel and PowerPoint files, and the forms that their readers share."""

import csv
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import groupby
from pathlib import PurePosixPath
from typing import BinaryIO, Literal

from runner.errors import ToolError

# The module that reads each kind. It is imported only when such a file is read.
READERS = {
    ".pdf": "documents.pdf",
    **dict.fromkeys((".docx", ".docm"), "documents.word"),
    **dict.fromkeys((".xlsx", ".xlsm"), "tables.workbooks.text"),
    **dict.fromkeys((".pptx", ".pptm"), "documents.slides"),
}
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # also the wrapper of an encrypted new file
Script = Literal["", "^", "_"]  # on the line, raised, lowered

_PLAIN = "0123456789+-−()"
_SMALL = {
    "^": str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁽⁾"),
    "_": str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₍₎"),
}
_CLEAR_WHEN_FLAT = ("", "st", "nd", "rd", "th", "er", "®", "™", "©", "°", "*", "†", "‡")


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


def picture_marks(data: bytes) -> list[int]:
    """A checksum of each picture in a document, of which its text says nothing."""
    if data.startswith(b"%PDF-"):
        images = data.split(b"/Subtype /Image")[1:]
        return sorted(zlib.crc32(image.partition(b"endstream")[0]) for image in images)
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as archive:
        return sorted(one.CRC for one in archive.infolist() if "/media/" in one.filename)
    return []


def csv_line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()


def joined(runs: Iterable[tuple[Script, str]]) -> str:
    """The runs as one text, in which 10⁴ does not become 104."""
    groups = groupby((run for run in runs if run[1]), key=lambda run: run[0])
    return "".join(_scripted(script, "".join(run[1] for run in group)) for script, group in groups)


def _scripted(script: Script, text: str) -> str:
    core = text.strip()
    if not script or core in _CLEAR_WHEN_FLAT:
        return text
    if set(core) <= set(_PLAIN):
        return text.translate(_SMALL[script])
    return text.replace(core, f"{script}({core})")
