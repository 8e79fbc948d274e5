"""The text of a PowerPoint presentation."""

from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element

from runner.formats.documents import Script, csv_line, joined
from runner.formats.office import Package, numeral

_NUMERALS = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def read(file: BinaryIO, path: str) -> Iterator[str]:
    package = Package(file, path)
    links = package.links(package.main)
    for number, entry in enumerate(package.tree(package.main).findall("sldIdLst/sldId"), 1):
        part = links[entry.get("r:id", "")].part
        slide = package.tree(part)
        yield f"[slide {number}{', hidden' * (slide.get('show') in ('0', 'false'))}]\n"
        lines = list(_blocks(slide))
        for diagram in package.linked(part, "diagramData"):
            lines += _blocks(package.tree(diagram))
        for chart in package.linked(part, "chart"):
            lines += _chart(package.tree(chart))
        yield from lines or ["(no text on this slide)\n"]
        shapes = package.linked_tree(part, "notesSlide").iter("sp")
        spoken = (shape for shape in shapes if _role(shape) not in ("sldNum", "hdr", "ftr", "dt"))
        if notes := "".join(line for shape in spoken for line in _blocks(shape)):
            yield f"[notes] {notes}"


def _role(shape: Element) -> str:
    placeholder = shape.find("nvSpPr/nvPr/ph")
    return "" if placeholder is None else placeholder.get("type", "")


def _blocks(parent: Element) -> Iterator[str]:
    counts: dict[int, int] = {}
    for child in sorted(parent, key=lambda shape: _role(shape) not in ("title", "ctrTitle")):
        if child.tag == "p":
            if text := joined(map(_run, child)).strip():
                yield f"{_label(child, counts)}{text}\n"
        elif child.tag == "tr":
            yield csv_line(" ".join("".join(_blocks(cell)).split()) for cell in child.findall("tc"))
        elif child.tag != "Fallback":
            yield from _blocks(child)


def _run(run: Element) -> tuple[Script, str]:
    if run.tag == "br":
        return "", "\n"
    style = run.find("rPr")
    lift = 0 if style is None else float(style.get("baseline", "0").rstrip("%"))
    text = "".join(piece.text or "" for piece in run.iter("t"))
    return "^" if lift > 0 else "_" if lift < 0 else "", text


def _label(paragraph: Element, counts: dict[int, int]) -> str:
    """The paragraph's automatic number. `counts` holds how far each level of the list has come."""
    style, automatic = paragraph.find("pPr"), paragraph.find("pPr/buAutoNum")
    depth = 0 if style is None else min(int(style.get("lvl", 0)), 8)
    for inner in range(depth + (automatic is not None), 9):
        counts.pop(inner, None)
    if automatic is None:
        return "  " * depth
    counts[depth] = counts.get(depth, 0) + 1
    scheme = automatic.get("type", "")
    number = counts[depth] + int(automatic.get("startAt", 1)) - 1
    form = next((form for end, form in _PUNCTUATION.items() if scheme.endswith(end)), "{}.")
    return "  " * depth + form.format(numeral(number, _NUMERALS.get(scheme[:7], "decimal"))) + " "


def _chart(chart: Element) -> Iterator[str]:
    yield f"[chart] {' '.join(''.join(_blocks(chart)).split())}".rstrip() + "\n"
    for series in chart.iter("ser"):
        name = series.findtext("tx//v", "")
        points = [*series.findall("cat//pt"), *series.findall("xVal//pt")]
        labels = {point.get("idx"): point.findtext("v", "") for point in reversed(points)}
        for point in [*series.findall("val//pt"), *series.findall("yVal//pt")]:
            yield csv_line([name, labels.get(point.get("idx"), ""), point.findtext("v", "")])
