"""A script's helpers for taking values out of text. A small model gets regular expressions wrong."""

import datetime
import re
from typing import Any

from runner.errors import ToolError
from runner.wording import one_line

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?<!\d)(?:(?P<year_first>(?:19|20)\d\d([-_./]?)[01]\d\2[0-3]\d)"
    rf"|\d\d?(?:st|nd|rd|th)?[ ./-]{_MONTH}[ ,/-]+\d{{4}}|\b{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}"
    r"|(?P<first>\d\d?)(?P<mark>[./-])(?P<second>\d\d?)(?P=mark)\d{4})(?!\d)",
    re.IGNORECASE,
)
_AMOUNT = re.compile(r"\d{1,3}(?:[ '’\xa0\u202f]\d{3})+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|\.\d+")


def extract_all(template: str, text: Any) -> list[Any]:
    """What stands for each `{}` wherever the template fits a line: a text, or a tuple of them."""
    parts = re.split(r"\{\w*\}", template)
    if len(parts) == 1:
        raise ToolError('Put {} in the template for what is wanted, as in "Wind: {} knots".')
    literal = [r"[^\S\n]+".join(map(re.escape, re.split(r" +", part))) for part in parts]
    pattern = r"([^\n]+?)".join(literal) + "$" * (not parts[-1])
    fields = [
        [one.strip() for one in found.groups()]
        for found in re.finditer(f"(?m){pattern}", str(text))
    ]
    return [found[0] if len(found) == 1 else tuple(found) for found in fields]


def extract(template: str, text: Any) -> Any:
    """The first of `extract_all`, or None."""
    return next(iter(extract_all(template, text)), None)


def to_number(text: Any) -> float:
    """The one number in a text such as `$1,250.50` or `1.250,50 €`."""
    if isinstance(text, int | float):
        return text
    found = list(_AMOUNT.finditer(text := str(text)))
    if len(found) != 1:
        raise ToolError(f'"{one_line(text, 60)}" does not hold exactly one number.')
    digits = re.sub(r"[^\d.,]", "", found[0][0])
    marks = re.sub(r"\d", "", digits)
    # As in English, 1,250 is whole and 1.250 is not.
    is_whole = len(set(marks)) == 1 and (len(marks) > 1 or re.fullmatch(r"[1-9]\d*,\d{3}", digits))
    whole, _, fraction = (
        digits.rpartition(marks[-1]) if marks and not is_whole else (digits, "", "")
    )
    number = float(f"{re.sub('[.,]', '', whole)}.{fraction or 0}")
    before, after = text[: found[0].start()], text[found[0].end() :]
    is_negative = re.search(r"(?<!\w)[-−][$€£¥]?$", before) or ("(" in before and ")" in after)
    return -number if is_negative else number


def find_date(text: Any) -> datetime.date | None:
    """The first date in a text or a file's name, or None."""
    from dateutil.parser import parse

    for found in _DATE.finditer(str(text)):
        day_first = False
        if found["first"]:
            first, second = int(found["first"]), int(found["second"])
            if found["mark"] != "." and first != second and max(first, second) <= 12:
                raise ToolError(f"{found[0]} may be day first or month first. Use strptime.")
            day_first = second <= 12
        try:
            written = re.sub(r"\D", "", found[0]) if found["year_first"] else found[0]
            return parse(written, dayfirst=day_first).date()
        except ValueError:
            continue
    return None
