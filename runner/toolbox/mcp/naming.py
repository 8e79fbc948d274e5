"""Tool names that every provider takes, and that no two tools share."""

import re
from collections.abc import Container
from itertools import count

_LONGEST = 64


def portable(name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (safe if re.match(r"[A-Za-z_]", safe) else f"_{safe}")[:_LONGEST]


def free_name(wanted: str, taken: Container[str]) -> str:
    name = portable(wanted)
    endings = (f"_{number}" if number > 1 else "" for number in count(1))
    candidates = (name[: _LONGEST - len(ending)] + ending for ending in endings)
    return next(candidate for candidate in candidates if candidate not in taken)
