"""Tell how a text file was saved, from its bytes alone."""

import codecs
import io
import re
from typing import BinaryIO, NamedTuple


class BinaryData(ValueError):
    """The bytes are not text in any encoding."""


class Encoding(NamedTuple):
    name: str  # a codec that neither expects nor writes a byte order mark
    bom: bytes = b""


class Guess(Encoding):
    """An encoding that rests on too little evidence to write new characters in it."""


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
_WIDE = ["utf-16-le", "utf-16-be"]
_LEGACY = [f"cp{page}" for page in (866, 874, 932, 949, *range(1250, 1257))]
_LEGACY += ["koi8-r", "gb18030", "big5", "euc-jp"]
_FEWEST_TELLING_BYTES = 6


def decode(data: bytes) -> Decoded:
    """The text, with its line ends as they are. Damaged bytes become U+FFFD."""
    name, bom = detect(data)
    return Decoded(data[len(bom) :].decode(name, "replace"), name, bom)


def detect(data: bytes) -> Encoding:
    """The encoding of a file that starts with these bytes. Plain ASCII counts as UTF-8."""
    return detect_file(io.BytesIO(data))


def detect_file(file: BinaryIO) -> Encoding:
    """Like `detect`, in constant memory, however late the first telling byte comes."""
    head = file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES)
    for encoding in _BOMS:
        if head.startswith(encoding.bom):
            return encoding
    if head.startswith(_SIGNATURES):
        raise BinaryData("the file is binary")
    if not _is_narrow_text(head):
        return _detected(head, _WIDE)
    sample = head
    while len(sample) < 4 * SAMPLE_BYTES and (block := file.read(SAMPLE_BYTES)):
        if not block.isascii():
            sample += block + file.readline(SAMPLE_BYTES)
    if _is_utf8(sample):
        return Encoding("utf-8")
    if len(sample) > SAMPLE_BYTES:  # the detector reads only the start, which may be all ASCII
        sample = b"\n".join(line for line in sample.splitlines() if not line.isascii())
    if not re.search(rb"[\x80-\xff]{4}|(?:[\x81-\xfe]\d){2}", sample):
        # Latin alphabets are told apart by their words, which a sheet's figures and commas drown.
        sample = re.sub(rb"[\0-?]+", b" ", sample)
    return _detected(sample.translate(None, _CONTROLS + b"\x1a\x1b"), _LEGACY)


def _is_narrow_text(head: bytes) -> bool:
    """Exports and logs may hold a stray NUL, or use control characters to separate fields."""
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if b"\0" in head:
        stray = len(head) >= 24 and controls <= 1 + len(head) // 200
        return stray and (len(head) > 500 or _is_utf8(head))
    return controls * 50 <= len(head) or (controls * 3 <= len(head) and _is_utf8(head))


def _is_utf8(sample: bytes) -> bool:
    """Valid UTF-8, or good sequences with stray bad bytes among them."""
    if sample.isascii():
        return True
    text = sample.decode("utf-8", "surrogateescape")
    if not (bad := len(re.findall("[\udc80-\udcff]", text))):
        return True
    good = len(text) - len(text.encode("ascii", "ignore")) - bad
    # Legacy text makes good sequences by chance, but then its bad bytes lie next to them.
    alone = len(re.findall("(?<![^\0-\x7f])[\udc80-\udcff](?![^\0-\x7f])", text))
    return good >= alone + 2 * (bad - alone)


def _detected(sample: bytes, candidates: list[str]) -> Encoding:
    import chardet

    ranked = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=candidates,
        compat_names=False,
        no_match_encoding=None,
    )
    names = [codecs.lookup(found["encoding"]).name for found in ranked if found["encoding"]]
    if not names or (candidates is _WIDE and names[0] not in _WIDE):
        raise BinaryData("the file is binary")
    name, text = names[0], sample.decode(names[0], "replace")
    if name in _WIDE:
        return Encoding(name)
    contested = any(
        2 * found["confidence"] > ranked[0]["confidence"]
        and sample.decode(rival, "replace") != text
        for rival, found in zip(names, ranked, strict=False)
    )
    # Of two encodings that read the text alike, the commoner one is what to write in.
    commoner = "gbk" if name == "gb18030" else "cp1252"
    name = commoner if sample.decode(commoner, "replace") == text else name
    telling = len(sample) - len(sample.decode("ascii", "ignore"))
    return Guess(name) if contested or telling < _FEWEST_TELLING_BYTES else Encoding(name)
