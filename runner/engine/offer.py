"""What the model may do at this point of a run."""

from runner.engine.run import Run
from runner.protocols.interface import Offer


def offer(run: Run) -> Offer:
    return Offer(run.router.specs, run.model.schema_style)
