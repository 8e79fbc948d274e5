"""What the scanner looks for. Every pattern is bounded or possessive, to keep the scan linear."""

import re

from runner.protocols.parser import markup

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
