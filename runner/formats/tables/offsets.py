"""Times are local, as written. Where their offsets from UTC would change a result, we ask."""

from collections.abc import Iterable

from runner.formats.tables.dates import offset_sql
from runner.formats.tables.names import literal
from runner.formats.tables.notes import Choice, Note
from runner.formats.tables.readings import trimmed
from runner.formats.tables.sources import Source

Place = tuple[Source, int]


def ahead_sql(source: Source, at: int) -> str:
    """SQL for the minutes by which a cell's value is ahead of UTC."""
    return "0" if source.readings[at].is_utc else offset_sql(trimmed(source.cell(at, as_text=True)))


def has_offsets(source: Source, at: int) -> bool:
    return source.readings[at].has_offsets and source.settings.get("times") != "local"


def stamped(places: Iterable[Place]) -> str:
    """SQL for the times that have an offset, or nothing. `file` is NULL once that is settled."""
    rows = " UNION ALL ".join(
        f"SELECT {source.cell(at)} AS moment, {ahead_sql(source, at)} AS ahead, "
        f"{source.cell(at, as_text=True)} AS spelled, "
        f"{'NULL::VARCHAR' if source.readings[at].is_utc else literal(source.label)} AS file "
        f"FROM {source.scan}"
        for source, at in places
        if has_offsets(source, at)
    )
    return rows and f"FROM ({rows}) WHERE moment IS NOT NULL AND ahead IS NOT NULL"


def questions(files: Iterable[str], examples: Iterable[str]) -> list[Note]:
    choices = [
        Choice("apply the offsets, so that all times and days are in UTC", {"times": "utc"}),
        Choice("take the times as they are written, without their offsets", {"times": "local"}),
    ]
    values = list(examples)
    return [Note("offsets", "question", file, values=values, choices=choices) for file in files]
