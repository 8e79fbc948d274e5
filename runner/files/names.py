"""File names that a model cannot type: those that are not UTF-8, and those that look alike."""

import os
import re

from runner.files.globs import look as look

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_SPELT_BYTE = re.compile("%([89A-F][0-9A-F])")


def spelt_out(text: str) -> str:
    """Text that can be encoded. A stray byte of a file's name is written as in a URL: `%E9`."""
    return _HALF_CHARACTER.sub(_spell, text)


def _spell(found: re.Match[str]) -> str:
    byte = ord(found[0]) - 0xDC00
    return f"%{byte:02X}" if 0x80 <= byte <= 0xFF else "\ufffd"


def as_on_disk(name: str) -> str:
    """The name that `spelt_out` would have shown like this."""
    return canonical(_SPELT_BYTE.sub(lambda found: chr(0xDC00 + int(found[1], 16)), name))


def canonical(path: str) -> str:
    """One spelling for each run of bytes, or a protected name could be reached by another."""
    return os.fsdecode(os.fsencode(path))
