"""SQL as DuckDB's tokenizer cuts it, so that an edit never touches a string or a comment."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from runner.errors import ToolError
from runner.formats.tables.names import plain

MAX_LENGTH = 100_000


@dataclass(frozen=True)
class Token:
    start: int
    text: str
    kind: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def word(self) -> str:
        return self.text.lower()

    @property
    def is_name(self) -> bool:
        return self.kind in ("identifier", "keyword")

    @property
    def value(self) -> str:
        """Without its quotes."""
        mark = self.text[:1]
        if len(self.text) > 1 and mark in "\"'`" and self.text.endswith(mark):
            return self.text[1:-1].replace(mark * 2, mark)
        return self.text


_NOTHING = Token(0, "", "")


class Tokens:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ToolError(f"The query is over {MAX_LENGTH:,} characters. Write a shorter one.")
        text = text.encode(errors="replace").decode().replace("\0", "")
        fenced = re.fullmatch(r"\s*```(?:\w*\n)?(.*?)```\s*", text, re.DOTALL)
        self.text = ""
        self.tokens: list[Token] = []
        self._edit(0, 0, fenced[1] if fenced else text)

    def _edit(self, start: int, end: int, text: str) -> None:
        import duckdb

        self.text = self.text[:start] + text + self.text[end:]
        data = self.text.encode()
        found = [*duckdb.tokenize(self.text), (len(data), None)]
        self.tokens, at = [], len(data[: found[0][0]].decode())
        for (offset, kind), (following, _) in pairwise(found):
            piece = data[offset:following].decode()
            if kind is not None and kind.name != "comment":
                self.tokens.append(Token(at, piece.rstrip(), kind.name))
            at += len(piece)

    def _put(self, first: int, last: int, text: str) -> None:
        """Replaces the tokens from `first` to `last`, both included."""
        self._edit(self[first].start, self[last].end, text)

    def __getitem__(self, at: int) -> Token:
        return self.tokens[at] if 0 <= at < len(self.tokens) else _NOTHING

    def _positions(self) -> Iterator[int]:
        """Each token's position, while the query is being edited."""
        at = 0
        while at < len(self.tokens):
            yield at
            at += 1

    def _closing(self, opening: int) -> int:
        """The parenthesis that ends the group in which the token after `opening` lies."""
        depth = 1
        for at in range(opening + 1, len(self.tokens)):
            depth += (self[at].text == "(") - (self[at].text == ")")
            if not depth:
                return at
        return len(self.tokens)

    def _path_at(self, at: int) -> tuple[str, int]:
        """A name or a path, quoted or not, and where it ends."""
        token = self[at]
        if token.value != token.text:
            name, end = token.value, token.end
            while self[at + 1].text == "." and self[at + 2].is_name:
                at += 2
                name, end = f"{name}.{self[at].value}", self[at].end
            return name, end
        found = re.match(r'\[([^\]]+)\]|((?:"[^"]*"|[^\s,;()"])+)', self.text[token.start :])
        if not found:
            return "", token.start
        name = found[1] or re.sub(r"--.*", "", found[2])
        return name.replace('"', ""), token.start + (found.end() if found[1] else len(name))

    def _arguments(self, opening: int) -> int:
        at, count, closing = opening + 1, 1, self._closing(opening)
        while at < closing:
            count += self[at].text == ","
            at = self._closing(at) + 1 if self[at].text == "(" else at + 1
        return count

    @property
    def names(self) -> set[str]:
        return {plain(token.value) for token in self.tokens if token.is_name}

    @property
    def takes_all_columns(self) -> bool:
        stars = (self[at - 1].text for at in range(len(self.tokens)) if self[at].text == "*")
        return self[0].word not in ("select", "with") or any(before != "(" for before in stars)

    @property
    def functions(self) -> set[str]:
        return {self[at].word for at in range(len(self.tokens)) if self[at + 1].text == "("}

    @property
    def parameters(self) -> set[str]:
        return {self[at + 1].text for at in range(len(self.tokens)) if self[at].text == "$"}
