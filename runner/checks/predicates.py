"""`contains`, `lacks`, `equals`, `matches` and `schema`, applied to a text."""

import unicodedata

from runner.goal.patterns import search
from runner.goal.sections import Check


def judge(check: Check, text: str) -> str | None:
    """What is wrong with the text, as the end of a sentence that gives no expected value away."""
    try:
        if check.json_schema is not None:
            from runner.goal.json_schemas import json_fault

            if fault := json_fault(check.json_schema, text):
                return fault
        if _holds(check, _canonical(text)):
            return None
    except TimeoutError:
        return "took too long to check"
    return "is not right" if text.strip() else "is empty"


def _canonical(text: str) -> str:
    """Line ends and the two spellings of an accented letter look alike, so they compare alike."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n"))


def _holds(check: Check, text: str) -> bool:
    def comparable(value: str) -> str:
        return _canonical(value).casefold() if check.ignore_case else _canonical(value)

    found = comparable(text)
    return (
        all(comparable(wanted) in found for wanted in check.contains)
        and not any(comparable(unwanted) in found for unwanted in check.lacks)
        and (check.equals is None or comparable(check.equals).strip() == found.strip())
        and (
            check.matches is None
            or search(_canonical(check.matches), text, ignore_case=check.ignore_case)
        )
    )
