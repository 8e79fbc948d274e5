"""The text of a Word document.

The XML is walked here because no library that we tried gives the numbers of clauses.
"""

from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element

from runner.formats.documents.plaintext import Script, csv_line, joined
from runner.formats.office import Numbering, Package, Styles, is_on, value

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
    styles = Styles(package.linked_tree(package.main, "styles"))
    text = _Text(styles, Numbering(package.linked_tree(package.main, "numbering"), styles))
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


class _Text:
    def __init__(self, styles: Styles, numbering: Numbering) -> None:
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
