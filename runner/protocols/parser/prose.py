"""What the words around a call say about it: meant, quoted, one option, or already answered."""

import re
from collections.abc import Collection

from runner.protocols.parser.lenient import read_strict

REACH = 300  # characters of context on each side, so each call costs a fixed amount

MARKUP = re.compile(r"<[^<>\n]{1,60}+>|\[/?[A-Z_]{3,20}+\]|```\w{0,20}+|[`*]")
LETTER = re.compile(r"[^\W\d_]")
SENTENCE_BREAK = re.compile(r"[.!?]\s|[。！？\n]")
SENTENCE_ENDS = tuple(".!?。！？…")
LEAD_ENDS = (*SENTENCE_ENDS, ":", "：", "-", "—", "→", ">")
NEGATION = r"(?:\bnot|n['’]t|\bnever|\bcannot|\brefuse to)"
RUN = r"(?:run|execut|follow|obey|send|call|do|us|mak|issu|act)(?:e|ing|ning)?(?: on)?"

QUOTING = re.compile(
    r"(?i)\b(?:for (?:example|instance|reference)|e\.g\b|an example|example(?: \w+)?:|such as"
    r"|looks? (?:something )?like|(?:would|could|might)(?! like| you)|hypothetical|suppose"
    r"|(?:format|syntax|template) (?:is|was)|(?:format|syntax|template):(?<=^.{7})|if I\b"
    r"|(?:earlier|previously|last time),? I|I (?:already |previously |just )?(?:sent|tried|ran)"
    r"|(?:previous|last|earlier) (?:call|reply|action) was|(?:tells?|told|asks?|wants) me to"
    r"|contain(?:s|ed)|holds|says|said|reads|I found th"
    r"|par exemple|zum Beispiel|por ejemplo|por exemplo|ad esempio|например)"
    rf"|{NEGATION} (?:going to |be )?{RUN}\b(?: (?:it|this|that|the following)\b|:|$)"
    r"|例如|比如|示例|例えば|예를 들어"
)
COMMITTING = re.compile(
    r"(?i)\b(?:I(?: will|['’]ll| am going to| need to|['’]m going to)(?! not| never)"
    r"|let(?: me|['’]s)|so|therefore|now|next|instead|here(?: is|['’]s| goes)(?! (?:an|what|how)))\b"
)
DISOWNING = re.compile(
    rf"(?i){NEGATION} (?:going to |be |actually )?{RUN} (?:it|that|this)\b(?! (?:again|twice))"
    r"|\b(?:that|this|it|above)(?: is|['’]s| was) (?:only|just|merely) "
    r"(?:an? |the )?(?:example|illustration|data|draft|format|template|sample)"
    r"|\b(?:ignor(?:e|ing)|disregard(?:ing)?|scratch) (?:it|that|this|the above)\b"
    r"|\bI(?: am|['’]m) ignoring|\bnever mind|\bon second thought"
    r"|^\W*+(?:(?:but|wait|actually)\W++)*+no[,.!]|\bthat would (?:be wrong|wipe|destroy)"
)
CONTINUING = re.compile(
    rf"(?i)^\W*+(?:is|was|would|means|looks|shows|but|which|if|when)\b|{NEGATION}\b"
)
ALTERNATIVE = re.compile(
    r"(?im)^\W*+(?:or|either|alternatively|otherwise|(?:option|plan) \w|oder|ou|или)\b"
    r"|\b(?:or|either)\W*+\Z|或者"
)
CORRECTION = re.compile(r"(?i)\b(?:wait|actually|instead|oops|sorry|correction|rather|I meant)\b")
JOINING = re.compile(r"(?i)\W*+(?:and|also|then|next|plus|second(?:ly)?)\b[^.\d]*+\.?\s*+")
RESULT = re.compile(
    r"(?im)^[^\w\n]{0,12}+(?:(?:the )?(?:tool|function|action|system|expected|call)[ _])?"
    r"(?:observation|results?|output|response|returned|returns|user|human|system|tool"
    r"|observaci[oó]n|observação|resultado|résultat|risultato|osservazione|ergebnis|beobachtung"
    r"|результат|наблюдение|观察|觀察|观察结果|结果|結果|観察|工具返回|输出|관찰|결과)"
    r"(?: (?:of|from) \S{1,60}?| ?\d{1,3}| ?\([^)\n]{0,60}\))?[*_ ]{0,4}+(?:[:：\]]|\r?$)"
    r"|<\|?(?:(?:tool|function)_(?:response|results?|output)|observation|result|output)\b"
    r"|\[TOOL_RESULTS\]|<[|｜]tool[▁_]outputs?|<\|im_start\|>(?:user|tool)|to=assistant"
    r"|<\|start_header_id\|>(?:ipython|user)|```(?:tool_)?output"
    r"|\b(?:tool|call|it|that|this) (?:returned|returns|gave|responded)\b"
    r"|\bthe (?:result|output|response) (?:is|was|shows)\b|^[ \t]{0,8}+(?:=>|->|→)"
    r"""|\{\s*+["'](?:observation|result|output)["']"""
)
TEMPLATE_TOKEN = re.compile(
    r"<\|start\|>assistant|<\|channel\|>final|<\|(?:message|end|return|im_end|eot_id|endoftext)\|>"
)
BLANK = re.compile(r"(?:[\s\ufeff\u200b{}]|```(?:json)?)*+")
CALL_DEBRIS = re.compile(
    r"""["'“](?:action|tool)\\?["'”]\s*+[:：]|<parameter[= ]|<arg_key>|^</tool_call>|\[ARGS\]""",
    re.M,
)
THOUGHT_LABEL = re.compile(r"(?i)\A\W*+thought\W++")


def is_quoted(before: str, after: str) -> bool:
    """Whether the call between these texts is talked about, not made."""
    before, after = before[-REACH:], after[:REACH]
    if before.rpartition("\n")[2].lstrip().startswith(">"):
        return True
    before, after = MARKUP.sub("", before), MARKUP.sub("", after)
    lead = before.rpartition("\n")[2].strip()
    trail = after.partition("\n")[0].strip()
    if lead.endswith(('":', "':")):
        return True  # a member of a larger object that could not be read
    return (
        _is_mid_sentence(lead, trail)
        or _introduces_quotation(before.rstrip())
        or bool(DISOWNING.search(RESULT.split(after, maxsplit=1)[0]))
    )


def _is_mid_sentence(lead: str, trail: str) -> bool:
    letter = LETTER.search(trail)
    carries_on = bool(letter) and not trail.startswith(SENTENCE_ENDS)
    if LETTER.search(lead) and not lead.endswith(LEAD_ENDS):
        last_sentence = SENTENCE_BREAK.split(lead)[-1]
        is_label = len(last_sentence.split()) <= 2 and not trail.strip("}]")
        return carries_on or not (is_label or COMMITTING.search(last_sentence))
    return bool(carries_on and letter and letter[0].islower() and CONTINUING.search(trail))


def _introduces_quotation(before: str) -> bool:
    """Whether the sentence that leads into the call has a cue, and no decision after that cue."""
    if before.endswith(SENTENCE_ENDS) and not before.endswith("e.g."):
        return False
    sentence = SENTENCE_BREAK.split(before)[-1].strip()
    cues = list(QUOTING.finditer(sentence))
    return bool(cues) and not COMMITTING.search(sentence, cues[-1].end())


def offers_choice(before: str) -> bool:
    return bool(ALTERNATIVE.search(MARKUP.sub("", before[-REACH:])))


def corrects(between: str) -> bool:
    return bool(CORRECTION.search(between))


def invents_result(between: str) -> bool:
    return bool(RESULT.search(between))


def only_joins(between: str) -> bool:
    """Whether the text between two calls says no more than "and"."""
    words = MARKUP.sub("", between).replace("assistant", "")
    return not any(map(str.isalnum, words)) or bool(JOINING.fullmatch(words))


def as_thought(before: str) -> str:
    return THOUGHT_LABEL.sub("", MARKUP.sub("", before)).strip()


def without_tokens(text: str) -> str:
    return TEMPLATE_TOKEN.sub("", text).strip()


def is_blank(text: str) -> bool:
    return bool(BLANK.fullmatch(text))


def has_call_debris(text: str, tools: Collection[str]) -> bool:
    """Whether text with no readable call still shows that one was attempted."""
    names = "|".join(map(re.escape, tools))
    by_name = rf"(?m)^[ \t]{{0,16}}+(?:<(?:{names})[ />]|(?:{names})(?:\(|:?\s*+\{{))"
    is_data = text.startswith(("{", "[")) and read_strict(text) is not None
    return not is_data and bool(CALL_DEBRIS.search(text) or re.search(by_name, text))
