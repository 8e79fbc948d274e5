"""Change many files by one rule. A small model can fill in a rule that it could not program."""

import hashlib
import html
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from io import BufferedReader
from pathlib import PurePosixPath
from typing import Any, Literal, cast

from runner import TextFile, ToolError, Workspace, tool
from runner.formats import is_document
from runner.formats.path_templates import FIELD, PathFiller, as_name, rows_of
from runner.formats.renaming import Rule
from runner.formats.tables import is_table, plain
from runner.formats.tables.names import matching
from runner.sandbox.ignoring import visible_entries
from runner.sandbox.names import look
from runner.sandbox.workspace import Entry
from runner.threads import in_thread
from runner.wording import counted, one_line

PLACEHOLDER = re.compile(r"\{\{? *([\w][\w -]*?) *\}\}?|<<(\w[\w -]*)>>|\[(\w[\w -]*)\](?!\()")
KEPT_FIRST: dict[str, Callable[[Entry], Any]] = {
    "shortest name": lambda entry: len(PurePosixPath(entry.path).name),
    "first name": lambda entry: PurePosixPath(entry.path).name.casefold(),
    "oldest": lambda entry: entry.modified,
    "newest": lambda entry: -entry.modified,
}
MOVES, DELETES = ("move_file", "write_file"), ("delete_file", "write_file")


@tool(timeout=None, scope="files", bulk=True, approved_as=MOVES)
async def move_files(files: list[str], into: str, workspace: Workspace, where: str = "") -> str:
    """Move all files that match into a folder, which may have {extension}, {year}, {month},
    {first_word}, or a {column} of a table that lists the files.
    """
    paths = await _chosen(workspace, files, where)
    last = into.rstrip("/").rpartition("/")[2]
    has_ending = re.search(r"\.([a-zA-Z]\w{1,4}|\{\})$", FIELD.sub("{}", last))
    is_whole = has_ending or re.search(r"\{(name|filename)\}", last)
    template = into if is_whole else f"{into.rstrip('/') or '.'}/{{name}}"
    return await in_thread(lambda: _move_by_template(workspace, paths, template))


@tool(timeout=None, scope="files", bulk=True, approved_as=MOVES)
def rename_files(files: list[str], old_name: str, new_name: str, workspace: Workspace) -> str:
    """Give one name as it is and as it should be. All files that match are renamed likewise.
    new_name may have a {column} of a table that lists the files.
    """
    paths = _matching(workspace, files)
    old, new = PurePosixPath(old_name), PurePosixPath(new_name)
    if "/" in new_name and "/" in old_name and old.parent != new.parent:
        raise ToolError("A renamed file stays in its folder. Use move_files to move it.")
    if FIELD.search(new.name):
        has_ending = re.search(r"\.(\w{1,5}|\{\w+\})$|\{(file)?name\}$", new.name)
        template = f"{{folder}}/{new.name}{'' if has_ending else '.{extension}'}"
        return _move_by_template(workspace, paths, template)
    rule, names = Rule(old.name, new.name), dict[str, str]()
    for path in map(PurePosixPath, paths):
        if name := rule.apply(path.name, len(names) + 1):
            names[str(path)] = str(path.with_name(name))
    return _move(workspace, paths, names, f"unlike {old.name}")


@tool(timeout=None, scope="files", bulk=True, approved_as=DELETES)
async def delete_files(files: list[str], workspace: Workspace, where: str = "") -> str:
    """Delete all files that match. where is a condition in SQL on size (bytes), date or text."""
    paths = await _chosen(workspace, files, where)
    idle = await in_thread(lambda: [one for one in files if not _found(workspace, [one])])
    return await in_thread(lambda: _delete(workspace, paths)) + "".join(
        f" But no file matches {one_line(pattern, 100)}." for pattern in idle[:3]
    )


@tool(timeout=None, scope="files", bulk=True, approved_as=DELETES)
def delete_copies(
    folder: str,
    workspace: Workspace,
    keep: Literal["shortest name", "first name", "oldest", "newest"] = "shortest name",
) -> str:
    """Of each set of files with the same content, keep one."""
    alike = defaultdict(list)
    for entry in filter(None, map(workspace.stat, _matching(workspace, [folder]))):
        if entry.size:  # Empty files are no copies of one another.
            with workspace.open(entry.path) as file:
                alike[hashlib.file_digest(cast("BufferedReader", file), "sha256").digest()].append(
                    entry
                )
    spare = [e.path for like in alike.values() for e in sorted(like, key=KEPT_FIRST[keep])[1:]]
    return _delete(workspace, spare) if spare else "No file is a copy of another."


@tool(timeout=None, scope="files", bulk=True, approved_as=("write_file", "edit_file"))
def replace_in_files(files: list[str], replacements: dict[str, str], workspace: Workspace) -> str:
    """Replace each old text with its new one, inside all files that match."""
    if not replacements or "" in replacements:
        raise ToolError('Give the replacements as {"old text": "new text"}.')
    # All in one pass, so that what one replacement writes is not replaced by the next.
    wanted = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))
    counts, texts, skipped = dict.fromkeys(replacements, 0), {}, []

    def replaced(found: re.Match[str]) -> str:
        counts[found[0]] += 1
        return replacements[found[0]]

    for path in _matching(workspace, files):
        try:
            text = "".join(TextFile(workspace, path).blocks())
        except ToolError:
            skipped.append(path)
            continue
        if wanted.search(text):
            if is_document(path):
                raise ToolError(f"{path} is a document, which only a script can change.")
            texts[path] = wanted.sub(replaced, text)
    if not texts:
        raise ToolError(
            "No file has any of those texts. They are taken as they are, not as regexes."
        )
    notices = _write(workspace, texts)
    done = ", ".join(f'"{one_line(old, 60)}" {counted(n, "time")}' for old, n in counts.items())
    return "\n".join([f"Replaced {done}.", *notices, *_left_alone(skipped, "not text")])


@tool(timeout=None, scope="files", bulk=True, approved_as=("write_file",))
def fill_template(template_file: str, table: str, to: str, workspace: Workspace) -> str:
    """Write a file for each row of a table. to is like folder/{column}.txt."""
    rows, template = rows_of(workspace, table), "".join(TextFile(workspace, template_file).blocks())
    if not rows:
        raise ToolError(f"{table} has no rows.")
    fields = [f for f in PLACEHOLDER.finditer(template + to) if f[1] or _field(f) in rows[0]]
    if unknown := [field[0] for field in fields if _field(field) not in rows[0]]:
        raise ToolError(f"{table} has no column for {unknown[0]}. Use a script.")
    if is_document(to) or is_table(to) or not PLACEHOLDER.search(template):
        raise ToolError(
            "The template must have fields such as {name}, and make plain text or HTML."
        )

    def filled(text: str, row: dict[str, str], spelt: Callable[[str], str] = str) -> str:
        return PLACEHOLDER.sub(lambda f: spelt(row[_field(f)]) if _field(f) in row else f[0], text)

    paths = [filled(to, row, as_name) for row in rows]
    _require_distinct(workspace, paths, ())
    spelt = html.escape if to.lower().endswith((".html", ".htm", ".xml", ".svg")) else str
    _write(workspace, {p: filled(template, row, spelt) for p, row in zip(paths, rows, strict=True)})
    return f"Wrote {counted(len(paths), 'file')}."


def _field(found: re.Match[str]) -> str:
    return plain(found[found.lastindex or 0])


def _matching(workspace: Workspace, patterns: list[str]) -> list[str]:
    if not (found := _found(workspace, patterns)):
        raise ToolError(f"No file matches {one_line(', '.join(patterns), 200)}. Try folder/**/*.")
    return sorted(found)


def _found(workspace: Workspace, patterns: list[str]) -> set[str]:
    """A folder stands for all that is in it, and a pattern with no folder fits in any."""
    entries = (entry for entry in visible_entries(workspace) if entry.kind == "file")
    files = [entry.path for entry in entries if "/." not in f"/{entry.path}"]
    found: set[str] = set()
    for pattern in map(posixpath.normpath, patterns):
        entry = workspace.stat(pattern) if len(pattern) < 1000 else None
        if entry and entry.kind == "folder":
            found |= {path for path in files if pattern == "." or path.startswith(f"{entry.path}/")}
        elif entry:
            found.add(
                entry.path if look(entry.path) == look(pattern) else pattern
            )  # A link stays one.
        else:
            found |= set(matching(pattern if "/" in pattern else f"**/{pattern}", files))
    return found


async def _chosen(workspace: Workspace, patterns: list[str], where: str) -> list[str]:
    from runner.sandbox.programs import run_program

    paths = await in_thread(lambda: _matching(workspace, patterns))
    if not where.strip():
        return paths
    request = {"sql": f'SELECT path FROM "." WHERE {where}', "files": paths, "shown": len(paths)}
    request |= {"save_as": None, "writes": False, "parameters": {}, "aliases": {}}
    result = await run_program(
        workspace, "runner.programs.query", request, writes=False, unconfined_ok=True
    )
    if result.exit_code:
        raise ToolError(f"where: {result.output.strip()}")
    fitting = {row[0] for row in result.reply["rows"]}
    if not fitting:
        raise ToolError(f"No file fits where {one_line(where, 200)}.")
    return [path for path in paths if path in fitting]


def _move_by_template(workspace: Workspace, paths: list[str], template: str) -> str:
    filler = PathFiller(workspace, paths, template)
    targets = {path: posixpath.normpath(new) for path in paths if (new := filler.fill(path))}
    fields = " or ".join(f[0] for f in FIELD.finditer(template) if f[1] not in ("name", "folder"))
    if not targets:
        raise ToolError(
            f"Nothing was changed: no file has {fields}. Use {{extension}}, {{year}}, {{month}}, "
            "{day}, {stem}, {first_word} or {first_letter}, or else a script."
        )
    return "\n".join([_move(workspace, paths, targets, f"without {fields}"), *filler.notes])


def _move(workspace: Workspace, paths: list[str], targets: Mapping[str, str], why: str) -> str:
    if not targets:
        raise ToolError(f"Nothing was changed: the files are {why}. One is {paths[0]}.")
    moves = {old: new for old, new in targets.items() if old != new}
    _require_distinct(workspace, list(targets.values()), targets)
    with ExitStack() as undo:
        # A file waits under another name while its new one is still another's.
        leaving = set(map(look, moves))
        waiting = {old: f"{old}.moving" for old, new in moves.items() if look(new) in leaving}
        ready = {old: new for old, new in moves.items() if old not in waiting}
        for old, new in (waiting | ready | {waiting[old]: moves[old] for old in waiting}).items():
            undo.callback(workspace.move, workspace.move(old, new), old)
        undo.pop_all()
    left = _left_alone([path for path in paths if path not in targets], why)
    return "\n".join(["Done." if moves else "Each file is there already.", *left])


def _require_distinct(workspace: Workspace, targets: list[str], leaving: Collection[str]) -> None:
    seen: set[str] = set()
    for path in targets:
        if look(path) in seen:
            raise ToolError(f"Nothing was changed: two files would be named {path}.")
        if (there := workspace.stat(path)) and there.path not in leaving:
            raise ToolError(f"Nothing was changed: {path} is there already.")
        seen.add(look(path))


def _delete(workspace: Workspace, paths: list[str]) -> str:
    if protected := next(filter(workspace.is_read_only, paths), None):
        raise ToolError(f"Nothing was changed: {protected} is read-only.")
    for path in paths:
        workspace.delete(path)
    return "Done."


def _write(workspace: Workspace, texts: Mapping[str, str]) -> list[str]:
    """All or none. Returns what is to be said of a changed encoding."""
    notices = []
    with ExitStack() as undo:
        for path, text in texts.items():
            before = workspace.read_bytes(path) if workspace.exists(path) else None
            if notice := TextFile(workspace, path).write(text):
                notices.append(f"{path}: {notice}")
            if before is None:
                undo.callback(workspace.delete, path)
            else:
                undo.callback(workspace.write_bytes, path, before)
        undo.pop_all()
    return notices[:3]


def _left_alone(paths: list[str], why: str) -> list[str]:
    some = ", ".join(paths[:2]) + ", ..." * (len(paths) > 2)
    return [f"Left alone, as {why}: {counted(len(paths), 'file')} ({some})"] * bool(paths)
