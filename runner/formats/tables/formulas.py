"""Make a CSV file open rightly in a spreadsheet: its letters intact, and no text run as a formula.

Such text gets an apostrophe before it, which our reader takes off again. The patterns are written
to mean the same in Python and in DuckDB.
"""

import codecs
import re

from runner.formats.tables.names import literal, suffix

DELIMITERS = {".csv": ",", ".tsv": "\t"}
_SIGN = r"[\t\r]|[\x00-\x20]*[=+\-@＝＋－＠]"
# A number, an amount, a duration, a phone number or a dash: nothing that could call a function.
_HARMLESS = (
    r" *(-+|\+|[+-][0-9]+(:[0-9.]+)+|"
    r"[+-] ?[$€£¥]?[0-9(.][0-9 ().,/'\-]*([eE][+-]?[0-9]+)?( ?[%$€£¥]| [A-Z]{3})?) *"
)
_starts = re.compile(_SIGN).match
_is_harmless = re.compile(_HARMLESS).fullmatch


def bom_for_new(name: str, is_ascii: bool) -> bytes:
    """Excel reads UTF-8 only after a BOM. Other readers trip on one, so ASCII goes without."""
    return codecs.BOM_UTF8 if suffix(name) in DELIMITERS and not is_ascii else b""


def is_formula(text: str) -> bool:
    return bool(_starts(text)) and not _is_harmless(text)


def restored(text: str) -> str:
    """Without the apostrophe that made it inert, or the `="007"` that keeps a code's zeros."""
    if text.startswith("'") and is_formula(text.lstrip("'")):
        return text[1:]
    return text[2:-1] if re.fullmatch(r'="[^"]*"', text) else text


def inert(text: str) -> str:
    return f"'{text}" if is_formula(text.lstrip("'")) else text


def inert_sql(text: str) -> str:
    return f"CASE WHEN {_guarded(text)} THEN '''' || {text} ELSE {text} END"


def restored_sql(text: str) -> str:
    return (
        f"CASE WHEN starts_with({text}, '''') AND {_guarded(text)} THEN {text}[2:] ELSE {text} END"
    )


def _guarded(text: str) -> str:
    sign, harmless = literal(f"^'*({_SIGN})"), literal(f"'*{_HARMLESS}")
    return f"regexp_matches({text}, {sign}) AND NOT regexp_full_match({text}, {harmless})"
