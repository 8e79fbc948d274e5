"""The table that a name stands for."""

import re
from pathlib import PurePosixPath

from runner.formats.tables.names import literal, plain, quoted
from runner.formats.tables.notes import Note
from runner.formats.tables.sources import Source, shown_by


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
        self.notes = [
            note if isinstance(note, Note) else Note("remark", table=source.name, values=[note])
            for source in self.sources
            for note in source.notes
        ]
        self._as_text: set[str] = set()
        for column, places in self._places.items():
            found = [(self.sources[n], self.sources[n].readings[at]) for n, at in places.items()]
            families = {_family(r.type): s.name for s, r in found if not r.empty}
            if len(families) > 1:
                self._as_text.add(column)
                found = [(source, r) for source, r in found if r.type == "VARCHAR"]
            notes = [
                f"{reading.note} (in {source.name})" if self.is_union else reading.note
                for source, reading in found
                if reading.note
            ][:1]
            if len(families) > 1 and "VARCHAR" not in families:
                notes.append(f"text, as its type differs in {' and '.join(families.values())}")
            if lacking := [s.name for n, s in enumerate(self.sources) if n not in places]:
                more = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
                notes.append(f"missing from {lacking[0]}{more}")
            if notes:
                said = "; ".join(notes)
                self.notes.append(Note("remark", table=self.name, column=column, values=[said]))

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
