"""The `table` and `sql` checks, and the counts that `same_as` takes from the starting files."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from runner.checks.files import Files, selects
from runner.checks.predicates import Failed
from runner.checks.queries import Queries, is_input, is_result, querying
from runner.errors import SetupError, ToolError
from runner.files.globs import covers, is_glob
from runner.files.snapshots import LARGE_FILE_BYTES
from runner.formats.tables import Rows, as_text, is_table
from runner.formats.tables.names import quoted
from runner.formats.tables.notes import worded
from runner.formats.tables.results import NoColumn
from runner.goal.check import Check
from runner.goal.model import Goal, locate
from runner.steplog.events import Evidence
from runner.wording import counted, one_line

_MOST_VALUES = 20
_NOT_CSV = re.compile(rb'\s*(```|\[\s*[{\[]|\{\s*"|\|.*\n\|[ :]*-)')  # a fence, JSON or Markdown


def baseline(goal: Goal, files: Files) -> dict[str, str]:
    """The digests that a snapshot may lack: of files that are counted, or too large to store."""
    digests: dict[str, str] = {}
    for index, check in enumerate(goal.checks):
        if (count := check.rows or check.count) and count.same_as:
            digests |= files.digests(count.same_as)
        if check.sql:
            _require_select(check.sql, locate(goal, "checks", index, "sql"))
            for entry in files.workspace.entries(recursive=True):
                may_be_read = is_table(entry.path) or entry.path in check.sql
                if entry.size > LARGE_FILE_BYTES and may_be_read:
                    digests[entry.path] = files.digest(entry)
    return digests


def _require_select(sql: str, where: str) -> None:
    import duckdb

    try:
        kinds = [statement.type.name for statement in duckdb.extract_statements(sql)]
    except duckdb.Error as error:
        fault = str(error).partition("\n")[0]
        raise SetupError(f'{where}: "sql" cannot be read. {fault}. Correct the query.') from None
    if kinds != ["SELECT"]:
        raise SetupError(f'{where}: "sql" must be one SELECT, which gives true or false.')


def check_sql(goal: Goal, check: Check, files: Files) -> tuple[str, Evidence]:
    """What the query has shown, and how much that is worth. Raises `Failed`."""
    from runner.formats.tables.sql import Query

    sql = check.subject.strip()
    query = Query(sql)
    names = [name.removeprefix("./") for name in query.tables]
    results = [name for name in names if "." in name and not is_input(goal, files, name)]
    about = f"A check on {_joined(results) or 'the tables'}"
    try:
        for name in filter(is_table, results):
            _require_table_file(name, files)  # A query alone would settle for a similar name.
        with querying(goal, files, names, [one.value for one in query.literals]) as queries:
            return queries.either_way(lambda: _require_true(goal, files, queries, sql, about))
    except Failed as failure:
        failure.detail += f" The query: {sql}"
        raise
    except ToolError as error:
        # The database's message may quote the query, and with it an expected value.
        cause = "check the columns' values"
        if isinstance(error, NoColumn):
            cause = f"it needs a column `{error.name}`"
        raise Failed(f"{about} could not run: {cause}.", f"{error}\nThe query: {sql}") from None


def _require_true(
    goal: Goal, files: Files, queries: Queries, sql: str, about: str
) -> tuple[str, Evidence]:
    found = queries.beyond_doubt(sql)
    # For a model's sake, a missing column may be taken for text. A check must not guess.
    if guesses := [note for note in found.notes if note.kind in ("name_as_text", "near_column")]:
        raise NoColumn(worded(guesses[0]), guesses[0].values[0], has_near=False)
    _require_clean_csv(found, files)
    values = [value for row in found.head(2) for value in row]
    is_blind = found.sources and all(
        path in files.starting and not is_result(goal, path) for path in found.sources
    )
    blind = "It reads only starting files, as they were, so it says nothing of the result."
    if len(values) == 1 and values[0] is True:
        proven = f"This query is true: {one_line(sql, 300)}"
        return (f"{proven}. {blind}", "existence") if is_blind else (proven, "content")
    gave = "several values" if values else "no row"
    if len(values) == 1:
        gave = "NULL" if values[0] is None else one_line(as_text(values[0]), 80)
    advice = f' {blind} Name a file that is to change under "changed".' if is_blind else ""
    raise Failed(f"{about} failed: the values are not right.", f"It gave {gave}, not true.{advice}")


def _require_table_file(name: str, files: Files) -> None:
    path = name if files.entry(name) or is_table(name) else name.rsplit("#", 1)[0]
    if is_glob(path) and not files.entry(path):
        if not files.selected(path):
            raise Failed(f"No file matches {path}.")
    elif not files.require_file(path).size:
        raise Failed(f"{path} is empty.")


def _require_clean_csv(rows: Rows, files: Files) -> None:
    """The reader forgives an input much. A new CSV file must open in other programs too."""
    new = [p for p in rows.sources if p.lower().endswith((".csv", ".tsv")) and _is_new(p, files)]
    for path in new:
        with files.workspace.open(path) as file:
            if _NOT_CSV.match(file.read(200)):
                raise Failed(f"{path} is not plain CSV. Write a line of column names, then rows.")
    for note in rows.notes if new else ():
        if note.kind in ("ragged", "title") and any(selects(note.table, path) for path in new):
            raise Failed(f"{note.table} is not well-formed CSV. {one_line(worded(note), 200)}.")


def _is_new(path: str, files: Files) -> bool:
    entry = files.entry(path)
    return path not in files.starting and entry is not None and not files.origins(entry)


def check_table(goal: Goal, check: Check, files: Files) -> str:
    path = check.subject
    _require_table_file(path, files)
    try:
        with querying(goal, files, [path]) as queries:
            return queries.either_way(lambda: _require_shape(goal, check, files, queries))
    except ToolError as error:
        raise Failed(f"{path} cannot be read as a table. {one_line(str(error), 300)}") from None


def _require_shape(goal: Goal, check: Check, files: Files, queries: Queries) -> str:
    path = check.subject
    head = queries.as_read(f"select * from {quoted(path)} limit 0")
    _require_clean_csv(head, files)
    header = head.columns
    named = _columns(check, header)
    rows = _count(queries, path)
    found = f"{path} has {counted(rows, 'row')}" if rows else f"{path} has no rows"
    if any(note.kind == "left_out" for note in head.notes):
        found += " apart from totals"
    faults = [*_value_faults(check, named, queries.as_read)] if rows else []
    if check.ordered and (row := _first_out_of_order(check, named, queries.as_read)):
        faults.append(Failed(f"{path} is not sorted by {_order(check)}: see row {row:,}."))
    try:
        require_count(goal, check, files, rows, found)
    except Failed as failure:
        faults.insert(0, failure)
    if faults:
        reasons = " ".join(fault.detail.removeprefix(fault.problem).strip() for fault in faults)
        raise Failed(" ".join(fault.problem for fault in faults), reasons)
    others = [name for name in header if name not in named.values()]
    noun = "columns" if check.columns[1:] else "column"
    claims = [
        check.columns and f"the {noun} {_joined(check.columns)}",
        check.rows and counted(rows, "row"),
        check.unique and f"no {_joined(check.unique)} twice",
        check.not_null and f"no gap in {_joined(check.not_null)}",
        check.ordered and f"its rows sorted by {_order(check)}",
        check.accepted_values and f"only accepted values in {_joined([*check.accepted_values])}",
    ]
    if not (proven := [str(claim) for claim in claims if claim]):
        return f"{path} is a table with {counted(rows, 'row')}. Its content was not checked."
    listed = ", and ".join(filter(None, [", ".join(proven[:-1]), proven[-1]]))
    also = f" It also has {_joined(others[:10])}." if check.columns and others else ""
    further = " further" if check.accepted_values else ""
    # Such as a line of totals that was not counted as a row.
    also += "".join(f" {worded(note).removeprefix(f'{path}: ')}." for note in head.notes)
    return f"{path} has {listed}.{also} Its values were not checked{further}."


def _count(queries: Queries, name: str) -> int:
    ((rows,),) = queries.beyond_doubt(f"select count(*) from {quoted(name)}")
    return int(rows)


def _columns(check: Check, header: list[str]) -> dict[str, str]:
    """Each column that the check names, as the table spells it."""
    spelled = {_folded(name): name for name in header}
    of_cells = [*check.unique, *check.not_null, *check.accepted_values, *check.sort_keys]
    wanted = dict.fromkeys([*check.columns, *of_cells])
    has = "it has " + ", ".join(f"`{one_line(name, 40)}`" for name in header[:20])
    has += ", …" if header[20:] else ""
    if missing := [f"`{name}`" for name in wanted if _folded(name) not in spelled]:
        raise Failed(f"{check.table} has no column {' or '.join(missing)}; {has}.")
    if check.exact and header != [unicodedata.normalize("NFC", name) for name in check.columns]:
        listed = ", ".join(f"`{name}`" for name in check.columns)
        raise Failed(f"{check.table} must have exactly the columns {listed}, in that order; {has}.")
    return {name: spelled[_folded(name)] for name in wanted}


def _value_faults(
    check: Check, named: dict[str, str], query: Callable[[str], Rows]
) -> Iterator[Failed]:
    path, table = check.subject, quoted(check.subject)
    # Text of spaces is as empty as NULL, and spaces round a value do not make it another.
    cell = {name: f"nullif(trim({quoted(named[name])}::VARCHAR), '')" for name in named}
    for name in dict.fromkeys([*check.not_null, *check.unique]):
        ((rows, filled),) = query(f"select count(*), count({cell[name]}) from {table}")
        if not filled or (filled < rows and name in check.not_null):
            yield Failed(f"{path}: {counted(rows - filled, 'row has', 'rows have')} no {name}.")
    if check.unique:
        cells = ", ".join(cell[name] for name in check.unique)
        given = f"where {cells} is not null" if len(check.unique) == 1 else ""
        groups = (
            f"select concat_ws(', ', {cells}) k, count(*) n from {table} {given} group by {cells}"
        )
        ((repeats, example),) = query(f"select sum(n - 1), min(k) from ({groups}) where n > 1")
        if repeats:
            what = _joined(check.unique)
            what = f"{'an' if what[0].lower() in 'aeio' else 'a'} {what}"
            rows_repeat = counted(int(repeats), "row repeats", "rows repeat")
            yield Failed(f'{path}: {rows_repeat} {what}, such as "{one_line(example, 40)}".')
    for name, accepted in check.accepted_values.items():
        most = len(accepted) + _MOST_VALUES
        # Letter case can give one accepted value any number of spellings.
        group = f"lower({cell[name]})" if check.ignore_case else quoted(named[name])
        distinct = f"select min({quoted(named[name])}) from {table} group by {group} order by 1"
        values = query(distinct).head(most)
        if odd := [v for (v,) in values if not any(_is(v, a, check.ignore_case) for a in accepted)]:
            shown = ["empty" if v is None else f'"{one_line(str(v), 40)}"' for v in odd[:3]]
            reason = f"It may be: {', '.join(accepted)}."
            yield Failed(f"{path}: {name} may not be {' or '.join(shown)}.", reason)


def _first_out_of_order(
    check: Check, named: dict[str, str], query: Callable[[str], Rows]
) -> int | None:
    """Counted from the first row of data. Empty cells may come last or first."""
    keys = [
        f"k{at} {'desc' if falls else 'asc'}" for at, falls in enumerate(check.sort_keys.values())
    ]
    cells = ", ".join(f"{quoted(named[name])} k{at}" for at, name in enumerate(check.sort_keys))
    numbered = f"select {cells}, row_number() over () n from {quoted(check.subject)}"
    found = []
    for end in ("last", "first"):
        order = ", ".join(f"{key} nulls {end}" for key in keys)
        ranked = f"select n, rank() over (order by {order}) r from ({numbered})"
        falls = f"select n from ({ranked}) qualify r < lag(r) over (order by n)"
        ((row,),) = query(f"select min(n) from ({falls})")
        if row is None:
            return None
        found.append(int(row))
    return max(found)


def _order(check: Check) -> str:
    keys = (f"{name} descending" if falls else name for name, falls in check.sort_keys.items())
    return ", then ".join(keys)


def _is(value: Any, written: str, ignore_case: bool) -> bool:
    """Whether a typed cell has the value that a goal file wrote as text."""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        with suppress(InvalidOperation):
            scale = 100 if written.endswith("%") else 1
            return Decimal(str(value)) * scale == Decimal(written.removesuffix("%"))
    text = "" if value is None else str(value)
    if ignore_case or isinstance(value, bool):
        return _folded(text) == _folded(written)
    return unicodedata.normalize("NFC", text) == unicodedata.normalize("NFC", written)


def require_count(goal: Goal, check: Check, files: Files, number: int, found: str) -> None:
    """Holds the rows of `table`, or the files of `each`, to their count. Zero must be asked for."""
    count = check.rows or check.count
    least, most, source = 1, None, ""
    if count and count.same_as:
        least, noun = _size_of(goal, check, files, count.same_as)
        most, source = least, f" It needs one for each {noun} of {count.same_as}."
    elif count:
        least, most = (min(1, count.max or 0) if count.min is None else count.min), count.max
    if least <= number and (most is None or number <= most):
        return
    span = (
        f"at least {least}" if most is None else f"{least} to {most}".removesuffix(f" to {least}")
    )
    verdict = f", which is too {'few' if number < least else 'many'}" if number else ""
    raise Failed(f"{found}{verdict}.{source}", f"It should be {span}.")


def _size_of(goal: Goal, check: Check, files: Files, pattern: str) -> tuple[int, str]:
    """How many rows or files a `same_as` stands for, and which of the two."""
    paths = [path for path in files.starting if selects(pattern, path) and path != check.table]
    if pattern in files.starting or "#" in pattern:
        paths = [pattern]
    elif not paths or any(one.changed and covers(one.changed, pattern) for one in goal.checks):
        paths = [entry.path for entry in files.selected(pattern) if entry.path != check.table]
    if not paths:
        raise Failed(f"{pattern} does not exist, so {check.subject} cannot be compared with it.")
    if paths != [pattern] and not (check.table and is_glob(pattern) and all(map(is_table, paths))):
        return len(paths), "file"
    try:
        with querying(goal, files, [pattern]) as queries:
            return sum(_count(queries, path) for path in paths), "row"
    except ToolError as error:
        raise Failed(f"The rows of {pattern} could not be counted.", str(error)) from None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def _joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
