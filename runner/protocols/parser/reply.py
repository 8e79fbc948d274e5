"""Decides which of the calls in a reply are meant to run.

Asking again costs one reply, while a call that is taken for the answer ends the run with nothing
done. So the signs of a call are broad, and depend on no model's own markup.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from types import MappingProxyType
from typing import Any

from runner.protocols.parser import errors, programs, prose
from runner.protocols.parser.arguments import decode, not_an_object, refusal, resolve
from runner.protocols.parser.call_shapes import Draft, drafts_in, find_tool
from runner.protocols.parser.errors import NoCall, SeveralCalls, UnusableReply, encodable
from runner.protocols.parser.lenient_json import read_strict
from runner.protocols.parser.scanner import Attempt, Scanner
from runner.protocols.parser.values import Bare, Schema, Unfinished, properties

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
    languages = {language: tool for language, tool in languages.items() if tool in schemas}
    if drafts := drafts_in(read_strict(text), schemas):
        programs.require_code(drafts, schemas, languages)
        return _accept(drafts, schemas, [], "")
    scanner = Scanner(text, schemas, languages, cut_off=cut_off)
    scanner.scan()
    visible = scanner.visible
    if found := programs.program_call(scanner, schemas):
        drafts, lead_in = found
        return _accept(drafts, schemas, ["reasoning"] if scanner.had_reasoning else [], lead_in)
    if not scanner.attempts:
        raise _without_attempt(scanner, schemas)
    repairs = ["reasoning"] if scanner.had_reasoning else []
    meant = _meant(_before_any_result(scanner.attempts, visible, repairs), visible)
    if not meant:
        raise _nothing_meant(scanner, schemas)
    for attempt in meant:
        if attempt.fault and not _is_cut_repeat(attempt, meant[0], visible):
            raise refusal(attempt.fault, text, cut_off=cut_off)
        repairs += attempt.repairs
    before, after = visible[: meant[0].start], visible[meant[-1].end :]
    if cut_off and not scanner.had_reasoning and prose.may_be_reasoning(before, after):
        raise UnusableReply(errors.CUT_OFF)
    if before.strip() or after.strip():
        repairs.append("code fence" if "```" in before else "text around the call")
    drafts = [draft for attempt in meant for draft in attempt.drafts]
    programs.require_code(drafts, schemas, languages)
    return _accept(drafts, schemas, repairs, prose.as_thought(before))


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
                for draft in _native_drafts(function, schemas, languages, cut_off)
            ]
            programs.require_code(drafts, schemas, languages)
            return _accept(drafts, schemas, ["native call"], content.strip())
    except UnusableReply:
        with suppress(UnusableReply):
            return parse_reply(content, schemas, cut_off=cut_off, languages=languages)
        raise
    return parse_reply(content, schemas, cut_off=cut_off, languages=languages)


def _native_drafts(
    function: Mapping[str, str],
    schemas: Mapping[str, Schema],
    languages: Mapping[str, str],
    cut_off: bool,
) -> list[Draft]:
    name, raw = function["name"].partition("<|")[0], function["arguments"]
    name = name if name in schemas else languages.get(name, name)
    is_bare_code = name in languages.values() and not raw.lstrip().startswith(("{", '"'))
    if cut_off and (is_bare_code or not raw.strip()):
        raise UnusableReply(errors.CUT_OFF)
    draft = Draft(name, raw, wrapped=True)
    if not is_bare_code:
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
        raise errors.unknown_tool(tool, schemas)
    if cut_off and not (raw.strip() if isinstance(raw, str) else raw):
        raise UnusableReply(errors.CUT_OFF)
    draft = Draft(tool, raw)
    if isinstance(raw, str):
        draft.args = decode(raw, draft.repairs, cut_off=cut_off)
    if isinstance(draft.args, Bare):
        raise not_an_object(tool, schemas[tool])
    _, args = resolve(draft, schemas)
    return args, list(dict.fromkeys(draft.repairs))


def _before_any_result(attempts: list[Attempt], text: str, repairs: list[str]) -> list[Attempt]:
    """Calls after an invented result rest on something that never happened."""
    has_called = False
    for count, (attempt, following) in enumerate(pairwise(attempts), 1):
        has_called = has_called or not any(draft.is_template for draft in attempt.drafts)
        between = text[attempt.end : following.start]
        if has_called and (prose.invents_result(between) or _is_narrated(attempt, between)):
            repairs.append("invented result")
            return attempts[:count]
    return attempts


def _is_narrated(attempt: Attempt, after: str) -> bool:
    """Any statement between wrapped calls may be a result, in words that no list foresees."""
    if not _is_wrapped(attempt) or prose.only_joins(after):
        return False
    return not (prose.offers_choice(after) or prose.corrects(after))


def _meant(attempts: list[Attempt], text: str) -> list[Attempt]:
    """The attempts that are not templates, data or quotations."""
    meant: list[Attempt] = []
    previous_end = 0
    is_first = True
    for index, attempt in enumerate(attempts):
        limit = attempts[index + 1].start if index + 1 < len(attempts) else len(text)
        before, after = text[previous_end : attempt.start], text[attempt.end : limit]
        previous_end = attempt.end
        if _is_scenery(attempt):
            continue
        if not is_first and prose.offers_choice(before):
            raise UnusableReply(errors.SEVERAL)
        if meant and prose.corrects(before):
            raise UnusableReply(errors.SEVERAL)
        is_first = False
        # A broken call is never passed over: what follows it may be its content.
        if attempt.fault or not prose.is_quoted(before, after, wrapped=_is_wrapped(attempt)):
            meant.append(attempt)
    return meant


def _is_scenery(attempt: Attempt) -> bool:
    drafts = attempt.drafts
    return bool(drafts) and all(draft.doubtful or draft.is_template for draft in drafts)


def _is_wrapped(attempt: Attempt) -> bool:
    return any(draft.wrapped for draft in attempt.drafts)


def _is_cut_repeat(attempt: Attempt, first: Attempt, text: str) -> bool:
    """A model that loops on one call until it is cut off has still made that call."""
    if first.fault or _is_wrapped(first) or not isinstance(attempt.fault, Unfinished):
        return False
    return text.startswith(text[attempt.start : attempt.end], first.start)


def _accept(
    drafts: list[Draft], schemas: Mapping[str, Schema], repairs: list[str], lead_in: str
) -> Parsed:
    if any(draft.is_template for draft in drafts):
        raise UnusableReply(errors.TEMPLATE)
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
        return UnusableReply(errors.CUT_OFF)
    draft = scanner.attempts[0].drafts[0]
    if draft.is_template:
        return UnusableReply(errors.TEMPLATE)
    if draft.doubtful:
        return errors.unknown_tool(draft.name, schemas)
    return UnusableReply(errors.ONLY_QUOTED)


def _without_attempt(scanner: Scanner, schemas: Mapping[str, Schema]) -> UnusableReply:
    text = final_text(scanner.visible)
    if scanner.cut_off:
        return UnusableReply(errors.CUT_OFF)
    if not text:
        reasoned = scanner.had_reasoning or "channel" in scanner.visible
        return UnusableReply(errors.ONLY_REASONING if reasoned else errors.EMPTY)
    if tries_a_call(text, schemas):
        return UnusableReply(errors.UNREADABLE)
    return NoCall(text)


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
