"""Reads JSON as models write it. It never closes a value that was cut off."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 64
NUMBER = re.compile(r"[-+]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
PLACEHOLDER = re.compile(r"\.\.\.|…|<[\w -]{1,60}+>")

SPACE = re.compile(r"[\s\ufeff\u200b]*+")
COMMENT = re.compile(r"(?://|#)[^\n]*+|/\*.*?(?:\*/|\Z)", re.S)
WORD = re.compile(rf"{PLACEHOLDER.pattern}|[\w.$+-]++")
PROGRAM = re.compile(r"(?s)```(?:python|sql)\b.*?```")
BLOCK_END = re.compile(r"```|</|<[|｜]")
CONSTANTS = {"true": True, "false": False, "null": None}
PYTHON_CONSTANTS = {"True": True, "False": False, "None": None}
FULL_WIDTH = dict(zip("，：｛｝［］", ",:{}[]", strict=True))
UNESCAPED_OBJECT = re.compile(r'"\{"\w++"\s*+:')
SYNTAX_ADVICE = r"Check the commas and brackets, and write a quote inside text as \"."

OPENING = re.compile(r"""<\|"\|>|\"\"\"(?!\s*+[,}\]])|'''|["'`“”„‘’]""")
# For each opening quote, the next escape or quote that matters.
STOPS = {
    '"': re.compile(r'\\.|["“”]', re.S),
    "'": re.compile(r"\\.|'", re.S),
    "`": re.compile(r"\\.|`", re.S),
    '"""': re.compile(r'\\.|"""(?!")', re.S),
    "'''": re.compile(r"\\.|'''(?!')", re.S),
    '<|"|>': re.compile(r'<\|"\|>'),
    **dict.fromkeys("“”„", re.compile(r'\\.|["“”]', re.S)),
    **dict.fromkeys("‘’", re.compile(r"\\.|['’]", re.S)),
}
NEXT_KEY = r"""["'“‘][\w-]{1,64}+["'”’]\s*+[:：]"""
STRUCTURE = re.compile(rf"\s*+(?:[,，:：}}｝\]］)]|/\*|\Z|{NEXT_KEY})|\s++(?://|#)")
MEMBER_END = re.compile(rf"\s*+(?:[}}\]]|[,，]\s*+(?:[}}\]]|{NEXT_KEY}))")
# Neither can follow a curly quote that is inside a valid JSON string.
MISMATCHED_END = re.compile(r'\s*+,\s*+"\w{1,64}+"\s*+:|\]?\}\}\s*+(?:```\s*+)?\Z')
INNER_PAIR = re.compile(r'"[^\s"+*%,，:：}\])][^"\n\\]{0,200}+"(?!\s*+[:：])')
APOSTROPHE = re.compile(r"(?<=\w)['’]\w|(?<=s)['’] \w")

ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})++|\\.", re.S)
MEANINGS = dict(zip("\"\\/bfnrt'", "\"\\/\b\f\n\r\t'", strict=True))
WINDOWS_PATH = r"(?<![^\W_])[A-Za-z]:(?:\\(?![nrt](?![a-z_]))[\w.$-]++(?: [\w.-]++(?=\\\w))*+)++"
PATH_OR_ESCAPE = re.compile(f"{WINDOWS_PATH}|{ESCAPE.pattern}", re.S)

# Stands for the value of a key that was given twice with different values.
CONFLICT = object()


@dataclass(frozen=True, slots=True)
class TypedNumber:
    """A number as it was typed: a string parameter needs 3.10, not 3.1."""

    text: str


@dataclass(frozen=True, slots=True)
class Bare:
    """An unquoted word, placeholder or fenced block. It is never an argument as it stands."""

    text: str


class Untyped(str):
    """The text of an XML parameter, which takes its type from the schema."""


class Malformed(Exception):
    """Reading failed at `position`. Callers go on from there, which keeps the scan linear."""

    def __init__(self, position: int, advice: str) -> None:
        self.position = position
        self.advice = advice


class Unfinished(Malformed):
    """The text ends inside a value."""

    def __init__(self, text: str) -> None:
        super().__init__(len(text), "")


def build_object(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        members[key] = value if key not in members or _same(members[key], value) else CONFLICT
    return members


def _same(first: Any, second: Any) -> bool:
    try:
        return bool(first == second)
    except RecursionError:
        return False


def read_strict(text: str) -> Any:
    """Standard JSON at the speed of C, keeping spellings and conflicts. None if it is not JSON."""
    try:
        return json.loads(
            text,
            object_pairs_hook=build_object,
            parse_int=TypedNumber,
            parse_float=TypedNumber,
            parse_constant=Bare,
        )
    except (ValueError, RecursionError):
        return None


def read_whole(text: str, repairs: list[str]) -> Any:
    """The one value that the text holds."""
    if (value := read_strict(text)) is not None:
        return value
    reader = Reader(text, 0)
    value = reader.value()
    if reader.peek():
        raise Malformed(reader.position, SYNTAX_ADVICE)
    repairs += reader.repairs
    return value


class Reader:
    """A cursor that only moves forward.

    A call may lack its own last brace when the complete object under one of `last_keys` ends it.
    """

    def __init__(
        self, text: str, position: int, last_keys: Collection[str] = (), *, cut_off: bool = False
    ) -> None:
        self.text = text
        self.position = position
        self.last_keys = last_keys
        self.cut_off = cut_off
        self.repairs: list[str] = []

    def value(self, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise Malformed(self.position, f"Nest at most {MAX_DEPTH} levels deep.")
        if self.take("{"):
            return self.members("}", ":", depth)
        if self.take("["):
            return self._items("]", depth)
        if self.take("("):
            self.repairs.append("Python literal")
            return self._items(")", depth)
        if UNESCAPED_OBJECT.match(self.text, self.position):
            return self._object_in_quotes(depth)
        if block := PROGRAM.match(self.text, self.position):
            self.position = block.end()
            return Bare(block[0])
        if opening := OPENING.match(self.text, self.position):
            return self._string(opening)
        word = self._word()
        if word in PYTHON_CONSTANTS:
            self.repairs.append("Python literal")
            return PYTHON_CONSTANTS[word]
        if word in CONSTANTS:
            return CONSTANTS[word]
        return TypedNumber(word) if NUMBER.fullmatch(word) else Bare(word)

    def members(self, closer: str, separators: str, depth: int = 0) -> dict[str, Any]:
        """The rest of an object, or of Python keyword arguments."""
        pairs: list[tuple[str, Any]] = []
        while not self.take(closer):
            key = self._key()
            if PLACEHOLDER.fullmatch(key) and self.peek() in (closer, ","):
                value = Bare(key)
            elif self.take(separators):
                value = self.value(depth + 1)
            else:
                raise self._fault()
            pairs.append((key, value))
            if depth < 2 and key in self.last_keys and isinstance(value, dict) and self._at_end():
                self.repairs.append("missing last brace")
                break
            if not self._comma(closer):
                if not OPENING.match(self.text, self.position):
                    raise self._fault()
                self.repairs.append("missing comma")
        return build_object(pairs)

    def peek(self) -> str:
        """The next character that is not space or comment; empty at the end."""
        while True:
            character = self.text[self.position : self.position + 1]
            if character.isspace() or character in ("\ufeff", "\u200b"):
                self.position = skip(SPACE, self.text, self.position)
            elif character in ("/", "#") and (comment := COMMENT.match(self.text, self.position)):
                self.repairs.append("comment")
                self.position = comment.end()
            else:
                return FULL_WIDTH.get(character, character)

    def take(self, characters: str) -> bool:
        character = self.peek()
        if not character or character not in characters:
            return False
        if character != self.text[self.position]:
            self.repairs.append("full-width punctuation")
        self.position += 1
        return True

    def _items(self, closer: str, depth: int) -> list[Any]:
        items = []
        while not self.take(closer):
            items.append(self.value(depth + 1))
            if not self._comma(closer):
                raise self._fault()
        return items

    def _object_in_quotes(self, depth: int) -> Any:
        self.repairs.append("unescaped quotes")
        self.take('"')
        value = self.value(depth + 1)
        if not self.take('"'):
            raise self._fault()
        return value

    def _comma(self, closer: str) -> bool:
        """Passes the comma after a value. False if one is needed and missing."""
        if not self.take(","):
            return self.peek() == closer
        if self.peek() == closer:
            self.repairs.append("trailing comma")
        return True

    def _key(self) -> str:
        if opening := OPENING.match(self.text, self.position):
            return self._string(opening)
        self.repairs.append("unquoted key")
        return self._word()

    def _string(self, opening: re.Match[str]) -> str:
        value, self.position = read_string(self.text, opening, self.repairs)
        return value

    def _word(self) -> str:
        if not (word := WORD.match(self.text, self.position)):
            raise self._fault()
        self.position = word.end()
        return word[0]

    def _at_end(self) -> bool:
        return bool(BLOCK_END.match(self.text, self.position)) if self.peek() else not self.cut_off

    def _fault(self) -> Malformed:
        return Malformed(self.position, SYNTAX_ADVICE) if self.peek() else Unfinished(self.text)


def skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    """The position after the pattern, if it is there."""
    match = pattern.match(text, position)
    return match.end() if match else position


def read_string(text: str, opening: re.Match[str], repairs: list[str]) -> tuple[str, int]:
    """The value of the string that `opening` starts, and the position after it."""
    mark = opening[0]
    closing = _find_closing(text, mark, opening.end(), repairs)
    body = text[opening.end() : closing.start()]
    if mark != '"' or closing[0] != '"':
        repairs.append("other quotes")
    if "\n" in body or "\t" in body:
        repairs.append("raw line break or tab")
    if "\\" in body and mark != '<|"|>':
        body = _unescape(body, closing.end(), repairs)
    return body, closing.end()


def _find_closing(text: str, mark: str, position: int, repairs: list[str]) -> re.Match[str]:
    curly = straight = 0  # quotations that are open inside the string
    while stop := STOPS[mark].search(text, position):
        found, position = stop[0], stop.end()
        if found[0] == "\\":
            continue
        if len(mark) > 1 or mark == "`":
            return stop
        if found == "“" and mark != "„" and (mark == '"' or not MEMBER_END.match(text, position)):
            curly += 1
        elif found == "”" and curly:
            curly -= 1
        elif found == "”" and mark == '"':
            if MISMATCHED_END.match(text, position):
                return stop
        elif found == '"' and mark != '"':
            if not straight and MEMBER_END.match(text, position):
                return stop
            straight ^= 1
        elif inner := _inner_quotation(text, stop):
            repairs.append("unescaped quotes")
            position = inner.end()
        else:
            return stop
    raise Unfinished(text)


def _inner_quotation(text: str, stop: re.Match[str]) -> re.Match[str] | None:
    """An apostrophe or a pair of quotes that the model forgot to escape."""
    if STRUCTURE.match(text, stop.end()):
        return None
    inner = (INNER_PAIR if stop[0] == '"' else APOSTROPHE).match(text, stop.start())
    if not inner and text.startswith(("#", "//"), stop.end()):
        # Read as a comment, the rest of href="#top would vanish without a trace.
        raise Malformed(stop.end(), r"Write a quote inside text as \".")
    return inner


def _unescape(body: str, end: int, repairs: list[str]) -> str:
    if not _has_invalid_escape(body):
        if "\\'" in body:
            repairs.append("invalid escape")
        return ESCAPE.sub(lambda escape: _meaning(escape[0]), body)
    repairs.append("invalid escape")

    def keep_backslashes(match: re.Match[str]) -> str:
        found = match[0]
        if found[0] == "\\":
            # Beside \d or \alpha, these are a word boundary and \frac, not control characters.
            return found if found in (r"\b", r"\f") else _meaning(found)
        if not _has_invalid_escape(found):
            return ESCAPE.sub(lambda escape: _meaning(escape[0]), found)
        if r"\n" in found and found != body:
            raise Malformed(end, r"Write each backslash in a path as \\.")
        return found

    return PATH_OR_ESCAPE.sub(keep_backslashes, body)


def _has_invalid_escape(body: str) -> bool:
    return any(len(found) == 2 and found[1] not in MEANINGS for found in ESCAPE.findall(body))


def _meaning(escape: str) -> str:
    if len(escape) == 2:
        return MEANINGS.get(escape[1], escape)
    return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be", "surrogatepass")
