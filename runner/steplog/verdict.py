"""The outcome of one check."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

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


def evidence_of(results: Iterable[CheckResult]) -> Evidence:
    """The strongest ground among the checks that passed."""
    grounds = {
        # Format 1 does not say whether a `file` check had a predicate, so it counts for less.
        result.evidence or ("content" if result.kind in ("answer", "command") else "existence")
        for result in results
        if result.passed
    }
    return next((ground for ground in get_args(Evidence) if ground in grounds), "none")
