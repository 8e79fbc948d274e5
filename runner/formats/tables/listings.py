"""A folder as a table, with a row for each file."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from pathlib import Path, PurePosixPath

from runner.errors import ToolError
from runner.formats import is_document
from runner.formats.file_fields import date_in, labelled_values, shared_labels
from runner.formats.tables.records import Record
from runner.formats.tables.text import TextRows
from runner.formats.textfile import text_blocks

_NAMES = ("path", "folder", "name", "stem", "extension")
SAMPLED_FILES = 12
_SAMPLED_TEXT = 10_000
_LONGEST_TEXT = 5_000_000


def listing(
    files: Mapping[str, Path], is_wanted: Callable[[str], bool], *, glimpse: bool = False
) -> TextRows:
    """`files` has each path's real file. A column that needs reading is empty unless wanted.

    A `glimpse` has only the files whose start is read to find the labels.
    """
    paths = [path for path in files if "/." not in f"/{path}"]
    some = paths[:: len(paths) // SAMPLED_FILES + 1]
    sample = {path: _text(files[path], path, [], _SAMPLED_TEXT) for path in some}
    dates = {path: date_in(PurePosixPath(path).name) for path in paths}
    own = [*_NAMES, "size", "modified", "checksum", "text"]
    labels = [
        label for label in shared_labels(list(filter(None, sample.values()))) if label not in own
    ]
    dated = ["date_in_name" if "date" in labels else "date"] * any(dates.values())
    reads_text = any(map(is_wanted, ["text", *labels]))
    table = TextRows([*own, *dated, *labels], iter(()), verbatim={*_NAMES, "checksum", "text"})

    def rows() -> Iterator[Record]:
        for number, name in enumerate(some if glimpse else paths, 1):
            path, real, text = PurePosixPath(name), files[name], sample.get(name, "")
            if not glimpse:
                text = _text(real, name, table.notes, _LONGEST_TEXT) if reads_text else ""
            info = real.stat()
            values = {label: set(found) for label, found in labelled_values(text).items()}
            if doubled := [label for label in labels if len(values.get(label, ())) > 1]:
                table.notes.append(f"{name} has several values for {doubled[0]}, so it is NULL")
            cells = [name, str(path.parent), path.name, path.stem, path.suffix[1:].lower()]
            cells += [str(info.st_size), f"{datetime.fromtimestamp(info.st_mtime):%Y-%m-%d %X}"]
            cells += [_checksum(real) if is_wanted("checksum") else "", text]
            cells += [str(dates[name] or "")] * len(dated)
            cells += [
                v.pop() if len(v := values.get(label, set())) == 1 else "" for label in labels
            ]
            yield Record(number, cells)

    table.rows = rows()
    return table


def _text(real: Path, name: str, notes: list[str], longest: int) -> str:
    """A picture has no text, and needs no note. A document that cannot be read does."""
    text = ""
    try:
        with real.open("rb") as file:
            for block in text_blocks(file, name):
                if len(text := text + block) > longest:
                    notes.append(f"Only the start of {name} is in its text")
                    break
    except ToolError as error:
        notes += [str(error)] * is_document(name)
    return text


def _checksum(real: Path) -> str:
    with real.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
