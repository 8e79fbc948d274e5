"""How today's inputs differ from those that a recipe was saved on, in a way that matters."""

import calendar
import hashlib
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import PurePosixPath

from runner.errors import ToolError
from runner.files.globs import matches
from runner.files.inputs import find_input
from runner.formats import read_text
from runner.formats.tables import Tables, is_table, plain
from runner.formats.tables.names import quoted
from runner.formats.tables.notes import Note, worded
from runner.formats.tables.results import Rows
from runner.goal.model import Goal
from runner.goal.recipe import ColumnType, Filter, Input, Period, Recipe, Variation
from runner.sandbox.workspace import Workspace
from runner.wording import one_line

VARIATIONS: tuple[Variation, ...] = ("case", "spaces")
DATE = re.compile(r"(?<![\d.])((?:19|20)\d\d)(?:[-/](0[1-9]|1[0-2])(?:[-/]([0-3]\d))?)?(?!\d)")
ENOUGH_ROWS = 10
"""Fewer say nothing of a share."""
_ALIKE = 0.85
_STRAY = 0.02
"""The share of a column or a text that may be odd in any month."""
_TYPES: dict[str, ColumnType] = {
    "integer": "number",
    "decimal": "number",
    "date": "date",
    "timestamp": "date",
    "text": "text",
    "boolean": "boolean",
}
_WHOLE_ENDING = re.compile(rb'(\d[.,]\d\d|\d{4}-\d\d-\d\d|\d[./]\d\d?[./]\d{4})"?$')
_BY_POSITION = re.compile(
    r"""iloc\[[^\]]*,|csv\.reader|columns\[|columns *= *\[|\.split\(['"][,;\\]"""
)


class InputData:
    """The files of one input, read as one table or one text. Its methods raise `ToolError`."""

    def __init__(self, tables: Tables, files: Workspace, paths: list[str], sheet: str = "") -> None:
        self._tables, self._root, self.paths = tables, files.root, paths
        self._name = paths[0] if len(paths) == 1 else f"**/*{PurePosixPath(paths[0]).suffix}"
        self._name += f"#{sheet}" if sheet else ""
        self._counts: dict[str | None, Counter[str]] = {}

    @cached_property
    def rows(self) -> Rows:
        return self._tables.rows(self._name)

    @property
    def headers(self) -> dict[str, list[str]]:
        return {source.name: source.columns for source in self._tables.table(self._name).sources}

    @cached_property
    def blanks(self) -> dict[str, float]:
        """Each column's share of blank cells."""
        counts = (f"count(nullif(trim({quoted(c)}::VARCHAR), ''))" for c in self.rows.columns)
        [filled] = self.rows.fetch(f"SELECT {', '.join(counts)} FROM shown")
        shares = (1 - count / (self.rows.count or 1) for count in filled)
        return dict(zip(self.rows.columns, shares, strict=True))

    @cached_property
    def types(self) -> dict[str, ColumnType]:
        kinds = zip(self.rows.columns, self.rows.types, strict=True)
        return {c: "any" if self.blanks[c] == 1 else _TYPES.get(kind, "any") for c, kind in kinds}

    @property
    def set_aside(self) -> dict[str, Note]:
        """What the reader made of lines that are no ordinary rows, by kind."""
        return {note.kind: note for note in self.rows.notes if note.column is None}

    def column(self, name: str) -> str:
        if found := [column for column in self.rows.columns if plain(column) == plain(name)]:
            return name if name in found else found[0]
        raise ToolError(f'{self.paths[0]} has no column "{name}".')

    def counts(self, column: str | None) -> Counter[str]:
        """How often each value of a column occurs, or with None each line of the text."""
        if column not in self._counts:
            if column is None:
                texts = (read_text(self._root / path) for path in self.paths)
                found = Counter(line for text in texts for line in text.splitlines())
            else:
                cell = f"{quoted(self.column(column))}::VARCHAR"
                sql = f"SELECT {cell}, count(*) FROM shown WHERE trim({cell}) <> '' GROUP BY 1"
                found = Counter(dict(self.rows.fetch(f"{sql} ORDER BY 1")))
            self._counts[column] = found
        return self._counts[column]

    def dates(self, column: str) -> tuple[date, date] | None:
        cell = f"try_cast({quoted(self.column(column))} AS DATE)"
        [(first, last)] = self.rows.fetch(f"SELECT min({cell}), max({cell}) FROM shown")
        return (first, last) if first else None

    def tail(self, path: str) -> bytes:
        with (self._root / path).open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - 4000))
            return file.read().replace(b"\0", b"").rstrip(b"\x1a")  # UTF-16 ends the same way.


def spaced_words(text: str) -> str:
    """In this form, one text is in another if its words are, whatever lies between them."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def evened(text: str, variations: Collection[Variation] = VARIATIONS) -> str:
    text = text.casefold() if "case" in variations else text
    return " ".join(unicodedata.normalize("NFKC", text).split()) if "spaces" in variations else text


def is_alike(one: str, other: str) -> bool:
    """`paid late` is like `paid`, and `canceled` like `cancelled`. `unpaid` is not like `paid`."""
    one, other = spaced_words(one), spaced_words(other)
    if other.strip() and other in one:
        return True
    if re.sub(r"\D", "", one) != re.sub(r"\D", "", other):
        return False
    matcher = SequenceMatcher(None, one.replace(" ", ""), other.replace(" ", ""))
    return matcher.quick_ratio() > _ALIKE and matcher.ratio() > _ALIKE


def twins(values: Iterable[str], variations: Collection[Variation]) -> tuple[str, str] | None:
    """Two values that only these variations tell apart."""
    others = [variation for variation in VARIATIONS if variation not in variations]
    first: dict[str, str] = {}
    for value in values:
        known = first.setdefault(evened(value), value)
        if evened(known, others) != evened(value, others):
            return known, value
    return None


def spellings(counts: Mapping[str, int], text: str) -> Counter[str]:
    """How the text is written, where it stands inside the values."""
    pattern, found = re.compile(re.escape(text), re.IGNORECASE), Counter[str]()
    for value, count in counts.items():
        found.update(dict.fromkeys(pattern.findall(value), count))
    return found


def span(bounds: Iterable[str]) -> tuple[date, date] | None:
    """From the first day of the earliest year, month or day to the last of the latest."""
    days = []
    for found in filter(None, map(DATE.search, bounds)):
        year, month, day = (int(part or 0) for part in found.groups())
        length = calendar.monthrange(year, month or 12)[1]
        days += [date(year, month or 1, min(day, length) or 1)]
        days += [date(year, month or 12, min(day or length, length))]
    return (min(days), max(days)) if days else None


def files_in(workspace: Workspace, pattern: str) -> list[str]:
    """The files in a glob's folder. Only its last part and `**` are wild: a folder has any name."""
    folder = pattern.rpartition("/")[0]
    top = folder.removesuffix("**").rstrip("/") or "."
    entries = workspace.entries(top, recursive=folder.endswith("**"))
    return [
        entry.path
        for entry in (entries if workspace.exists(top) else ())
        if entry.kind == "file" and not PurePosixPath(entry.path).name.startswith(("~$", "."))
    ]


def fitting(pattern: str, paths: Iterable[str]) -> list[str]:
    return [p for p in paths if matches(pattern.rpartition("/")[2], PurePosixPath(p).name)]


def drift(recipe: Recipe, goal: Goal, workspace: Workspace) -> str | None:
    """Why the recipe does not fit these parameters and files, if it does not."""
    try:
        return next(_Comparison(recipe, goal, workspace).differences(), None)
    except ToolError as error:
        return str(error)


class _Comparison:
    def __init__(self, recipe: Recipe, goal: Goal, workspace: Workspace) -> None:
        self._recipe, self._goal, self._workspace = recipe, goal, workspace
        self._values = recipe.values(goal.params)
        arguments = [str(value) for step in recipe.steps for value in step.args.values()]
        self._code = " ".join([*arguments, *self._values.values()])
        self._own = {*recipe.made(goal.params), *(self._filled(i.path) for i in recipe.inputs)}
        self._keys: dict[str, Counter[str]] = {}

    def _filled(self, text: str) -> str:
        return self._recipe.filled(text, self._goal.params)

    def differences(self) -> Iterator[str]:
        for name, value in self._recipe.fixed.items():
            if (now := self._values[name]) != value:
                yield f'Its steps work only where {name} is "{value}", and now it is "{now}".'
        for pattern, names in self._recipe.series.items():
            there = {path.name for path in find_input(self._goal.folder, pattern)} - self._own
            if set(names) <= set(self._values.values()) and (new := there - set(names)):
                yield f"{min(new)} is new, and the steps name only {', '.join(names)}."
        for needed in self._recipe.inputs:
            yield from self._of_input(needed)

    def _of_input(self, needed: Input) -> Iterator[str]:
        workspace, name = self._workspace, self._filled(needed.path)
        paths = [name] if workspace.exists(name) else []
        if "*" in needed.path:
            there = [path for path in files_in(workspace, name) if path not in self._own]
            paths = fitting(name, there)
            yield from self._of_files(needed, name, there, paths) if needed.files else ()
        if not paths:
            yield f"There is no {name} among the starting files."
        with Tables(workspace.root, paths, settings=workspace.tables) as tables:
            now = InputData(tables, workspace, paths, needed.sheet)
            for path in paths if needed.ends_in_newline is not None else ():
                tail, had_newline = now.tail(path), bool(needed.ends_in_newline)
                if not tail and had_newline and is_table(path):
                    yield f"{path} is empty, without even a header. Fetch it again, or remove it."
                if is_cut_off(tail, had_newline=had_newline):
                    yield (
                        f"{path} seems to be cut off in its last line. Fetch it again, or, if that "
                        "line is whole, end it with a line break."
                    )
            for path, header in now.headers.items() if needed.columns else ():
                yield from (f"{path} {words}" for words in self._of_header(needed, header))
            yield from (f"{name} {words}" for words in self._of_content(needed, now))

    def _of_files(
        self, needed: Input, pattern: str, there: list[str], paths: list[str]
    ) -> Iterator[str]:
        names = {PurePosixPath(path).name for path in there if is_table(path)}
        gone, new = set(needed.files) - names, names - set(needed.files)
        globs = [self._filled(one.path) for one in self._recipe.inputs if "*" in one.path]
        if missed := new.difference(*(fitting(glob, new) for glob in globs)):
            yield f"{min(missed)} is new, and the steps, which read {pattern}, would pass it over."
        # Files that come and go are ordinary. A gap among files that stay is not.
        if gone and not new and len(gone) < len(names) and fitting(pattern, gone):
            yield f"{pattern} lacks {min(gone)}, though the other files are there as before."
        first: dict[bytes, str] = {}
        for path in paths if new else ():
            with (self._workspace.root / path).open("rb") as file:
                has_rows = bool(file.readline() and file.readline())
                file.seek(0)
                twin = first.setdefault(hashlib.file_digest(file, "sha256").digest(), path)
            one, other = sorted(map(PurePosixPath, (twin, path)), key=lambda p: len(p.name))
            # Two people may hand in the same hours. Two months do not have the same rows.
            is_related = re.sub(r"\d", "", one.stem) in re.sub(r"\d", "", other.stem)
            if has_rows and is_related and one != other and new & {one.name, other.name}:
                yield f"{twin} and {path} are the same, so their rows would count twice."

    def _used(self, needed: Input) -> tuple[list[str], bool]:
        """The columns that the steps name or, if they go by position, all; and whether they do."""
        named = [name for name in needed.columns if spaced_words(name) in spaced_words(self._code)]
        by_position = bool(_BY_POSITION.search(self._code))
        return list(needed.columns) if by_position or not named else named, by_position

    def _of_header(self, needed: Input, header: list[str]) -> Iterator[str]:
        (used, by_position), found = self._used(needed), list(map(plain, header))
        has = f"Its columns are: {one_line(', '.join(header), 300)}."
        yield from (f'has no column "{name}". {has}' for name in used if plain(name) not in found)
        if by_position and found[: len(used)] != list(map(plain, used)):
            yield f"has its columns in another order. {has}"

    def _of_content(self, needed: Input, now: InputData) -> Iterator[str]:
        if needed.has_rows and not now.rows.count:
            yield "has a header and no rows."
        if needed.left_out is not None:
            for kind in sorted(now.set_aside.keys() ^ set(needed.left_out)):
                how = worded(now.set_aside[kind]) if kind in now.set_aside else f"no {kind} line"
                yield f"is laid out otherwise, and a step reads it line by line ({how})."
        for name in (name for name in self._used(needed)[0] if needed.columns[name] != "any"):
            then, kind = needed.columns[name], now.types[now.column(name)]
            if kind == "any" and now.blanks[now.column(name)] == 1:
                if now.rows.count >= ENOUGH_ROWS and name not in needed.blanks:
                    yield f'has nothing in the column "{name}".'
            elif kind not in (then, "any"):
                yield f'had the type {then} in the column "{name}", and now has {kind}.'
        for name, usual in needed.blanks.items():
            share = now.blanks[now.column(name)]
            if now.rows.count and _is_far_above(share, usual, now.rows.count):
                yield f'has {share:.0%} blanks in the column "{name}", where {usual:.0%} is usual.'
        for rule in needed.filters:
            yield from _of_filter(rule, self._filled(rule.value), now.counts(rule.column))
        for period in needed.periods:
            yield from self._of_period(period, now)
        yield from self._of_keys(needed, now)

    def _of_period(self, period: Period, now: InputData) -> Iterator[str]:
        wanted, found = span(map(self._filled, period.bounds)), now.dates(period.column)
        if wanted and found and not period.admits(wanted, found):
            yield (
                f'has dates from {found[0]} to {found[1]} in the column "{period.column}", and the '
                f"steps are written for {wanted[0]} to {wanted[1]}."
            )

    def _of_keys(self, needed: Input, now: InputData) -> Iterator[str]:
        for name, variations in needed.keys.items():
            own = self._keys[f"{needed.path}#{needed.sheet}#{name}"] = now.counts(name)
            partner = self._keys.get(needed.joins.get(name, ""), Counter())
            if pair := twins([*partner, *own], variations):
                yield (
                    f"has {pair[0][:60]!r} also spelled {pair[1][:60]!r} in the column "
                    f'"{name}", and the steps would take them for two. Spell them alike.'
                )
            is_apart = set(map(evened, own)).isdisjoint(map(evened, partner))
            if is_apart and 2 * min(len(own), len(partner)) >= ENOUGH_ROWS:
                yield (
                    f'has values like "{one_line(min(own), 60)}" in the column "{name}", and none '
                    f'matches those it is joined with, like "{one_line(min(partner), 60)}".'
                )


def _is_far_above(share: float, usual: float, count: int) -> bool:
    """Beside chance, a share itself moves from month to month, unless it is near 0 or 1."""
    variance = usual * (1 - usual)
    return share > usual + _STRAY + variance + 3 * math.sqrt(variance / count)


def _taking_over(rule: Filter, wanted: str, counts: Counter[str], total: int) -> str | None:
    """A spelling that was there before, and has now gained what the wanted one has lost."""

    def is_hit(value: str) -> bool:
        return evened(value, rule.ignores) == evened(wanted, rule.ignores)

    rivals = [value for value in rule.seen if not is_hit(value) and is_alike(value, wanted)]
    usual_hits = total * sum(share for value, share in rule.seen.items() if is_hit(value))
    hits = sum(count for value, count in counts.items() if is_hit(value))
    for value in rivals if hits < usual_hits else ():
        usual, now = total * rule.seen[value], counts[value]
        has_gained = 2 * (now - usual) >= usual_hits - hits
        if has_gained and _is_far_above(
            now / (now + hits), usual / (usual + usual_hits), now + hits
        ):
            return value
    return None


def _of_filter(rule: Filter, wanted: str, counts: Counter[str]) -> Iterator[str]:
    where = f' in the column "{rule.column}"' if rule.column else ""
    looks = f"{where}, and the steps look for {wanted!r}."
    total = counts.total()
    counts = spellings(counts, wanted) if rule.within else counts
    if rival := _taking_over(rule, wanted, counts, total):
        yield f"has {rival[:60]!r} far more often{looks} If that is the same, spell them alike."
    known = {evened(value, rule.ignores) for value in (wanted, *rule.seen)}
    new = {v: n for v, n in counts.items() if evened(v, rule.ignores) not in known}
    hits = sum(n for v, n in counts.items() if evened(v) == evened(wanted))
    is_parameter = wanted != rule.value
    for value, count in new.items():
        # Of a parameter's other values, the recipe cannot know the neighbours.
        is_near = evened(value) == evened(wanted) or (not is_parameter and is_alike(value, wanted))
        if is_near and (rule.column or count > _STRAY * counts[wanted]):
            yield f"now has {value[:60]!r}{looks} If that is the same, spell them alike."
    usual = sum(share for value, share in rule.seen.items() if evened(value) == evened(wanted))
    if not hits and (DATE.match(wanted) or (is_parameter and not usual)):
        yield f"has no such value{looks}"
    # A value may well be rare or absent one month, but not with a new one in its place.
    lost = usual * total - hits
    is_rarer = lost > hits and (not hits or usual * total >= ENOUGH_ROWS)
    if rule.lists_all and is_rarer and 2 * sum(new.values()) >= lost:
        yield f"has {max(new, key=new.__getitem__)[:60]!r}, which is new,{looks}"


def is_cut_off(tail: bytes, *, had_newline: bool) -> bool:
    """A last line with no line break is whole if it ends in cents, or a date, as all others do."""
    if not tail or tail.endswith((b"\n", b"\r")):
        return False
    lines = tail.splitlines()[1:] or [tail]
    *earlier, last = (bool(_WHOLE_ENDING.search(line)) for line in lines)
    if all(earlier) and (last or earlier[1:]):
        return not last
    # A word that ends other lines too is whole. A number may have lost a digit.
    *words, word = (re.split(rb"[,;\t]", line)[-1] for line in lines)
    return had_newline and not (word[-1:].isalpha() and word in words)
