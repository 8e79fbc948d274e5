"""What the first prompt says of the inputs, as data, and its wording."""

from dataclasses import dataclass, field
from typing import Literal

from runner.formats.tables.names import spelled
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

    @property
    def text(self) -> str:
        def listed(values: list[str]) -> str:
            shown = (one_line(value, 50) for value in values)
            return ", ".join(f"'{value}'" if self.type == "text" else value for value in shown)

        facts = [
            f"- {spelled(self.name)} {self.type}" + f": {listed(self.values)}" * bool(self.values),
            self.meaning,
            self.like and f"like {listed(self.like)}",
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
        title = f'{self.table} ("{self.path}")' if self.table else f'"{self.path}"'
        head = {
            "file": f"Table {title}, {counted(self.rows, 'row')}:",
            "files": f"Table {title}, {counted(self.rows, 'row')} from all these files:",
            "listing": f"Table {spelled(self.table)}, a row for each file:",
        }[self.kind]
        if self.names_only:
            return f"{head} {', '.join(column.name for column in self.columns)}"
        return "\n".join([head, *(column.text for column in self.columns), *self.remarks])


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

    @property
    def text(self) -> str:
        return "\n".join([self.overview, *(part.text for part in self.parts)])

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
