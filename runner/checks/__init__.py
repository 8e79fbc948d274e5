"""The checks of a goal, and their verdicts."""

from runner.checks.predicates import answer_schema

__all__ = ["answer_schema"]
