"""What a right result is, judged by meaning. It shares no code with the runner's own readers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from itertools import permutations, product
from pathlib import Path
from typing import Any

ROUNDING = 0.0051
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y", "%m/%d/%Y", "%Y/%m/%d", "%d-%m-%Y", "%d %B %Y"]
DATE_FORMATS += ["%d %b %Y", "%B %d, %Y", "%b %d, %Y", "%Y%m%d"]
MONTHS = ("ja", "fe", "m[aä]r", "ap", "ma[iy]", "jun", "jul", "au", "se", "o[ck]t", "no", "de")
"""How their names begin, in English and German."""
LABELS_NEEDED = 0.9


class Wrong(Exception):
    """Says why a result is not right."""


class Expectation:
    def check(self, workspace: Path, answer: str) -> None:
        """Raises `Wrong`."""
        raise NotImplementedError

    def replaces(self, name: str) -> bool:
        """Whether this speaks for the input `name`, which otherwise must stay as it was."""
        return False

    def by_facts(self, optional: Sequence[str] = ()) -> "Expectation":
        """For a request that fixes no column names, and need not give the columns `optional`."""
        return self


@dataclass
class Table(Expectation):
    """These columns and rows. Their order counts only in the column `sorted_by`."""

    path: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    sorted_by: str | None = None

    def by_facts(self, optional: Sequence[str] = ()) -> Expectation:
        return TableOfFacts(self.path, self.columns, self.rows, self.sorted_by, optional)

    def check(self, workspace: Path, answer: str) -> None:
        self.compare(read_columns(workspace, self.path, self.columns))

    def compare(self, cells: Sequence[list[str]]) -> None:
        if len(cells[0]) != len(self.rows):
            raise Wrong(f"{self.path} has {len(cells[0])} rows, not {len(self.rows)}.")
        expected = [[_plain(value) for value in column] for column in zip(*self.rows, strict=True)]
        found = [_read_like(model[0], texts) for model, texts in zip(expected, cells, strict=True)]
        for got, wanted in zip(_sorted_rows(found), _sorted_rows(expected), strict=True):
            if not all(map(_same, got, wanted)):
                raise Wrong(f"{self.path} has {_shown(got)} where {_shown(wanted)} belongs.")
        if self.sorted_by:
            place = self.columns.index(self.sorted_by)
            if not all(map(_same, found[place], expected[place])):
                raise Wrong(f"{self.path} is not in the order of {self.sorted_by}.")


@dataclass
class TableOfFacts(Table):
    """The same rows under any column names, among other columns, with months in any spelling."""

    optional: Sequence[str] = ()

    def check(self, workspace: Path, answer: str) -> None:
        header, body = read_table(workspace, self.path)
        if len(body) != len(self.rows):
            raise Wrong(f"{self.path} has {len(body)} rows, not {len(self.rows)}.")
        names = [_plain(name) for name in header]
        wanted = {
            name: values
            for name, values in zip(self.columns, zip(*self.rows, strict=True), strict=True)
            if name not in self.optional or _plain(name) in names
        }
        choices = [self._holders(name, values, names, body) for name, values in wanted.items()]
        rows = list(zip(*wanted.values(), strict=True))
        wrong = Wrong(f"{self.path} has too few columns.")
        for choice in product(*choices):
            if len(dict(choice)) == len(choice):
                try:
                    table = Table(self.path, list(wanted), rows, self.sorted_by)
                    return table.compare([cells for _, cells in choice])
                except Wrong as error:
                    wrong = error
        raise wrong

    def _holders(
        self, name: str, values: Sequence[Any], names: list[str], body: list[list[str]]
    ) -> list[tuple[int, list[str]]]:
        """The columns that have these values. One that is named as another fact is that fact."""
        others = {_plain(column) for column in self.columns} - {_plain(name)}
        alone, found = Table(self.path, [name], [[value] for value in values]), []
        for at in (at for at, given in enumerate(names) if given not in others):
            cells = [row[at] for row in body]
            if all(re.fullmatch(r"\d{4}-\d\d", str(value)) for value in values):
                years = {value[:4] for value in values}
                cells = [_month(cell, min(years) if len(years) == 1 else "") for cell in cells]
            with suppress(Wrong):
                alone.compare([cells])
                found.append((at, cells))
        if not found:
            raise Wrong(f"No column of {self.path} {names[:12]} has the right values of {name}.")
        return found


@dataclass
class Labels(Expectation):
    """One row for each item, and nine labels in ten as the templates were model-labelled."""

    path: str
    columns: tuple[str, str]
    labels: Mapping[str, str]
    any_names: bool = False

    def by_facts(self, optional: Sequence[str] = ()) -> Expectation:
        return replace(self, any_names=True)

    def check(self, workspace: Path, answer: str) -> None:
        if not self.any_names:
            return self._compare(*read_columns(workspace, self.path, self.columns))
        columns = zip(*read_table(workspace, self.path)[1], strict=True)
        for items, labels in permutations(columns, 2):
            with suppress(Wrong):
                return self._compare(items, labels)
        raise Wrong(f"No two columns of {self.path} give each {self.columns[0]} its right label.")

    def _compare(self, items: Sequence[str], labels: Sequence[str]) -> None:
        expected = {_plain(item): _plain(label) for item, label in self.labels.items()}
        if sorted(map(_plain, items)) != sorted(expected):
            raise Wrong(f"{self.path} does not have one row for each {self.columns[0]}.")
        right = sum(expected[_plain(i)] == _plain(v) for i, v in zip(items, labels, strict=True))
        if right < LABELS_NEEDED * len(expected):
            raise Wrong(f"{right} of {len(expected)} labels are right.")


@dataclass
class Lines(Expectation):
    path: str
    lines: Sequence[str]
    ordered: bool = False

    def check(self, workspace: Path, answer: str) -> None:
        found = [line.strip() for line in _text(_read(workspace, self.path)).splitlines()]
        found = [line for line in found if line]
        if missing := Counter(self.lines) - Counter(found):
            raise Wrong(f"{self.path} lacks {missing.total()} lines, such as {min(missing)!r}.")
        if extra := Counter(found) - Counter(self.lines):
            raise Wrong(f"{self.path} has {extra.total()} lines too many, such as {min(extra)!r}.")
        if self.ordered and found != list(self.lines):
            raise Wrong(f"{self.path} is not in order.")


@dataclass
class Folder(Expectation):
    """Just these files. Bytes must match; text may differ in line endings and outer space."""

    path: str
    files: Mapping[str, bytes | str | Expectation]

    def by_facts(self, optional: Sequence[str] = ()) -> Expectation:
        tables = {n: t.by_facts(optional) for n, t in self.files.items() if isinstance(t, Table)}
        return replace(self, files={**self.files, **tables})

    def replaces(self, name: str) -> bool:
        return name.startswith(f"{self.path}/")

    def check(self, workspace: Path, answer: str) -> None:
        inside = (path for path in (workspace / self.path).rglob("*") if path.is_file())
        found = {path.relative_to(workspace).as_posix() for path in inside}
        if missing := self.files.keys() - found:
            raise Wrong(f"{len(missing)} files are missing, such as {min(missing)}.")
        if extra := found - self.files.keys():
            raise Wrong(f"{len(extra)} files do not belong, such as {min(extra)}.")
        for name, content in self.files.items():
            data = _read(workspace, name)
            if isinstance(content, Expectation):
                content.check(workspace, answer)
            elif data != content and not (
                isinstance(content, str) and _text(data).strip() == content.strip()
            ):
                raise Wrong(f"{name} has the wrong content.")


@dataclass
class Answer(Expectation):
    """The final answer gives this value, and does not hedge it among others."""

    value: str | int | Decimal
    rivals: Iterable[str] = ()

    def check(self, workspace: Path, answer: str) -> None:
        if isinstance(self.value, str):
            named = {name for name in (self.value, *self.rivals) if _plain(name) in _plain(answer)}
            right = named == {self.value}
        else:
            numbers = [number(text) for text in re.findall(r"\d(?:[\d,.]*\d)?", answer)]
            # A sentence may repeat the question's dates; a pasted table is no answer.
            right = len(numbers) <= 8 and any(_same(n, float(self.value)) for n in numbers)
        if not right:
            raise Wrong(f"The answer is {answer[:200]!r}, not {self.value}.")


def table_of(
    path: str, rows: Iterable[Mapping[str, Any]], *columns: str, sorted_by: str | None = None
) -> Table:
    """A table of these columns of `rows`, or of all."""
    listed = list(rows)
    names = columns or tuple(listed[0])
    return Table(path, names, [[row[name] for name in names] for row in listed], sorted_by)


def number(text: str) -> float | None:
    """Reads 1250.5, $1,250.50 and 1.250,50 alike."""
    text = re.sub(r"[\s$£€%]|EUR|USD|GBP", "", text)
    grouped = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+", text)
    if text.rfind(",") > text.rfind(".") and not grouped:
        text = text.replace(".", "").replace(",", ".")
    text = text.replace(",", "")
    return float(text) if re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text) else None


def read_table(workspace: Path, path: str) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a CSV or xlsx file."""
    data = _read(workspace, path)
    try:
        rows = _workbook_rows(data) if path.endswith(".xlsx") else _csv_rows(_text(data))
    except Exception as error:  # A model can write anything, and each fault has its own type.
        raise Wrong(f"{path} cannot be opened as a table: {error}") from None
    stripped = ([cell.strip() for cell in row] for row in rows)
    header, *body = [row for row in stripped if any(row)] or [[]]
    if any(len(row) != len(header) for row in body):
        raise Wrong(f"{path} has rows of another width than its header.")
    return header, body


def read_columns(workspace: Path, path: str, columns: Sequence[str]) -> list[list[str]]:
    """The cells of a table that has just these columns, in any order."""
    header, body = read_table(workspace, path)
    names = [_plain(name) for name in header]
    if sorted(names) != sorted(map(_plain, columns)):
        raise Wrong(f"{path} has the columns {header[:12]}, not {list(columns)}.")
    return [[row[names.index(_plain(name))] for row in body] for name in columns]


def _month(cell: str, year: str) -> str:
    """As 2026-03, if the cell is a month. `year` is the only one that the data has, if any."""
    text = re.sub(r"[ T]00:00:00\S*$", "", cell).casefold()
    for place, start in enumerate(MONTHS, 1):
        text = re.sub(rf"\b{start}[a-zä]*\.?", str(place), text)
    for form in (
        r"(?P<year>\d{4})\W?(?P<month>\d\d?)(-(01|28|29|30|31))?",
        r"(0?1\W)?(?P<month>\d\d?)\W+(?P<year>\d{4})",
        r"(?P<month>\d\d?)(?P<year>)",
    ):
        if found := re.fullmatch(form, text):
            return f"{found['year'] or year}-{int(found['month']):02}"
    return cell


def _csv_rows(text: str) -> list[list[str]]:
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    return list(csv.reader(io.StringIO(text), delimiter=delimiter))


def _workbook_rows(data: bytes) -> list[list[str]]:
    import openpyxl

    sheet = openpyxl.load_workbook(io.BytesIO(data), data_only=True).worksheets[0]
    return [["" if cell is None else str(cell) for cell in row] for row in sheet.values]


def _read(workspace: Path, path: str) -> bytes:
    if not (workspace / path).is_file():
        raise Wrong(f"{path} does not exist.")
    return (workspace / path).read_bytes()


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip().casefold()
    return value if isinstance(value, date) else float(value)


def _read_like(model: Any, cells: list[str]) -> list[Any]:
    """A column's cells as values of the type of `model`."""
    if isinstance(model, str):
        return [_plain(cell) for cell in cells]
    if isinstance(model, float):
        numbers = [number(cell) for cell in cells]
        if None in numbers:
            raise Wrong(f"{cells[numbers.index(None)]!r} is not a number.")
        return numbers
    days = [re.sub(r"[ T]00:00:00\S*$", "", cell) for cell in cells]
    for form in DATE_FORMATS:
        with suppress(ValueError):
            return [datetime.strptime(day, form).date() for day in days]
    raise Wrong(f"The column that starts with {cells[0]!r} does not hold dates of one format.")


def _sorted_rows(columns: list[list[Any]]) -> list[tuple[Any, ...]]:
    # Numbers decide last, so that rounding cannot change which rows are compared.
    rows = zip(*columns, strict=True)
    return sorted(rows, key=lambda row: sorted(row, key=lambda value: isinstance(value, float)))


def _same(got: Any, wanted: Any) -> bool:
    if isinstance(got, float) and isinstance(wanted, float):
        return abs(got - wanted) <= ROUNDING
    return bool(got == wanted)


def _shown(row: Sequence[Any]) -> str:
    return f"({', '.join(map(str, row))})"
