"""The time, a random number, and a question for the user."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_offset
from difflib import get_close_matches
from random import SystemRandom
from zoneinfo import ZoneInfo, available_timezones

from runner import Context, ToolError, tool


@tool(read_only=True)
def get_time(timezone: str = "UTC") -> dict[str, str]:
    """Get the time and date in a zone such as Asia/Tokyo."""
    zone = _zone(timezone)
    now = datetime.now(zone)
    return {
        "time": f"{now:%H:%M:%S}",
        "date": f"{now:%Y-%m-%d}",
        "weekday": f"{now:%A}",
        "zone": str(zone),
    }


def _zone(name: str) -> tzinfo:
    key = name.strip().lower().replace(" ", "_")
    if key in ("", "utc", "z"):
        return UTC
    if offset := re.fullmatch(r"(?:utc|gmt)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", key):
        shift = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return fixed_offset(shift if offset[1] == "+" else -shift)
    zones = sorted(available_timezones(), reverse=True)
    # A city alone will do. Etc/GMT+3 is left out: its sign is the opposite of what people mean.
    known = {zone.rpartition("/")[2].lower(): zone for zone in zones if not zone.startswith("Etc/")}
    known |= {zone.lower(): zone for zone in zones}
    if key in known:
        return ZoneInfo(known[key])
    near = get_close_matches(key.rpartition("/")[2][:50], known, n=3, cutoff=0.75)
    advice = " or ".join(dict.fromkeys(known[word] for word in near))
    advice = f"Did you mean {advice}?" if near else "Use Area/City for a big city in that zone."
    raise ToolError(f'Unknown timezone "{name[:50]}". {advice}')


@tool(read_only=True, varies=True)
def get_random(min: int = 0, max: int = 100) -> dict[str, int]:
    """Get a random whole number from min to max."""
    if min > max:
        raise ToolError(f"min ({min}) is greater than max ({max}). Swap them.")
    return {"value": SystemRandom().randint(min, max), "min": min, "max": max}


@tool(read_only=True, asks_person=True, timeout=None)
async def ask_user(question: str, context: Context) -> str:
    """Ask the user a question and get the reply."""
    if not question.strip():
        raise ToolError("question is empty. Write what you need to know.")
    answer = await context.ask(question)
    return answer if answer.strip() else "The user gave no answer."
