"""Record what a recipe's steps rely on in their inputs. `engine/drift.py` holds them to it."""

from __future__ import annotations

import ast
import calendar
import glob
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import product
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, Literal

from runner.engine import drift
from runner.engine.drift import DATE, VARIATIONS, InputData, evened, spaced_words
from runner.errors import ToolError
from runner.files.globs import matches
from runner.formats import is_document
from runner.formats.tables import Tables, is_table, plain
from runner.formats.tables.names import has_rows, is_log, suffix
from runner.goal.placeholders import literal, placeholder
from runner.goal.recipe import Filter, Input, Period, Variation
from runner.recipes.finished_run import FinishedRun, Made
from runner.recipes.goal_file import GoalFile
from runner.recipes.parameters import templated
from runner.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from sqlglot import exp

Role = Literal["equal", "within", "from", "key", "blank", "evened"]
"""`from` is a lower bound. `evened` puts a column in its own place, in one case or trimmed."""

_EVENS: dict[Variation, set[str]] = {
    "case": {"lower", "upper", "casefold", "title", "capitalize", "ilike", "ignorecase"},
    "spaces": {"trim", "strip"},
}
_SEARCHES = ("contains", "starts_with", "ends_with", "regexp_matches", "instr", "strpos")
_WRITTEN = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict)
_METHODS: dict[Role, set[str]] = {
    "equal": {"isin", "eq", "ne", "between", "query", "map"},
    "within": {"contains", "startswith", "endswith", "search", "match"},
    "blank": {"isna", "notna", "isnull", "notnull", "fillna", "dropna"},
    "key": {"groupby", "merge", "join", "duplicated", "drop_duplicates", "pivot_table"},
}
_CATEGORIES = 12
_LISTED_FILES = 50
_LONGEST_VALUE = 100
_OWN_READERS = {"open", "csv", "read_csv", "read_excel", "read_text", "load_workbook"}
_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
    if name
}


@dataclass(frozen=True)
class _Condition:
    """A place where a query or a script compares, groups or joins."""

    role: Role
    words: set[str]
    """The names in it, of columns and functions alike, as `plain` gives them."""
    values: list[str] = field(default_factory=list)

    @property
    def ignores(self) -> list[Variation]:
        return [variation for variation, names in _EVENS.items() if names & self.words]


def _conditions_in(made: Made) -> list[_Condition]:
    if made.spec.language == "sql":
        query = made.query
        query.mend(())
        if query.tree:
            return list(_of_query(query.tree))
        values = [one.value for one in query.literals]  # Anything in it may be compared.
        return [_Condition("equal", set(), values), _Condition("key", set(map(plain, query.names)))]
    if made.spec.language == "python":
        return list(_of_script(ast.parse(made.code)))
    words = re.findall(r"\w{3,}", made.code)  # A command may search for any of them.
    return [_Condition("within", {plain(word)}, [word]) for word in words]


def _of_query(tree: exp.Expr) -> Iterator[_Condition]:
    from sqlglot import exp

    from runner.formats.tables.sql.syntax import called

    def found(role: Role, *nodes: exp.Expr) -> _Condition:
        inner = [n for node in nodes for n in node.walk(prune=lambda n: isinstance(n, exp.Where))]
        words = {
            plain(n.name) for n in inner if isinstance(n, exp.Identifier | exp.Var | exp.Anonymous)
        }
        words |= {n.key for n in inner if isinstance(n, exp.Trim | exp.ILike)}
        # A name in double quotes is a text if there is no such column.
        texts = [n for n in inner if isinstance(n, exp.Literal) or n.args.get("quoted")]
        values = [f"${n.name}" for n in inner if isinstance(n, exp.Placeholder)]
        return _Condition(role, words, [n.name for n in texts] + values)

    for node in tree.walk():
        if isinstance(node, exp.Like | exp.ILike) or called(node) in _SEARCHES:
            yield found("within", node)
        elif isinstance(node, exp.Is) or called(node) in ("coalesce", "ifnull"):
            yield found("blank", node)
        elif isinstance(node, exp.Predicate):
            is_bound = isinstance(node, exp.GT | exp.GTE) and not node.right.find(exp.Column)
            yield found("from" if is_bound else "equal", node)
            if len(list(node.find_all(exp.Column))) > 1:
                yield found("key", node)
        elif isinstance(node, exp.Case) and node.this:
            yield found("equal", node.this, *(branch.this for branch in node.args["ifs"]))
        elif isinstance(node, exp.Alias) and plain(node.alias) in found("evened", node.this).words:
            yield found("evened", node.this)
        elif isinstance(node, exp.Join | exp.Window | exp.Distinct | exp.Pivot):
            for part in ("using", "partition_by", "expressions"):
                yield from (found("key", key) for key in node.args.get(part) or ())
        if isinstance(node, exp.Select):
            yield from (found("key", key) for key in _grouped(node))


def _grouped(select: exp.Select) -> Iterator[exp.Expr]:
    """What tells the rows apart, also where it is named by position, by alias or by ALL."""
    group, selected = select.args.get("group"), select.selects
    if (group and group.args.get("all")) or select.args.get("distinct"):
        yield from selected
    named = {str(n): e for n, e in enumerate(selected, 1)} | {
        e.alias: e for e in selected if e.alias
    }
    yield from (named.get(key.name, key) for key in (group.expressions if group else ()))


def _of_script(tree: ast.Module) -> Iterator[_Condition]:
    compared: set[ast.AST] = set()
    only_copied: set[ast.AST] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Compare(ops=[ast.In() | ast.NotIn()], left=ast.Constant()):
                role: Role | None = "within"
            case ast.Compare(ops=[ast.Gt() | ast.GtE()]):
                role = "from"
            case ast.Compare():
                role = "equal"
            case ast.Call(func=ast.Attribute(attr=name)):
                role = next((role for role, names in _METHODS.items() if name in names), None)
            case ast.Assign(targets=[ast.Subscript() | ast.Attribute() as target], value=value):
                own = _words([target]) & _words([value])
                yield _Condition("evened", own | (_words([value]) & set().union(*_EVENS.values())))
                continue
            case ast.List() | ast.Dict() | ast.JoinedStr():
                only_copied.update(ast.walk(node))
                continue
            case _:
                continue
        if role:
            compared.update(ast.walk(node))
            yield _Condition(role, _words([node]), list(_values(node)))
            if role == "equal" and not any(
                isinstance(n, _WRITTEN) for n in ast.iter_child_nodes(node)
            ):
                yield _Condition("key", _words([node]))  # It is matched with other data.
    # A script can filter or group in ways without number, so whatever else it names may be used so.
    for node in ast.walk(tree):
        if node not in compared and isinstance(node, ast.Constant | ast.Call):
            yield _Condition("equal", set(), list(_values(node, deep=False)))
    for statement in ast.walk(tree):
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr):
            nodes = (n for n in ast.walk(statement) if n not in only_copied and n not in compared)
            yield _Condition("key", set(filter(None, map(_word, nodes))))


def _word(node: ast.AST) -> str:
    match node:
        case ast.Constant(value=str(word)) | ast.Attribute(attr=word):
            return plain(word)
        case ast.keyword(arg="case", value=ast.Constant(value=False)):
            return "ignorecase"
    return ""


def _words(nodes: Iterable[ast.AST]) -> set[str]:
    return {word for node in nodes for inner in ast.walk(node) if (word := _word(inner))}


def _values(top: ast.AST, *, deep: bool = True) -> Iterator[str]:
    for node in ast.walk(top) if deep else [top]:
        match node:
            case ast.Call(
                args=[ast.Constant(int(year)), ast.Constant(int(month)), ast.Constant(int(day)), *_]
            ):
                yield f"{year}-{month:02}-{day:02}"
            case ast.Constant(value=str(text)):  # It may be a query, as in "status == 'paid'".
                yield from (text, *(inner for _, inner in re.findall(r"""(['"])(.+?)\1""", text)))
            case ast.Constant(value=int(number)):
                yield str(number)


def relied_on(calls: list[Made], goal: GoalFile, files: Workspace, task: str) -> list[Any]:
    """The recipe's `inputs`: each one that is a parameter, and each file that the calls read."""
    recorder = _Recorder(calls, goal, files, task)
    groups = recorder.groups()
    found = [one for name, paths in groups.items() for one in recorder.of(name, paths, groups)]
    bare = {placeholder(p.name) for p in goal.parameters if p.kind != "value"}
    found += [Input(path=path) for path in sorted(bare - {one.path for one in found})]
    return [one.model_dump(exclude_defaults=True) for one in found]


def left_alone(run: FinishedRun, made: Made) -> list[str] | None:
    """Globs for the names that a bulk step passed over or made. Those are no news in a quiet month.

    None if it may never be idle: a year passes and a text may be respelled, and then it would
    find nothing for ever.
    """
    files, where = next(iter(made.args.values()), ""), made.args.get("where", "")
    if not made.spec.bulk or DATE.search(f"{files} {where}") or " text " in spaced_words(where):
        return None
    if not made.changed:
        return made.leaves
    tree = run.store.tree(made.files_after)
    there = [PurePosixPath(path) for path, node in tree.items() if node.kind == "file"]
    folders = {PurePosixPath(path).parent for path in made.changed if path not in tree}
    # Beside IMG_*.jpg, which the step took, not every *.jpg is known to be none of its business.
    taken = {PurePosixPath(path).suffix.lower() for path in made.changed}
    endings = {path.suffix.lower() for path in there} - taken
    names = Counter(
        re.sub(r"\d+", "[0-9]*", glob.escape(path.name))
        for path in there
        if path.parent in folders and (path.suffix.lower() in taken or not path.suffix)
    )
    common = (name for name, _ in names.most_common(_CATEGORIES))
    return sorted({*(f"*{ending}" for ending in endings if ending), *common})


class _Recorder:
    def __init__(self, calls: list[Made], goal: GoalFile, files: Workspace, task: str) -> None:
        self._goal, self._files, self._task = goal, files, spaced_words(task)
        self._code = spaced_words(" ".join(made.code for made in calls))
        self._conditions = [found for made in calls for found in _conditions_in(made)]
        given = [one.value for one in goal.parameters if one.kind == "file"]
        # A command does not tell what it has read.
        self._read = {m: m.sources or [path for path in given if path in m.code] for m in calls}
        self._paths = sorted({path for paths in self._read.values() for path in paths})
        self._read_names = {PurePosixPath(path).name for path in self._paths}
        self._keys: dict[str, set[str]] = {}

    def groups(self) -> dict[str, list[str]]:
        """The files that were read, under their own name or, if no step has that, a glob's."""
        named = {one.value for one in self._goal.parameters}
        groups = defaultdict[str, list[str]](list)
        for path in self._paths:
            where = PurePosixPath(path)
            if not self._files.exists(path) or (is_document(path) and not is_table(path)):
                continue
            folder = str(where.parent)
            if len(where.parts) > 2:  # A deeper folder, such as a month's, may not come again.
                folder = f"{where.parts[0]}/**"
            globs = [g for g in self._goal.globs if folder == "." and matches(g, path)]
            is_named = spaced_words(where.name if "/" in path else where.stem) in self._code
            pattern = globs[0] if globs else str(PurePosixPath(folder, f"*{where.suffix}"))
            groups[path if path in named or is_named else pattern].append(path)
        return groups

    def of(self, name: str, paths: list[str], named: Collection[str]) -> Iterator[Input]:
        keys: dict[str, Any] = {"path": templated(name, self._goal.parameters)}
        if paths != [name]:
            there = drift.files_in(self._files, name)
            there = [path for path in there if path not in named]
            paths = drift.fitting(name, there) or paths
            tables = sorted(PurePosixPath(path).name for path in there if is_table(path))
            keys["files"] = tables if is_table(name) and len(tables) <= _LISTED_FILES else []
        readers = [made for made, read in self._read.items() if not set(paths).isdisjoint(read)]
        with suppress(ToolError), Tables(self._files.root, paths, settings=self._files.tables) as t:
            whole = InputData(t, self._files, paths)
            if is_log(name) or suffix(name) in (".csv", ".tsv", ".jsonl", ".ndjson"):
                keys["ends_in_newline"] = all(whole.tail(path).endswith(b"\n") for path in paths)
                if any(drift.is_cut_off(whole.tail(path), had_newline=False) for path in paths):
                    del keys["ends_in_newline"]
            if not (is_table(name) or (has_rows(name) and readers[0].spec.language == "sql")):
                if (filters := list(self._filters(whole, None))) or has_rows(name):
                    yield Input(**keys, filters=filters)
                return
            sheets = t.table(paths[0]).sources[0].sheets
            used = [sheet for sheet in sheets if spaced_words(sheet) in self._code]
            for sheet in used if sheets[1:] and used else [""]:
                table = InputData(t, self._files, paths, sheet)
                if any(map(_reads_by_itself, readers)):
                    keys["left_out"] = sorted(table.set_aside)
                yield Input(**keys, sheet=sheet, **self._of_table(table, f"{keys['path']}#{sheet}"))

    def _templated(self, text: str) -> str:
        return templated(text, [one for one in self._goal.parameters if one.kind == "value"])

    def _of_table(self, table: InputData, label: str) -> dict[str, Any]:
        headers = [set(map(plain, header)) for header in table.headers.values()]
        columns = {
            c: kind for c, kind in table.types.items() if all(plain(c) in h for h in headers)
        }
        merges = any(one.role == "key" and "merge" in one.words for one in self._conditions)
        found: dict[str, Any] = {"columns": columns, "has_rows": table.rows.count > 0}
        found |= {"blanks": {}, "keys": {}, "joins": {}, "filters": [], "periods": []}
        for name, kind in columns.items():
            roles = {one.role for one in self._naming(name)}
            filters = list(self._filters(table, name)) if kind in ("text", "number", "any") else []
            found["filters"] += filters
            is_key = "key" in roles
            # pandas merges on the columns that two tables share, which it need not be told.
            if kind == "text" and (is_key or merges):
                is_key = self._add_key(found, table, name, f"{label}#{name}", is_named=is_key)
            if not (spaced_words(name) in self._code or is_key or filters):
                continue
            if kind == "date":
                found["periods"] += self._periods(table, name)
            # Blanks that the steps ask about are news, and those that they only copy are harmless.
            if "blank" not in roles and kind != "any" and (kind != "text" or is_key or filters):
                found["blanks"][name] = round(table.blanks[name], 3)
        return found

    def _naming(self, column: str) -> list[_Condition]:
        return [one for one in self._conditions if plain(column) in one.words]

    def _ignored(self, column: str, uses: list[_Condition]) -> list[Variation]:
        """What all these uses even out, or the steps do for the whole column."""
        done = {v for one in self._naming(column) if one.role == "evened" for v in one.ignores}
        return [v for v in VARIATIONS if v in done or (uses and all(v in u.ignores for u in uses))]

    def _add_key(
        self, found: dict[str, Any], table: InputData, name: str, label: str, *, is_named: bool
    ) -> bool:
        """Returns whether the steps do tell rows apart by it."""
        values = set(table.counts(name))
        partner = next((key for key, other in self._keys.items() if _overlap(values, other)), None)
        self._keys[label] = values
        both = values | self._keys.get(partner or "", set())
        ignored = self._ignored(name, [one for one in self._naming(name) if one.role == "key"])
        even = [v for v in VARIATIONS if v not in ignored and not drift.twins(both, [v])]
        found["keys"][name] = even if is_named or partner else []
        found["joins"] |= {name: partner} if partner else {}
        return is_named or bool(partner)

    def _filters(self, table: InputData, column: str | None) -> Iterator[Filter]:
        """`column` is None for the lines of a text."""
        names = set(map(plain, table.rows.columns)) if column else set()
        uses = defaultdict[tuple[str, bool], list[_Condition]](list)
        for one in self._conditions:
            is_here = plain(column) in one.words if column else bool(one.words)
            if one.role in ("equal", "within") and (is_here or (column and not names & one.words)):
                for value in self._texts(one):
                    uses[value, one.role == "within" or not column].append(one)
        counts = table.counts(column) if uses else Counter()
        known = set(map(evened, counts))
        for (value, within), ones in uses.items():
            if plain(value) in names or not spaced_words(value).strip():
                continue
            is_named = bool(column) and any(one in self._naming(column or "") for one in ones)
            seen = drift.spellings(counts, value) if within else counts
            is_there = bool(seen) if within else evened(value) in known
            lists_all = not within and len(counts) <= _CATEGORIES and len(counts) < counts.total()
            if column and table.types[column] == "number":
                # A year or a week that is the last so far is a period. Other numbers are amounts.
                if not (is_named and is_there and value == max(counts, key=float)):
                    continue
            elif not is_there and (not is_named or not re.search(r"[^\W\d_]{2}", value)):
                continue
            yield Filter(
                column=column,
                value=self._templated(value) if is_there else literal(value),
                within=within,
                ignores=self._ignored(column or "", ones),
                seen={
                    text: round(count / counts.total(), 5)
                    for text, count in seen.items()
                    if lists_all or within or drift.is_alike(text, value)
                },
                lists_all=lists_all,
            )

    def _texts(self, one: _Condition) -> Iterator[str]:
        """Its values, with the parameters in, and of a pattern the parts that are plain text."""
        for value in one.values:
            value = self._goal.values.get(value[1:], value) if value[:1] == "$" else value
            parts = re.split(r"[%|^$]|\.\*", value) if one.role == "within" else [value]
            if PurePosixPath(value).name not in self._read_names:
                yield from (part for part in parts if len(part) < _LONGEST_VALUE)

    def _periods(self, table: InputData, column: str) -> Iterator[Period]:
        found, names = table.dates(column), set(map(plain, table.rows.columns))
        uses = [one for one in self._conditions if one.role in ("equal", "within", "from")]
        uses = [one for one in uses if plain(column) in one.words or not names & one.words]
        dated = [(one, m[0]) for one in uses for v in self._texts(one) if (m := DATE.search(v))]
        bounds = sorted({bound.replace("/", "-") for _, bound in dated})
        bounds = [b for b in bounds if not any(o != b and o.startswith(b) for o in bounds)]
        months = sorted({n for one in uses if plain(column) in one.words for n in _months(one)})
        if found and months and all(len(bound) == 4 for bound in bounds):
            years = bounds or [str(found[1].year - (found[1].month < months[0]))]
            bounds = [f"{year}-{month:02}" for year in years for month in (months[0], months[-1])]
        if not (found and (wanted := drift.span(bounds))):
            return
        if wanted[1].day == 1 and wanted[0] < wanted[1]:  # It ends before that day.
            bounds[-1] = str(wanted[1] - timedelta(days=1))
        is_given = self._is_given(bounds[0], with_year=bool(dated))
        if is_given and not months and all(one.role == "from" for one, _ in dated):
            return  # "Since then" holds for ever.
        # A period that the model chose is meant to be the latest. A day may stand for its month.
        for latest, length in product((not is_given, False), (len("2026-03-01"), len("2026-03"))):
            tried = list(dict.fromkeys(bound[:length] for bound in bounds))
            period = Period(column=column, bounds=list(map(self._templated, tried)), latest=latest)
            if (wanted := drift.span(tried)) and period.admits(wanted, found):
                yield period
                return

    def _is_given(self, bound: str, *, with_year: bool) -> bool:
        year, month = bound[:4], int(bound[5:7] or 0)
        spelled = [f"{month:02}", str(month), *(n for n in _MONTHS if _MONTHS[n] == month)]
        has_year = f" {year} " in self._task
        has_month = any(f" {word} " in self._task for word in spelled)
        return (has_year or not with_year) and (has_month or (has_year and month <= 1))


def _months(one: _Condition) -> Iterator[int]:
    marks = one.words | {value.lower() for value in one.values}
    yield from (_MONTHS[mark] for mark in map(str.lower, one.values) if mark in _MONTHS)
    for number in (int(value) for value in one.values if re.fullmatch(r"0?[1-9]|1[0-2]", value)):
        if "quarter" in marks and number <= 4:
            yield from (3 * number - 2, 3 * number)
        elif {"month", "%m"} & marks:
            yield number


def _overlap(one: set[str], other: set[str]) -> bool:
    return 2 * len(one & other) > min(len(one), len(other)) > 0


def _reads_by_itself(made: Made) -> bool:
    """Then no reader of ours sets a title or a total aside for it."""
    if made.spec.language != "python":
        return not made.spec.language
    nodes = ast.walk(ast.parse(made.code))
    return any(getattr(n, "id", getattr(n, "attr", "")) in _OWN_READERS for n in nodes)
