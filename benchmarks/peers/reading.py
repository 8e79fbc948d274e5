"""What every peer in the overhead benchmark shares. Each is called as: PEER.py URL STEPS."""

import sys
from pathlib import Path

BASE_URL, STEPS = sys.argv[1], int(sys.argv[2])
MODEL, KEY, TASK = "scripted", "none", "Read the notes."


def read_files(paths: list[str]) -> str:
    """Read the text of files.

    Args:
        paths: The files to read.
    """
    return "\n".join(Path(path).read_text() for path in paths)
