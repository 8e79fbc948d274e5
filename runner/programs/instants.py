"""Stop a script that orders or subtracts times, if their offsets from UTC would change that.

The column is not sealed, since a time's local day is no doubt. Its values are recognised instead.
"""

import sys
from collections.abc import Callable
from functools import wraps
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from runner.formats.tables.notes import Note
from runner.formats.tables.offsets import questions

_ORDERINGS = (
    *("sort_values", "sort_index", "argsort", "rank", "nlargest", "nsmallest"),
    *("min", "max", "idxmin", "idxmax", "cummin", "cummax"),
)
_TIMES = (pd.Timestamp, pd.arrays.DatetimeArray)


class Instants:
    def __init__(self, stop: Callable[[list[Note]], NoReturn]) -> None:
        self._stop = stop
        self._read: list[pd.DataFrame] = []
        self._offsets: dict[int, set[int]] = {}
        """By a time as it is written, both in microseconds. It is empty while all have one."""
        self._is_in_order = True

    def watch(self, stamps: pd.DataFrame) -> None:
        """`stamps` are the rows that `stamped` gives."""
        self._read.append(stamps)
        self._all = pd.concat(self._read)
        if self._all["ahead"].nunique() < 2:
            return
        if not self._offsets:
            self._install()
        moments, ahead = _numbers(self._all["moment"]), self._all["ahead"].to_numpy("int64")
        for moment, offset in zip(moments, (ahead * 60_000_000).tolist(), strict=True):
            self._offsets.setdefault(moment, set()).add(offset)
        self._is_in_order = self._misordered(moments) is None

    def _install(self) -> None:
        for kind in _TIMES:
            for name in ("__sub__", "__lt__", "__le__", "__gt__", "__ge__"):
                _before(kind, name, self._subtracting if name == "__sub__" else self._comparing)
        for owner in (pd.Series, pd.DataFrame, SeriesGroupBy, DataFrameGroupBy):
            for name in filter(dir(owner).__contains__, _ORDERINGS):
                _before(owner, name, self._sorting_index if "_index" in name else self._ordering)

    def _subtracting(self, left: Any, right: Any) -> None:
        for a, b in _pairs(left, right):
            ours, theirs = self._offsets.get(a), self._offsets.get(b)
            if ours and theirs and len(ours | theirs) > 1:
                self._ask(a, b)

    def _comparing(self, left: Any, right: Any) -> None:
        for pair in () if self._is_in_order else _pairs(left, right):
            self._require_order(list(pair))

    def _ordering(self, subject: Any, *args: Any, **options: Any) -> None:
        if self._is_in_order:
            return
        is_grouped = isinstance(subject, SeriesGroupBy | DataFrameGroupBy)
        frame = pd.DataFrame(subject.obj if is_grouped else subject)
        given = [np.ravel(np.array(one, object)).tolist() for one in (*args, *options.values())]
        named = [c for c in frame.columns if isinstance(c, str) and any(c in one for one in given)]
        for _, values in (frame[named] if named else frame).select_dtypes("datetime").items():
            self._require_order(_numbers(values))

    def _sorting_index(self, subject: Any, *_: Any, **__: Any) -> None:
        self._ordering(subject.index.to_frame(index=False))

    def _require_order(self, moments: list[int]) -> None:
        if pair := self._misordered(moments):
            self._ask(*pair)

    def _misordered(self, moments: list[int]) -> tuple[int, int] | None:
        known = sorted((m, m - ahead) for m in set(moments) for ahead in self._offsets.get(m, ()))
        pairs = pairwise(known)
        return next(((a, b) for (a, x), (b, y) in pairs if (a < b) != (x < y)), None)

    def _ask(self, *moments: int) -> None:
        rows = self._all[np.isin(_numbers(self._all["moment"]), moments)]
        examples = rows.drop_duplicates("ahead")["spelled"][:2]
        self._stop(questions(self._all["file"].dropna().unique(), examples))


def _before(owner: type, name: str, check: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def checked(*args: Any, **options: Any) -> Any:
        # Pandas' own sorting goes past our dictionary order, which looks at who calls it.
        if "sort_" in name and sys._getframe(1).f_globals.get("__name__", "").startswith("pandas."):
            return getattr(original, "__wrapped__", original)(*args, **options)
        check(*args, **options)
        return original(*args, **options)

    setattr(owner, name, checked)


def _numbers(times: Any) -> list[int]:
    return list(np.asarray(times, "datetime64[us]").astype("int64").ravel().tolist())


def _pairs(left: Any, right: Any) -> set[tuple[int, int]]:
    """The times that meet in an operation."""
    if not all(isinstance(side, _TIMES) and side.tz is None for side in (left, right)):
        return set()
    sides = np.broadcast_arrays(*(np.asarray(side, "datetime64[us]") for side in (left, right)))
    return set(zip(*map(_numbers, sides), strict=True))
