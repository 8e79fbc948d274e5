"""Who acts in a run."""

from runner.engine.model_actor import ModelActor
from runner.engine.recipe_actor import RecipeActor
from runner.engine.run import Actor
from runner.goal.recipe import Recipe


def actor_for(recipe: Recipe | None) -> Actor:
    return RecipeActor(recipe) if recipe else ModelActor()
