"""matplotlib's list of fonts, made once: a job has a new home, and would search them each time."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from runner.files.paths import cache_folder

FOLDER = ".matplotlib"
"""Where in its temp folder a job has matplotlib's settings and cache."""
_FONTS = ("/usr/share/fonts", "/usr/local/share/fonts")
_SECONDS = 120
# DejaVu Sans comes with matplotlib. For each script that it lacks, a font of the system stands by.
_SURVEY = """
from matplotlib.font_manager import fontManager, get_font
from contextlib import suppress
families, lacking = ["sans-serif"], set("中们あ한กकঅஅ")
for font in sorted(fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)):
    with suppress(Exception):
        has = {letter for letter in lacking if get_font(font.fname).get_char_index(ord(letter))}
        if has and font.style == "normal" and not font.name.startswith("Last"):
            families, lacking = [*families, font.name], lacking - has
with open("matplotlibrc", "w", encoding="utf-8") as settings:
    print("font.family:", ", ".join(families), file=settings)
    print("svg.hashsalt: runner", file=settings)
"""


def may_draw(program: str) -> bool:
    return any(word in program for word in ("plot", "plt.", "seaborn", ".hist("))


def lend_fonts(temp: Path) -> None:
    """Gives a job its own copy, so that none can change what the next one finds."""
    if not (spec := find_spec("matplotlib")) or not spec.origin:
        return
    with suppress(OSError, subprocess.SubprocessError):  # matplotlib then does its own search.
        places = [spec.origin, *(folder for top in _FONTS for folder, _, _ in os.walk(top))]
        key = repr([_SURVEY, *((place, Path(place).stat().st_mtime_ns) for place in places)])
        folder = cache_folder() / "fonts" / hashlib.sha256(key.encode()).hexdigest()[:20]
        if not folder.is_dir():
            _survey(folder)
        shutil.copytree(folder, temp / FOLDER)


def _survey(folder: Path) -> None:
    """With an empty home, since a sandbox cannot read the fonts in the user's."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="draft-") as home:
        (draft := Path(home, FOLDER)).mkdir()
        kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        subprocess.run(
            [sys.executable, "-I", "-c", _SURVEY],
            cwd=draft,
            env=kept | {"HOME": home, "USERPROFILE": home, "MPLCONFIGDIR": str(draft)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_SECONDS,
        )
        draft.rename(folder)
