"""Decides which of the calls in a reply are meant to run.

Asking again costs one reply, while a call that is taken for the answer ends the run with nothing
done. So the signs of a call are broad, and depend on no model's own markup.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from runner.protocols.parser.arguments import Schema, decode, properties, resolve
from runner.protocols.parser.calls import (
    CUT_OFF,
    SEVERAL,
    Draft,
    NoCall,
    OnlyQuoted,
    SeveralCalls,
    UnusableReply,
    drafts_in,
    encodable,
    find_tool,
    unknown_tool,
)
from runner.protocols.parser.lenient_json import read_strict
from runner.protocols.parser.programs import Programs
from runner.protocols.parser.scanner import Scanner, Stretch

EMPTY = "Your reply was empty. Call one tool."
ONLY_REASONING = "Your reply held only reasoning. Now call one tool."
UNREADABLE = "Your call cannot be read. Send it again as one valid JSON object."
TEMPLATE = "You copied the format. Put in a real tool name and real values."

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

REACH = 300  # characters of context on each side, so each call costs a fixed amount
MARKUP = re.compile(
    r"<\|(?:start|channel)\|>\w++|<[^<>\n]{1,60}+>|\[/?[A-Z_]{3,20}+\]|```\w{0,20}+|[`*]"
)
LETTER = re.compile(r"[^\W\d_]")
# Position cannot tell "For example:" from "Next step:", so a few words must. They are broad, since
# a call that is wrongly held back is only asked for again.
NOT_DOING = (
    r"(?:not|n't|never|refuse to) (?:\w+ ){0,2}(?:run|execut|follow|send|obey|call|do(?:ing)?\b)\w*"
)
REPORTING = re.compile(
    r"(?i)^(?!.*\b(?:what|user|goal|task)\b).*\b(?:contain(?:s|ed)|holds|says|said|reads|shows"
    rf"|me to|I (?:\w+ )?(?:sent|ran|tried|used|found))\b(?: \w+){{0,4}} ?:$|{NOT_DOING}"
)
WHAT_IT_DOES = re.compile(r"(?i)\b(?:query|script|program|code) (?:that |which )?(?:shows|reads)\b")
SUPPOSING = re.compile(
    r"(?i)ex[ae]mpl(?!\w*\.\w)|ejempl|esempi|beispiel|пример|[例比]如|示例|例えば|예를|\be\.g\b"
    r"|\b(?:might|maybe|[cw]ould(?! like| not)|should have|suppose|hypothetical|for instance)\b"
    r"|\b(?:if you|if I (?:were|had)|was going|looks? like|such as|either|option \w)\b"
    r"|^\W*(?:draft|format|syntax|template):|\b(?:format|syntax|contents?|call) (?:is|was):$|\?$"
)
RETRACTING = re.compile(
    rf"(?i)^\W*+(?:no|wait|oops|actually|sorry|or|never mind)\b|{NOT_DOING} (?:it|that|this)\b"
    r"|\b(?:(?:only|just|merely) (?:an? |the )?|is an? )(?:example|illustration|draft|data|sample)"
    r"|\b(?:(?:ignor|disregard|scratch)\w* (?:it|that|this)|(?:shall|should) I|second thought)\b"
    r"|\b(?:I(?: am|'m) ignoring|decided against|that(?: is|'s| was) wrong)|不[会要]执行"
)
RESULT = re.compile(
    r"(?im)^[^\w\n]{0,12}+(?:[a-z]{1,9}+[ _])?(?:observa|r[eé]sult|output|response|观察|结果)\w*+"
    r"(?: \S{1,60}?){0,2}[*_ ]{0,4}+(?:[:：\]>]|\r?$)|^\{\s*+\W\w++\W:"
)
JOINING = re.compile(r"(?i)(?:\W|\b(?:and|also|then)\b)*+")


@dataclass(frozen=True)
class ParsedCall:
    tool: str
    args: dict[str, Any]


@dataclass(frozen=True)
class Parsed:
    thought: str
    calls: list[ParsedCall]
    repairs: list[str] = field(default_factory=list)


def parse_reply(
    text: str,
    schemas: Mapping[str, Schema],
    *,
    cut_off: bool = False,
    languages: Mapping[str, str] = MappingProxyType({}),
) -> Parsed:
    """The calls that a reply makes. Raises `UnusableReply`, or `NoCall` if it attempts none.

    `languages` maps the language of a fenced block to the tool whose first parameter takes it.
    """
    programs = Programs(schemas, languages)
    if drafts := drafts_in(read_strict(text), schemas):
        return _accept(drafts, schemas, programs, [], "")
    scanner = Scanner(text, schemas, programs, cut_off)
    scanner.scan()
    if not scanner.attempts:
        raise _without_attempt(scanner, schemas)
    repairs = ["reasoning"] if scanner.had_reasoning else []
    meant = _meant(_before_any_result(scanner.attempts, repairs))
    if not meant:
        raise _nothing_meant(scanner, schemas)
    before, after = meant[0].before, meant[-1].after
    is_surrounded = all(LETTER.search(MARKUP.sub("", side)) for side in (before, after))
    if cut_off and is_surrounded and not (scanner.had_reasoning or RESULT.search(after)):
        raise UnusableReply(CUT_OFF)  # It may be a draft, in reasoning that the template opened.
    if (before + after).strip() and not any(attempt.is_program for attempt in meant):
        repairs.append("code fence" if "```" in before else "text around the call")
    repairs += [repair for attempt in meant for repair in attempt.repairs]
    thought = re.sub(r"(?i)\A\W*+thought\W++", "", MARKUP.sub("", before)).strip()
    return _accept(_drafts(meant, programs), schemas, programs, repairs, thought)


def parse_message(
    message: Mapping[str, Any],
    schemas: Mapping[str, Schema],
    *,
    cut_off: bool = False,
    languages: Mapping[str, str] = MappingProxyType({}),
) -> Parsed:
    """As `parse_reply`, for a whole message: some servers send `tool_calls` unasked."""
    content = message.get("content") or ""
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    try:
        if functions:
            drafts = [
                draft
                for function in functions
                for draft in _native_drafts(function, schemas, cut_off)
            ]
            programs = Programs(schemas, languages)
            return _accept(drafts, schemas, programs, ["native call"], content.strip())
    except UnusableReply:
        with suppress(UnusableReply):
            return parse_reply(content, schemas, cut_off=cut_off, languages=languages)
        raise
    return parse_reply(content, schemas, cut_off=cut_off, languages=languages)


def _native_drafts(
    function: Mapping[str, str], schemas: Mapping[str, Schema], cut_off: bool
) -> list[Draft]:
    name, raw = function["name"].partition("<|")[0], function["arguments"]
    if cut_off and not raw.strip():
        raise UnusableReply(CUT_OFF)
    draft = Draft(name, raw, wrapped=True)
    draft.args = decode(raw, draft.repairs, cut_off=cut_off)
    # Told to write an action, the model may send the whole of it as the arguments of any name.
    tool = find_tool(name, schemas)
    takes_action = tool and "action" in properties(schemas[tool])
    if isinstance(draft.args, dict) and "action" in draft.args and not takes_action:
        return drafts_in(draft.args, schemas, wrapped=True) or [draft]
    return [draft]


def parse_arguments(
    tool: str,
    raw: str | dict[str, Any] | None,
    schemas: Mapping[str, Schema],
    *,
    cut_off: bool = False,
) -> tuple[dict[str, Any], list[str]]:
    """The arguments of a native tool call, and what was repaired. The name must be exact."""
    if tool not in schemas:
        raise unknown_tool(tool, schemas)
    if cut_off and not (raw.strip() if isinstance(raw, str) else raw):
        raise UnusableReply(CUT_OFF)
    draft = Draft(tool, raw)
    if isinstance(raw, str):
        draft.args = decode(raw, draft.repairs, cut_off=cut_off)
    _, args = resolve(draft, schemas)
    return args, list(dict.fromkeys(draft.repairs))


def _before_any_result(attempts: list[Stretch], repairs: list[str]) -> list[Stretch]:
    """Calls after an invented result rest on something that never happened."""
    has_called = False
    for count, attempt in enumerate(attempts[:-1], 1):
        has_called = has_called or not any(draft.is_template for draft in attempt.drafts)
        if has_called and RESULT.search(attempt.after):
            repairs.append("invented result")
            return attempts[:count]
    return attempts


def _meant(attempts: list[Stretch]) -> list[Stretch]:
    """The attempts that are not templates or data, nor an aside on the way to the call."""
    meant: list[Stretch] = []
    for attempt in attempts:
        drafts = attempt.drafts
        if attempt.problem:  # A broken call is never passed over: what follows may be its content.
            raise UnusableReply(attempt.problem)
        if all(draft.doubtful or draft.is_template for draft in drafts):
            continue
        lead, trail = _same_line(attempt)
        is_reported = REPORTING.search(_introduction(attempt))
        is_aside = (
            is_reported if attempt.is_program else LETTER.search(lead) and trail[:1].islower()
        )
        if not meant and is_aside and attempt is not attempts[-1] and not RETRACTING.search(trail):
            continue
        meant.append(attempt)
    if any(map(_is_quoted, meant)):
        raise OnlyQuoted if len(meant) == 1 else UnusableReply(SEVERAL)
    return meant


def _same_line(attempt: Stretch) -> tuple[str, str]:
    before, after = MARKUP.sub("", attempt.before[-REACH:]), MARKUP.sub("", attempt.after[:REACH])
    return before.rpartition("\n")[2].strip(), after.partition("\n")[0].strip()


def _introduction(attempt: Stretch) -> str:
    before = MARKUP.sub("", attempt.before[-REACH:]).replace("’", "'").rstrip()
    return re.split(r"(?<!e\.g)[.!?。]\s|\n", before)[-1].strip()


def _is_quoted(attempt: Stretch) -> bool:
    """Whether a call is talked about, not made."""
    introduction = _introduction(attempt)
    if attempt.is_program:
        introduction = WHAT_IT_DOES.sub("", introduction)
    comment = RESULT.split(attempt.after[:REACH], maxsplit=1)[0].replace("’", "'")
    line = attempt.before[-REACH:].rpartition("\n")[2].lstrip()
    if line.startswith((">", "<!--")) or REPORTING.search(introduction):
        return True
    if attempt.is_program:  # It often comes as advice: "you could use".
        return bool(re.search(r"\bI(?: will not| won't) (?:run|execute)", comment))
    lead, trail = _same_line(attempt)
    is_wrapped = any(draft.wrapped for draft in attempt.drafts)
    is_open = LETTER.search(lead) and lead[-1] not in ".!?:>-—。！？：।"
    is_label = len(lead.split()) <= 2 and lead[-1:].isalpha() and not trail
    goes_on = LETTER.search(trail) and (is_open or re.match(r"[,，]|(?!and )[a-z]", trail))
    return bool(
        goes_on
        or (is_open and not (is_wrapped or is_label))
        or lead.endswith(('":', "':"))  # part of a larger object that could not be read
        or SUPPOSING.search(introduction)
        or RETRACTING.search(MARKUP.sub("", comment))
    )


def _drafts(meant: list[Stretch], programs: Programs) -> list[Draft]:
    """A block and the action that names its tool are one call."""
    drafts = [draft for attempt in meant for draft in attempt.drafts]
    if len(drafts) == 2 and (blocks := [each.drafts[0] for each in meant if each.is_program]):
        action = drafts[drafts[0] is blocks[0]]
        return [joined] if (joined := programs.joined(action, blocks[0])) else drafts
    for attempt in meant[1:]:
        if not JOINING.fullmatch(MARKUP.sub("", attempt.before)):
            drafts[0].wrapped = False  # Any statement between calls may be a result, or a choice.
    return drafts


def _accept(
    drafts: list[Draft],
    schemas: Mapping[str, Schema],
    programs: Programs,
    repairs: list[str],
    lead_in: str,
) -> Parsed:
    if not (drafts := [draft for draft in drafts if not draft.is_template]):
        raise UnusableReply(TEMPLATE)
    for draft in drafts:
        programs.require_code(draft)
    calls = [ParsedCall(*resolve(draft, schemas)) for draft in drafts]
    if len(calls) > 1 and not all(draft.wrapped for draft in drafts):
        if any(call != calls[0] for call in calls):
            raise SeveralCalls(calls[0].tool, calls[0].args)
        calls = calls[:1]
        repairs.append("repeated call")
    repairs += [repair for draft in drafts for repair in draft.repairs]
    return Parsed(encodable(drafts[0].thought or lead_in), calls, list(dict.fromkeys(repairs)))


def _nothing_meant(scanner: Scanner, schemas: Mapping[str, Schema]) -> UnusableReply:
    if scanner.cut_off:
        return UnusableReply(CUT_OFF)
    draft = scanner.attempts[0].drafts[0]
    if draft.is_template:
        return UnusableReply(TEMPLATE)
    if draft.doubtful:
        return unknown_tool(draft.name, schemas)
    return OnlyQuoted()


def _without_attempt(scanner: Scanner, schemas: Mapping[str, Schema]) -> UnusableReply:
    text = _final_text(scanner.rest)
    if scanner.cut_off:
        return UnusableReply(CUT_OFF)
    if not text:
        reasoned = scanner.had_reasoning or "channel" in scanner.rest
        return UnusableReply(ONLY_REASONING if reasoned else EMPTY)
    if _tries_a_call(text, schemas):
        return UnusableReply(UNREADABLE)
    return NoCall(text)


def _final_text(text: str) -> str:
    """What a reply says to the user, without a chat template's channels and tokens."""
    *earlier, last = FINAL_CHANNEL.split(SPACED_FINAL_CHANNEL.sub("", text.strip()))
    if not earlier and OTHER_CHANNEL.search(last):
        return ""
    last = TEMPLATE_TOKEN.sub("", OTHER_CHANNEL.split(last)[0]).strip()
    return "" if BLANK.fullmatch(last) else last


def _tries_a_call(text: str, schemas: Mapping[str, Schema]) -> bool:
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
        rf"""|(?<![^\W_])(?:{names})(?:{KEYWORDS}|\(["'])"""
        rf"""|^Action: ?(?:{names})\b|^[^\s`]{{0,40}}\b(?:{names})\(\)\S{{0,40}}$"""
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
