"""One pass over a reply: sets reasoning aside and finds each attempt at a call.

Values are read whole, so a tag or a call inside a string is never taken for a real one.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from runner.protocols.parser.arguments import refusal
from runner.protocols.parser.calls import ARGS_KEYS, Draft, drafts_in, find_tool
from runner.protocols.parser.lenient_json import (
    SPACE,
    SYNTAX_ADVICE,
    Malformed,
    Reader,
    Unfinished,
    Untyped,
    build_object,
    skip,
)
from runner.protocols.parser.programs import Programs

TAGS = r"(?:seed:)?(?:think|thinking|thought|reasoning|reflection|scratchpad|analysis)"
REASONING = (
    rf"(?i:<{TAGS}>|\[THINK\])|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>"
    r"|<\|channel\|>analysis<\|message\|>|<\|channel>thought"
    r"|\A\s*+(?:analysis|commentary)(?=[A-Z])"  # harmony, from a server that strips its tokens
)
REASONING_END = (
    rf"(?i:</{TAGS}>|\[/THINK\])|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
)
OTHER_END = re.compile(
    rf"{REASONING_END}|<\|end\|>|assistant(?:final|(?:commentary|analysis)(?= ?to=))"
)
OBJECT = (
    r"""[{｛]\s*+(?:["'“”„‘][^"'“”’\n{]{0,80}+(?:["'“”’]\s*+(?:[:：]|\Z)|\Z)"""
    r"""|[\w$]{1,64}+\s*+[:：]|//|/\*|#|\Z|["'](?:thought|action)\b)"""
)

# The markup of chat templates: a head that names the tool, then its arguments.
NAME = r"([\w.:-]{1,128}+)"
PREFIX = r"(?:[|｜]DSML[|｜]|\w{1,20}+:)?"
TOOL = "[|｜]tool[▁_]"
# Each alternative has one group: the tool's name.
HEAD = "|".join(
    (
        rf"""<{PREFIX}(?:function|invoke|tool|tool_call)(?:=| name=)["']?{NAME}["']?\s*+>?""",
        rf"<{TOOL}call[▁_]begin[|｜]>\s*+(?:function<{TOOL}sep[|｜]>)?{NAME}",  # DeepSeek, Kimi
        rf"\[TOOL_CALLS\]\s*+{NAME}(?:\[CALL_ID\]\w*+)?",  # Mistral
        rf"<tool_call>\s*+{NAME}(?=\s*+(?:\{{|<arg_key>|</tool_call>))",  # GLM
        rf"(?:<\|tool_call>|<start_function_call>)call:{NAME}",  # Gemma
        rf"(?:<\|channel\|>\w++ |<\|start\|>assistant )to=(?!assistant){NAME}",  # harmony
        rf"to=functions\.{NAME}",
        rf"^Action: ?{NAME}\s++Action Input:",  # ReAct
    )
)
WRAPPER_NAME = r"(?:tool_?calls?|function_?calls?|tool_use)"
WRAPPER = (
    rf"(?i:<{PREFIX}{WRAPPER_NAME}>|\[TOOL_CALLS\]|\[TOOL_REQUEST\])"
    rf"|<\|(?:python_tag|tool_calls?(?:_start)?|START_ACTION)\|>|<{TOOL}call[▁_]begin[|｜]>"
    rf"|<{TOOL}calls[▁_](?:section_)?begin[|｜]>|functools(?=\[)|<function=|<invoke\b"
)
PADDING = re.compile(
    rf"(?:\s++|\[ARGS\]|<{TOOL}(?:sep|call_argument_begin)[|｜]>|```|json\b|commentary\b"
    r"|<\|(?:channel|constrain|message)\|>)*+"
)
PARAMETER = (
    rf"""<{PREFIX}param(?:eter)?(?:=| name=)["']?([^\s"'<>]{{1,128}}+)[^<>]{{0,80}}+>"""
    r"|<arg_key>([^<]{1,128}+)</arg_key>\s*+<arg_value>"
)
END = (
    rf"</{PREFIX}(?:function|invoke|tool|tool_call)>"
    rf"|<{TOOL}call[▁_]end[|｜]>"
)
PARAMETER_START = re.compile(PARAMETER)
CALL_END = re.compile(END)
# A closing tag counts only where the markup goes on, so a value may mention one.
PARAMETER_END = re.compile(
    rf"</{PREFIX}(?:param(?:eter)?|arg_value)>(?=\s*+(?:{PARAMETER}|{END}|\Z))"
)
EDGE_NEWLINES = re.compile(r"\A\r?\n|\r?\n\Z")
CDATA = re.compile(r"<!\[CDATA\[(.*)\]\]>", re.S)

TOKEN = re.compile(
    r"(?:^|(?=[<\[{｛◁`~]|to=|functools))"  # a cheap first test, which most characters fail
    rf"(?:(?P<reasoning>{REASONING})|(?P<reasoning_end>{REASONING_END})|(?P<head>{HEAD})"
    rf"|(?P<wrapper>{WRAPPER})|(?P<json>(?:\[\s*+)?{OBJECT})|(?P<fence>```++|~~~++))",
    re.M,
)
FUNCTION = re.compile(r"\s*+\[?([\w.]{1,128}+)\(")
WRAPPED_START = re.compile(r"\s*+(?:```\w*+\s*+)?(?=[\[{<])")
NOTHING = re.compile(r"[\s,;]*+")
CALL_KEY = re.compile(
    r"""(?i)(?<![\w-])(?:thought|action|tool(?:_name|_calls?)?|args|arguments|parameters)"""
    r"""\\?["'”’]?\s*+[:：]"""
)
# Text that carries on an object which a stray brace or quote closed too early.
CARRIES_ON = re.compile(r"""[\s}\]]*+,\s*+["'“]\w{1,64}+["'”]\s*+:|["'][^\n]{0,200}?["']?[}\]]""")
MENTION_BEFORE = re.compile(r"(?<=`)|(?<=[a-z,] )")
MENTION_AFTER = re.compile(r"[`,.]| (?:tags?|and|or|is|to)\b")


@dataclass
class Stretch:
    """A stretch of the reply that holds calls, or a call that could not be read."""

    before: str
    """The prose since the last attempt, without reasoning."""
    drafts: list[Draft] = field(default_factory=list)
    problem: str = ""
    repairs: list[str] = field(default_factory=list)
    is_program: bool = False
    after: str = ""


class Scanner:
    """After `scan`, `rest` is the prose that follows the last of the `attempts`."""

    def __init__(
        self, text: str, tools: Collection[str], programs: Programs, cut_off: bool
    ) -> None:
        self.text, self.tools, self.programs, self.cut_off = text, tools, programs, cut_off
        self.attempts: list[Stretch] = []
        self.had_reasoning = False
        self.rest = ""
        self._in_fence = False
        self._prose: list[str] = []
        self._prose_from = 0
        self._wrapped_start = -1
        """Where a value would start a wrapper, or come straight after one that did."""

    def scan(self) -> None:
        handlers = {
            "reasoning": self._on_reasoning,
            "reasoning_end": self._on_reasoning_end,
            "head": self._on_head,
            "wrapper": self._on_wrapper,
            "json": self._on_json,
            "fence": self._on_fence,
        }
        position = 0
        while token := TOKEN.search(self.text, position):
            position = handlers[str(token.lastgroup)](token)
        self.rest = self._take_prose(len(self.text), len(self.text))
        if not self.attempts and (call := self._function(self.rest)):
            self.attempts, self.rest = [Stretch("", [call])], ""

    def _on_reasoning(self, token: re.Match[str]) -> int:
        if MENTION_BEFORE.match(self.text, token.start()) and MENTION_AFTER.match(
            self.text, token.end()
        ):
            return token.end()
        closer = OTHER_END
        if token[0][0] in "<[◁" and token[0][1].isalpha():
            closer = re.compile(re.escape(f"{token[0][0]}/{token[0][1:]}"), re.I)
        closing = closer.search(self.text, token.end())
        self.had_reasoning = True
        self._prose.append(self.text[self._prose_from : token.start()])
        self._prose_from = closing.end() if closing else len(self.text)
        return self._prose_from

    def _on_reasoning_end(self, token: re.Match[str]) -> int:
        """Some templates open the reasoning themselves, so all before a lone end is reasoning."""
        after_fault = self.attempts and self.attempts[-1].problem
        inside_broken_call = after_fault and self.text[token.start() - 1] != "\n"
        if not (inside_broken_call or MENTION_AFTER.match(self.text, token.end())):
            self.attempts, self._prose, self._prose_from = [], [], token.end()
            self.had_reasoning, self._in_fence = True, False
        return token.end()

    def _on_fence(self, token: re.Match[str]) -> int:
        start = token.start()
        if self._in_fence and not self.text[token.end() : token.end() + 1].isalnum():
            self._in_fence = False
            return token.end()
        block = self.programs.read(self.text, start, cut_off=self.cut_off)
        self._in_fence = not block and not MENTION_BEFORE.match(self.text, start)
        if not block:
            return token.end()
        made, end = block
        if isinstance(made, str):
            return self._add(start, end, problem=made, is_program=True)
        if call := self._function(str(next(iter(made.args.values())))):
            return self._add(start, end, drafts=[call])
        return self._add(start, end, drafts=[made], is_program=True)

    def _on_wrapper(self, token: re.Match[str]) -> int:
        self._wrapped_start = skip(WRAPPED_START, self.text, token.end())
        rest = skip(SPACE, self.text, token.end())
        if TOKEN.match(self.text, rest) or MENTION_BEFORE.match(self.text, token.start()):
            return token.end()
        fault = Unfinished(self.text) if rest == len(self.text) else Malformed(rest, SYNTAX_ADVICE)
        return self._add_fault(token.start(), fault)

    def _on_head(self, token: re.Match[str]) -> int:
        name = next(group for group in reversed(token.groups()) if group)
        reader = Reader(self.text, skip(PADDING, self.text, token.end()))
        self._in_fence |= "```" in self.text[token.end() : reader.position]
        try:
            draft = Draft(name, _read_arguments(reader), wrapped=not token[0].startswith("Action"))
        except Malformed as fault:
            return self._add_fault(token.start(), fault)
        repairs = ["call markup", *reader.repairs]
        return self._add(token.start(), reader.position, drafts=[draft], repairs=repairs)

    def _on_json(self, token: re.Match[str]) -> int:
        start = token.start()
        wrapped = start == self._wrapped_start
        reader = Reader(self.text, start, (*ARGS_KEYS, "call", "function"), cut_off=self.cut_off)
        try:
            drafts = drafts_in(reader.value(), self.tools, wrapped=wrapped)
            if drafts and CARRIES_ON.match(self.text, reader.position):
                raise Malformed(reader.position, SYNTAX_ADVICE)
        except Malformed as fault:
            if wrapped or self._looks_like_call(start, fault):
                return self._add_fault(start, fault)
            return max(fault.position, start + 1)
        if wrapped:
            self._wrapped_start = skip(NOTHING, self.text, reader.position)
            reader.repairs.append("call markup")
        if drafts:
            self._add(start, reader.position, drafts=drafts, repairs=reader.repairs)
        return reader.position

    def _looks_like_call(self, start: int, fault: Malformed) -> bool:
        read = self.text[start : fault.position + 12]
        if CALL_KEY.search(read) or any(f'"{tool}"' in read for tool in self.tools):
            return True
        return isinstance(fault, Unfinished) and (len(read) < 40 or start == 0)

    def _function(self, text: str) -> Draft | None:
        """The call, if the text is `tool(key=value)` and no more."""
        call = FUNCTION.match(text)
        if call and find_tool(call[1], self.tools):
            reader = Reader(text, call.end())
            with suppress(Malformed):
                args = reader.members(")", "=")
                if text[reader.position :].strip() == "]" * ("[" in call[0]):
                    return Draft(call[1], args, repairs=["Python call"])
        return None

    def _add_fault(self, start: int, fault: Malformed) -> int:
        problem = str(refusal(fault, self.text, cut_off=self.cut_off))
        return self._add(start, max(fault.position, start + 1), problem=problem)

    def _add(self, start: int, end: int, **found: Any) -> int:
        self.attempts.append(Stretch(self._take_prose(start, end), **found))
        return end

    def _take_prose(self, start: int, end: int) -> str:
        """The prose up to `start`. The next begins at `end`."""
        prose = "".join(self._prose) + self.text[self._prose_from : start]
        self._prose, self._prose_from = [], end
        if self.attempts:
            self.attempts[-1].after = prose
        return prose


def _read_arguments(reader: Reader) -> Any:
    """What follows a head: JSON, or XML parameters."""
    if reader.text.startswith(("{", '"'), reader.position):
        return reader.value()
    pairs = []
    while not (end := CALL_END.match(reader.text, reader.position)):
        pairs.append(_read_parameter(reader))
    reader.position = end.end()
    return build_object(pairs)


def _read_parameter(reader: Reader) -> tuple[str, Untyped]:
    text = reader.text
    if not (start := PARAMETER_START.match(text, reader.position)):
        if reader.position == len(text):
            raise Unfinished(text)
        raise Malformed(reader.position, "Give the arguments as one JSON object.")
    if not (end := PARAMETER_END.search(text, start.end())):
        raise Unfinished(text)
    reader.position = skip(SPACE, text, end.end())
    value = EDGE_NEWLINES.sub("", text[start.end() : end.start()])
    if cdata := CDATA.fullmatch(value):
        value = cdata[1]
    elif PARAMETER_START.search(value):
        raise Malformed(reader.position, "Close each parameter before the next one.")
    return (start[1] or start[2]).strip(), Untyped(value)
