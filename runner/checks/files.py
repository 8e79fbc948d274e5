"""The files that checks look at: as they are now, and as they were at the start."""

import hashlib
import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, cast

from runner.checks.predicates import Failed
from runner.errors import ToolError
from runner.files.globs import covers, is_glob, matches
from runner.files.ignoring import visible_entries
from runner.formats.textfile import TextFile
from runner.wording import counted

if TYPE_CHECKING:
    from runner.files.confined import Entry
    from runner.files.snapshots import SnapshotStore
    from runner.sandbox.workspace import Workspace

MAX_CHECKED_BYTES = 64 * 2**20
EMPTY_DIGEST = hashlib.sha256().hexdigest()
_SEARCHED_ENTRIES = 2000
NAMED_OUTPUT = re.compile(r"(?<!like )(?<![\w./-])[\w/-]{1,200}\.(?:csv|tsv|xlsx|jsonl?|txt)\b")
_LEADS_TO_OUTPUT = "in|into|to|as|make|create|write|called|named|file,|list,"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # also the wrapper of a new file that has a password
# How the name of a part starts that every real document of the kind has.
_MAIN_PARTS = {
    **dict.fromkeys((".xlsx", ".xlsm"), "xl/"),
    **dict.fromkeys((".odt", ".ods", ".odp"), "content.xml"),
    ".docx": "word/",
    ".pptx": "ppt/",
}


@dataclass
class Files:
    """A view of the workspace for one round of checks. It digests no file twice."""

    workspace: "Workspace"
    baseline: Mapping[str, str] = field(default_factory=dict)
    start: "tuple[SnapshotStore, str] | None" = None
    _digests: dict[str, str] = field(default_factory=dict)

    @cached_property
    def stored(self) -> dict[str, str]:
        """The digests of the starting files that can be read again."""
        tree = self.start[0].tree(self.start[1]) if self.start else {}
        return {path: node.digest for path, node in tree.items() if node.kind == "file"}

    @cached_property
    def starting(self) -> dict[str, str]:
        """The digests of the starting files. The baseline adds those too large for a snapshot."""
        return {**self.stored, **self.baseline}

    @cached_property
    def _paths_by_content(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path, digest in self.starting.items():
            paths.setdefault(digest, []).append(path)
        return paths

    def origins(self, entry: "Entry") -> list[str]:
        """The starting files that had this file's content."""
        return self._paths_by_content.get(self.digest(entry), [])

    def entry(self, path: str) -> "Entry | None":
        try:
            return self.workspace.stat(path)
        except ToolError:
            return None

    def matching(self, pattern: str) -> Iterator["Entry"]:
        """What a name or glob stands for, and all that lies in it."""
        if entry := self.entry(pattern):
            # Entries carry the path that a link leads to; the check speaks of the name it gave.
            yield replace(entry, path=pattern)
            if entry.kind == "folder":
                for inner in self.workspace.entries(pattern, recursive=True):
                    below = PurePosixPath(inner.path).relative_to(entry.path)
                    yield replace(inner, path=str(pattern / below))
        elif is_glob(pattern):
            yield from (
                e
                for e in self.workspace.entries(recursive=True)
                if covers(pattern, e.path, exact=True)
            )

    def contents(self, pattern: str) -> Iterator["Entry"]:
        # Running a folder's tests leaves bytecode in it, which is nobody's edit.
        for entry in self.matching(pattern):
            if entry.kind != "folder" and "__pycache__" not in entry.path.split("/"):
                yield entry

    def selected(self, pattern: str) -> list["Entry"]:
        """The regular files in a folder, or those that a glob itself matches."""
        is_name = self.entry(pattern) is not None
        return [
            entry
            for entry in self.contents(pattern)
            if entry.kind == "file" and (is_name or selects(pattern, entry.path))
        ]

    def digests(self, pattern: str) -> dict[str, str]:
        return {entry.path: self.digest(entry) for entry in self.contents(pattern)}

    def digest(self, entry: "Entry") -> str:
        if entry.path not in self._digests:
            digest = digest_of(self.workspace, entry.path)
            self._digests[entry.path] = digest or f"unreadable {entry.kind}"
        return self._digests[entry.path]

    def at_start(self, pattern: str) -> dict[str, str]:
        return {
            path: digest
            for path, digest in self.baseline.items()
            if covers(pattern, path, exact=True)
        }

    def require_file(self, path: str, *, named: bool = True) -> "Entry":
        """It must be readable, and be the kind of document that its name says.

        A starting file with a misleading name is not the model's doing, unless a check has
        `named` the very path.
        """
        entry = self.entry(path)
        if entry is None:
            raise Failed(f"{path} does not exist.{self.like_named(path)}")
        if entry.kind == "folder":
            raise Failed(f"{path} is a folder, not a file.")
        suffix = PurePosixPath(path).suffix.lower()
        try:
            with self.workspace.open(path) as file:
                is_real = _is_what_it_says(file, suffix)
        except ToolError as error:
            raise Failed(f"{path} is not a file that can be read.", str(error)) from None
        if not is_real and not any(
            old.lower().endswith(suffix) and not (named and old == path)
            for old in self.origins(entry)
        ):
            raise Failed(f"{path} is not a real {suffix[1:]} file: only its name says so.")
        return entry

    def text(self, entry: "Entry", path: str) -> str:
        """A text file's text, or a document's."""
        too_large = Failed(f"{path} is too large to check.", "The limit is 64 MB of text.")
        if entry.size > MAX_CHECKED_BYTES:
            raise too_large
        text = io.StringIO()
        try:
            for block in TextFile(self.workspace, path).blocks():
                text.write(block)
                if text.tell() > MAX_CHECKED_BYTES:
                    raise too_large
        except ToolError as error:
            is_document = PurePosixPath(path).suffix.lower() in (".pdf", *_MAIN_PARTS)
            fault = "cannot be read" if is_document else "is not a text file"
            raise Failed(f"{path} {fault}.", str(error)) from None
        return text.getvalue()

    def like_named(self, path: str) -> str:
        """A sentence, after a space, that names a file which may have been meant for this one."""
        entries = islice(self.workspace.entries(recursive=True), 5000)
        paths = [PurePosixPath(entry.path) for entry in entries if entry.kind == "file"]
        wanted = PurePosixPath(path.casefold())
        # An input with a similar name is no attempt at the result.
        new = [other for other in paths if str(other) not in self.starting]
        near = (
            [str(other) for other in paths if other.name.casefold() == wanted.name]
            or [str(other) for other in new if other.stem.casefold() in (wanted.stem, wanted.name)]
            or get_close_matches(path, map(str, new), n=1, cutoff=0.75)
        )
        return f" There is {near[0]}." if near else ""


def selects(pattern: str, path: str) -> bool:
    """As `covers`, but a `*` does not reach into the folders that it matches."""
    return pattern == "." or matches(pattern, path, exact=True) or path.startswith(f"{pattern}/")


def _is_what_it_says(file: BinaryIO, suffix: str) -> bool:
    if suffix == ".pdf":
        head = file.read(1024)
        file.seek(max(0, file.seek(0, io.SEEK_END) - 2**16))
        return b"%PDF-" in head and b"startxref" in file.read()
    if suffix not in (*_MAIN_PARTS, ".xls", ".doc") or file.read(4) == _OLD_OFFICE:
        return True
    try:
        parts = zipfile.ZipFile(file).namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False
    return any(part.lower().startswith(_MAIN_PARTS.get(suffix, "")) for part in parts)


def check_absent(pattern: str, files: Files) -> str:
    if found := next(files.matching(pattern), None):
        raise Failed(f"{found.path} must not exist.")
    return f"Nothing matches {pattern}." if is_glob(pattern) else f"{pattern} does not exist."


def check_unchanged(pattern: str, files: Files) -> str:
    now = files.digests(pattern)
    for path, digest in files.at_start(pattern).items():
        if now.pop(path, None) != digest:
            fate = "was changed" if files.entry(path) else "is gone"
            raise Failed(f"{path} {fate}. It must stay as it was at the start.")
    # A glob speaks of the files that it matched at the start; a folder, of all its content.
    if now and not is_glob(pattern):
        raise Failed(f"{min(now)} was added. {pattern} must stay as it was at the start.")
    return f"{pattern} is as it was at the start."


def check_changed(pattern: str, files: Files) -> str:
    before, now = files.at_start(pattern), files.digests(pattern)
    if now == before:
        raise Failed(f"{pattern} has not been changed.")
    if not now or (pattern in before and now.get(pattern, "unreadable").startswith("unreadable")):
        raise Failed(f"{pattern} is gone. It must be changed, and still be there.")
    if set(now.values()) == {EMPTY_DIGEST}:
        raise Failed(f"{pattern} was emptied.", 'If that is wanted, check it with equals: "".')
    return f"{pattern} was changed. How it changed was not checked."


def check_kept(pattern: str, files: Files) -> str:
    before = files.at_start(pattern)
    wanted = {digest for digest in before.values() if not digest.startswith("unreadable")}
    if not before and files.entry(pattern):
        return f"{pattern} was empty at the start, so nothing could be lost."
    if not wanted:
        raise Failed(f"{pattern} had no files at the start, so there is nothing to keep.")
    # Most files stay nearby, and the rest of the workspace is read only if some have not.
    for place in (pattern, "."):
        for entry in files.contents(place) if wanted else ():
            if entry.kind == "file":
                wanted.discard(files.digest(entry))
            if not wanted:
                break
    if lost := [path for path, digest in before.items() if digest in wanted]:
        more = f" and {counted(len(lost) - 1, 'other file')}" if lost[1:] else ""
        everything = f"Lost: {', '.join(lost[:200])}." if lost[1:] else ""
        raise Failed(f"The content of {lost[0]}{more} is lost. It must be kept.", everything)
    return (
        f"The content of every starting file of {pattern} still exists "
        f"({counted(len(before), 'file')}). Names and places were not checked."
    )


def unmade_output(task: str, workspace: "Workspace") -> str | None:
    """A file that the task says to write into, and that is in no folder."""
    for name in re.findall(rf"(?i)\b(?:{_LEADS_TO_OUTPUT}) ({NAMED_OUTPUT.pattern})", task):
        with suppress(ToolError):
            entries = islice(visible_entries(workspace), _SEARCHED_ENTRIES)
            if not (workspace.exists(name) or any(e.path.endswith(f"/{name}") for e in entries)):
                return str(name)
    return None


def digest_of(workspace: "Workspace", path: str) -> str:
    """Empty for what cannot be read."""
    try:
        with workspace.open(path) as file:
            return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()
    except ToolError:
        return ""
