"""An UPDATE, INSERT, DELETE or ALTER TABLE, as a SELECT of what it would change.

So it is mended and checked like any query, and no new value is cast to its column's old type.
"""

from dataclasses import dataclass

from sqlglot import exp

from runner.errors import ToolError, did_you_mean
from runner.formats.tables.catalog import Table
from runner.formats.tables.edits import Origins
from runner.formats.tables.names import listed, literal, plain, quoted, spelled, unique
from runner.formats.tables.results import Rows
from runner.formats.tables.sql import Mention, Query
from runner.formats.tables.sql.pitfalls import needs_names
from runner.formats.tables.sql.syntax import span, span_of

EDITED = '"the edited table"'
_FORMS = (
    "UPDATE t SET a = 1 WHERE ..., INSERT INTO t (a, b) VALUES (1, 2), DELETE FROM t WHERE ..., "
    "or ALTER TABLE t with ADD, DROP or RENAME COLUMN"
)
_NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?"
_MOMENT = "[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?"


def edited_table(query: Query) -> Mention:
    tree = query.tree
    if not isinstance(tree, exp.Update | exp.Insert | exp.Delete | exp.Alter):
        raise _unreadable()
    parts = ("returning", "conflict", "order", "limit", "tables")
    if any(map(tree.args.get, parts)) or not tree.this or tree.this.args.get("joins"):
        raise _unreadable()
    if isinstance(tree, exp.Update):
        _check_update(tree)
    keyword = _keyword(query)
    if mention := next((one for one in query.mentions() if one.start > keyword), None):
        return mention
    raise _unreadable()


def _check_update(update: exp.Update) -> None:
    """Refuses the forms of other databases that would change every row here."""
    values = span_of(pair.expression or pair for pair in update.expressions)
    where, others = update.args.get("where"), update.args.get("from_")
    if not values or (where and (span(where.this) or values) <= values):
        raise _unreadable()
    joined = [others.this, *(j.this for j in others.this.args.get("joins") or [])] if others else []
    if len(joined) > 1 and update.this.name.lower() in (table.name.lower() for table in joined):
        raise ToolError("Name only the other table in FROM, and match the two in WHERE.")


def _keyword(query: Query) -> int:
    """Where the statement itself starts, after any WITH clause."""
    depth = 0
    for token in query.tokens:
        depth += (token.word == "(") - (token.word == ")")
        if query.tree and token.word == query.tree.key and not depth:
            return token.start
    raise _unreadable()


def _unreadable() -> ToolError:
    return ToolError(f"This statement cannot be read. Write {_FORMS}.")


@dataclass
class _Column:
    name: str
    origin: int | None
    type: str


class Statement:
    def __init__(self, query: Query, table: Table) -> None:
        self._query, self._table, self._mention = query, table, edited_table(query)
        types = table.types
        self._columns = [_Column(name, at, types[name]) for at, name in enumerate(table.columns)]
        self._given: list[_Column] = []  # Those for which the SELECT gives values.
        self.row = unique([*table.columns, "rowid"])[-1]
        """The column that numbers the table's rows."""
        tree = self._tree = query.parsed
        self.adds_rows = isinstance(tree, exp.Insert)
        self.alters_columns = isinstance(tree, exp.Alter)
        self.select = query.text[: _keyword(query)] + self._select()

    def _select(self) -> str:
        tree, text = self._tree, self._query.text
        if isinstance(tree, exp.Insert):
            names = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
            self._given = [self._column(name.name) for name in names]
            return f"FROM ({self._text(tree.expression)}\n)"
        name, start, end, alias = self._mention
        row = f"{quoted(alias or name)}.{quoted(self.row)}"
        source = f"{text[start:end]} AS {quoted(alias)}" if alias else text[start:end]
        if isinstance(tree, exp.Alter):
            values = [value for action in tree.args["actions"] for value in self._alter(action)]
        else:
            values = [value for pair in tree.expressions for value in self._assign(pair)]
            end = (span_of(pair.expression for pair in tree.expressions) or (0, end))[1]
            rest = (t for t in self._query.tokens if t.start >= end)
            if clause := next((t for t in rest if t.word in ("from", "using", "where")), None):
                source += f" {'WHERE' if clause.word == 'where' else ','}{text[clause.end :]}"
        # After THEN, "paid" is taken for text if it is no column.
        cells = "".join(f", CASE WHEN true THEN {v} END AS v{at}" for at, v in enumerate(values))
        return f"SELECT {row} AS at{cells} FROM {source}"

    def _text(self, node: exp.Expr | None) -> str:
        if not (place := node and span(node)):
            raise _unreadable()
        return self._query.text[slice(*place)]

    def _column(self, name: str) -> _Column:
        names = [column.name for column in self._columns]
        for spelling in (str, str.lower, plain):
            same = [column for column in self._columns if spelling(column.name) == spelling(name)]
            if len(same) == 1:
                return same[0]
        advice = did_you_mean(name, names) or " To add one, use ALTER TABLE ... ADD COLUMN."
        has = listed([*map(spelled, names)], 30)
        raise ToolError(f"No column {quoted(name)}. {self._table.name} has {has}.{advice}")

    def _assign(self, pair: exp.Expr) -> list[str]:
        if not isinstance(pair, exp.EQ) or not isinstance(pair.this, exp.Column | exp.Literal):
            raise _unreadable()
        self._given.append(self._column(pair.this.name))
        return [self._text(pair.expression)]

    def _alter(self, action: exp.Expr) -> list[str]:
        """Changes the columns, and gives the SQL for new values."""
        if isinstance(action, exp.ColumnDef):
            if action.find(exp.OnProperty):  # It is a part of a name, as in `Paid On`.
                raise ToolError("Put a name with spaces or signs in double quotes.")
            if self._is_taken(action.name, may_be=bool(action.args.get("exists"))):
                return []
            kind = action.args["kind"].sql("duckdb") if action.args.get("kind") else ""
            self._columns.append(_Column(action.name, None, kind))
            rule = action.find(exp.DefaultColumnConstraint, exp.ComputedColumnConstraint)
            generated = action.find(exp.GeneratedAsIdentityColumnConstraint)
            self._given.append(self._columns[-1])
            value = rule.this if rule else generated and generated.expression
            return [self._text(value) if rule or generated else "NULL"]
        if isinstance(action, exp.Drop) and action.args.get("kind") == "COLUMN":
            for name in action.find_all(exp.Identifier):
                self._columns.remove(self._column(name.name))
            if not self._columns:
                raise ToolError("A table needs at least one column.")
        elif isinstance(action, exp.RenameColumn):
            column, new = self._column(action.this.name), action.args["to"].name
            column.name = ""
            self._is_taken(new, may_be=False)
            column.name = new
        elif isinstance(action, exp.AlterColumn):
            raise ToolError(
                "A file's column has no type or rule apart from its values. To convert them, "
                "write UPDATE t SET a = CAST(a AS ...)."
            )
        else:
            raise _unreadable()
        return []

    def _is_taken(self, name: str, *, may_be: bool) -> bool:
        is_taken = name.lower() in (column.name.lower() for column in self._columns)
        if is_taken and not may_be:
            raise ToolError(f"{self._table.name} has a column {quoted(name)} already. Use UPDATE.")
        return is_taken

    def apply(self, found: Rows) -> tuple[Origins, int]:
        """Makes the table `EDITED` from the SELECT's rows. Also counts the rows that change."""
        database = found.database
        old = [f"c{at}" for at in range(len(self._table.columns))]
        database.execute(
            f"CREATE TABLE old AS SELECT *, row_number() OVER () - 1 AS n "
            f"FROM ({self._table.sql()}) t({', '.join(old)})"
        )
        given = found.columns if self.adds_rows else found.columns[1:]
        types = found.types if self.adds_rows else found.types[1:]
        if self.adds_rows:
            self._given = self._given or self._filled_by(given)
        if len(given) != len(self._given) or len(set(map(id, self._given))) < len(given):
            names = listed([spelled(column.name) for column in self._given])
            raise ToolError(f"Give one value for each of these columns, once: {names}.")
        new = {
            id(column): _typed(f"new.{quoted(name)}", kind, column)
            for column, name, kind in zip(self._given, given, types, strict=True)
        }
        before = ["NULL" if c.origin is None else f"old.c{c.origin}" for c in self._columns]
        after = [new.get(id(column)) for column in self._columns]
        database.execute(f"CREATE TABLE edit AS {self._rows(found, before, after)}")
        names = ", ".join(f"v{at} AS {quoted(c.name)}" for at, c in enumerate(self._columns))
        database.execute(f"CREATE VIEW {EDITED} AS SELECT {names} FROM edit")
        rows = list(found.fetch("SELECT n, is_changed FROM edit"))
        origins = Origins([row[0] for row in rows], [column.origin for column in self._columns])
        deleted = next(found.fetch("SELECT count(*) FROM old"))[0] - len(rows)
        return origins, max(deleted, sum(row[1] for row in rows))

    def _rows(self, found: Rows, before: list[str], after: list[str | None]) -> str:
        """SQL for the new rows: `n` is the old row's number, and `v0` the first value."""
        pairs = list(zip(before, after, strict=True))

        def select(n: str, is_changed: str, cells: list[str]) -> str:
            values = ", ".join(f"{cell} AS v{at}" for at, cell in enumerate(cells))
            return f"SELECT {n} AS n, {is_changed} AS is_changed, {values}"

        if isinstance(self._tree, exp.Delete):
            kept = select("n", "false", before)
            return f"{kept} FROM old ANTI JOIN shown ON n = shown.at ORDER BY n"
        if self.adds_rows:
            kept = select("n", "false", [f"{old}::VARIANT" if new else old for old, new in pairs])
            added = select("NULL", "true", [new or "NULL" for new in after])
            return f"{kept} FROM old UNION ALL {added} FROM shown new"
        twice = "SELECT 1 FROM (SELECT DISTINCT * FROM shown) t GROUP BY t.at HAVING count(*) > 1"
        if count := len(list(found.fetch(twice))):
            raise ToolError(
                f"{count} of the rows would each get several different values from FROM. "
                "Match on more columns, or group the other table first."
            )
        differ = [f"{new} IS DISTINCT FROM {old}::VARIANT" for old, new in pairs if new]
        differ = ["true"] if self.alters_columns else differ
        is_changed = f"CASE WHEN new.at IS NULL THEN false ELSE {' OR '.join(differ)} END"
        cells = [
            f"CASE WHEN new.at IS NULL THEN {old}::VARIANT ELSE {new} END" if new else old
            for old, new in pairs
        ]
        hits = "(SELECT DISTINCT * FROM shown) new"
        return (
            f"{select('n', is_changed, cells)} FROM old LEFT JOIN {hits} ON n = new.at ORDER BY n"
        )

    def _filled_by(self, names: list[str]) -> list[_Column]:
        """The columns of an INSERT that lists none."""
        rows = self._tree.expression.unnest()
        has_star = isinstance(rows, exp.Query) and rows.is_star
        if self._tree.args.get("by_name") or needs_names(self._table.columns, names, has_star):
            return [self._column(name) for name in names]
        return self._columns


def _typed(cell: str, kind: str, column: _Column) -> str:
    """SQL for a new value in its own type. Text such as '2026-03-14' takes its column's."""
    if kind != "text" or column.type in ("VARCHAR", "TEXT"):
        return f"{cell}::VARIANT"
    if column.type.startswith(("DATE", "TIMESTAMP")) or not column.type:
        moment = f"try_cast({cell} AS TIMESTAMP)"
        value = f"if(len({cell}) = 10, {moment}::DATE::VARIANT, {moment}::VARIANT)"
        fits, example = f"regexp_full_match({cell}, '{_MOMENT}') AND {moment} NOTNULL", "2026-03-14"
    elif column.type in ("TIME", "INTERVAL", "BOOLEAN"):
        value = f"try_cast({cell} AS {column.type})::VARIANT"
        fits, example = f"{value} NOTNULL", "true" if column.type == "BOOLEAN" else "08:30"
    else:
        value, example = f"try_cast({cell} AS DOUBLE)::VARIANT", "1250.5"
        fits = f"regexp_full_match({cell}, '{_NUMBER}') AND len({cell}) < 16"
    advice = literal(f"' does not fit {spelled(column.name)}. Write it like {example}.")
    refusal = f"WHEN regexp_matches({cell}, '[0-9]') THEN error('''' || {cell} || {advice})"
    otherwise = f"{refusal if column.type else ''} ELSE nullif({cell}, '')::VARIANT"
    return f"CASE WHEN {fits} THEN {value} {otherwise} END"
