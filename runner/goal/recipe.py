"""A recipe: the calls that do a goal's work with no model. docs/recipes.md gives the format."""

import os
from collections.abc import Mapping
from datetime import date
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from pydantic import Field

from runner.errors import SetupError, did_you_mean
from runner.goal.diagnostics import Keys, Origin, explained
from runner.goal.model import Goal, locate
from runner.goal.placeholders import fill, parameters_in, split
from runner.goal.sections import Section, Word
from runner.goal.yaml_files import as_json, parse_document, read_document

FORMAT = 3
ColumnType = Literal["number", "date", "text", "boolean", "any"]
Variation = Literal["case", "spaces"]


class Filter(Section):
    column: str | None = Field(default=None, description="None for the lines of a text file.")
    value: str
    within: bool = Field(default=False, description="It is looked for inside longer texts.")
    ignores: list[Variation] = Field(default=[], description="What the steps themselves even out.")
    seen: dict[str, float] = Field(default={}, description="The values there, with their shares.")
    lists_all: bool = Field(default=False, description="`seen` has every value of the column.")


class Period(Section):
    column: str
    bounds: list[str] = Field(description="The years, months or days that the steps select.")
    latest: bool = Field(default=False, description="No row may be later than those.")

    def admits(self, wanted: tuple[date, date], found: tuple[date, date]) -> bool:
        """Whether data with dates in the range `found` suits steps that select `wanted`."""
        return found[1] >= wanted[0] and found[1 if self.latest else 0] <= wanted[1]


class Input(Section):
    """A starting file, folder or glob, and what the steps rely on in it."""

    path: Word = Field(description="A starting file, folder or glob that must be there.")
    sheet: str = ""
    columns: dict[str, ColumnType] = Field(default={}, description="What a table there had.")
    files: list[str] = Field(default=[], description="The names of the tables in a glob's folder.")
    has_rows: bool = False
    ends_in_newline: bool | None = None
    left_out: list[str] | None = Field(default=None, description="The kinds of line set aside.")
    blanks: dict[str, float] = Field(default={}, description="The usual share of blank cells.")
    keys: dict[str, list[Variation]] = Field(default={}, description="What never varied there.")
    joins: dict[str, str] = Field(default={}, description="The column that one is matched with.")
    filters: list[Filter] = Field(default=[])
    periods: list[Period] = Field(default=[])


class RecipeStep(Section):
    tool: Word
    args: dict[str, Any] = Field(default={})
    tables: dict[str, Word] = Field(default={}, description="The file to read for a name in SQL.")
    answer: bool = Field(default=False, description="What this step gives is the run's answer.")
    column: Word | None = Field(default=None, description="The one column that is the answer.")
    decimals: int | None = Field(default=None, ge=0, le=12, description="Rounds that answer.")
    leaves: list[str] | None = Field(default=None, description="What an idle step may pass over.")

    def aliases(self, values: Mapping[str, str]) -> dict[str, str]:
        return {name: fill(path, ("table",), values) for name, path in self.tables.items()}


class Recipe(Section):
    format: int = FORMAT
    saved_from: str = Field(default="", description="The id of the run that it was saved from.")
    inputs: list[Input] = Field(default=[])
    series: dict[str, list[str]] = Field(default={}, description="All files that a glob may have.")
    fixed: dict[str, str] = Field(default={}, description="Parameters that the steps cannot vary.")
    outputs: list[Word] = Field(default=[], description="The files that it makes each time.")
    clear: list[Word] = Field(default=[], description="Those to remove before the first step.")
    once: bool = Field(default=False, description="It must not work on its own earlier result.")
    steps: list[RecipeStep] = Field(min_length=1)

    def made(self, params: Mapping[str, str]) -> list[str]:
        """The workspace paths of its outputs."""
        return [self.filled(path, params) for path in self.outputs]

    def filled(self, text: str, params: Mapping[str, str]) -> str:
        return fill(text, ("recipe",), self.values(params))

    def values(self, params: Mapping[str, str]) -> dict[str, str]:
        """The goal's parameters as the steps see them. An input lands under its own name."""
        tops = (split(needed.path.partition("/")[0]) for needed in self.inputs)
        landed = {names[0] for pieces, names in tops if pieces == ["", ""]}
        return {
            name: PurePosixPath(value).name if name in landed else value
            for name, value in params.items()
        }


def recipe_path(goal: Goal) -> Path | None:
    return goal.folder / os.path.expanduser(goal.recipe) if goal.recipe else None  # noqa: PTH111


def load_recipe(goal: Goal) -> Recipe | None:
    """The recipe that a goal names, if it names one. Raises `SetupError`."""
    if (path := recipe_path(goal)) is None:
        return None
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        raise SetupError(
            f'{locate(goal, "recipe")}: the recipe "{goal.recipe}" does not exist. Give its path '
            f'from {goal.folder}, or remove "recipe" to let a model do the work.'
        )
    return _validated(*read_document(path, str(path), _reading), goal.params)


def parse_recipe(text: str, params: Mapping[str, str]) -> Recipe:
    return _validated(*parse_document(text, "the recipe", _reading), params)


def _reading(keys: Keys, text: str) -> Any:
    return as_json(text) if keys[2:3] == ("args",) else text


def _validated(data: dict[str, Any], origin: Origin, params: Mapping[str, str]) -> Recipe:
    if str(data.get("format", FORMAT)) not in map(str, range(1, FORMAT + 1)):
        raise origin.error(
            ("format",),
            f"this recipe has format {data['format']}, and this release reads up to format "
            f"{FORMAT}. Upgrade goal-runner.",
        )
    with explained(Recipe, origin):
        recipe = Recipe.model_validate(data)
    texts: dict[Keys, str] = {("inputs", at): one.path for at, one in enumerate(recipe.inputs)}
    texts |= {("fixed", name): f"${{{{ {name} }}}}" for name in recipe.fixed}
    texts |= {("outputs", at): path for at, path in enumerate(recipe.outputs)}
    texts |= {("clear", at): path for at, path in enumerate(recipe.clear)}
    for at, one in enumerate(recipe.inputs):
        texts |= {("inputs", at, "filters", n): rule.value for n, rule in enumerate(one.filters)}
        texts |= {("inputs", at, "periods", n): str(p.bounds) for n, p in enumerate(one.periods)}
    for at, step in enumerate(recipe.steps):
        texts |= {("steps", at, "tables", name): path for name, path in step.tables.items()}
    for keys, text in texts.items():
        try:
            unknown = [name for name in parameters_in(text, keys) if name not in params]
        except ValueError as error:
            raise origin.error(keys, str(error)) from None
        if unknown:
            remedy = did_you_mean(unknown[0], params) or ' Add it to the goal\'s "params".'
            raise origin.error(keys, f'the goal has no parameter "{unknown[0]}".{remedy}')
    return recipe
