"""What a reader did to a table, or is unsure of, as data. Only `worded` makes a sentence of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from runner.errors import ToolError
from runner.formats.tables.names import literal, quoted
from runner.formats.tables.settings import TableSettings

Stance = Literal["fact", "doubt", "question"]
"""A `doubt` is one that a program can settle, and a `question` one that only a person can."""


@dataclass(frozen=True)
class Choice:
    """One way to read what is in doubt."""

    example: str
    """What the table gives when it is read so, such as `Agnès` or `1958-03-01`."""
    settings: TableSettings


@dataclass(frozen=True)
class Note:
    kind: str
    stance: Stance = "fact"
    table: str = ""
    """The file or sheet, as the `tables` key would name it."""
    column: str | None = None
    """None for a note about whole rows, which bears on every use of the table."""
    line: int | None = None
    values: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)


class Doubted(ToolError):
    """The result would depend on these doubts."""

    def __init__(self, notes: list[Note]) -> None:
        super().__init__("\n".join(map(worded, notes[:4])))
        self.notes = notes


def stop_at_doubts(notes: Iterable[Note], is_used: Callable[[str], bool]) -> None:
    """Raises `Doubted` for doubts about rows, or about a column that `is_used`."""
    doubts = [note for note in notes if note.stance != "fact"]
    if matter := [note for note in doubts if note.column is None or is_used(note.column)]:
        raise Doubted(matter)


def worded(note: Note) -> str:
    """The cause and, for a doubt, the way to say what is meant."""
    match note.kind, note.values:
        case "name_as_text", [name]:
            return f"{quoted(name)} is no column, so it is the text {literal(name)}"
        case "near_column", [name, near]:
            return f"There is no column {quoted(name)}, so {quoted(near)} was used"
    return ": ".join(filter(None, [note.table, *note.values]))


def notes_from(data: object) -> list[Note]:
    """Notes that a program in the sandbox sent as `asdict` gives them. Others are dropped."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(list[Note]).validate_python(data) if data else []
    except ValidationError:
        return []


def remarks(notes: Iterable[Note]) -> list[str]:
    """What the model is told beside a result."""
    return list(dict.fromkeys(map(worded, notes)))[:4]
