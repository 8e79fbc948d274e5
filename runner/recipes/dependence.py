"""Find out by trial whether a recipe's result follows its inputs and its parameters."""

import calendar
import json
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from runner.charset import BinaryData, decode
from runner.errors import SetupError
from runner.formats import is_document
from runner.formats.tables import is_table
from runner.goal.recipe import Recipe
from runner.recipes.parameters import NUMBER, Parameter, uses
from runner.recipes.solution import paths_of
from runner.recipes.trials import Outcome, Trials, file_difference, same_output

_FEW = 3
_MONTHS = "|".join(calendar.month_abbr[1:])
_PERIOD = re.compile(rf"(?i).*(\d|\b({_MONTHS})|day\b).*")

Alteration = Callable[[Path], bool]
"""Changes the files in a folder, and says whether it changed any."""
Cut = Callable[[list[Any]], list[Any]]

_FIRST_DIGIT = re.compile(r"(?<![\w./:-])[1-9](?=\d*(?:[.,]\d+)?(?![\w/:-]|\.\d))")
_CELL_DIGIT = re.compile(r'(<c (?![^>]*t="s")[^>]*><v>)([1-9])')
_ROW = re.compile(r"(?s)(<row\b[^>]*[^/]>.*?</row>)")
_LONG = 12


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


def alterations() -> Iterator[Alteration]:
    """Whatever depends on some row or file changes when one half, or else the other, is gone."""
    halves: list[Cut] = [lambda items: items[: (len(items) + 1) // 2], _second_half]
    for half in halves:
        yield partial(_drop_files, half)
        yield partial(_rewrite, partial(_cut, half))
    yield partial(_rewrite, _other_numbers)
    yield partial(_rewrite, partial(_cut, lambda items: items[:2]))
    yield partial(_rewrite, _other_case)


def empty_documents(folder: Path) -> bool:
    """For files that cannot be altered gently, such as a PDF or a picture."""
    opaque = [path for path in _files(folder) if _text_of(path) is None and not _is_workbook(path)]
    for path in opaque:
        _replace(path, b"")
    return bool(opaque)


def _second_half(items: list[Any]) -> list[Any]:
    """The first few stay, as the header may lie under a title."""
    return items[: 5 if len(items) > _LONG else 1] + items[len(items) // 2 + 1 :]


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def _drop_files(half: Cut, folder: Path) -> bool:
    """A few files at the top are named inputs, without which a program only fails."""
    files = _files(folder)
    loose = [path for path in files if path.parent == folder]
    files = files if len(loose) > 3 else [path for path in files if path not in loose]
    first = files[: (len(files) + 1) // 2]
    dropped = first if half is _second_half else files[len(first) :]
    for path in dropped if len(files) > 1 else ():
        path.unlink()
    return len(files) > 1


def _rewrite(change: Callable[[str, str], str], folder: Path) -> bool:
    changed = False
    for path in _files(folder):
        if _is_workbook(path):
            with zipfile.ZipFile(path) as book:
                parts = {name: book.read(name) for name in book.namelist()}
            sheets = {
                n: parts[n].decode() for n in parts if re.fullmatch(r"xl/worksheets/\w+\.xml", n)
            }
            new = {name: change(text, "sheet") for name, text in sheets.items()}
            path.unlink()
            with zipfile.ZipFile(path, "w") as book:
                for name, data in (parts | new).items():
                    book.writestr(name, data)
            changed |= new != sheets
        elif (text := _text_of(path)) is not None and (other := change(text, path.suffix)) != text:
            _replace(path, other.encode(decode(path.read_bytes()).encoding, "replace"))
            changed = True
    return changed


def _cut(cut: Cut, text: str, kind: str) -> str:
    if kind == "sheet":
        parts = _ROW.split(text)
        return parts[0] + "".join(cut(parts[1::2])) + parts[-1] if parts[1:] else text
    if kind == ".json":
        with suppress(ValueError, RecursionError):
            return json.dumps(_cut_lists(cut, json.loads(text)), ensure_ascii=False)
    return "".join(cut(text.splitlines(keepends=True)))


def _cut_lists(cut: Cut, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cut_lists(cut, item) for key, item in value.items()}
    return cut(value) if isinstance(value, list) else value


def _other_numbers(text: str, kind: str) -> str:
    if kind == "sheet":
        return _CELL_DIGIT.sub(lambda cell: cell[1] + str(int(cell[2]) % 9 + 1), text)
    return _FIRST_DIGIT.sub(lambda digit: str(int(digit[0]) % 9 + 1), text)


def _other_case(text: str, kind: str) -> str:
    head, end, rest = text.partition("\n")
    return text if kind == "sheet" else head + end + rest.swapcase() if rest else text.swapcase()


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(path)


def _text_of(path: Path) -> str | None:
    with suppress(BinaryData):
        return None if is_document(path) else decode(path.read_bytes()).text
    return None


def _replace(path: Path, data: bytes) -> None:
    """The file keeps its time, and need not be writable."""
    before = path.stat()
    path.unlink()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
