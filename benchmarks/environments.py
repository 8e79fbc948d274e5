"""Virtual environments for peers, so that their dependencies never mix with ours."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).resolve().parent.parent / ".cache" / "environments"


def environment(name: str, requirements: Sequence[str]) -> Path:
    """The Python of an environment that holds `requirements`; built again when they change."""
    folder = ROOT / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, wanted = folder / "installed.txt", "\n".join(requirements)
    ROOT.mkdir(parents=True, exist_ok=True)
    with FileLock(ROOT / f"{name}.lock"):
        if python.exists() and stamp.exists() and stamp.read_text() == wanted:
            return python
        print(f"Installing {', '.join(requirements)} in {folder}", file=sys.stderr)
        for command in (
            [sys.executable, "-m", "venv", "--clear", str(folder)],
            [
                str(python),
                "-m",
                "pip",
                "install",
                "-q",
                "--disable-pip-version-check",
                *requirements,
            ],
        ):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise SystemExit(f"Could not build the {name} environment; see the output above.")
        stamp.write_text(wanted)  # Last, so that an interrupted install is done again.
    return python
