"""Put things into few words, without hiding that something was left out."""

import json
import re
from collections.abc import Iterable


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail, and say how much was cut between them."""
    if len(text) <= limit:
        return text
    head, tail = limit * 2 // 3, max(limit // 3, 1)
    return f"{text[:head]}\n[{len(text) - head - tail:,} characters cut]\n{text[-tail:]}"


def one_line(text: str, limit: int) -> str:
    flat = " ".join(text[: limit * 4].split())
    return flat if len(flat) <= limit and len(text) <= limit * 4 else flat[: limit - 1] + "…"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def csv_lines(rows: Iterable[Iterable[str]]) -> list[str]:
    """Each row as a line to be read, with quotes only round a cell that needs them."""
    return [
        ",".join(json.dumps(c, ensure_ascii=False) if re.search('[,"\n]', c) else c for c in row)
        for row in rows
    ]
