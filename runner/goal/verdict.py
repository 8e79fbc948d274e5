"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal

CheckKind = Literal["file", "answer", "command", "unchanged", "absent", "called"]


@dataclass(frozen=True)
class CheckResult:
    kind: CheckKind
    subject: str
    """For people only: a command's text may give the expected value away."""
    passed: bool
    problem: str = ""
    """For the model: names the subject, never an expected value. Empty when passed."""
    hint: str | None = None
