"""The checks of a goal, and their verdicts."""
