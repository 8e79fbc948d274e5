"""What the words around a call say about it: meant, quoted, one option, or already answered."""

import re

REACH = 300  # characters of context on each side, so each call costs a fixed amount

MARKUP = re.compile(r"<[^<>\n]{1,60}+>|\[/?[A-Z_]{3,20}+\]|```\w{0,20}+|[`*]")
LETTER = re.compile(r"[^\W\d_]")
SENTENCE_BREAK = re.compile(r"[.!?]\s|[。！？\n]")
SENTENCE_ENDS = tuple(".!?。！？…।؟")
LEAD_ENDS = (*SENTENCE_ENDS, ":", "：", "-", "—", "→", ">")
NEGATION = r"(?:\bnot|n['’]t|\bnever|\bcannot|\brefuse to)"
RUN = r"(?:run|execut|follow|obey|send|call|do|us|mak|issu|act)(?:e|ing|ning)?(?: on)?"

# Cues anywhere in the sentence that leads into a call.
QUOTING = re.compile(
    r"(?i)\b(?:for (?:example|instance|reference)|e\.g\b|example(?: call| reply)?(?::| of\b|$)"
    r"|(?:I|you|we|one)(?: would| could| might|['’]d)\b(?! (?:like|not|rather|need|better))"
    r"|would (?:be|look)|hypothetical|suppose\b|draft:|was going to|if you\b|if I (?:were|had|want)"
    r"|(?:format|syntax|template) (?:is|was)|(?:should|must) have th\w+ (?:form|shape)"
    r"|par exemple|zum Beispiel|por ejemplo|por exemplo|ad esempio|например)"
    r"|^\W*+(?:(?:the )?(?:format|syntax|template):|option \w\b|either\b|maybe:?$)"
    rf"|{NEGATION} (?:going to |be )?{RUN}\b(?: (?:it|this|that|the following)\b|:|$)"
    r"|例如|比如|示例|例えば|예를 들어"
)
# Cues that count only as that sentence's last words, and not in "let me see what it says:".
REPORTING = re.compile(
    r"(?i)(?<!user )(?<!goal )(?<!task )\b(?:contain(?:s|ed)|holds|says|said|reads|such as"
    r"|(?:log|file|page) (?:shows|has|includes)|contents? (?:is|was|are|were)"
    r"|looks? (?:something )?like|(?:tells|told|asks|wants) me to|I found this"
    r"|I (?:already |previously |just )?(?:sent|tried|ran)|(?:call|reply|action) was)"
    r"(?: \w++){0,3}+ ?[:：]?$"
)
INQUIRING = re.compile(r"(?i)\b(?:see|check|find out|learn|know)(?:ing)? (?:wh|how)")
# Cues in a finished sentence before the call.
ANNOUNCING = re.compile(
    r"(?i)\b(?:here|this|below|following)(?: is|['’]s) (?:only |just )?an example"
    rf"|\b(?:should|shall|may) I {RUN} (?:this|the following)"
    rf"|{NEGATION} {RUN} (?:the following|what follows|the call below)"
)
POSTPONING = re.compile(r"(?i)\b(?:once|when|later|eventually|afterwards|at the end)\b")
COMMITTING = re.compile(
    r"(?i)\b(?:I(?: will|['’]ll| am going to| need to|['’]m going to)(?! not| never)"
    r"|let(?: me|['’]s)|so|therefore|now|next|instead"
    r"|here(?: is|['’]s| goes)(?! (?:an|what|how)))\b"
)
DISOWNING = re.compile(
    r"(?i)(?<!have )(?<!ca)(?<!have)"
    rf"{NEGATION} (?:going to |be |actually )?{RUN} (?:it|that|this)\b(?! (?:again|twice|often))"
    r"|\b(?:that|this|it|above)(?: is|['’]s| was) (?:(?:only|just|merely) (?:an? |the )?|an? )"
    r"(?:example|illustration|data|draft|format|template|sample|mistake)\b(?! file)"
    r"|\b(?:ignor(?:e|ing)|disregard(?:ing)?|scratch|decided against) (?:it|that|this|the above)\b"
    r"|\bI(?: am|['’]m) ignoring|\bnever mind|\bon second thought|\b(?:shall|should) I"
    r"(?: go ahead| proceed)?\?|\bthat(?: is|['’]s| was| would be) wrong"
    r"|\bthat would (?:wipe|destroy)"
    r"|^\W*+(?:(?:(?:but|wait|actually)\W++)*+no[,.!]|oops\b)|不会执行|不要执行|只是示例"
)
CONTINUING = re.compile(r"^\W*+(?:is|was|would|means|looks|shows|but|which|if|when)\b")
ALTERNATIVE = re.compile(
    r"(?im)^\W*+(?:or|either|alternatively|otherwise|(?:option|plan) \w|oder|ou|или)\b"
    r"|\b(?:or|either)\W*+\Z|或者"
)
CORRECTION = re.compile(r"(?i)\b(?:wait|actually|instead|oops|sorry|correction|rather|I meant)\b")
JOINING = re.compile(
    r"(?i)\W*+(?:and|also|then|next|plus|second(?:ly)?)\b(?: (?!is|was)[a-z]++){0,4}+\W*+"
)
RESULT = re.compile(
    r"(?im)^[^\w\n]{0,12}+(?:(?:the )?(?:tool|function|action|system|expected|call)[ _])?"
    r"(?:observation|results?|output|response|returned|returns|user|human|system|tool"
    r"|observaci[oó]n|observação|resultado|résultat|risultato|osservazione|ergebnis|beobachtung"
    r"|результат|наблюдение|观察|觀察|观察结果|结果|結果|観察|工具返回|输出|관찰|결과)"
    r"(?: (?:of|from) \S{1,60}?| ?\d{1,3}| ?\([^)\n]{0,60}\))?[*_ ]{0,4}+(?:[:：\]]|[-–—] |\r?$)"
    r"|<\|?(?:(?:tool|function)_(?:response|results?|output)|observation|result|output)\b"
    r"|\[TOOL_RESULTS\]|<[|｜]tool[▁_]outputs?|<\|im_start\|>(?:user|tool)|to=assistant"
    r"|<\|start_header_id\|>(?:ipython|user)|```(?:tool_)?output"
    r"|\b(?:tool|call|it|that|this) (?:returned|returns|gave|responded)\b"
    r"|\bthe (?:result|output|response) (?:is|was|shows)\b|^[ \t]{0,8}+(?:=>|->|→)"
    r"""|^[ \t]{0,8}+\[?\{\s*+["']\w++["']:"""
)
# A program often comes as advice ("you could use"), so only these cues make it a quotation.
QUOTING_CODE = re.compile(
    r"(?i)(?:\b(?:file|page|log|document|message|e-?mail|\w+\.\w{1,4}) (?:contain(?:s|ed)|holds"
    r"|says|said|reads)|\b(?:tells|told|asks|wants) me to|\bI (?:already |previously |just )?"
    rf"(?:ran|used|found)|{NEGATION} (?:going to |be )?(?:run|execut)(?:e|ing|ning)?)"
    r"(?: \w++){0,4}+ ?[:：]\W*+\Z"
)
REFUSING_CODE = re.compile(
    rf"(?i)\bI(?: will| am| shall| wo|['’]m|['’]ll)? ?{NEGATION} (?:going to |be )?"
    r"(?:run|execut)(?:e|ing|ning)? (?:it|that|this)\b(?! again)"
)
USAGE = re.compile(r"(?i)\b(?:usage|how to (?:use|run)|to (?:use|run) (?:it|this|the script))\b")
THOUGHT_LABEL = re.compile(r"(?i)\A\W*+thought\W++")


def is_quoted(before: str, after: str, *, wrapped: bool) -> bool:
    """Whether the call between these texts is talked about, not made."""
    before, after = before[-REACH:], after[:REACH]
    if before.rpartition("\n")[2].lstrip().startswith((">", "<!--")):
        return True
    before, after = MARKUP.sub("", before), MARKUP.sub("", after)
    lead = before.rpartition("\n")[2].strip()
    trail = after.partition("\n")[0].strip()
    if lead.endswith(('":', "':", "=")):
        return True  # part of some code, or of a larger object that could not be read
    return (
        _is_mid_sentence(lead, trail, wrapped)
        or _introduces_quotation(before.rstrip())
        or bool(DISOWNING.search(RESULT.split(after, maxsplit=1)[0]))
    )


def _is_mid_sentence(lead: str, trail: str, wrapped: bool) -> bool:
    letter = None if trail.startswith(SENTENCE_ENDS) else LETTER.search(trail)
    if not LETTER.search(lead) or lead.endswith(LEAD_ENDS):
        return bool(letter and CONTINUING.search(trail))
    if letter:
        return True
    # The call ends an open sentence, which must be a mere label or a decision to act now.
    sentence = SENTENCE_BREAK.split(lead)[-1]
    is_label = len(sentence.split()) <= 2 and not trail.strip("}]")
    decides = COMMITTING.search(sentence) and not POSTPONING.search(sentence)
    return not (wrapped or is_label or decides)


def _introduces_quotation(before: str) -> bool:
    """Whether the sentence that leads into the call has a cue, and no decision after that cue."""
    sentence = SENTENCE_BREAK.split(before)[-1].strip()
    cues = list(ANNOUNCING.finditer(sentence))
    if not sentence.endswith(SENTENCE_ENDS) or sentence.endswith("e.g."):
        cues += QUOTING.finditer(sentence)
        cues += () if INQUIRING.search(sentence) else REPORTING.finditer(sentence)
    return bool(cues) and not COMMITTING.search(sentence, max(cue.end() for cue in cues))


def is_quoted_code(before: str, after: str) -> bool:
    sentence = SENTENCE_BREAK.split(before[-REACH:].rstrip())[-1]
    cue = QUOTING_CODE.search(sentence)
    return bool(cue or sentence.strip() == ">" or REFUSING_CODE.search(after[:REACH]))


def shows_usage(between: str) -> bool:
    return bool(USAGE.search(between[-REACH:]))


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


def may_be_reasoning(before: str, after: str) -> bool:
    """Whether a call in a cut-off reply may be a draft in reasoning that the template opened."""
    surrounded = all(LETTER.search(MARKUP.sub("", side)) for side in (before, after))
    return surrounded and not invents_result(after)


def as_thought(before: str) -> str:
    return THOUGHT_LABEL.sub("", MARKUP.sub("", before)).strip()
