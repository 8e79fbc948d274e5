"""Turn a run that succeeded into a goal with a recipe, which does the work with no model."""
