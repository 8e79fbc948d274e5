"""The pictures that a run made, in a form that a self-contained page can hold."""

import base64
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from runner.errors import SetupError
from runner.files.snapshots import SnapshotStore

_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
_HOLDERS = (".docx", ".pptx", ".xlsx")
_MOST = 8
_LARGEST_FILE, _LARGEST_SVG = 30_000_000, 1_000_000
_PIXELS = 1200


class Picture(NamedTuple):
    path: str
    address: str
    """A data URL. In an `img`, even an SVG file can run no script and fetch nothing."""


def pictures_between(store: SnapshotStore, before: str, after: str) -> list[Picture]:
    """The first few, with those inside documents. A picture that was only moved is not new."""
    found: list[Picture] = []
    with suppress(SetupError, OSError):
        for path, data in islice(_new(store, before, after), _MOST):
            if address := _address(path, data):
                found.append(Picture(path, address))
    return found


def _new(store: SnapshotStore, before: str, after: str) -> Iterator[tuple[str, bytes]]:
    old, seen = store.tree(before), set[bytes]()
    known = {node.digest for node in old.values()}
    changes = [] if before == after else store.changes(before, after)
    for path, was, now in sorted(changes, key=lambda one: one.path.lower().endswith(_HOLDERS)):
        if not (now and now.kind == "file" and path.lower().endswith(_PICTURES + _HOLDERS)):
            continue
        if now.digest in known or now.size > _LARGEST_FILE:
            continue
        if was and was.kind == "file" and path.lower().endswith(_HOLDERS):
            seen.update(data for _, data in _held(path, store.read(was.digest)))
        for name, data in _held(path, store.read(now.digest)):
            if data not in seen:
                seen.add(data)
                yield name, data


def _held(path: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    if path.lower().endswith(_PICTURES):
        yield path, data
        return
    # A damaged file can raise nearly anything.
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(data)) as archive:
        media = (one for one in archive.infolist() if "/media/" in one.filename)
        for one in islice(media, 4 * _MOST):
            if one.filename.lower().endswith(_PICTURES) and one.file_size < _LARGEST_FILE:
                yield f"{path}: {one.filename.rpartition('/')[2]}", archive.read(one)


def _address(path: str, data: bytes) -> str:
    from PIL import Image, ImageOps

    if path.lower().endswith(".svg"):
        return _data_url("svg+xml", data) if len(data) < _LARGEST_SVG else ""
    with suppress(Exception), warnings.catch_warnings(action="error"):
        opened = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"])
        opened.thumbnail((_PIXELS, _PIXELS))
        ImageOps.exif_transpose(opened).save(small := io.BytesIO(), "WEBP", quality=90)
        return _data_url("webp", small.getvalue())
    return ""


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
