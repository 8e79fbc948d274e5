"""Read, write and edit files."""

import json
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher
from itertools import islice
from typing import Annotated, Any

from runner import Context, TextFile, ToolError, Workspace, tool
from runner.files.globs import covers
from runner.formats import is_document
from runner.formats.textfile import UnsureEncoding
from runner.toolbox.tool import as_diff
from runner.wording import clip, counted, one_line

WHOLE_CHARS = 20_000_000
SMALLEST_PART = 200
SHOWN_IMAGES = ("PNG", "JPEG", "GIF", "WEBP")
MOST_IMAGES = 5
PACKED_TABLE = re.compile(r"(?i)\.(?:xls[xmb]?|ods|parquet)(?:#[^/]*)?\Z")

# What a model writes in place of lines that it does not want to type again.
DOTS = r"(?:\.{3}|…)"
ASIDE = re.compile(rf"^\s*(?:[#;%!*_'\"<(\[{{]|//|/\*|--|rem\b|{DOTS})|\s(?:#|//|/\*|<!--)", re.I)
REST = (
    r"(?:\b(?:rest|remaining|remainder|existing|previous|original|others?|more|else|etc|reste|resto"
    r"|остальн\w+)\b|其余|其他)"
)
SAME = (
    r"(?:\b(?:un(?:changed|modified|touched)|omitted|truncated|snip|brevity|no changes?|same|here"
    r"|as (?:before|above|is|it was|they were)|continues?|follows?|kept|keep|preserved"
    r"|unverändert|inchangée?s?|sin cambios|без изменений)\b|不变|省略)"
)
PLACEHOLDER = re.compile(
    rf"{REST}.*{SAME}|{SAME}.*{REST}|{DOTS}.*(?:{REST}|{SAME})|(?:{REST}|{SAME}).*{DOTS}"
    rf"|^\W*{DOTS}\W*$|^\W*(?:[\w-]+ ){{0,3}}(?:unchanged|omitted|(?:same )?as before)\W*$"
    r"|\b(?:rest of|existing) (?:the |your )?(?:file|code|content|text|config|document)",
    re.I,
)
BARE_PLACEHOLDER = re.compile(rf"(?:the )?(?:rest|remaining) .{{0,40}}{SAME}\W*", re.I)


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
    room = context.page_chars - len(_more(paths, 10**12, 10**12, unread=len(paths)))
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
            section, failed = _section(workspace, context, path, *starts[path], room), False
        except ToolError as error:
            named = str(error) if path in str(error) else f"{path}: {error}"
            section, failed = named[: room - 1], True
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
    return "".join(sections).removesuffix("\n")


def _section(
    workspace: Workspace, context: Context, path: str, line: int, column: int, room: int
) -> str:
    file = TextFile(workspace, path)
    try:
        text = _read(file, path, line, column, room) or "(empty file)"
    except ToolError:
        if not (text := _image(workspace, context, path)):
            raise
    return _header(file, path, line, column) + text


def _image(workspace: Workspace, context: Context, path: str) -> str:
    """A line about the image, which is also shown to a model that can see. Empty for no image."""
    try:
        from PIL import Image

        kinds = (*SHOWN_IMAGES, "BMP", "TIFF", "ICO", "AVIF")
        with workspace.open(path) as file, Image.open(file, formats=kinds) as image:
            kind = "JPEG" if image.format == "MPO" else image.format  # as many phones save it
            about = f"{kind} image, {image.width} x {image.height} pixels."
            if kind in SHOWN_IMAGES and context.takes_images:
                if len(context.images) == MOST_IMAGES:
                    return f"({about} It is not shown: read at most {MOST_IMAGES} at a time.)"
                context.show_image(image)
                return f"({about} It is shown to you.)"
    except Exception:  # Pillow raises nearly anything on a damaged file
        return ""
    return f"({about} It cannot be shown to you, and has no text to read.)"


def _header(file: TextFile, path: str, line: int, column: int) -> str:
    start = f" from line {line}" if (line, column) != (1, 1) else ""
    doubt = file.guessed_encoding and f" (its encoding, {file.guessed_encoding}, is a guess)"
    return f"--- {path}{start}{doubt} ---\n"


def _more(paths: list[str], line: int, column: int, unread: int) -> str:
    """The call that goes on. The last `unread` of the files have not been shown at all."""
    start = (f", line={line}" if line > 1 else "") + (f", column={column}" if column > 1 else "")
    call = f"[More: read_files(paths={json.dumps(paths, ensure_ascii=False)}{start})]"
    if unread:
        return f"[{counted(unread, 'file')} did not fit, and must still be read.]\n{call}"
    return call


def _first_part(workspace: Workspace, paths: list[str], line: int, column: int, room: int) -> str:
    """What fits of the first file, then the call that gets the rest of them all."""
    if room < SMALLEST_PART + len(paths[0]):
        return _more(paths, line, column, len(paths))
    file, others = TextFile(workspace, paths[0]), len(paths) - 1
    text = _read(file, paths[0], line, column, room)
    header = _header(file, paths[0], line, column)
    text = text[: room - len(header) - 1]
    if whole_lines := text[: text.rfind("\n") + 1]:
        return header + whole_lines + _more(paths, line + whole_lines.count("\n"), 1, others)
    return f"{header}{text}\n{_more(paths, line, column + len(text), others)}"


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
        raise ToolError(f"{path} has only {counted(total, 'line')}. Start at an earlier line.")


def _written(before: str, args: dict[str, Any]) -> str:
    return (before if args.get("append") else "") + str(args["content"])


@tool(timeout=120, scope="files", preview=as_diff(_written))
def write_file(path: str, content: str, workspace: Workspace, append: bool = False) -> str:
    """Write a file."""
    file = TextFile(workspace, path)
    size = counted(len(content.splitlines()), "line")
    bom = _start_of_new(workspace, path, content)
    if not workspace.exists(path):
        content, defused = _without_formulas(file, path, content)
        file.write(bom + content)
        return f"Created {path} ({size}).{defused}"
    if append:
        content, defused = _without_formulas(file, path, content)
        with _asking_for_the_encoding(workspace, path):
            file.append(bom + content)
        return f"Added {size} to the end of {path}.{defused}"
    try:
        before = _whole(file, path)
    except ToolError:  # either too large to compare, or not text, which write() explains better
        before, removed = _start(file), "All that it held is gone."
    else:
        removed = _removed(before, content)
    _refuse_placeholder(path, before, content)
    content, defused = _without_formulas(file, path, content, kept=before)
    with _asking_for_the_encoding(workspace, path):
        notice = file.write(bom + content)
    return " ".join(filter(None, [f"Overwrote {path} ({size}).", removed, notice])) + defused


def _start(file: TextFile) -> str:
    try:
        return next(file.blocks(), "")
    except ToolError:
        return ""


def _without_formulas(file: TextFile, path: str, text: str, kept: str = "") -> tuple[str, str]:
    """Text for a sheet, in which only the cells of `kept` can run as formulas, and a notice."""
    usual = {".csv": ",", ".tsv": "\t"}.get(path[-4:].lower())
    if not usual:
        return text, ""
    from runner.formats.tables.layout import NO_DELIMITER, find_delimiter
    from runner.formats.tables.spelling import is_formula

    sheet = text if kept else _start(file) + text
    found = find_delimiter(sheet[:100_000].splitlines(keepends=True), (), usual)
    mark = re.escape(usual if found == NO_DELIMITER else found)
    cells = re.compile(rf'"((?:[^"]++|"")*+)"([^{mark}\r\n]*)|([^{mark}\r\n]+)')
    old = {"".join(parts) for parts in cells.findall(kept)}

    def inert(cell: re.Match[str]) -> str:
        value = "".join(cell.groups(""))
        if value in old or not is_formula(value):
            return cell[0]
        return f"'{value}" if cell[3] else f"\"'{cell[0][1:]}"

    safe = cells.sub(inert, text)
    if count := len(safe) - len(text):
        return safe, f" {counted(count, 'cell')} got a leading ' so as not to run as a formula."
    return text, ""


def _start_of_new(workspace: Workspace, path: str, text: str) -> str:
    """The BOM, if the file is new or empty and needs one. Its name must allow plain text."""
    if (entry := workspace.stat(path)) and (entry.size or entry.kind != "file"):
        return ""
    if is_document(path) or PACKED_TABLE.search(path):
        table = "For a table, use query_tables with save_as, or edit_table. Otherwise make"
        raise ToolError(
            f"{path} was not written: plain text under that name would not open as a document. "
            f"{table if PACKED_TABLE.search(path) else 'Make'} it with a script, "
            "or write a .csv, .md or .txt file."
        )
    stated = (said for name, said in workspace.tables.items() if covers(name, path))
    if text.isascii() or text.startswith("\ufeff") or any("encoding" in said for said in stated):
        return ""
    from runner.formats.tables.spelling import bom_for_new

    return bom_for_new(path, is_ascii=False).decode()


@contextmanager
def _asking_for_the_encoding(workspace: Workspace, path: str) -> Iterator[None]:
    """The user can say how a sheet is encoded, and the call is then made again."""
    try:
        yield
    except UnsureEncoding:
        from runner.formats.tables import Tables, is_table
        from runner.formats.tables.notes import stop_at_doubts

        if is_table(path) and (entry := workspace.stat(path)):
            with Tables(workspace.root, [entry.path], settings=workspace.tables) as tables:
                table = tables.text_rows(entry.path)
                deque(table, maxlen=0)
            stop_at_doubts((note for note in table.notes if note.kind == "encoding"), bool)
        raise


def _refuse_placeholder(path: str, before: str, after: str) -> None:
    old, new = ({line.strip() for line in text.splitlines()} - {""} for text in (before, after))
    lost = len(old - new)
    if lost < 2 or (2 * lost <= len(old) and lost < len(new - old) + 5):
        return
    for line in sorted(line for line in new - old if len(line) < 200):
        aside = ASIDE.search(line)
        if (aside and PLACEHOLDER.search(line, aside.start())) or BARE_PLACEHOLDER.fullmatch(line):
            raise ToolError(
                f'{path} was not changed: "{one_line(line, 60)}" is a placeholder, and '
                f"{counted(lost, 'line')} would be lost. Use edit_file to change a part of the "
                "file, or write out all of it."
            )


def _extended(before: str, args: dict[str, Any]) -> str:
    ended = before.removesuffix("\n") + "\n" if before else ""
    return ended + str(args["line"]).strip("\r\n") + "\n"


@tool(timeout=120, scope="files", preview=as_diff(_extended), approved_as=("write_file",))
def append_line(path: str, line: str, workspace: Workspace) -> str:
    """Add a line to the end of a file."""
    bom = _start_of_new(workspace, path, line)
    file = TextFile(workspace, path)
    line, defused = _without_formulas(file, path, line)
    with _asking_for_the_encoding(workspace, path):
        file.append_line(bom + line.lstrip("\r\n"))
    return f"Added to {path}.{defused}"


def _removed(before: str, after: str) -> str:
    kept = set(after.splitlines())
    old = [line for line in before.splitlines() if line.strip()]
    gone = [line for line in old if line not in kept]
    if not gone:
        return ""
    sample = ", ".join(f'"{one_line(line, 40)}"' for line in gone[:2]) + ", ..." * (len(gone) > 2)
    return f"This removed {len(gone)} of its {counted(len(old), 'line')}: {sample}."


def _edited(before: str, args: dict[str, Any]) -> str | None:
    old = _as_spelled(before, args["old"])
    if not old or (before.count(old) > 1 and not args.get("replace_all")):
        return None
    return before.replace(old, args["new"])


def _as_spelled(text: str, wanted: str) -> str:
    """`wanted` as the text has it. No-break spaces and split accents cannot be seen, or typed."""
    if wanted in text:
        return wanted
    forms = (unicodedata.normalize(form, wanted) for form in ("NFC", "NFD"))
    pattern = "|".join(re.escape(form).replace("\\ ", "[ \xa0\u202f]") for form in forms)
    spellings = set(re.findall(pattern, text))
    return spellings.pop() if len(spellings) == 1 else wanted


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
    wanted = _as_spelled(text, old.replace("\r\n", "\n").replace("\r", "\n"))
    lines = list(islice(_lines_holding(text, wanted), 6))
    if not lines:
        raise ToolError(f"old is not in {path}. {_nearest(text, wanted)}")
    if len(lines) > 1 and not replace_all:
        where = ", ".join(map(str, dict.fromkeys(lines[:5]))) + ", ..." * (len(lines) > 5)
        raise ToolError(
            f"old is in {path} {max(text.count(wanted), len(lines))} times (line {where}). "
            "Put more of the text around it in old, or set replace_all=true."
        )
    with _asking_for_the_encoding(workspace, path):
        count = file.replace(wanted, new)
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
    near = clip("\n".join(lines[first : first + min(len(wanted_lines), 8)]), 600)
    return f"Copy it exactly. The nearest text, at line {first + 1}, is:\n{near}"
