"""A goal and a sheet, checked and named before anything runs."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from runner.batch.binding import Binding
from runner.batch.messages import Job, Outcome
from runner.batch.rows import read_sheet
from runner.batch.shipping import Shipper, digest, parcels_of, require_no_secrets
from runner.errors import SetupError
from runner.goal.loader import Template
from runner.goal.model import Goal


class Manifest:
    def __init__(
        self,
        template: Template,
        rows: Path,
        constants: Mapping[str, str],
        *,
        exclude: Iterable[Path],
        travels: bool,
    ) -> None:
        """`travels` says whether other machines are to work on it."""
        self.sheet = read_sheet(rows, template.parameters)
        self.binding = Binding(template, self.sheet, constants)
        self.shipper = Shipper(exclude)
        self.work = digest([template.data, str(rows.resolve()), constants])
        """Stands for the batch. Its rows may be edited: each has a key of its own."""
        self.rows: dict[str, int] = {}
        """The index of each row that can be run, by its key."""
        self.invalid: dict[int, Outcome] = {}
        self.models: set[str | None] = set()
        self._travels = travels
        self._name_rows()
        if not self.rows:
            raise SetupError(f"No row can be run. {self.invalid[0].reason}")
        self.sample = self.goal_for(next(iter(self.rows)))
        if travels:
            require_no_secrets(self.sample)

    def goal_for(self, key: str) -> Goal:
        if key not in self.rows:
            raise SetupError(f"This row is not in {self.sheet.path}.")
        return self.binding.goal_for(self.sheet.rows[self.rows[key]])

    def job_for(self, batch: str, key: str) -> Job:
        record = self.shipper.record(self.goal_for(key)) if self._travels else None
        parcels = parcels_of(record) if record else []
        return Job(batch, key, self.rows[key] + 1, os.urandom(8).hex(), record, parcels)

    def _name_rows(self) -> None:
        seen: Counter[str] = Counter()
        for index, row in enumerate(self.sheet.rows):
            try:
                record = self.shipper.record(self.binding.goal_for(row))
                if self._travels:
                    self.shipper.require_small(record)
            except SetupError as error:
                self.invalid[index] = Outcome("invalid", f"{self.sheet.path}:{row.line}: {error}")
                continue
            self.models.add(record.get("model"))
            content = digest(record)
            seen[content] += 1  # Equal rows are still run once each.
            self.rows[f"{content}-{seen[content]}"] = index
