"""Change a copy of a run's starting files, to see what in its result follows them."""

import json
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from runner.charset import BinaryData, decode
from runner.formats import is_document

Alteration = Callable[[Path], bool]
"""Changes the files in a folder, and says whether it changed any."""
Cut = Callable[[list[Any]], list[Any]]

_FIRST_DIGIT = re.compile(r"(?<![\w./:-])[1-9](?=\d*(?:[.,]\d+)?(?![\w/:-]|\.\d))")
_CELL_DIGIT = re.compile(r'(<c (?![^>]*t="s")[^>]*><v>)([1-9])')
_ROW = re.compile(r"(?s)(<row\b[^>]*[^/]>.*?</row>)")
_LONG = 12


def gentle() -> Iterator[Alteration]:
    """Whatever depends on some row or file changes when one half, or else the other, is gone."""
    halves: list[Cut] = [lambda items: items[: (len(items) + 1) // 2], _second_half]
    for half in halves:
        yield partial(_drop_files, half)
        yield partial(_rewrite, partial(_cut, half))
    yield partial(_rewrite, _other_numbers)
    yield partial(_rewrite, partial(_cut, lambda items: items[:2]))
    yield partial(_rewrite, _other_case)


def empty_documents(folder: Path) -> bool:
    """For files that cannot be altered gently, such as a PDF or a picture."""
    opaque = [path for path in _files(folder) if _text_of(path) is None and not _is_workbook(path)]
    for path in opaque:
        _replace(path, b"")
    return bool(opaque)


def reversed_rows(folder: Path) -> bool:
    return _rewrite(
        partial(_cut, lambda items: _top(items) + items[len(_top(items)) :][::-1]), folder
    )


def _top(items: list[Any]) -> list[Any]:
    """The first few stay, as the header may lie under a title."""
    return items[: 5 if len(items) > _LONG else 1]


def _second_half(items: list[Any]) -> list[Any]:
    return _top(items) + items[len(items) // 2 + 1 :]


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def _drop_files(half: Cut, folder: Path) -> bool:
    """A few files at the top are named inputs, without which a program only fails."""
    files = _files(folder)
    loose = [path for path in files if path.parent == folder]
    files = files if len(loose) > 3 else [path for path in files if path not in loose]
    first = files[: (len(files) + 1) // 2]
    dropped = first if half is _second_half else files[len(first) :]
    for path in dropped if len(files) > 1 else ():
        path.unlink()
    return len(files) > 1


def _rewrite(change: Callable[[str, str], str], folder: Path) -> bool:
    changed = False
    for path in _files(folder):
        if _is_workbook(path):
            with zipfile.ZipFile(path) as book:
                parts = {name: book.read(name) for name in book.namelist()}
            sheets = {
                n: parts[n].decode() for n in parts if re.fullmatch(r"xl/worksheets/\w+\.xml", n)
            }
            new = {name: change(text, "sheet") for name, text in sheets.items()}
            path.unlink()
            with zipfile.ZipFile(path, "w") as book:
                for name, data in (parts | new).items():
                    book.writestr(name, data)
            changed |= new != sheets
        elif (text := _text_of(path)) is not None and (other := change(text, path.suffix)) != text:
            _replace(path, other.encode(decode(path.read_bytes()).encoding, "replace"))
            changed = True
    return changed


def _cut(cut: Cut, text: str, kind: str) -> str:
    if kind == "sheet":
        parts = _ROW.split(text)
        return parts[0] + "".join(cut(parts[1::2])) + parts[-1] if parts[1:] else text
    if kind == ".json":
        with suppress(ValueError, RecursionError):
            return json.dumps(_cut_lists(cut, json.loads(text)), ensure_ascii=False)
    return "".join(cut((text if text.endswith("\n") else f"{text}\n").splitlines(keepends=True)))


def _cut_lists(cut: Cut, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cut_lists(cut, item) for key, item in value.items()}
    return cut(value) if isinstance(value, list) else value


def _other_numbers(text: str, kind: str) -> str:
    if kind == "sheet":
        return _CELL_DIGIT.sub(lambda cell: cell[1] + str(int(cell[2]) % 9 + 1), text)
    return _FIRST_DIGIT.sub(lambda digit: str(int(digit[0]) % 9 + 1), text)


def _other_case(text: str, kind: str) -> str:
    head, end, rest = text.partition("\n")
    return text if kind == "sheet" else head + end + rest.swapcase() if rest else text.swapcase()


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(path)


def _text_of(path: Path) -> str | None:
    with suppress(BinaryData):
        return None if is_document(path) else decode(path.read_bytes()).text
    return None


def _replace(path: Path, data: bytes) -> None:
    """The file keeps its time, and need not be writable."""
    before = path.stat()
    path.unlink()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
