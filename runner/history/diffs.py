"""What changed between two snapshots: a unified diff where one helps, and words where not."""

import json
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from runner.charset import BinaryData, Decoded, decode
from runner.errors import ToolError
from runner.files.snapshots import Change, Node, SnapshotStore
from runner.formats.matching import LineMatcher
from runner.formats.tables.workbooks import is_editable
from runner.wording import counted

MAX_DIFFED_BYTES = 16 * 1024**2
MAX_DIFFED_LINES = 200_000
_NOTHING = Decoded("", "utf-8", b"")
MAX_CELLS_TOLD = 1000


@dataclass(frozen=True)
class FileDiff:
    path: str
    change: str
    """`added`, `modified` or `deleted`."""
    remarks: Sequence[str] = ()
    """What a patch cannot say, such as a workbook's changed cells."""
    patch: str = ""

    @property
    def text(self) -> str:
        """Each remark as a line that starts with "# ", then the patch. It is not escaped."""
        return "".join(f"# {_quoted(self.path)}: {one}\n" for one in self.remarks) + self.patch

    @property
    def hunks(self) -> str:
        """The patch without the two lines that name the file."""
        return self.patch.split("\n", 2)[-1]


def file_diffs(
    store: SnapshotStore, before_id: str, after_id: str, only: Container[str] | None = None
) -> list[FileDiff]:
    """One for each path that differs, sorted, but none for a folder that comes with its files."""
    changes = store.changes(before_id, after_id)
    holders = {change.path.rpartition("/")[0] for change in changes}
    return [
        _file_diff(store, change)
        for change in changes
        if change.path not in holders or (change.before and change.after)
        if only is None or change.path in only
    ]


def _file_diff(store: SnapshotStore, change: Change) -> FileDiff:
    path, before, after = change
    verb = "modified" if before and after else "added" if after else "deleted"
    remarks, patch = list(_about_the_entry(before, after, verb)), ""
    old, new = (node if node and node.kind == "file" else None for node in (before, after))
    if (old and old.digest) != (new and new.digest):
        if cells := _changed_cells(store, path, old, new):
            remarks += cells
        else:
            remark, patch = _content(store, path, old, new, verb)
            remarks += filter(None, [remark])
    return FileDiff(path, verb, remarks, patch)


def _about_the_entry(before: Node | None, after: Node | None, verb: str) -> Iterator[str]:
    if before and after:
        if (before.kind, before.target) != (after.kind, after.target):
            yield f"was a {_noun(before)}, is now a {_noun(after)}"
        elif before.mode != after.mode:
            yield f"mode changed from {before.mode:o} to {after.mode:o}"
    elif (node := before or after) and node.kind != "file":
        yield f"{_noun(node)} {verb}"


def _noun(node: Node) -> str:
    return f"link to {_quoted(node.target)}" if node.kind == "link" else node.kind


def _changed_cells(
    store: SnapshotStore, path: str, old: Node | None, new: Node | None
) -> list[str]:
    """Nothing for what is no workbook, or cannot be read as one."""
    if not is_editable(path) or max(node.size for node in (old, new) if node) > MAX_DIFFED_BYTES:
        return []
    from runner.formats.tables.workbooks.text import differences

    was, now = (store.read(node.digest) if node else None for node in (old, new))
    with suppress(ToolError):
        if was or now:
            lines = differences(was, now, path).lines or ["no value or formula has changed"]
            if (more := len(lines) - MAX_CELLS_TOLD) > 0:
                return [*lines[:MAX_CELLS_TOLD], f"and {counted(more, 'more change')}"]
            return lines
    return []


def _content(
    store: SnapshotStore, path: str, old: Node | None, new: Node | None, verb: str
) -> tuple[str, str]:
    """A remark and a patch, either of which may be empty."""
    sizes = [node.size for node in (old, new) if node]
    size = " to ".join(f"{size:,}" for size in sizes) + " bytes"
    if not any(sizes):
        return f"empty file {verb}", ""
    too_large = f"{verb}, but too large to show ({size})", ""
    if max(sizes) > MAX_DIFFED_BYTES:
        return too_large
    try:
        was, now = (decode(store.read(node.digest)) if node else _NOTHING for node in (old, new))
    except BinaryData:
        return f"binary file {verb} ({size})", ""
    if max(was.text.count("\n"), now.text.count("\n")) > MAX_DIFFED_LINES:
        return too_large
    remarks = []
    if old and new and _encoding(was) != _encoding(now):
        remarks.append(f"encoding changed from {_encoding(was)} to {_encoding(now)}")
    texts = was.text, now.text
    if len(ends := [_line_ends(text) for text in texts]) == len(set(filter(None, ends))):
        remarks.append(f"line ends changed from {ends[0]} to {ends[1]}")
        texts = _with_lf(was.text), _with_lf(now.text)
    patch = _patch(f"a/{path}" if old else None, f"b/{path}" if new else None, *texts)
    if not (patch or remarks):
        remarks.append(f"{verb}, with no change to the text ({size})")
    return "; ".join(remarks), patch


def _encoding(decoded: Decoded) -> str:
    return f"{decoded.encoding} with a byte order mark" if decoded.bom else decoded.encoding


def _line_ends(text: str) -> str:
    pairs = text.count("\r\n")
    counts = {"CRLF": pairs, "LF": text.count("\n") - pairs, "CR": text.count("\r") - pairs}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ""


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _patch(old_name: str | None, new_name: str | None, old_text: str, new_text: str) -> str:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old_text, new_text))
    if old == new:
        return ""
    parts = [f"--- {_header(old_name)}\n+++ {_header(new_name)}\n"]
    for hunk in LineMatcher(old, new).get_grouped_opcodes():
        (_, i, _, j, _), (_, _, i_end, _, j_end) = hunk[0], hunk[-1]
        parts.append(f"@@ -{_span(i, i_end)} +{_span(j, j_end)} @@\n")
        for tag, i, i_end, j, j_end in hunk:
            parts += _marked(" " if tag == "equal" else "-", old[i:i_end])
            parts += _marked("+", [] if tag == "equal" else new[j:j_end])
    return "".join(parts)


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n")


def _header(name: str | None) -> str:
    """The tab tells `patch` where a name with spaces ends."""
    if not name:
        return "/dev/null"
    return f"{_quoted(name)}\t" if " " in name else _quoted(name)


def _quoted(name: str) -> str:
    return name if name.isprintable() else json.dumps(name, ensure_ascii=False)
