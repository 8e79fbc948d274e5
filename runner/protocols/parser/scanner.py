"""One pass over a reply: sets reasoning aside and finds each attempt at a call.

Values are read whole, so a tag or a call inside a string is never taken for a real one.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from runner.protocols.parser import fences, markup
from runner.protocols.parser.call_shapes import ARGS_KEYS, Draft, drafts_in, find_tool
from runner.protocols.parser.lenient_json import SPACE, SYNTAX_ADVICE, Reader, skip
from runner.protocols.parser.values import Malformed, Unfinished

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
LINE = r"^[ \t*]{0,16}+"
TOKEN = re.compile(
    r"(?:^|(?=[<\[{｛◁`~]|to=|functools))"  # a cheap first test, which most characters fail
    rf"(?:(?P<reasoning>{REASONING})|(?P<reasoning_end>{REASONING_END})|(?P<head>{markup.HEAD})"
    rf"|(?P<wrapper>{markup.WRAPPER})|(?P<json>(?:\[\s*+)?{OBJECT})"
    r"|(?P<fence>```++|~~~++)"
    rf"|(?P<action>{LINE}{markup.ACTION_LINE}))",
    re.M,
)
# A call written as Python counts only where it starts the reply or a wrapper.
FUNCTION = re.compile(
    r"\s*+(?:```\w*+\s*+)?(?P<list>\[\s*+)?(?:print\()?(?P<name>[\w.]{1,128}+)"
    r"(?=\((?P<keywords>\s*+\w++\s*+=)?)"
)
NEXT_FUNCTION = re.compile(r"\s*+,?\s*+(?P<name>[\w.]{1,128}+)(?=\()")
FUNCTIONS_END = re.compile(r"[\s)]*+(?:,\s*+)?(?P<bracket>\])?\s*+(?=```|<|\Z)")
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

MAX_BLOCKS = 40


@dataclass
class Attempt:
    """A stretch of the reply that holds calls, or a call that could not be read."""

    start: int
    end: int
    drafts: list[Draft] = field(default_factory=list)
    fault: Malformed | None = None
    repairs: list[str] = field(default_factory=list)


class Scanner:
    """After `scan`, `attempts` index into `visible`: the reply without its reasoning.

    So do `blocks`. Those that hold a program are left out of `visible`, and so have no length.
    """

    def __init__(
        self, text: str, tools: Collection[str], languages: Mapping[str, str], *, cut_off: bool
    ) -> None:
        self.text = text
        self.tools = tools
        self.cut_off = cut_off
        self.attempts: list[Attempt] = []
        self.languages = languages
        self.blocks: list[fences.Block] = []
        self.had_reasoning = False
        self._in_fence = False
        self._blocks_read = 0
        self.visible = ""
        self._kept: list[str] = []
        self._kept_from = 0
        self._hidden = 0
        self._wrapper: re.Match[str] | None = None
        self._wrapped_end: int | None = None

    def scan(self) -> None:
        handlers = {
            "reasoning": self._on_reasoning,
            "reasoning_end": self._on_reasoning_end,
            "head": self._on_head,
            "wrapper": self._on_wrapper,
            "json": self._on_json,
            "action": self._on_action,
            "fence": self._on_fence,
        }
        position = self._functions(0, 0)
        while token := TOKEN.search(self.text, position):
            position = handlers[str(token.lastgroup)](token)
        self.visible = "".join(self._kept) + self.text[self._kept_from :]

    def _on_reasoning(self, token: re.Match[str]) -> int:
        if MENTION_BEFORE.match(self.text, token.start()) and MENTION_AFTER.match(
            self.text, token.end()
        ):
            return token.end()
        closer = OTHER_END
        if token[0][0] in "<[◁" and token[0][1].isalpha():
            closer = re.compile(re.escape(f"{token[0][0]}/{token[0][1:]}"), re.I)
        closing = closer.search(self.text, token.end())
        self._kept.append(self.text[self._kept_from : token.start()])
        return self._hide(token.start(), closing.end() if closing else len(self.text))

    def _on_reasoning_end(self, token: re.Match[str]) -> int:
        """Some templates open the reasoning themselves, so all before a lone end is reasoning."""
        after_fault = self.attempts and self.attempts[-1].fault
        inside_broken_call = after_fault and self.text[token.start() - 1] != "\n"
        if inside_broken_call or MENTION_AFTER.match(self.text, token.end()):
            return token.end()
        self.attempts, self.blocks, self._kept, self._hidden = [], [], [], 0
        self._in_fence = False
        return self._hide(0, token.end())

    def _hide(self, start: int, end: int) -> int:
        self.had_reasoning = True
        self._hidden += end - start
        self._kept_from = end
        return self._functions(end, end)

    def _on_fence(self, token: re.Match[str]) -> int:
        start = token.start()
        is_bare = not self.text[token.end() : token.end() + 1].isalnum()
        if not self.languages or (self._in_fence and is_bare):
            self._in_fence = False
            return token.end()
        block = fences.read_block(self.text, start, self.languages)
        self._in_fence = bool(block) or not MENTION_BEFORE.match(self.text, start)
        if not block:
            return token.end()
        self._blocks_read += 1
        if self._blocks_read > MAX_BLOCKS:
            return len(self.text)  # a model in a loop; what it has written so far decides
        if self._holds_calls(block):
            return max(self._functions(start, start), token.end())
        at = start - self._hidden
        if not (block.language or fences.PYTHON.match(block.code)):
            self.blocks.append(replace(block, start=at, end=block.end - self._hidden))
            return token.end()
        self.blocks.append(replace(block, start=at, end=at))
        self._kept.append(self.text[self._kept_from : start])
        self._hidden += block.end - start
        self._kept_from, self._in_fence = block.end, False
        return block.end

    def _holds_calls(self, block: fences.Block) -> bool:
        """Whether a block holds a call, as JSON or as Python, whatever its label says."""
        if block.code.startswith(("{", "<")):
            return True
        call = FUNCTION.match(block.code)
        if not call or not find_tool(call["name"], self.tools):
            return False
        if block.language == "python" and fences.computes(block.code):
            return False
        inner = Scanner(block.code, self.tools, {}, cut_off=False)
        inner.scan()
        return "\n" not in block.code or not any(attempt.fault for attempt in inner.attempts)

    def _on_wrapper(self, token: re.Match[str]) -> int:
        self._in_fence = self._in_fence or token[0].startswith("```")
        self._wrapper = token
        if (end := self._functions(token.start(), token.end())) > token.end():
            return end
        rest = skip(SPACE, self.text, token.end())
        if TOKEN.match(self.text, rest) or TOKEN.match(self.text, self._inside(token)):
            return token.end()
        if MENTION_BEFORE.match(self.text, token.start()):
            return token.end()
        fault = Unfinished(self.text) if rest == len(self.text) else Malformed(rest, SYNTAX_ADVICE)
        return self._add(token.start(), rest, fault=fault)

    def _on_head(self, token: re.Match[str]) -> int:
        return self._named_call(token, token.end(), wrapped=True)

    def _on_action(self, token: re.Match[str]) -> int:
        label = markup.INPUT_LABEL.match(self.text, token.end())
        if not label and not find_tool(_name(token), self.tools):
            return token.end()
        following = TOKEN.match(self.text, skip(markup.PADDING, self.text, token.end()))
        if not label and following and CALL_KEY.search(following[0]):
            return token.end()  # only a caption for the whole call that follows
        return self._named_call(token, label.end() if label else token.end(), wrapped=False)

    def _named_call(self, token: re.Match[str], position: int, *, wrapped: bool) -> int:
        following = skip(SPACE, self.text, position)
        if find_tool(_name(token), self.languages.values()) and self.text.startswith(
            "```", following
        ):
            block = fences.read_block(self.text, following, self.languages)
            if block and not self._holds_calls(block):
                return self._add(token.start(), position, [Draft(_name(token), None)])
        reader = Reader(self.text, position)
        self._in_fence = self._in_fence or self.text.startswith("```", following)
        try:
            draft = Draft(_name(token), markup.read_arguments(reader), wrapped=wrapped)
        except Malformed as fault:
            return self._add(token.start(), fault.position, fault=fault)
        repairs = ["call markup" if wrapped else "action lines", *reader.repairs]
        return self._add(token.start(), reader.position, [draft], repairs)

    def _on_json(self, token: re.Match[str]) -> int:
        start = token.start()
        wrapped = self._is_wrapped(start)
        reader = Reader(self.text, start, (*ARGS_KEYS, "call", "function"), cut_off=self.cut_off)
        try:
            drafts = drafts_in(reader.value(), self.tools, wrapped=wrapped)
            if drafts and CARRIES_ON.match(self.text, reader.position):
                raise Malformed(reader.position, SYNTAX_ADVICE)
        except Malformed as fault:
            end = max(fault.position, start + 1)
            if wrapped or self._looks_like_call(start, fault):
                return self._add(start, end, fault=fault)
            return end
        if wrapped:
            self._wrapped_end = reader.position
            reader.repairs.append("call markup")
        if drafts:
            self._add(start, reader.position, drafts, reader.repairs)
        return reader.position

    def _is_wrapped(self, start: int) -> bool:
        """Whether a value starts a wrapper, or comes straight after one that did."""
        wrapper, previous = self._wrapper, self._wrapped_end
        self._wrapper = self._wrapped_end = None
        if wrapper and self._inside(wrapper) == start:
            return True
        return previous is not None and skip(NOTHING, self.text, previous) == start

    def _inside(self, wrapper: re.Match[str]) -> int:
        return skip(WRAPPED_START, self.text, wrapper.end())

    def _looks_like_call(self, start: int, fault: Malformed) -> bool:
        read = self.text[start : fault.position + 12]
        if CALL_KEY.search(read) or any(f'"{tool}"' in read for tool in self.tools):
            return True
        return isinstance(fault, Unfinished) and (len(read) < 40 or start == 0)

    def _functions(self, start: int, position: int) -> int:
        """Reads `name(key=value)` calls at `position`, if they are all that the block holds."""
        call = first = FUNCTION.match(self.text, position)
        if not first:
            return position
        if not find_tool(first["name"], self.tools) and not (first["list"] and first["keywords"]):
            return position
        if (fence := first[0].find("```")) >= 0:
            block = fences.read_block(self.text, position + fence, self.languages)
            if block and block.language and not self._holds_calls(block):
                return position
            self._in_fence = True
        reader = Reader(self.text, position)
        wrapped = start < position or bool(first["list"])
        drafts = []
        try:
            while call:
                reader.position = call.end()
                drafts.append(Draft(call["name"], markup.read_keywords(reader), wrapped=wrapped))
                call = NEXT_FUNCTION.match(self.text, reader.position)
        except Malformed as fault:
            return self._add(start, fault.position, fault=fault)
        end = FUNCTIONS_END.match(self.text, reader.position)
        if not end or (first["list"] and not end["bracket"]):
            stray = Malformed(reader.position, "Send the call alone.")
            return self._add(start, reader.position, fault=stray)
        return self._add(start, end.end(), drafts, ["Python call"])

    def _add(
        self,
        start: int,
        end: int,
        drafts: Collection[Draft] = (),
        repairs: Collection[str] = (),
        fault: Malformed | None = None,
    ) -> int:
        if fault:
            fault.__traceback__ = None  # thousands of kept frames would slow the collector
        span = (start - self._hidden, end - self._hidden)
        self.attempts.append(Attempt(*span, list(drafts), fault, list(repairs)))
        return end


def _name(token: re.Match[str]) -> str:
    return next(group for group in reversed(token.groups()) if group)
