"""YAML for people: read with text as typed and a line for every value, and written to be edited."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from runner.charset import BinaryData, decode
from runner.errors import SetupError
from runner.goal.diagnostics import Keys, Origin, spell

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000
MAX_CHARACTERS = 4 * MAX_BYTES
MAX_DEPTH = 50
TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels. Flatten it."
_DEEPEST_LINE = 8  # a value below this is told by the line of what holds it

NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = ("true", "True", "TRUE", "false", "False", "FALSE")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map")}
# Text pasted from a chat or a web page comes in a code fence, or with no-break and wide spaces.
_FENCE = re.compile(r"(?s)(\s*+)```[\w ]*(\n.*\n)```\s*")
_ODD = "\u00a0\u2002\u2003\u2007\u2009\u202f\u3000"
_LINE_START = re.compile(rf"(?m)^[ {_ODD}-]*(?:[\w./-]+:[ {_ODD}]+)?")

Reading = Callable[[Keys, str], Any]
"""Says what an unquoted scalar means at its place in the file."""


class BadYaml(Exception):
    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


def as_json(text: str) -> Any:
    """An unquoted scalar by JSON's rules, under which `no`, `0042` and dates are text."""
    if text in NULLS:
        return None
    return json.loads(text.lower()) if text in _BOOLEANS or _NUMBER.fullmatch(text) else text


def read_document(path: Path, label: str, reading: Reading) -> tuple[dict[str, Any], Origin]:
    """The file's top-level mapping, which is empty for an empty file."""
    text = read_text(path, label, MAX_BYTES, 'Keep long text in files, under "inputs".')
    return parse_document(text, label, reading)


def parse_document(text: str, label: str, reading: Reading) -> tuple[dict[str, Any], Origin]:
    try:
        data, lines = parse_mapping(text, reading)
    except BadYaml as error:
        raise SetupError(f"{label}:{error.line}: {error.problem}") from None
    return data, Origin(label, lines)


def parse_mapping(text: str, reading: Reading) -> tuple[dict[str, Any], dict[str, int]]:
    """The data, and the line of each value. Raises `BadYaml`."""
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1] + fenced[2]
    try:
        root = _root(text)
    except BadYaml:
        # Only a file that is broken as it stands is mended: elsewhere such a space may be meant.
        mended = _LINE_START.sub(lambda start: " ".join(re.split(f"[{_ODD}]", start[0])), text)
        if mended == text:
            raise
        root = _root(mended)
    lines: dict[str, int] = {}
    return _plain(root, (), root.line, reading, lines), lines


def read_text(path: Path, label: str, most_bytes: int, if_larger: str) -> str:
    """A file of settings, however an editor saved it. Raises `SetupError`."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise SetupError(f"{label}: cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > most_bytes:
        raise SetupError(f"{label}: larger than {most_bytes // 10**6} MB. {if_larger}")
    try:
        return decode(data).text.replace("\r\n", "\n").replace("\r", "\n")
    except BinaryData:
        raise SetupError(f"{label}: not a text file. Save it as plain text, in UTF-8.") from None


@dataclass
class _Node:
    value: "str | list[_Node] | dict[str, tuple[int, _Node]]"
    """A mapping keeps the line of each key."""
    line: int
    unquoted: bool = False
    # The size with every alias written out, known without writing any out.
    values: int = 1
    characters: int = 0
    depth: int = 0


def _root(text: str) -> _Node:
    """The one document that is not empty."""
    events = yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    composer, root = _Composer(events), None
    try:
        for event in events:
            if isinstance(event, yaml.NodeEvent) and (node := composer.node(event, 0)).value != "":
                if root:
                    raise BadYaml(node.line, 'a second document. Remove the "---" above it.')
                root = node
    except yaml.YAMLError as error:
        raise _syntax_error(error, text) from None
    if root and not isinstance(root.value, dict):
        raise BadYaml(
            root.line,
            'expected keys with values. Write each as "key: value", with a space after the colon.',
        )
    return root or _Node({}, 1)


class _Composer:
    """Builds nodes from parser events, so that a limit stops the parse as soon as it is passed."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.anchors: dict[str, _Node] = {}

    def node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise BadYaml(
                    line, f'unknown alias "*{event.anchor}". Put text that starts with * in quotes.'
                )
            node = self.anchors[event.anchor]
            if depth + node.depth > MAX_DEPTH:
                raise BadYaml(line, TOO_DEEP)
            return node
        if event.tag and event.tag not in _TAGS:
            raise BadYaml(line, "tags are not read. Put text that starts with ! in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            unquoted = not event.style and not (event.tag or "").endswith(":str")
            node = _Node(event.value, line, unquoted, characters=len(event.value))
        else:
            node = self._collection(event, line, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, line: int, depth: int) -> _Node:
        if depth > MAX_DEPTH:
            raise BadYaml(line, TOO_DEEP)
        node, children = _Node("", line, depth=1), []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            child = self.node(event, depth)
            children.append(child)
            node.values += child.values
            node.characters += child.characters
            node.depth = max(node.depth, child.depth + 1)
            if node.values > MAX_VALUES or node.characters > MAX_CHARACTERS:
                raise BadYaml(
                    event.start_mark.line + 1,
                    f"too large once aliases are written out (over {MAX_VALUES:,} values or "
                    f'{MAX_CHARACTERS:,} characters). Keep data in files, under "inputs".',
                )
        is_list = isinstance(start, yaml.SequenceStartEvent)
        node.value = children if is_list else self._mapping(children)
        return node

    def _mapping(self, children: list[_Node]) -> dict[str, tuple[int, _Node]]:
        own: dict[str, tuple[int, _Node]] = {}
        merged: dict[str, tuple[int, _Node]] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise BadYaml(
                    key.line,
                    "a key must be text. A parameter is written ${{ name }}; "
                    "put other text that starts with { or [ in quotes.",
                )
            if key.unquoted and key.value.startswith(tuple(_ODD)):
                raise BadYaml(key.line, "a key starts with a no-break space. Remove it.")
            if key.value == "<<" and key.unquoted:
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise BadYaml(key.line, '"<<" merges mappings. Give it one, or more.')
                    merged = source.value | merged
            elif key.value in own:
                raise BadYaml(
                    key.line,
                    f'duplicate key "{key.value}", first on line {own[key.value][0]}. '
                    "Keep one, or join the two.",
                )
            else:
                own[key.value] = (key.line, value)
        return merged | own


def _plain(node: _Node, keys: Keys, line: int, reading: Reading, lines: dict[str, int]) -> Any:
    if len(keys) <= _DEEPEST_LINE:
        lines[spell(keys)] = line
    if isinstance(node.value, str):
        return reading(keys, node.value) if node.unquoted else node.value
    if isinstance(node.value, list):
        return [
            _plain(item, (*keys, index), item.line, reading, lines)
            for index, item in enumerate(node.value)
        ]
    return {
        key: _plain(value, (*keys, key), key_line, reading, lines)
        for key, (key_line, value) in node.value.items()
    }


def _syntax_error(error: yaml.YAMLError, text: str) -> BadYaml:
    """The parser's own message quotes the line, which may hold a key, so it is not passed on."""
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        return BadYaml(line, "holds a control character. Remove it.")
    problem, lines = error.problem or "", text.split("\n")
    index = error.problem_mark.line
    if "nesting depth" in problem:  # the parser reads ahead, and may meet its own limit first
        return BadYaml(index + 1, TOO_DEEP)
    ran_off = index >= len(lines) - 1 or "expected ':'" in problem or "expected ','" in problem
    source = lines[min(index, len(lines) - 1)]
    if re.match(r"[ -]*\t", source) or source[error.problem_mark.column :].startswith("\t"):
        return BadYaml(index + 1, "a tab cannot indent YAML. Use spaces.")
    if ran_off and error.context_mark and "block" not in (error.context or ""):
        index = error.context_mark.line  # where the quote or bracket was opened
        source = lines[min(index, len(lines) - 1)]
    return BadYaml(index + 1, f"not valid YAML: {problem}. {_remedy(error, source)}")


def _remedy(error: yaml.MarkedYAMLError, source: str) -> str:
    problem, context = error.problem or "", error.context or ""
    if re.search("escape|hexa?decimal", problem):
        return "Put text that has backslashes in 'single quotes'."
    if "flow" in context and "${{" in source:
        return "Inside [ ] or { }, put text that has ${{ name }} in quotes."
    if "flow" in context or "quoted" in context:
        return "Close each quote and bracket, and put text that has , [ ] { } in quotes."
    if "mapping values" in problem:
        return 'Put text that has ": " in quotes, and line this key up with its neighbours.'
    return "Check the indentation, and put text that starts with punctuation in quotes."


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def analyze_scalar(self, scalar: str) -> Any:
        """PyYAML would put a whole program on one quoted line for a tab or a trailing space."""
        analysis = super().analyze_scalar(scalar)
        if analysis.multiline and scalar.strip() and not scalar[0].isspace():
            analysis.allow_block = scalar.replace("\n", "").replace("\t", "").isprintable()
        return analysis

    def represent_text(self, text: str) -> yaml.Node:
        # The reader takes 1e3 for a number, where PyYAML would not.
        is_numeric = text[:1].isdigit() and text.lower().replace("e", "").replace(".", "").isdigit()
        style = "|" if "\n" in text else "'" if is_numeric else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        is_short = all(isinstance(item, str) for item in items) and len(str(items)) < 80
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def as_yaml(data: Any, *, flow: bool = False) -> str:
    return yaml.dump(
        data,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=flow,
        width=10_000 if flow else 98,
    )
