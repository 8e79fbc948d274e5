"""The zip of XML parts that a Word, Excel or PowerPoint file is.

Names lose their namespace as they are parsed. Strict Open XML differs from the usual kind in its
namespaces, so the two then read alike.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, iterparse

from runner.errors import ToolError

_UNPACKED_LIMIT = 200_000_000
_HELD_LIMIT = 30_000_000  # for XML that is held in memory as a tree, at many times its size


class Link(NamedTuple):
    kind: str
    part: str


class Package:
    def __init__(self, file: BinaryIO, path: str) -> None:
        self._archive = zipfile.ZipFile(file)
        members = self._archive.infolist()
        self._members = {member.filename.replace("\\", "/").lower(): member for member in members}
        # The declared sizes can be trusted, because zipfile unpacks no more than is declared.
        unpacked = sum(member.file_size for member in members)
        streamed_or_media = re.compile(r"xl/worksheets/|.*/media/")
        held = sum(one.file_size for one in members if not streamed_or_media.match(one.filename))
        self._too_much = ToolError(
            f"{path} unpacks to {unpacked // 1_000_000} MB, too much to read. Go on without it."
        )
        if held > _HELD_LIMIT or unpacked > _UNPACKED_LIMIT:
            raise self._too_much
        self.main = self.linked("", "officeDocument")[0]

    def links(self, part: str) -> dict[str, Link]:
        """The parts that this one refers to, by id. A link that leads nowhere is left out."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = {}
        for link in self.tree(listing) if listing in self._members else ():
            target = posixpath.join("/", folder, link.get("Target", "").replace("\\", "/"))
            target = posixpath.normpath(target).lstrip("/").lower()
            target = target if target in self._members else unquote(target)
            if target in self._members:
                links[link.get("Id", "")] = Link(link.get("Type", "").rpartition("/")[2], target)
        return links

    def linked(self, part: str, kind: str) -> list[str]:
        return [link.part for link in self.links(part).values() if link.kind == kind]

    def linked_tree(self, part: str, kind: str) -> Element:
        """The one linked part of that kind, or an empty element."""
        parts = self.linked(part, kind)
        return self.tree(parts[0]) if parts else Element(kind)

    def tree(self, part: str) -> Element:
        if self._members[part].file_size > _HELD_LIMIT:
            raise self._too_much
        *_, root = self.elements(part)
        return root

    def elements(self, part: str) -> Iterator[Element]:
        """Each element as it ends. An attribute that names a link, such as r:id, is "r:id"."""
        with self._archive.open(self._members[part]) as xml:
            if b"<!DOCTYPE" in xml.read(4096).replace(b"\0", b""):
                raise ValueError("Office files declare no entities, which could expand without end")
            xml.seek(0)
            for _, element in iterparse(xml):
                element.tag = element.tag.rpartition("}")[2]
                for name in [name for name in element.attrib if name[0] == "{"]:
                    space, _, local = name.rpartition("}")
                    prefix = "r:" * space.endswith("/relationships")
                    element.set(prefix + local, element.attrib.pop(name))
                yield element


def value(element: Element | None, path: str, default: str = "") -> str:
    """The `val` of the element at that path, which is how most properties are stored."""
    found = None if element is None else element.find(path)
    return default if found is None else found.get("val", "true")


def is_on(flag: str | None) -> bool:
    return flag in ("1", "true", "on")
