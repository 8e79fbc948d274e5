"""Find out by trial what a recipe does when its own earlier result is among its inputs."""

import shutil
from functools import partial
from pathlib import Path, PurePosixPath

from runner.formats import is_document
from runner.goal.recipe import Recipe
from runner.recipes.finished_run import paths_of
from runner.recipes.trials import Played, Trials, difference, file_difference


async def on_own_result(
    trials: Trials, recipe: Recipe, wanted: Played, outputs: list[str]
) -> tuple[list[str], bool]:
    """The outputs to clear beforehand, and whether it must not see the rest of its result again."""
    recipe = recipe.model_copy(update={"inputs": []})
    again = await trials.play(recipe, on_result=True)
    assert again
    if not (_has_moved_on(wanted, again) or set(outputs) & set(again.read)):
        # A workbook stays, as the user may have added sheets to it.
        return [path for path in outputs if not is_document(path)], False
    # An output that the steps open by its name is their memory, as a list that they add to is.
    swept = [path for path in outputs if await _is_swept_up(trials, recipe, wanted, path)]
    again = await trials.play(recipe, on_result=True, alter=partial(_remove, swept))
    assert again
    return swept, _has_moved_on(wanted, again)


def _has_moved_on(wanted: Played, again: Played) -> bool:
    changed = paths_of(again.changes)
    return bool(again.failure) or any(file_difference(wanted, again, path) for path in changed)


async def _is_swept_up(trials: Trials, recipe: Recipe, wanted: Played, output: str) -> bool:
    """Whether the steps take in a file like this one, whatever its name."""
    where = PurePosixPath(output)
    twins = {str(where.with_name(f"x{where.name}")), str(where.with_stem(f"{where.stem}x"))}

    def add_twins(folder: Path) -> bool:
        (folder / where.parent).mkdir(parents=True, exist_ok=True)
        return all(shutil.copy(wanted.files / output, folder / twin) for twin in twins)

    found = await trials.play(recipe, alter=add_twins)
    return bool(found and (twins & set(found.read) or difference(wanted, found)))


def _remove(paths: list[str], folder: Path) -> bool:
    for path in paths:
        (folder / path).unlink()
    return True
