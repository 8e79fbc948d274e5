"""The text of a Word document.

The XML is walked here because no library that we tried gives the numbers of clauses.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element

from runner.formats.documents import Script, csv_line, joined
from runner.formats.office import Package, is_on, numeral, value

_UNSEEN = ("pPr", "rPr", "del", "moveFrom", "Fallback", "rt")
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_SCRIPTS: dict[str, Script] = {"superscript": "^", "subscript": "_"}
_MATH_SCRIPTS: dict[str, Script] = {"sup": "^", "sub": "_"}
_NOTE_PREFIXES = {"footnote": "", "endnote": "end", "comment": "comment"}
_SYMBOLS = {  # by font and code, since these fonts put their own pictures in place of letters
    "Wingdings": {0xFE: "☒", 0xFD: "☒", 0x78: "☒", 0xA8: "☐", 0x6F: "☐", 0xFC: "✓", 0xFB: "✗"},
    "Symbol": dict(zip(b"-\xb1\xa3\xb3\xb4\xb0mabDW", "−±≤≥×°µαβΔΩ", strict=True)),
}


def read(file: BinaryIO, path: str) -> Iterator[str]:
    package = Package(file, path)
    styles = _Styles(package.linked_tree(package.main, "styles"))
    text = _Text(styles, _Numbering(package.linked_tree(package.main, "numbering"), styles))
    yield from text.blocks(package.tree(package.main))
    for kind, marks in text.marks.items():
        notes = {note.get("id"): note for note in package.linked_tree(package.main, f"{kind}s")}
        for note_id, mark in list(marks.items()):
            if note_id in notes:
                yield f"{mark}: {text.flat(notes[note_id])}\n"
    for kind in ("header", "footer"):
        parts = package.linked(package.main, kind)
        margins = ("".join(text.blocks(package.tree(part))).strip() for part in parts)
        yield from (f"[{kind}] {margin}\n" for margin in dict.fromkeys(margins) if margin)


class _Styles:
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


class _Numbering:
    """Counts the numbered paragraphs of a Word document, which must be given in order."""

    def __init__(self, numbering: Element, styles: _Styles) -> None:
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


class _Text:
    def __init__(self, styles: _Styles, numbering: _Numbering) -> None:
        self._styles = styles
        self._numbering = numbering
        self.marks: dict[str, dict[str, str]] = {kind: {} for kind in _NOTE_PREFIXES}

    def blocks(self, parent: Element) -> Iterator[str]:
        for child in parent:
            if child.tag == "p":
                struck_out = child.find("pPr/rPr/del") is not None
                label = "" if struck_out else self._numbering.label(child)
                if text := joined(self._runs(child, "")).rstrip():
                    yield f"{label}{text}\n"
                elif label.strip("- "):  # such as the number of a table's row
                    yield f"{label.rstrip()}\n"
            elif child.tag == "tr":
                if child.find("trPr/del") is None:
                    skipped = min(int(value(child, "trPr/gridBefore", "0")), 64)
                    yield csv_line([*[""] * skipped, *self._cells(child)])
            elif child.tag not in _UNSEEN:
                yield from self.blocks(child)

    def flat(self, parent: Element) -> str:
        return " ".join(block.strip() for block in self.blocks(parent))

    def _cells(self, row: Element) -> Iterator[str]:
        for child in row:
            if child.tag == "tc":
                yield self.flat(child)
                yield from [""] * (min(int(value(child, "tcPr/gridSpan", "1")), 64) - 1)
            else:  # a content control may wrap a cell
                yield from self._cells(child)

    def _runs(self, parent: Element, script: Script) -> Iterator[tuple[Script, str]]:
        for child in parent:
            if child.tag == "t":
                yield script, child.text or ""
            elif child.tag == "r":
                yield from self._runs(child, self._script(child) or script)
            elif child.tag in _MATH_SCRIPTS:
                yield _MATH_SCRIPTS[child.tag], joined(self._runs(child, ""))
            elif (sign := self._sign(child)) is not None:
                yield "", sign
            elif child.tag not in _UNSEEN:
                yield from self._runs(child, script)

    def _script(self, run: Element) -> Script:
        style = value(run, "rPr/rStyle")
        align = value(run, "rPr/vertAlign") or self._styles.value(style, "rPr/vertAlign")
        lift = value(run, "rPr/position")  # in half points; a slight one only adjusts the look
        return _SCRIPTS.get(align, "^" if lift.isdigit() and int(lift) >= 6 else "")

    def _sign(self, element: Element) -> str | None:
        """The text that stands for an element that is not a run of text itself."""
        match element.tag:
            case "footnoteReference" | "endnoteReference" | "commentReference":
                kind = element.tag.removesuffix("Reference")
                marks = self.marks[kind]
                mark = f"[^{_NOTE_PREFIXES[kind]}{len(marks) + 1}]"
                return marks.setdefault(element.get("id", ""), mark)
            case "txbxContent":
                return "\n" + "".join(self.blocks(element))
            case "checkBox":
                return "☒" if is_on(value(element, "checked") or value(element, "default")) else "☐"
            case "ddList":
                choices = [entry.get("val", "") for entry in element.findall("listEntry")]
                return "".join(choices[int(value(element, "result", "0")) :][:1])
            case "sym":
                code = int(element.get("char", "0"), 16) & 0xFF
                return _SYMBOLS.get(element.get("font", ""), {}).get(code, "[symbol]")
            case "f":
                return "/".join(f"({joined(self._runs(part, ''))})" for part in element[-2:])
        return _SIGNS.get(element.tag)
