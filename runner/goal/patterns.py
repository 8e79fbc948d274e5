"""Regular expressions in a goal: refused if unusable, and searched under a time limit."""

import re
from functools import lru_cache

PATTERN_SECONDS = 2.0


_LONGEST = 20_000


_MOST_REPEATS = 1_000_000


_ASSERTION = re.compile(r"[$^]|\\[AZzbBmMG]|\(\?<?[=!]|\(\*")


@lru_cache(maxsize=256)
def pattern_fault(pattern: str) -> str | None:
    """Why a pattern cannot serve as a check, if it cannot."""
    if fault := syntax_fault(pattern):
        return fault
    if not _ASSERTION.search(pattern) and search(pattern, ""):
        return "this pattern matches any text, so it checks nothing. Use + for *, or add ^ and $."
    return None


def syntax_fault(pattern: str) -> str | None:
    import regex

    if len(pattern) > _LONGEST:
        return f'bad pattern: over {_LONGEST:,} characters. Use "equals" or "contains".'
    if _repeats(pattern) > _MOST_REPEATS:
        return "bad pattern: it repeats too many times. Use + or * for a large count."
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        return f"bad pattern: {error}. Put a backslash before any of ()[]{{}}*+?. meant as text."
    return None


def _repeats(pattern: str) -> int:
    """Roughly how long the pattern is with its counts unrolled, as compiling it will do."""
    sizes, last = [0], 0
    for token, count in re.findall(
        r"(?s)(\\.|\[\^?\]?[^\]]*\]?|\{([0-9]{1,18})[,0-9]*\}|.)", pattern
    ):
        if token == "(":
            sizes.append(0)
            continue
        if count:
            last *= max(int(count) - 1, 0)
        else:
            last = sizes.pop() if token == ")" and len(sizes) > 1 else 1
        sizes[-1] += last
    return sum(sizes)


def search(pattern: str, text: str, *, ignore_case: bool = False) -> bool:
    """Raises `TimeoutError` for a runaway pattern."""
    import regex

    flags = regex.IGNORECASE if ignore_case else 0
    return regex.search(pattern, text, flags, timeout=PATTERN_SECONDS) is not None
