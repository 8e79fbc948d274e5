"""What DBOS does not keep: each batch's settings and spending, files, and which workers live."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from runner.batch.records import RoundSettings, dump, parse
from runner.errors import SetupError
from runner.steplog.folders import new_run_id

_SCHEMA_LOCK = 0x72756E6E6572
_tables = sa.MetaData()
_batches = sa.Table(
    "runner_batches",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("work", sa.Text, nullable=False, index=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("terms", sa.JSON, nullable=False),
    sa.Column("tokens", sa.BigInteger, nullable=False, default=0),
    sa.Column("cost", sa.Double, nullable=False, default=0),
    sa.Column("submitted", sa.Double, nullable=False),
)
_archives = sa.Table(
    "runner_parcels",
    _tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
_workers = sa.Table(
    "runner_workers",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("alive_until", sa.Double, nullable=False),
    sa.Column("only_batch", sa.Text),
    sa.Column("withdrawals", sa.JSON, nullable=False),
)


@dataclass(frozen=True)
class Batch:
    id: str
    settings: RoundSettings
    tokens: int
    cost: float

    @property
    def overspent(self) -> str | None:
        """Why no more may be spent."""
        for name, limit in self.settings.budget.items():
            if (self.cost if name == "cost" else self.tokens) >= limit:
                amount = f"${limit:g}" if name == "cost" else f"{limit:,.0f} tokens"
                return f"The budget of {amount} is used up. Raise it with --budget {name}=N."
        return None


class Store:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        is_sqlite = engine.dialect.name == "sqlite"
        self._insert: Any = sqlite.insert if is_sqlite else postgresql.insert
        # The database's clock, since those of the machines may differ.
        seconds = "(julianday('now') * 86400)" if is_sqlite else "date_part('epoch', now())"
        self._now = sa.literal_column(seconds, sa.Double)
        with engine.begin() as db:
            lock = f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})"
            db.execute(sa.text("BEGIN IMMEDIATE" if is_sqlite else lock))
            _tables.create_all(db)

    def earlier_batches(self, work: str) -> list[tuple[str, str]]:
        """The id and model of each batch of this work, the latest first."""
        query = sa.select(_batches.c.id, _batches.c.model).where(_batches.c.work == work)
        return [(r.id, r.model) for r in self._run(query.order_by(_batches.c.submitted.desc()))]

    def open_batch(self, batch: str | None, work: str, model: str, settings: RoundSettings) -> str:
        """Give a batch new settings. Without an id, start one."""
        batch = batch or new_run_id()
        values = {"work": work, "model": model, "terms": dump(settings), "submitted": self._now}
        self._upsert(_batches, batch, values)
        return batch

    def batch(self, batch: str) -> Batch:
        for row in self._run(sa.select(_batches).where(_batches.c.id == batch)):
            try:
                return Batch(batch, parse(RoundSettings, row.terms), row.tokens, row.cost)
            except ValueError:
                break
        raise SetupError(f"Batch {batch} is damaged in the database. Run it again with --fresh.")

    def spend(self, batch: str, tokens: int, cost: float) -> None:
        more = {"tokens": _batches.c.tokens + tokens, "cost": _batches.c.cost + cost}
        self._run(sa.update(_batches).where(_batches.c.id == batch).values(more))

    def has_archive(self, name: str) -> bool:
        return bool(self._run(sa.select(_archives.c.name).where(_archives.c.name == name)))

    def put_archive(self, name: str, data: bytes) -> None:
        self._run(self._insert(_archives).values(name=name, data=data).on_conflict_do_nothing())

    def archive(self, name: str) -> bytes:
        for row in self._run(sa.select(_archives.c.data).where(_archives.c.name == name)):
            return bytes(row.data)
        raise SetupError(f"The files {name} are gone from the database.")

    def beat(
        self, worker: str, seconds: float, only_batch: str | None, withdrawals: dict[str, str]
    ) -> None:
        """Say that a worker lives for so much longer, and which rounds it has left, and why."""
        values = {"only_batch": only_batch, "withdrawals": withdrawals}
        self._upsert(_workers, worker, values | {"alive_until": self._now + seconds})

    def sign_off(self, workers: Iterable[str]) -> None:
        self._run(sa.delete(_workers).where(_workers.c.id.in_(workers)))

    def living_workers(self, batch: str | None = None) -> dict[str, dict[str, str]]:
        """Each worker's withdrawals. With `batch`, only of those that may work on it."""
        living = self._run(sa.select(_workers).where(_workers.c.alive_until > self._now))
        return {w.id: w.withdrawals for w in living if not batch or w.only_batch in (None, batch)}

    def _upsert(self, table: sa.Table, key: str, values: dict[str, Any]) -> None:
        insert = self._insert(table).values(id=key, **values)
        self._run(insert.on_conflict_do_update(index_elements=["id"], set_=values))

    def _run(self, statement: Any) -> list[Any]:
        with self._engine.begin() as db:
            result = db.execute(statement)
            return list(result) if result.returns_rows else []
