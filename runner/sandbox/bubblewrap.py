"""The bubblewrap command line: an empty file system, with only what a command may see put in."""

import shutil
from collections.abc import Callable, Sequence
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
    writes: bool,
) -> list[str]:
    """`holes` are hidden within `readable`, and `masked` within the folder."""
    program = shutil.which("bwrap")
    if program is None:
        raise ToolError("bwrap is not installed")
    line: list[str | Path] = [program, "--unshare-all", *(["--share-net"] if network else [])]
    line += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    line += ["--proc", "/proc", "--dev", "/dev", "--bind", temp, "/dev/shm", "--bind", temp, TEMP]
    line += _show(readable, holes, lambda path: seen_as not in path.parents)
    bind = "--bind" if writes else "--ro-bind"
    line += [bind, folder, seen_as]
    # A mount point cannot be renamed, so pinning the folders above a mask keeps it in place.
    for path in sorted({up for mask in masked for up in mask.parents if seen_as in up.parents}):
        line += [bind, path, path]
    for path in masked:
        line += _cover(path)
    # Python itself may lie in the folder, under a mask.
    line += _show(readable, holes, lambda path: seen_as in path.parents)
    for path in (*filter(Path.is_dir, (*holes, *masked)), Path("/proc"), Path("/dev"), Path("/")):
        line += ["--remount-ro", path]
    return [*map(str, line), "--chdir", str(seen_as)]


def _show(
    readable: Sequence[Path], holes: Sequence[Path], chosen: Callable[[Path], bool]
) -> list[str | Path]:
    line: list[str | Path] = []
    for path in filter(chosen, readable):
        line += ["--ro-bind", path, path]
    return line + [word for path in filter(chosen, holes) for word in _cover(path)]


def _cover(path: Path) -> list[str | Path]:
    return ["--tmpfs", path] if path.is_dir() else ["--ro-bind", "/dev/null", path]
