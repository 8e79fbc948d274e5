"""What Word, Excel and PowerPoint files share: a zip of XML parts, and automatic numbering.

Names lose their namespace as they are parsed. Strict Open XML differs from the usual kind in its
namespaces, so the two then read alike.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import IO, BinaryIO, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, iterparse

from runner.errors import ToolError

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


class Styles:
    """The styles of a Word document."""

    def __init__(self, styles: Element) -> None:
        self._styles = {style.get("styleId", ""): style for style in styles.iter("style")}

    def lineage(self, name: str) -> list[str]:
        """The style, then those that it is based on."""
        names: list[str] = []
        while name in self._styles and name not in names:
            names.append(name)
            name = value(self._styles[name], "basedOn")
        return names

    def value(self, name: str, path: str) -> str:
        values = (value(self._styles[style], path) for style in self.lineage(name))
        return next(filter(None, values), "")


class Numbering:
    """Counts the numbered paragraphs of a Word document, which must be given in order."""

    def __init__(self, numbering: Element, styles: Styles) -> None:
        self._styles = styles
        self._lists = {one.get("numId"): one for one in numbering.findall("num")}
        self._schemes = {one.get("abstractNumId"): one for one in numbering.findall("abstractNum")}
        # Lists that share a scheme go on counting from each other, unless one says to restart.
        self._counts: dict[Element, dict[int, int]] = {}
        self._begun: set[tuple[Element, int]] = set()

    def label(self, paragraph: Element) -> str:
        """What Word shows before the paragraph, with a space after it. Most have nothing."""
        style = value(paragraph, "pPr/pStyle")
        list_id = value(paragraph, "pPr/numPr/numId") or self._styles.value(
            style, "pPr/numPr/numId"
        )
        instance = self._lists.get(list_id)
        if instance is None or (scheme := self._scheme(instance)) is None:
            return "- " if list_id not in ("", "0") else ""
        levels = {int(level.get("ilvl", 0)): level for level in scheme.findall("lvl")}
        restarts = {}
        for override in instance.findall("lvlOverride"):
            depth = int(override.get("ilvl", 0))
            levels.update((depth, level) for level in override.findall("lvl"))
            if start := value(override, "startOverride"):
                restarts[depth] = int(start)
        depth = self._depth(paragraph, style, levels)
        if (level := levels.get(depth)) is None:
            return "- "

        counts = self._counts.setdefault(scheme, {})
        if depth in restarts and (instance, depth) not in self._begun:
            counts.pop(depth, None)
        self._begun.add((instance, depth))
        counts.update({depth: counts[depth] + 1} if depth in counts else {})
        for outer in range(depth + 1):
            counts.setdefault(
                outer, restarts.get(outer, int(value(levels.get(outer), "start", "0")))
            )
        for inner in [inner for inner in counts if inner > depth]:
            if depth < int(value(levels.get(inner), "lvlRestart", str(inner))):
                del counts[inner]

        if value(level, ".//numFmt") == "bullet":
            return "  " * depth + "- "

        def shown(place: re.Match[str]) -> str:
            index = int(place[1]) - 1
            form = value(levels.get(index), ".//numFmt", "decimal")
            in_digits = is_on(value(level, "isLgl")) and form != "decimalZero"
            return numeral(counts.get(index, 1), "decimal" if in_digits else form)

        text = re.sub(r"%(\d)", shown, value(level, "lvlText")[:100]).strip()
        return text and f"{text} "

    def _scheme(self, instance: Element) -> Element | None:
        scheme = self._schemes.get(value(instance, "abstractNumId"))
        if style := value(scheme, "numStyleLink"):  # a list style holds the real scheme
            linked = self._lists.get(self._styles.value(style, "pPr/numPr/numId"))
            return self._schemes.get(value(linked, "abstractNumId"))
        return scheme

    def _depth(self, paragraph: Element, style: str, levels: dict[int, Element]) -> int:
        if own := value(paragraph, "pPr/numPr/ilvl"):
            return int(own)
        by_style = {value(level, "pStyle"): depth for depth, level in levels.items()}
        tied = (by_style[name] for name in self._styles.lineage(style) if name in by_style)
        return next(tied, int(self._styles.value(style, "pPr/numPr/ilvl") or 0))
