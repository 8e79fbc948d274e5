"""What the first prompt says of the inputs, as data, and its wording."""

from dataclasses import dataclass, field
from typing import Literal

from runner.formats.tables.names import quoted, spelled
from runner.wording import counted, one_line


@dataclass(frozen=True)
class ColumnSketch:
    name: str
    type: str
    values: list[str] = field(default_factory=list)
    """All that it holds, where they are few."""
    like: list[str] = field(default_factory=list)
    span: tuple[str, str] | None = None
    has_blanks: bool = False
    meaning: str = ""
    matches: list[str] = field(default_factory=list)
    """Its values that the request's words match, as they are spelled here."""
    references: tuple[str, str] | None = None
    """The table and the column whose keys it holds."""

    def declared(self, *, typed: bool = True) -> str:
        kind = (
            self.type.upper() if self.type.isalpha() else self.type
        )  # A list's fields have names.
        words = [spelled(self.name), kind * typed]
        if self.references:
            words.append("REFERENCES {}({})".format(*map(spelled, self.references)))
        return " ".join(filter(None, words))

    @property
    def comment(self) -> str:
        def listed(values: list[str]) -> str:
            shown = (one_line(v, 80 if v in self.matches else 50) for v in values)
            return ", ".join(f"'{value}'" if self.type == "text" else value for value in shown)

        samples = list(dict.fromkeys([*self.matches, *(self.values or self.like)]))
        some = samples[: max(len(self.matches), 2)]
        facts = [
            self.meaning,
            listed(samples) if self.values else some and f"like {listed(some)}",
            self.span and " to ".join(self.span),
            self.has_blanks and "some empty",
        ]
        return ", ".join(str(fact) for fact in facts if fact)


@dataclass(frozen=True)
class TableSketch:
    table: str
    """What a query may call it; empty if only its path will do."""
    path: str
    columns: list[ColumnSketch]
    kind: Literal["file", "files", "listing"] = "file"
    rows: int = 0
    remarks: list[str] = field(default_factory=list)
    names_only: bool = False

    @property
    def text(self) -> str:
        head = f"CREATE TABLE {spelled(self.table) if self.table else quoted(self.path)} ("
        if self.names_only:
            return f"{head}{', '.join(c.declared(typed=False) for c in self.columns)});"
        rows = f'"{self.path}", ' * bool(self.table) + counted(self.rows, "row")
        about = {
            "file": rows,
            "files": f"{rows} from all these files",
            "listing": "a row for each file",
        }
        lines = [f"{head} -- {about[self.kind]}"]
        for number, column in enumerate(self.columns, 1):
            comment = column.comment and f" -- {column.comment}"
            lines.append(column.declared() + "," * (number < len(self.columns)) + comment)
        return "\n".join([*lines, ");", *self.remarks])


@dataclass(frozen=True)
class TextSketch:
    path: str
    lines: list[str]
    is_whole: bool = False
    is_sample: bool = False
    """It stands for a folder's like files."""
    is_document: bool = False

    @property
    def text(self) -> str:
        if not self.lines:
            return f"{self.path} is empty."
        source = f'read_text("{self.path}")' if self.is_document else self.path
        verb = "holds" if self.is_whole else "has lines like"
        return "\n".join([f"{source}{', for example,' * self.is_sample} {verb}:", *self.lines])


@dataclass(frozen=True)
class Profile:
    overview: str = ""
    """The names of the files and folders."""
    parts: list[TableSketch | TextSketch] = field(default_factory=list)
    today: str = ""
    """Given where a table has dates."""

    @property
    def text(self) -> str:
        # By its name in SQL, since a program that has the date typed in cannot be saved.
        today = [f"current_date is {self.today}."] * bool(self.today)
        return "\n".join([self.overview, *(part.text for part in self.parts), *today])

    @property
    def tables(self) -> list[TableSketch]:
        return [part for part in self.parts if isinstance(part, TableSketch)]

    @property
    def columns(self) -> list[ColumnSketch]:
        return [column for table in self.tables for column in table.columns]

    @property
    def whole_files(self) -> list[str]:
        """Those that are quoted in full."""
        texts = (part for part in self.parts if isinstance(part, TextSketch))
        return [text.path for text in texts if text.is_whole and text.lines]
