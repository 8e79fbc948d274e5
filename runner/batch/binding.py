"""Match a sheet's columns to a goal's parameters."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from runner.batch.rows import Row, Sheet, plain
from runner.errors import SetupError
from runner.goal.loader import Template
from runner.goal.model import Goal


class Binding:
    """Raises `SetupError` if a parameter that has no default has no column either."""

    def __init__(self, template: Template, sheet: Sheet, constants: Mapping[str, str]) -> None:
        template.preview(constants)
        self.template, self.sheet, self.constants = template, sheet, constants
        found = {name: self._columns_for(name) for name in template.parameters}
        self._columns = {name: at for name, at in found.items() if at and name not in constants}
        self._overridden = [name for name in constants if found[name]]
        for name in template.required:
            if name not in self._columns and name not in constants:
                raise self._missing(name)

    def goal_for(self, row: Row) -> Goal:
        """Raises `SetupError` for a row that cannot be run."""
        if row.problem:
            raise SetupError(row.problem)
        params = dict(self.constants)
        for name, columns in self._columns.items():
            if value := next((row.cells[at] for at in columns if row.cells[at].strip()), None):
                params[name] = str(value)
            elif self.template.parameters[name] is None:
                raise SetupError(
                    f'"{name}" is empty. Fill it in, or give it a default under "params".'
                )
        return self.template.resolve(params)

    def remarks(self) -> Iterator[str]:
        for name in self._overridden:
            yield f'--set gives "{name}" to every row, so its column is not used.'
        for name, default in self.template.parameters.items():
            if name not in self._columns and name not in self.constants:
                yield f'No column is called "{name}", so every row takes its default, "{default}".'
        if not self._columns:
            yield "No column is a parameter of the goal, so every row does the same work."

    def _columns_for(self, name: str) -> list[int]:
        """Several only if no row fills two, as when JSON rows spell one key in two ways."""
        sheet, others = self.sheet, self.template.parameters.keys() - {name}
        found = [
            at
            for at, column in enumerate(sheet.columns)
            if plain(column) == plain(name) and column not in others
        ]
        if len(found) > 1 and any(
            len({r.cells[at] for at in found} - {""}) > 1 for r in sheet.rows
        ):
            listed = " and ".join(f'{at + 1} ("{sheet.columns[at]}")' for at in found)
            raise SetupError(f'{sheet.path}: columns {listed} both give "{name}". Rename one.')
        return found

    def _missing(self, name: str) -> SetupError:
        columns = {plain(column): column for column in self.sheet.columns}
        near = get_close_matches(plain(name), columns, n=1)
        listed = ", ".join(f'"{column[:40]}"' for column in self.sheet.columns[:20])
        return SetupError(
            f'{self.sheet.path}: no column gives the parameter "{name}". The columns are {listed}. '
            + (f'Rename "{columns[near[0]]}"' if near else "Add one with that name in the header")
            + f", or pass --set {name}=VALUE."
        )
