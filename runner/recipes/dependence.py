"""Find out by trial whether a recipe's result follows its inputs and its parameters."""

import calendar
import re
from collections import defaultdict
from pathlib import PurePosixPath

from runner.errors import SetupError
from runner.formats.tables import is_table
from runner.goal.recipe import Recipe
from runner.recipes.binding import NUMBER, Parameter, uses
from runner.recipes.perturbing import alterations, empty_documents
from runner.recipes.solution import paths_of
from runner.recipes.trials import Outcome, Trials, file_difference, same_output

_FEW = 3
_MONTHS = "|".join(calendar.month_abbr[1:])
_PERIOD = re.compile(rf"(?i).*(\d|\b({_MONTHS})|day\b).*")


async def unmoved_by_inputs(
    trials: Trials, recipe: Recipe, wanted: Outcome
) -> tuple[list[str], bool]:
    """The files that no change to the inputs moves, and whether the answer is as fixed."""
    recipe = recipe.model_copy(update={"inputs": []})
    made = [*wanted.changes.created, *wanted.changes.modified]
    still, is_answer_still, has_run = set(made), bool(wanted.output), False
    for alter in (*alterations(), empty_documents):
        if not (_fixed(made, still, wanted) or is_answer_still):
            break
        if (found := await trials.play(recipe, alter=alter)) is None:
            continue
        if found.failure:
            if alter is empty_documents:
                return [], False
            continue
        has_run = True
        still = {path for path in still if not file_difference(wanted, found, path)}
        is_answer_still = is_answer_still and same_output(wanted.output, found.output)
    # A program that fails on every other input does read them, and a failure is no wrong result.
    return (_fixed(made, still, wanted), is_answer_still) if has_run else ([], False)


def _fixed(made: list[str], still: set[str], wanted: Outcome) -> list[str]:
    """Of many like files a few may stay the same, and so may an empty one beside others."""
    groups = defaultdict[object, list[str]](list)
    for path in made:
        groups[PurePosixPath(path).parent, PurePosixPath(path).suffix].append(path)
    has_more = len(still) < len(paths_of(wanted.changes))
    return [
        path
        for group in groups.values()
        if len(group) <= _FEW or 2 * len(still.intersection(group)) > len(group)
        for path in group
        if path in still and not (has_more and _is_blank(wanted, path))
    ]


def _is_blank(wanted: Outcome, path: str) -> bool:
    with (wanted.files / path).open("rb") as file:
        return len(file.read(2000).strip().splitlines()) <= is_table(path) - path.endswith(".json")


async def unmoved_parameters(
    trials: Trials, recipe: Recipe, wanted: Outcome, parameters: list[Parameter]
) -> list[Parameter]:
    """Those that the steps lack, or only repeat, as when "March" is a title and 3 the filter."""
    recipe, found = recipe.model_copy(update={"inputs": []}), []
    steps = [step.model_dump() for step in recipe.steps]
    for one in parameters:
        is_bound = any(uses(step, one.name) for step in steps)
        if not is_bound or await _is_only_repeated(trials, recipe, wanted, one):
            found.append(one)
    return found


async def _is_only_repeated(
    trials: Trials, recipe: Recipe, wanted: Outcome, parameter: Parameter
) -> bool:
    old = parameter.value
    if old in wanted.changes.created or any(
        p.startswith(f"{old}/") for p in wanted.changes.created
    ):
        return False  # It says where the result goes.
    for new in ("0", old + "0000") if NUMBER.fullmatch(old) and "." not in old else (_other(old),):
        try:
            found = await trials.play(recipe, values={parameter.name: new})
        except SetupError:
            return True
        if found is None or found.failure or new == old:
            return False
        texts = [_texts(wanted, old), _texts(found, new)]
        if texts[0] != texts[1]:
            return False
    # A name may well be only a title. A period or an amount is meant to select something.
    is_shown = any("\0" in text for text in texts[0])
    return not is_shown or bool(_PERIOD.fullmatch(old))


def _other(value: str) -> str:
    if re.match(r"\d", value):
        return str(int(value[0]) % 9 + 1) + value[1:]
    return "Qzx" + value[1:]


def _texts(outcome: Outcome, value: str) -> list[str]:
    """All that an outcome holds, with the parameter's value blanked out of it."""
    texts = [outcome.output, *(f"{old} {new}" for old, new in outcome.changes.moved)]
    texts += outcome.changes.deleted
    for path in (*outcome.changes.created, *outcome.changes.modified):
        texts.append((outcome.files / path).read_bytes().decode(errors="replace"))
    whole = re.compile(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])")
    return sorted(line for text in texts for line in whole.sub("\0", text).splitlines())
