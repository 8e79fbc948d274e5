"""Bytes as text. What is not UTF-8 is left to one call of `chardet`."""

import codecs
import io
import re
from typing import BinaryIO, NamedTuple


class BinaryData(ValueError):
    """The bytes are not text in any encoding."""


class Encoding(NamedTuple):
    name: str  # a codec that neither expects nor writes a byte order mark
    bom: bytes = b""
    rivals: tuple[str, ...] = ()
    """Encodings that are nearly as likely, and read the file differently."""


class Decoded(NamedTuple):
    text: str
    encoding: str
    bom: bytes


SAMPLE_BYTES = 1 << 16
# UTF-32 comes first because its mark starts with that of UTF-16.
_UNICODE = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")
_CANDIDATES = [f"cp{page}" for page in (866, 874, 932, 949, *range(1250, 1258))]
_CANDIDATES += ["koi8-r", "gb18030", "big5", "euc-jp", "utf-16-le", "utf-16-be"]
_COMMONEST = ("cp1252", "gbk")
_MONEY = re.compile(rb"(?<![^ (-])\xa3[0-9]")


def decode(data: bytes) -> Decoded:
    """The text, with its line ends as they are. Damaged bytes become U+FFFD."""
    name, bom, _ = detect_file(io.BytesIO(data))
    return Decoded(data[len(bom) :].decode(name, "replace"), name, bom)


def detect_file(file: BinaryIO) -> Encoding:
    """In constant memory, however late the first byte that is not ASCII comes."""
    sample = file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES)
    for name in _UNICODE:
        if sample.startswith(bom := "\ufeff".encode(name)):
            return Encoding(name, bom)
    if sample.count(b"\0") > (len(sample) >= 24) + len(sample) // 200:
        return _likeliest(sample)
    if sample.startswith((b"%PDF-", b"PK\x03\x04", b"\x89PNG")):
        raise BinaryData("the file is binary")
    while len(sample) < 4 * SAMPLE_BYTES and (block := file.read(SAMPLE_BYTES)):
        if not block.isascii():
            sample += block + file.readline(SAMPLE_BYTES)
    runs = [] if sample.isascii() else re.findall(rb"[\x80-\xff]+", sample)
    if 2 * sum("\ufffd" in run.decode(errors="replace")[:8] for run in runs) <= len(runs):
        return Encoding("utf-8")
    # A sheet's figures and commas would drown the words that tell one alphabet from another.
    lines = b" ".join(x for at, x in enumerate(sample.splitlines()) if at < 20 or not x.isascii())
    words = dict.fromkeys(re.split(rb'[\t-\r\x1a-",;|]+', lines))
    return _likeliest(b" ".join(w for w in words if not re.fullmatch(rb"[#-?]*", w)) + b" ")


def _likeliest(sample: bytes) -> Encoding:
    import chardet

    ranked = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_CANDIDATES, compat_names=False
    )
    readings: dict[str, tuple[str, float]] = {}
    for found in ranked:
        if found["encoding"]:
            text = sample.decode(name := codecs.lookup(found["encoding"]).name, "replace")
            alike = (usual for usual in _COMMONEST if sample.decode(usual, "replace") == text)
            readings.setdefault(text, (next(alike, name), found["confidence"]))
    if not readings:
        raise BinaryData("the file is binary")
    foreign = len(re.findall(rb"[\x80-\xff]", sample))
    if foreign and 3 * len(_MONEY.findall(sample)) >= foreign:  # £3 is an amount, and Ł3 nothing.
        return Encoding(_COMMONEST[0])
    odds = dict(readings.values())
    # The commonest encoding wins a close call, and needs a smaller lead to be sure.
    lead = 1.25 if next(iter(odds)) == _COMMONEST[0] else 2
    near = [name for name in odds if lead * odds[name] >= max(odds.values())]
    best = _COMMONEST[0] if _COMMONEST[0] in near else near[0]
    # A few letters are too little to speak for any but the commonest encoding.
    near = list(odds)[:5] if best != _COMMONEST[0] and foreign < 6 else near
    return Encoding(best, b"", tuple(name for name in near if name != best and b"\0" not in sample))
