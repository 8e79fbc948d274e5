"""List, search, move and delete files."""

import json
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated, TypeVar

from runner import Context, TextFile, ToolError, Workspace, tool
from runner.files.confined import Entry
from runner.files.globs import matches
from runner.files.ignoring import visible_entries
from runner.formats import is_document

if TYPE_CHECKING:
    from regex import Pattern

Row = TypeVar("Row")
PATTERN_SECONDS = 3
SEARCH_SECONDS = 100
LONGEST_PATTERN = 1000
SNIPPET_CHARS = 200


@tool(read_only=True, timeout=120, scope="files")
def list_files(
    workspace: Workspace,
    context: Context,
    path: str = ".",
    recursive: Annotated[bool, "advanced"] = False,
    skip: Annotated[int, "advanced"] = 0,
    dates: Annotated[bool, "advanced"] = False,
    ignored: Annotated[bool, "advanced"] = False,
) -> str:
    """List a folder.

    Args:
        recursive: Include what is in the folders within it.
        skip: How many entries to leave out at the start.
        dates: Show when each file was modified, and when a photo was taken.
        ignored: Include what .gitignore leaves out.
    """

    def row(entry: Entry) -> str:
        name = _one_line(entry.path)
        if entry.kind == "file":
            return f"{name} ({entry.size} bytes{_dates(workspace, entry) if dates else ''})"
        return name + {"folder": "/", "link": " (link)", "other": " (special)"}[entry.kind]

    left_out: list[Entry] = []
    if ignored:
        entries = workspace.entries(path, recursive=recursive)
    else:
        entries = visible_entries(workspace, path, recursive, on_ignored=left_out.append)
    flags = {"recursive": recursive, "dates": dates, "ignored": ignored}
    call = f"list_files(path={_quoted(path)}" + "".join(f", {f}=true" for f in flags if flags[f])
    page = _page(entries, skip, context.page_chars - 70, call, row)
    if left_out:
        return f"[.gitignore hides {len(left_out)} more. To list them, add ignored=true.]\n{page}"
    return page or ("No more entries." if skip > 0 else "The folder is empty.")


def _dates(workspace: Workspace, entry: Entry) -> str:
    from runner.formats.templates import date_taken

    text, path = "", entry.path
    with suppress(OSError, ValueError, OverflowError):
        text = f", modified {datetime.fromtimestamp(entry.modified):%Y-%m-%d %H:%M}"
    if taken := date_taken(workspace, path):
        text += f", taken {taken:%Y-%m-%d %H:%M}"
    return text


@tool(read_only=True, timeout=120, scope="files")
def search_files(
    pattern: str,
    workspace: Workspace,
    context: Context,
    path: Annotated[str, "advanced"] = ".",
    skip: Annotated[int, "advanced"] = 0,
) -> str:
    """Find lines and file names by a word or regex.

    Args:
        path: The folder or file to search.
        skip: How many matches to leave out at the start.
    """
    search = _Search(pattern, wanted=max(skip, 0) + context.page_chars // 6)
    call = f"search_files(pattern={_quoted(pattern)}"
    call += f", path={_quoted(path)}" if path != "." else ""
    page = _page(search.rows(workspace, path), skip, context.page_chars - 300, call)
    if not page and search.ignored:
        page = "No matches, but what .gitignore names was left out. To search that, give its path."
    return search.caveats()[-300:] + (page or f"No {'more ' * (skip > 0)}matches.")


class _Search:
    """Matches of the pattern as plain text come first, so "[x]" is not lost among every x."""

    def __init__(self, pattern: str, wanted: int) -> None:
        import regex

        if not 0 < len(pattern) <= LONGEST_PATTERN:
            raise ToolError(f"Give a pattern of 1 to {LONGEST_PATTERN} characters.")
        self.glob = f"**/{pattern}" if "*" in pattern or "?" in pattern else None
        self.literal = regex.compile(regex.escape(pattern), regex.IGNORECASE)
        self.either = _literal_or_regex(pattern) or self.literal
        self.wanted = wanted
        self.deadline = time.monotonic() + SEARCH_SECONDS
        self.unreadable: list[str] = []
        self.ignored: list[Entry] = []
        self.stopped = False

    def rows(self, workspace: Workspace, path: str) -> Iterator[str]:
        later: list[str] = []
        entries = visible_entries(workspace, path, on_ignored=self.ignored.append)
        for name in (entry.path for entry in entries if entry.kind == "file"):
            try:
                for row, is_literal in self._in_file(TextFile(workspace, name), name):
                    if is_literal:
                        yield row
                    elif len(later) < self.wanted:
                        later.append(row)
                    else:
                        self.either = self.literal  # the page is full of the other kind
            except ToolError:
                if is_document(name):
                    self.unreadable.append(_one_line(name))
            except TimeoutError:
                raise ToolError("The pattern takes too long. Use a simpler one.") from None
            if self.stopped:
                break
        yield from later

    def caveats(self) -> str:
        names = ", ".join(name[-60:] for name in self.unreadable[:3])
        names += ", ..." * (len(self.unreadable) > 3)
        unreadable = f"[Could not read {names}]\n" if names else ""
        return unreadable + "[Out of time. Give a path to search less.]\n" * self.stopped

    def _in_file(self, file: TextFile, name: str) -> Iterator[tuple[str, bool]]:
        shown, base = _one_line(name), name.rpartition("/")[2]
        globbed = self.glob and matches(self.glob, name)
        if globbed or self.literal.search(name):
            yield f"{shown} (name matches)", True
        elif any(self.either.search(n, timeout=PATTERN_SECONDS) for n in (name, base)):
            yield f"{shown} (name matches)", False
        number, reported, carried = 1, 0, ""
        for block in file.blocks():
            text, position = carried + block, 1 if carried else 0
            while position < len(text) and not self._out_of_time():
                match = self.either.search(text, position, timeout=PATTERN_SECONDS)
                if not match or (match.start() == len(text) and text.endswith("\n")):
                    break
                number += text.count("\n", position, match.start())
                start = text.rfind("\n", 0, match.start()) + 1
                position = text.find("\n", match.start()) + 1 or len(text)
                exact = self.literal.search(text, start, position)
                if number > reported:
                    snippet = _snippet(text[start:position], (exact or match).start() - start)
                    yield f"{shown}:{number}: {snippet}", bool(exact)
                reported, number = number, number + (text[position - 1] == "\n")
            if self.stopped:
                return
            number += text.count("\n", position)
            # An enormous line is split between blocks, and a match may lie across the split.
            carried = text[-LONGEST_PATTERN:].rpartition("\n")[2]

    def _out_of_time(self) -> bool:
        self.stopped = time.monotonic() > self.deadline
        return self.stopped


def _literal_or_regex(pattern: str) -> "Pattern[str] | None":
    """None when the pattern is plain text, or no valid regex."""
    import regex

    if not re.search(r"[\\^$.|?*+()\[{]", pattern):
        return None
    # Compiling unrolls counted repeats, and no timeout covers that.
    if math.prod(int(count) or 1 for count in re.findall(r"\{\s*(\d+)", pattern)) > 200_000:
        return None
    try:
        regex.compile(pattern)
        either = f"(?:{pattern})|{regex.escape(pattern)}"
        return regex.compile(either, regex.IGNORECASE | regex.MULTILINE)
    except (regex.error, ValueError, KeyError, RecursionError):
        return None


def _snippet(line: str, at: int) -> str:
    start = max(0, at - SNIPPET_CHARS // 3) if len(line) > SNIPPET_CHARS else 0
    end = start + SNIPPET_CHARS
    return "..." * (start > 0) + line[start:end].strip() + "..." * (end < len(line) - 1)


def _page(
    rows: Iterable[Row], skip: int, size: int, call: str, show: Callable[[Row], str] = str
) -> str:
    """The rows that fit. `call` is the call that made them, without its closing bracket."""
    skip = min(max(skip, 0), 10**12)
    room = size - len(call) - 30
    shown: list[str] = []
    for row in map(show, islice(rows, skip, None)):
        room -= len(row) + 1
        if room < 0 and shown:
            shown.append(f"[More: {call}, skip={skip + len(shown)})]")
            break
        shown.append(row)
    return "\n".join(shown)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _one_line(name: str) -> str:
    return _quoted(name) if "\n" in name or "\r" in name else name


@tool(scope="files")
def move_file(source: str, destination: str, workspace: Workspace) -> str:
    """Move or rename a file."""
    return f"Moved {source} to {workspace.move(source, destination)}."


@tool(scope="files")
def delete_file(
    path: str, workspace: Workspace, recursive: Annotated[bool, "advanced"] = False
) -> str:
    """Delete a file.

    Args:
        recursive: Delete a folder with all that is in it.
    """
    workspace.delete(path, recursive=recursive)
    return f"Deleted {path}."
