"""The checks of a goal, and their verdicts."""

from runner.checks.shapes import answer_schema

__all__ = ["answer_schema"]
