"""The bubblewrap command line: an empty file system, with only what a command may see put in."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from runner.errors import ToolError

TEMP = Path("/tmp")


def arguments(
    *,
    folder: Path,
    seen_as: Path,
    temp: Path,
    readable: Sequence[Path],
    holes: Sequence[Path],
    masked: Sequence[Path],
    network: bool,
) -> list[str]:
    """`holes` are hidden within `readable`, and `masked` within the folder."""
    program = shutil.which("bwrap")
    if program is None:
        raise ToolError("bwrap is not installed")
    line: list[str | Path] = [program, "--unshare-all", *(["--share-net"] if network else [])]
    line += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    line += ["--proc", "/proc", "--dev", "/dev", "--bind", temp, "/dev/shm", "--bind", temp, TEMP]
    for path in readable:
        line += ["--ro-bind", path, path]
    for path in holes:
        line += _cover(path)
    line += ["--bind", folder, seen_as]
    # A mount point cannot be renamed, so pinning the folders above a mask keeps it in place.
    for path in sorted({up for path in masked for up in path.parents if seen_as in up.parents}):
        line += ["--bind", path, path]
    for path in masked:
        line += _cover(path)
    for path in (*filter(Path.is_dir, (*holes, *masked)), Path("/proc"), Path("/dev"), Path("/")):
        line += ["--remount-ro", path]
    return [*map(str, line), "--chdir", str(seen_as)]


def _cover(path: Path) -> list[str | Path]:
    return ["--tmpfs", path] if path.is_dir() else ["--ro-bind", "/dev/null", path]
