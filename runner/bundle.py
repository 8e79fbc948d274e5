"""Where the built-in tools and example goals are: inside the wheel, or beside a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

TOOLS_DIR = _ROOT / "tools"
GOALS_DIR = _ROOT / "goals"
