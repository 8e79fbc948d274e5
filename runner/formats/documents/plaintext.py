"""How table rows and raised or lowered characters are written in plain text."""

import csv
import io
from collections.abc import Iterable
from itertools import groupby
from typing import Literal

Script = Literal["", "^", "_"]  # on the line, raised, lowered

_PLAIN = "0123456789+-−()"
_SMALL = {
    "^": str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁽⁾"),
    "_": str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₍₎"),
}
_CLEAR_WHEN_FLAT = ("", "st", "nd", "rd", "th", "er", "®", "™", "©", "°", "*", "†", "‡")


def csv_line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()


def joined(runs: Iterable[tuple[Script, str]]) -> str:
    """The runs as one text, in which 10⁴ does not become 104."""
    groups = groupby((run for run in runs if run[1]), key=lambda run: run[0])
    return "".join(_scripted(script, "".join(run[1] for run in group)) for script, group in groups)


def _scripted(script: Script, text: str) -> str:
    core = text.strip()
    if not script or core in _CLEAR_WHEN_FLAT:
        return text
    if set(core) <= set(_PLAIN):
        return text.translate(_SMALL[script])
    return text.replace(core, f"{script}({core})")
