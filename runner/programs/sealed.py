"""A column that is in doubt, sealed: a script can carry it along, and stops when it looks inside.

Sorting, filtering, joining and copying rows never look at the values of their other columns.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take
from pandas.api.indexers import check_array_indexer

from runner.formats.tables.notes import Note
from runner.programs import SCRIPT

# The functions of pandas and csv that only move values about, or show them.
_CARRIERS = {
    *("iterrows", "itertuples", "to_dict", "to_records"),
    *("concat", "__repr__", "to_string", "info", "__init__"),
    *("__setitem__", "assign", "insert", "write_table", "read_table", "writerow", "writerows"),
}
# These do the same, whichever function calls them.
_INNER_CARRIERS = {"series_generator", "fast_xs", "carried"}
_OPERATORS = (
    *("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "round", "mod", "pow", "floordiv"),
    *("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "rtruediv", "rfloordiv"),
)
_CONVERSIONS = ("hash", "bool", "int", "float", "index", "format", "len", "getitem", "contains")


class Seal:
    """`stop` ends the script, in a way that it cannot catch."""

    def __init__(self, notes: list[Note], stop: Callable[[list[Note]], NoReturn]) -> None:
        self.notes, self.stop_at = notes, stop

    def stop(self) -> NoReturn:
        self.stop_at(self.notes)

    def check(self) -> None:
        """Stops, unless the script has called something that only carries values."""
        called = _called()
        if called is not None and not _is_carrier(called[2:]):
            self.stop()


def _called() -> list[str] | None:
    """The functions from the caller out to the script's code, or None outside a script."""
    called = []
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename != SCRIPT:
        called.append(frame.f_code.co_name)
        frame = frame.f_back
    return called if frame else None


def _is_carrier(called: list[str]) -> bool:
    """`called` goes from the innermost function to the one that the script called."""
    if not called:
        return False
    takes_rows = called[-1] == "apply" and "_interleave" in called
    return takes_rows or called[-1] in _CARRIERS or not _INNER_CARRIERS.isdisjoint(called)


class Sealed:
    """One value of such a column."""

    __slots__ = ("_sealed_by", "_sealed_value")

    def __init__(self, value: Any, seal: Seal) -> None:
        self._sealed_value, self._sealed_by = value, seal

    def __repr__(self) -> str:
        self._sealed_by.check()
        return str(self._sealed_value)

    __str__ = __repr__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this."""
        self._sealed_by.check()
        return Sealed

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._sealed_value, name):
            raise AttributeError(f"Sealed has no {name}")
        self._sealed_by.stop()

    def _use(self, *_: Any) -> NoReturn:
        self._sealed_by.stop()


for _name in (*_OPERATORS, *_CONVERSIONS):
    setattr(Sealed, f"__{_name}__", Sealed._use)


class SealedType(ExtensionDtype):
    name, type, _metadata = "in doubt", Sealed, ("seal",)

    def __init__(self, seal: Seal, is_numeric: bool) -> None:
        self.seal, self._may_be_numbers = seal, is_numeric

    @property
    def _is_numeric(self) -> bool:
        """So that a sum of all the numeric columns does not pass over this one."""
        return self._may_be_numbers

    def construct_array_type(self) -> Any:
        return SealedArray

    def _get_common_dtype(self, dtypes: list[Any]) -> SealedType | None:
        """Tables that are stacked keep the column sealed. A row across columns is not sealed."""
        return self if "concat" in (_called() or ()) else None


class SealedArray(ExtensionArray):
    def __init__(self, cells: Any, dtype: SealedType) -> None:
        self.cells, self._dtype = cells, dtype

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> SealedArray:
        cells = scalars.cells if isinstance(scalars, cls) else scalars
        return cls(np.fromiter(cells, object, len(cells)), dtype or scalars.dtype)

    @classmethod
    def _concat_same_type(cls, parts: Sequence[Any]) -> SealedArray:
        return cls(np.concatenate([part.cells for part in parts]), parts[0].dtype)

    @property
    def dtype(self) -> SealedType:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return int(self.cells.nbytes)

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, key: Any) -> Any:
        if pd.api.types.is_integer(key):
            return self.cells[key]
        return SealedArray(self.cells[check_array_indexer(self, key)], self.dtype)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.cells[check_array_indexer(self, key)] = getattr(value, "cells", value)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Any:
        cells = take(self.cells, indices, allow_fill=allow_fill, fill_value=fill_value)
        return SealedArray(cells, self.dtype)

    def copy(self) -> SealedArray:
        return SealedArray(self.cells.copy(), self.dtype)

    def __iter__(self) -> Iterator[Any]:
        yield from self.cells

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        self.dtype.seal.check()
        return self.cells.astype(dtype or object)

    def isna(self) -> Any:
        self.dtype.seal.check()
        return np.array([type(c) is not Sealed and bool(pd.isna(c)) for c in self.cells], bool)

    def _use(self, *_: Any, **__: Any) -> NoReturn:
        self.dtype.seal.stop()

    _reduce = _accumulate = _groupby_op = round = _use


for _name in (*_OPERATORS, "array_ufunc"):
    setattr(SealedArray, f"__{_name}__", SealedArray._use)


def sealed(values: pd.Series[Any], seal: Seal, is_numeric: bool) -> SealedArray:
    plain = values.astype(object).where(values.notna(), None)
    blanks_are_sure = all(note.is_as_written for note in seal.notes)
    each = (None if value is None and blanks_are_sure else Sealed(value, seal) for value in plain)
    cells = np.fromiter(each, object, len(plain))
    _watch(seal)
    return SealedArray(cells, SealedType(seal, is_numeric))


def unsealed(values: pd.Series[Any]) -> tuple[pd.Series[Any], list[Note]]:
    """The values as they were read, and the doubts about them."""
    cells = values.array.cells if isinstance(values.array, SealedArray) else values.array
    if not isinstance(values.dtype, SealedType) and values.dtype != object:
        return values, []
    seals = {cell._sealed_by for cell in cells if type(cell) is Sealed}
    plain = [cell._sealed_value if type(cell) is Sealed else cell for cell in cells]
    notes = [note for seal in seals for note in seal.notes]
    return pd.Series(plain, values.index, object, values.name), notes


def _watch(seal: Seal) -> None:
    """Code in C refuses a sealed value without asking it, and a script may catch that error."""
    _seals.append(seal)
    sys.settrace(_on_call)
    frame: FrameType | None = sys._getframe()
    while frame:
        frame.f_trace = _on_call(frame, "call", None)
        frame = frame.f_back


_seals: list[Seal] = []


def _on_call(frame: FrameType, event: str, _: Any) -> Any:
    if frame.f_code.co_filename != SCRIPT:
        return None
    frame.f_trace_lines = False
    return _on_event


def _on_event(frame: FrameType, event: str, about: Any) -> Any:
    if event == "exception" and _is_about_seals(about[1]):
        _seals[0].stop_at([note for seal in _seals for note in seal.notes])
    return _on_event


def _is_about_seals(error: BaseException) -> bool:
    if isinstance(error, AttributeError) and isinstance(error.obj, pd.Series):
        return isinstance(error.obj.dtype, SealedType)
    is_refusal = isinstance(error, TypeError | ValueError | AttributeError | NotImplementedError)
    return is_refusal and any(name in str(error) for name in (Sealed.__name__, SealedType.name))
