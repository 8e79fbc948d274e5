"""What tables and columns are called: in paths, in SQL, and when they are spelled loosely."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DATABASES = (".db", ".db3", ".sqlite", ".sqlite3")
JSON = (".json", ".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv", ".parquet", *WORKBOOKS, *DATABASES, *JSON)

# The words that DuckDB does not take for a bare name. A test compares them with its own list.
RESERVED = frozenset(
    re.findall(
        r"\w+",
        """all analyse analyze and anti any array as asc asof asymmetric at authorization binary
        both by case cast check collate collation column columns concurrently constraint create
        cross default deferrable desc describe distinct do else end except false fetch for foreign
        freeze from full generated glob group having ilike in initially inner intersect into is
        isnull join lambda lateral leading left like limit map natural not notnull null offset on
        only or order outer overlaps pivot pivot_longer pivot_wider placing positional primary
        qualify references returning right select semi show similar some struct summarize symmetric
        table tablesample then to trailing true try_cast tuple union unique unpack unpivot using
        values variadic verbose when where window with""",
    )
)


def suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def is_table(path: str) -> bool:
    return suffix(unpacked(path)) in _TABLES and not path.lower().endswith("thumbs.db")


def unpacked(path: str) -> str:
    """The name of what a compressed sheet holds. Any other name stays."""
    return path[:-3] if path.lower().endswith((".csv.gz", ".tsv.gz")) else path


def is_log(path: str) -> bool:
    return bool(re.search(r"(?i)\.log(\.[\d-]+)?$", path))


def has_rows(path: str) -> bool:
    """A log can be read as a table, but is written and shown as text."""
    return is_table(path) or is_log(path)


def plain(name: str) -> str:
    """A name without its letter case, spacing or invisible marks."""
    return re.sub(
        r"[\s_\-\u200b-\u200f\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold()
    )


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def spelled(name: str) -> str:
    """The name as it must be typed in SQL."""
    return name if name.isidentifier() and name.lower() not in RESERVED else quoted(name)


def listed(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def unique(names: Iterable[str]) -> list[str]:
    """Column names that SQL can tell apart: an empty one is numbered, and so is a repeat."""
    tidy = [" ".join(re.sub("[\0\u200b-\u200f\ufeff]", "", name).split()) for name in names]
    given = {name.lower() for name in tidy}
    found: dict[str, str] = {}
    for position, own in enumerate(tidy, 1):
        name = base = unicodedata.normalize("NFC", own) or f"column{position}"
        number = 1
        while name.lower() in found or (name != own and name.lower() in given):
            number += 1
            name = f"{base}_{number}"
        found[name.lower()] = name
    return list(found.values())


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """A bare SQL identifier for each path or glob. Their order makes no difference."""
    paths = list(paths)
    names: dict[str, str] = {}
    taken: set[str] = set()
    for path in sorted(set(paths), key=lambda path: (path.count("/"), not is_table(path), path)):
        file, _, sheet = (
            path.rpartition("#") if not is_table(path) and "#" in path else (path, 0, "")
        )
        where = PurePosixPath(unpacked(file))
        stem = _identifier(f"{where.stem} {sheet}")
        folder, ending = _identifier(str(where.parent)), _identifier(where.suffix)
        if not stem:
            stem, folder = folder or f"{ending}_files".strip("_"), ""
        choices = [stem, f"{folder}_{stem}".strip("_"), f"{stem}_{ending}".strip("_")]
        choices = [f"t_{name}" if name[0].isdigit() else name for name in choices]
        name = next((name for name in choices if name not in taken and name not in RESERVED), "")
        number = 2
        while not name or name in taken:
            name, number = f"{choices[0]}_{number}", number + 1
        names[path] = name
        taken.add(name)
    return {path: names[path] for path in paths}


def _identifier(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))
