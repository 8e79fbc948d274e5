"""Change many files by one rule. A small model can fill in a rule that it could not program."""

import hashlib
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from io import BufferedReader
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple, cast

from runner import TextFile, ToolError, Workspace, tool
from runner.files.confined import Entry
from runner.files.globs import look, matches
from runner.files.ignoring import visible_entries
from runner.formats.renaming import in_natural_order, renamed
from runner.formats.tables.notes import Doubted, notes_from
from runner.formats.templates import FIELD, PathFiller, filled_files
from runner.programs import QUERY_IMPORTS
from runner.threads import in_thread
from runner.toolbox.tool import NothingToDo
from runner.wording import counted, one_line

KEPT_FIRST: dict[str, Callable[[Entry], Any]] = {
    "shortest name": lambda entry: len(PurePosixPath(entry.path).name),
    "first name": lambda entry: PurePosixPath(entry.path).name.casefold(),
    "oldest": lambda entry: entry.modified,
    "newest": lambda entry: -entry.modified,
}
_LONGEST_PATTERN = 1000
MOVES, DELETES = ("move_file", "write_file"), ("delete_file", "write_file")


class Selection(NamedTuple):
    paths: list[str]
    remarks: list[str]
    """What was asked for, and is not among them."""


@tool(timeout=None, scope="files", bulk=True, approved_as=MOVES)
async def move_files(files: list[str], into: str, workspace: Workspace, where: str = "") -> str:
    """Move all files that match into a folder, which may have {extension}, {year}, {month},
    {first_word}, or a {column} of a table that lists the files.
    """
    chosen = await _chosen(workspace, files, where)
    last = into.rstrip("/").rpartition("/")[2]
    has_ending = re.search(r"\.([a-zA-Z]\w{1,4}|\{\})$", FIELD.sub("{}", last))
    is_whole = has_ending or re.search(r"\{(name|filename)\}", last)
    template = into if is_whole else f"{into.rstrip('/') or '.'}/{{name}}"
    return await _move_by_template(workspace, chosen, template)


@tool(timeout=None, scope="files", bulk=True, approved_as=MOVES)
async def rename_files(files: list[str], old_name: str, new_name: str, workspace: Workspace) -> str:
    """Give one name as it is and as it should be. All files that match are renamed likewise.
    new_name may have a {column} of a table that lists the files.
    """
    chosen = await _chosen(workspace, files)
    old, new = PurePosixPath(old_name), PurePosixPath(new_name)
    if "/" in new_name and "/" in old_name and old.parent != new.parent:
        raise ToolError("A renamed file stays in its folder. Use move_files to move it.")
    if FIELD.search(new.name):
        has_ending = re.search(r"\.(\w{1,5}|\{\w+\})$|\{(file)?name\}$", new.name)
        template = f"{{folder}}/{new.name}{'' if has_ending else '.{extension}'}"
        return await _move_by_template(workspace, chosen, template)
    names = {look(PurePosixPath(path).name) for path in chosen.paths}
    if look(old.name) not in names and workspace.exists(old_name):
        raise ToolError(f"Nothing was changed: files does not match the example, {old_name}.")
    targets = await in_thread(lambda: renamed(chosen.paths, old.name, new.name))
    return await _move(workspace, chosen, targets, f"unlike {old.name}")


@tool(timeout=None, scope="files", bulk=True, approved_as=DELETES)
async def delete_files(files: list[str], workspace: Workspace, where: str = "") -> str:
    """Delete all files that match. where is a condition in SQL on size (bytes), date or text."""
    chosen = await _chosen(workspace, files, where)
    await workspace.rearrange(deletes=chosen.paths)
    return "\n".join(["Done.", *chosen.remarks])


@tool(timeout=None, scope="files", bulk=True, approved_as=DELETES)
async def delete_copies(
    folder: str,
    workspace: Workspace,
    keep: Literal["shortest name", "first name", "oldest", "newest"] = "shortest name",
) -> str:
    """Of each set of files with the same content, keep one."""
    chosen = await _chosen(workspace, [folder])
    spare = await in_thread(lambda: _spare_copies(workspace, chosen.paths, KEPT_FIRST[keep]))
    await workspace.rearrange(deletes=spare)
    return "\n".join(["Done." if spare else "No file is a copy of another.", *chosen.remarks])


def _spare_copies(
    workspace: Workspace, paths: list[str], rank: Callable[[Entry], Any]
) -> list[str]:
    """A second name for one file is no copy of it, and a file that a link leads to stays."""
    links = (entry.path for entry in workspace.entries(recursive=True) if entry.kind == "link")
    linked = {target.path for link in links if (target := _target(workspace, link))}
    entries = [entry for path in paths if (entry := workspace.stat(path)) and entry.path == path]
    sizes = Counter(entry.size for entry in entries)
    alike: dict[bytes, list[tuple[Entry, object]]] = defaultdict(list)
    for entry in sorted(entries, key=rank):
        if entry.size and sizes[entry.size] > 1:  # Empty files are no copies of one another.
            with workspace.open(entry.path) as file:
                info = os.fstat(file.fileno())
                digest = hashlib.file_digest(cast("BufferedReader", file), "sha256").digest()
            alike[digest].append((entry, (info.st_dev, info.st_ino or entry.path)))
    return [
        entry.path
        for (_, kept), *others in alike.values()
        for entry, identity in others
        if identity != kept and entry.path not in linked
    ]


def _target(workspace: Workspace, link: str) -> Entry | None:
    try:
        return workspace.stat(link)
    except ToolError:
        return None


@tool(timeout=None, scope="files", bulk=True, approved_as=("write_file", "edit_file"))
async def replace_in_files(
    files: list[str], replacements: dict[str, str], workspace: Workspace
) -> str:
    """Replace each old text with its new one, inside all files that match."""
    if not replacements or "" in replacements:
        raise ToolError('Give the replacements as {"old text": "new text"}.')
    chosen = await _chosen(workspace, files)
    counts = Counter[str]()
    writes: dict[str, bytes] = {}
    skipped: list[str] = []
    respelled: list[str] = []

    def plan() -> None:
        for path in chosen.paths:
            file = TextFile(workspace, path)
            try:
                text = "".join(file.blocks())
            except ToolError:
                skipped.append(path)
                continue
            if any(old.replace("\r\n", "\n") in text for old in replacements):
                writes[path], found = file.replaced(replacements)
                counts.update(found)
            elif _is_respelled(text, replacements):
                respelled.append(path)

    await in_thread(plan)
    if not counts:
        missing = "No file has any of those texts. They are taken as they are, not as regexes."
        if respelled:
            raise ToolError(f"{missing} {respelled[0]} has one with other case or spacing.")
        raise NothingToDo(missing)
    await workspace.rearrange(writes=writes)
    done = ", ".join(
        f'"{one_line(old, 60)}" {counted(counts[old], "time")}' for old in replacements
    )
    return "\n".join([f"Replaced {done}.", *_left_alone(skipped, "not text"), *chosen.remarks])


def _is_respelled(text: str, replacements: Mapping[str, str]) -> bool:
    """Whether an old text is there but for case and spacing, and not as a part of a new one."""
    for new in filter(None, replacements.values()):
        text = text.replace(new, "\0")
    squeezed = "".join(text.casefold().split())
    return any("".join(old.casefold().split()) in squeezed for old in replacements if old.strip())


@tool(timeout=None, scope="files", bulk=True, approved_as=("write_file",))
async def fill_template(template_file: str, table: str, to: str, workspace: Workspace) -> str:
    """Write a file for each row of a table. to is like folder/{column}.txt, or .docx."""

    def plan() -> dict[str, bytes]:
        writes: dict[str, bytes] = {}
        taken = {look(entry.path) for entry in workspace.entries(recursive=True)}
        for path, content in filled_files(workspace, template_file, table, to):
            if path in writes:
                raise ToolError(f"Nothing was changed: two files would be named {path}.")
            if look(posixpath.normpath(path)) in taken:
                raise ToolError(f"Nothing was changed: {path} is there already.")
            writes[path] = content
        return writes

    if not (writes := await in_thread(plan)):
        raise NothingToDo(f"{table} has no rows.")
    await workspace.rearrange(writes=writes)
    return f"Wrote {counted(len(writes), 'file')}."


async def _chosen(workspace: Workspace, patterns: list[str], where: str = "") -> Selection:
    from runner.sandbox.programs import run_program

    paths, remarks = await in_thread(lambda: _matching(workspace, patterns))
    if not where.strip():
        return Selection(paths, remarks)
    request = {"sql": f'SELECT path FROM "." WHERE {where}', "files": paths, "shown": len(paths)}
    request |= {"save_as": None, "writes": False, "parameters": {}, "aliases": {}}
    module, *imports = QUERY_IMPORTS
    result = await run_program(
        workspace,
        module,
        {**request, "tables": workspace.tables},
        imports=imports,
        writes=False,
        unconfined_ok=True,
    )
    if result.exit_code and (doubts := notes_from((result.reply or {}).get("doubts"))):
        raise Doubted(doubts)
    if result.exit_code:
        raise ToolError(f"where: {result.output.strip()}")
    fitting = {row[0] for row in result.reply["rows"]}
    if not fitting:
        raise NothingToDo(f"No file fits where {one_line(where, 200)}.")
    return Selection([path for path in paths if path in fitting], remarks)


def _matching(workspace: Workspace, patterns: list[str]) -> Selection:
    found: set[str] = set()
    passed_over: set[str] = set()
    idle = []
    for pattern in map(posixpath.normpath, patterns):
        paths, others = _found(workspace, pattern)
        found.update(paths)
        passed_over.update(others)
        if not paths:
            idle.append(f"But no file matches {one_line(pattern, 100)}.")
    left = _left_alone(sorted(passed_over - found), "links or hidden by .gitignore, unless named")
    if not found:
        missing = f"No file matches {one_line(', '.join(patterns), 200)}. Try folder/**/*."
        beside = [path for pattern in patterns for path in _beside(workspace, pattern, missing)]
        raise NothingToDo("\n".join([missing, *left]), beside)
    return Selection(in_natural_order(found), [*idle[:3], *left])


def _beside(workspace: Workspace, pattern: str, missing: str) -> list[str]:
    """The files where a pattern looks, whatever their names. Its folder must be there."""
    folder = posixpath.normpath(pattern)[:_LONGEST_PATTERN]
    if workspace.exists(folder):
        return []
    if not workspace.exists(_head(folder) or "."):
        raise ToolError(missing)
    return _found(workspace, posixpath.join(posixpath.dirname(folder), "*"))[0]


def _head(pattern: str) -> str:
    """The folder that a pattern starts with."""
    return re.split(r"[*?[]", pattern)[0].rpartition("/")[0]


def _found(workspace: Workspace, pattern: str) -> tuple[list[str], list[str]]:
    """The files that a pattern stands for, and the links and ignored entries that it passes over.

    A folder stands for all that is in it, and a pattern with no folder fits in any.
    """
    if len(pattern) > _LONGEST_PATTERN:
        return [], []
    entry = workspace.stat(pattern)
    if entry and entry.kind != "folder":
        is_link = look(entry.path) != look(pattern)
        return [pattern if is_link else entry.path], []
    head = _head(pattern)
    start = entry or workspace.stat(head or ".")
    folder = start.path if start and (entry or look(start.path) == look(head)) else "."
    glob = pattern if "/" in pattern else f"**/{pattern}"

    def fitting(entries: list[Entry]) -> list[Entry]:
        shown = (one for one in entries if "/." not in "/" + one.path.removeprefix(f"{folder}/"))
        return [one for one in shown if entry or matches(glob, one.path)]

    ignored: list[Entry] = []
    entries = fitting(list(visible_entries(workspace, folder, on_ignored=ignored.append)))
    others = [*fitting(ignored), *(one for one in entries if one.kind == "link")]
    return [one.path for one in entries if one.kind == "file"], [one.path for one in others]


async def _move_by_template(workspace: Workspace, chosen: Selection, template: str) -> str:
    filler = PathFiller(workspace, chosen.paths, template)
    targets = await in_thread(
        lambda: {
            path: posixpath.normpath(new) for path in chosen.paths if (new := filler.fill(path))
        }
    )
    fields = " or ".join(f[0] for f in FIELD.finditer(template) if f[1] not in ("name", "folder"))
    if not targets:
        raise NothingToDo(
            f"Nothing was changed: no file has {fields}. Use {{extension}}, {{year}}, {{month}}, "
            "{day}, {stem}, {first_word} or {first_letter}, or else a script.",
            chosen.paths,
        )
    return "\n".join([await _move(workspace, chosen, targets, f"without {fields}"), *filler.notes])


async def _move(
    workspace: Workspace, chosen: Selection, targets: Mapping[str, str], why: str
) -> str:
    if not targets:
        unlike = f"Nothing was changed: the files are {why}. One is {chosen.paths[0]}."
        raise NothingToDo(unlike, chosen.paths)
    moves = {old: new for old, new in targets.items() if old != new}
    await workspace.rearrange(moves=moves)
    left = _left_alone([path for path in chosen.paths if path not in targets], why)
    return "\n".join(["Done." if moves else "Each file is there already.", *left, *chosen.remarks])


def _left_alone(paths: list[str], why: str) -> list[str]:
    some = ", ".join([*paths[:2], "..."] if paths[2:] else paths)
    return [f"Left alone, as {why}: {counted(len(paths), 'file')} ({some})"] if paths else []
