"""A workbook's cells as it stores them, and the values that they stand for."""

import copy
import math
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple
from xml.sax.saxutils import escape, quoteattr

from lxml import etree

from runner.errors import ToolError
from runner.formats.office import Parts, Xml, child, is_on

Value = str | float | bool | date | time | timedelta | None
_BUILT_IN = {
    **dict.fromkeys((9, 10), "0%"),
    **dict.fromkeys((*range(14, 18), 22, *range(27, 32), 36, *range(50, 55), 57, 58), "y"),
    **dict.fromkeys((*range(18, 22), *range(32, 36), 45, 47, 55, 56), "h"),
    46: "[h]",
}
_FORMAT_FOR = {datetime: "22", date: "14", time: "21", timedelta: "46"}
_DAY = timedelta(days=1)
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Cell(NamedTuple):
    kind: str = "n"
    """The file's own `t`, or `rich` for inline text in several fonts, which is kept as XML."""
    stored: str | None = None
    style: str = "0"
    formula: str | None = None
    formula_flags: dict[str, str] | None = None
    flags: dict[str, str] | None = None

    @property
    def is_filled(self) -> bool:
        return bool(self.stored or self.formula is not None)

    def xml(self, address: str) -> str:
        kind, stored, style, formula, formula_flags, flags = self
        inner = "" if formula is None else f"<f{attributes(formula_flags)}>{escape(formula)}</f>"
        if stored is None:
            kind = "n"
        elif kind == "rich":
            kind, inner = "inlineStr", inner + stored
        elif kind == "inlineStr":
            inner += f'<is><t xml:space="preserve">{_escaped(stored)}</t></is>'
        else:
            inner += f"<v>{stored if kind in ('n', 's') else _escaped(stored)}</v>"
        head = f' s="{style}"' * (style != "0") + f' t="{kind}"' * (kind != "n")
        return f'<c r="{address}"{head}{attributes(flags)}>{inner}</c>'


def attributes(flags: dict[str, str] | None) -> str:
    return "".join(f" {name}={quoteattr(text)}" for name, text in flags.items()) if flags else ""


def _escaped(text: str) -> str:
    return escape(_UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text))


def unescaped(text: str) -> str:
    if "_x" not in text:
        return text
    text = re.sub(r"_x([0-9A-Fa-f]{4})_", lambda found: chr(int(found[1], 16)), text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_of(item: Xml) -> str:
    """The text of a string in one font or several, without its phonetic guide."""
    if len(item) == 1 and item[0].text and item[0].tag.endswith("}t"):
        return unescaped(item[0].text)
    runs = [*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")]
    return unescaped("".join(run.text or "" for run in runs))


def as_text(value: object) -> str:
    """A value in full, never rounded for display."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case float():  # A spreadsheet shows 15 digits. What follows is binary noise.
            if not 1e-9 < abs(value) < 1e21:
                return f"{value + 0:.15g}"
            return str(int(value)) if value.is_integer() else f"{Decimal(f'{value:.15g}'):f}"
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value < timedelta(0))}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def _meaning(code: str) -> str:
    """What a number format makes of a number: a `date`, `time`, `duration`, `%`, or code: `000`."""
    if re.fullmatch("0{2,30}", code):
        return code
    bare = re.sub(r'"[^"]*"|[\\_*].|\[(?![hms]+])[^]]*]|general|e[+-]', "", code.lower())
    for meaning, signs in {"duration": r"\[", "date": "[yd]", "time": "[hs]", "%": "%"}.items():
        if re.search(signs, bare):
            return meaning
    return "date" if "m" in bare else ""


class Values:
    """Turns cells into values and back, by the workbook's strings, formats and calendar."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        settings = parts.xml(parts.main).find("{*}workbookPr")
        self._from_1904 = settings is not None and is_on(settings.get("date1904"))
        styles = parts.linked_tree(parts.main, "styles")
        codes = {str(number): code for number, code in _BUILT_IN.items()}
        for custom in styles.findall("numFmts/numFmt"):
            codes[custom.get("numFmtId", "")] = custom.get("formatCode", "")
        used = {
            str(at): xf.get("numFmtId", "0") for at, xf in enumerate(styles.findall("cellXfs/xf"))
        }
        self.meanings = {style: _meaning(codes.get(number, "")) for style, number in used.items()}
        self.formatted = {style for style, number in used.items() if number != "0"}
        self._derived: dict[tuple[str, str], str] = {}
        self._runs: dict[int, str] = {}

    @cached_property
    def _strings(self) -> list[str]:
        strings: list[str] = []
        for part in self._parts.linked(self._parts.main, "sharedStrings"):
            with self._parts.open_xml(part) as xml:
                for _, item in etree.iterparse(xml, tag="{*}si", resolve_entities=False):
                    if len(item) > 1 and item[0].tag.endswith("}r"):
                        item.tag = item.tag.removesuffix("si") + "is"
                        self._runs[len(strings)] = etree.tostring(item, with_tail=False).decode()
                    strings.append(text_of(item))
                    item.clear()
        return strings

    def of(self, cell: Cell | None) -> Value:
        """An error is its text, such as `#REF!`, and so is a code whose format gives it zeros."""
        if cell is None or (stored := cell.stored) is None:
            return None
        match cell.kind:
            case "n":
                meaning = self.meanings.get(cell.style)
                return self._meant(float(stored), meaning) if meaning else float(stored)
            case "s":
                return self._strings[int(stored)]
            case "b":
                return is_on(stored)
            case "rich":
                return text_of(etree.fromstring(stored))
            case "d":
                with suppress(ValueError):
                    return datetime.fromisoformat(stored).replace(tzinfo=None)
        return stored

    def in_several_fonts(self, cell: Cell) -> str | None:
        """The XML of such a text, for a `rich` cell."""
        if cell.kind == "s" and cell.stored and self._strings:
            return self._runs.get(int(cell.stored))
        return cell.stored if cell.kind == "rich" else None

    def _meant(self, number: float, meaning: str) -> Value:
        if meaning.startswith("0") and number >= 0 and number.is_integer():
            return str(int(number)).zfill(len(meaning))
        if meaning not in ("date", "time", "duration") or not abs(number) < 2_950_000:
            return number
        length = timedelta(milliseconds=round(number * 86_400_000))
        if meaning != "duration" and timedelta(0) <= length < _DAY:
            return (datetime.min + length).time()
        # Under a clock's format, a small number is a sum of hours, and a large one a moment.
        if meaning == "duration" or (meaning == "time" and number < 10_000):
            return length
        return self._epoch(0 < number < 60) + length if number > -690_000 else number

    def _epoch(self, is_early: bool) -> datetime:
        """Excel counts a 29 February 1900 that never was."""
        return datetime(1904, 1, 1) if self._from_1904 else datetime(1899, 12, 30 + is_early)

    def cell(self, value: Any, like: Cell) -> Cell:
        """A cell that holds the value, in the form of another. Text never becomes a formula."""
        style, meaning = like.style, self.meanings.get(like.style, "")
        if value is None or value == "" or value != value:
            return Cell(style=style)
        if isinstance(value, bool):
            return Cell("b", str(int(value)), style)
        if isinstance(value, date | time | timedelta) and (days := self._days(value)) is not None:
            kind = next(kind for kind in _FORMAT_FOR if isinstance(value, kind))
            kind = date if kind is datetime and days.is_integer() else kind
            fitting = ("date",) if isinstance(value, date) else ("time", "duration")
            if meaning not in fitting or (meaning == "time" and not 0 <= days < 1):
                style = self.with_format(style, _FORMAT_FOR[kind])
            return Cell("n", f"{days:.17g}", style)
        is_number = isinstance(value, int | float | Decimal) and math.isfinite(value)
        if is_number and (abs(value) < 1e15 or isinstance(value, float)):
            if meaning in ("date", "time", "duration"):
                style = self.with_format(style, "0")
            return Cell("n", repr(float(value)).removesuffix(".0"), style)
        if len(text := as_text(value)) > 32_767:
            raise ToolError(
                "A value is over the 32,767 characters of a cell. Save as .csv instead."
            )
        if like.kind == "n" and like.stored is not None and (number := self._spelt(text, style)):
            return number
        return Cell("inlineStr", text, style)

    def _spelt(self, text: str, style: str) -> Cell | None:
        """The number that reads as just this text in this style, such as `00501` or `-1:30:00`."""
        with suppress(ValueError, OverflowError):
            if clock := re.fullmatch(r"(-?)(\d+):(\d\d):(\d\d)", text):
                seconds = int(clock[2]) * 3600 + int(clock[3]) * 60 + int(clock[4])
                number = int(f"{clock[1]}{seconds}") / 86_400
            elif re.match(r"\d{4}-\d\d-", text):
                number = self._days(datetime.fromisoformat(text)) or 0
            else:
                number = float(text)
            cell = Cell("n", repr(number).removesuffix(".0"), style)
            if abs(number) < 1e15 and as_text(self.of(cell)) == text:
                return cell
        return None

    def _days(self, value: date | time | timedelta) -> float | None:
        """None for a day before the calendar's first."""
        if isinstance(value, timedelta):
            return value / _DAY
        if isinstance(value, time):
            return (datetime.combine(date.min, value, None) - datetime.min) / _DAY
        moment = datetime.combine(value, value.time() if isinstance(value, datetime) else time())
        days = (moment - self._epoch(moment < datetime(1900, 3, 1))) / _DAY
        return days if days >= 1 else None

    def with_format(self, style: str, format_id: str) -> str:
        """A style like this one, but for its number format."""
        if (style, format_id) not in self._derived:
            styles = self._styles()
            derived = copy.deepcopy(styles[int(style) if int(style) < len(styles) else 0])
            if derived.get("numFmtId", "0") == format_id:
                return style
            derived.attrib.update({"numFmtId": format_id, "applyNumberFormat": "1"})
            self._derived[style, format_id] = made = str(len(styles))
            self.meanings[made] = _meaning(_BUILT_IN.get(int(format_id), ""))
            styles.append(derived)
            styles.set("count", str(len(styles)))
        return self._derived[style, format_id]

    def _styles(self) -> Xml:
        for part in self._parts.linked(self._parts.main, "styles"):
            if (styles := self._parts.xml(part).find("{*}cellXfs")) is not None:
                if not len(styles):
                    child(styles, "xf")
                return styles
        raise ValueError("it has no cell formats")
