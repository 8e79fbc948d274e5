"""A workspace file as text, whatever encoding and line ends it was saved with."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, BinaryIO

from runner.charset import BinaryData, Encoding, detect_file
from runner.errors import ToolError
from runner.files.globs import covers
from runner.formats.documents import document_text

if TYPE_CHECKING:
    from runner.sandbox.workspace import Workspace

_BLOCK_CHARS = 1 << 18
_WHOLE_LIMIT = 20_000_000
_LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_SHEETS = (".csv", ".tsv")


class UnsureEncoding(ToolError):
    """A new character cannot be written until the file's encoding is known."""


def text_blocks(
    file: BinaryIO, path: str, on_guess: Callable[[str], None] | None = None, stated: str = ""
) -> Iterator[str]:
    """The text of an open text file or document. `path` names it in errors."""
    if (document := document_text(file, path)) is not None:
        yield from (re.sub(r"\r\n?", "\n", piece) for piece in document)
        return
    encoding = _detect(file, path, stated)
    if on_guess and encoding.rivals:
        on_guess(encoding.name)
    with io.TextIOWrapper(file, encoding.name, "replace") as text:
        while block := text.read(_BLOCK_CHARS):
            yield block if block.endswith("\n") else block + text.readline(_BLOCK_CHARS)


def as_stated(found: Encoding, stated: str, start: bytes, path: str) -> Encoding:
    """A `stated` encoding counts unless the file, from its `start`, proves to be Unicode."""
    if not stated or found.bom or (found.name == "utf-8" and not start.isascii()):
        return found
    try:
        "".encode(stated)
    except (LookupError, ValueError):
        raise ToolError(f"{path}: there is no encoding {stated!r}. Try cp1252.") from None
    name = codecs.lookup(stated).name.removesuffix("-sig")
    return Encoding(f"{name}-le" if name in ("utf-16", "utf-32") else name)


def _detect(file: BinaryIO, path: str, stated: str) -> Encoding:
    """Leaves the file at the start of its text."""
    try:
        found = detect_file(file)
    except BinaryData:
        size = file.seek(0, io.SEEK_END)
        raise ToolError(f"{path} is a binary file ({size} bytes), not text.") from None
    file.seek(0)
    encoding = as_stated(found, stated, file.read(_WHOLE_LIMIT) if stated else b"", path)
    file.seek(len(encoding.bom))
    return encoding


class TextFile:
    r"""Reads any text file or document, and changes text files without reformatting them.

    Text comes with "\n" line ends. Going back, each "\n" becomes the file's own line end.
    Every failure is a ToolError.
    """

    def __init__(self, workspace: "Workspace", path: str) -> None:
        self._workspace = workspace
        self._path = path
        said = (entry for name, entry in workspace.tables.items() if covers(name, path))
        self._stated = ["", *(entry["encoding"] for entry in said if "encoding" in entry)][-1]
        self.guessed_encoding = ""
        """Once the file has been read: its encoding, if that is a guess on thin evidence."""

    def blocks(self) -> Iterator[str]:
        """The text in pieces of bounded size. Only an enormous line is split between two."""
        with self._workspace.open(self._path) as file:
            yield from text_blocks(file, self._path, self._note_guess, self._stated)

    def lines(self) -> Iterator[str]:
        """Each line with its line end, read as it is needed."""
        unfinished: list[str] = []
        for block in self.blocks():
            for piece in io.StringIO(block):
                unfinished.append(piece)
                if piece.endswith("\n"):
                    yield "".join(unfinished)
                    unfinished.clear()
        if unfinished:
            yield "".join(unfinished)

    def write(self, text: str) -> str:
        """Create or overwrite the file. Returns a notice if it had to become UTF-8, else "".

        A sheet never does: whatever imports it expects its encoding.
        """
        encoding, line_end, start = self._style()
        text = _with_line_ends(text, line_end, like=start)
        if self._is_sheet and "\ufffd" in text and "\ufffd" in start:
            raise ToolError(f"{self._path} has damaged bytes that this would lose. Use edit_file.")
        try:
            data, notice = encoding.bom + self._encode(text, encoding, beside=start), ""
        except ToolError:
            if self._is_sheet:
                raise
            data = self._encode(text, Encoding("utf-8"))
            notice = f"It is now UTF-8, because {encoding.name} may not hold all of the text."
        self._workspace.write_bytes(self._path, data)
        return notice

    def append(self, text: str) -> None:
        """Add exactly this text at the end, creating the file if need be."""
        encoding, line_end, start = self._style(sample=_BLOCK_CHARS)
        data = self._encode(_with_line_ends(text, line_end), encoding, beside=start)
        self._workspace.write_bytes(self._path, data, append=True)

    def append_line(self, line: str) -> None:
        """Add the text at the end on a line of its own, creating the file if need be."""
        start = "\n" if self._ends_mid_line() else ""
        self.append(start + line.strip("\r\n") + "\n")

    def replace(self, old: str, new: str) -> int:
        """Replace each occurrence and return how many there were. All other bytes stay the same."""
        data, counts = self.replaced({old: new})
        if counts:
            self._workspace.write_bytes(self._path, data)
        return counts[old]

    def replaced(self, replacements: Mapping[str, str]) -> tuple[bytes, Counter[str]]:
        """The file's bytes with each old text replaced, and how often each was there.

        All in one pass, so that what one replacement writes is not replaced by the next.
        """
        if "" in replacements:
            raise ToolError("The text to replace is empty.")
        encoding, line_end, _ = self._style(sample=_BLOCK_CHARS)
        text = self._exact_text(encoding)
        olds = sorted(replacements, key=len, reverse=True)
        patterns = (_LINE_END.join(map(re.escape, re.split(r"\r\n?|\n", old))) for old in olds)
        counts, growth = Counter[str](), 0

        def replacement(match: re.Match[str]) -> str:
            nonlocal growth
            old = olds[(match.lastindex or 0) - 1]
            new = replacements[old]
            if not counts[old]:
                self._encode(new, encoding, beside=text)
            counts[old] += 1
            if (growth := growth + len(new) - len(old)) > 10**8:
                raise ToolError(f"That would make {self._path} too large. Replace less at a time.")
            return _with_line_ends(new, _usual_line_end(match[0]) or line_end, like=match[0])

        changed = re.sub("|".join(f"({pattern})" for pattern in patterns), replacement, text)
        return encoding.bom + changed.encode(encoding.name, _lossless(encoding)), counts

    @property
    def _is_sheet(self) -> bool:
        return self._path.lower().endswith(_SHEETS)

    def _note_guess(self, name: str) -> None:
        self.guessed_encoding = name

    def _ends_mid_line(self) -> bool:
        encoding, _, start = self._style(sample=_BLOCK_CHARS)
        if not start:
            return False
        ends = [end.encode(encoding.name) for end in "\n\r"]
        with self._workspace.open(self._path) as file:
            file.seek(-len(ends[0]), io.SEEK_END)
            return file.read() not in ends

    def _style(self, sample: int = _WHOLE_LIMIT) -> tuple[Encoding, str, str]:
        """The encoding, the usual line end, and the first `sample` bytes as text."""
        if not self._workspace.exists(self._path):
            return Encoding("utf-8"), "\n", ""
        with self._workspace.open(self._path) as file:
            if document_text(file, self._path) is not None:
                is_workbook = self._path.lower().endswith((".xlsx", ".xlsm"))
                raise ToolError(
                    f"{self._path} is a document and cannot be changed as text. "
                    + ("Use edit_table." if is_workbook else "Write to a .txt or .md file instead.")
                )
            try:
                encoding = _detect(file, self._path, self._stated)
            except ToolError as error:
                raise ToolError(f"{error} Write to another path.") from None
            start = file.read(sample).decode(encoding.name, "replace")
        return encoding, _usual_line_end(start) or "\n", start

    def _exact_text(self, encoding: Encoding) -> str:
        """Text that encodes back to the very same bytes, damaged ones included."""
        with self._workspace.open(self._path) as file:
            file.seek(len(encoding.bom))
            data = file.read(_WHOLE_LIMIT + 1)
        if len(data) > _WHOLE_LIMIT:
            raise ToolError(f"{self._path} is over 20 MB, too large to edit. Append to it instead.")
        try:
            text = data.decode(encoding.name, _lossless(encoding))
            if text.encode(encoding.name, _lossless(encoding)) == data:
                return text
        except UnicodeError:
            pass
        raise ToolError(f"{self._path} has damaged text that an edit would lose. Write a new file.")

    def _encode(self, text: str, encoding: Encoding, beside: str = "") -> bytes:
        """The bytes for text that joins `beside`, which the file already holds."""
        way_out = "write a new file" if self._is_sheet else "write it anew with write_file"
        if character := _unproven(text, encoding, beside):
            raise UnsureEncoding(
                f"The encoding of {self._path} is only a guess ({encoding.name}), so adding "
                f"{character!r} could mix two encodings. Nothing was changed. If its text reads "
                f"correctly, {way_out}, which saves it as UTF-8."
            )
        try:
            return text.encode(encoding.name)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{self._path} is saved as {encoding.name}, which has no {text[error.start]!r}. "
                f"Nothing was changed. Use other characters, or {way_out}."
            ) from None


def _unproven(text: str, encoding: Encoding, beside: str) -> str:
    """A character that would be the wrong bytes if the encoding was guessed wrongly, or ""."""
    if not encoding.rivals:
        return ""
    return next((c for c in dict.fromkeys(text) if not c.isascii() and c not in beside), "")


def _lossless(encoding: Encoding) -> str:
    return "surrogatepass" if encoding.name.startswith(("utf-16", "utf-32")) else "surrogateescape"


def _usual_line_end(text: str) -> str:
    """Empty when the text has no line end."""
    pairs = text.count("\r\n")
    counts = {"\n": text.count("\n") - pairs, "\r\n": pairs, "\r": text.count("\r") - pairs}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ""


def _with_line_ends(text: str, line_end: str, like: str = "") -> str:
    r"""Turn each bare "\n" into `line_end`. A line that is also in `like` ends as it does there."""
    rest = like.replace(line_end, "")
    if ("\r" not in rest and "\n" not in rest) and (line_end == "\r\n" or "\r\n" not in like):
        return re.sub(r"(?<!\r)\n", line_end, text)
    ends: dict[str, list[str]] = {}
    for line in reversed(list(io.StringIO(like, newline=""))):
        body = line.rstrip("\r\n")
        ends.setdefault(body, []).append(line[len(body) :] or line_end)
    lines = list(io.StringIO(text, newline=""))
    for index, line in enumerate(lines):
        if line.endswith("\n") and not line.endswith("\r\n"):
            lines[index] = line[:-1] + (ends.get(line[:-1]) or [line_end]).pop()
    return "".join(lines)
