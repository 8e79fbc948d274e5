"""Everyday chores at real size, with graders that know the answers."""

from benchmarks.everyday.chores import Grade, grade, names, prepare

__all__ = ["Grade", "grade", "names", "prepare"]
