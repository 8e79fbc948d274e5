"""Made-up office data, in files as people save them. The same seed gives the same bytes."""

import csv
import io
import random
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

Row = dict[str, Any]
Key = TypeVar("Key")


def words(text: str) -> list[str]:
    return text.split()


FIRST_NAMES = words(
    "Aisha Anna Ben Carlos Chloe Daniel Elena Emma Farid Grace Hana Henry Ines Ivan Jack Julia "
    "Kenji Laura Leo Maria Mei Nadia Noah Olga Omar Paul Priya Rosa Sam Sofia Tariq Tom Uma Victor"
)
LAST_NAMES = words(
    "Adams Baker Becker Chen Clark Costa Diaz Evans Fischer Garcia Gupta Hall Ito Jensen Khan Kim "
    "Lopez Meyer Moreau Murphy Novak Okafor Patel Rossi Sato Silva Smith Taylor Walsh Weber Young"
)
BRANDS = words(
    "Alder Apex Beacon Birch Bright Cedar Comet Delta Ember Falcon Granite Harbour Iris Juniper "
    "Kestrel Linden Maple Nova Orchard Pioneer Quarry Ridge Summit Tidal Union Vale Willow Zenith"
)
TRADES = words("Foods Logistics Media Print Supplies Systems Textiles Tools Travel Works")
CITIES = words("Bristol Cardiff Dublin Glasgow Leeds London Manchester York")
DEPARTMENTS = words("Engineering Finance Legal Marketing Operations Sales Support")
GOODS = words("Bag Binder Bottle Cable Chair Clock Desk Kettle Lamp Mat Mug Pen Shelf Stool Tray")
FINISHES = words("Bamboo Black Blue Classic Compact Green Grey Large Oak Red Small Steel White")
SUBJECTS = ("The team", "Our supplier", "The client", "Head office", "The auditor", "The board")
VERBS = ("reviewed", "asked about", "approved", "discussed", "postponed", "summarised")
OBJECTS = ("the spring budget", "the new schedule", "last year's figures", "the office move")


class Draw(random.Random):
    """A seeded source of names, dates, amounts and filler."""

    def people(self, count: int) -> list[str]:
        """Full names, all different."""
        return self.sample([f"{a} {b}" for a in FIRST_NAMES for b in LAST_NAMES], count)

    def companies(self, count: int) -> list[str]:
        return self.sample([f"{a} {b}" for a in BRANDS for b in TRADES], count)

    def products(self, count: int) -> list[str]:
        return self.sample([f"{a} {b}" for a in FINISHES for b in GOODS], count)

    def day(self, first: date = date(2026, 1, 1), last: date = date(2026, 12, 20)) -> date:
        return first + timedelta(days=self.randint(0, (last - first).days))

    def days(self, count: int, *span: date) -> list[date]:
        return sorted(self.day(*span) for _ in range(count))

    def moments(self, count: int, first: date, days: int = 1) -> list[datetime]:
        """Different times, in order."""
        midnight = datetime(first.year, first.month, first.day)
        seconds = sorted(self.sample(range(days * 86400), count))
        return [midnight + timedelta(seconds=second) for second in seconds]

    def money(self, low: int, high: int) -> Decimal:
        return Decimal(self.randint(low * 100, high * 100)).scaleb(-2)

    def chance(self, share: float) -> bool:
        return self.random() < share

    def weighted(self, weights: Mapping[Key, float]) -> Key:
        return self.choices(list(weights), list(weights.values()))[0]

    def shuffled(self, items: Iterable[Key]) -> list[Key]:
        listed = list(items)
        self.shuffle(listed)
        return listed

    def prose(self, sentences: int = 3) -> str:
        return " ".join(
            f"{self.choice(SUBJECTS)} {self.choice(VERBS)} {self.choice(OBJECTS)}."
            for _ in range(sentences)
        )

    def content(self, name: str) -> bytes:
        """Something to fill a file of this name, unlike any other file's content."""
        text = [self.prose(1), f"Reference {self.getrandbits(40)}"]
        match name.rpartition(".")[2].lower():
            case "pdf":
                return pdf_file(text)
            case "txt" | "md":
                return text_file([self.prose(self.randint(1, 12)), *text])
            case "csv":
                return csv_file([{"id": n, "value": self.money(1, 900)} for n in range(1, 9)])
            case "jpg":
                return b"\xff\xd8\xff\xe0\0\x10JFIF\0" + self.randbytes(self.randint(900, 9000))
            case _:
                return b"\0" + self.randbytes(self.randint(200, 5000))


def email(name: str, domain: str = "example.com") -> str:
    return f"{name.lower().replace(' ', '.')}@{domain}"


def totals(pairs: Iterable[tuple[Key, Any]]) -> dict[Key, Any]:
    sums: dict[Key, Any] = {}
    for key, value in pairs:
        sums[key] = sums.get(key, 0) + value
    return sums


def text_file(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def csv_file(
    rows: Sequence[Row], *, european: bool = False, day_first: bool = False, title: str = ""
) -> bytes:
    """`european` is a continental Excel's export: a BOM, semicolons, 1.250,50 and 31.12.2026."""

    def cell(value: Any) -> Any:
        if isinstance(value, Decimal) and european:
            return f"{value:,}".translate(str.maketrans(",.", ".,"))
        if isinstance(value, date) and (european or day_first):
            return f"{value:%d.%m.%Y}" if european else f"{value:%d/%m/%Y}"
        return value

    text = io.StringIO()
    ending = "\r\n" if european or title else "\n"
    writer = csv.writer(text, delimiter=";" if european else ",", lineterminator=ending)
    if title:
        padding = [""] * len(rows[0])
        writer.writerows([[title, *padding[1:]], padding])
    writer.writerow(rows[0])
    writer.writerows(map(cell, row.values()) for row in rows)
    return text.getvalue().encode("utf-8-sig" if european else "utf-8")


def grid(rows: Sequence[Row]) -> list[list[Any]]:
    """The header, then the values."""
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def xlsx_file(sheets: Mapping[str, Sequence[Sequence[Any]]]) -> bytes:
    import openpyxl

    book = openpyxl.Workbook()
    book.remove(book.worksheets[0])
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    saved = io.BytesIO()
    book.save(saved)
    return _without_times(saved)


def docx_file(heading: str, parts: Iterable[str | list[list[Any]]]) -> bytes:
    """Each part is a paragraph or a table."""
    import docx

    document = docx.Document()
    document.add_heading(heading)
    for part in parts:
        if isinstance(part, str):
            document.add_paragraph(part)
            continue
        table = document.add_table(0, len(part[0]))
        for values in part:
            for cell, value in zip(table.add_row().cells, values, strict=True):
                cell.text = str(value)
    saved = io.BytesIO()
    document.save(saved)
    return _without_times(saved)


def _without_times(saved: io.BytesIO) -> bytes:
    """Office files record when they were saved, and a grader must get the same bytes again."""
    fixed = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(fixed, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name == "docProps/core.xml":
                data = re.sub(rb"\d{4}-\d\d-\d\dT[\d:]{8}", b"2026-01-01T00:00:00", data)
            target.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 1)
    return fixed.getvalue()


def pdf_file(lines: Iterable[str]) -> bytes:
    """One page of text."""
    escaped = (re.sub(r"[\\()]", r"\\\g<0>", line) for line in lines)
    stream = "BT /F1 11 Tf 16 TL 60 780 Td " + " ".join(f"({line}) Tj T*" for line in escaped)
    stream += " ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents 4 0 R "
        "/Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    body, index = "%PDF-1.4\n%\xe2\xe3\xcf\xd3\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + index + trailer).encode("cp1252")
