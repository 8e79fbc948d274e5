"""Times `ask_each` on the embedded model against the same questions asked one by one, uncached.

python -m benchmarks.asking
"""

import asyncio
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import cyclopts

from runner import Goal
from runner.coaching import coach_for
from runner.engine.frontend import Caller
from runner.engine.launch import run_child
from runner.engine.options import Options
from runner.engine.recipe_actor import RecipeActor
from runner.engine.side_questions import Asker
from runner.goal.recipe import Recipe
from runner.models.choice import ModelChoice
from runner.models.client import open_model
from runner.models.interface import Model
from runner.steplog.events import Consulted

LEAST_GAIN = 2
CHOICES = ["billing", "shipping", "quality"]
INSTRUCTION = (
    "Which team should handle this ticket? Billing deals with charges and refunds, shipping with "
    "late or lost parcels, and quality with broken goods.\n"
)
TICKETS = ["I was charged twice for order {}.", "Parcel {} has not come.", "Lamp {} is cracked."]


async def with_ask_each(model: Model, questions: Sequence[str], folder: Path) -> float:
    """The script runs as a recipe's step, so that the model does nothing but answer."""
    code = f"print(ask_each({questions!r}, choices={CHOICES!r}))"
    recipe = Recipe.model_validate({"steps": [{"tool": "run_python", "args": {"code": code}}]})
    began = time.perf_counter()
    options = Options(coaching=True, runs_dir=folder)
    goal = Goal(goal="Label the tickets.")
    result = await run_child(None, goal, RecipeActor(recipe), options, Caller(model=model))
    if not result.ok:
        raise SystemExit(f"The run ended as {result.status}. {result.reason}")
    return time.perf_counter() - began


async def one_by_one(model: Model, questions: Sequence[str]) -> float:
    asker = Asker(model, coach_for(True), CHOICES, sampling={"cache_prompt": False})
    began = time.perf_counter()
    for question in questions:
        await asker.answer(Consulted(step=0, call_id="", by="script", question=question, form=""))
    return time.perf_counter() - began


async def measure(choice: ModelChoice, count: int) -> float:
    questions = [INSTRUCTION + TICKETS[n % 3].format(4100 + n) for n in range(count)]
    async with open_model(choice) as model:
        with tempfile.TemporaryDirectory() as folder:
            together = await with_ask_each(model, questions, Path(folder))
        apart = await one_by_one(model, questions)
    print(f"{count} questions: {together:.1f} s with ask_each, {apart:.1f} s one by one, uncached")
    print(f"{apart / together:.1f} times as fast (target: {LEAST_GAIN} or more)")
    return apart / together


def main(*, model: str = "local", base_url: str | None = None, questions: int = 12) -> int:
    """Exits with 1 if the target is missed. The server must be llama.cpp's."""
    return int(asyncio.run(measure(ModelChoice(model, base_url), questions)) < LEAST_GAIN)


if __name__ == "__main__":
    cyclopts.run(main)
