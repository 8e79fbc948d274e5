"""The parts of a workbook's zip, open to change. One that is not changed keeps its bytes."""

import io
import posixpath
import zipfile
from collections.abc import Callable
from typing import IO, Any, TypeAlias

from lxml import etree

from runner.formats.office import Package, listing_of

Xml: TypeAlias = Any
"""An element from lxml, which keeps the namespace prefixes that Excel relies on."""

_TYPES = "[content_types].xml"
_NO_LINKS = b'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"/>'


def tag_of(element: Xml) -> str:
    return str(element.tag).rpartition("}")[2]


def child(parent: Xml, tag: str, **attributes: str) -> Xml:
    """A new last child, in its parent's namespace."""
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, tag), attributes)


def serialised(root: Xml) -> bytes:
    return bytes(etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True))


class Parts(Package):
    def __init__(self, data: bytes, name: str) -> None:
        self._written: dict[str, bytes] = {}
        self._opened: dict[str, tuple[Xml, bytes]] = {}
        super().__init__(io.BytesIO(data), name)

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._members

    def open(self, part: str) -> IO[bytes]:
        if part in self._opened:
            root, at_first = self._opened[part]
            if (now := serialised(root)) != at_first:
                return io.BytesIO(now)
        return io.BytesIO(self._written[part]) if part in self._written else super().open(part)

    def read(self, part: str) -> bytes:
        with self.open(part) as file:
            return file.read()

    def write(self, name: str, data: bytes) -> None:
        self._members.setdefault(name.lower(), zipfile.ZipInfo(name))
        self._written[name.lower()] = data
        self._opened.pop(name.lower(), None)

    def xml(self, part: str) -> Xml:
        """The part's root. What is done to it is saved."""
        if part not in self._opened:
            # Excel writes the shapes of comments as loosely as HTML.
            parser = etree.XMLParser(resolve_entities=False, recover=part.endswith(".vml"))
            with self.open_xml(part) as file:
                root = etree.parse(file, parser).getroot()
            self._opened[part] = root, serialised(root)
        return self._opened[part][0]

    def reached(self, part: str) -> dict[str, str]:
        """The kind of each part that this one leads to, by any way that passes no sheet."""
        found: dict[str, str] = {}
        waiting = [part]
        while waiting:
            for kind, target in self.links(waiting.pop()).values():
                if target not in found and kind != "worksheet":
                    found[target] = kind
                    waiting.append(target)
        return found

    def add(self, like: str, content_type: str, data: bytes) -> str:
        """Adds a part under a free name, which it returns."""
        stem, ending = posixpath.splitext(like)
        name, number = like, 0
        while name in self:
            name = f"{stem.rstrip('0123456789')}{(number := number + 1)}{ending}"
        self.write(name, data)
        self.declare(name.lower(), content_type)
        return name.lower()

    def content_type(self, part: str) -> str:
        types = {
            one.get("PartName", one.get("Extension", "")).lower(): one.get("ContentType", "")
            for one in self.xml(_TYPES)
        }
        return str(types.get(f"/{part}") or types.get(part.rpartition(".")[2], "application/xml"))

    def declare(self, part: str, content_type: str) -> None:
        self._undeclare(part)
        child(self.xml(_TYPES), "Override", PartName=self._path(part), ContentType=content_type)

    def link(self, owner: str, kind_url: str, part: str) -> str:
        """Makes one part refer to another, and returns the link's id."""
        if listing_of(owner) not in self:
            self.write(listing_of(owner), _NO_LINKS)
        listing = self.xml(listing_of(owner))
        taken = {link.get("Id") for link in listing}
        key = next(f"rId{n}" for n in range(1, len(taken) + 2) if f"rId{n}" not in taken)
        child(listing, "Relationship", Id=key, Type=kind_url, Target=self._path(part))
        return key

    def kind_url(self, owner: str, key: str) -> str:
        return str(self.xml(listing_of(owner)).find(f"*[@Id='{key}']").get("Type"))

    def unlink(self, owner: str, kind: str) -> None:
        """Removes the parts of that kind that the owner refers to, and all that they lead to."""
        for key, link in self.links(owner).items():
            if link.kind == kind:
                listing = self.xml(listing_of(owner))
                listing.remove(listing.find(f"*[@Id='{key}']"))
                for part in [link.part, *self.reached(link.part)]:
                    self._undeclare(part)
                    self._members.pop(listing_of(part), None)
                    del self._members[part]

    def adopt(self, source: "Parts", part: str, adopted: dict[str, str]) -> str:
        """Copies a part of another package with all it leads to. `adopted` has those done."""
        if part not in adopted:
            name = source._path(part).lstrip("/")
            adopted[part] = copy = self.add(name, source.content_type(part), source.read(part))
            if listing_of(part) in source:
                self.write(listing_of(self._path(copy)[1:]), source.read(listing_of(part)))
                links = source.links(part)
                for link in self.xml(listing_of(copy)):
                    if found := links.get(link.get("Id")):
                        link.set("Target", self._path(self.adopt(source, found.part, adopted)))
        return adopted[part]

    def packed(self, draft: Callable[[bytes], bytes] | None = None) -> bytes:
        """A `draft` is for use in memory: each part goes through it, and none is compressed."""
        method = zipfile.ZIP_STORED if draft else zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for part in self._members:  # With no time stamps, the same edit gives the same bytes.
                data = draft(self.read(part)) if draft else self.read(part)
                archive.writestr(zipfile.ZipInfo(self._path(part)[1:]), data, method)
        return packed.getvalue()

    def _path(self, part: str) -> str:
        return "/" + self._members[part].filename.replace("\\", "/")

    def _undeclare(self, part: str) -> None:
        for entry in list(types := self.xml(_TYPES)):
            if entry.get("PartName", "").lower() == f"/{part}":
                types.remove(entry)
