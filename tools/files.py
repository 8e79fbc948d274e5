"""Read, write and edit files."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import chain, islice
from typing import Annotated, Any

from runner import Context, TextFile, ToolError, Workspace, tool
from runner.toolbox.previews import as_diff

WHOLE_CHARS = 20_000_000
SMALLEST_PART = 200
SHORT_READ = 1000
FILE_NAME = r"[\w/.-]*\w\.[A-Za-z][A-Za-z0-9]{0,7}"


@tool(read_only=True, timeout=120, scope="files")
def read_files(
    paths: list[str],
    workspace: Workspace,
    context: Context,
    line: Annotated[int, "advanced"] = 1,
    column: Annotated[int, "advanced"] = 1,
) -> str:
    """Read the text of files.

    Args:
        line: The line of the first file to start at.
        column: The character of that line to start at.
    """
    paths = list(dict.fromkeys(paths))
    if not paths:
        raise ToolError("paths is empty. Name a file to read.")
    room = context.page_chars - len(_more(paths, 10**12, 10**12))
    if room < 2 * SMALLEST_PART:
        raise ToolError(f"{len(paths)} files are too many for one call. Read fewer at a time.")
    starts = dict.fromkeys(paths, (1, 1))
    starts[paths[0]] = (max(line, 1), max(column, 1))
    sections, failures, unread = [], 0, []
    for path in paths:
        if room < SMALLEST_PART:
            unread.append(path)
            continue
        try:
            text = _read(TextFile(workspace, path), path, *starts[path], room)
            section, failed = _header(path, *starts[path]) + (text or "(empty file)"), False
        except ToolError as error:
            section, failed = str(error)[: room - 1], True
        section += "" if section.endswith("\n") else "\n"
        if len(section) > room:
            unread.append(path)
        else:
            sections.append(section)
            failures += failed
            room -= len(section)
    if failures == len(paths):
        raise ToolError("".join(sections).rstrip())
    if unread:  # whole files came first, so that a long file never hides a short one
        sections.append(_first_part(workspace, unread, *starts[unread[0]], room))
    text = "".join(sections).removesuffix("\n")
    pointer = _pointer(text, paths, workspace)
    return text + pointer if len(text + pointer) <= min(context.page_chars, SHORT_READ) else text


def _pointer(text: str, paths: list[str], workspace: Workspace) -> str:
    """A small model takes "see other.txt" for the answer, unless it is told that this is a file."""
    if len(text) > SHORT_READ or "[More: " in text:
        return ""
    # The ASCII reading finds a name amid a script that has no spaces.
    readings = (re.findall(FILE_NAME, text, flags) for flags in (re.UNICODE, re.ASCII))
    names = dict.fromkeys(chain.from_iterable(readings))
    found = []
    for name in islice((name for name in names if name not in paths), 20):
        with suppress(ToolError):
            if (entry := workspace.stat(name)) and entry.kind == "file":
                found.append(name)
    return f"\n[It points to the file {found[0]}]" if len(found) == 1 else ""


def _header(path: str, line: int, column: int) -> str:
    return f"--- {path}{f' from line {line}' if (line, column) != (1, 1) else ''} ---\n"


def _more(paths: list[str], line: int, column: int) -> str:
    start = (f", line={line}" if line > 1 else "") + (f", column={column}" if column > 1 else "")
    return f"[More: read_files(paths={json.dumps(paths, ensure_ascii=False)}{start})]"


def _first_part(workspace: Workspace, paths: list[str], line: int, column: int, room: int) -> str:
    """What fits of the first file, then the call that gets the rest of them all."""
    header = _header(paths[0], line, column)
    size = room - len(header) - 1
    if room < SMALLEST_PART or size < 1:
        return _more(paths, line, column)
    text = _read(TextFile(workspace, paths[0]), paths[0], line, column, size)[:size]
    if whole_lines := text[: text.rfind("\n") + 1]:
        return header + whole_lines + _more(paths, line + whole_lines.count("\n"), 1)
    return f"{header}{text}\n{_more(paths, line, column + len(text))}"


def _read(file: TextFile, path: str, line: int, column: int, size: int) -> str:
    """Up to `size` characters from that place on."""
    text, skip = "", column - 1
    for block in _blocks_from(file, path, line):
        text += block[skip:]
        skip = max(0, skip - len(block))
        if len(text) >= size:
            break
    if column > 1 and not text:
        raise ToolError(f"{path} ends before column {column} of line {line}.")
    return text[:size]


def _blocks_from(file: TextFile, path: str, line: int) -> Iterator[str]:
    to_skip, reached, block = line - 1, line == 1, ""
    for block in file.blocks():
        if to_skip and (breaks := block.count("\n")) < to_skip:
            to_skip -= breaks
            continue
        rest, to_skip = block.split("\n", to_skip)[-1], 0
        reached = reached or bool(rest)
        yield rest
    if not reached:
        total = line - 1 - to_skip + (block[-1:] not in ("", "\n"))
        raise ToolError(f"{path} has only {_count(total, 'line')}. Start at an earlier line.")


def _written(before: str, args: dict[str, Any]) -> str:
    return (before if args.get("append") else "") + str(args["content"])


@tool(timeout=120, scope="files", preview=as_diff(_written))
def write_file(path: str, content: str, workspace: Workspace, append: bool = False) -> str:
    """Write a file."""
    file = TextFile(workspace, path)
    size = _count(len(content.splitlines()), "line")
    if not workspace.exists(path):
        file.write(content)
        misnamed = path.lower().endswith((".pdf", ".docx", ".xlsx"))
        return f"Created {path} ({size}{' of plain text, not a real document' * misnamed})."
    if append:
        file.append(content)
        return f"Added {size} to the end of {path}."
    try:
        removed = _removed(_whole(file, path), content)
    except ToolError:  # either too large to compare, or not text, which write() explains better
        removed = "All that it held is gone."
    notice = file.write(content)
    return " ".join(filter(None, [f"Overwrote {path} ({size}).", removed, notice]))


def _extended(before: str, args: dict[str, Any]) -> str:
    return before + "\n" * (before[-1:] not in "\n") + str(args["line"]).strip("\r\n") + "\n"


@tool(timeout=120, scope="files", preview=as_diff(_extended), approved_as=("write_file",))
def append_line(path: str, line: str, workspace: Workspace) -> str:
    """Add a line to the end of a file."""
    TextFile(workspace, path).append_line(line)
    return f"Added to {path}."


def _removed(before: str, after: str) -> str:
    kept = set(after.splitlines())
    old = [line for line in before.splitlines() if line.strip()]
    gone = [line for line in old if line not in kept]
    if not gone:
        return ""
    sample = ", ".join(f'"{_clip(line, 40)}"' for line in gone[:2]) + ", ..." * (len(gone) > 2)
    return f"This removed {len(gone)} of its {_count(len(old), 'line')}: {sample}."


def _edited(before: str, args: dict[str, Any]) -> str | None:
    if not args["old"] or (before.count(args["old"]) > 1 and not args.get("replace_all")):
        return None
    return before.replace(args["old"], args["new"])


@tool(timeout=120, scope="files", preview=as_diff(_edited))
def edit_file(
    path: str,
    old: str,
    new: str,
    workspace: Workspace,
    replace_all: Annotated[bool, "advanced"] = False,
) -> str:
    """Replace old with new in a file.

    Args:
        replace_all: Replace every occurrence, where there are several.
    """
    file = TextFile(workspace, path)
    try:
        text = _whole(file, path)
    except ToolError as error:
        if workspace.exists(path):
            raise
        raise ToolError(f"{error} To make a new file, use write_file.") from None
    if not old:
        raise ToolError("old is empty. To add text at the end, use write_file with append=true.")
    if old == new:
        raise ToolError("old and new are the same. Put the changed text in new.")
    wanted = old.replace("\r\n", "\n").replace("\r", "\n")
    lines = list(islice(_lines_holding(text, wanted), 6))
    if not lines:
        raise ToolError(f"old is not in {path}. {_nearest(text, wanted)}")
    if len(lines) > 1 and not replace_all:
        where = ", ".join(map(str, dict.fromkeys(lines[:5]))) + ", ..." * (len(lines) > 5)
        raise ToolError(
            f"old is in {path} {max(text.count(wanted), len(lines))} times (line {where}). "
            "Put more of the text around it in old, or set replace_all=true."
        )
    count = file.replace(old, new)
    if not count:
        raise ToolError(f"old covers damaged bytes in {path}. Leave \ufffd out of old.")
    return f"Edited {path} " + (f"at line {lines[0]}." if count == 1 else f"in {count} places.")


def _whole(file: TextFile, path: str) -> str:
    blocks, size = [], 0
    for block in file.blocks():
        blocks.append(block)
        size += len(block)
        if size > WHOLE_CHARS:
            raise ToolError(f"{path} is over 20 MB, too large to edit. Append to it instead.")
    return "".join(blocks)


def _lines_holding(text: str, wanted: str) -> Iterator[int]:
    position = -1
    while (position := text.find(wanted, position + 1)) >= 0:
        yield text.count("\n", 0, position) + 1


def _nearest(text: str, wanted: str) -> str:
    """The lines that were probably meant, ready to be copied."""
    if not text.strip():
        return "The file is empty. Use write_file."
    lines, wanted_lines = text.split("\n"), wanted.strip().split("\n")
    anchor = max(wanted_lines[:8], key=len)
    key = anchor.strip().casefold()[:200]
    matcher = SequenceMatcher(b=key, autojunk=False)
    best, found = 0.45, None
    for index, line in enumerate(lines):
        folded = line.strip().casefold()
        if key and key in folded:
            found = index
            break
        if index < 5000:  # the comparison is slow
            matcher.set_seq1(folded[:200])
            if matcher.quick_ratio() > best and (ratio := matcher.ratio()) > best:
                best, found = ratio, index
    if found is None:
        return "Read the file and copy old from it exactly."
    first = max(0, found - wanted_lines.index(anchor))
    near = _clip("\n".join(lines[first : first + min(len(wanted_lines), 8)]), 600)
    return f"Copy it exactly. The nearest text, at line {first + 1}, is:\n{near}"


def _clip(text: str, size: int) -> str:
    return text if len(text) <= size else text[:size] + "..."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
