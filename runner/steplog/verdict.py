"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal

CheckKind = Literal[
    "file", "answer", "command", "unchanged", "absent", "called",
    "table", "sql", "each", "kept", "changed", "python",
]  # fmt: skip
Evidence = Literal["content", "agreement", "judged", "existence", "none"]
"""The grounds for a result, strongest first."""


@dataclass(frozen=True)
class CheckResult:
    kind: CheckKind
    subject: str
    """For people only: a command's text may give the expected value away."""
    passed: bool
    problem: str = ""
    """For the model: names the subject, never an expected value. Empty when passed."""
    hint: str | None = None
    detail: str = ""
    """For people only: the whole reason for a failure, with expected values and any output."""
    evidence: Evidence | None = None
    """What it proves when it passes. Format 1 lacks it."""
    proven: str = ""
    """What a pass shows and leaves open, as a sentence for people."""
