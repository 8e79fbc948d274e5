"""An edit of a table that is in a file, in terms of places in that file."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Places:
    """Where a table is. A row is its `Record.line`, and a column its index in `Record.cells`."""

    header: int
    """0 if there is no header."""
    rows: list[int]
    """The rows of data, from the top. Titles, totals and blank rows are not among them."""
    columns: list[int]


@dataclass(frozen=True)
class Edit:
    """The table as it is to be. What is not named here stays as it is."""

    old: Places
    rows: list[int | None]
    """For each row from the top, the place that it has now, or None if it is new."""
    columns: list[int | None]
    """The same for each column from the left."""
    names: dict[int, str]
    """The header of each new or renamed column, by its index in `columns`."""
    cells: dict[tuple[int, int], Any]
    """Each changed or new value, by its indexes in `rows` and `columns`. None empties a cell."""

    @property
    def deleted(self) -> list[int]:
        return sorted(set(self.old.rows) - set(self.rows))

    @property
    def dropped(self) -> list[int]:
        return sorted(set(self.old.columns) - set(self.columns))

    @property
    def reorders_rows(self) -> bool:
        kept = [row for row in self.rows if row is not None]
        return kept != sorted(kept)

    @property
    def changes_nothing(self) -> bool:
        is_in_place = self.rows == self.old.rows and self.columns == self.old.columns
        return is_in_place and not self.names and not self.cells


@dataclass(frozen=True)
class Origins:
    """Where a new table's rows and columns were in the old one, counting from 0. None is new."""

    rows: list[int | None]
    columns: list[int | None]
