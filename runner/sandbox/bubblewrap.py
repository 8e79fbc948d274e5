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
    lent: Sequence[tuple[Path, Path]],
    network: bool,
    writes: bool,
) -> list[str]:
    """`holes` are hidden within `readable`, and `masked` within the folder and what is lent."""
    program = shutil.which("bwrap")
    if program is None:
        raise ToolError("bwrap is not installed")
    line: list[str | Path] = [program, "--unshare-all", *(["--share-net"] if network else [])]
    line += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    line += ["--proc", "/proc", "--dev", "/dev", "--bind", temp, "/dev/shm", "--bind", temp, TEMP]
    inner = [path for path in readable if seen_as in path.parents]
    inner_holes = [hole for hole in holes if any(map(hole.is_relative_to, inner))]
    outer_holes = [hole for hole in holes if seen_as not in hole.parents]
    line += _show([path for path in readable if path not in inner], outer_holes)
    bind = "--bind" if writes else "--ro-bind"
    line += [bind, folder, seen_as]
    if folder == seen_as:
        # A mount point cannot be renamed, so pinning the folders above one keeps it in place.
        fixed = [*masked, *(place for _, place in lent)]
        for path in sorted({up for spot in fixed for up in spot.parents if seen_as in up.parents}):
            line += [] if any(map(path.is_relative_to, masked)) else [bind, path, path]
    frozen = [hole for hole in (*outer_holes, *inner_holes) if hole.is_dir()]
    for source, place in [(folder, seen_as), *lent]:
        if (source, place) in lent:
            line += ["--ro-bind", source, place]
        for mask in masked:
            if source in mask.parents:
                line += _cover(mask, covered := place / mask.relative_to(source))
                frozen += [covered] if mask.is_dir() else []
    # Python itself may lie in the folder, under a mask.
    line += _show(inner, inner_holes)
    for path in (*frozen, Path("/proc"), Path("/dev"), Path("/")):
        line += ["--remount-ro", path]
    return [*map(str, line), "--chdir", str(seen_as)]


def _show(readable: Sequence[Path], holes: Sequence[Path]) -> list[str | Path]:
    line: list[str | Path] = []
    for path in readable:
        line += ["--ro-bind", path, path]
    return line + [word for path in holes for word in _cover(path, path)]


def _cover(path: Path, place: Path) -> list[str | Path]:
    return ["--tmpfs", place] if path.is_dir() else ["--ro-bind", "/dev/null", place]
