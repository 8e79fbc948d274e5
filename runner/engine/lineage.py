"""The runs that a delegated run works for."""

from runner.engine.run import Run

DEEPEST = 2
"""How many times over work may be delegated."""


def lineage(run: Run) -> list[Run]:
    """The run itself, the one that delegated it, and so on outwards."""
    return [run, *(lineage(run.options.parent) if run.options.parent else ())]
