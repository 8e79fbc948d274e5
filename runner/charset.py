"""Tell how a text file was saved, from its bytes alone.

General detectors need a paragraph or so. People's files often hold one name or one currency sign,
so the three common legacy encodings are told apart here by how natural each reading looks.
"""

import codecs
import re
import unicodedata
from collections.abc import Callable
from typing import BinaryIO, NamedTuple


class BinaryData(ValueError):
    """The bytes are not text in any encoding."""


class Encoding(NamedTuple):
    name: str  # a codec that neither expects nor writes a byte order mark
    bom: bytes = b""


class Decoded(NamedTuple):
    text: str
    encoding: str
    bom: bytes


SAMPLE_BYTES = 1 << 16
_BOMS = (  # UTF-32 comes first because its mark starts with that of UTF-16
    Encoding("utf-32-le", codecs.BOM_UTF32_LE),
    Encoding("utf-32-be", codecs.BOM_UTF32_BE),
    Encoding("utf-8", codecs.BOM_UTF8),
    Encoding("utf-16-le", codecs.BOM_UTF16_LE),
    Encoding("utf-16-be", codecs.BOM_UTF16_BE),
)
_SIGNATURES = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"\x1f\x8b", b"\x7fELF")
_CONTROLS = bytes([*range(7), *range(14, 26), *range(28, 32)])


def decode(data: bytes) -> Decoded:
    """The text, with its line ends as they are. Damaged bytes become U+FFFD."""
    name, bom = detect(data)
    return Decoded(data[len(bom) :].decode(name, "replace"), name, bom)


def detect_file(file: BinaryIO) -> Encoding:
    """Like `detect`, in constant memory, however late the first telling byte comes."""
    sample = file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES)
    if marked := _marked_or_wide(sample):
        return marked
    while len(sample) < 4 * SAMPLE_BYTES and (block := file.read(SAMPLE_BYTES)):
        if not block.isascii():
            sample += block + file.readline(SAMPLE_BYTES)
    return _narrow(sample)


def detect(sample: bytes) -> Encoding:
    """The encoding of a file that starts with these bytes. Plain ASCII counts as UTF-8."""
    return _marked_or_wide(sample[:SAMPLE_BYTES]) or _narrow(sample)


def _marked_or_wide(head: bytes) -> Encoding | None:
    for encoding in _BOMS:
        if head.startswith(encoding.bom):
            return encoding
    if head.startswith(_SIGNATURES):
        raise BinaryData("the file is binary")
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if controls * 50 <= len(head):
        if b"\0" not in head:
            return None
    elif b"\0" not in head and controls * 3 <= len(head) and _decodes(head, "utf-8"):
        return None  # control characters as field separators
    share, name = max((_familiar_share(head, name), name) for name in ("utf-16-be", "utf-16-le"))
    if share >= 0.7:
        return Encoding(name)
    stray = len(head) >= 24 and controls <= 1 + len(head) // 200
    if stray and (len(head) > 500 or _decodes(head, "utf-8")):
        return None  # an export or a log with a NUL in it
    raise BinaryData("the file is binary")


def _familiar_share(head: bytes, wide_encoding: str) -> float:
    text = codecs.getincrementaldecoder(wide_encoding)("replace").decode(head[:4096])
    if not text or re.search("[\0-\x06\x0e-\x19\ufffd]", text):
        return 0
    alphabetic = len(re.findall("[\t\n\r -~\xa0-\xff\u0370-\u06ff]", text))
    others = re.findall("[\u0100-\u017f\u2010-\u20ac\u3000-\u30ff\uff01-\uff5e]", text)
    hanzi = [char for char in re.findall("[\u4e00-\u9fff]", text) if _hanzi_cost(char) < 11]
    return (alphabetic + 0.8 * (len(others) + len(hanzi))) / len(text)


def _decodes(sample: bytes, encoding: str) -> bool:
    """A long sample may stop in the middle of a character; a short one is the whole file."""
    whole = len(sample) < SAMPLE_BYTES or sample[:-3].isascii()
    try:
        codecs.getincrementaldecoder(encoding)().decode(sample, whole)
    except UnicodeDecodeError:
        return False
    return True


def _narrow(sample: bytes) -> Encoding:
    if sample.isascii():
        return Encoding("utf-8")
    if _decodes(sample, "utf-8"):
        return Encoding("gbk" if _is_utf8_by_chance(sample) else "utf-8")
    evidence = _telling_words(sample)
    as_utf8 = evidence.decode("utf-8", "replace")
    damaged = as_utf8.count("\ufffd")
    if len(re.findall("[^\0-\x7f\ufffd]", as_utf8)) >= 4 * damaged + 2:
        return Encoding("utf-8")
    cost, _, name = min(
        (_cost(evidence.decode(name, "replace"), word_cost) + prior, prior, name)
        for name, word_cost, prior in _READINGS
    )
    telling = sum(byte > 127 for byte in evidence)
    if telling >= 40 and cost > 5.5 * telling:  # none of them reads well
        name = _other_encoding(sample[:SAMPLE_BYTES]) or name
    if name == "gbk" and not _decodes(evidence, "gbk") and _decodes(evidence, "gb18030"):
        name = "gb18030"
    return Encoding(name)


def _is_utf8_by_chance(sample: bytes) -> bool:
    """A Chinese word or two can be valid UTF-8: a jumble of letters from different alphabets."""
    if len(sample) > SAMPLE_BYTES or re.search(rb"[\x80-\xa0\xe0-\xff]", sample):
        return False
    runs = re.findall("[^\0-\x7f]+", sample.decode(errors="ignore"))
    scripts = [{unicodedata.name(char, "?").split()[0] for char in run} for run in runs]
    unlikely = {"MODIFIER", "ARMENIAN", "HEBREW", "CYRILLIC", "?"}
    jumbled = any(len(found & unlikely) > 1 for found in scripts)
    return jumbled and all(
        _hanzi_cost(char) < 11 for char in "".join(runs).encode().decode("gbk", "replace")
    )


def _telling_words(sample: bytes) -> bytes:
    """The first few hundred distinct words that hold a byte outside ASCII."""
    words: dict[bytes, None] = {}
    for start in range(0, len(sample), SAMPLE_BYTES):
        if not sample[start : start + SAMPLE_BYTES].isascii():
            found = re.findall(rb"[0-9@-\xff]+", sample[max(0, start - 100) : start + SAMPLE_BYTES])
            words.update((word[:200], None) for word in found if not word.isascii())
        if len(words) >= 300:
            break
    return b" ".join(list(words)[:300])


def _other_encoding(sample: bytes) -> str | None:
    from charset_normalizer import from_bytes

    known = ["cp1252", "cp1251", "gbk", "cp1250", "cp1253", "cp1255", "cp1256"]
    known += ["koi8_r", "cp866", "big5", "cp932", "euc_jp", "cp949"]
    best = from_bytes(sample, cp_isolation=known).best()
    return best.encoding if best else None


# A cost is roughly the negative logarithm of a probability: the cheapest reading is the likeliest.


def _cost(text: str, word_cost: Callable[[str], float]) -> float:
    """`word_cost` prices each run of letters; signs cost the same in every reading."""
    total = sum(word_cost(word) for word in re.findall(r"[^\W\d_²³¹¼½¾ºªµ]+", text))
    for sign in re.finditer(r"[^\w\0-\x7f]|[²³¹¼½¾ºªµ]", text):
        total += 20 if sign[0] == "\ufffd" else 4 if sign[0] in _COMMON_SIGNS else 8
        before, after = text[sign.start() - 1 : sign.start()], text[sign.end() : sign.end() + 1]
        if sign[0] <= "\xff" and sign[0] != "\xa0":
            total += 5 * (before.isalpha() and sign[0] in "«¿¡£¥§±")
            total += 5 * (after.isalpha() and sign[0] not in "«¿¡°µ´")
            total += 4 * (after > "\x7f" and after != "\xa0" and not after.isalpha())
    return total


_COMMON_SIGNS = "€£°©®™§«»‘’“”„–—…•№\xa0¿¡²½ºµ×，。、：；！？（）《》【】￥\u3000"


def _case_cost(word: str) -> float:
    if word.islower() or word.istitle():
        return 0
    return 3 if word.isupper() else 9


def _western_cost(word: str) -> float:
    if word.isascii():
        return 0
    lower = word.lower()
    accents = [char for char in lower if not char.isascii()]
    cost = sum(3 if char in "éèàüöäçñáíóúãêåøß" else 5.5 for char in accents)
    pairs = re.findall("(?=([^a-z]{2}))", lower)
    cost += 4 * sum(pair not in ("çã", "çõ", "üß", "öß", "ää", "éé") for pair in pairs)
    if len(accents) == len(word) and lower not in ("à", "é", "è", "å", "í", "á", "ø"):
        cost += 4
    return cost + _case_cost(word.replace("ß", "s"))


_CYRILLIC_COSTS = {
    letter: cost
    for letters, cost in [
        ("оеаинт", 2.4),
        ("срвлкмдп", 3.1),
        ("уяыьгзбчі", 3.9),
        ("йхжшюц", 4.7),
        ("щэфёїєъ", 5.7),
    ]
    for letter in letters
}
_UNPRONOUNCEABLE = re.compile(
    "^[ьыъй]|[аеиоуыэюяь][ьыъ]|[^аеёиоуыэюяії]й|[жшчщцгкх][яюэ]|[жшчщгкх]ы|[^аеиоуыэюяі]{4}"
    "|[аеиоуыэюя]{3}|[^аеиоуыяь]э|ъ[^еёюя]|ы[аиоуэюя]|[цщхфжшч][бгджзпсфхцчшщ]|[гкхц]ь"
)


def _cyrillic_cost(word: str) -> float:
    if word.isascii():
        return 0
    lower = word.lower()
    cost = sum(_CYRILLIC_COSTS.get(char, 10) for char in lower if not char.isascii())
    cost += 7 * len(re.findall("[a-z](?=[^a-z])|[^a-z](?=[a-z])", lower))
    cost += 4 * len(_UNPRONOUNCEABLE.findall(lower))
    cost -= 0.9 * len(re.findall("[бвгджзклмнпрстфхцчшщ][аеиоуыя]", lower))
    if not re.search("[аеёиоуыэюяіїє]", lower):
        cost += 1.5
    return cost + _case_cost(word)


_COMMON_HANZI = frozenset(
    "的一是不了在人有我他这个们中来上大为和国地到以说时要就出会可也你对生能而子那得于着下自之年过发"
    "后作里用道行所然家种事成方多经么去法学如都同现当没动面起看定天分还进好小部其些主样理心本前开"
    "但因只从想实日者意无力与长把机十民第公此已工使情明性知全三又关点正业外将两高间由问很最重并物手"
    "应向头文体政美相见被利二等产或新己制身果加西月话合回特代内信表化老给世位次度门任常先海通教原东"
    "提立及比员解水名真论处入口条平系气题活更别打女变四总何电数安少报才结反受目量建务做接场件计管期"
    "市直资命山金指许统区保至形便空决展马科司五基书非则白界达光放强即难且权王象完设式色路记南品住告"
    "类求据程北边张该交规万取格望术领确传师观清今切院让识候带导运改收根造言联持组每车林服快办议元英"
    "证近失转准始存未台单具字备连深商算质团集百需价花华城级整请示号价额姓男李刘陈杨黄赵周吴京州广省"
    "县码编址销售货费款总销客户订购库址注态称邮测试错误输错元苹香茶米红黑蓝绿否谢买卖钱店"
)


def _hanzi_cost(char: str) -> float:
    if char in _COMMON_HANZI:
        return 6
    code = char.encode("gb2312", "ignore")
    if not code:
        return 15
    return 9.5 if 0xB0 <= code[0] <= 0xD7 else 14  # GB 2312 lists everyday characters first


def _chinese_cost(word: str) -> float:
    cost = sum(_hanzi_cost(char) for char in word if not char.isascii())
    return cost + 2 * len(re.findall("[a-z](?=[^A-z])|[^A-z](?=[a-z])", word))


_READINGS = (
    ("cp1252", _western_cost, 0),
    ("cp1251", _cyrillic_cost, 1),
    ("gbk", _chinese_cost, 1),
    ("koi8_r", _cyrillic_cost, 20),  # rare, but it would pass for cp1251 in capitals
)
