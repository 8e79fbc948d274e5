"""The text of PDF, xlsx and docx files. The libraries come with the `documents` extra."""

import csv
import io
import logging
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from runner.errors import ToolError

_UNPACKED_LIMIT = 200_000_000
_HELD_LIMIT = 30_000_000  # for XML that is held in memory as a tree, at many times its size
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # also the wrapper of an encrypted new file
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"

_Reader = Callable[[BinaryIO, str], Iterator[str]]


def document_text(file: BinaryIO, path: str) -> Iterator[str] | None:
    """The document's text, read lazily in whole lines; None when the file is no document."""
    head = file.read(1024)
    file.seek(0)
    suffix = PurePosixPath(path).suffix.lower()
    if head.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in head):
        return _explained(_pdf, file, path)
    reader = {".xlsx": _workbook, ".xlsm": _workbook, ".docx": _word}.get(suffix)
    if head.startswith(_OLD_OFFICE) and (reader or suffix in (".xls", ".doc")):
        raise ToolError(
            f"{path} is password-protected or in the old Office format. "
            "It can be read once it is saved as xlsx or docx without a password."
        )
    return _explained(reader, file, path) if reader and head.startswith(b"PK") else None


def _explained(reader: _Reader, file: BinaryIO, path: str) -> Iterator[str]:
    try:
        yield from reader(file, path)
    except ToolError:
        raise
    except ImportError:
        raise ToolError(
            f"Reading {path} needs the documents extra: pip install 'goal-runner[documents]'"
        ) from None
    except Exception as error:  # the parsers raise nearly anything on a damaged file
        raise ToolError(f"{path} is damaged and cannot be read. Go on without it.") from error


def _pdf(file: BinaryIO, path: str) -> Iterator[str]:
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, LimitReachedError

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it reports each repair on stderr
    try:
        reader = PdfReader(file)
        if reader.is_encrypted and not reader.decrypt(""):
            raise ToolError(f"{path} is password-protected. It needs a copy without a password.")
        pages = (page.extract_text().strip() for page in reader.pages)
        yield from _numbered_pages(pages, len(reader.pages), path)
    except DependencyError:
        raise ToolError(f"{path} is encrypted. It needs: pip install cryptography") from None
    except LimitReachedError:
        raise ToolError(f"{path} unpacks to too much data to read. Go on without it.") from None


def _numbered_pages(pages: Iterator[str], count: int, path: str) -> Iterator[str]:
    held, any_text = "", False
    for number, text in enumerate(pages, 1):
        held += f"[page {number}]\n" if count > 1 else ""
        held += f"{text or '(no text on this page)'}\n"
        if text:
            yield held
            held, any_text = "", True
    if not any_text:
        raise ToolError(f"{path} holds no text. It is probably a scan, which needs OCR first.")
    yield held


def _refuse_zip_bomb(file: BinaryIO, path: str) -> None:
    """The declared sizes can be trusted, because zipfile unpacks no more than is declared."""
    with zipfile.ZipFile(file) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
    streamed_or_media = re.compile(r"xl/worksheets/|.*/media/")
    held = sum(size for name, size in sizes.items() if not streamed_or_media.match(name))
    if held > _HELD_LIMIT or sum(sizes.values()) > _UNPACKED_LIMIT:
        megabytes = sum(sizes.values()) // 1_000_000
        raise ToolError(f"{path} unpacks to {megabytes} MB, too much to read. Go on without it.")


def _csv_line(cells: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _word(file: BinaryIO, path: str) -> Iterator[str]:
    from docx import Document

    _refuse_zip_bomb(file, path)
    document = Document(file)
    yield from _word_blocks(document.element.body)
    for kind in ("header", "footer"):
        links = [link for link in document.part.rels.values() if link.reltype.endswith(f"/{kind}")]
        parts: list[Any] = [link.target_part for link in links]
        texts = ("".join(_word_blocks(part.element)).strip() for part in parts)
        yield from (f"[{kind}] {text}\n" for text in dict.fromkeys(texts) if text)


def _word_blocks(parent: Any) -> Iterator[str]:
    """Walks the XML, since python-docx's own view omits content controls and tracked insertions."""
    for child in parent:
        if child.tag == f"{_W}p":
            bullet = "- " if child.find(f"{_W}pPr/{_W}numPr") is not None else ""
            if text := _word_text(child).rstrip():
                yield f"{bullet}{text}\n"
        elif child.tag == f"{_W}tr":
            cells = []
            for cell in child.xpath("./w:tc | ./w:sdt/w:sdtContent/w:tc"):
                cells.append(" ".join(block.strip() for block in _word_blocks(cell)))
                cells += [""] * (min(cell.grid_span, 64) - 1)
            yield _csv_line(cells)
        else:
            yield from _word_blocks(child)


def _word_text(element: Any) -> str:
    name = str(element.tag).rpartition("}")[2]
    if name in ("pPr", "del", "moveFrom", "Fallback"):
        return ""
    if name == "t":
        return element.text or ""
    marks = {"tab": "\t", "br": "\n", "cr": "\n", "p": "\n", "noBreakHyphen": "-"}
    return "".join(map(_word_text, element)) + marks.get(name, "")


def _workbook(file: BinaryIO, path: str) -> Iterator[str]:
    from openpyxl import load_workbook

    _refuse_zip_bomb(file, path)
    warnings.filterwarnings("ignore", module="openpyxl")  # about features that it would not save
    values = load_workbook(file, read_only=True, data_only=True)
    formulas = load_workbook(file, read_only=True)
    sheets: list[Any] = list(zip(values.worksheets, formulas.worksheets, strict=True))
    for sheet, twin in sheets:
        yield f"[sheet {sheet.title}{'' if sheet.sheet_state == 'visible' else ', hidden'}]\n"
        sheet.reset_dimensions()  # some programs store a wrong size, which would drop rows
        twin.reset_dimensions()
        for row, sources in zip(sheet.iter_rows(), twin.iter_rows(), strict=True):
            cells = [_cell_text(cell, source) for cell, source in zip(row, sources, strict=True)]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield _csv_line(cells)


def _cell_text(cell: Any, source: Any) -> str:
    value = cell.value
    if value is None:  # a formula that was never calculated is better shown than dropped
        uncalculated = isinstance(source.value, str) and cell.data_type == "n"
        return source.value if uncalculated else ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _shown_number(value, cell.number_format)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        sign = "-" if value < timedelta(0) else ""
        clock = f"{sign}{minutes // 60}:{minutes % 60:02}"
        return f"{clock}:{seconds:02}" if "s" in cell.number_format.lower() else clock
    if isinstance(value, date | time):
        return _shown_date(value, cell.number_format)
    return str(value)


def _format_tokens(code: str) -> list[str]:
    return re.findall(r'(?i)"[^"]*"|\[[^]]*]|[\\_*].|am/pm|y+|m+|d+|h+|s+|[#0?][#0?,.]*|.', code)


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]  # a currency sign, then a locale
    return "" if token[0] in "[_*" else token.strip('"').removeprefix("\\")


def _shown_number(value: float, code: str) -> str:
    plain = f"{value:.15g}" if isinstance(value, float) else str(value)
    sections = code.split(";")
    own_sign = value < 0 and len(sections) > 1
    tokens = _format_tokens(sections[own_sign])
    digits = [token for token in tokens if token[0] in "#0?"]
    if len(digits) != 1 or digits[0].endswith(","):  # General, fractions, powers, thousands
        return plain
    whole, _, fraction = digits[0].partition(".")
    number = abs(Decimal(plain)) * (100 if "%" in tokens else 1)
    number = number.quantize(Decimal(10) ** -len(fraction), ROUND_HALF_UP, Context(prec=400))
    left, _, right = format(number, ",f" if "," in whole else "f").partition(".")
    right = right.rstrip("0").ljust(fraction.count("0"), "0")
    figure = left.zfill(whole.count("0")) + (f".{right}" if right else "")
    shown = "".join(figure if token == digits[0] else _literal(token) for token in tokens).strip()
    # A format may mark a loss by colour alone, which text cannot show.
    return f"-{shown}" if value < 0 and not re.search("[-(]", shown) else shown


def _shown_date(value: date | time, code: str) -> str:
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    # These two built-in formats follow the reader's locale, so they have no look of their own.
    code = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}.get(code, code)
    tokens = _format_tokens(code.split(";")[0])
    fields = [token.lower() for token in tokens if token[0] in "ymdhsYMDHS"]
    hour = "%I" if "am/pm" in code.lower() else "%H"
    codes = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
    shown, seen = "", 0
    for token in tokens:
        if token[0] not in "ymdhsYMDHS":
            shown += value.strftime("%p") if token.lower() == "am/pm" else _literal(token)
            continue
        field, before, after = fields[seen], ["", *fields][seen], [*fields, ""][seen + 1]
        seen += 1
        month_or_minute = "%M" if before.startswith("h") or after.startswith("s") else "%m"
        by_letter = {"y": "%Y", "m": month_or_minute, "d": "%d", "h": hour, "s": "%S"}
        text = value.strftime(codes.get(field, by_letter[field[0]]))
        shown += text.removeprefix("0") if len(field) == 1 else text
    return shown
