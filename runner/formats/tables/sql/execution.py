"""Run a query: stop at its doubts, mend it until DuckDB takes it, and say why if it never does."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import combinations

import duckdb
from sqlglot import exp

from runner.errors import ToolError
from runner.formats.tables.catalog import Table
from runner.formats.tables.database import cause
from runner.formats.tables.names import listed, plain, quoted, spelled
from runner.formats.tables.notes import Note, stop_at_doubts, worded
from runner.formats.tables.results import RESULT, NoColumn, Rows, flat_fields
from runner.formats.tables.sql import Query
from runner.formats.tables.sql.comparisons import Comparisons
from runner.formats.tables.sql.dialects import ON_OTHER_TYPES, ON_TEXT, PICKS, macro, on_text
from runner.formats.tables.sql.lineage import Lineage, Use, ViewColumn
from runner.formats.tables.sql.mending import bare_columns, nested_fields, plain_headers, qualifiers
from runner.formats.tables.sql.pitfalls import Pitfalls, unions_by_name
from runner.formats.tables.sql.quantities import by_figure
from runner.formats.tables.sql.syntax import Splice, changed
from runner.wording import one_line

_FILLERS = {"in", "on", "at", "of", "the", "is", "date", "name"}
_GAPS = ("label_missing", "label_renamed", "label_repeated", "file_unread")


class Execution:
    """`views` are the tables, by the names that they have in the query."""

    def __init__(
        self,
        query: Query,
        views: Mapping[str, Table],
        parameters: Mapping[str, str],
        *,
        doubts: bool,
        numbered: tuple[Table, str] | None = None,
    ) -> None:
        """`numbered` is a table that gets a column with its rows' numbers, and that column."""
        if missing := query.parameters - set(parameters):
            raise ToolError(f"${min(missing)} has no value. Write the value in its place.")
        self._query, self._views, self._numbered = query, views, numbered
        self._values = {name: parameters[name] for name in query.parameters}
        self._stops = doubts
        self._columns = {column for table in views.values() for column in table.columns}
        self._guesses: list[Note] = []
        self._respelled: list[Note] = []
        self._has_filename = bool({"filename", "filestem"} & set(map(plain, query.names)))
        if self._has_filename:
            query.hide_filename([view for view, table in views.items() if table.adds_filename])

    def rows(self, database: duckdb.DuckDBPyConnection) -> Rows:
        self._database, self._overloaded = database, set[str]()
        self._make_views({})
        texts = [found.value for found in self._query.literals if found.is_text]
        texts += [*self._query.quoted_names, *self._values.values()]
        for name in self._query.functions:
            if statement := macro(name, texts):
                database.execute(statement)
        names = self._bind()
        names = plain_headers(self._query, names) if self._query.is_loose else names
        lineage, text = self._lineage(), self._query.text
        database.execute(f"CREATE TABLE {RESULT} AS {self._safest()}", self._values or None)
        self._query.text = text
        return Rows(database, list(self._views.values()), self._notes(lineage), names)

    def _make_views(self, dates: Mapping[str, list[str]]) -> None:
        """`dates` are blank columns that are to be taken for dates."""
        for view, table in self._views.items():
            casts = ", ".join(f"{quoted(c)}::DATE AS {quoted(c)}" for c in dates.get(view, ()))
            cells = f"* REPLACE ({casts})" if casts else "*"
            if self._numbered and self._numbered[0] is table:
                cells += f", row_number() OVER () - 1 AS {quoted(self._numbered[1])}"
            rows = f"SELECT {cells} FROM ({table.sql(self._has_filename)})"
            self._database.execute(f"CREATE OR REPLACE VIEW {quoted(view)} AS {rows}")

    def _lineage(self) -> Lineage:
        return Lineage(self._query.parsed, {view: t.columns for view, t in self._views.items()})

    def _notes(self, lineage: Lineage) -> list[Note]:
        return (
            self._guesses
            + self._respelled
            + [
                note
                for view, table in self._views.items()
                for note in table.notes
                if not note.column or lineage.use_of(ViewColumn(view, note.column))
            ]
        )

    def _stop_at_doubts(self, lineage: Lineage) -> None:
        notes = [
            note
            for view, table in self._views.items()
            for note in table.notes
            if not note.column or _depends_on(note, ViewColumn(view, note.column), lineage)
        ]
        stop_at_doubts(notes if self._stops else [], lambda _: True)

    def _names(self, text: str) -> list[str]:
        """Has DuckDB bind a query without running it, and gives the names of its columns."""
        statement = f"DESCRIBE FROM ({text}\n)"
        if len(self._database.extract_statements(statement)) != 1:
            raise ToolError("Give one SELECT at a time. Join steps with WITH.")
        return [
            row[0] for row in self._database.execute(statement, self._values or None).fetchall()
        ]

    def _binds(self, text: str) -> bool:
        try:
            return bool(self._names(text))
        except duckdb.Error:
            return False

    def _bind(self) -> list[str]:
        """Mends the query wherever DuckDB's objection has one answer."""
        self._database.extract_statements(self._query.text)  # A syntax error is in its own terms.
        while True:
            lineage = self._lineage()
            self._stop_at_doubts(lineage)
            self._query.change(list(unions_by_name(self._query, lineage)))
            try:
                return self._names(self._query.text)
            except duckdb.BinderException as error:
                message = cause(error)
                mends = (self._mend_form, self._mend_name, self._overload)
                if not (any(mend(message) for mend in mends) or self._type_blanks()):
                    raise

    def _mend_form(self, message: str) -> bool:
        query, lineage = self._query, self._lineage()
        if "must appear in the GROUP BY" in message:
            for name, body in PICKS.items():
                self._database.execute(f"CREATE OR REPLACE MACRO {name}{body}")
            listing = (
                "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'"
            )
            aggregates = {name for (name,) in self._database.execute(listing).fetchall()}
            return query.change(list(bare_columns(query, lineage, aggregates)))
        if re.search("Cannot (compare|mix) values of type", message):
            return query.change(list(self._comparisons().text_in_order()))
        if re.search("Referenced table|a column named|Ambiguous reference", message):
            return query.change(list(qualifiers(query, lineage)))
        return False

    def _comparisons(self) -> Comparisons:
        return Comparisons(self._query, self._lineage(), dict(self._types()), self._database)

    def _mend_name(self, message: str) -> bool:
        query, names = self._query, []
        if name := _unknown_column(message):
            same = {c.lower(): c for c in sorted(self._columns) if _loose(c) == _loose(name) != ""}
            if same:
                return (
                    len(same) == 1
                    and name.lower() not in same
                    and query.rename(name, *same.values())
                )
            for table in self._views.values():
                for flat, (path, _) in flat_fields(self._database, table.types).items():
                    if _loose(flat) == _loose(name):
                        return query.change(list(nested_fields(query, name, path)))
            if query.quote_as_text(name):
                self._guesses.append(Note("name_as_text", values=[name]))
                return True
            names = [name]
        elif "STRUCT(" in message:  # DuckDB takes a table's name for its whole row.
            aliases = {alias.name for alias in query.find(exp.TableAlias)}
            names = [column.name for column in query.find(exp.Column) if column.name in aliases]
        for name in names:
            if (near := _only_near(name, self._columns)) and query.rename(name, near):
                self._guesses.append(Note("near_column", values=[name, near]))
                return True
        return False

    def _overload(self, message: str) -> bool:
        """Lets a function take the type that it was given, where that has a plain meaning."""
        call = re.search(
            r"argument types '\"?([^(\"]+)\"?\((?!VARCHAR)(TIME\b|INTERVAL|BOOLEAN)?", message
        )
        if not call or call[1] in self._overloaded:
            return False
        self._overloaded.add(call[1])
        if call[1] in ON_TEXT:
            forms = re.findall(r"\n\t.*?\((.*?)(?:, /)?\) ->", message)
            self._database.execute(on_text(call[1], {form.count(",") + 1 for form in forms}))
        elif call[1] in ON_OTHER_TYPES and call[2]:
            self._database.execute(ON_OTHER_TYPES[call[1]])
        else:
            return False
        return True

    def _type_blanks(self) -> bool:
        """A column with no values has no type, and DuckDB's date functions need one."""
        lineage = self._lineage()
        blank = [o for o, kind in self._types() if not kind and lineage.use_of(o) > Use.COPIED][:6]
        for some in (some for count in (1, 2, 3) for some in combinations(blank, count)):
            self._make_views({view: [c for v, c in some if v == view] for view, _ in some})
            if self._binds(self._query.text):
                return True
        return False

    def _types(self) -> Iterator[tuple[ViewColumn, str]]:
        for view, table in self._views.items():
            for column, sql_type in table.types.items():
                yield ViewColumn(view, column), sql_type

    def _safest(self) -> str:
        """The query, with its pitfalls mended."""
        query, types = self._query, dict(self._types())
        self._take(list(self._comparisons().across_kinds()))
        if query.is_loose:
            self._take(list(by_figure(query, self._lineage(), types, self._database)))
        self._take(Pitfalls(query, self._lineage(), types, self._values).keys())
        comparisons = self._comparisons()
        spellings = list(comparisons.spellings(self._values)) if query.is_loose else []
        self._respelled = comparisons.notes
        self._take(Pitfalls(query, self._lineage(), types, self._values).values() + spellings)
        return query.text

    def _take(self, wanted: list[Splice]) -> None:
        """Makes those changes that DuckDB takes."""
        query, taken = self._query, list[Splice]()
        if len(wanted) > 1 and self._binds(changed(query.text, wanted)):
            taken, wanted = wanted, []
        for change in wanted:
            if self._binds(changed(query.text, [*taken, change])):
                taken.append(change)
        query.change(taken)

    def explained(self, error: duckdb.Error) -> ToolError:
        """What went wrong and what to do about it, in few words."""
        message = cause(error)
        if isinstance(error, duckdb.OutOfMemoryException):
            return ToolError(
                "The query needs too much memory. Filter or group sooner, and check each join's ON."
            )
        if name := _unknown_column(message):
            return self._no_column(name)
        first, _, rest = message.partition("\n")
        if isinstance(error, duckdb.ParserException):
            advice = "Put a name with spaces or signs in double quotes."
            return ToolError(f"SQL {one_line(first, 200)}. {advice}")
        if call := re.search(r"argument types '(.*)'", first):
            first = f"There is no {call[1].replace('~~', 'LIKE').replace('_LITERAL', '')}."
            if re.match(r"\"?(regexp_)?replace\"?\((DEC|BIGINT|DOUBLE|DATE)", call[1]):
                first += " The column is already a number or a date: use it as it is."
            elif "VARCHAR" in call[1]:
                first += " Convert text with to_number(x) or to_date(x, 'DMY')."
        elif "must appear in the GROUP BY" in first:
            first = (
                first.partition(" must appear")[0] + " must be in GROUP BY, or inside sum(), max()."
            )
        elif rest.startswith(("Did you mean", "Candidate tables")):
            first += " " + rest.partition("\n")[0]
        notes = [f" {worded(note)}." for note in self._notes(self._lineage()) if note.column]
        return ToolError(one_line(first, 250) + "".join(notes[:2]))

    def _no_column(self, name: str) -> ToolError:
        if name.lower() in map(str.lower, self._columns):
            return ToolError(
                f"{quoted(name)} is not a column at that place. Select it in the inner query."
            )
        has = "; ".join(
            f"{table.name} has {listed([spelled(column) for column in table.columns], 30)}"
            for table in self._views.values()
        )
        problem = f"No column {quoted(name)} here. {has or 'The query names no table in FROM'}."
        if near := get_close_matches(name, sorted(self._columns), n=1, cutoff=0.7):
            problem += f" Did you mean {spelled(near[0])}?"
        return NoColumn(problem, name, has_near=bool(near))


def _depends_on(note: Note, origin: ViewColumn, lineage: Lineage) -> bool:
    """Whether the result can depend on a doubt about a column, for all that the query says."""
    use = lineage.use_of(origin)
    if note.kind in ("date_order", "decimal_mark"):
        return use > Use.STATED
    if note.is_as_written:
        return use > (Use.COPIED if note.stance == "question" else Use.READ)
    if note.kind in _GAPS and lineage.is_tested_for_null(origin):
        return False
    if note.kind == "label_missing" and lineage.has_stand_in(origin):
        return False
    stand_ins = [ViewColumn(origin.view, column) for column in note.values[1:]]
    return bool(use) and not (note.kind == "label_renamed" and all(map(lineage.use_of, stand_ins)))


def _only_near(name: str, columns: set[str]) -> str | None:
    """The one column whose name differs only by a word that says little, as `In stock` does."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"[^\W_]+|[%#]", text.lower())) - _FILLERS

    near = [column for column in columns if words(column) == words(name) != set()]
    return near[0] if len(near) == 1 and near[0].lower() != name.lower() else None


def _loose(name: str) -> str:
    return re.sub(r"[^\w%#]", "", plain(name))


def _unknown_column(message: str) -> str | None:
    found = re.search(
        r'(?:Referenced column|a column named|^Column) "(.*?)"(?: not| was not| does not|\n|$)',
        message,
    )
    return found[1] if found else None
