"""A folder as a table: a row for each file, with the values in its name and its labelled lines."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path, PurePosixPath

from runner.errors import ToolError
from runner.formats import is_document
from runner.formats.tables.names import suffix
from runner.formats.tables.notes import Kind, Note
from runner.formats.tables.records import Record
from runner.formats.tables.text import TextRows
from runner.formats.textfile import text_blocks

SAMPLED_FILES = 12
_NAMES = ("path", "folder", "name", "stem", "extension")
_OWN = (*_NAMES, "size", "modified", "checksum", "text")
_SAMPLED_TEXT = 10_000
_LONGEST_TEXT = 5_000_000
_MOST_LABELS = 12

_DATE_IN_A_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_. ]?)(\d\d)\2(\d\d)"
    r"(?:(?:[-_ T]| at )?(\d\d)([-_.:]?)(\d\d)\6(\d\d)(?:\d{3})?)?(?!\d)"
)
# Only dots prove that the day comes first.
_DAY_FIRST = re.compile(r"(?<![\d.])(\d\d)\.(\d\d)\.((?:19|20)\d\d)(?!\d)")
_LABELLED = re.compile(r"(?m)^[ \t*-]{0,8}([^\W\d_][\w .#/'-]{0,30})\**: *\**[ \t]+(\S.*)$")
_DATE = re.compile(r"\d([-./])\d\d?\1\d|\d,? (?:\w+ )?(?:19|20)\d\d\b")
_AMOUNT = re.compile(
    r"\W{0,3}(?:[A-Z]{3}|[A-Za-z]{1,3}[.$ ] ?-?)?\d[\d.,' \xa0]*(?:\W{0,3}[^\W\d]{0,4}\W?)"
)


@dataclass
class _Content:
    """What a file says."""

    text: str = ""
    values: dict[str, set[str]] = field(default_factory=dict)
    problem: str = ""
    """Why some or all of its text is missing."""


def listing(
    files: Mapping[str, Path], is_wanted: Callable[[str], bool], *, glimpse: bool = False
) -> TextRows:
    """`files` has each path's real file. A column that needs reading is empty unless wanted.

    A `glimpse` has only the files whose start is read to find the labels.
    """
    paths = [path for path in files if "/." not in f"/{path}"]
    some = paths[:: len(paths) // SAMPLED_FILES + 1]
    contents = {path: _read(files[path], path, _SAMPLED_TEXT) for path in some}
    labels = _shared_labels([content for content in contents.values() if content.text])
    notes: list[Note] = []
    if not glimpse and any(map(is_wanted, ["text", *labels])):
        for path in paths:
            contents[path] = _read(files[path], path, _LONGEST_TEXT)
            if not is_wanted("text") or len(contents[path].text) > _SAMPLED_TEXT:
                contents[path].text = ""  # It is read again if need be, so memory stays small.
        notes = [note for label in ["text", *labels] for note in _doubts(label, contents)]
    stand_ins = [other for n in notes if n.kind == "label_renamed" for other in n.values[1:]]
    labels = list(dict.fromkeys([*labels, *stand_ins]))
    dates = {path: date_in(PurePosixPath(path).name) for path in paths}
    dated = []
    if any(dates.values()):
        dated = ["date_in_name" if "date" in labels else "date"]

    def rows() -> Iterator[Record]:
        for number, name in enumerate(some if glimpse else paths, 1):
            path, real, content = PurePosixPath(name), files[name], contents.get(name, _Content())
            text, info = content.text, real.stat()
            if not glimpse:
                text = (text or _read(real, name, _LONGEST_TEXT).text) if is_wanted("text") else ""
            cells = [name, str(path.parent), path.name, path.stem, path.suffix[1:].lower()]
            cells += [str(info.st_size), f"{datetime.fromtimestamp(info.st_mtime):%Y-%m-%d %X}"]
            cells += [_checksum(real) if is_wanted("checksum") else "", text]
            cells += [str(dates[name] or "") for _ in dated]
            cells += [only_value(content.values, label) for label in labels]
            yield Record(number, cells)

    verbatim = {*_NAMES, "checksum", "text"}
    return TextRows([*_OWN, *dated, *labels], rows(), notes=notes, verbatim=verbatim)


def _read(real: Path, name: str, longest: int) -> _Content:
    """A picture has no text, and that is no problem. It is one in a document."""
    text = problem = ""
    try:
        with real.open("rb") as file:
            for block in text_blocks(file, name):
                if len(text := text + block) > longest:
                    problem = f"{name} is too long: only its start was read."
                    break
    except ToolError as error:
        problem = str(error) if is_document(name) else ""
    return _Content(text, labelled_values(text), problem)


def _doubts(label: str, contents: Mapping[str, _Content]) -> Iterator[Note]:
    """Where a NULL in this column may hide a value. Each cause is told once, of its first file."""
    having = {path: one.values for path, one in contents.items() if label in one.values}
    beside = {other for values in having.values() for other in values} | set(_OWN)
    forms = Counter(_form(value) for values in having.values() for value in values[label])
    form = max(forms, key=forms.__getitem__, default="")
    suffixes = set(map(suffix, having))
    causes: dict[tuple[Kind, str], list[list[str]]] = defaultdict(list)
    for path, content in contents.items():
        values = content.values
        if content.problem:
            causes["file_unread", ""].append([path, content.problem])
        elif label == "text" or only_value(values, label):
            continue
        elif label in values:
            causes["label_repeated", ""].append([path])
        elif suffix(path) in suffixes or beside & values.keys():
            # A label that no file has together with this one may be another word for it.
            others = [one for one in values if one not in beside and only_value(values, one)]
            others = [one for one in others if _form(only_value(values, one)) == form]
            if others:
                other = max(others, key=lambda one: SequenceMatcher(a=one, b=label).ratio())
                causes["label_renamed", other].append([path, other])
            elif form == "amount":
                causes["label_missing", ""].append([path])
    for (kind, _), (first, *rest) in islice(causes.items(), _MOST_LABELS):
        yield Note(kind, "doubt", column=label, values=first, more=len(rest))


def _form(value: str) -> str:
    return "date" if _DATE.search(value) else "amount" if _AMOUNT.fullmatch(value) else "text"


def _checksum(real: Path) -> str:
    with real.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def date_in(name: str) -> date | None:
    """With its time, if the name has one. A date that can be read in two ways is not read."""
    for found in _DATE_IN_A_NAME.finditer(name):
        day = [int(part) for part in found.group(1, 3, 4)]
        with suppress(ValueError):
            if found[5]:
                return datetime(*day, *map(int, found.group(5, 7, 8)))  # type: ignore[arg-type]
        with suppress(ValueError):
            return date(*day)
    with suppress(ValueError):
        if dotted := _DAY_FIRST.search(name):
            return date(*map(int, dotted.group(3, 2, 1)))
    return None


def labelled_values(text: str) -> dict[str, set[str]]:
    """`Total due: 12` gives `total_due`, with the values of the lines that have that label."""
    found: dict[str, set[str]] = {}
    for label, value in _LABELLED.findall(text):
        words = re.findall(r"[^\W_]+", label.lower())
        if len(words) <= 4:
            found.setdefault("_".join(words), set()).add(value.strip())
    return found


def only_value(values: Mapping[str, set[str]], label: str) -> str:
    found = values.get(label, set())
    return next(iter(found)) if len(found) == 1 else ""


def _shared_labels(contents: Sequence[_Content]) -> list[str]:
    """Those that half of the files have, and that none repeats with another value."""
    counts = Counter(label for content in contents for label in content.values)
    repeated = {label for one in contents for label in one.values if len(one.values[label]) > 1}
    common = [label for label, count in counts.items() if 2 * count >= len(contents)]
    return [label for label in common if label not in {*repeated, *_OWN}][:_MOST_LABELS]
