"""Random numbers."""

from random import SystemRandom

from runner import ToolError, tool


@tool(read_only=True, varies=True)
def get_random(min: int = 0, max: int = 100) -> dict[str, int]:
    """Get a random whole number from min to max."""
    if min > max:
        raise ToolError(f"min ({min}) is greater than max ({max}). Swap them.")
    return {"value": SystemRandom().randint(min, max), "min": min, "max": max}
