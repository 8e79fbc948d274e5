"""What Word, Excel and PowerPoint files share: a zip of XML parts, and automatic numbering.

Names lose their namespace as they are parsed. Strict Open XML differs from the usual kind in its
namespaces, so the two then read alike.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any, BinaryIO, NamedTuple, TypeAlias
from urllib.parse import unquote
from xml.etree.ElementTree import Element, iterparse

from lxml import etree

from runner.errors import ToolError

Xml: TypeAlias = Any
"""An element from lxml, which keeps the namespace prefixes that Excel relies on."""

_TYPES = "[content_types].xml"
_NO_LINKS = b'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"/>'
_UNPACKED_LIMIT = 200_000_000
_HELD_LIMIT = 30_000_000  # for XML that is held in memory as a tree, at many times its size


_LATIN = "abcdefghijklmnopqrstuvwxyz"
_ALPHABETS = {"letter": _LATIN, "russian": "абвгдежзиклмнопрстуфхцчшщыэюя"}
_ROMAN_DIGITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")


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
        folder, listing = posixpath.dirname(part), listing_of(part)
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

    def open(self, part: str) -> IO[bytes]:
        return self._archive.open(self._members[part])

    def open_xml(self, part: str) -> IO[bytes]:
        xml = self.open(part)
        if b"<!DOCTYPE" in xml.read(4096).replace(b"\0", b""):
            raise ValueError("Office files declare no entities, which could expand without end")
        xml.seek(0)
        return xml

    def elements(self, part: str) -> Iterator[Element]:
        """Each element as it ends. An attribute that names a link, such as r:id, is "r:id"."""
        with self.open_xml(part) as xml:
            for _, element in iterparse(xml):
                element.tag = element.tag.rpartition("}")[2]
                for name in [name for name in element.attrib if name[0] == "{"]:
                    space, _, local = name.rpartition("}")
                    prefix = "r:" * space.endswith("/relationships")
                    element.set(prefix + local, element.attrib.pop(name))
                yield element


class Parts(Package):
    """A package that is open to change. A part that is not changed keeps its bytes."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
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


def tag_of(element: Xml) -> str:
    return str(element.tag).rpartition("}")[2]


def child(parent: Xml, tag: str, **attributes: str) -> Xml:
    """A new last child, in its parent's namespace."""
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, tag), attributes)


def serialised(root: Xml) -> bytes:
    return bytes(etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True))


def listing_of(part: str) -> str:
    """The part that lists this one's links."""
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def value(element: Element | None, path: str, default: str = "") -> str:
    """The `val` of the element at that path, which is how most properties are stored."""
    found = None if element is None else element.find(path)
    return default if found is None else found.get("val", "true")


def is_on(flag: str | None) -> bool:
    return flag in ("1", "true", "on")


def numeral(number: int, style: str) -> str:
    """The number in one of Word's formats, such as lowerRoman. Unknown ones give digits."""
    kind = re.sub("upper|lower", "", style.lower())
    if kind == "none":
        return ""
    if kind == "decimalzero":
        return f"{number:02}"
    if not 0 < number < 4000:
        return str(number)
    if kind == "roman":
        text = "m" * (number // 1000) + "".join(
            _ROMAN_DIGITS[int(digit)].translate(str.maketrans("ivx", signs))
            for digit, signs in zip(f"{number % 1000:03}", ("cdm", "xlc", "ivx"), strict=True)
        )
    elif alphabet := _ALPHABETS.get(kind):
        rounds, place = divmod(number - 1, len(alphabet))
        text = alphabet[place] * (rounds + 1)  # after z come aa and bb
    elif kind == "ordinal":
        last = 0 if 11 <= number % 100 <= 13 else number % 10
        text = str(number) + {1: "st", 2: "nd", 3: "rd"}.get(last, "th")
    elif kind.startswith("chinesecounting") and number < 100:
        tens, ones = divmod(number, 10)
        digits = ["", *"一二三四五六七八九"]
        text = digits[tens] * (tens > 1) + "十" * (tens > 0) + digits[ones]
    else:
        text = str(number)
    return text.upper() if "upper" in style.lower() else text
