"""Tells a plain answer from a reply in which a call was tried but none could be read.

Asking again costs one reply, while a call that is taken for the answer ends the run with nothing
done. So the signs of a call are broad, and depend on no model's own markup.
"""

import re
from collections.abc import Mapping

from runner.protocols.parser.lenient import read_strict
from runner.protocols.parser.schema import Schema, properties

FINAL_CHANNEL = re.compile(r"<\|channel\|>\s*+final|assistantfinal|\Afinal(?=[A-Z])")
SPACED_FINAL_CHANNEL = re.compile(r"(?s)\A(?:analysis|commentary)\b.*\bassistant\s++final\b")
OTHER_CHANNEL = re.compile(r"<\|channel\|>\s*+(?:commentary|analysis)|assistantcommentary")
TEMPLATE_TOKEN = re.compile(
    r"<\|start\|>assistant|<\|(?:message|end|return|im_end|eot_id|endoftext)\|>"
)
BLANK = re.compile(r"(?:[\s\ufeff\u200b{}]|```(?:json)?)*+")

ACT = r"(?:tool|func(?:tion)?|call|invoke|exec(?:ute)?|run|action|command|cmd|bash|shell|python)"
KEYWORDS = r"""[({]\s{0,16}+\\?["']?\w{1,64}+\\?["']?\s{0,4}+[=:]"""
CALL_SIGN = re.compile(
    r"""["'“](?:action|tool)\\?["'”]\s*+[:：]|<parameter[= ]|<arg_key>|\[ARGS\]"""
    r"|(?:<[|｜]?(?:tool|func|invoke)|\[TOOL)[\w▁]{0,30}+\Z"
    # A tag that is named for acting, unless it is only mentioned.
    rf"|(?<!`)(?<![a-z,] )[<\[][/|｜]{{0,2}}(?i:(?:[a-z]{{1,20}}+[_:▁-]){{0,2}}{ACT}s?)"
    r"(?:[_:▁|｜>=-]| \w{1,20}+[=:]|\](?!\())"
    # A label, and then something that is called with named arguments.
    rf"|(?i:\b(?:{ACT}|calling|called))[ :=]{{1,3}}+[\w.:-]{{1,80}}+ ?{KEYWORDS}"
    rf"|(?:\A|^[ \t]{{0,16}}+[@<\[/])[\w.:-]{{1,80}}+{KEYWORDS}",
    re.M,
)
LAST_TAG = re.compile(r"(?:</([\w:.-]++)>|<([\w:.-]++)[^<>]*/>|\[/([\w:.-]++)\])\s*+\Z")
HARMLESS_TAG = re.compile(
    r"(?i)(?:final_?)?(?:answer|response|result|summary|solution|output)|html|body|div|p|span|a|b"
    r"|i|em|strong|code|pre|[uo]l|li|table|h\d|su[bp]|br|hr|img|svg|details|s"
)
ABOUT_TO_ACT = re.compile(
    r"(?i)\b(?:I(?: will|['’]ll| am going to|['’]m going to| need to)|let(?: me|['’]s))\b(?! know)"
    r"[^\n]{0,300}+\s*+```(?:(?:ba|z)?sh|shell|console|powershell|cmd|python3?|py|sql)\b"
)


def final_text(text: str) -> str:
    """What a reply says to the user, without a chat template's channels and tokens."""
    *earlier, last = FINAL_CHANNEL.split(SPACED_FINAL_CHANNEL.sub("", text.strip()))
    if not earlier and OTHER_CHANNEL.search(last):
        return ""
    last = TEMPLATE_TOKEN.sub("", OTHER_CHANNEL.split(last)[0]).strip()
    return "" if BLANK.fullmatch(last) else last


def tries_a_call(text: str, schemas: Mapping[str, Schema]) -> bool:
    if text.startswith(("{", "[")) and read_strict(text) is not None:
        return any(_names_with_argument(text, *tool) for tool in schemas.items())
    if CALL_SIGN.search(text) or ABOUT_TO_ACT.search(text):
        return True
    tag = LAST_TAG.search(text[-300:])
    if tag and not HARMLESS_TAG.fullmatch(tag[1] or tag[2] or tag[3]):
        return True
    names = "|".join(map(re.escape, schemas))
    called = (
        rf"(?m)^[ \t]{{0,16}}+(?:{names})(?:\(|:?\s*+\{{)|[<\[@](?:{names})[ />\]]"
        rf"""|(?<![^\W_])(?:{names})(?:{KEYWORDS}|\(["'])|^[^\s`]{{0,40}}\b(?:{names})\(\)\S{{0,40}}$"""
    )
    return bool(re.search(called, text)) or any(
        _names_with_argument(text, *tool) for tool in schemas.items()
    )


def _names_with_argument(text: str, tool: str, schema: Schema) -> bool:
    """Whether a tool's name is soon followed by one of its parameters, given a value."""
    if tool not in text or not (keys := "|".join(map(re.escape, properties(schema)))):
        return False
    # A name that is an ordinary word counts only outside a sentence.
    name = rf"(?<![a-z,] )\b{tool}\b(?![.,]| [a-z]+ )" if tool.isalpha() else re.escape(tool)
    return bool(
        re.search(rf"""(?s){name}.{{0,80}}?(?:\b(?:{keys})["'*]*+ ?[=:>]|--(?:{keys}))""", text)
    )
