"""Each set's own rule for a right result. A check raises `Wrong`."""

import difflib
import hashlib
import json
import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.everyday.grading import Wrong, read_table

Task = dict[str, Any]
Row = tuple[str | float, ...]
RESULT = "result.csv"
PUNCTUATION = string.punctuation + " ‘’“”–—"


def normalised(item: str) -> str | Decimal:
    """Without case, accents and outer punctuation; a number by its value."""
    letters = unicodedata.normalize("NFKD", item.replace("−", "-"))
    text = " ".join("".join(c for c in letters if not unicodedata.combining(c)).casefold().split())
    # A sign or a decimal point at the start belongs to the number.
    figure = text.rstrip(PUNCTUATION).lstrip(re.sub(r"[-.]", "", PUNCTUATION))
    if re.fullmatch(r"-?((\d{1,3}(,\d{3})+|\d+)(\.\d+)?|\.\d+)", figure):
        return Decimal(figure.replace(",", ""))
    return text.strip(PUNCTUATION)


def is_right(answer: str, expected: Sequence[str]) -> bool:
    """Whether the answer has the same items, in any order."""
    readings = [[answer], *(answer.strip().split(mark) for mark in ("|", "\n", ";", ", "))]
    with suppress(ValueError):
        if isinstance(listed := json.loads(answer), list):
            readings.append([str(item) for item in listed])
    wanted = Counter(map(normalised, expected))
    return any(Counter(map(normalised, items)) == wanted for items in readings)


def wikitables(task: Task, workspace: Path, answer: str) -> None:
    if not is_right(answer, task["answer"]):
        raise Wrong(f"The answer is {answer[:200]!r}, not {task['answer']}.")


def spider(task: Task, workspace: Path, answer: str) -> None:
    """Just the gold's columns, by any name and in any order, and each row as often."""
    rows, wanted = _result(workspace), _rows(task["expected_rows"])
    order = range(len(wanted[0])) if task["ordered"] else ()
    if not (rows and len(rows[0]) == len(wanted[0]) and _holds(rows, wanted, order, list)):
        raise _mismatch(rows, wanted)


def defog(task: Task, workspace: Path, answer: str) -> None:
    """The columns of any gold result, among others. Repeated rows are dropped; ties may differ."""
    rows = _result(workspace)
    golds = [(task["expected_columns"], task["expected_rows"], task["gold_sql"])]
    golds += [(gold["columns"], gold["rows"], gold["sql"]) for gold in task["also_accepted"]]
    for columns, wanted, sql in golds:
        order = _sort_keys(sql, columns) if task["ordered"] else ()
        if _holds(rows, _rows(wanted), order, lambda some: list(dict.fromkeys(some))):
            return
    raise _mismatch(rows, _rows(task["expected_rows"]))


def _sort_keys(sql: str, columns: list[str]) -> Sequence[int]:
    """The columns that the gold is sorted by. If it hides one, ties cannot be seen: so all."""
    text, names = " ".join(sql.lower().split()), [name.lower() for name in columns]
    clause = text.rpartition("order by ")[2]
    keys = []
    for term in re.sub(r" (asc|desc|nulls \w+|limit .*)\b|;", "", clause).split(", "):
        alias = re.search(rf"(?:select|,) {re.escape(term)} as (\w+)", text)
        name = alias[1] if alias else term.rpartition(".")[2]
        if name not in names:
            return range(len(columns))
        keys.append(names.index(name))
    return keys


def _holds(rows: list[Row], wanted: list[Row], order: Sequence[int], kept: Any) -> bool:
    """Whether some of the columns give the wanted rows, in the same order in those of `order`."""
    if not (rows and wanted):
        return rows == wanted
    wanted = kept(wanted)
    fitting = [
        [at for at, got in enumerate(zip(*rows, strict=True)) if _same_ends(got, column)]
        for column in zip(*wanted, strict=True)
    ]
    for places in product(*fitting):
        got = kept([tuple(row[at] for at in places) for row in rows])
        if len(set(places)) < len(places) or len(got) != len(wanted):
            continue
        pairs = zip(sorted(got, key=_rank), sorted(wanted, key=_rank), strict=True)
        if all(all(map(_same, *pair)) for pair in pairs) and all(
            _same(one[at], other[at])
            for one, other in zip(got, wanted, strict=True)
            for at in order
        ):
            return True
    return False


def _same_ends(got: Row, wanted: Row) -> bool:
    """A quick test that spares trying every choice of columns."""
    return all(
        _same(*(end(column, key=lambda cell: _rank((cell,))) for column in (got, wanted)))
        for end in (min, max)
    )


def _rank(row: Row) -> list[tuple[float, str]]:
    return [(math.inf, cell) if isinstance(cell, str) else (round(cell, 4), "") for cell in row]


def _same(got: str | float, wanted: str | float) -> bool:
    if isinstance(got, str) or isinstance(wanted, str) or got % 1 == wanted % 1 == 0:
        return got == wanted
    return math.isclose(got, wanted, rel_tol=1e-6)  # Some gold is in single precision.


def _value(cell: object) -> str | float:
    text = "" if cell is None else str(cell).strip()
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        return float(text)
    if re.match(r"\d{4}-\d\d-\d\d[ T]\d", text):
        return text.replace("T", " ", 1).removesuffix(" 00:00:00")
    return text.lower() if text.lower() in ("true", "false") else text


def _rows(rows: Sequence[Sequence[object]]) -> list[Row]:
    """As in a CSV file, where a row of nothing but nulls is a blank line."""
    values = [tuple(map(_value, row)) for row in rows]
    return [row for row in values if any(cell != "" for cell in row)]


def _result(workspace: Path) -> list[Row]:
    return _rows(read_table(workspace, RESULT)[1])


def _mismatch(rows: list[Row], wanted: list[Row]) -> Wrong:
    got, gold = (f"{len(some)} rows, from {str(some[:2])[:150]}" for some in (rows, wanted))
    return Wrong(f"{RESULT} has {got}. The gold has {gold}.")


def intercode(task: Task, workspace: Path, answer: str) -> None:
    if wanted := task.get("expected_answer"):
        figures = re.findall(r"(?<![\w./-])-?\d+(?:\.\d+)?(?![\w/])", answer)
        if {answer.strip()} != {wanted} != set(figures):
            raise Wrong(f"The answer is {answer[:200]!r}, not {wanted}.")
        return
    found = {
        path.relative_to(workspace).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in workspace.rglob("*")
        if path.is_file()
    }
    if differing := {path for path, _ in found.items() ^ task["expected_files"].items()}:
        raise Wrong(f"{len(differing)} files are not as expected, such as {min(differing)}.")


def officebench(task: Task, workspace: Path, answer: str) -> None:
    for check in task["checks"]:
        name = check.get("result_file") or check.get("output_file") or check["file"]
        if not _passes(check, task, workspace / name, answer if name == "answer.txt" else None):
            raise Wrong(f"{name} fails {check['check']} {check.get('keywords', '')}".strip())


def _passes(check: Task, task: Task, file: Path, answer: str | None) -> bool:
    kind: str = check["check"]
    if kind in ("file_exist", "file_not_exist"):
        return (file.exists() or bool(answer)) == (kind == "file_exist")
    try:
        text = _text(file) if answer is None or file.exists() else answer
    except Exception as error:  # A model can write anything, and each fault has its own type.
        raise Wrong(f"{file.name} cannot be read ({type(error).__name__}).") from None
    if kind in ("contain", "not_contain"):
        texts = text.lower(), text.lower().replace(",", "")
        found = (
            word.lower() in texts[isinstance(_value(word), float)] for word in check["keywords"]
        )
        return all(found) == (kind == "contain")
    if kind == "excel_cell_value":
        cells = set(re.split("[\t\n]", text))
        return all(_cell(m["row"], m["col"], m["value"]) in cells for m in check["matches"])
    if kind == "exact_match":
        places = (task["folder"] / root / check["expected_file"] for root in ("", task["root"]))
        return text == _text(next(path for path in places if path.exists()))
    before = _text(task["folder"] / check["input_file"])
    changed = "\n".join(difflib.unified_diff(before.split("\n"), text.split("\n"), n=0))
    return all(word in changed for word in check["keywords"])


def _cell(row: object, column: object, value: object) -> str:
    return f"({row}, {column}): {str(value).removesuffix('.0')}"


def _text(file: Path) -> str:
    if file.suffix == ".xlsx":
        import openpyxl

        book = openpyxl.load_workbook(file, data_only=True)
        rows = (book.active or book.worksheets[0]).iter_rows()
        lines = (
            "\t".join(_cell(c.row, c.column, c.value) for c in row if c.value is not None)
            for row in rows
        )
        return "\n".join(filter(None, lines))
    if file.suffix == ".docx":
        import docx

        paragraphs = docx.Document(str(file)).element.xpath("//w:p")
        return "\n".join(paragraph.text for paragraph in paragraphs)
    if file.suffix == ".pdf":
        import pypdf

        return " ".join(
            " ".join(page.extract_text() for page in pypdf.PdfReader(file).pages).split()
        )
    return file.read_text("utf-8")
