"""Reads one quoted string, however a model quotes and escapes it."""

import re

from runner.protocols.parser.values import Malformed, Unfinished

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
