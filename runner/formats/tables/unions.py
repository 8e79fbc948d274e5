"""The table that a name stands for."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from runner.formats.tables.names import literal, plain, quoted
from runner.formats.tables.notes import Note
from runner.formats.tables.sources import Source
from runner.formats.tables.type_inference import shown_by


class Table:
    """One source, or like files joined by column name."""

    def __init__(self, name: str, sources: list[Source], is_union: bool) -> None:
        self.name, self.sources, self.is_union = name, sources, is_union
        self._join()

    def settle(self) -> None:
        for source in self.sources:
            source.settle()
        self._join()

    def _join(self) -> None:
        if self.is_union:
            habits = shown_by((source.name, source.habits) for source in self.sources)
            for source in self.sources:
                source.adopt(habits)
        self._places: dict[str, dict[int, int]] = {}  # a column, and where each source has it
        spellings: dict[str, str] = {}
        for number, source in enumerate(self.sources):
            for at, column in enumerate(source.columns):
                name = spellings.setdefault(plain(column), column)
                if number in self._places.get(name, ()):
                    name = column
                self._places.setdefault(name, {})[number] = at
        self.columns = list(self._places)
        self.notes = [note for source in self.sources for note in source.notes]
        self._as_text: set[str] = set()
        for column, places in self._places.items():
            self.notes += self._join_column(column, places)

    def _join_column(self, column: str, places: dict[int, int]) -> list[Note]:
        found = [(self.sources[n], self.sources[n].readings[at]) for n, at in places.items()]
        families = {_family(r.type): s.label for s, r in found if not r.empty}
        if len(families) > 1:
            self._as_text.add(column)
            found = [(source, r) for source, r in found if r.type == "VARCHAR"]
        notes = [
            replace(note, table=source.label, column=column)
            for source, reading in found
            for note in reading.notes
        ]
        # Each file needs its own answer, but one of each fact is enough.
        facts = {note.kind: note for note in reversed(notes) if note.stance == "fact"}
        notes = [note for note in notes if note.stance != "fact" or facts[note.kind] is note]
        if len(families) > 1 and "VARCHAR" not in families:
            names = list(families.values())
            notes.append(Note("type_differs", "doubt", self.name, column, values=names))
        if lacking := [s.name for n, s in enumerate(self.sources) if n not in places]:
            note = Note("column_missing", table=self.name, column=column, values=lacking[:1])
            notes.append(replace(note, more=len(lacking) - 1))
        return notes

    @property
    def adds_filename(self) -> bool:
        return self.is_union and {"filename", "file_stem"}.isdisjoint(map(str.lower, self.columns))

    def sql(self, filename: bool = False, as_text: bool = False) -> str:
        selects = []
        for number, source in enumerate(self.sources):
            cells = []
            for column, places in self._places.items():
                cell = "NULL"
                if number in places:
                    cell = source.cell(places[number], as_text or column in self._as_text)
                cells.append(f"{cell} AS {quoted(column)}")
            if filename and self.adds_filename:
                cells.append(f"{literal(source.name)} AS filename")
                cells.append(f"{literal(PurePosixPath(source.name).stem)} AS file_stem")
            selects.append(f"SELECT {', '.join(cells)} FROM {source.scan}")
        return " UNION ALL ".join(selects)


def _family(sql_type: str) -> str:
    if re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL\(.*\)|DOUBLE|FLOAT", sql_type):
        return "number"
    if sql_type.startswith("STRUCT"):
        return "STRUCT"
    return "DATE" if sql_type.startswith("TIMESTAMP") else sql_type
