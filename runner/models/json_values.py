"""Readers for JSON from servers, where any value may have any type."""

import json
from typing import Any

Json = dict[str, Any]


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_dicts(value: Any) -> list[Json]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def as_count(value: Any) -> int | None:
    return int(value) if type(value) in (int, float) and 0 <= value < 1e12 else None


def as_text(value: Any) -> str:
    """A string, or the text of a list of content parts; thinking and images are left out."""
    if isinstance(value, str):
        return value
    parts = value if isinstance(value, list) else [value]
    return "".join(_part_text(part) for part in parts)


def _part_text(part: Any) -> str:
    if isinstance(part, dict) and part.get("type") not in ("thinking", "reasoning"):
        part = part.get("text") or part.get("refusal")
    return part if isinstance(part, str) else ""


def image_urls(content: Any) -> list[str]:
    """The images among a message's content parts, mostly as `data:` URLs."""
    images = (part.get("image_url") for part in as_dicts(content))
    return [as_text(as_dict(image).get("url", image)) for image in images if image]


def well_formed(text: str) -> str:
    """Text that can be encoded: halves of a surrogate pair are joined, and lone ones replaced."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_json(data: bytes) -> Any:
    """The value, or None if the data is not JSON."""
    try:
        return json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        return None
