"""The values that a file carries in its name, and on the labelled lines of its text."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner.sandbox.workspace import Workspace

_DATE_IN_A_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_. ]?)(\d\d)\2(\d\d)"
    r"(?:(?:[-_ T]| at )?(\d\d)([-_.:]?)(\d\d)\6(\d\d)(?:\d{3})?)?(?!\d)"
)
# Only dots prove that the day comes first.
_DAY_FIRST = re.compile(r"(?<![\d.])(\d\d)\.(\d\d)\.((?:19|20)\d\d)(?!\d)")
_LABELLED = re.compile(r"(?m)^[ \t*-]{0,8}([^\W\d_][\w .#/'-]{0,30})\**: *\**[ \t]+(\S.*)$")
_MOST_LABELS = 12
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".tif", ".tiff", ".dng", ".webp", ".avif", ".png")
_EXIF_DETAILS, _EXIF_DATE_TAKEN = 0x8769, 0x9003


def date_in(name: str) -> date | None:
    """With its time, if the name has one. A date that can be read in two ways is not read."""
    for found in _DATE_IN_A_NAME.finditer(name):
        day = [int(part) for part in found.group(1, 3, 4)]
        with suppress(ValueError):
            if found[5]:
                return datetime(*day, *map(int, found.group(5, 7, 8)))  # type: ignore[arg-type]
        with suppress(ValueError):
            return date(*day)
    with suppress(ValueError):
        if dotted := _DAY_FIRST.search(name):
            return date(*map(int, dotted.group(3, 2, 1)))
    return None


def date_taken(workspace: "Workspace", path: str) -> datetime | None:
    if path.lower().endswith(_PHOTO_SUFFIXES):
        from PIL import Image

        # A damaged picture can raise nearly anything, and then simply has no date.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            with workspace.open(path) as file:
                photo = Image.open(file, formats=["JPEG", "TIFF", "WEBP", "PNG", "AVIF"])
                taken = photo.getexif().get_ifd(_EXIF_DETAILS)[_EXIF_DATE_TAKEN]
            return datetime.strptime(taken[:19], "%Y:%m:%d %H:%M:%S")
    return None


def labelled_values(text: str) -> dict[str, list[str]]:
    """`Total due: 12` gives `total_due`, with a value for each line that has that label."""
    found: dict[str, list[str]] = {}
    for label, value in _LABELLED.findall(text):
        words = re.findall(r"[^\W_]+", label.lower())
        if len(words) <= 4:
            found.setdefault("_".join(words), []).append(value.strip())
    return found


def shared_labels(texts: Sequence[str]) -> list[str]:
    """Those that half of the texts have, and that none repeats with another value."""
    found = [labelled_values(text) for text in texts]
    counts = Counter(label for values in found for label in values)
    repeated = {label for values in found for label in values if len(set(values[label])) > 1}
    common = [label for label, count in counts.items() if 2 * count >= len(texts)]
    return [label for label in common if label not in repeated][:_MOST_LABELS]
