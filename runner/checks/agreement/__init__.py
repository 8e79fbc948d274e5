"""Compare two results by their facts, for cross-checks, votes and recipes. It reads no English."""

from runner.checks.agreement.figures import ungrounded
from runner.checks.agreement.rows import Difference
from runner.checks.agreement.work import Work
from runner.checks.agreement.works import (
    difference,
    file_difference,
    fullness,
    holds_data,
    is_source,
    without_source,
)

__all__ = [
    "Difference",
    "Work",
    "difference",
    "file_difference",
    "fullness",
    "holds_data",
    "is_source",
    "ungrounded",
    "without_source",
]
