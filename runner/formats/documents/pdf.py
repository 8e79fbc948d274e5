"""The text of a PDF, with what was filled into its forms.

pdfplumber finds where each word and ruled line is. pypdf reads the forms, and unpacks each page
first, because it alone stops at a size limit.
"""

import logging
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import pdfplumber
from pdfplumber.page import Page
from pdfplumber.utils.text import extract_words
from pypdf import PageObject, PdfReader
from pypdf.errors import DependencyError, LimitReachedError
from pypdf.generic import IndirectObject, StreamObject

from runner.errors import ToolError
from runner.formats.documents.layout import Field, PageColumn, RuledTable, Word, page_text

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_MOST_RULES = 3000  # more are a drawing, in which the search for tables takes minutes
_HIDDEN, _PASSWORD, _PUSH_BUTTON = 1 << 1, 1 << 13, 1 << 16


def read(file: BinaryIO, path: str) -> Iterator[str]:
    for library in ("pypdf", "pdfminer", "pdfplumber"):
        logging.getLogger(library).setLevel(logging.CRITICAL)  # they report each repair on stderr
    try:
        reader = PdfReader(file)
        if reader.is_encrypted and not reader.decrypt(""):
            raise ToolError(f"{path} is password-protected. It needs a copy without a password.")
        held, any_text = "", False
        if "/XFA" in _get(reader.root_object, "/AcroForm", {}):
            held = "(This is an XFA form. Some of what was filled in may be missing here.)\n"
        for number, (text, is_picture) in enumerate(_pages(reader, file), 1):
            held += f"[page {number}]\n" * (len(reader.pages) > 1) + text
            if is_picture:
                held += (
                    f"(no {'other ' * bool(text)}text on this page: it is a picture or a scan)\n"
                )
            elif not text:
                held += "(no text on this page)\n"
            if text:
                yield held
                held, any_text = "", True
    except DependencyError:
        raise ToolError(f"{path} is encrypted. It needs: pip install cryptography") from None
    except LimitReachedError:
        raise ToolError(f"{path} unpacks to too much data to read. Go on without it.") from None
    if not any_text:
        raise ToolError(f"{path} holds no text. It is probably a scan, which needs OCR first.")
    yield held


def _pages(reader: PdfReader, file: BinaryIO) -> Iterator[tuple[str, bool]]:
    """Each page's text, and whether the page is a picture with no more than a stamp on it."""
    unpacked: set[int] = set()
    columns: list[PageColumn] = []
    count = len(reader.pages)
    try:
        placed = pdfplumber.open(file).pages  # type: ignore[arg-type]
    except Exception:  # pypdf mends more kinds of damage
        placed = []
    for index, page in enumerate(reader.pages):
        _unpack([page.get("/Contents"), page.get("/Resources")], unpacked)
        if len(placed) != count:
            yield _unplaced_text(page), False
            continue
        drawn = placed[index]
        text = _placed_text(drawn, page, columns) or _unplaced_text(page)
        covered = sum(image["width"] * image["height"] for image in drawn.images)
        yield text, len(text) < 80 and covered > drawn.width * drawn.height / 2
        drawn.close()


def _unpack(pending: list[Any], seen: set[int]) -> None:
    """Raise LimitReachedError if anything that the text needs is a compression bomb."""
    while pending:
        item = pending.pop()
        if isinstance(item, IndirectObject):
            if item.idnum not in seen:
                seen.add(item.idnum)
                pending.append(item.get_object())
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, dict) and item.get("/Subtype") != "/Image":
            pending += item.values()
            if isinstance(item, StreamObject):
                item.get_data()


def _placed_text(drawn: Page, page: PageObject, columns: list[PageColumn]) -> str:
    """Empty when the page is one whose text pypdf reads better."""
    # Some programs make bold type by printing each letter twice.
    distinct = {(c["text"], round(c["x0"]), round(c["top"])): c for c in drawn.chars}
    chars = list(distinct.values())
    upright = [char for char in chars if char["upright"]]
    letters = "".join(char["text"] for char in chars)
    foreign = len(_RIGHT_TO_LEFT.findall(letters)) + letters.count("(cid:")
    if 2 * len(upright) < len(chars) or 10 * foreign > len(chars):
        return ""
    found = extract_words(upright, x_tolerance_ratio=0.15, extra_attrs=["size"])
    words = [Word(one["text"], one["x0"], one["x1"], one["top"], one["bottom"]) for one in found]
    fields = list(_fields(page, drawn.height))
    text = page_text(words, [] if page.rotation else fields, list(_grids(drawn)), columns)
    if sideways := "".join(char["text"] for char in chars if not char["upright"]).strip():
        text += f"{sideways}\n"
    return text + _listed(fields) * bool(page.rotation)


def _unplaced_text(page: PageObject) -> str:
    text = page.extract_text().strip()
    return (text and f"{text}\n") + _listed(list(_fields(page, 0)))


def _listed(fields: list[Field]) -> str:
    return "".join(f"{field.labelled()}\n" for field in fields if field.box.text)


def _grids(drawn: Page) -> Iterator[RuledTable]:
    for table in drawn.find_tables() if len(drawn.edges) <= _MOST_RULES else ():
        lefts = sorted({cell[0] for cell in table.cells})
        if len(lefts) > 1:
            yield RuledTable(table.bbox, lefts, table.cells)


def _fields(page: PageObject, height: float) -> Iterator[Field]:
    """Form fields, and text that was typed over the page."""
    for reference in _get(page, "/Annots", []):
        widget = reference.get_object()
        if not isinstance(widget, dict) or _get(widget, "/F", 0) & _HIDDEN:
            continue
        kind = _get(widget, "/Subtype", "")
        text = _filled(widget) if kind == "/Widget" else ""
        text = _string(_get(widget, "/Contents", "")) if kind == "/FreeText" else text
        if kind in ("/Widget", "/FreeText"):
            corners = [float(edge.get_object()) for edge in _get(widget, "/Rect", [])] or [0.0] * 4
            (left, right), (low, high) = sorted(corners[::2]), sorted(corners[1::2])
            name = _string(_inherited(widget, "/TU", "") or _inherited(widget, "/T", ""))
            box = Word(" ".join(text.split()), left, right, height - high, height - low)
            yield Field(box, name * (kind == "/Widget"), _inherited(widget, "/FT", "") == "/Btn")


def _filled(widget: Any) -> str:
    kind, flags = _inherited(widget, "/FT", ""), _inherited(widget, "/Ff", 0)
    entered = _inherited(widget, "/V", "")
    if kind == "/Btn":
        if flags & _PUSH_BUTTON:
            return ""
        # The buttons of a radio group share one value, which names the look of the chosen one.
        looks = [look for look in _get(_get(widget, "/AP", {}), "/N", {}) if look != "/Off"]
        state = f"/{_string(entered).lstrip('/')}"
        if not entered or (state != "/Off" and not looks):
            state = _get(widget, "/AS", state)
        elif looks and state not in looks:
            state = _get(widget, "/AS", "/Off")
        return "[ ]" if state in ("/Off", "/") else "[x]"
    if kind == "/Sig":
        return "(signed)" if entered else ""
    if kind == "/Tx" and flags & _PASSWORD:
        return "(hidden)" if entered else ""
    options = [option.get_object() for option in _inherited(widget, "/Opt", [])]
    shown = {_string(pair[0]): _string(pair[-1]) for pair in options if isinstance(pair, list)}
    chosen = map(_string, entered if isinstance(entered, list) else [entered])
    return "; ".join(shown.get(choice, choice) for choice in chosen)


def _get(entries: Any, key: str, default: Any) -> Any:
    found = entries[key] if isinstance(entries, dict) and key in entries else None
    return found if isinstance(found, dict | list | str | bytes | int | float) else default


def _inherited(field: Any, key: str, default: Any) -> Any:
    for _ in range(32):  # a damaged file may be its own parent
        if key in field:
            break
        field = _get(field, "/Parent", {})
    return _get(field, key, default)


def _string(item: Any) -> str:
    item = item.get_object() if isinstance(item, IndirectObject) else item
    item = item.get_data() if isinstance(item, StreamObject) else item
    if isinstance(item, bytes):
        return item.decode("utf-16" if item.startswith(b"\xfe\xff") else "utf-8", "replace")
    return str(item)
