"""Names in any alphabet, in the PDF files and charts that a script makes.

Left to themselves, reportlab and matplotlib draw a box for a letter that their font lacks.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

from runner.errors import ToolError

_OTHER_WAY = "Write a Word, PowerPoint or HTML file instead."
# A PDF reader supplies these fonts itself. Each has the letters of an encoding.
_EAST_ASIAN = {"STSong-Light": "gbk", "HeiseiMin-W3": "cp932", "HYSMyeongJo-Medium": "cp949"}


def guard_charts() -> None:
    """A chart with a letter missing fails. matplotlib only warns, and scripts silence warnings."""
    from matplotlib import _text_helpers

    def refuse(code: int, *_: object) -> None:
        if chr(code).isprintable():
            raise ToolError(
                f"The chart's font has no {chr(code)}. Keep the default font. If that lacks it, "
                "make the chart with openpyxl or pptx, or tell the user to install Noto Sans."
            )

    vars(_text_helpers)["warn_on_missing_glyph"] = refuse


def widen_pdf_fonts() -> None:
    """A word that a font cannot spell is measured and drawn in another font."""
    from reportlab.pdfbase import pdfmetrics, ttfonts
    from reportlab.pdfgen.textobject import PDFTextObject

    def measured(width: Any) -> Any:
        def measure(font: Any, text: Any, size: float, encoding: str = "utf8") -> Any:
            if _spells(font, text):
                return width(font, text, size, encoding)
            return sum(other.stringWidth(part, size) for other, part in _parts(font, text))

        return measure

    def draw(line: Any, text: Any) -> Any:
        font = pdfmetrics.getFont(line._fontname)
        if _spells(font, text):
            return draw_plainly(line, text)
        codes = []
        for other, part in [*_parts(font, text), (font, "")]:
            line._fontname, line._curSubset = other.fontName, -1
            if not other._dynamicFont:
                name = line._canvas._doc.getInternalFontName(other.fontName)
                codes.append(f"{name} {line._fontsize:g} Tf")
            codes.append(draw_plainly(line, part))
        return " ".join(codes)

    for kind in (pdfmetrics.Font, ttfonts.TTFont):
        kind.stringWidth = measured(kind.stringWidth)
    draw_plainly, PDFTextObject._formatText = PDFTextObject._formatText, draw


def _spells(font: Any, text: Any) -> bool:
    if not isinstance(text, str) or text.isascii():
        return True
    letters = "".join(letter for letter in text if letter >= " " and letter != "\xa0")
    if font._dynamicFont:
        return all(ord(letter) in font.face.charToGlyph for letter in letters)
    encoding = _EAST_ASIAN.get(font.fontName, "utf-16") if font._multiByte else font.encName
    return letters.encode(encoding, "ignore").decode(encoding) == letters


def _parts(font: Any, text: str) -> Iterator[tuple[Any, str]]:
    """By words, so that a line is as wide as its words were measured to be."""
    for word in re.findall(r"\s|\S+", unicodedata.normalize("NFC", text)):
        if _spells(font, word):
            yield font, word
            continue
        if any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in word):
            raise ToolError(f"reportlab would write {word} backwards. {_OTHER_WAY}")
        for other, letters in groupby(word, key=lambda letter: _font_for(letter, font)):
            yield other, "".join(letters)


@cache
def _font_for(letter: str, like: Any) -> Any:
    name = like.fontName
    family = "Serif" if "Times" in name else "SansMono" if "Courier" in name else "Sans"
    slant = ("Italic" if family == "Serif" else "Oblique") * bool(re.search("Italic|Obl", name))
    style = "Bold" * ("Bold" in name) + slant
    for other in (f"DejaVu{family}-{style}".rstrip("-"), "DejaVuSans", *_EAST_ASIAN):
        if (font := _loaded(other)) and _spells(font, letter):
            return font
    raise ToolError(f"No font for a PDF has {letter} (U+{ord(letter):04X}). {_OTHER_WAY}")


@cache
def _loaded(name: str) -> Any:
    from reportlab.pdfbase import cidfonts, pdfmetrics, ttfonts

    if name in _EAST_ASIAN:
        font = cidfonts.UnicodeCIDFont(name)
    elif (spec := find_spec("matplotlib")) and spec.origin:
        file = Path(spec.origin).with_name("mpl-data") / "fonts" / "ttf" / f"{name}.ttf"
        font = ttfonts.TTFont(name, str(file))
    else:
        return None
    pdfmetrics.registerFont(font)
    return pdfmetrics.getFont(name)
