"""Where each value of a goal or config file was written, for error messages."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from runner.errors import SetupError

Keys = tuple[str | int, ...]
"""The way to a value from the top of the file, such as `("checks", 0, "file")`."""


def spell(keys: Keys) -> str:
    """`checks[0].file`"""
    steps = (f"[{key}]" if isinstance(key, int) else f".{key[:200]}" for key in keys)
    return "".join(steps).removeprefix(".")


@dataclass(frozen=True)
class Origin:
    label: str
    """The file as the user named it, or what stands for one."""
    lines: Mapping[str, int] = field(default_factory=dict)
    """By spelled keys."""

    def line(self, keys: Keys) -> int:
        """The line of a value, or else of the nearest thing around it; 0 if there is no file."""
        nearest_first = (spell(keys[:length]) for length in range(len(keys), -1, -1))
        return next((self.lines[name] for name in nearest_first if name in self.lines), 0)

    def where(self, keys: Keys) -> str:
        line = self.line(keys)
        return f"{self.label}:{line}" if line else self.label

    def error(self, keys: Keys, message: str) -> SetupError:
        return SetupError(f"{self.where(keys)}: {message}")
